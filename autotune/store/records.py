"""What the store knows besides runs."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.secrets import masked
from autotune.stats.objective import Objective


@dataclass(frozen=True)
class WorkloadRecord:
    """Enough to answer for a workload by name, without its spec file at hand."""

    name: str
    objective: Objective = field(default_factory=Objective)
    # `Space.to_json()`, where the space is declared; else it is that of the recorded runs.
    space: dict[str, Any] | None = None
    # How to load the workload again so that it can run; None for one that is only recorded.
    source: dict[str, Any] | None = None
    # The fingerprint under which it was last swept.
    fingerprint: str = ""
    # Inputs that follow from another, such as a model's size: {input: {its value: {name: value}}}.
    implied_inputs: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        source = self.source
        if source and "table" in source:
            source = {**source, "table": masked(source["table"])}
        return {**vars(self), "objective": self.objective.to_json(), "source": source}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "WorkloadRecord":
        return cls(**{**data, "objective": Objective.from_json(data["objective"])})


class RunLog(Protocol):
    """All that measuring needs of a store."""

    def add(self, run: Run) -> None: ...

    def document(self, kind: str, name: str) -> Any: ...

    def save_document(self, kind: str, name: str, content: Any) -> None: ...


@dataclass(frozen=True)
class JobCount:
    job: Job
    runs: int
