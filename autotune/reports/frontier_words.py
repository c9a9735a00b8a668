"""A frontier in words."""

import math

from autotune.core.doubts import DoubtKind
from autotune.core.values import format_count
from autotune.stats.gains import MATTERS
from autotune.stats.objective import Objective
from autotune.stats.pairs import Comparison
from autotune.stats.points import Point
from autotune.stats.verdict import Verdict

# With no difference shown, two count as the same only if noise cannot hide a ratio that matters.
_CLOSE = math.exp(MATTERS)


def _is_level(comparison: Comparison) -> bool:
    speedup = comparison.speedup
    return not comparison.worse and (speedup is None or 1 / _CLOSE < speedup.low <= speedup.high < _CLOSE)


def against_baseline(point: Point, objective: Objective, metric: str) -> str:
    """Such as "-12%" or "3.1x": the change in the metric itself. Empty if the two were not compared."""
    if (comparison := point.against.get(metric)) is None:
        return ""
    if not (comparison.better or comparison.worse):
        return "same" if _is_level(comparison) else "unclear"
    if comparison.speedup is None:
        return "better" if comparison.better else "worse"
    ratio = comparison.speedup.estimate ** (
        1 if objective.goals[objective.metrics.index(metric)].maximize else -1
    )
    if ratio >= 2:
        return f"{ratio:,.{int(ratio < 10)}f}x"
    return f"{ratio - 1:+.{0 if 0.1 <= abs(ratio - 1) < 0.99 else 1}%}"


def frontier_conclusion(verdict: Verdict) -> str:
    points = verdict.points
    metrics = verdict.objective.metrics
    size = format_count(len(points), "point")
    if verdict.provisional:
        return f"The frontier so far, not confirmed: {size} of {' against '.join(metrics)}."
    unsure = (DoubtKind.NOISE_HIDES_RIVAL, DoubtKind.NOISE_HIDES_GAIN)
    if any(doubt.kind in unsure for doubt in verdict.doubts):
        found = f"A frontier of {size} of {' against '.join(metrics)}. Noise may hide more points."
    elif len(points) > 1:
        found = f"A confirmed frontier of {size}, trading {' against '.join(metrics)}."
    else:
        found = f"No trade-off: one configuration is the best in {' and '.join(metrics)}."
    if verdict.baseline and any(point.run.config == verdict.baseline.run.config for point in points):
        return f"{found} The default is one of them."
    if verdict.baseline_problem:
        return f"{found} The default {verdict.baseline_problem}."
    free = [
        str(number)
        for number, point in enumerate(points, 1)
        if any(c.better for c in point.against.values())
        and all(c.better or _is_level(c) for c in point.against.values())
    ]
    return f"{found} Better than the default, and no worse in anything: {', '.join(free)}." if free else found
