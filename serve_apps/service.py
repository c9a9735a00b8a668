"""What the API and the console both do. Every job is opened as untrusted, and every change is audited."""

import tempfile
import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from autotune.api.many_inputs import checked_rows
from autotune.cluster.runtime import is_connected
from autotune.core.decision import Decision
from autotune.core.errors import AutotuneError, InputError, shorten, unknown_name
from autotune.core.input_rows import WEIGHT
from autotune.core.job import Job, Machine
from autotune.core.run import Run
from autotune.core.values import Inputs
from autotune.facility.audit import Actor
from autotune.facility.facility import Facility
from autotune.facility.state import Event, Session, SessionOptions
from autotune.jobs.answers import as_last_swept
from autotune.jobs.jobs import OpenJob, RunnableJob, job_on, open_job
from autotune.jobs.listing import list_workloads
from autotune.jobs.names import find_workload, known_names
from autotune.measure.machine import this_machine
from autotune.session.request import Request
from autotune.store.store import Store
from autotune.store.sweeps import Sweeps
from autotune.tables.stored import stored_table
from autotune.tables.table import Table
from autotune.workloads.workload import Workload

from .picks import definition
from .schemas import AskBody, DecideBody, JobBody, SessionBody
from .settings import Settings
from .uploads import ImportQuery, Upload, import_uploads

if TYPE_CHECKING:
    from autotune.cluster.nodes import Roster

_UNNAMED = "anonymous"


