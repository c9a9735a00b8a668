"""Times what was found against the default, in fresh pairs on each input."""

import math
import random
import statistics
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from autotune.core.errors import AutotuneError
from autotune.core.evidence import summarise
from autotune.core.finding import Speedup, Verdict
from autotune.core.run import Run
from autotune.core.values import Config, Inputs, key_of
from autotune.runners.scheduler import OutOfTime
from autotune.session.many.lanes import Lane
from autotune.session.many.request import ManyInputs
from autotune.session.many.searching import MOST_COMPARED, JointSearch
from autotune.stats.pairs import Comparison, compare
from autotune.tables.fit import fit_table

# The rounds after which the result is looked at. Each has a pair on every input, so few are needed.
_LOOKS = (4, 6, 8, 12)
_FINALISTS, _MOST_ATTEMPTS, _MOST_REFITS = 3, 10, 4
# A change within this is not worth more rounds, nor a mark in the table.
_NEGLIGIBLE = 1.03


@dataclass(frozen=True)
class InputFinding:
    inputs: Inputs
    weight: float
    config: Config | None
    # Medians of the re-timed runs; None where there are none.
    metrics: dict[str, float] | None = None
    baseline: dict[str, float] | None = None
    speedup: Speedup | None = None
    slower: bool = False


@dataclass(frozen=True)
class JointFinding:
    verdict: Verdict
    # The one setting for all.
    config: Config | None = None
    speedup: Speedup | None = None
    rounds: int = 0
    rows: list[InputFinding] = field(default_factory=list)
    confirmed: bool = True


@dataclass
class _Duel:
    lane: Lane
    config: Config
    ours: list[Run] = field(default_factory=list)
    theirs: list[Run] = field(default_factory=list)

    @property
    def key(self) -> str:
        return key_of([self.lane.inputs, self.config])


