"""Stored results keep their meaning: each belongs to an objective, a project and a machine."""

import os
import shutil
from dataclasses import replace

import pytest
from benches import FormulaRunner, run_on
from commandline import autotune as command
from commandline import autotune_json

import autotune
from autotune.core.run import Run, Status
from autotune.jobs.answers import best_run
from autotune.stats.objective import Objective
from autotune.store.store import Store

SIZE = Objective("size")


def opposed(config):
    return {"seconds": 50.0 - config["x"], "size": 10.0 + abs(config["x"] - 2)}


def test_each_objective_has_its_own_verdict_and_budget(job):
    timed = job(knobs={"x": list(range(40))}, metrics={"size": {"regex": "."}})
    first = run_on(FormulaRunner(opposed), timed, budget=5)
    second = run_on(FormulaRunner(opposed), replace(timed, objective=SIZE), budget=5, early_stop=False)
    assert len(second.runs) == 5
    assert best_run(timed).config == first.config
    assert best_run(replace(timed, objective=SIZE)).config == second.config == autotune.best_config("job")
    assert best_run(replace(timed, objective=Objective(limits=("size < 99",)))).metrics == first.best.metrics
    third = run_on(FormulaRunner(opposed), timed, budget=5, resume=True, early_stop=False)
    assert len(third.runs) == 10


def test_an_unconfirmed_run_never_displaces_the_winner_but_a_wrong_one_does(job):
    timed = job()
    run_on(FormulaRunner(opposed), timed)
    timed.store.add(Run(timed.job, {"x": 1}, metrics={"seconds": 1.0}, fingerprint=timed.fingerprint))
    assert autotune.best_config("job") == {"x": 5}
    timed.store.add(Run(timed.job, {"x": 5}, Status.WRONG_RESULT, fingerprint=timed.fingerprint))
    assert autotune.best_config("job") != {"x": 5}


def test_a_fresh_sweep_is_not_mixed_with_what_came_before(job):
    run_on(FormulaRunner(opposed), job())
    run_on(FormulaRunner(lambda config: 100.0 + config["x"]), job(), fresh=True)
    assert [run.metrics["seconds"] for run in Objective().ranked(job().runs())] == list(range(100, 106))


def test_a_verdict_among_fewer_values_does_not_stand_for_more(job):
    for values in (range(6), range(3), range(6)):
        assert run_on(FormulaRunner(opposed), job(knobs={"x": list(values)})).config == {"x": values[-1]}


@pytest.fixture
def projects(tmp_path):
    for name, cost in (("a", "$1"), ("b", "9 - $1")):
        (tmp_path / name).mkdir()
        (tmp_path / name / "cost").write_text(f"echo $(({cost}))")
    return tmp_path / "a", tmp_path / "b"


def sweep_cost():
    options = {"knobs": {"x": [2, 1, 4]}, "metrics": {"cost": r"\d+"}, "minimize": "cost", "name": "job"}
    return autotune.sweep("sh cost {x}", **options)


def test_two_projects_with_one_command_share_nothing(projects, monkeypatch, tmp_path):
    for folder, best in zip(projects * 2, (1, 4, 1, 4), strict=True):
        monkeypatch.chdir(folder)
        assert sweep_cost().config == autotune.best_config("job") == {"x": best}
    monkeypatch.chdir(tmp_path)
    with pytest.raises(autotune.InputError, match="several projects") as error:
        autotune.best_config("job")
    names = [word for word in str(error.value).split() if "@" in word]
    assert [autotune.best_config(name) for name in names] == [{"x": 1}, {"x": 4}]


def test_another_folders_answer_is_announced(projects, monkeypatch):
    monkeypatch.chdir(projects[0])
    sweep_cost()
    assert f"this is the one in {projects[0]}" in command("best", "job", cwd=projects[1]).stderr