def actor(token_name: str | None, given_name: str | None, via: Literal["api", "console"]) -> Actor:
    if token_name and given_name not in (None, token_name):
        raise InputError(f"this token is {token_name}'s, so `by` cannot name anyone else")
    return Actor(token_name or (_UNNAMED if given_name is None else given_name), via)


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings.home)
        self.facility = Facility(settings.home)
        self._roster: Roster | None = None
        self._roster_lock = threading.Lock()

    def open(self, job: JobBody) -> OpenJob:
        """Opens a job to read it, with the objective of its latest sweep."""
        return as_last_swept(open_job(job.workload, job.inputs, job.machine, store=self.store, trusted=False))

    def decide(self, request: DecideBody) -> Decision:
        job = self.open(request)
        return job.tuner().decide(job.space.complete(request.config))

    def ask(self, request: AskBody) -> dict[str, Any]:
        from autotune.questions.answer import ask

        return ask(self.open(request), request.question, request.config or None, request.options).to_json()

    def start_session(self, request: SessionBody, by: Actor) -> Session:
        same = request.model_dump(
            exclude={"workload", "inputs", "machine", "config", "time", "approved", "by"}
        )
        rows = request.inputs if isinstance(request.inputs, list) else []
        options = SessionOptions(start=request.config, seconds=request.seconds, rows=rows, **same)
        workload = find_workload(request.workload, self.store, trusted=False)
        # Options that contradict each other are refused now, and not once the session's turn has come.
        Request(workload, **asdict(options))
        if isinstance(request.inputs, list):
            rows, weights = checked_rows(workload, rows, trusted=False)
            inputs = rows[0]
            weighted = [row | {WEIGHT: weight} for row, weight in zip(rows, weights, strict=True)]
            options = replace(options, rows=weighted)
        else:
            inputs = workload.resolve_inputs(request.inputs, trusted=False)
        job = self._where_to_run(workload, inputs, request.machine)
        # On the command line any name labels the runs; here that could falsify a machine's history.
        if request.machine not in (None, job.machine.name):
            raise InputError(
                f"this server has no machine {shorten(request.machine)!r}; "
                f"it can run this on {job.machine.name}"
            )
        return self.facility.submit(
            job, options, self.settings.policy, by, approved=request.approved, unless_open=by.via == "console"
        )

    def _where_to_run(self, workload: Workload, inputs: Inputs, name: str | None) -> RunnableJob:
        def on(machine: Machine, nodes: int) -> RunnableJob:
            return job_on(workload, inputs, machine, self.store, nodes=nodes)

        if not is_connected():
            return on(this_machine(), 1)
        from autotune.cluster.nodes import Roster, choose_kind

        with self._roster_lock:
            self._roster = self._roster or Roster()
            return choose_kind(on, self._roster, name)

    def workloads(self) -> list[dict[str, Any]]:
        return list_workloads(self.store)

    def runs(self, workload: str | None, inputs: Mapping[str, str], machine: str | None) -> list[Run]:
        """The runs that match whatever is given."""
        from autotune.formats.exporting import select_runs

        recorded = [record.name for record in self.store.workloads() if workload in (None, record.name)]
        if workload is not None and not recorded and workload not in (names := known_names(self.store)):
            raise unknown_name("workload", workload, names)
        return (
            select_runs(self.store, workload, inputs, machine) if any(map(self.store.jobs, recorded)) else []
        )

    def table(
        self, workload: str, inputs: Mapping[str, str], machine: str | None, most_configs: int
    ) -> Table:
        """A dispatch table. The last few are kept, since one is slow to fit and is shown, then downloaded."""
        basis = repr((Sweeps(self.store).revision(workload), definition(workload, self.store)))
        return _table(self.store.home, workload, tuple(inputs.items()), machine, most_configs, basis)

    def export(self, runs: list[Run], format: str) -> bytes:
        from autotune.formats.exporting import export_runs

        if not runs:
            raise AutotuneError("there are no such runs to export")
        objectives = {record.name: record.objective for record in self.store.workloads()}
        with tempfile.TemporaryDirectory(prefix="autotune-") as folder:
            export_runs(runs, path := Path(folder, "runs"), format, objectives=objectives)
            return path.read_bytes()

    def import_uploads(
        self, files: Sequence[Upload], attached: Sequence[Upload], options: ImportQuery, by: Actor
    ) -> dict[str, Any]:
        report = import_uploads(files, attached, options, self.store)
        summary = f"{report.added:,} new runs from {', '.join(file.path for file in report.files)}"
        summary += f", in place of {report.removed:,}" if report.removed else ""
        self.facility.record(Event.IMPORTED, by, summary=summary, workloads=list(report.objectives))
        return {**report.to_json(), "job": report.example and report.example.to_json()}

    def delete_imported(
        self, workload: str, inputs: Mapping[str, str], machine: str | None, by: Actor
    ) -> int:
        from autotune.formats.importing import delete_imported

        removed = delete_imported({run.job for run in self.runs(workload, inputs, machine)}, self.store)
        summary = f"{removed:,} imported runs of {Job(workload, dict(inputs), machine or 'every machine')}"
        self.facility.record(Event.DELETED, by, summary=summary, workloads=[workload])
        return removed

    def delete_sweep(self, id: str, by: Actor) -> int:
        """Forgets a sweep and its runs. Gives the number of those."""
        sweeps = Sweeps(self.store)
        sweep = sweeps.get(id)
        removed = sweeps.delete(sweep)
        summary = f"the sweep {sweep.id} of {sweep.job}, with {removed:,} runs"
        self.facility.record(Event.DELETED, by, summary=summary, workloads=[sweep.workload])
        return removed

    def learn(self, by: Actor) -> None:
        from autotune.learning.learn import learn

        learn(self.store)
        self.facility.record(Event.LEARNED, by, summary="retrained on everything recorded")

    def fleet(self) -> dict[str, Any]:
        from autotune.fleet.fleet import fleet_status

        return fleet_status(self.store)


@lru_cache(maxsize=8)
def _table(
    home: Path,
    workload: str,
    inputs: tuple[tuple[str, str], ...],
    machine: str | None,
    most: int,
    _basis: str,
) -> Table:
    machines = [machine] if machine else []
    return stored_table(workload, dict(inputs), machines, most_configs=most, store=Store(home), trusted=False)
