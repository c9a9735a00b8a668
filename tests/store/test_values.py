import json
import pickle
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from autotune import InputError, Space, Tuner
from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.core.spelling import spelled
from autotune.core.values import format_value, key_of
from autotune.files.text import read_text
from autotune.files.toml import read_table
from autotune.formats.exporting import export_runs
from autotune.formats.importing import import_file
from autotune.formats.reading import read_file
from autotune.jobs.recorded_space import recorded_space
from autotune.store.job_spaces import save_job_space
from autotune.store.store import Store
from autotune.workloads.one_line import parse_knob

VALUES = [
    *(3.1, "3.10", "007", "0x10", "8", 8, True, None, "None", (4, 16), [4, (1, 2)], "a,b", 2**64 - 1, {1: 2}),
    *map(spelled, ["1e3", "0.50", "1.10", "0xff", "+5"]),
]


@pytest.mark.parametrize("text", ["3.9,3.10,3.1,1e3,1000", "007,7,0x10,16", "1,1.0,1.00,true", "1.05,1.10"])
def test_each_typed_value_runs_as_typed(text):
    space = pickle.loads(pickle.dumps(Space({"v": parse_knob("v", text)})))
    assert ",".join(format_value(config["v"]) for config in space.listed) == text
    assert [format_value(space.complete({"v": word})["v"]) for word in text.split(",")] == text.split(",")


def test_a_comma_may_be_part_of_a_value():
    values = parse_knob("v", r"""-Wl\,-O1,"a,b",[4,16],f(1,2),-DX="y",it's""")
    assert values == ["-Wl,-O1", "a,b", "[4,16]", "f(1,2)", '-DX="y"', "it's"]


def test_spelled_numbers_are_numbers_where_that_is_clear():
    def allowed(text, rule):
        return [format_value(config["v"]) for config in Space({"v": parse_knob("v", text)}, [rule]).listed]

    assert allowed("1e3,0x10,007,0.50", "v > 10") == ["1e3", "0x10"]
    assert allowed("3.1,3.10", "v != '3.10'") == ["3.1"]
    with pytest.raises(InputError, match="cannot tell v=3.10 from v=3.1"):  # noqa: RUF043
        allowed("3.1,3.10", "v != 3.10")
    assert Space({"v": parse_knob("v", "1.10,1.25,1.50")}).knobs["v"].numeric
    assert key_of(parse_knob("v", "1e3,0.50")) == key_of([1000, 0.5])


def test_a_spec_keeps_its_spelling(tmp_path):
    (path := tmp_path / "job.toml").write_text("[knobs]\nv = [3.9, 3.10, 1e-3, 0x0f, 1_000]\nw = [1.10]")
    knobs = read_table(path)["knobs"]
    assert list(map(format_value, knobs["v"])) == ["3.9", "3.10", "1e-3", "0x0f", "1000"]
    assert key_of(knobs) == key_of({"v": [3.9, "3.10", 0.001, 15, 1000], "w": [1.1]})


@pytest.mark.parametrize("knob", [[2**63, 2**63 + 1, 2**63 + 2], {"low": 2**63, "high": 2**63 + 2}])
def test_all_64_bits_count(knob):
    tuner, asked = Tuner(Space({"seed": knob})), []
    while config := tuner.ask():
        asked.append(config["seed"] - 2**63)
        tuner.tell(config, 1.0)
    assert sorted(asked) == [0, 1, 2]
    wide = Space({"seed": {"low": 0, "high": 2**64 - 1}})
    assert wide.complete({"seed": str(2**64 - 3)}) == {"seed": 2**64 - 3}


def test_values_come_back_from_journals_parts_and_documents():
    store = Store()
    for value in VALUES:
        store.add(Run(Job("w", {"i": value}), {"v": value}))
    for _ in ("journal", "part"):
        assert repr([(r.config["v"], r.job.inputs["i"]) for r in store.runs("w")]) == repr(
            [(v, v) for v in VALUES]
        )
        store.seal()
    store.save_document("notes", "w", VALUES)
    assert repr(store.document("notes", "w")) == repr(VALUES)


@pytest.mark.parametrize("name", ["runs.csv", "runs.parquet", "runs.json"])
def test_an_export_loses_no_meaning(tmp_path, name):
    details = {
        "doubts": (Doubt(DoubtKind.OTHER, "cold, once"),),
        "series": 2,
        "paid_by": "0123",
        "node": "n1",
        "phase": "confirm",
    }
    runs = [
        Run(
            Job("w", {"i": v}, "m"),
            {"v": v, "rate": spelled("1e-3")},
            Status.PRUNED,
            {"seconds": 2.0},
            **details,
        )
        for v in VALUES
    ]
    runs = [replace(run, origin="imported", timestamp=1.0) for run in runs]
    export_runs(runs, tmp_path / name)
    assert list(map(repr, read_file(tmp_path / name).runs)) == list(map(repr, runs))


def test_a_value_is_the_same_in_every_file(tmp_path):
    (tmp_path / "a.csv").write_text("tile,rate,cuda,seconds\n8,0.10,12.10,1\n8,0.10,12.1,1\n")
    (tmp_path / "b.json").write_text(json.dumps([{"tile": "8", "rate": 0.1, "cuda": "12.10", "seconds": 2}]))
    columns = {"tile": [8.0], "rate": pa.array([0.1], pa.float32()), "cuda": ["12.1"], "seconds": [3.0]}
    pq.write_table(pa.table(columns), tmp_path / "c.parquet")
    store = Store()
    for name in ("a.csv", "b.json", "c.parquet"):
        import_file(tmp_path / name, store, workload="w")
    keys = [key_of({"tile": 8, "rate": 0.1, "cuda": cuda}) for cuda in ("12.10", 12.1)]
    assert [key_of(run.config) for run in store.runs("w")] == keys * 2


def test_a_stored_space_takes_the_inputs_that_are_asked_about():
    space = Space({"tile": [8, 64, 256]}, ["tile <= n"], constants={"n": 256}, default={"tile": 256})
    Tuner(space, workload="k", inputs={"n": 256}).tell({"tile": 8}, 1.0)
    asked = recorded_space(Store().workload("k"), Job("k", {"n": 100}), Store())
    assert (asked.listed, asked.default) == ([{"tile": 8}, {"tile": 64}], {"tile": 8})


def test_a_constant_that_follows_from_the_inputs_is_never_another_jobs():
    store = Store()
    for n in (128, 1024):
        space = Space({"tile": [8, 64, 256]}, ["tile <= half"], constants={"half": n // 2})
        tuner = Tuner(space, workload="k", inputs={"n": n})
        tuner.tell({"tile": 8}, 1.0)
        save_job_space(store, tuner.job, space.to_json())
    assert len(recorded_space(store.workload("k"), Job("k", {"n": 128}), store).listed) == 2
    with pytest.raises(InputError, match="'half', which differs from job to job"):
        recorded_space(store.workload("k"), Job("k", {"n": 16}), store)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
@pytest.mark.parametrize("text", ["tile,µs\n", "tile,°C\n26,½,1.5\n"])
def test_short_files_are_decoded(tmp_path, encoding, text):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a") == text
