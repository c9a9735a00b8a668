"""The choice of levels, against queues whose capacity is known."""

import statistics

import pytest

from autotune.bundled.benchmarks.ramp import closed_queue, open_queue, score, thrashing
from autotune.core.curve import Leads, Load
from autotune.space.knobs import make_ramp
from autotune.stats.gauge import Gauge
from autotune.stats.objective import Objective
from autotune.stats.ramp import Ramping

LEVELS = make_ramp({"low": 1, "high": 512, "ramp": True}).levels


def ramp(objective, metrics_at, starts=3):
    """The level that the last start chose, and the loads of them all."""
    loads = []
    for _ in range(starts):
        ramping = Ramping(LEVELS, Gauge(objective, "users", {}), Leads(tuple(loads)))
        while (level := ramping.next_level()) is not None:
            metrics = metrics_at(level)
            ramping.loads.append(Load(level, metrics) if metrics else Load(level, failure="it failed"))
        assert len(ramping.loads) <= 8
        loads += ramping.loads
    return ramping.chosen.level, loads


def linear(users):
    return {"rate": users, "p99": users}


@pytest.mark.parametrize("capacity", [1, 2, 7, 23, 64, 99])
def test_without_noise_the_last_level_within_the_limit_is_found(capacity):
    assert ramp(Objective("rate", True, [f"p99 <= {capacity}"]), linear)[0] == capacity


@pytest.mark.parametrize("capacity", [3, 20, 37])
def test_one_start_is_enough_to_find_that_there_is_no_noise(capacity):
    assert ramp(Objective("rate", True, [f"p99 <= {capacity}"]), linear, starts=1)[0] == capacity


@pytest.mark.parametrize(
    ("objective", "metrics_at", "low", "high"),
    [
        (Objective("rate", True), lambda n: {"rate": min(n, 1600 / n)}, 38, 42),
        (Objective("rate", True), lambda n: linear(n) if n <= 50 else None, 48, 50),
        (Objective("rate", True), lambda n: {"rate": n if n <= 10 else 0}, 10, 10),
        (Objective("rate", True, ["p99 <= 90"]), lambda n: {"rate": min(n, 8), "p99": n}, 90, 90),
        (Objective("rate", True, ["0 < p99 < 30 and rate > 1"]), linear, 29, 29),
        (Objective("rate", True, ["errors == 0"]), lambda n: {"rate": n, "errors": int(n > 12)}, 12, 12),
        (Objective("rate", True, ["users == 8"]), linear, 8, 8),
        (Objective("p99", False, ["rate >= 70"]), linear, 70, 74),
        (Objective("p99"), linear, 1, 1),
        (Objective("energy", False, ["p99 <= 60"]), lambda n: {"energy": 1 + 50 / n, "p99": n}, 60, 60),
    ],
    ids=["peak", "failure", "cliff", "plateau", "chain", "errors", "given", "floor", "least", "energy"],
)
def test_the_best_level_is_found_on_any_shape_of_curve(objective, metrics_at, low, high):
    assert low <= ramp(objective, metrics_at)[0] <= high


def test_one_stall_does_not_become_the_capacity():
    stalls = iter([1000])
    level, _ = ramp(Objective("rate", True, ["p99 <= 80"]), lambda n: {"rate": n, "p99": next(stalls, n)}, 5)
    assert 70 <= level <= 80


def test_a_configuration_that_fails_at_any_level_costs_three_loads():
    assert len(ramp(Objective("rate", True), lambda _: None, starts=1)[1]) == 3


@pytest.mark.parametrize("queue", [open_queue, closed_queue, thrashing])
def test_under_noise_the_level_carries_nearly_all_and_holds(queue):
    scores = [score(queue, 0.05, seed, [1.0, 1.5]) for seed in range(4)]
    assert all(each.is_the_best for each in scores)
    assert statistics.fmean(each.throughput for each in scores) > 0.93
    assert statistics.fmean(each.breaks for each in scores) < 0.05