def test_a_spec_keeps_its_runs_when_it_moves_but_not_when_it_is_copied(projects, tmp_path):
    spec = "run = 'sh cost {x}'\nknobs.x = [2, 1]\nmetrics.cost.regex = '\\d+'\nobjective.minimize = 'cost'"
    for folder in projects:
        (folder / "job.toml").write_text(spec)
    autotune.sweep(projects[0] / "job.toml")
    with pytest.raises(autotune.AutotuneError, match="another project"):
        autotune.best_config(projects[1] / "job.toml")
    shutil.move(projects[0], tmp_path / "moved")
    assert autotune.best_config(tmp_path / "moved" / "job.toml") == {"x": 1}


def test_after_a_data_file_changes_a_look_up_is_stale_and_a_sweep_is_right(projects, monkeypatch):
    monkeypatch.chdir(projects[0])
    assert sweep_cost().config == {"x": 1}
    shutil.copy(projects[1] / "cost", "cost")
    for line in (["best"], ["table"], ["check"]):
        done = command(*line, "job", status=1)
        assert "stale" in done.stdout + done.stderr and "cost" in done.stdout + done.stderr
    assert sweep_cost().config == autotune.best_config("job") == {"x": 4}


def test_after_a_variable_changes_nothing_is_reused(monkeypatch):
    def sweep(sign, **options):
        monkeypatch.setenv("SIGN", sign)
        options |= {"knobs": {"x": [2, 1]}, "metrics": {"t": ".+"}, "minimize": "t", "name": "job"}
        return autotune.sweep("echo $((9 + $SIGN * {x}))", shell=True, **options)

    assert sweep("1").config == {"x": 1}
    monkeypatch.delenv("SIGN")
    assert autotune.best_config("job") == {"x": 1}
    monkeypatch.setenv("SIGN", "-1")
    with pytest.raises(autotune.AutotuneError, match=r"stale: \$SIGN changed"):
        autotune.best_config("job")
    again = sweep("-1", resume=True)
    assert again.config == {"x": 2} and not again.reused


def test_a_look_up_is_for_this_machine_whatever_others_record(monkeypatch):
    def record(machine, best, **inputs):
        tuner = autotune.Tuner({"x": [1, 2]}, "shared", inputs, machine)
        for x in (1, 2):
            tuner.tell({"x": x}, 1.0 + (x != best))

    record("theirs", 2, n=1)
    monkeypatch.setenv("AUTOTUNE_MACHINE", "ours")
    assert "the answer is for theirs" in command("best", "shared").stderr
    record("ours", 1, n=1)
    record("theirs", 2, n=2)
    assert autotune_json("best", "shared")["job"] == {
        "workload": "shared",
        "inputs": {"n": 1},
        "machine": "ours",
    }
    assert autotune.best_config("shared") == {"x": 1} and len(Store().jobs("shared")) == 3


def test_an_output_that_is_given_its_sources_date_counts_as_written(tmp_path):
    """As gzip and zstd do."""
    for name in ("1", "2", "out"):
        (tmp_path / name).write_text(name.replace("out", "2"))
        os.utime(tmp_path / name, (0, 0))
    (tmp_path / "job.toml").write_text(
        "run = 'cp -p {x} out'\nrepeats = 2\nknobs.x = [2, 1]\nobjective.minimize = 'cost'\n"
        "metrics.cost = { regex = '.', file = 'out' }"
    )
    result = autotune.sweep(tmp_path / "job.toml")
    assert result.config == {"x": 1} and all(run.ok for run in result.runs)
    (tmp_path / "out").write_text("3")
    assert "has changed" not in command("best", "job", cwd=tmp_path).stderr


def test_an_earlier_output_whose_mode_is_set_does_not_count_as_written(tmp_path):
    (tmp_path / "out").write_text("1")
    os.utime(tmp_path / "out", (0, 0))
    (tmp_path / "job.toml").write_text(
        "run = 'chmod {mode} out'\nknobs.mode = [644, 664]\nobjective.minimize = 'cost'\n"
        "metrics.cost = { regex = '.', file = 'out' }"
    )
    result = autotune.sweep(tmp_path / "job.toml")
    assert result.config is None and "did not write out" in result.runs[0].reason
