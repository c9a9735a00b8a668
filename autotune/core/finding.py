"""What a confirmation found."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from autotune.core.evidence import Evidence
from autotune.core.run import Run

Verdict = Literal["better", "no_difference", "no_valid_config"]


@dataclass(frozen=True)
class Speedup:
    """How many times better than the baseline, with its 95% interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    better: bool
    worse: bool
    # None when the metric is not always positive, so that a ratio means nothing.
    speedup: Speedup | None


@dataclass(frozen=True)
class Point:
    """A configuration on the frontier of several objectives."""

    # With the medians of its re-timed runs, if it is confirmed.
    run: Run
    samples: int
    # For each objective's metric: how much it varies, and how it compares with the baseline's fresh runs.
    spread: Mapping[str, float | None]
    against: Mapping[str, Comparison] = field(default_factory=dict)
    # Those that seem to belong on the frontier too, but are not measurably better than this one in anything.
    ties: Sequence[Run] = ()
    confirmed: bool = False

    @classmethod
    def of(cls, evidence: Evidence, metrics: Iterable[str], **more: Any) -> "Point":
        return cls(evidence, evidence.sample_count, {name: evidence.spread(name) for name in metrics}, **more)

    def to_json(self, command: str | None = None) -> dict[str, Any]:
        return {
            "config": self.run.config,
            "metrics": self.run.metrics,
            "spread": dict(self.spread),
            "samples": self.samples,
            "against_baseline": {name: asdict(comparison) for name, comparison in self.against.items()},
            "ties": [{"config": tie.config, "metrics": tie.metrics} for tie in self.ties],
            "confirmed": self.confirmed,
            "command": command,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any], like: Run) -> "Point":
        """`like` is any run of its job."""
        run, *ties = (
            Run(like.job, each["config"], metrics=each["metrics"]) for each in (data, *data["ties"])
        )
        against = {
            name: Comparison(**each | {"speedup": _speedup(each)})
            for name, each in data["against_baseline"].items()
        }
        return cls(run, data["samples"], data["spread"], against, ties, data["confirmed"])


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    # With the medians of the re-timed runs, where there are any.
    best: Run | None
    baseline: Run | None = None
    speedup: Speedup | None = None
    pairs: int = 0
    # False when the time ran out first, so that `best` is only the best so far.
    confirmed: bool = True
    # The ids of the runs that `best` and `baseline` sum up.
    timed: Sequence[str] = ()
    # Whether any output was compared; None where release 0.1 did not say.
    verified: bool | None = None
    warnings: Sequence[str] = ()
    # Only with several objectives. It is in the order of the first, and `best` is its first point.
    frontier: Sequence[Point] = ()

    def to_json(self) -> dict[str, Any]:
        runs = {"best": self.best, "baseline": self.baseline}
        plain = vars(self) | {name: run and run.to_json() for name, run in runs.items()}
        points = [point.to_json() for point in self.frontier]
        return plain | {"speedup": self.speedup and asdict(self.speedup), "frontier": points}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Finding":
        runs = {name: data[name] and Run.from_json(data[name]) for name in ("best", "baseline")}
        points = [Point.from_json(point, runs["best"]) for point in data.get("frontier", ())]
        return cls(**{**data, **runs, "speedup": _speedup(data), "frontier": points})


def _speedup(holder: Mapping[str, Any]) -> Speedup | None:
    return holder["speedup"] and Speedup(**holder["speedup"])
