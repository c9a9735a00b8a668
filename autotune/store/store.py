"""The store: runs, and small documents about workloads and machines."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from autotune.core.job import Job, Machine
from autotune.core.run import Run
from autotune.core.values import digest_of
from autotune.files.home import home_folder
from autotune.store import journal
from autotune.store.files import (
    NewerFormatError,
    StoreError,
    create_document,
    file_name,
    read_document,
    sync,
    warn_once,
    write_document,
    writing,
)
from autotune.store.records import JobCount, WorkloadRecord
from autotune.store.run_folder import RunFolder

# Every reader parses every journal whole, so past these `add` seals them unasked.
_MOST_JOURNAL_BYTES = 2 << 20
_MOST_FINISHED_JOURNALS = 8


class Store:
    """The runs and documents in a home. Any number of processes and threads may use it at once."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = home or home_folder()
        self.root = self.home / "store"

    def _folder(self, workload: str) -> RunFolder:
        return RunFolder(self.root / "runs" / file_name(workload))

    def add(self, run: Run) -> None:
        """Records one run; it is on disk when this returns."""
        folder = self._folder(run.job.workload)
        path = journal.own_journal(folder.path)
        with writing(path):
            if not path.exists():
                self.add_workload(WorkloadRecord(run.job.workload))
                folder.path.mkdir(parents=True, exist_ok=True)
                sync(folder.path.parent)
                if len(folder.finished_journals()) >= _MOST_FINISHED_JOURNALS:
                    folder.tidy()
        if journal.append(path, run) > _MOST_JOURNAL_BYTES:
            folder.tidy()

    def add_all(self, runs: Iterable[Run]) -> int:
        """Records many runs at once, leaving out ids that are already there. Returns how many were new.

        If writing fails, none is recorded.
        """
        groups = defaultdict(list)
        for run in runs:
            groups[run.job.workload].append(run)
        new = {workload: self._folder(workload).unknown(group) for workload, group in groups.items()}
        with ExitStack() as staged:
            for workload, group in new.items():
                self._folder(workload).stage(group, staged)
            for workload in new:
                self.add_workload(WorkloadRecord(workload))
        for workload in new:
            self._folder(workload).tidy()
        return sum(map(len, new.values()))

    def remove_imported(self, jobs: Collection[Job], *, keep: Collection[str]) -> int:
        """Deletes these jobs' imported runs, but for the ids in `keep`. Returns how many."""
        return self.remove(jobs, lambda run: run.origin == "imported" and run.id not in keep)

    def remove(self, jobs: Collection[Job], unwanted: Callable[[Run], bool]) -> int:
        """Deletes the unwanted runs of these jobs, unless their writer is still at work. Returns how many."""
        keys = {job.key for job in jobs}
        removed = 0
        for folder in map(self._folder, {job.workload for job in jobs}):
            if folder.path.exists():
                folder.tidy()
                removed += folder.remove(keys, unwanted)
        return removed

    def seal(self) -> None:
        """Turns this process's journals, and those of writers that ended, into Parquet."""
        for path in (self.root / "runs").glob("*/"):
            RunFolder(path).tidy()

    def runs(self, workload: str, jobs: Collection[Job] | None = None) -> list[Run]:
        """A workload's runs, or only those of some of its jobs, oldest first."""
        return self._folder(workload).runs(None if jobs is None else {job.key for job in jobs})

    def results(self, workload: str, jobs: Collection[Job] | None = None) -> list[Run]:
        """A lighter `runs`, for long histories. Do not change their configurations, which are shared.

        The output, node, samples, power trace, warnings and payer may be left empty.
        """
        return self._folder(workload).results(None if jobs is None else {job.key for job in jobs})

    def jobs(self, workload: str) -> list[JobCount]:
        """A workload's jobs, without reading their runs. A run that is being sealed may be counted twice."""
        return self._folder(workload).jobs()

    def revision(self, workload: str) -> str:
        """A cheap token that changes whenever the workload gains runs."""
        return digest_of(self._folder(workload).revision())

    def last_change(self, workload: str | None = None) -> int:
        """When a writer last began or finished with the workload, or with any, in nanoseconds; else 0."""
        folders = (self.root / "runs").glob("*/") if workload is None else [self._folder(workload).path]
        return max((folder.stat().st_mtime_ns for folder in folders if folder.exists()), default=0)

    def workloads(self) -> list[WorkloadRecord]:
        return sorted(
            map(WorkloadRecord.from_json, self.documents("workloads")), key=lambda record: record.name
        )

    def workload(self, name: str) -> WorkloadRecord | None:
        data = self.document("workloads", name)
        return None if data is None else WorkloadRecord.from_json(data)

    def add_workload(self, record: WorkloadRecord) -> None:
        """Saves the record unless the workload has one, even one that is being written at this moment."""
        path = self.document_path("workloads", record.name)
        with writing(path):
            if not path.exists():
                create_document(path, record.to_json())

    def save_workload(self, record: WorkloadRecord) -> None:
        self.save_document("workloads", record.name, record.to_json())

    def machines(self) -> list[Machine]:
        return [Machine(**data) for data in self.documents("machines")]

    def machine(self, name: str) -> Machine | None:
        data = self.document("machines", name)
        return None if data is None else Machine(**data)

    def save_machine(self, machine: Machine) -> None:
        self.save_document("machines", machine.name, machine.to_json())

    def document_path(self, kind: str, name: str) -> Path:
        return self.root / kind / f"{file_name(name)}.json"

    def document(self, kind: str, name: str) -> Any:
        """A JSON value saved under this kind and name, or None."""
        return read_document(self.document_path(kind, name))

    def documents(self, kind: str) -> list[Any]:
        """Every value of this kind; a damaged one is named in a warning and left out."""
        found = []
        for path in sorted((self.root / kind).glob("*.json")):
            try:
                found.append(read_document(path))
            except NewerFormatError:
                raise
            except StoreError as error:
                warn_once(str(error))
        return [document for document in found if document is not None]

    def save_document(self, kind: str, name: str, content: Any) -> None:
        write_document(self.document_path(kind, name), content)
