import json
import runpy
import shutil
import subprocess

import pytest

from autotune import AutotuneError, InputError, Table, TableTuner
from autotune.tables.stored import stored_table
from autotune.tables.table import merged

NASTY = 'a"b\\ */ ??/ \n#{é}'
KNOBS = {"tile": [1, 4, 16, 64], "class": ["plain", NASTY]}
SHAPES = [{"m": m, "n": n, "wide": m > n} for m in (64, 256, 1024, 4096) for n in (64, 192, 640)]


def seconds(inputs, config):
    wanted = 64 if inputs["m"] > 500 else 4
    return inputs["m"] * (1 + 0.3 * (config["tile"] != wanted) + 0.2 * (config["class"] == "plain"))


def tuned(value=seconds, runs=60, inputs=SHAPES, **options):
    tuner = TableTuner(KNOBS, inputs, constraints=["n % tile == 0 and tile <= max(m, 1)"], **options)
    for _ in range(runs):
        if asked := tuner.ask():
            assert asked[0]["n"] % asked[1]["tile"] == 0
            tuner.tell(*asked, value(*asked))
    return tuner


@pytest.fixture(scope="module")
def table():
    def failing_once(inputs, config):
        return (
            None if (inputs["m"], inputs["n"], config["tile"]) == (4096, 640, 64) else seconds(inputs, config)
        )

    other = tuned(lambda inputs, config: 1 + abs(config["tile"] - 16), machine="other")
    return merged([tuned(failing_once, 96, machine="first").table(), other.table()])


def test_a_table_serves_unmeasured_inputs_within_constraints_and_known_failures(table):
    def tile(m, n, machine=None):
        return table.lookup({"m": m, "n": n, "wide": m > n}, machine)["tile"]

    assert (tile(100, 128), tile(1500, 64), tile(1500, 64, "other")) == (4, 64, 16)
    assert tile(1500, 77) == 1
    assert tile(4096, 640) != 64
    fallback = table.rules["first"].entries[0].config["tile"]
    assert tile(10**9, 64) == tile(1500, 64, "unknown") == fallback
    forecast = table.rules["first"].forecast
    assert forecast.single_setting < forecast.table <= 1
    with pytest.raises(InputError, match="needs the input 'n'"):
        table.lookup({"m": 1})


def test_every_format_gives_the_same_answers(table, tmp_path):
    sizes = (1, 12, 64, 77, 640, 4096, 10**7)
    cases = [(m, n, machine) for m in sizes for n in sizes for machine in (None, "other", "unknown")]
    expected = [table.lookup({"m": m, "n": n, "wide": m > n}, machine) for m, n, machine in cases]
    assert any(config["class"] == NASTY for config in expected)
    for suffix in (".json", ".py", ".h"):
        table.save(tmp_path / f"mm{suffix}")
    loaded = Table.load(tmp_path / "mm.json")
    assert loaded.as_text(".json") == (tmp_path / "mm.json").read_text()
    for lookup in (loaded.lookup, runpy.run_path(tmp_path / "mm.py")["lookup"]):
        lookup({"m": 1, "n": 1, "wide": False}).clear()
        assert [lookup({"m": m, "n": n, "wide": m > n}, machine) for m, n, machine in cases] == expected
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    calls = "".join(f"show(mm_lookup({m}, {n}, {int(m > n)}, {json.dumps(on or 0)}));" for m, n, on in cases)
    show = 'static void show(const mm_config *c) { printf("%lld%s|", c->tile, c->class_); }'
    (tmp_path / "main.c").write_text(
        f'#include <stdio.h>\n#include "mm.h"\n{show}\nint main(void) {{{calls}}}\n'
    )
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run(["cc", *strict, "main.c", "-o", "main"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "main"], encoding="utf-8")
    assert printed == "".join(f"{config['tile']}{config['class']}|" for config in expected)


def test_bad_files_are_refused_and_nothing_is_overwritten(table, tmp_path):
    (own := tmp_path / "kernel.py").write_text("mine")
    with pytest.raises(InputError, match="not a table that autotune wrote"):
        table.save(own)
    assert own.read_text() == "mine"
    path = tmp_path / "t.json"
    for word in ('"at_most"', '"integer"'):
        path.write_text(table.as_text(".json").replace(word, '"exec"'))
        with pytest.raises(InputError, match="damaged"):
            Table.load(path)


def test_what_was_wrong_anywhere_is_used_nowhere():
    tuner = tuned()
    for kind in KNOBS["class"]:
        tuner.tell(SHAPES[0], {"tile": 64, "class": kind}, None, status="wrong_result")
    assert all(config["tile"] != 64 for config in tuner.table().configs)
    with pytest.raises(AutotuneError, match="no configuration has given a valid result"):
        tuned(lambda *_: None, 5).table()


def test_stored_runs_resume_and_give_the_table():
    first = tuned(runs=40, workload="mm")
    again = tuned(runs=1000, workload="mm")
    assert sum(map(len, first.grid.results.values())) == 40
    cells = [(number, config) for number, own in again.grid.results.items() for config in own]
    assert [len(again.grid.evidence(*cell).observations) for cell in cells] == [1] * 96
    assert stored_table("mm", forecast=False).lookup({"m": 2000, "n": 128, "wide": True})["tile"] == 64


@pytest.mark.parametrize(
    ("weight", "worst_case", "best"), [(1, False, "a"), (20, False, "c"), (1, True, "b")]
)
def test_one_setting_follows_weights_and_the_worst_case(weight, worst_case, best):
    times = {"a": [1, 1, 1, 2], "b": [1.4, 1.4, 1.4, 1.4], "c": [2, 2, 2, 1]}
    inputs = [{"job": job, "weight": weight if job == 3 else 1} for job in range(4)]
    tuner = TableTuner({"x": list(times)}, inputs, one_config=True, worst_case=worst_case)
    while asked := tuner.ask():
        tuner.tell(*asked, times[asked[1]["x"]][asked[0]["job"]])
    assert tuner.best() == {"x": best}
