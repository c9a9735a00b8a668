"""How good each configuration is in one metric, over a panel of inputs, and how sure that is."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from autotune.core.evidence import Evidence
from autotune.core.run import Run
from autotune.core.values import Config
from autotune.stats.gains import LEAST_REAL
from autotune.stats.noise import Noise, critical_t, loss_function
from autotune.stats.objective import Objective
from autotune.stats.panel import Panel

# Another node, or another day, may have been slower as a whole. Such a function names that block for a run,
# and gives None for a run that is comparable.
BlockOf = Callable[[Run], Hashable]

# The standard errors by which rivals are put in order, and by which one is written off.
# Both were chosen in benchmarks/noise.py.
_ERRORS_TO_RANK = 2.0
_ERRORS_TO_WRITE_OFF = 3.0
# So few runs do not show what shape the noise has.
_FEW_RUNS = 3
# The level at which one configuration is said to beat another, or a lead to be ruled out. The runs are
# looked at again and again, so it is stricter than the 99% that is meant.
_DECISIVE = 0.998


@dataclass(frozen=True, eq=False)
class Entrant:
    """A configuration that has a result on each input of the panel."""

    config: Config
    results: Sequence[Evidence]


@dataclass(frozen=True)
class _Cell:
    """One configuration on one input."""

    losses: Sequence[float]
    location: float
    # Of the entrant's score.
    share: float
    # How much lower the location could be, if its runs were unlucky.
    bad_luck: float


@dataclass(frozen=True)
class _Score:
    cells: Sequence[_Cell]
    loss: float
    # That of the loss, in units of the variance of one run.
    variance: float
    bad_luck: float


class Scores:
    """The entrants' losses in the metric of `goal`.

    A configuration with comparable runs is judged by those alone. Any other is judged by its median, less
    what its block added to the configurations that have runs of both sorts. A loss is measured from the
    `best_values`, one for each input.
    """

    def __init__(
        self,
        entrants: Sequence[Entrant],
        goal: Objective,
        panel: Panel,
        block_of: BlockOf,
        best_values: Sequence[float],
    ) -> None:
        self.best_values = best_values
        self.metric = goal.metric
        self._panel = panel
        results = [result for entrant in entrants for result in entrant.results]
        values = [value for result in results for value in result.values(goal.metric)]
        loss_of = loss_function([*values, *best_values], maximize=goal.maximize)

        by_block: dict[int, dict[Hashable, list[float]]] = {}
        for result in results:
            blocks = by_block.setdefault(id(result), {})
            for run in result.worked:
                if goal.metric in run.metrics:
                    blocks.setdefault(block_of(run), []).append(loss_of(run.metrics[goal.metric]))
        self.offsets = _block_offsets(by_block.values())
        losses = {
            entrant: [self._comparable(by_block[id(r)]) for r in entrant.results] for entrant in entrants
        }

        self.noise = Noise.of(group for groups in losses.values() for group in groups)
        locations = {entrant: list(map(self.noise.location, losses[entrant])) for entrant in entrants}
        # How far a location usually lies above its floor. The comparison with another cancels that out.
        heights = [
            location - sorted(group)[1]
            for each in entrants
            for group, location in zip(losses[each], locations[each], strict=True)
            if len(group) > _FEW_RUNS
        ]
        self._above_the_floor = statistics.median(heights or [0.0])
        best_on_each = list(map(loss_of, best_values))
        self._scores = {each: self._score(losses[each], locations[each], best_on_each) for each in entrants}

    def _comparable(self, blocks: dict[Hashable, list[float]]) -> list[float]:
        if None in blocks:
            return blocks[None]
        levelled = [loss - self.offsets.get(block, 0.0) for block, own in blocks.items() for loss in own]
        return [statistics.median(levelled)]

    def _score(
        self, losses: Sequence[Sequence[float]], locations: Sequence[float], best_on_each: Sequence[float]
    ) -> _Score:
        behind = [location - best for location, best in zip(locations, best_on_each, strict=True)]
        shares = self._panel.shares
        if self._panel.worst_case:
            worst = behind.index(max(behind))
            shares = [float(place == worst) for place in range(len(behind))]
        cells = list(map(_Cell, losses, locations, shares, map(self._bad_luck, losses, locations)))
        # The inputs are not all unlucky at once, so their parts add up as independent errors do.
        return _Score(
            cells,
            loss=sum(share * gap for share, gap in zip(shares, behind, strict=True)),
            variance=sum(cell.share**2 / len(cell.losses) for cell in cells),
            bad_luck=math.hypot(*(cell.share * cell.bad_luck for cell in cells)),
        )

    def _bad_luck(self, losses: Sequence[float], location: float) -> float:
        if not self.noise.has_floor and len(losses) > _FEW_RUNS:
            return 0.0
        return max(location - self.noise.lowest_floor(losses) - self._above_the_floor, 0.0)

    def loss(self, entrant: Entrant) -> float:
        return self._scores[entrant].loss

    def cautious_loss(self, entrant: Entrant) -> float:
        """Its median loss, marked down by a standard error. For when no more can run."""
        score = self._scores[entrant]
        above = sum(cell.share * (statistics.median(cell.losses) - cell.location) for cell in score.cells)
        return score.loss + above + self.noise.deviation * math.sqrt(score.variance)

    def variance(self, entrant: Entrant) -> float:
        return self._scores[entrant].variance

    def uncertainty(self, entrant: Entrant) -> float:
        """About how far its loss could be off."""
        score = self._scores[entrant]
        return max(_ERRORS_TO_RANK * self.noise.ordinary * math.sqrt(score.variance), score.bad_luck)

    def fewest_runs(self, entrant: Entrant) -> int:
        return min(len(cell.losses) for cell in self._scores[entrant].cells)

    def least_known_input(self, entrant: Entrant) -> int:
        """The place in the panel where one more run makes its score surest."""
        cells = self._scores[entrant].cells

        def worth(place: int) -> float:
            cell = cells[place]
            runs = len(cell.losses)
            error = self.noise.ordinary / math.sqrt(runs * (runs + 1))
            return cell.share * (error + cell.bad_luck)

        return max(range(len(cells)), key=worth)

    def weighty_inputs(self, entrant: Entrant, least_share: float) -> list[int]:
        """The places in the panel that make up at least this share of its score."""
        return [place for place, cell in enumerate(self._scores[entrant].cells) if cell.share >= least_share]

    def lead(self, one: Entrant, other: Entrant) -> float:
        return self.loss(other) - self.loss(one)

    def _error(self, one: Entrant, other: Entrant) -> float:
        """The standard error of a lead, in standard deviations of one run."""
        return math.sqrt(self.variance(one) + self.variance(other))

    def possible_lead(self, one: Entrant, other: Entrant, *, to_write_off: bool = False) -> float:
        """How far ahead of the other it could really be. This is generous, since it only decides who runs."""
        errors = _ERRORS_TO_WRITE_OFF if to_write_off and not self.noise.has_floor else _ERRORS_TO_RANK
        by_noise = errors * self.noise.ordinary * self._error(one, other)
        return self.lead(one, other) + max(by_noise, self._scores[one].bad_luck)

    def hidden_lead(self, one: Entrant, other: Entrant) -> float:
        """The largest lead over the other that the runs do not rule out."""
        by_noise = critical_t(_DECISIVE, self.noise.freedom) * self.noise.ordinary * self._error(one, other)
        return self.lead(one, other) + math.hypot(by_noise, self._scores[one].bad_luck)

    def beats(self, one: Entrant, other: Entrant, least_lead: float = LEAST_REAL) -> bool:
        """Whether it is measurably better. In an exact metric, any difference counts."""
        lead = self.lead(one, other)
        if self.noise.is_exact or lead <= 0:
            return lead > 0
        by_noise = critical_t(_DECISIVE, self.noise.freedom) * self.noise.ordinary * self._error(one, other)
        return lead > max(least_lead, by_noise, self._scores[other].bad_luck)


def _block_offsets(cells: Iterable[dict[Hashable, list[float]]]) -> dict[Hashable, float]:
    """How much each block added to the configurations that have comparable runs too."""
    gaps = defaultdict(list)
    for blocks in cells:
        if None in blocks:
            for block in blocks.keys() - {None}:
                gaps[block].append(statistics.median(blocks[block]) - statistics.median(blocks[None]))
    return {block: statistics.median(found) for block, found in gaps.items()}
