"""Races the configurations for the one that serves all inputs best."""

import itertools
from collections.abc import Collection

import numpy as np

from autotune.models.speed_model import relative_speeds
from autotune.search.inputs.choosing import Pair, contrasts, untried
from autotune.search.inputs.grid import Grid

# Rivals within the first of these standard deviations of the leader run first. One is dropped only beyond
# the second, since the model is too sure of itself after few runs.
_DOUBTS = (2.0, 6.0)
# The inputs that are weighed at each step: each costs a posterior.
_PANEL = 12
# The least share of the best speed that is believed, since its logarithm is taken.
_FLOOR = 0.02


class OneConfigChooser:
    """Picks the next run of a search for one setting, and ranks the configurations that have run.

    On each input, a configuration reaches some share of the best speed there. Its score is the weighted
    geometric mean of those shares or, with `worst_case`, the least of them.
    """

    def __init__(self, grid: Grid, seed: int, *, worst_case: bool) -> None:
        self._grid = grid
        self._rng = np.random.default_rng(seed)
        self._worst_case = worst_case

    def _wanted(self) -> list[int]:
        """The inputs that count. One on which nothing works would rule out every configuration."""
        grid = self._grid
        return [
            number
            for number, weight in enumerate(grid.weights)
            if weight and (grid.worked(number) or untried(grid, number, ()).any())
        ]

    def _eligible(self, numbers: list[int]) -> np.ndarray:
        grid = self._grid
        eligible = np.all([grid.allowed(number) for number in numbers], axis=0)
        eligible[[*grid.wrong, *(config for number in numbers for config in grid.failed(number))]] = False
        return eligible

    def _shares(self, numbers: list[int]) -> np.ndarray:
        model = self._grid.model
        speeds = model.means(model.positions[numbers], np.array(numbers))
        for row, number in zip(speeds, numbers, strict=True):
            own = relative_speeds(self._grid.worked(number))
            # The model is least exact about slow configurations, and those weigh most here.
            slow = [config for config, speed in own.items() if speed < 0.5]
            row[slow] = [own[config] for config in slow]
            row /= max(row[self._grid.allowed(number)].max(), _FLOOR)
        return speeds

    def _scores(self, shares: np.ndarray, numbers: list[int]) -> np.ndarray:
        logs = np.log(np.maximum(shares, _FLOOR))
        mean = np.average(logs, axis=0, weights=np.array(self._grid.weights)[numbers])
        # The mean settles ties, as on an input where all do alike.
        return logs.min(axis=0) + mean / 100 if self._worst_case else mean

    def ranked(self) -> list[int]:
        """Those that have run, and are allowed and never failed on any input, best first."""
        if not (numbers := self._wanted()):
            return []
        scores = self._scores(self._shares(numbers), numbers)
        eligible = self._eligible(numbers)
        run = {config for number in numbers for config in self._grid.worked(number)}
        return sorted((config for config in sorted(run) if eligible[config]), key=lambda c: -scores[c])

    def choose(self, taken: Collection[Pair]) -> Pair | None:
        """The input and configuration to run next; None once every rival of the leader has lost."""
        grid = self._grid
        numbers = self._wanted()
        if not numbers:
            return None
        if leaders := self.ranked():
            grid.explore_around(leaders[0])
        while not (eligible := self._eligible(numbers)).any():
            if not grid.widen(min(numbers, key=lambda number: grid.allowed(number).sum())):
                return None
        shares = self._shares(numbers)
        scores = np.where(eligible, self._scores(shares, numbers), -np.inf)
        leader = int(scores.argmax())
        order = self._rng.permutation(len(numbers))
        for doubt, rows in itertools.product(_DOUBTS, np.array_split(order, -(-len(order) // _PANEL))):
            if pair := self._challenge(leader, doubt, numbers, rows, shares, scores, taken):
                return pair
        return None

    def _challenge(
        self,
        leader: int,
        doubt: float,
        numbers: list[int],
        rows: np.ndarray,
        shares: np.ndarray,
        scores: np.ndarray,
        taken: Collection[Pair],
    ) -> Pair | None:
        """The rival that could be furthest ahead, on the input of the panel where that is least sure."""
        grid = self._grid
        panel = [numbers[row] for row in rows]
        free = np.array([untried(grid, number, taken) for number in panel])
        # A lead is only known once both have run, so the leader's turn counts as one of its rival's.
        doubts = np.array([contrasts(grid, grid.model, number, leader)[2] for number in panel]) * (
            free | free[:, [leader]]
        )
        hopes = shares + doubt * doubts.mean(axis=0)
        if self._worst_case:
            hopes[rows] = shares[rows] + doubt * doubts
        leads = self._scores(hopes, numbers) - scores[leader]
        leads[~np.isfinite(scores) | ~doubts.any(axis=0)] = -1
        leads[leader] = -1
        if leads[rival := int(leads.argmax())] <= 0:
            unrun = np.flatnonzero(free[:, leader])
            return (panel[unrun[0]], leader) if len(unrun) else None
        weights = np.array(grid.weights)[panel] / np.maximum(shares[rows, rival], _FLOOR)
        # On an input where nothing has run, one run tells nothing.
        worth = doubts[:, rival] * weights * [1 if number in grid.results else 0.7 for number in panel]
        place = int(worth.argmax())
        first_there = panel[place] not in grid.results and free[place, leader]
        return panel[place], leader if first_there or not free[place, rival] else rival
