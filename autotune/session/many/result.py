"""What a sweep over many inputs found."""

from dataclasses import asdict, dataclass
from typing import Any

from autotune.core.evidence import Evidence
from autotune.core.finding import Speedup, Verdict
from autotune.core.values import Config
from autotune.session.many.confirm import JointFinding
from autotune.session.many.request import ManyInputs
from autotune.session.result import run_json
from autotune.stats.objective import Objective
from autotune.tables.table import Table


@dataclass(frozen=True, repr=False)
class JointResult:
    """`to_json()` gives what `autotune sweep --json` prints; `result["verdict"]` reads from the same."""

    workload: str
    machine: str
    objective: Objective
    many: ManyInputs
    finding: JointFinding
    # None for one setting, or when nothing worked.
    table: Table | None
    # One for each pair of input and configuration, and the ids of those that an earlier sweep measured.
    runs: list[Evidence]
    reused: frozenset[str]
    runner: str
    verified: bool
    warnings: list[str]
    interrupted: bool
    stop_reason: str

    def __repr__(self) -> str:
        return f"JointResult(verdict={self.verdict!r}, config={self.config}, speedup={self.speedup})"

    @property
    def verdict(self) -> Verdict:
        return self.finding.verdict

    @property
    def speedup(self) -> Speedup | None:
        return self.finding.speedup

    @property
    def config(self) -> Config | None:
        """The one setting for all inputs, if that was asked for."""
        return self.finding.config

    def to_json(self) -> dict[str, Any]:
        forecast = self.table and self.table.rules[self.machine].forecast
        return {
            "best": self.config and {"config": self.config},
            "table": self.table
            and {"configs": self.table.configs, "forecast": forecast and asdict(forecast)},
            "verdict": self.verdict,
            "speedup": self.speedup and asdict(self.speedup),
            "inputs": list(map(asdict, self.finding.rows)),
            "runs": [{"inputs": run.job.inputs} | run_json(run, self.reused) for run in self.runs],
            "job": {"workload": self.workload, "machine": self.machine},
            "objective": self.objective.to_json(),
            "confirmed": self.finding.confirmed,
            "verified": self.verified,
            "warnings": self.warnings,
            "runner": self.runner,
            "interrupted": self.interrupted,
            "stop_reason": self.stop_reason,
        }

    def __getitem__(self, key: str) -> Any:
        return self.to_json()[key]
