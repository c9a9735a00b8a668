"""The parts of a verdict: its points, their rows, and the rivals that were rejected."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from autotune.core.evidence import Evidence
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.core.values import Config, Inputs, key_of
from autotune.stats.pairs import Comparison, Speedup


def _against_to_json(against: Mapping[str, Comparison]) -> dict[str, Any]:
    return {metric: comparison.to_json() for metric, comparison in against.items()}


def _against_from_json(data: Mapping[str, Any]) -> dict[str, Comparison]:
    return {metric: Comparison.from_json(comparison) for metric, comparison in data.items()}


def _first_speedup(against: Mapping[str, Comparison]) -> Speedup | None:
    return next((comparison.speedup for comparison in against.values()), None)


@dataclass(frozen=True)
class Row:
    """What a point runs on one of several inputs, and how that did against the default."""

    inputs: Inputs
    weight: float
    config: Config
    # Medians of the re-timed runs. The default has none where it fails.
    metrics: dict[str, float]
    baseline: dict[str, float] | None = None
    # By metric, in the objective's order. It is empty where the two were not compared.
    against: Mapping[str, Comparison] = field(default_factory=dict)
    slower: bool = False
    # Why the default is no answer on this input, such as "fails" or "breaks size <= 300".
    baseline_problem: str = ""

    @property
    def speedup(self) -> Speedup | None:
        return _first_speedup(self.against)

    def to_json(self) -> dict[str, Any]:
        data = {name: value for name, value in vars(self).items() if name != "against"}
        data["speedup"] = self.speedup and asdict(self.speedup)
        data["against_baseline"] = _against_to_json(self.against)
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Row":
        plain = {name: value for name, value in data.items() if name in cls.__dataclass_fields__}
        return cls(**plain, against=_against_from_json(data["against_baseline"]))


@dataclass(frozen=True)
class Point:
    """One answer: a configuration, or a table. An objective with several metrics may have several."""

    # With the medians of its re-timed runs, if it has any. Over several inputs, with their geometric means.
    run: Run
    samples: int = 0
    # For each metric of the objective: how much it varies, and how it compares with the baseline.
    spread: Mapping[str, float | None] = field(default_factory=dict)
    against: Mapping[str, Comparison] = field(default_factory=dict)
    # Those that seem to belong on the frontier too, but are not measurably better than this one in anything.
    ties: Sequence[Run] = ()
    confirmed: bool = False
    # Only in a sweep over many inputs.
    rows: Sequence[Row] = ()

    @classmethod
    def of(cls, run: Run, metrics: Iterable[str], **more: Any) -> "Point":
        if not isinstance(run, Evidence):
            return cls(run, **more)
        return cls(run, run.sample_count, {name: run.spread(name) for name in metrics}, **more)

    @property
    def speedup(self) -> Speedup | None:
        return _first_speedup(self.against)

    def row_on(self, inputs: Inputs) -> Row | None:
        key = key_of(inputs)
        return next((row for row in self.rows if key_of(row.inputs) == key), None)

    def to_json(self, command: str | None = None) -> dict[str, Any]:
        data = {
            "config": self.run.config,
            "metrics": self.run.metrics,
            "status": str(self.run.status),
            "spread": dict(self.spread),
            "samples": self.samples,
            "against_baseline": _against_to_json(self.against),
            "ties": [{"config": tie.config, "metrics": tie.metrics} for tie in self.ties],
            "confirmed": self.confirmed,
            "command": command,
        }
        if self.run.failed:
            data["reason"] = self.run.reason
        if self.rows:
            data["inputs"] = [row.to_json() for row in self.rows]
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any], job: Job) -> "Point":
        return cls(
            Run(job, data["config"], Status(data["status"]), data["metrics"], reason=data.get("reason", "")),
            data["samples"],
            data["spread"],
            _against_from_json(data["against_baseline"]),
            [Run(job, tie["config"], metrics=tie["metrics"]) for tie in data["ties"]],
            data["confirmed"],
            list(map(Row.from_json, data.get("inputs", ()))),
        )


@dataclass(frozen=True)
class Rejection:
    """A configuration that looked better than the answer, and why it is not the answer."""

    config: Config
    # Its value in the objective's first metric.
    value: float
    # Such as "breaks p99 <= 10 in 3 of its 8 runs".
    reason: str
    # Only in a sweep over many inputs.
    inputs: Inputs | None = None
