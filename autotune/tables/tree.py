"""Grows the decision tree that loses least speed, from each configuration's speed on each input."""

import heapq
import math
from dataclasses import dataclass, replace

import numpy as np

from autotune.core.input_tests import Test
from autotune.models.input_features import InputFeatures
from autotune.tables.rule import Branch, Node

# About 15 kB of Python.
_MOST_LEAVES = 160
# A test must win this share of the speed over all inputs, or a tenth of a percent of one input's.
_LEAST_GAIN = 1e-5
_LEAST_GAIN_PER_INPUT = 1e-3
# A split that wins nothing yet still counts for parting unlike inputs, since the next ones may win much.
_PURITY = 1.0
# In telling inputs apart, all speeds that are further behind the best than this count alike.
_FAR_BEHIND = 0.15


@dataclass(frozen=True)
class _Split:
    score: float
    test: Test
    holds: np.ndarray


def _round_between(low: float, high: float) -> float:
    """A number with few digits near their middle, so that the rule reads well and seldom changes."""
    middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
    for digits in range(1, 16):
        rounded = float(f"{middle:.{digits}g}")
        if low <= rounded < high and abs(rounded - middle) <= (high - low) / 4:
            return int(rounded) if rounded.is_integer() and abs(rounded) < 1e15 else rounded
    return low


class _Grower:
    def __init__(
        self, features: InputFeatures, values: np.ndarray, speeds: np.ndarray, weights: np.ndarray
    ) -> None:
        self._features = features
        self._values = values
        self._weights = weights / weights.sum()
        self._gains = speeds * self._weights[:, None]
        behind = np.minimum(speeds.max(axis=1, keepdims=True) - speeds, _FAR_BEHIND)
        self._terms = np.column_stack([self._gains, behind * self._weights[:, None], self._weights])
        self._least = max(_LEAST_GAIN, _LEAST_GAIN_PER_INPUT * self._weights.min())

    def _worth(self, sums: np.ndarray) -> np.ndarray:
        count = self._gains.shape[1]
        purity = (sums[..., count:-1] ** 2).sum(axis=-1) / np.maximum(sums[..., -1], 1e-12)
        return sums[..., :count].max(axis=-1) + _PURITY * purity

    def _split(self, rows: np.ndarray) -> _Split | None:
        """Finds the best test for these rows. None if one configuration serves them all well enough."""
        gains = self._gains[rows]
        terms = self._terms[rows]
        best = None
        if gains.max(axis=1).sum() - gains.sum(axis=0).max() < self._least:
            return None
        total = terms.sum(axis=0)
        for test, column in zip(self._features.tests, self._values[rows].T, strict=True):
            order = np.argsort(column, kind="stable")
            starts = np.flatnonzero(np.diff(column[order], prepend=-np.inf))
            if len(starts) < 2:
                continue
            levels = column[order][starts]
            sums = np.add.reduceat(terms[order], starts)
            sides = sums if test.kind == "equals" else sums.cumsum(axis=0)[:-1]
            scores = self._worth(sides) + self._worth(total - sides) - self._worth(total)
            cut = int(scores.argmax())
            if scores[cut] > (best.score if best else 0) * (1 + 1e-9):
                best = _Split(scores[cut], *self._test(test, levels, cut, column))
        return best

    def _test(self, test: Test, levels: np.ndarray, cut: int, column: np.ndarray) -> tuple[Test, np.ndarray]:
        if test.kind == "equals":
            value = self._features.levels[test.names[0]][int(levels[cut])]
            return replace(test, value=value), column == levels[cut]
        if test.kind == "multiple_of":
            return replace(test, value=int(levels[cut + 1])), column > levels[cut]
        return replace(test, value=_round_between(*map(float, levels[cut : cut + 2]))), column <= levels[cut]

    def grow(self) -> Node:
        """Splits the most promising leaf first, and then prunes. A node is named by its path, as in "yny"."""
        self._rows = {"": np.arange(len(self._weights))}
        self._tests: dict[str, Test] = {}
        queue: list[tuple[float, str, _Split]] = []
        new = [""]
        while len(self._tests) + 1 < _MOST_LEAVES:
            for path in new:
                if split := self._split(self._rows[path]):
                    heapq.heappush(queue, (-split.score, path, split))
            if not queue:
                break
            _, path, split = heapq.heappop(queue)
            self._tests[path] = split.test
            rows = self._rows[path]
            new = [path + "y", path + "n"]
            self._rows |= dict(zip(new, (rows[split.holds], rows[~split.holds]), strict=True))
        return self._pruned("")[0]

    def _pruned(self, path: str) -> tuple[Node, float]:
        """The node, and its speed less the price of its tests."""
        totals = self._gains[self._rows[path]].sum(axis=0)
        if path in self._tests:
            then, one = self._pruned(path + "y")
            otherwise, other = self._pruned(path + "n")
            if one + other - self._least > totals.max():
                return Branch(self._tests[path], then, otherwise), one + other - self._least
        return int(totals.argmax()), totals.max()


def grow_tree(features: InputFeatures, values: np.ndarray, speeds: np.ndarray, weights: np.ndarray) -> Node:
    """Grows the tree. `values` and `speeds` have a row for each input, and a leaf is a column of `speeds`."""
    return _Grower(features, values, speeds, weights).grow()
