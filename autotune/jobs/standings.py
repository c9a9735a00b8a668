"""Which configuration leads on noisy evidence, and which need more runs before that is sure.

Losses are logarithms of the metric where it is positive, so 0.02 is 2%. The noise is their standard
deviation between runs of one configuration, pooled. A rival stays in the race while noise could be hiding a
lead of its own, and the leader and its closest rival run in turns (as in LUCB).
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from autotune.core.evidence import Evidence, summarise
from autotune.core.run import Run, Status
from autotune.core.values import Config, key_of
from autotune.space.space import Space
from autotune.stats.objective import Objective

# Chosen in benchmarks/noise.py: the standard errors by which rivals are ranked, and by which one is
# written off; and the lead that is too small to pay runs for.
_DOUBT, _SURE, _INDIFFERENCE = 2.0, 3.0, 0.03
# Also chosen there: the share of its runs that a configuration is judged by, and the runs that it takes to
# write off its best one as luck.
_BETTER_SHARE, _RUNS_TO_SHOW_LUCK = 0.35, 6
# With this few runs, all may have been slow by a standard deviation.
_FEW_RUNS = 3
# The best three runs span about a standard deviation of Gaussian noise, and a tenth of one of stalls.
_FLOOR = 0.4
# Slowness beyond this many of the others' standard deviations is not noise.
_OWN_SLOWNESS = 3.0
# One run may be an outlier of any size. So a second goes to the best few, to some of the leader's
# neighbours (where an unlucky best most likely is), and to some that would lead but for a limit.
_FINALISTS, _NEIGHBOURS, _OVER_THE_LIMIT = 6, 4, 3
# Each block that is linked costs runs, so the slowest-looking come first, and this many at most.
_BLOCKS = 8


@dataclass(frozen=True)
class Entrant:
    evidence: Evidence
    loss: float
    least_loss: float
    median: float
    runs: int

    @property
    def config(self) -> Config:
        return self.evidence.config


def _squares(losses: Sequence[float]) -> float:
    mean = statistics.fmean(losses)
    return sum((loss - mean) ** 2 for loss in losses)


def _has_a_floor(losses: Iterable[Sequence[float]], noise: float) -> bool:
    """Whether the noise is one of stalls, under which each configuration's best runs lie close together."""
    gaps = [sorted(own)[2] - min(own) for own in losses if len(own) > 3]
    return not gaps or statistics.median(gaps) < _FLOOR * noise


def _location(losses: Sequence[float], noise_of_others: float, has_a_floor: bool) -> float:
    """The best run is left out, as it may be luck. Above a floor the next few tell most.

    Slow runs that the other configurations' noise cannot explain are this one's own, and count.
    """
    ordered = sorted(losses)
    end = max(2, round(len(ordered) * _BETTER_SHARE)) if has_a_floor else -1
    kept = ordered[1:end] if len(ordered) > 2 else ordered
    return max(statistics.fmean(kept), statistics.median(ordered) - _OWN_SLOWNESS * noise_of_others)


