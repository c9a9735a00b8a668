"""The one answer of a sweep. Everything that shows, looks up, checks or ships a result reads it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from autotune.core.curve import Curve
from autotune.core.doubts import Doubt
from autotune.core.evidence import Evidence
from autotune.core.job import Job
from autotune.core.proxy import Agreement
from autotune.core.run import Run
from autotune.core.values import Config
from autotune.stats.effects import Effect
from autotune.stats.objective import Objective
from autotune.stats.pairs import Speedup
from autotune.stats.points import Point, Rejection, Row

# `no_difference` means that a gain which matters was ruled out, and `undecided` that it was not.
Kind = Literal["better", "no_difference", "undecided", "no_valid_config"]
# What was sought: a configuration for one input, one for all the inputs, or a table with one for each.
Scope = Literal["input", "one_config", "table"]


@dataclass(frozen=True)
class SearchSummary:
    """What was measured, and why no more was."""

    # How many configurations have each status, and how many of them an earlier command measured.
    tally: Mapping[str, int] = field(default_factory=dict)
    reused_count: int = 0
    # Empty where it is not known.
    stop_reason: str = ""
    # The share by which no untried configuration is likely to beat the answer; None if there is no telling.
    likely_left: float | None = None
    imported: bool = False
    proxy: Agreement | None = None
    # How many of the leader's changes were undone, and the runs that this and the effects took.
    trimmed_changes: int = 0
    trimming_runs: int = 0


def tally_of(runs: Iterable[Run]) -> dict[str, int]:
    return dict(Counter(str(run.status) for run in runs if was_searched(run)))


def was_searched(run: Run) -> bool:
    """False for a configuration that ran only to trim a winner. It takes nothing from the budget."""
    runs = run.observations if isinstance(run, Evidence) else [run]
    return any(each.phase == "search" for each in runs)


@dataclass(frozen=True)
class Verdict:
    # Over many inputs, this job has none.
    job: Job
    objective: Objective
    kind: Kind
    # The best in the first metric comes first. Where nothing was shown to be better, it is the baseline.
    points: Sequence[Point] = ()
    scope: Scope = "input"
    worst_case: bool = False
    # True when nothing was timed side by side, so that the points are only the best so far.
    provisional: bool = False
    # The default, or where `tune` started; and why it is no answer, such as "fails".
    baseline: Point | None = None
    baseline_name: str = "the default"
    baseline_problem: str = ""
    # That of the first point, and the pairs of fresh runs that it rests on.
    # Where the baseline is kept, they are those of its closest rival.
    speedup: Speedup | None = None
    pairs: int = 0
    rival: Config | None = None
    # What each of the winner's changes from the baseline gives, the largest first.
    effects: Sequence[Effect] = ()
    # Whether the answer's output was compared with a reference, and how. None where that is not known.
    verified: bool | None = None
    verification: str = ""
    doubts: Sequence[Doubt] = ()
    rejected: Sequence[Rejection] = ()
    # When nothing met the limits, what missed them by least.
    closest: Point | None = None
    search: SearchSummary = field(default_factory=SearchSummary)
    default: Config | None = None
    # How to run the best, and a shell command for each point where the workload has one.
    command: str | None = None
    commands: Sequence[str | None] = ()
    # With a ramp, every load of the "best" and of the "baseline".
    curves: Mapping[str, Curve] = field(default_factory=dict)

    @property
    def best(self) -> Point | None:
        return self.points[0] if self.points else None

    @property
    def frontier(self) -> Sequence[Point]:
        return self.points if self.objective.several else ()

    @property
    def rows(self) -> Sequence[Row]:
        return self.points[0].rows if self.points else ()

    @property
    def confirmed(self) -> bool:
        return not self.provisional and self.kind != "undecided"

    @property
    def warnings(self) -> list[str]:
        return [doubt.text for doubt in self.doubts]

    def on(self, job: Job) -> "Verdict | None":
        """Gives the answer for one job of a sweep over many inputs, with that input's own figures.

        One setting is the answer for any input. A table was confirmed only for the inputs that were timed.
        """
        rows = [point.row_on(job.inputs) for point in self.points]
        if not any(rows):
            return None if self.scope == "table" else self
        points = [
            replace(point, run=Run(job, row.config, metrics=row.metrics), samples=0, spread={})
            for point, row in zip(self.points, rows, strict=True)
            if row
        ]
        before = next((row.baseline for row in rows if row), None)
        baseline = Point(Run(job, self.default or {}, metrics=before)) if before else None
        return replace(self, job=job, points=points, baseline=baseline)

    def to_json(self) -> dict[str, Any]:
        """It leaves out the job."""
        commands = [*self.commands, *[None] * len(self.points)]
        points = [point.to_json(command) for point, command in zip(self.points, commands, strict=False)]
        return {
            "verdict": self.kind,
            "confirmed": self.confirmed,
            "provisional": self.provisional,
            "objective": self.objective.to_json(),
            "scope": self.scope,
            "worst_case": self.worst_case,
            "best": points[0] if points else None,
            "frontier": points if self.objective.several else [],
            "baseline": self.baseline and self.baseline.to_json(),
            "baseline_name": self.baseline_name,
            "baseline_problem": self.baseline_problem,
            "speedup": self.speedup and asdict(self.speedup),
            "pairs": self.pairs,
            "rival": self.rival,
            "effects": [effect.to_json() for effect in self.effects],
            "verified": self.verified,
            "verification": self.verification,
            "warnings": self.warnings,
            "doubts": [doubt.to_json() for doubt in self.doubts],
            "rejected": list(map(asdict, self.rejected)),
            "closest": self.closest and self.closest.to_json(),
            **asdict(self.search),
            "proxy": self.search.proxy and self.search.proxy.to_json(),
            "default": self.default,
            "command": self.command,
            "commands": list(self.commands),
            "curves": {name: curve.to_json() for name, curve in self.curves.items()},
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any], job: Job) -> "Verdict":
        """A field that the data lacks keeps its default."""

        def point(name: str) -> Point | None:
            return Point.from_json(data[name], job) if data.get(name) else None

        points = data.get("frontier") or ([data["best"]] if data["best"] else [])
        search = {name: data[name] for name in SearchSummary.__dataclass_fields__ if name in data}
        search["proxy"] = Agreement.from_json(data["proxy"]) if data.get("proxy") else None
        values = {name: data[name] for name in cls.__dataclass_fields__ if name in data}
        values.update(
            job=job,
            objective=Objective.from_json(data["objective"]),
            kind=data["verdict"],
            points=[Point.from_json(each, job) for each in points],
            baseline=point("baseline"),
            closest=point("closest"),
            speedup=Speedup(**data["speedup"]) if data.get("speedup") else None,
            effects=list(map(Effect.from_json, data.get("effects", ()))),
            doubts=list(map(Doubt.from_json, data.get("doubts", ()))),
            rejected=[Rejection(**each) for each in data.get("rejected", ())],
            search=SearchSummary(**search),
            curves={name: Curve.from_json(curve) for name, curve in data.get("curves", {}).items()},
        )
        return cls(**values)
