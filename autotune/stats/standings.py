"""Which configurations lead on noisy evidence, and whose order is least sure.

One configuration dominates another if it is at least as good in every metric of the objective. The front is
made of those that none dominates. With one metric, it is the leader alone.
"""

import math
import operator
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from autotune.core.evidence import Evidence
from autotune.core.values import Config, key_of
from autotune.stats.objective import Objective
from autotune.stats.panel import Panel
from autotune.stats.scores import BlockOf, Entrant, Scores


@dataclass(frozen=True)
class UnsurePair:
    """The `rival` is not shown to beat a `point` of the front in anything, and yet it may."""

    rival: Entrant
    point: Entrant
    # Those of the metric in which it may lead by most, and that lead.
    scores: Scores
    lead: float


def _best_value(results: Collection[Evidence], goal: Objective) -> float:
    """The best on one input: within the limits if any result is, and 1 if there is no result."""
    best = min(list(filter(goal.accepts, results)) or results, key=goal.loss, default=None)
    return best.metrics[goal.metric] if best else 1.0


class Standings:
    """Ranks the configurations that have a result on every input of the panel.

    `results` has, for each input, what the runs of each configuration add up to.
    """

    def __init__(
        self,
        results: Sequence[Iterable[Evidence]],
        objective: Objective,
        panel: Panel | None = None,
        block_of: BlockOf = lambda _: None,
    ) -> None:
        self.objective = objective
        self.panel = panel or Panel.of_one({})
        measured = [{key_of(e.config): e for e in each if objective.measured(e)} for each in results]
        first, *others = measured
        self._entrants = {
            key: Entrant(result.config, [result, *(other[key] for other in others)])
            for key, result in first.items()
            if all(key in other for other in others)
        }
        entrants = list(self._entrants.values())
        self.scores = []
        for goal in objective.goals:
            best_values = [_best_value(on_input.values(), goal) for on_input in measured]
            self.scores.append(Scores(entrants, goal, self.panel, block_of, best_values))
        entrants.sort(key=self.losses)
        # Both are in the order of the first metric.
        self.ranked = [each for each in entrants if all(map(objective.accepts, each.results))]
        self.over_limit = [each for each in entrants if not all(map(objective.accepts, each.results))]

    def of(self, config: Config) -> Entrant | None:
        return self._entrants.get(key_of(config))

    def losses(self, entrant: Entrant) -> tuple[float, ...]:
        return tuple(scores.loss(entrant) for scores in self.scores)

    def dominates(self, one: Entrant, other: Entrant) -> bool:
        return all(map(operator.le, self.losses(one), self.losses(other)))

    def front_of(self, entrants: Iterable[Entrant]) -> list[Entrant]:
        """Those that no other of them dominates. Of equal ones, the first stays."""
        front: list[Entrant] = []
        for entrant in sorted(entrants, key=self.losses):
            if not any(self.dominates(point, entrant) for point in reversed(front)):
                front.append(entrant)
        return front

    @cached_property
    def front(self) -> list[Entrant]:
        return self.front_of(self.ranked)

    @property
    def safest(self) -> list[Entrant]:
        """The front to use if no more can run. A lone leader must be ahead by more than its error."""
        if len(self.front) == 1:
            first, *others = self.scores
            leader = self.front[0]
            alike = [each for each in self.ranked if all(s.lead(leader, each) <= 0 for s in others)]
            return [min(alike, key=first.cautious_loss)]
        return self.front

    @cached_property
    def _varying(self) -> list[Scores]:
        """The metrics in which a run may have been an outlier. While none has varied, any may."""
        return [scores for scores in self.scores if not scores.noise.is_exact] or self.scores

    def distance(self, entrant: Entrant) -> float:
        """How much better it would have to be, in one metric that varies, to join the front."""

        def behind(point: Entrant) -> float:
            leads = [scores.lead(point, entrant) for scores in self._varying]
            return min((lead for lead in leads if lead > 0), default=0.0)

        return max((behind(point) for point in self.front if self.dominates(point, entrant)), default=0.0)

    def beats(self, one: Entrant, other: Entrant) -> bool:
        """Whether it is measurably better in any metric."""
        return any(scores.beats(one, other) for scores in self.scores)

    def unsure_pairs(self, least_lead: float) -> list[UnsurePair]:
        """The pairs in which noise may hide more than `least_lead`, the least sure first."""
        pairs = []
        for rival in self.ranked:
            # To join the front it must pass every point, so the hardest of them decides.
            hardest: UnsurePair | None = None
            for point in self.front:
                if point is rival or self.beats(rival, point):
                    continue
                leads = {each: each.possible_lead(rival, point, to_write_off=True) for each in self.scores}
                scores = max(leads, key=leads.__getitem__)
                if hardest is None or leads[scores] < hardest.lead:
                    hardest = UnsurePair(rival, point, scores, leads[scores])
            if hardest and hardest.lead > least_lead:
                pairs.append(hardest)
        return sorted(pairs, key=lambda pair: -pair.scores.possible_lead(pair.rival, pair.point))

    def hidden_lead(self, rival: Entrant, kept: Sequence[Entrant]) -> float:
        """The largest gain on the `kept` entrants, in any one metric, that the runs do not rule out."""
        leads = (max(scores.hidden_lead(rival, point) for scores in self.scores) for point in kept)
        return min(leads, default=math.inf)

    def with_ties(self, entrants: Iterable[Entrant]) -> dict[Entrant, list[Entrant]]:
        """Their front, less each point that beats another in nothing, measurably. It is that one's tie."""
        quietest_first = sorted(self.scores, key=lambda scores: scores.noise.deviation)
        front = sorted(self.front_of(entrants), key=lambda each: [s.loss(each) for s in quietest_first])
        ties: dict[Entrant, list[Entrant]] = {}
        for entrant in front:
            host = next((point for point in ties if not self.beats(entrant, point)), None)
            if host is None:
                ties[entrant] = []
            else:
                ties[host].append(entrant)
        return {point: ties[point] for point in sorted(ties, key=self.losses)}