class Standings:
    """The valid configurations, best first.

    Another node, or another day, may have been slower as a whole. `block_of` names that block for such a
    run, and gives None for one that is comparable. A configuration with comparable runs is judged by those
    alone, and any other by its median, less what its block added to the configurations that have both.
    """

    def __init__(
        self,
        evidence: Iterable[Evidence],
        objective: Objective,
        block_of: Callable[[Run], Hashable] = lambda _: None,
    ) -> None:
        self._evidence, self._objective, self._block_of = list(evidence), objective, block_of
        measured = [each for each in self._evidence if objective.measured(each)]
        by_block = self._losses_by_block(measured)
        gaps = defaultdict(list)
        for own in (own for own in by_block if None in own):
            for block in own.keys() - {None}:
                gaps[block].append(statistics.median(own[block]) - statistics.median(own[None]))
        self._offsets = {block: statistics.median(found) for block, found in gaps.items()}
        losses = [own.get(None) or [statistics.median(self._levelled(own))] for own in by_block]
        squares, freedom = sum(map(_squares, losses)), sum(map(len, losses)) - len(losses)
        self.noise = math.sqrt(squares / max(freedom, 1))
        has_a_floor = _has_a_floor(losses, self.noise)
        # The standard deviation of stalls overstates the error of what lies near the floor.
        self._sure = _DOUBT if has_a_floor else _SURE

        def entrant(evidence: Evidence, own: list[float]) -> Entrant:
            others = math.sqrt(max(squares - _squares(own), 0) / max(freedom - len(own) + 1, 1))
            return Entrant(
                evidence, _location(own, others, has_a_floor), min(own), statistics.median(own), len(own)
            )

        entrants = sorted(map(entrant, measured, losses), key=lambda each: each.loss)
        self.ranked = [each for each in entrants if objective.accepts(each.evidence)]

    def _losses_by_block(self, measured: Sequence[Evidence]) -> list[dict[Hashable, list[float]]]:
        objective = self._objective
        values = [value for each in measured for value in each.values(objective.metric)]
        positive, unit = min(values, default=0) > 0, max(map(abs, values), default=0) or 1
        found: list[dict[Hashable, list[float]]] = [{} for _ in measured]
        for own, evidence in zip(found, measured, strict=True):
            for run in filter(objective.measured, evidence.observations):
                value = run.metrics[objective.metric]
                loss = math.log(value) if positive else value / unit
                own.setdefault(self._block_of(run), []).append(-loss if objective.maximize else loss)
        return found

    def _levelled(self, own: dict[Hashable, list[float]]) -> list[float]:
        return [loss - self._offsets.get(block, 0.0) for block, losses in own.items() for loss in losses]

    @property
    def leader(self) -> Entrant | None:
        return self.ranked[0] if self.ranked else None

    @property
    def safest(self) -> Evidence | None:
        """The one to use if no more can run: the best median, each marked down by its standard error."""
        cautious = sorted(self.ranked, key=lambda each: each.median + self.noise / math.sqrt(each.runs))
        return cautious[0].evidence if cautious else None

    def possible_lead(self, rival: Entrant, doubt: float = _DOUBT) -> float:
        """How far ahead of the leader it could really be, within so many standard errors."""
        leader = self.ranked[0]
        hope = rival.loss - doubt * self.noise * math.sqrt(1 / rival.runs + 1 / leader.runs)
        if rival.runs < _RUNS_TO_SHOW_LUCK:
            hope = min(hope, rival.least_loss - self.noise * (_FEW_RUNS / rival.runs) ** 2)
        return leader.loss - hope

    @property
    def rival(self) -> Entrant | None:
        """The one that could be furthest ahead, if that is enough to matter."""
        rivals = (each for each in self.ranked[1:] if self.possible_lead(each, self._sure) > _INDIFFERENCE)
        return max(rivals, key=self.possible_lead, default=None)

    def would_lead(self, evidence: Evidence) -> bool:
        """Whether the runs that worked put one that failed ahead."""
        objective, worked = self._objective, evidence.worked
        if not worked or not objective.accepts(result := summarise(worked)):
            return False
        return not self.ranked or objective.loss(result) < objective.loss(self.ranked[0].evidence)

    def in_doubt(self, space: Space) -> list[Evidence]:
        """Those whose place rests on a single run, and that are near enough to the lead for it to matter."""
        objective = self._objective
        cut_short = [
            each for each in self._evidence if each.status == Status.PRUNED and "seconds" in objective.names
        ]
        order = [each.evidence for each in self.ranked] + cut_short
        if len(order) > _FINALISTS:
            near = set(map(key_of, space.neighbours(order[0].config)))
            neighbours = [each for each in order[_FINALISTS:] if key_of(each.config) in near]
            order = order[:_FINALISTS] + neighbours[:_NEIGHBOURS]
        # The best of a block that nothing links to this one tells how much slower that block was.
        anchors: dict[Hashable, Evidence] = {}
        for entrant in self.ranked:
            anchors.setdefault(self._block_of(entrant.evidence), entrant.evidence)
        unlinked = [each for block, each in reversed(anchors.items()) if block not in (None, *self._offsets)]
        order += unlinked[: max(0, _BLOCKS - len(self._offsets))]
        to_beat = objective.loss(self.ranked[0].evidence) if self.ranked else math.inf
        over = [e for e in self._evidence if objective.measured(e) and objective.loss(e) < to_beat]
        order += sorted((e for e in over if objective.broken_limits(e)), key=objective.excess)[
            :_OVER_THE_LIMIT
        ]
        return [each for each in order if self._needs_a_run(each)]

    def _needs_a_run(self, evidence: Evidence) -> bool:
        """Two runs that disagree on a limit need a third."""
        runs = sum(not run.failed and self._block_of(run) is None for run in evidence.observations)
        return runs < 2 or (runs == 2 and len(set(map(self._objective.accepts, evidence.worked))) > 1)
