"""What the same command does after a sweep: it begins anew, goes on, or resumes."""

import signal
import subprocess

import pytest
from benches import FormulaRunner, run_on
from commandline import AUTOTUNE, autotune_json

import autotune
from autotune.runners.watcher import Watcher
from autotune.store.store import Store
from autotune.store.sweeps import Sweeps

SECONDS = (10, 9, 8, 7, 8.5, 9.5)


def runner(seconds=SECONDS):
    return FormulaRunner(lambda config: seconds[config["x"]])


class StopAt(Watcher):
    """Presses Ctrl-C as that run starts, and keeps the notes."""

    def __init__(self, number=None):
        self.left = number
        self.notes = []

    def running(self, config, confirming):
        self.left = self.left and self.left - 1
        if self.left == 0:
            raise KeyboardInterrupt

    def note(self, message):
        self.notes.append(message)


def test_a_second_sweep_rests_on_its_own_runs_whatever_has_changed(job):
    assert run_on(runner(), job()).config == {"x": 3}
    second = run_on(runner((10, 9, 8, 35, 5, 9.5)), job())
    assert (second.config, second.speedup.estimate, second.reused) == ({"x": 4}, pytest.approx(2), set())
    assert autotune.best_config("job") == {"x": 4}


def test_a_second_sweep_tries_the_last_answer_first_unless_it_is_fresh(job):
    needle = FormulaRunner(lambda config: 1.0 if config["x"] == 17 else 5.0)
    many = job(knobs={"x": [f"v{n}" if n != 17 else 17 for n in range(40)]})
    run_on(needle, many, exhaustive=True)
    assert run_on(needle, many, budget=2).config == {"x": 17}
    assert run_on(needle, many, budget=2, fresh=True).verdict == "no_difference"


def test_an_interrupted_sweep_goes_on(job):
    first = run_on(runner(), job(), StopAt(5))
    assert first.interrupted and not first.confirmed and len(first.runs) == 4
    again = run_on(bench := runner(), job())
    assert (again.id, again.config, len(again.reused)) == (first.id, {"x": 3}, 4)
    assert sum(order.allowance == 1 for order in bench.orders) == 2
    assert run_on(runner(), job()).id != first.id


@pytest.mark.parametrize("changed", [(20, 9, 8, 7, 1, 9.5), (10, 90, 80, 70, 85, 1)])
def test_it_starts_anew_if_the_default_or_the_leader_has_changed(job, changed):
    first = run_on(runner(), job(), StopAt(8))
    again = run_on(runner(changed), job(), notes := StopAt())
    assert again.id != first.id and not again.reused and again.config == {"x": changed.index(1)}
    assert "starting anew" in notes.notes[-1]


def test_it_starts_anew_and_says_so_if_the_spec_has_changed(job):
    run_on(runner(), job(), StopAt(5))
    assert not run_on(runner(), job(repeats=2), notes := StopAt()).reused
    assert "starting anew" in notes.notes[0] and "the spec" in notes.notes[0]


def test_a_sweep_that_ran_out_of_time_confirms_before_it_searches_further(job, clock):
    def formula(config):
        clock.now += (seconds := 20 - config["x"] / 10)
        return seconds

    many = job(knobs={"x": list(range(100))})
    first = run_on(FormulaRunner(formula), many, seconds=80)
    assert not first.confirmed and first.verdict == "undecided"
    again = run_on(FormulaRunner(formula), many, seconds=400)
    assert again.confirmed and again.id == first.id and len(again.runs) == len(first.runs)


def test_a_sweep_that_had_time_for_the_default_alone_is_undecided(job, clock):
    def formula(config):
        clock.now += (seconds := SECONDS[config["x"]])
        return seconds

    hurried = run_on(FormulaRunner(formula), job(), seconds=24)
    assert (len(hurried.runs), hurried.verdict, hurried.config) == (1, "undecided", {"x": 0})
    assert run_on(FormulaRunner(formula), job(), seconds=400).config == {"x": 3}


def test_the_first_run_of_the_default_is_kept_although_the_second_is_interrupted(job):
    run_on(runner(), job(verify={"regex": "."}), StopAt(2))
    assert [run.config for run in Store().runs("job")] == [{"x": 0}]


def test_a_running_sweep_is_neither_joined_nor_deleted(job):
    first = run_on(runner(), job(), StopAt(5))
    sweeps = Sweeps(Store())
    with sweeps.running(first.sweep):
        assert run_on(runner(), job()).id != first.id
        with pytest.raises(autotune.InputError, match="is running"):
            sweeps.delete(first.sweep)


def test_a_killed_sweep_loses_no_run_and_goes_on(write, tmp_path):
    spec = "run = 'sh job.sh {x}'\nrepeats = 1\nknobs.x = [9, 8, 7, 6]\nmetrics.cost.regex = '\\d'\n"
    script = "echo $1 >> started; [ -e go ] || [ $(sort -u started | wc -l) -lt 3 ] || sleep 60; echo $1"
    path = write(spec + "objective.minimize = 'cost'", job_sh=script)
    with subprocess.Popen([*AUTOTUNE, "sweep", path], stderr=subprocess.PIPE, text=True) as sweep:
        next(line for line in sweep.stderr if "2/4" in line)
        sweep.send_signal(signal.SIGKILL)
    [entry] = autotune_json("history")
    assert entry["state"] == "unfinished" and len(Store().runs("job")) == 2
    (tmp_path / "go").touch()
    result = autotune.sweep(path)
    assert (result.id, result.config, len(result.reused)) == (entry["id"], {"x": 6}, 2)