class JointConfirmation:
    """It goes past the fewest rounds only while it has taken less than `allowance` seconds."""

    def __init__(self, search: JointSearch, many: ManyInputs, allowance: float) -> None:
        self._search, self._many, self._allowance = search, many, allowance
        self._objective = search.tuner.objective

    def run(self) -> JointFinding | None:
        """None when what it timed kept failing. Raises OutOfTime."""
        self._look_again()
        for attempt in range(_MOST_ATTEMPTS):
            begun = self._search.spent
            if not (duels := self._duels()):
                return None
            if self._search.spent > begun and attempt + 1 < _MOST_ATTEMPTS:
                # What was just run may have changed the picks.
                continue
            if all(map(self._round, duels, [0] * len(duels))) and (rounds := self._rounds(duels)):
                return self._finding(
                    duels if self._many.one_config else self._refitted(duels, rounds), rounds
                )
        return None

    def _refitted(self, duels: list[_Duel], rounds: int) -> list[_Duel]:
        """The rounds are evidence too. Where they move the table's pick, the new one is timed as well."""
        timed = {duel.key: duel for duel in duels}
        with suppress(OutOfTime):
            for _ in range(_MOST_REFITS):
                picks = self._duels()
                new = [duel for duel in picks if duel.key not in timed]
                if not picks or not all(self._round(duel, n) for n in range(rounds) for duel in new):
                    break
                timed |= {duel.key: duel for duel in new}
                duels = [timed[duel.key] for duel in picks]
                if not new:
                    break
        return duels

    def _measure(self, lane: Lane, config: Config) -> Run:
        lane.measuring.begin_confirming()
        known = lane.evidence(config)
        count, run = len(known.observations) if known else 0, lane.measure(config)
        self._search.learn((lane.evidence(config) or summarise([run])).observations[count:])
        return run

    def _look_again(self) -> None:
        """So that no input's leaders are ranked by one run each."""
        tuner = self._search.tuner
        finalists = [tuner.grid.configs[number] for number in tuner.race.ranked()] if tuner.race else []
        for lane in [lane for lane in self._search.lanes.values() if lane.usable]:
            own = [each.config for each in self._objective.ranked(lane.measuring.observations)]
            for config in finalists[:_FINALISTS] or own[: _FINALISTS - 1]:
                if (known := lane.evidence(config)) and known.ok and len(known.observations) == 1:
                    self._measure(lane, config)

    def _duels(self) -> list[_Duel]:
        """As many as the budget has pairs left for, the weightiest first."""
        search, duels = self._search, []
        try:
            table = None if self._many.one_config else fit_table(search.tuner, forecast=False)
        except AutotuneError:
            return []
        single = None if table else search.tuner.best()
        rows = list(zip(self._many.rows, self._many.weights, strict=True))
        if table and len(rows) > MOST_COMPARED:
            # The first rows of a sorted file are no fair sample.
            random.Random(0).shuffle(rows)
        rows.sort(key=lambda row: -row[1])
        visited = [lane.inputs for lane in search.lanes.values() if lane.usable]
        for inputs in [inputs for inputs, _ in rows if table is None or inputs in visited]:
            entry = table and next(iter(table.rules.values())).pick(inputs)
            lane, config = search.lane(inputs), entry.config if entry else single
            if (
                config is None
                or config not in lane.job.space
                or not search.can_pay(inputs, config, lane.default)
            ):
                continue
            if not lane.is_open:
                lane.measuring.begin_confirming()
                lane.is_open = True
                search.learn(lane.measuring.establish_reference() if lane.measuring.reference.needed else [])
            for each in (lane.default, config):
                if lane.usable and each not in lane.measuring.observations:
                    self._measure(lane, each)
            if lane.usable:
                duels.append(_Duel(lane, config))
            if table and len(duels) == MOST_COMPARED:
                break
        return duels

    def _round(self, duel: _Duel, number: int) -> bool:
        """False when the winner fails there, or breaks a limit."""
        lane = duel.lane
        sides = [(duel.config, duel.ours)]
        if duel.config != lane.default and lane.works(lane.default):
            sides.append((lane.default, duel.theirs))
        elif number >= 2:
            return True
        for config, runs in reversed(sides) if number % 2 else sides:
            if not lane.works(duel.config):
                return False
            if self._objective.measured(run := self._measure(lane, config)):
                runs.append(run)
            else:
                return False
        return lane.works(duel.config)

    def _rounds(self, duels: Sequence[_Duel]) -> int:
        """How many it took, the first included; 0 when a winner fell."""
        began, rounds = time.monotonic(), 1
        while rounds < _LOOKS[-1]:
            if not all(self._round(duel, rounds) for duel in duels):
                return 0
            if (rounds := rounds + 1) in _LOOKS and (
                _is_settled(self._compare(duels, rounds)) or time.monotonic() - began > self._allowance
            ):
                break
        return rounds

    def _finding(self, duels: Sequence[_Duel], rounds: int) -> JointFinding:
        comparison = self._compare(duels, rounds)
        # Where the default does not work, anything that does is better.
        rescued = any(not duel.lane.works(duel.lane.default) for duel in duels)
        better = rescued or (comparison is not None and comparison.better)
        default = duels[0].lane.default
        keeps_default = not better and all(duel.lane.default == default for duel in duels)
        config = (default if keeps_default else duels[0].config) if self._many.one_config else None
        rows = list(map(self._row, duels))
        speedup = comparison.speedup if comparison else None
        return JointFinding("better" if better else "no_difference", config, speedup, rounds, rows)

    def _values(self, runs: Sequence[Run]) -> list[float]:
        return [run.metrics[self._objective.metric] for run in runs]

    def _compare(self, duels: Sequence[_Duel], rounds: int) -> Comparison | None:
        """Each round gives one value for each side. An input that keeps its default adds the same to both."""
        rows: list[tuple[list[float], list[float], Lane]] = []
        for duel in duels:
            if len(duel.theirs) == rounds:
                rows.append((self._values(duel.ours), self._values(duel.theirs), duel.lane))
            elif duel.config == duel.lane.default:
                same = [statistics.median(self._values(duel.ours))] * rounds
                rows.append((same, same, duel.lane))
        if all(ours is theirs for ours, theirs, _ in rows):
            return None
        ours, theirs, lanes = zip(*rows, strict=True)
        positive = min(min(values) for values in (*ours, *theirs)) > 0
        sides = (
            [self._overall(row, lanes, positive) for row in zip(*s, strict=True)] for s in (ours, theirs)
        )
        return compare(*sides, maximize=self._objective.maximize)

    def _overall(self, values: Sequence[float], lanes: Sequence[Lane], positive: bool) -> float:
        weights = [lane.weight for lane in lanes]
        if not positive:
            return statistics.fmean(values, weights)
        if not self._many.worst_case:
            return math.exp(statistics.fmean(map(math.log, values), weights))
        bests = self._values([lane.measuring.best() for lane in lanes])  # type: ignore[misc]
        worst = min if self._objective.maximize else max
        return worst(value / best for value, best in zip(values, bests, strict=True))

    def _row(self, duel: _Duel) -> InputFinding:
        lane, metrics = duel.lane, summarise(duel.ours).metrics
        if len(duel.theirs) != len(duel.ours):
            baseline = metrics if duel.config == lane.default else None
            return InputFinding(lane.inputs, lane.weight, duel.config, metrics, baseline)
        found = compare(self._values(duel.ours), self._values(duel.theirs), maximize=self._objective.maximize)
        speedup = found.speedup
        slower = found.worse or bool(speedup and speedup.high < 1 and speedup.estimate < 1 / _NEGLIGIBLE)
        baseline = summarise(duel.theirs).metrics
        return InputFinding(lane.inputs, lane.weight, duel.config, metrics, baseline, speedup, slower)


def _is_settled(comparison: Comparison | None) -> bool:
    if comparison is None or comparison.better or comparison.worse:
        return True
    return comparison.speedup is not None and comparison.speedup.high < _NEGLIGIBLE
