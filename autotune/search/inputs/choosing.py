"""Picks the next input and configuration, for a table that serves inputs which are never measured."""

import itertools
import math
from collections.abc import Collection

import numpy as np

from autotune.models.algebra import expected_improvement
from autotune.models.speed_model import SpeedModel
from autotune.search.inputs.grid import Grid

Pair = tuple[int, int]
# A few runs on each of many inputs teach more than many on a few. Chosen in benchmarks/shapes.py.
RUNS_PER_VISIT = 4
# After so many visits the leaders are known, and one more run on each goes to telling them apart.
_SHORT_VISITS = 25
# On a return visit the model's best guesses have run, and it is surer of the rest than it has cause to be.
_SURPRISE = 2.0
# How many inputs are weighed as the next to visit, and how many stand for all that it is to serve.
_CANDIDATES = 60
_REPRESENTATIVES = 300


def contrasts(
    grid: Grid, model: SpeedModel, number: int, leader: int | None = None
) -> tuple[int, np.ndarray, np.ndarray]:
    """The leader on an input, and the mean and standard deviation of every configuration's lead over it."""
    means, covariance = model.joint(number)
    if leader is None:
        known = list(grid.worked(number)) or np.flatnonzero(grid.allowed(number))
        leader = int(max(known, key=means.__getitem__, default=0))
    variances = covariance.diagonal()
    shared = covariance[leader]
    return (
        leader,
        means - means[leader],
        np.sqrt(np.maximum(variances + variances[leader] - 2 * shared, 1e-12)),
    )


def untried(grid: Grid, number: int, taken: Collection[Pair]) -> np.ndarray:
    """Which configurations may still be run on an input."""
    free = grid.allowed(number).copy()
    free[[*grid.results.get(number, ()), *(config for other, config in taken if other == number)]] = False
    return free


class Chooser:
    """Visits inputs that are spread over all of them, then returns to where most may be gained.

    `taken` are the pairs that are running or are never to be offered.
    """

    def __init__(self, grid: Grid, seed: int) -> None:
        self._grid = grid
        self._rng = np.random.default_rng(seed)
        # The expected improvement that each input had when last looked at. It seldom rises.
        self._gains: dict[int, float] = {}
        self._used_up: set[int] = set()
        # So many of the inputs that were visited first have had all the runs of a first visit.
        self._finished = 0

    def best_on(
        self, number: int, taken: Collection[Pair], surprise: float = _SURPRISE
    ) -> tuple[int, float] | None:
        """The configuration to try on an input, and the share of its speed that this is expected to gain."""
        grid = self._grid
        if worked := grid.worked(number):
            grid.explore_around(min(worked, key=worked.__getitem__))
        while not (free := untried(grid, number, taken)).any():
            if not grid.widen(number):
                return None
        leader, leads, deviations = contrasts(grid, grid.model_near(number), number)
        chances = grid.chances()
        if not worked and free[leader] and chances[leader] > 0.5:
            return leader, math.inf
        deviations *= surprise if len(worked) > RUNS_PER_VISIT else 1
        gains = expected_improvement(leads, deviations, 0) * chances**2
        config = int(np.where(free, gains, -1).argmax())
        return config, float(gains[config]) if worked else math.inf

    def choose(self, pending: Collection[Pair], taken: Collection[Pair]) -> Pair | None:
        while (number := self._next_input({number for number, _ in pending})) is not None:
            if found := self.best_on(number, taken):
                return number, found[0]
            self._used_up.add(number)
        return None

    def reopen(self, number: int) -> None:
        self._used_up.discard(number)

    def _next_input(self, running: set[int]) -> int | None:
        grid = self._grid
        for place, number in enumerate(itertools.islice(grid.results, self._finished, None), self._finished):
            if len(grid.results[number]) >= RUNS_PER_VISIT + (place >= _SHORT_VISITS):
                self._finished += place == self._finished
            elif grid.weights[number] and number not in self._used_up | running:
                return number
        wanted = [n for n, weight in enumerate(grid.weights) if weight and n not in self._used_up]
        # While an input's run is under way, its next is better chosen later.
        idle = [number for number in wanted if number not in running]
        if new := [number for number in idle if number not in grid.results]:
            return self._most_central(new, [*grid.results, *running])
        return self._most_promising(idle or wanted) if wanted else None

    def _most_central(self, new: list[int], visited: list[int]) -> int:
        """The one that leaves all inputs nearest to a visited one, as in k-medoids."""
        model = self._grid.kernel_model
        weights = np.array(self._grid.weights)
        candidates = self._rng.permutation(new)[:_CANDIDATES]
        served = np.arange(len(weights))
        if len(served) > _REPRESENTATIVES:
            served = self._rng.choice(served, _REPRESENTATIVES, p=weights / weights.sum())
            candidates = np.union1d(candidates, np.intersect1d(served[: _CANDIDATES // 4], new))
            weights = np.ones(len(served))
        places = model.positions
        nearest = model.distances(places[served], places[visited]).min(axis=1, initial=np.inf)
        after = np.minimum(model.distances(places[candidates], places[served]), nearest)
        return int(candidates[(np.sqrt(after) @ weights).argmin()])

    def _most_promising(self, numbers: list[int]) -> int:
        def worth(number: int) -> float:
            return self._gains.get(number, math.inf) * self._grid.weights[number]

        # One at random too, since a gain does rise when the model changes its mind.
        number = int(self._rng.choice(numbers))
        current = set()
        while number not in current:
            current.add(number)
            self._gains[number] = (self.best_on(number, ()) or (0, 0.0))[1]
            number = max(numbers, key=worth)
        return number
