"""A frontier in words."""

from collections.abc import Sequence

from autotune.core.finding import Comparison, Point
from autotune.core.run import Run
from autotune.core.values import format_count
from autotune.stats.objective import Objective

# With no difference shown, two count as the same only if noise cannot hide more than this.
_CLOSE = 1.10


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


def frontier_verdict(points: Sequence[Point], objective: Objective, baseline: Run | None) -> str:
    metrics = " against ".join(objective.metrics)
    if not points[0].confirmed:
        size = format_count(len(points), "point")
        return f"The frontier so far, not confirmed: {size} of {metrics}."
    is_on_it = baseline is not None and any(point.run.config == baseline.config for point in points)
    if len(points) > 1:
        found = f"A confirmed frontier of {len(points)} points, trading {metrics}."
    elif is_on_it:
        return "No difference: nothing was measurably better than the default in any objective, so keep it."
    else:
        found = f"No trade-off: one configuration is the best in {' and '.join(objective.metrics)}."
    if is_on_it:
        return f"{found} The default is one of them."
    if baseline is None or not objective.measured(baseline):
        return f"{found} The default {'fails' if baseline and baseline.failed else 'has no result'}."
    if broken := objective.broken_limits(baseline):
        return f"{found} The default breaks {' and '.join(broken)}."
    free = [
        str(number)
        for number, point in enumerate(points, 1)
        if any(c.better for c in point.against.values())
        and all(c.better or _is_level(c) for c in point.against.values())
    ]
    return f"{found} Better than the default, and no worse in anything: {', '.join(free)}." if free else found
