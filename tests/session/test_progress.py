"""A long run is stopped once what it reports shows that it cannot win."""

import math

import pytest
from benches import statuses, sweep_here
from trials import TRAINING, TRAINING_SPEC

from autotune.core.pace import Pace

STEADY = [10.0, *[100.0] * 39]
FALLING = [0.2 + 2 * math.exp(-step / 4) for step in range(40)]


def stopped_after(values, best, *, maximize, seconds=1e9):
    pace = Pace("metric", maximize, tuple(best), best[-1], 60.0, 2.0)
    return next((n for n in range(len(values)) if pace.hopelessly_behind(values[:n], seconds)), None)


@pytest.mark.parametrize(
    ("values", "steps"),
    [
        ([2.1] * 40, 11),
        ([0.1, *[2.1] * 39], 11),
        ([60.0] * 40, None),
        ([*[1.0] * 10, *[120.0] * 30], None),
        ([*[100.0] * 15, 0.5, *[100.0] * 24], None),
        ([1.2**step for step in range(40)], None),
        ([*[100.0] * 31, *[1.0] * 9], None),
        ([0.0] * 40, None),
    ],
)
def test_a_rate_is_judged_after_its_warm_up_and_by_its_best_steps(values, steps):
    assert stopped_after(values, STEADY, maximize=True) == steps


def test_a_long_warm_up_is_waited_for_while_it_costs_less_than_the_best_run():
    assert stopped_after([2.0] * 1000, [100.0] * 1000, maximize=True) == 13
    assert stopped_after([2.0] * 1000, [100.0] * 1000, maximize=True, seconds=30) == 251


def test_a_loss_is_compared_at_the_same_step_and_by_where_it_is_heading():
    assert stopped_after([value * 1.5 for value in FALLING], FALLING, maximize=False) is None
    assert stopped_after([2.2 * math.exp(-step / 14) for step in range(40)], FALLING, maximize=False) is None
    assert stopped_after([2.2 - step / 1000 for step in range(40)], FALLING, maximize=False) == 11


def test_a_slow_training_run_is_pruned_with_its_bound_also_first_thing_on_resuming(write):
    sweep_here(spec := write(TRAINING_SPEC, train_py=TRAINING), budget=1, confirm=False)
    result = sweep_here(spec, first=[{"rate": 21}])
    assert statuses(result, "rate") == {1000: "ok", 21: "pruned", 1500: "ok"}
    assert result.config == {"rate": 1500} and not any("cut short" in text for text in result.warnings)
    (pruned,) = (run for run in result.runs if run.config["rate"] == 21)
    assert pruned.metrics == {"samples_per_second": pytest.approx(21)}
