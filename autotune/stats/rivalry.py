"""What the pairs so far say of a rival and its base, and whether more of them are worth taking."""

import math
from dataclasses import dataclass
from typing import Literal

from autotune.stats.gains import MATTERS, WORTH_RUNS
from autotune.stats.pairs import Comparison

RivalKind = Literal["better", "worse", "no_difference", "undecided"]
GateKind = Literal["passed", "failed", "undecided"]

# The pairs after which the result is looked at. They are even, since the order alternates.
LOOKS = (8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384)
# Fewer than this say nothing, even when the time is up.
_FEWEST_PAIRS = 4
# More than this are taken only while there is no verdict.
USUAL_PAIRS = 48
# An interval is narrow enough once it spans no more than this share of the difference that it shows, or
# of the tolerance that it is held against.
_SHARE_OF_THE_DIFFERENCE = 1.0
_SHARE_OF_THE_TOLERANCE = 0.5


@dataclass(frozen=True)
class Rivalry:
    """`tolerance` is the loss beyond which a gate fails; None without a gate."""

    comparison: Comparison
    pairs: int
    tolerance: float | None = None

    @property
    def _width(self) -> float:
        return self.comparison.possible_gain - self.comparison.least_gain

    @property
    def _hidden(self) -> float:
        """The largest difference, either way, that the pairs leave open."""
        return max(self.comparison.possible_gain, -self.comparison.least_gain)

    @property
    def kind(self) -> RivalKind:
        if self.pairs < _FEWEST_PAIRS:
            return "undecided"
        if self.comparison.better:
            return "better"
        if self.comparison.worse:
            return "worse"
        is_ruled_out = self._hidden < MATTERS and -self.comparison.least_gain <= (self.tolerance or math.inf)
        return "no_difference" if is_ruled_out else "undecided"

    def gate(self, *, is_last: bool) -> GateKind:
        """A gate passes only what it has ruled out, and fails only a slowdown that it has shown.

        One that is right at the tolerance never clears it either way, so in the end its estimate decides.
        """
        assert self.tolerance is not None
        found = self.comparison
        if self.pairs < _FEWEST_PAIRS:
            return "undecided"
        if -found.least_gain <= self.tolerance:
            return "passed"
        is_beyond = found.worse and -found.gain > self.tolerance
        is_narrow = self._width < _SHARE_OF_THE_TOLERANCE * self.tolerance
        # Under heavy noise, to clear the whole tolerance would take hundreds of pairs.
        to_clear = self.tolerance / 2 if self.pairs > USUAL_PAIRS else self.tolerance
        if is_beyond and (-found.possible_gain > to_clear or is_narrow or is_last):
            return "failed"
        return "passed" if is_narrow and -found.gain <= self.tolerance else "undecided"

    @property
    def needs_more(self) -> bool:
        if self.tolerance is not None and self.gate(is_last=False) == "undecided":
            return True
        if self.pairs >= USUAL_PAIRS:
            return self.kind == "undecided" and self.tolerance is None
        if self.kind in ("better", "worse"):
            return self._width > _SHARE_OF_THE_DIFFERENCE * abs(self.comparison.gain)
        return self._hidden > WORTH_RUNS
