"""Whether a run that is under way can still win, by the values of a metric that it has reported so far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# A run is judged after a quarter of the best run's steps, when a warm-up has passed. One that has already
# taken longer than the whole best run needs no more than the second number, and none less than the first.
_FEWEST_STEPS = 4
_LONGEST_WARMUP = 12
# So near its end, a result is worth more than the time that a bound would save.
_NEARLY_DONE = 0.8


@dataclass(frozen=True)
class Pace:
    """The best run so far, which another must keep up with to within a `factor`."""

    metric: str
    maximize: bool
    # What it reported at each step, and what it came to.
    values: tuple[float, ...]
    result: float
    seconds: float
    factor: float

    def _losses(self, values: Sequence[float]) -> list[float]:
        """The values as logarithms in which lower is better, best first."""
        return sorted(-math.log(value) if self.maximize else math.log(value) for value in values)

    def hopelessly_behind(self, values: Sequence[float], seconds: float) -> float | None:
        """How many times worse it will end, at best. None unless that is over the factor.

        It must be so far behind at the same steps too, since a loss falls along every run. Its best recent
        value stands for it, so that no slow step counts, and its latest gain is taken to go on to the end.
        """
        count = len(values)
        total = len(self.values)
        warmup = min(total / 4, _LONGEST_WARMUP) if seconds >= self.seconds else total / 4
        if count < _FEWEST_STEPS or count <= warmup or _NEARLY_DONE * total < count <= total:
            return None
        width = max(count // 4, 2)
        parts = values[-2 * width : -width], values[-width:]
        theirs = self.values[min(count, total) // 2 : count], self.values[-max(total // 4, 1) :]
        if min(min(part) for part in (*parts, *theirs)) <= 0:
            return None
        before, latest = (self._losses(part)[0] for part in parts)
        alongside, ending = (self._losses(part)[len(part) // 2] for part in theirs)
        now = min(before, latest)
        at_the_end = now - (before - now) / width * max(total - count, count)
        is_hopeless = min(now - alongside, at_the_end - ending) > math.log(self.factor)
        return math.exp(at_the_end - ending) if is_hopeless else None

    def bound(self, behind: float) -> dict[str, float]:
        """The best that a run so far behind could reach, in the unit of the result and not of the steps."""
        return {self.metric: self.result / behind if self.maximize else self.result * behind}
