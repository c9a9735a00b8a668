"""What a result says: what to run, how much better it is than what, how sure that is, and why the search
stopped. The terminal, a session, the Results tab and the report all take their words from here."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any

from autotune.core.evidence import Evidence
from autotune.core.finding import Point, Speedup, Verdict
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.core.values import Config, describe_config
from autotune.reports.frontier_words import frontier_verdict
from autotune.reports.labels import figure
from autotune.stats.objective import Objective

if TYPE_CHECKING:
    from autotune.session.result import Result

_MOST_LEFT_STATED = 0.5
_AS_IN_A_RESULT = (
    *("job", "objective", "verdict", "confirmed", "baseline_name", "frontier", "speedup", "pairs"),
    *("verified", "warnings", "command", "default", "stop_reason", "likely_left"),
)
_POINTS = ("best", "baseline", "closest")


@dataclass(frozen=True)
class Outcome:
    """The fields mean what they do in a Result."""

    job: Job
    objective: Objective
    verdict: Verdict = "no_difference"
    confirmed: bool = False
    best: Point | None = None
    baseline: Point | None = None
    baseline_name: str = "the default"
    closest: Point | None = None
    frontier: Sequence[Point] = ()
    speedup: Speedup | None = None
    pairs: int = 0
    verified: bool | None = None
    warnings: Sequence[str] = ()
    command: str | None = None
    # A shell command for each of `points`, where the workload has one.
    commands: Sequence[str | None] = ()
    default: Config | None = None
    # How many configurations have each status, and how many of them an earlier session measured.
    tally: Mapping[str, int] = field(default_factory=dict)
    reused_count: int = 0
    # Empty where it is not known.
    stop_reason: str = ""
    likely_left: float | None = None
    imported: bool = False

    @classmethod
    def of(cls, result: "Result") -> "Outcome":
        metrics, runs = result.objective.metrics, {name: getattr(result, name) for name in _POINTS}
        known: dict[str, Any] = {name: getattr(result, name) for name in _AS_IN_A_RESULT}
        known |= {name: point_of(run, metrics) for name, run in runs.items() if run}
        return cls(**known, tally=tally_of(result.runs), reused_count=len(result.reused))

    @property
    def points(self) -> Sequence[Point]:
        """What there is to choose from."""
        return self.frontier or ([self.best] if self.best else [])

    def to_json(self) -> dict[str, Any]:
        """A superset of the like-named keys of a Result's. It leaves out the job."""
        points = {name: getattr(self, name) for name in _POINTS}
        return {name: value for name, value in vars(self).items() if name != "job"} | {
            **{name: p and p.to_json() | {"status": str(p.run.status)} for name, p in points.items()},
            "objective": self.objective.to_json(),
            "frontier": list(map(Point.to_json, self.frontier, self.commands)),
            "speedup": self.speedup and asdict(self.speedup),
        }

    @classmethod
    def from_json(cls, job: Job, objective: Objective, data: Mapping[str, Any]) -> "Outcome":
        """What release 0.1 stored lacks some of the fields."""

        def point(brief: Mapping[str, Any]) -> Point:
            lacking = {"samples": 0, "spread": {}, "against_baseline": {}, "ties": [], "confirmed": False}
            read = Point.from_json({**lacking, **brief}, Run(job, {}))
            return replace(read, run=replace(read.run, status=Status(brief.get("status", "ok"))))

        known = {name: data[name] for name in cls.__dataclass_fields__ if data.get(name) is not None}
        known |= {name: point(known[name]) for name in _POINTS if name in known}
        known["frontier"] = list(map(point, known.get("frontier", ())))
        known["speedup"] = Speedup(**known["speedup"]) if "speedup" in known else None
        known.update(job=job, objective=objective)
        return cls(**known)

    def conclusion(self, *, naming_it: bool = True) -> str:
        """How much better the best is than what, and how sure that is."""
        if self.best is None:
            return self._why_no_best()
        best, baseline = self.best.run, self.baseline.run if self.baseline else None
        if self.frontier:
            return frontier_verdict(self.frontier, self.objective, baseline)
        speedup, name = self.speedup, self.baseline_name
        config = f": {describe_config(best.config, self.default)}" if naming_it else ""
        if not self.confirmed:
            return f"Best so far, not confirmed{config}.{self._gain_by_medians(best, baseline)}"
        pairs = f"{self.pairs or 'fresh'} interleaved pairs"
        interval = speedup and f"95% interval {speedup.low:.2f} to {speedup.high:.2f}, from {pairs}"
        if self.verdict == "no_difference":
            closest_rival = f" Its closest rival: {speedup.estimate:.2f}x ({interval})." if speedup else ""
            return f"No difference: nothing was measurably better than {name}, so keep it.{closest_rival}"
        if baseline is None or not self.objective.measured(baseline):
            cause = "fails" if baseline and baseline.failed else "has no result"
            return f"Best{config or ' found'}. There is no speed-up to give, because {name} {cause}."
        if broken := self.objective.broken_limits(baseline):
            return f"Best{config or ' found'}. {name.capitalize()} breaks {' and '.join(broken)}."
        if speedup is None:
            return f"Better than {name}, over {pairs}."
        return f"{self._times_better(speedup.estimate)} ({interval})."

    def _times_better(self, ratio: float) -> str:
        metric = self.objective.metric
        better = "faster" if metric == "seconds" else f"better in {metric}"
        return f"{ratio:.2f}x {better} than {self.baseline_name}"

    def _gain_by_medians(self, best: Run, baseline: Run | None) -> str:
        if baseline is None or not self.objective.accepts(baseline):
            return ""
        if self.objective.loss(best) >= self.objective.loss(baseline):
            return ""
        low, high = sorted(run.metrics[self.objective.metric] for run in (best, baseline))
        return (
            f" It looks {self._times_better(high / low)}, but they were not timed side by side."
            if low > 0
            else ""
        )

    def _why_no_best(self) -> str:
        if self.closest is None:
            return "No configuration gave a valid result."
        closest = self.closest.run
        read = sorted(self.objective.names & closest.metrics.keys())
        values = ", ".join(f"{metric} {figure(metric, closest.metrics[metric])}" for metric in read)
        limits = " and ".join(self.objective.limits)
        config = describe_config(closest.config, self.default)
        return f"No configuration meets {limits}. The closest is {config}: {values}."

    @property
    def search(self) -> str:
        """What was measured, and why no more."""
        counts = [f"{self.reused_count:,} reused"] if self.reused_count else []
        counts += [f"{count:,} {status}" for status, count in self.tally.items() if status != Status.OK]
        total = sum(self.tally.values())
        tried = f"{total:,} configuration{'s' * (total != 1)}" + (f" ({', '.join(counts)})" if counts else "")
        if self.imported:
            return f"Imported {tried}; another tool chose and measured them."
        if not (reason := self.stop_reason.rstrip(".")):
            return f"Measured {tried}; why the search stopped was not recorded."
        stopped = f"{'' if reason.startswith('stopped') else 'stopped: '}{reason}."
        return f"Measured {tried}; {stopped}{self._left()}" if self.tally else f"The search {stopped}"

    def _left(self) -> str:
        if self.likely_left is None:
            return ""
        if self.likely_left > _MOST_LEFT_STATED:
            return " Untried ones may still be much better."
        return f" No untried one is likely to be over {self.likely_left:.0%} better."


def point_of(run: Run, metrics: Sequence[str]) -> Point:
    return Point.of(run, metrics) if isinstance(run, Evidence) else Point(run, 0, {})


def tally_of(runs: Sequence[Run]) -> dict[str, int]:
    return dict(Counter(str(run.status) for run in runs))


def evidence(point: Point, metric: str) -> str:
    """What its figure is."""
    if point.samples < 2:
        return "one sample" * point.samples
    spread = point.spread.get(metric)
    if spread is None:
        # Another tool's figure may be the mean of its samples.
        return f"from {point.samples:,} samples"
    return f"median of {point.samples:,} samples, spread {spread:.1%}"


def verification(verified: bool) -> str:
    if verified:
        return "Output was verified against the reference."
    return "No output was verified, so a wrong result would not have been noticed; `verify` compares it."
