"""`export`, and both commands as a user runs them."""

import csv
import json
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import pytest
from commandline import autotune, autotune_json

from autotune.core.errors import InputError
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.formats.exporting import export_runs, select_runs
from autotune.formats.reading import read_file
from autotune.stats.objective import Objective
from autotune.store.store import Store


def test_import_then_best_then_export(tmp_path):
    table = tmp_path / "my runs é.csv"
    table.write_text("tile,gflops\n8,1.5\n16,4.5\n32,\n")
    printed = autotune("import", table, "--workload", "w", "--machine", "m", "--input", "n=4").stdout
    assert "3 runs, 1 of them failed" in printed
    assert "autotune best w --input n=4 --machine m" in printed
    assert autotune_json("best", "w", "--machine", "m")["config"] == {"tile": 16}
    (tmp_path / "out.csv").write_text(autotune("export", "w").stdout)
    assert [run.id for run in read_file(tmp_path / "out.csv").runs] == [run.id for run in Store().runs("w")]
    assert "No such file" in autotune_json("import", tmp_path / "absent.csv", status=2)["error"]


def test_exported_csv_holds_no_formula(tmp_path):
    texts = ["=1+1", "+1+1", "-O3", "@SUM(A1)", "\t=1", "\r=1", " =1", "a;=1"]
    runs = [Run(Job(t, {t: t}, t), {t: t, "n": -1}, metrics={t: 1.0}, reason=t, node=t) for t in texts]
    export_runs(runs, tmp_path / "runs.csv")
    with (tmp_path / "runs.csv").open(newline="") as file:
        cells = {part for row in csv.reader(file) for cell in row for part in cell.split(";")}
    assert {cell for cell in cells if cell.lstrip(" ").startswith(tuple("=+-@\t\r"))} == {"-1"}


def test_t4_passes_the_published_schema(tmp_path):
    if (package := find_spec("kernel_tuner")) is None:
        pytest.skip("the T4 schema comes with kernel_tuner, which is not installed")
    schema = Path(package.origin).parent / "schema" / "T4" / "1.0.0" / "results-schema.json"
    runs = [Run(Job("w"), {"x": 1}, status, {"seconds": 0.5}, samples=(0.5,)) for status in Status]
    export_runs(runs, tmp_path / "runs.json")
    document = json.loads((tmp_path / "runs.json").read_text())
    jsonschema.validate(document, json.loads(schema.read_text()))
    assert document["results"][0]["measurements"] == [{"name": "time", "value": 500, "unit": "ms"}]


@pytest.mark.parametrize("name", ["runs.csv", "runs.parquet", "runs.json"])
def test_the_objective_travels_and_another_machine_gets_other_ids(tmp_path, name):
    run, objective = Run(Job("w", {}, "m"), {"x": 1}, metrics={"mine": 2.0}), Objective("mine", maximize=True)
    export_runs([run], tmp_path / name, objectives={"w": objective})
    assert read_file(tmp_path / name).workloads[0].objective == objective
    assert read_file(tmp_path / name, machine="other").runs[0].id != run.id


def test_traces_are_exported_in_the_layout_that_is_imported(tmp_path):
    job, config = Job("w", {"model": "../org/Llama-8B"}, "m"), {"num_gpus": 1, "max_num_seqs": 64}
    runs = [Run(job, config, power_trace=((0.0, 100.0), (1.125, watts))) for watts in (200.0, 300.0)]
    assert export_runs([*runs, Run(job, config)], tmp_path / "out", "traces") == 2
    manifest = tmp_path / "out" / "traces_summary.csv"
    assert manifest.read_text().splitlines()[:2] == [
        "model_label,num_gpus,max_num_seqs,trace_file",
        "../org/Llama-8B,1,64,traces/org-Llama-8B_num_gpus_1_max_num_seqs_64.csv",
    ]
    assert [run.power_trace for run in read_file(manifest).runs] == [run.power_trace for run in runs]


def test_runs_are_selected_by_what_is_given():
    store = Store()
    store.add_all(Run(Job(w, {"n": n}, m), {"x": 1}) for w in "vw" for n in (1, 2) for m in "ab")
    assert [len(select_runs(store, *job)) for job in [(None,), ("w",), ("w", {"n": "2"}, "a")]] == [8, 4, 1]
    with pytest.raises(InputError, match="unknown input 'nn'; did you mean 'n'"):
        select_runs(store, "w", {"nn": 1})
