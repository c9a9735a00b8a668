"""Trims a winner to the changes that help, and measures what each of those gives.

A search leaves knobs that do nothing wherever it last put them. A few single runs first sharpen a model's
guess at which changes count. Then the changes are undone in groups, the least likely first, and a group
whose loss shows is split in two. Every version is held to the whole winner, so small losses cannot add up.
"""

import random
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from autotune.core.case import Case
from autotune.core.values import Config, key_of
from autotune.session.ablations import MOST_RUNS, Ablations
from autotune.session.retiming import Retiming
from autotune.space.changes import Changes
from autotune.stats.effects import Effect
from autotune.stats.panel import Panel

if TYPE_CHECKING:
    from autotune.stats.screening import Screening

# With fewer changes, it costs no more to try each.
_FEWEST_TO_SCREEN = 4
# Screening ends once the model expects to be wrong about fewer changes than this.
_SURE_ENOUGH = 0.35
# Each of its runs is chosen among so many versions, drawn at random.
_VERSIONS_DRAWN = 100
# The chance of helping above which a change is undone alone.
_LIKELY = 0.5
# The runs of the trimmed winner, and of each version of it that lacks one change.
_RUNS_OF_THE_TRIMMED = 3
_RUNS_OF_AN_EFFECT = 2
_CONSTRAINT = "breaks a constraint"


