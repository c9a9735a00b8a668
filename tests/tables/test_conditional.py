"""Conditional knobs on their way in and out: sweeps, imports, exports, questions and dispatch tables."""

import runpy
import shutil
import subprocess

import pytest
from benches import sweep_here

import autotune
from autotune.api.upkeep import check, check_baseline
from autotune.formats.exporting import export_runs
from autotune.formats.importing import import_file
from autotune.formats.reading import read_file
from autotune.jobs.jobs import open_job
from autotune.jobs.suggestions import suggest, tell
from autotune.questions.answer import ask
from autotune.runners.watcher import Watcher
from autotune.session.request import Request
from autotune.store.store import Store

JOB = """
run = "sh job.sh {solver} --omega {omega} last"
repeats = 1
metrics = { seconds = { regex = 'took (\\S+)' } }
[knobs]
solver = ["cg", "sor"]
omega = { values = [1, 2, 3], when = "solver == 'sor'" }
"""
SCRIPT = 'case "$*" in "cg last") echo took 5;; "sor --omega "?" last") echo took $((7 - 2 * $3));; esac'


def test_a_sweep_runs_each_configuration_and_its_runs_export_and_import(tmp_path):
    (tmp_path / "job.toml").write_text(JOB)
    (tmp_path / "job.sh").write_text(SCRIPT)
    result = sweep_here(tmp_path / "job.toml", exhaustive=True)
    assert result.config == {"solver": "sor", "omega": 3}
    runs = Store().runs("job")
    assert all(run.ok for run in runs) and len({repr(run.config) for run in runs}) == 4
    for name in ("runs.csv", "runs.parquet", "runs.json"):
        export_runs(runs, tmp_path / name)
        assert {repr(run.config) for run in read_file(tmp_path / name).runs} == {repr(r.config) for r in runs}


def test_a_question_may_name_a_conditional_knob(tmp_path, home, trained_home):
    shutil.copytree(trained_home / "questions", home / "questions")
    (tmp_path / "job.toml").write_text(JOB)
    (tmp_path / "job.sh").write_text(SCRIPT)
    sweep_here(tmp_path / "job.toml", exhaustive=True)
    assert ask(open_job("job"), "Which solver is best?").answer == "sor"
    assert "omega=2 faster than omega=1" in ask(open_job("job"), "Would a higher omega help?").understood


def test_an_empty_cell_is_an_inactive_knob_and_none_is_a_value(tmp_path):
    (tmp_path / "t.csv").write_text(
        "kind,tile,order,flags,seconds\nplain,,,,9\nplain,,,-g,8\ntiled,8.0,None,,2\ntiled,16.0,rows,-g,3\n"
    )
    import_file(tmp_path / "t.csv", Store())
    assert open_job("t").space.listed == [
        {"kind": "plain", "flags": ""},
        {"kind": "plain", "flags": "-g"},
        {"kind": "tiled", "tile": 8, "order": "None", "flags": ""},
        {"kind": "tiled", "tile": 16, "order": "rows", "flags": "-g"},
    ]
    assert repr(autotune.best_config("t")["tile"]) == "8"


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_table_follows_conditions_on_knobs_and_inputs(tmp_path):
    knobs = {"kind": ["plain", "tiled"], "tile": {"values": [8, 64], "when": "kind == 'tiled' and n > 50"}}
    sizes = [10, 20, 60, 100, 200, 400]
    tuner, asked = autotune.TableTuner(knobs, [{"n": n} for n in sizes], constraints=["tile <= n"]), []
    for inputs, config in iter(tuner.ask, None):
        assert ("tile" in config) == (config["kind"] == "tiled" and inputs["n"] > 50)
        asked.append(repr((inputs, config)))
        tuner.tell(inputs, config, 3 if config["kind"] == "plain" else 1 + 4 / config.get("tile", 1))
    assert len(set(asked)) == len(asked) == 2 * 2 + 2 + 3 * 3
    table = tuner.table()
    expected = {15: {"kind": "plain"}, 60: {"kind": "tiled", "tile": 8}, 300: {"kind": "tiled", "tile": 64}}
    for name in ("t.json", "t.py", "t.h"):
        table.save(tmp_path / name)
    for lookup in (
        autotune.Table.load(tmp_path / "t.json").lookup,
        runpy.run_path(tmp_path / "t.py")["lookup"],
    ):
        assert {n: lookup({"n": n}) for n in expected} == expected
    (tmp_path / "t.c").write_text(
        '#include "t.h"\nint main(void) { return t_lookup(15, 0)->has_tile + t_lookup(300, 0)->tile; }'
    )
    subprocess.run(["cc", "-Wall", "-Werror", "t.c", "-o", "t"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "t"]).returncode == 64


def test_a_limit_on_an_inactive_knob_is_met_in_checks_and_told_trials(tmp_path):
    (spec := tmp_path / "job.toml").write_text(f"objective.limits = ['omega < 2']\n{JOB}")
    (tmp_path / "job.sh").write_text('[ "$1" = cg ] && echo took 1 || echo took 2')
    (trial,) = suggest(open_job(spec), 1, expiry=60)
    assert tell(spec, trial["id"], [1.0], {}).config == sweep_here(spec).config == {"solver": "cg"}
    assert check(Request(spec), Watcher()).status == "ok"
    for update in (True, False):
        assert check_baseline(Request(spec), tmp_path / "kept.json", Watcher(), update=update).status == "ok"
