"""The search and the verdict, on times that follow a known formula."""

import itertools
import random
from dataclasses import replace

import pytest
from benches import FormulaRunner, run_on

import autotune
from autotune.runners.watcher import Watcher
from autotune.session.check import Recheck
from autotune.session.measuring import Measuring


def test_noise_alone_gives_no_difference(job):
    noise = random.Random(0)
    bench = FormulaRunner(lambda config: noise.lognormvariate(0, 0.05) * (3 if noise.random() < 0.03 else 1))
    results = [run_on(bench, job(f"noise{n}"), exhaustive=True) for n in range(30)]
    assert sum(result.config == {"x": 0} for result in results) >= 29
    assert sum(result.verdict == "no_difference" for result in results) >= 24


@pytest.mark.parametrize("drift", [0.9, 0.98, 1.02, 1.1])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_drifting_machine_makes_no_false_winner(job, drift, noise):
    clock, rng = itertools.count(), random.Random(1)
    bench = FormulaRunner(lambda config: drift ** next(clock) * rng.lognormvariate(0, noise))
    result = run_on(bench, job(), exhaustive=True)
    assert result.config == {"x": 0} and result.verdict in ("no_difference", "undecided")


def test_a_real_gain_is_found_and_its_interval_covers_it(job):
    noise = random.Random(0)
    bench = FormulaRunner(lambda config: (0.8 if config["x"] == 3 else 1) * noise.lognormvariate(0, 0.04))
    results = [run_on(bench, job(f"gain{n}"), exhaustive=True) for n in range(20)]
    assert all((result.verdict, result.config) == ("better", {"x": 3}) for result in results)
    assert sum(result.speedup.low <= 1.25 <= result.speedup.high for result in results) >= 17


def test_best_is_the_confirmed_winner_and_not_a_lucky_run(job):
    luck = iter([0.5])
    result = run_on(
        FormulaRunner(lambda config: next(luck, 1.0) if config["x"] == 4 else 1.0), job(), exhaustive=True
    )
    assert result.verdict == "no_difference"
    assert autotune.best_config("job") == {"x": 0}


def test_a_small_space_is_measured_once_and_only_resume_reuses_its_runs(job):
    small = job(knobs={"a": [1, 2, 3], "b": [1, 2, 3, 4]})
    bench = FormulaRunner(lambda config: 10 - config["a"] - config["b"])
    first = run_on(bench, small, budget=40, early_stop=False)
    searched = [run.config for run in small.store.runs("job") if run.phase == "search"]
    assert sorted(searched, key=str) == sorted(small.space.listed, key=str)
    again = run_on(bench, small, budget=40, early_stop=False, resume=True)
    assert again.config == first.config and all(run["reused"] for run in again["runs"])
    assert not any(run["reused"] for run in run_on(bench, small, budget=3)["runs"])


def test_a_space_too_large_to_list_is_searched(job):
    huge = job(knobs={f"k{i}": [3, 2, 1, 0] for i in range(30)}, constraints=["k0 >= k1"])
    result = run_on(FormulaRunner(lambda config: 1 + sum(config.values())), huge, budget=15, early_stop=False)
    assert result["tally"] == {"ok": 15} and result.verdict == "better"
    assert all(run.config["k0"] >= run.config["k1"] for run in result.runs)


def test_the_winner_meets_the_limits_or_the_closest_is_shown(job):
    bench = FormulaRunner(lambda config: {"seconds": 1.0 + config["x"], "rate": 10.0 + config["x"]})
    keys = {"metrics": {"rate": {"regex": "x"}}}
    within = run_on(
        bench, job(objective={"maximize": "rate", "limits": ["seconds <= 4"]}, **keys), exhaustive=True
    )
    assert (within.config, within.speedup.estimate) == ({"x": 3}, pytest.approx(1.3))
    beyond = run_on(
        bench, job(objective={"maximize": "rate", "limits": ["seconds < 1"]}, **keys), exhaustive=True
    )
    assert (beyond.verdict, beyond.best, beyond["closest"]["config"]) == ("no_valid_config", None, {"x": 0})


def test_a_winner_that_fails_when_re_timed_gives_way(job):
    once = iter([0.1])
    bench = FormulaRunner(
        lambda config: next(once, None) if config["x"] == 1 else 0.5 if config["x"] == 2 else 1.0
    )
    result = run_on(bench, job(), exhaustive=True)
    assert result.config == autotune.best_config("job") == {"x": 2}


def test_a_refused_configuration_never_runs(job):
    class Strict(Watcher):
        def approve(self, move):
            return move.config["x"] != 5

    bench = FormulaRunner(lambda config: 10.0 - config["x"])
    assert run_on(bench, job(), Strict(), exhaustive=True).config == {"x": 4}
    assert {"x": 5} not in [order.config for order in bench.orders]


def test_waiting_for_a_person_uses_none_of_the_time_limit(job, clock):
    class Slow(Watcher):
        def approve(self, move):
            clock.now += 60
            return True

    result = run_on(FormulaRunner(lambda config: 1e-3), job(knobs={"x": [0]}), Slow(), seconds=2)
    assert result.confirmed and result.config == {"x": 0}


@pytest.mark.parametrize("mode", ["plan", "tune"])
def test_plan_and_tune_improve_on_where_they_start(job, mode):
    result = run_on(FormulaRunner(lambda config: 1.0 + abs(config["x"] - 3)), job(), mode=mode)
    assert result.verdict == "better" and result.best.metrics["seconds"] <= 2


def test_a_plan_that_never_came_by_the_default_is_still_timed_against_it(job):
    planned = job()
    for size in (1, 2, 3):
        earlier = autotune.Tuner(planned.space, "job", {"size": size}, planned.job.machine)
        for x in range(6):
            earlier.tell({"x": x}, 9.0 - x)
    result = run_on(FormulaRunner(lambda c: 9.0 - c["x"] if c["x"] else 1.0), planned, mode="plan", budget=1)
    assert (result.verdict, result.config) == ("no_difference", {"x": 0})
    assert [run.config for run in result.runs] == [{"x": 5}, {"x": 0}]


def test_finalists_that_ran_once_when_the_time_ran_out_are_named(job, clock):
    def formula(config):
        clock.now += (seconds := 20.0 if config["x"] == 0 else 10 + config["x"] / 10)
        return seconds

    hurried = run_on(FormulaRunner(formula), job(), exhaustive=True, seconds=195)
    assert hurried.verdict == "better" and "The time ran out" in hurried.warnings[0]
    assert not run_on(FormulaRunner(formula), job(), exhaustive=True).warnings


@pytest.mark.parametrize(
    ("load", "now", "status"), [(0, 1.8, "slower"), (0.8, 1.8, "ok"), (0.8, 5, "slower")]
)
def test_a_busy_machine_excuses_only_part_of_a_lost_speed_up(job, load, now, status):
    class Busy(FormulaRunner):
        def _outcome(self, order, node):
            return replace(super()._outcome(order, node), telemetry={"other_load": load})

    rng, two = random.Random(0), job(knobs={"x": [0, 1]})
    sweep = run_on(FormulaRunner(lambda config: (30, 1)[config["x"]]), two).sweep
    busy = Busy(lambda config: (30, now)[config["x"]] * rng.lognormvariate(0, 0.01))
    assert Recheck(sweep, Measuring([two], busy, two.store, Watcher())).run().status == status