class Trimming:
    def __init__(self, retiming: Retiming, panel: Panel, fallen: Collection[Case], baseline: Config) -> None:
        spaces = [retiming.measuring.on(inputs).job.space for inputs in panel.inputs]
        self.changes = Changes(spaces, baseline)
        self.ablations = Ablations(retiming, panel, fallen, baseline)
        self._origin = {knob: self.changes.before(knob) for knob in spaces[0].knobs}
        # The versions that passed on a few runs, and proved worse on more.
        self._refuted: set[str] = set()
        # The winner, and each smaller version that has held up on more runs.
        self._held: list[Config] = []

    def trim(self, winner: Config) -> Config:
        """Gives the winner with only the changes that help, or that a limit or a constraint needs."""
        if len(self.changes.of(winner)) < 2:
            return winner
        if self.ablations.is_too_noisy:
            if self.ablations.can_afford(_RUNS_OF_AN_EFFECT * (len(self.changes.of(winner)) + 1)):
                self._measure_effects(winner)
            return winner
        self._refuted.clear()
        self._screen(winner)
        self._held = [winner]
        while True:
            runs = self.ablations.runs
            refuted = len(self._refuted)
            self._undo_groups(self._held[-1], winner)
            if len(self._refuted) > refuted:
                continue
            kept = self._held[-1]
            self._measure_effects(kept)
            # Those runs may show that one change too many has gone, or that one more can go.
            if kept is not winner and self.ablations.is_refuted(kept, winner):
                self._refuted.add(key_of(self._held.pop()))
            elif self.ablations.runs == runs or not self.ablations.may_try_more:
                return kept

    def _screening(self, winner: Config) -> "Screening":
        from autotune.stats.screening import Screening

        changes = {knob: winner[knob] for knob in self.changes.of(winner)}
        return Screening(self.ablations.losses(), self._origin, changes)

    def _screen(self, winner: Config) -> None:
        """Runs versions once each, which tell apart the changes that the search always made together."""
        ablations = self.ablations
        rng = random.Random(0)
        while len(self.changes.of(winner)) >= _FEWEST_TO_SCREEN and ablations.may_screen:
            screening = self._screening(winner)
            chances = self._with_parents(screening.chances, winner)
            if sum(min(chance, 1 - chance) for chance in chances.values()) < _SURE_ENOUGH:
                return
            open_ones = [knob for knob, chance in chances.items() if chance < 1 - _SURE_ENOUGH / 2]
            groups = ([knob for knob in open_ones if rng.random() < 0.5] for _ in range(_VERSIONS_DRAWN))
            versions = filter(None, (self.changes.undone(winner, group) for group in groups))
            untried = [version for version in versions if ablations.is_untried(version)]
            if not untried:
                return
            version = screening.most_telling(untried, winner)
            # The model knows nothing of failures and limits, so it would learn nothing from more of them.
            if not ablations.run_alone(version) or ablations.problem(version):
                return

    def _chances(self, winner: Config) -> dict[str, float]:
        """For each change, the chance that it helps."""
        return self._with_parents(self._screening(winner).chances, winner)

    def _with_parents(self, chances: dict[str, float], winner: Config) -> dict[str, float]:
        """A parent takes its children with it, so it is as likely to count as they are."""
        found = {}
        for knob in chances:
            version = self.changes.undone(winner, [knob])
            children = [child for child in chances if version and child not in version]
            found[knob] = max(chances[each] for each in [knob, *children])
        return found

    def _undo_groups(self, kept: Config, winner: Config) -> None:
        """Ends early if a version that it had gone on from proves worse."""
        ablations = self.ablations
        chances = self._chances(winner)
        groups = _first_groups(sorted(self.changes.of(kept), key=chances.__getitem__), chances)
        while groups:
            group = [knob for knob in groups.pop(0) if knob in self.changes.of(kept)]
            version = self._without(kept, group, chances)
            if version and (ablations.may_try_more or ablations.count(version)):
                # It takes more than one run to overrule the model.
                fewest = _RUNS_OF_THE_TRIMMED if max(map(chances.__getitem__, group)) > _LIKELY else 1
                if ablations.is_as_good(version, kept, fewest) and ablations.is_as_good(version, winner):
                    kept = version
                    continue
                # The fault may lie with an earlier step.
                if not self._holds(kept, winner):
                    return
            if len(group) > 1:
                chances = self._chances(winner)
                groups[:0] = _split(sorted(group, key=chances.__getitem__), chances)
        self._holds(kept, winner)

    def _holds(self, kept: Config, winner: Config) -> bool:
        """Whether it is as good as the winner on more runs. The last one that is will be the answer."""
        if kept is self._held[-1]:
            return True
        if self.ablations.is_as_good(kept, winner, _RUNS_OF_THE_TRIMMED):
            self._held.append(kept)
            return True
        self._refuted.add(key_of(kept))
        return False

    def _without(self, kept: Config, group: Sequence[str], chances: dict[str, float]) -> Config | None:
        """The version to try. Where a constraint ties the group to one more change, that is undone too."""
        if not group:
            return None
        version = self.changes.undone(kept, group)
        if version is None:
            partners = sorted(self.changes.of(kept), key=chances.__getitem__)
            version = next(
                filter(None, (self.changes.undone(kept, [*group, each]) for each in partners)), None
            )
        # Whether the winner beats the baseline is for the final pairs to say.
        if version is None or not self.changes.of(version) or key_of(version) in self._refuted:
            return None
        return version

    def _measure_effects(self, kept: Config) -> None:
        """Runs the version without each change in turns, until its loss shows or the allowance ends."""
        undone = (self.changes.undone(kept, [knob]) for knob in self.changes.of(kept))
        versions = [version for version in undone if version and self.changes.of(version)]
        has_run = True
        while has_run:
            has_run = False
            for version in versions:
                if self._needs_a_run(version, kept):
                    has_run |= self.ablations.run(version, kept)

    def _needs_a_run(self, version: Config, kept: Config) -> bool:
        ablations = self.ablations
        count = min(ablations.count(version), ablations.count(kept))
        if ablations.problem(version) or ablations.problem(kept):
            return False
        if count and ablations.may_have_stalled(version, kept):
            return ablations.may_outlast_stalls
        if count < ablations.enough_runs(_RUNS_OF_AN_EFFECT):
            # However many runs the trimming took, each change that stays gets its figure.
            return ablations.may_try_more or not count
        found = ablations.loss(version, kept)
        is_open = found is not None and abs(found.loss) < found.margin
        return is_open and count < MOST_RUNS and ablations.has_allowance

    def effects(self, kept: Config, whole: Effect | None = None) -> list[Effect]:
        """The effect of each change, the largest first. `whole` is that of them all, by the pairs."""
        effects = [self._effect(kept, knob, whole) for knob in self.changes.of(kept)]
        return sorted(effects, key=lambda each: -each.speedup.estimate if each.speedup else 0)

    def _effect(self, kept: Config, knob: str, whole: Effect | None) -> Effect:
        ablations = self.ablations
        change = (knob, self.changes.before(knob), kept[knob])
        version = self.changes.undone(kept, [knob])
        if version is None:
            return Effect(*change, problem=_CONSTRAINT)
        if whole and not self.changes.of(version):
            return Effect(*change, whole.speedup, whole.helps, whole.problem)
        problem = ablations.problem(version)
        found = ablations.loss(version, kept)
        if found is None or ablations.may_have_stalled(version, kept):
            return Effect(*change, problem=problem)
        speedup = found.as_speedup() if ablations.is_ratio else None
        return Effect(*change, speedup, found.loss > found.margin, problem)


def _first_groups(knobs: Sequence[str], chances: dict[str, float]) -> list[list[str]]:
    """The changes that seem to do nothing as one group, and then each of the others."""
    likely = [knob for knob in knobs if chances[knob] > _LIKELY] or knobs[-1:]
    return [[knob for knob in knobs if knob not in likely], *([knob] for knob in likely)]


def _split(knobs: Sequence[str], chances: dict[str, float]) -> list[list[str]]:
    """Splits a group that cannot go whole: into the suspects and the rest, or else into halves."""
    unlikely = sum(chances[knob] <= _LIKELY for knob in knobs)
    middle = unlikely if 0 < unlikely < len(knobs) else (len(knobs) + 1) // 2
    return [list(knobs[:middle]), list(knobs[middle:])]
