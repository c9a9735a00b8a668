"""What a tuning session found."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from autotune.core.evidence import Evidence
from autotune.core.finding import Point, Speedup, Verdict
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import Config
from autotune.stats.objective import Objective


@dataclass(frozen=True, repr=False)
class Result:
    """`to_json()` gives what `autotune sweep --json` prints; `result["best"]` reads from the same."""

    job: Job
    objective: Objective
    runner: str
    verdict: Verdict
    # Each has `.config` and `.metrics`. The baseline is the default, or where `tune` started.
    best: Evidence | None
    baseline: Evidence | None
    baseline_name: str
    default: Config
    speedup: Speedup | None
    # One for each configuration, and the ids of those that an earlier session measured.
    runs: list[Evidence]
    reused: frozenset[str]
    # How many pairs of fresh runs the speed-up rests on; not confirmed means that `best` is the best so far.
    pairs: int
    confirmed: bool
    # Whether any output was compared with a reference.
    verified: bool
    warnings: list[str]
    interrupted: bool
    stop_reason: str
    command: str | None
    importance: dict[str, float]
    # When no run met the limits, the one that missed them by least.
    closest: Run | None
    seconds_spent: float
    # With several objectives: the points, from the best in the first, and a command for each.
    frontier: Sequence[Point] = ()
    commands: Sequence[str | None] = ()
    # The share by which no untried configuration is likely to beat the answer; None if there is no telling.
    likely_left: float | None = None

    def __repr__(self) -> str:
        return f"Result(verdict={self.verdict!r}, config={self.config}, speedup={self.speedup})"

    @property
    def config(self) -> Config | None:
        return dict(self.best.config) if self.best else None

    @property
    def pays_off_after(self) -> int | None:
        """The number of runs of the job after which the time saved exceeds the time spent on tuning."""
        if (
            self.verdict != "better"
            or self.objective.metrics != ["seconds"]
            or not (self.best and self.baseline)
        ):
            return None
        saved = self.baseline.metrics.get("seconds", 0.0) - self.best.metrics["seconds"]
        return max(1, math.ceil(self.seconds_spent / saved)) if saved > 0 else None

    def to_json(self) -> dict[str, Any]:
        return {
            "best": _brief(self.best),
            "frontier": list(map(Point.to_json, self.frontier, self.commands)),
            "verdict": self.verdict,
            "speedup": self.speedup and asdict(self.speedup),
            "runs": [run_json(run, self.reused) | {"telemetry": run.telemetry} for run in self.runs],
            "job": self.job.to_json(),
            "objective": self.objective.to_json(),
            "baseline": _brief(self.baseline),
            "closest": _brief(self.closest),
            "confirmed": self.confirmed,
            "verified": self.verified,
            "warnings": self.warnings,
            "runner": self.runner,
            "interrupted": self.interrupted,
            "stop_reason": self.stop_reason,
            "likely_left": self.likely_left,
            "command": self.command,
            "importance": self.importance,
            "pays_off_after": self.pays_off_after,
        }

    def __getitem__(self, key: str) -> Any:
        return self.to_json()[key]


def run_json(run: Evidence, reused: frozenset[str]) -> dict[str, Any]:
    return {
        "config": run.config,
        "status": str(run.status),
        "metrics": run.metrics,
        "reused": run.id in reused,
        "samples": run.sample_count,
        "failures": len(run.failures),
        "node": run.node,
        **({} if run.ok else {"reason": run.reason, "output": run.output}),
    }


def _brief(run: Run | None) -> dict[str, Any] | None:
    return {"config": run.config, "metrics": run.metrics} if run else None
