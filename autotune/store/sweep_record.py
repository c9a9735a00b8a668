"""A sweep as it is stored: what was asked, of which job, and what came of it."""

from dataclasses import dataclass, field
from typing import Any

from autotune.core.job import Job
from autotune.core.values import Config, Inputs, key_of
from autotune.stats.objective import Objective
from autotune.stats.verdict import Scope, Verdict


@dataclass(frozen=True)
class Sweep:
    """The record of a `sweep`, a `plan` or a `tune`. Its runs are those whose `paid_by` is its id."""

    id: str
    workload: str
    machine: str
    inputs: list[Inputs]
    weights: list[float]
    objective: Objective
    # The key of the spec's own objective at the time. Once that is edited, look-ups follow the spec again.
    spec_objective: str
    scope: Scope = "input"
    worst_case: bool = False
    mode: str = "sweep"
    # Where `tune` started.
    start: Config | None = None
    # The inputs of its proxy, whose runs it paid for too. It may have gone on with another.
    proxies: list[Inputs] = field(default_factory=list)
    # The budget, the time limit and the like, by the names that a request has for them.
    options: dict[str, Any] = field(default_factory=dict)

    # What it was measured on, to tell later what has changed: digests of the fingerprint's parts, of the
    # files that the job read and of its environment variables; and the machine.
    fingerprint: str = ""
    parts: dict[str, str] = field(default_factory=dict)
    data_files: dict[str, str] = field(default_factory=dict)
    # None where they were not noted.
    variables: dict[str, str] | None = None
    hardware: dict[str, Any] = field(default_factory=dict)
    runner: str = ""
    series: int = 0

    # When it began, and when it was last saved, in seconds since the epoch.
    started: float = 0.0
    ended: float = 0.0
    # Why its search stopped; empty while that has not ended.
    search_stop: str = ""
    # The same command goes on with a sweep that is not finished.
    finished: bool = False
    verdict: Verdict | None = None
    # For many inputs, the dispatch table that the verdict is about, as the text of a `.json` file.
    table: str | None = None

    @property
    def job(self) -> Job:
        """The job that its verdict is for. For a sweep over many inputs, that job has no inputs."""
        return Job(self.workload, self.inputs[0] if self.scope == "input" else {}, self.machine)

    @property
    def jobs(self) -> list[Job]:
        return [Job(self.workload, inputs, self.machine) for inputs in self.inputs]

    @property
    def decided(self) -> Verdict | None:
        """Its verdict, unless that is only the best so far."""
        return None if self.verdict is None or self.verdict.provisional else self.verdict

    def covers(self, job: Job) -> bool:
        return job.machine == self.machine and key_of(job.inputs) in map(key_of, self.inputs)

    def to_json(self) -> dict[str, Any]:
        verdict = self.verdict and self.verdict.to_json()
        return vars(self) | {"objective": self.objective.to_json(), "verdict": verdict}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Sweep":
        inputs = data["inputs"][0] if data["scope"] == "input" else {}
        job = Job(data["workload"], inputs, data["machine"])
        values = {name: value for name, value in data.items() if name in cls.__dataclass_fields__}
        values["objective"] = Objective.from_json(data["objective"])
        values["verdict"] = data["verdict"] and Verdict.from_json(data["verdict"], job)
        return cls(**values)
