"""What a server gave at each level of load that a ramp tried."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

# The value of a ramp knob in a configuration whose level is still to be found.
RAMP = "ramp"


@dataclass(frozen=True)
class Load:
    """One pass of the load, at one level."""

    level: float
    metrics: dict[str, float] = field(default_factory=dict)
    # Why the server did not carry it. One that fell behind a rate still has its metrics.
    failure: str = ""


@dataclass(frozen=True)
class Curve:
    """The loads of one run in their order, or of all the runs of a configuration."""

    knob: str
    loads: tuple[Load, ...]
    # The level that was chosen, and the `Objective.key` that it was chosen for.
    level: float
    objective: str

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Curve":
        loads = tuple(Load(**load) for load in data["loads"])
        return cls(data["knob"], loads, data["level"], data["objective"])


@dataclass(frozen=True)
class Scatter:
    """How far repeated loads at one level lie apart, as a pooled variance of logarithms."""

    squares: float = 0.0
    freedom: float = 0.0

    def __add__(self, other: "Scatter") -> "Scatter":
        return Scatter(self.squares + other.squares, self.freedom + other.freedom)


@dataclass(frozen=True)
class Leads:
    """What a sweep knows before a ramp begins."""

    # The loads of this configuration's earlier runs.
    loads: tuple[Load, ...] = ()
    # Where the most similar configuration ended.
    start: float | None = None
    # Of the other configurations: in the limits, and in the objective's metric.
    limit_scatter: Scatter = Scatter()
    metric_scatter: Scatter = Scatter()
    # The default's metrics that limits read, under their names there.
    of_default: dict[str, float] = field(default_factory=dict)
