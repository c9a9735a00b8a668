"""Tells the Tune trials that ran to their end from those that a scheduler or stopper cut short.

To a searcher, a trial that reached a scheduler's `max_t` looks like one that was stopped at the first rung.
"""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

STEP = "training_iteration"
# So many trials that all stop at one step, with none longer, show that it is the last.
_ENOUGH_ALIKE = 3

# The objective's metric, as a trial reported it at each step.
Curve = dict[int, float]


@dataclass
class EarlyStops:
    # For each running trial, the last step after which Tune let it go on.
    _passed: dict[str, int] = field(default_factory=dict)
    _longest: int = 0
    _endings: Counter[int] = field(default_factory=Counter)

    def went_on(self, trial: str, result: Mapping[str, Any]) -> None:
        self._passed[trial] = step = result.get(STEP, 0)
        self._longest = max(self._longest, step)

    def ended(self, trial: str, result: Mapping[str, Any]) -> int | None:
        """The step at which Tune stopped it. None if it ended by itself, or counts no steps."""
        passed = self._passed.pop(trial, None)
        step = result.get(STEP)
        if step is None:
            return None
        self._longest = max(self._longest, step)
        # A function that returns has its last result sent once more, marked as done.
        by_itself = passed == step and result.get("done", True)
        self._endings[step] += _ENOUGH_ALIKE if by_itself else 1
        return None if by_itself else step

    def was_early(self, step: int) -> bool | None:
        """Whether a stop at this step was early. None while the other trials do not show it."""
        if step < self._longest:
            return True
        if step in self._passed.values() or self._endings[step] < _ENOUGH_ALIKE:
            return None
        return False


def forecast(curve: Curve, whole: Sequence[Curve], *, maximize: bool) -> float | None:
    """Where a trial that was cut short would have ended, though never ahead of the `whole` ones.

    Its last value is moved as those that were most like it at that step moved from there on.
    """
    step = max(curve, default=0)
    alike = sorted((each for each in whole if step in each), key=lambda each: abs(each[step] - curve[step]))
    if not (pairs := [(each[step], each[max(each)]) for each in alike[:_ENOUGH_ALIKE]]):
        return None
    has_ratios = min(curve[step], *map(min, pairs)) > 0
    end = statistics.median(curve[step] * b / a if has_ratios else curve[step] + b - a for a, b in pairs)
    finals = [each[max(each)] for each in whole]
    return min(end, max(finals)) if maximize else max(end, min(finals))
