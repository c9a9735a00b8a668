"""No single sample decides."""

import itertools
import random
from collections import Counter

import pytest
from benches import FormulaRunner, run_on

import autotune
from autotune.bundled.benchmarks import noise
from autotune.bundled.benchmarks.noise import NOISES, SECONDS


def first_run_differs(odd, factor, seconds=SECONDS):
    starts = Counter()

    def formula(config):
        starts[x := config["x"]] += 1
        return seconds[x] * (factor if x == odd and starts[x] == 1 else 1)

    return FormulaRunner(formula)


@pytest.mark.parametrize(("odd", "factor"), [(5, 0.5), (0, 0.5), (1, 0.01), (3, 1.5), (3, 5), (3, 50)])
def test_a_lucky_or_unlucky_first_run_does_not_decide(job, odd, factor):
    result = run_on(first_run_differs(odd, factor), job())
    assert (result.verdict, result.config, autotune.best_config("job")) == ("better", {"x": 3}, {"x": 3})
    assert result.speedup.estimate == pytest.approx(10 / 7)


def test_an_unlucky_best_of_many_is_found_beside_the_leader(job):
    seconds = [10 + abs(x - 14) for x in range(20)]
    result = run_on(first_run_differs(14, 3, seconds), job(knobs={"x": list(range(20))}), exhaustive=True)
    assert result.config == {"x": 14}


def test_a_limit_is_not_decided_by_one_run(job):
    starts = Counter()

    def formula(config):
        starts[x := config["x"]] += 1
        return {"seconds": SECONDS[x], "heat": 99 if x == 3 and starts[x] == 1 else 1}

    limited = job(metrics={"heat": {"regex": "."}}, objective={"limits": ["heat < 5"]})
    assert run_on(FormulaRunner(formula), limited).config == {"x": 3}


def test_a_configuration_that_is_only_sometimes_fast_is_judged_by_what_is_typical(job):
    turns = iter(range(1000))
    runner = FormulaRunner(lambda c: (4, 4, 12, 12, 12)[next(turns) % 5] if c["x"] == 1 else SECONDS[c["x"]])
    assert run_on(runner, job()).config == {"x": 3}


def test_a_slow_node_does_not_hide_the_best(job):
    many = job(knobs={"x": [f"v{n}" for n in range(24)]})

    def seconds(config):
        return 10 + int(config["x"][1:]) * 7 % 24 / 10 - 3 * (config["x"] == "v13")

    for seed in range(3):
        nodes = {"a": seconds, "slow": lambda config: 3 * seconds(config), "c": seconds}
        assert run_on(FormulaRunner(nodes), many, exhaustive=True, fresh=True, seed=seed).config == {
            "x": "v13"
        }


def test_runs_from_a_faster_day_do_not_beat_a_better_newcomer(job):
    run_on(FormulaRunner(lambda config: SECONDS[config["x"]]), job())
    slower_day = FormulaRunner(lambda config: 2 * (*SECONDS, 5)[config["x"]])
    assert run_on(slower_day, job(knobs={"x": list(range(7))})).config == {"x": 6}


def test_noise_that_hides_the_answer_is_announced(job):
    rng = random.Random(0)
    result = run_on(FormulaRunner(lambda config: SECONDS[config["x"]] * rng.lognormvariate(0, 1)), job())
    assert (result.verdict, result.config, result.confirmed) == ("undecided", {"x": 0}, False)
    assert any("may be hidden" in text and "repeats" in text for text in result.warnings)
    assert autotune.best_config("job") == {"x": 0}


def test_a_warning_about_many_knobs_names_only_the_changes(job):
    def flaky(config):
        return None if config["x"] == 1 and next(fails) else 9.0 - 5 * config["x"]

    fails = itertools.cycle([False, True, True, True])
    knobs = {"x": [0, 1], **{f"fixed{number}": [0] for number in range(9)}}
    warnings = run_on(FormulaRunner(flaky), job(knobs=knobs)).warnings
    assert any(text.startswith("x=1 is flaky") for text in warnings), warnings


def test_a_quiet_job_pays_little_and_hears_no_warning(job):
    runner = FormulaRunner(lambda config: 10.0 + config["x"] % 7)
    result = run_on(runner, job(knobs={"x": list(range(3, 33))}), exhaustive=True)
    assert result.warnings == [] and len(runner.orders) <= 30 + 8 + 8


@pytest.mark.parametrize(
    ("name", "least", "most_starts"),
    list(zip(NOISES, (1, 0.85, 0.9, 0.9, 0.9, 1), (24, *[60] * 5), strict=True)),
)
def test_a_part_of_the_noise_benchmark(name, least, most_starts):
    right, starts = noise.sweeps(NOISES[name], 20)
    assert right >= least and starts <= most_starts
    covered, better = noise.duels(NOISES[name], 60, speedup=1.0)
    assert covered >= 0.88 and better <= 0.04


@pytest.mark.parametrize("kind", list(noise.KINDS)[1:])
def test_every_kind_of_sweep_is_as_careful_as_the_plain_one(kind):
    for name in ("log-normal, 15%", "30% of starts take twice as long"):
        assert noise.sweeps(NOISES[name], 5, kind)[0] >= 0.8


def test_a_time_limit_of_twenty_runs_is_enough_for_a_verdict():
    assert noise.verdicts_in_time(NOISES["log-normal, 2%"], 5) == 1


@pytest.mark.parametrize("first_seconds", [2.0, 5.0])
def test_time_is_kept_for_the_pairs_when_the_default_led_by_a_lucky_run(job, clock, first_seconds):
    lucky = [first_seconds]

    def formula(config):
        seconds = lucky.pop() if lucky else noise.SECONDS[config["x"]]
        clock.now += seconds
        return seconds

    result = run_on(FormulaRunner(formula), job(), seconds=200)
    assert (result.verdict, result.config) == ("better", {"x": 3})


def test_a_sweep_cuts_hopeless_runs_but_not_its_baseline(job):
    seconds = {0: 100.0, 1: 10.0, 2: 35.0, 3: 12.0, 4: 60.0, 5: 70.0}
    runner = FormulaRunner(lambda config: seconds[config["x"]])
    result = run_on(runner, job(), first=[{"x": 1}, {"x": 3}, {"x": 2}, {"x": 5}, {"x": 4}], start={"x": 4})
    found = {run.config["x"]: str(run.status) for run in result.runs}
    assert found == {0: "ok", 1: "ok", 2: "pruned", 3: "ok", 4: "ok", 5: "pruned"}
    assert (result.config, result.warnings) == ({"x": 1}, [])
