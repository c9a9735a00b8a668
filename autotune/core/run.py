"""One observation: a configuration's metrics, a bound on them, or a failure."""

import time
import uuid
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, Literal

from autotune.core.curve import Curve
from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.job import Job
from autotune.core.values import Config

# Measured for every run, and shown only to those who ask for them.
USAGE_METRICS = ("cpu_seconds", "peak_memory_gb")


class Status(StrEnum):
    OK = "ok"
    BUILD_FAILED = "build_failed"
    CRASHED = "crashed"
    # By the user's own limit.
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"
    WRONG_RESULT = "wrong_result"
    UNSUPPORTED = "unsupported"
    # Stopped by us or by a scheduler. Its metrics are what it had reached: a bound, not a result.
    PRUNED = "pruned"


@dataclass(frozen=True)
class Run:
    """One configuration of one job, measured once (which may take several timed repeats)."""

    job: Job
    config: Config
    status: Status = Status.OK
    # Medians over the repeats. `seconds` is there for every timed run that worked.
    metrics: dict[str, float] = field(default_factory=dict)
    # The seconds of each repeat.
    samples: tuple[float, ...] = ()
    # Any of: cores_busy (CPU seconds per second), cpu_use (share of the cores given), peak_memory_gb,
    # device_busy and communication_share (shares of the time), noise (relative spread of the samples),
    # cold_seconds (what the first repeat took more), cost_seconds (all the time that the measurement took),
    # rough_memory (1 if its memory was read too seldom to choose by).
    telemetry: dict[str, float] = field(default_factory=dict)
    # Why it failed, and the end of what it printed.
    reason: str = ""
    output: str = ""
    # Of the workload's spec, sources and tools; empty when they are not known, as for imported runs.
    fingerprint: str = ""
    origin: Literal["measured", "imported"] = "measured"
    # A run that times a configuration again is `confirm`.
    phase: Literal["search", "confirm"] = "search"
    # (seconds from the start, watts), where a power meter was read.
    power_trace: tuple[tuple[float, float], ...] = ()
    # Every level that a ramp tried. The metrics are those of the level that it chose.
    curve: Curve | None = None
    node: str = ""
    doubts: tuple[Doubt, ...] = ()
    # Each sweep begins a new series, unless it resumes one. Only a job's last series is current.
    series: int = 0
    # The id of the sweep that made it. A run that was told has its `Objective.key`, or nothing.
    paid_by: str = ""
    timestamp: float = field(default_factory=time.time)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def ok(self) -> bool:
        return self.status == Status.OK

    @property
    def failed(self) -> bool:
        return self.status not in (Status.OK, Status.PRUNED)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Its doubts, in words for the user."""
        return tuple(doubt.text for doubt in self.doubts)

    def answers(self, names: Collection[str]) -> bool:
        """Whether it measured those of `USAGE_METRICS` among the names well enough."""
        if "peak_memory_gb" in names and "rough_memory" in self.telemetry:
            return False
        return not self.ok or all(name in self.metrics for name in USAGE_METRICS if name in names)

    def to_json(self) -> dict[str, Any]:
        values = {item.name: getattr(self, item.name) for item in fields(Run) if item.name != "job"}
        del values["doubts"], values["curve"]
        if self.curve:
            values["curve"] = self.curve.to_json()
        return {
            **self.job.to_json(),
            **values,
            "status": str(self.status),
            "warnings": self.warnings,
            "warning_kinds": [str(doubt.kind) for doubt in self.doubts],
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Run":
        values = {item.name: data[item.name] for item in fields(cls) if item.name in data}
        values["status"] = Status(data["status"])
        values["samples"] = tuple(data.get("samples", ()))
        texts = data.get("warnings", ())
        kinds = data.get("warning_kinds") or [DoubtKind.OTHER] * len(texts)
        values["doubts"] = tuple(map(Doubt, map(DoubtKind, kinds), texts))
        values["power_trace"] = tuple(map(tuple, data.get("power_trace", ())))
        values["curve"] = Curve.from_json(data["curve"]) if data.get("curve") else None
        return cls(job=Job(data["workload"], data["inputs"], data["machine"]), **values)
