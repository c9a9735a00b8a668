"""What a sweep found, as Python programs and `--json` see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from autotune.core.evidence import Evidence
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import Config
from autotune.stats.effects import Effect
from autotune.stats.pairs import Speedup
from autotune.stats.verdict import Kind, Verdict, was_searched
from autotune.store.sweep_record import Sweep

if TYPE_CHECKING:
    from autotune.tables.table import Table


@dataclass(frozen=True, repr=False)
class Result:
    """`to_json()` gives what `autotune sweep --json` prints; `result["best"]` reads from the same."""

    sweep: Sweep
    # One for each configuration on each input, and the ids of those that an earlier command measured.
    runs: list[Evidence]
    reused: frozenset[str] = frozenset()
    interrupted: bool = False

    def __post_init__(self) -> None:
        # Of the configurations that ran only to trim the winner, just the answer is listed.
        answers = [point.run.config for point in self.sweep.verdict.points] if self.sweep.verdict else []
        listed = [run for run in self.runs if was_searched(run) or run.config in answers]
        object.__setattr__(self, "runs", listed)

    def __repr__(self) -> str:
        return f"Result(verdict={self.verdict!r}, config={self.config}, speedup={self.speedup})"

    @property
    def answer(self) -> Verdict:
        assert self.sweep.verdict is not None
        return self.sweep.verdict

    @property
    def id(self) -> str:
        return self.sweep.id

    @property
    def job(self) -> Job:
        return self.sweep.job

    @property
    def verdict(self) -> Kind:
        return self.answer.kind

    @property
    def best(self) -> Run | None:
        """None if nothing is valid, and for a table."""
        point = self.answer.best
        return point.run if point and self.sweep.scope != "table" else None

    @property
    def baseline(self) -> Run | None:
        return self.answer.baseline.run if self.answer.baseline else None

    @property
    def config(self) -> Config | None:
        return dict(self.best.config) if self.best else None

    @property
    def command(self) -> str | None:
        return self.answer.command

    @property
    def speedup(self) -> Speedup | None:
        return self.answer.speedup

    @property
    def effects(self) -> list[Effect]:
        return list(self.answer.effects)

    @property
    def confirmed(self) -> bool:
        return self.answer.confirmed

    @property
    def verified(self) -> bool:
        return bool(self.answer.verified)

    @property
    def warnings(self) -> list[str]:
        return self.answer.warnings

    @cached_property
    def table(self) -> "Table | None":
        """The dispatch table of a sweep over many inputs, unless that sought one setting for all."""
        from autotune.tables import as_json

        return as_json.loads(self.sweep.table) if self.sweep.table else None

    def to_json(self) -> dict[str, Any]:
        sweep = self.sweep
        data = {"id": sweep.id, **self.answer.to_json()}
        data["job"] = self.job.to_json()
        data["verified"] = self.verified
        data["runner"] = sweep.runner
        data["interrupted"] = self.interrupted
        data["runs"] = list(map(self._run_json, self.runs))
        if sweep.scope != "input":
            data["inputs"] = [row.to_json() for row in self.answer.rows]
            data["table"] = self._table_json()
        if sweep.scope == "table":
            data["best"] = None
        return data

    def _table_json(self) -> dict[str, Any] | None:
        if self.table is None:
            return None
        forecast = self.table.rules[self.sweep.machine].forecast
        return {"configs": self.table.configs, "forecast": forecast and vars(forecast)}

    def _run_json(self, run: Evidence) -> dict[str, Any]:
        data = {
            "config": run.config,
            "status": str(run.status),
            "metrics": run.metrics,
            "reused": run.id in self.reused,
            "samples": run.sample_count,
            "failures": len(run.failures),
            "node": run.node,
            "telemetry": run.telemetry,
        }
        if self.sweep.scope != "input":
            data["inputs"] = run.job.inputs
        if not run.ok:
            data |= {"reason": run.reason, "output": run.output}
        return data

    def __getitem__(self, key: str) -> Any:
        return self.to_json()[key]
