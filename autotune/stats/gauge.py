"""Reads the loads of a ramp against an objective: how near to its limits, how good, and how noisy."""

import ast
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from autotune.core.curve import Load, Scatter
from autotune.core.run import Run
from autotune.core.values import INACTIVE
from autotune.space.expressions import OF_DEFAULT, expression
from autotune.stats.objective import Objective, comparison_sides

# What loads at one level are taken to vary by, until some have been repeated.
_ASSUMED_NOISE = 0.05
# Loads are repeated until the noise has so many degrees of freedom. Other configurations lend this many.
LEAST_FREEDOM = 3
_MOST_LENT_FREEDOM = 12
# A load this much worse than another at its level has stalled. A margin would not help, so it is left out.
_STALL = math.log(2)
# Any other counts for at most this many typical deviations.
_WILDEST = 4.0


class Gauge:
    """Reads a load against an objective. `variables` are what limits may name, other than its metrics."""

    def __init__(self, objective: Objective, knob: str, variables: Mapping[str, Any]) -> None:
        # With several metrics, load is there to raise the one that is maximized.
        self.goal = next((goal for goal in objective.goals if goal.maximize), objective.goals[0])
        self._knob = knob
        self._variables = {**dict.fromkeys(objective.optional, INACTIVE), **variables, knob: 0}
        conditions = [part for limit in objective.limits for part in _conditions(expression(limit).tree)]
        # The default's own level cannot depend on a limit that is relative to the default.
        conditions = [
            text for text in conditions if _of_the_default(expression(text).names) <= variables.keys()
        ]
        self._on_the_level = [text for text in conditions if expression(text).names <= self._variables.keys()]
        self.limits = [text for text in conditions if text not in self._on_the_level]

    def allowed(self, levels: Sequence[float]) -> Sequence[float]:
        """Those that limits on the level itself leave, or the lowest if they leave none."""
        rules = [expression(text) for text in self._on_the_level]
        left = [n for n in levels if all(rule.holds(self._variables | {self._knob: n}) for rule in rules)]
        return left or levels[:1]

    def pressure(self, limit: str, load: Load) -> float:
        """The logarithm of the share of the limit that is used: above 0 just where it is broken."""
        values = {**self._variables, **load.metrics, self._knob: load.level}
        if load.failure or not expression(limit).names <= values.keys():
            return math.inf
        is_met = expression(limit).holds(values)
        sides = comparison_sides(limit)
        if sides and expression(limit).answer(values) is not None:
            smaller, larger = (expression(side)(values) for side in sides)
            if all(isinstance(side, int | float) and side > 0 for side in (smaller, larger)):
                used = math.log(smaller / larger)
                return min(used, 0.0) if is_met else max(used, 1e-9)
        return -math.inf if is_met else math.inf

    def holds(self, load: Load) -> bool:
        return not load.failure and all(self.pressure(limit, load) <= 0 for limit in self.limits)

    def merit(self, load: Load) -> float:
        """The objective's metric on a scale where more is better, and differences are relative."""
        if load.failure or self.goal.metric not in load.metrics:
            return -math.inf
        # For all but tiny values this is the logarithm, and it is defined at 0 and below.
        value = math.asinh(load.metrics[self.goal.metric] * 1e12)
        return value if self.goal.maximize else -value

    def scatters(self, loads: Sequence[Load]) -> tuple[Scatter, Scatter]:
        """In the limit that is nearest to being broken, and in the objective's metric."""
        groups = by_level(loads).values()
        pressures = [
            [max((self.pressure(limit, load) for limit in self.limits), default=math.inf) for load in group]
            for group in groups
        ]
        # Far from its limit, on either side, a server is apt to vary much more.
        near = [values for values in pressures if min(values) < math.log(2) and max(values) > -math.log(3)]
        return _scatter(near), _scatter([[-self.merit(load) for load in group] for group in groups])


def _of_the_default(names: Iterable[str]) -> set[str]:
    return {name for name in names if name.startswith(OF_DEFAULT)}


def variables_of(run: Run) -> dict[str, Any]:
    """For a Gauge of the run's loads."""
    beside = {name: run.metrics[name] for name in _of_the_default(run.metrics)}
    return run.job.inputs | run.config | beside


def _conditions(tree: ast.expr) -> list[str]:
    """The parts of `a and b` and of `a < b < c`."""
    if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And):
        return [part for operand in tree.values for part in _conditions(operand)]
    if isinstance(tree, ast.Compare):
        pairs = zip(pairwise([tree.left, *tree.comparators]), tree.ops, strict=True)
        return [ast.unparse(ast.Compare(left, [sign], [right])) for (left, right), sign in pairs]
    return [ast.unparse(tree)]


def by_level(loads: Iterable[Load]) -> dict[float, list[Load]]:
    """The lowest level first."""
    groups: dict[float, list[Load]] = {}
    for load in sorted(loads, key=lambda load: load.level):
        groups.setdefault(load.level, []).append(load)
    return groups


def _scatter(groups: Iterable[Sequence[float]]) -> Scatter:
    """In each group, higher is worse."""
    deviations = []
    freedom = 0
    for group in groups:
        finite = list(filter(math.isfinite, group))
        values = [value for value in finite if value - min(finite) < _STALL]
        if len(values) > 1:
            # The median of a few is one of them, so the others' distances would overstate the noise.
            middle = statistics.median(values) if len(values) > 4 else statistics.mean(values)
            deviations += [abs(value - middle) for value in values]
            freedom += len(values) - 1
    if not deviations:
        return Scatter()
    most = _WILDEST * 1.48 * statistics.median(deviations)
    return Scatter(sum(min(deviation, most) ** 2 for deviation in deviations), freedom)


def noise_from(own: Scatter, others: Scatter) -> float:
    """The standard deviation of a configuration's loads at one level. The others' stand in for its own."""
    lent = min(1.0, _MOST_LENT_FREEDOM / max(others.freedom, 1))
    pooled = own + Scatter(others.squares * lent, others.freedom * lent)
    if pooled.freedom and not pooled.squares:
        return 0.0
    # A few repeats may agree by luck, so the assumed noise counts as part of one more.
    weight = 1 / (1 + pooled.freedom / LEAST_FREEDOM)
    return math.sqrt((pooled.squares + weight * _ASSUMED_NOISE**2) / (pooled.freedom + weight))
