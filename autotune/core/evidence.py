"""All the observations of a configuration, and what they add up to. None replaces another."""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from autotune.core.run import Run, Status
from autotune.core.values import Config, key_of

# These are never chance.
_FINAL = (Status.WRONG_RESULT, Status.UNSUPPORTED)
# Failures are blamed on a configuration once chance would give so many less often than this. A winner is
# judged after each of some twenty starts, so this loses about one in a hundred on a flaky machine.
_TOO_UNLIKELY = 0.002
# Enough tries to tell a broken configuration from bad luck, even where a third of all starts fail.
_MOST_TRIES = 5


@dataclass(frozen=True)
class Evidence(Run):
    """Reads as one run: its status is the configuration's, and its metrics are medians of those that worked.

    It is ok if a run worked, none gave a wrong result, and chance explains its failures.
    """

    # Oldest first.
    observations: tuple[Run, ...] = ()
    # It never worked, but chance could still explain that, so it deserves another try.
    unsettled: bool = False

    @property
    def worked(self) -> list[Run]:
        return [run for run in self.observations if run.ok]

    @property
    def failures(self) -> list[Run]:
        return [run for run in self.observations if run.failed]

    @property
    def sample_count(self) -> int:
        """How many timed repeats worked, over all its runs."""
        return sum(len(run.samples) or 1 for run in self.worked)

    def values(self, metric: str) -> list[float]:
        """The metric of each run that worked. Repeats within a run share its luck, so they count as one."""
        return [run.metrics[metric] for run in self.worked if metric in run.metrics]

    def spread(self, metric: str) -> float | None:
        """The standard deviation of its runs, or of a lone run's repeats, relative to their mean."""
        values = self.values(metric)
        if len(values) == 1 and self.samples and statistics.median(self.samples) == values[0]:
            values = list(self.samples)
        mean = statistics.fmean(values) if len(values) > 1 else 0
        return statistics.stdev(values) / abs(mean) if mean else None


def current_runs(runs: Sequence[Run], fingerprint: str) -> list[Run]:
    """Of one job's runs, the last series that was measured on the workload as it is now."""
    same = [run for run in runs if run.fingerprint == fingerprint]
    last = max((run.series for run in same), default=0)
    return [run for run in same if run.series == last]


def series_to_join(runs: Sequence[Run], fingerprint: str, *, fresh: bool) -> int:
    """The series for a job's next runs: that of its current `runs`, or the one after it when `fresh`."""
    current = current_runs(runs, fingerprint)
    return current[0].series + fresh if current else 0


@dataclass(frozen=True)
class Flakiness:
    """How often a job's starts fail by chance, as configurations that also worked have shown."""

    failed: int = 0
    worked: int = 0

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Flakiness":
        """The counts from one configuration's runs. Its failures count only if it also worked."""
        worked = sum(run.ok for run in runs)
        failed = sum(run.failed and run.status not in _FINAL for run in runs)
        return cls(failed if worked else 0, worked)

    def __add__(self, other: "Flakiness") -> "Flakiness":
        return Flakiness(self.failed + other.failed, self.worked + other.worked)

    def __sub__(self, other: "Flakiness") -> "Flakiness":
        return Flakiness(self.failed - other.failed, self.worked - other.worked)

    def explains(self, failed: int, starts: int) -> bool:
        """Whether so many failures may be chance, by the beta-binomial tail. One failure always may."""
        if failed < 2 or not self.failed:
            return failed < 2
        before = _log_beta(self.failed, self.worked)
        tail = sum(
            math.exp(
                _log_beta(self.failed + count, self.worked + starts - count)
                - before
                - _log_beta(count + 1, starts - count + 1)
            )
            for count in range(failed, starts + 1)
        )
        return tail / (starts + 1) >= _TOO_UNLIKELY


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


class Observations:
    """One job's runs, by configuration."""

    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self._groups: dict[str, list[Run]] = {}
        for run in sorted(runs, key=lambda run: run.timestamp):
            self._groups.setdefault(key_of(run.config), []).append(run)
        self.flakiness = sum(map(Flakiness.of, self._groups.values()), Flakiness())
        # By key, for repeated runs without a failure. What a failure means changes with every other run.
        self._summaries: dict[str, Evidence] = {}

    def add(self, run: Run) -> None:
        group = self._groups.setdefault(key_of(run.config), [])
        self.flakiness += Flakiness.of([*group, run]) - Flakiness.of(group)
        group.append(run)
        self._summaries.pop(key_of(run.config), None)

    def of(self, config: Config) -> Evidence | None:
        key = key_of(config)
        return self._summary(key) if key in self._groups else None

    def _summary(self, key: str) -> Evidence:
        known = self._summaries.get(key)
        if known is None:
            known = summarise(self._groups[key], self.flakiness)
            if len(known.observations) > 1 and not known.failures:
                self._summaries[key] = known
        return known

    def __contains__(self, config: Config) -> bool:
        return key_of(config) in self._groups

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[Evidence]:
        """Each configuration's evidence, in the order first measured."""
        return map(self._summary, self._groups)


def by_config(runs: Iterable[Run]) -> list[Evidence]:
    return list(Observations(runs))


def summarise(runs: Sequence[Run], flakiness: Flakiness | None = None) -> Evidence:
    """Adds up one configuration's runs, given oldest first. `flakiness` is the whole job's, with these."""
    if len(runs) == 1:
        unsettled = runs[0].failed and runs[0].status not in _FINAL and runs[0].origin == "measured"
        return Evidence(**vars(runs[0]), observations=(runs[0],), unsettled=unsettled)
    worked = [run for run in runs if run.ok]
    failures = [run for run in runs if run.failed]
    if runs[-1].origin == "imported":
        # Nothing says whether another tool's failures were chance, so the majority decides.
        final = []
        excused = len(worked) > len(failures)
    else:
        final = [run for run in failures if run.status in _FINAL]
        others = flakiness - Flakiness.of(runs) if flakiness else Flakiness()
        excused = not final and others.explains(len(failures), len(failures) + len(worked))
    if worked and excused:
        summary = vars(worked[-1]) | _pooled(worked)
    else:
        bounds = sorted(runs, key=lambda run: run.metrics.get("seconds", 0.0))
        summary = vars((final or failures or bounds)[-1])
    unsettled = not worked and excused and 0 < len(failures) < _MOST_TRIES
    return Evidence(**summary, observations=tuple(runs), unsettled=unsettled)


def _pooled(worked: Sequence[Run]) -> dict[str, Any]:
    names = dict.fromkeys(name for run in worked for name in run.metrics)
    return {
        "metrics": {
            name: statistics.median(run.metrics[name] for run in worked if name in run.metrics)
            for name in names
        },
        "samples": tuple(sample for run in worked for sample in run.samples),
        "doubts": tuple(dict.fromkeys(doubt for run in worked for doubt in run.doubts)),
    }
