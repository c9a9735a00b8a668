"""A cheap input that stands in for a costly one."""

import math
from pathlib import Path

import numpy as np
import pytest

from autotune import InputError, Objective, TableTuner

KNOBS = {"x": range(12), "y": range(12), "z": range(6)}
DEFAULT = {"x": 0, "y": 0, "z": 0}
BEST = {"x": 8, "y": 3, "z": 4}
REAL = {"file": "big.log", "threads": 4}
PROXY = {"file": "small.log", "threads": 4}


def slowdown(config):
    return 1 + sum(((config[name] - BEST[name]) / 5) ** 2 for name in KNOBS)


def agreeing(config):
    return slowdown(config) * 2


def misleading(config):
    return 20 / slowdown(config)


def searched(on_proxy, budget=600, seed=0, **options):
    """The real input's best takes 100 s. Gives the tuner, and the inputs of each run."""
    tuner = TableTuner(KNOBS, [REAL], proxy={"file": "small.log"}, seed=seed, **options)
    tuner.tell(REAL, DEFAULT, 100 * slowdown(DEFAULT))
    asked = []
    while budget > 0:
        inputs, config = tuner.ask()
        asked.append(inputs)
        seconds = 100 * slowdown(config) if inputs == REAL else on_proxy(config)
        cutoff = tuner.cutoff(inputs) or math.inf
        if seconds is not None and seconds > cutoff:
            tuner.tell(inputs, config, cutoff, status="pruned")
        else:
            tuner.tell(inputs, config, seconds)
        budget -= min(seconds or 0, cutoff)
    return tuner, asked


def test_a_proxy_that_agrees_finds_the_best_in_a_few_real_runs():
    for seed in range(3):
        tuner, asked = searched(agreeing, 1200, seed)
        assert slowdown(tuner.best()) < 1.1
        assert asked.count(PROXY) > 2 * asked.count(REAL)
        agreement = tuner.agreement()
        assert not agreement.dropped
        assert agreement.trust > 0.9 and agreement.correlation > 0.9
        assert agreement.relative_cost == pytest.approx(0.02)
        assert "chance that the two agree" in str(agreement)


@pytest.mark.parametrize(
    ("on_proxy", "reason"),
    [
        (misleading, "it disagrees with the real input"),
        (lambda config: None, "what works on the real input fails on it"),
        (lambda config: 100 * slowdown(config), "a run on it costs 100% of one on the real input"),
    ],
)
def test_a_proxy_that_does_not_help_is_dropped_and_the_search_goes_on(on_proxy, reason):
    tuner, asked = searched(on_proxy, 5000)
    assert reason in str(tuner.agreement())
    assert tuner.agreement().dropped
    assert PROXY not in asked[-15:]
    assert slowdown(tuner.best()) < 1.15


def test_the_answer_the_limits_and_the_table_are_for_the_real_input_alone():
    tuner = TableTuner(
        {"level": range(1, 31)}, [REAL], proxy=PROXY, objective=Objective("seconds", limits=["bytes <= 100"])
    )
    real_levels = []
    while asked := tuner.ask():
        inputs, config = asked
        # On the proxy, every level would meet the limit.
        scale = 1 if inputs == REAL else 0.01
        tuner.tell(inputs, config, scale * config["level"], metrics={"bytes": scale * 1000 / config["level"]})
        real_levels += [config["level"]] * (inputs == REAL)
    assert sorted(real_levels) == list(range(1, 31))
    assert 10 in real_levels[:10]
    assert tuner.best() == tuner.table().lookup(REAL) == {"level": 10}


def test_what_a_constraint_forbids_on_either_input_is_not_asked_there():
    tuner = TableTuner({"tile": range(1, 41)}, [{"n": 30}], proxy={"n": 8}, constraints=["tile <= n"])
    while asked := tuner.ask():
        inputs, config = asked
        assert config["tile"] <= inputs["n"]
        tuner.tell(inputs, config, inputs["n"] ** 2 / config["tile"])
    assert tuner.best() == {"tile": 30}


def test_several_runs_may_be_outstanding_and_stored_runs_resume():
    first, _ = searched(agreeing, workload="pack")
    again = TableTuner(KNOBS, [REAL], "pack", proxy=PROXY)
    assert again.agreement() == first.agreement()
    assert again.best() == first.best()
    outstanding = [repr(again.ask()) for _ in range(8)]
    assert len(set(outstanding)) == 8


def test_a_score_that_is_no_time_can_have_a_proxy():
    tuner = TableTuner(KNOBS, [REAL], proxy=PROXY, objective=Objective("accuracy", maximize=True))
    for _ in range(45):
        inputs, config = tuner.ask()
        tuner.tell(inputs, config, (0.9 if inputs == REAL else 0.6) / slowdown(config))
    assert slowdown(tuner.best()) < 1.15


def test_each_input_has_its_own_cutoff_with_or_without_a_proxy():
    for tuner in (TableTuner(KNOBS, [REAL], proxy=PROXY), TableTuner(KNOBS, [REAL, PROXY])):
        assert tuner.cutoff(REAL) is None
        tuner.tell(REAL, DEFAULT, 100)
        tuner.tell(PROXY, DEFAULT, np.float64(3))
        assert (tuner.cutoff(REAL), tuner.cutoff(PROXY)) == (200, 6)


@pytest.mark.parametrize(
    ("rows", "proxy", "message"),
    [
        ([REAL], {"flie": "small.log"}, "flie"),
        ([REAL], {"file": "big.log"}, "must differ from the real input"),
        ([REAL], {}, "must differ from the real input"),
        ([REAL], "small.log", "a proxy is a dict of inputs"),
        ([REAL, PROXY], {"file": "tiny.log"}, "stands in for one input, and there are 2"),
    ],
)
def test_a_proxy_that_makes_no_sense_is_refused(rows, proxy, message):
    with pytest.raises(InputError, match=message):
        TableTuner(KNOBS, rows, proxy=proxy)


def test_the_manuals_example_runs(capsys):
    page = (Path(__file__).parents[2] / "docs" / "proxy.md").read_text()
    exec(page.partition("```python")[2].partition("```")[0], {})
    assert capsys.readouterr().out.startswith("{'batch': 6} The proxy (rows=10000) ran")
