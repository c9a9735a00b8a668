"""Puts recorded runs from files into the store."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from autotune.core.errors import InputError
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.formats.agreement import adopt_known_values, check_same_unit
from autotune.formats.reading import read_file
from autotune.formats.recorded import Recorded
from autotune.space.space import Space
from autotune.stats.objective import Objective
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store

_SUBJECTS = "imported"


@dataclass(frozen=True)
class ImportedFile:
    path: str
    format: str
    runs: int
    failed: int
    pruned: int
    skipped: int
    workloads: list[str]
    machines: list[str]
    inputs: list[str]
    knobs: list[str]
    metrics: list[str]
    ignored_columns: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class ImportReport:
    files: list[ImportedFile]
    added: int
    removed: int
    objectives: dict[str, Objective]
    # One of the jobs, to show the user how to go on.
    example: Job | None

    @property
    def already_stored(self) -> int:
        return sum(file.runs for file in self.files) - self.added

    def to_json(self) -> dict[str, Any]:
        return {
            "added": self.added,
            "removed": self.removed,
            "already_stored": self.already_stored,
            "workloads": {name: objective.to_json() for name, objective in self.objectives.items()},
            "files": [vars(file) for file in self.files],
        }


def import_file(path: str | os.PathLike[str], store: Store, **options: Any) -> ImportReport:
    """Imports one file. `options` are the fields of `ReadOptions`, such as `workload` and `machine`."""
    return import_files([path], store, **options)


def import_files(
    paths: Iterable[str | os.PathLike[str]], store: Store, *, replace_earlier: bool = False, **options: Any
) -> ImportReport:
    """Imports the files. All are read before any is stored, so one that fails leaves the store as it was.

    With `replace_earlier`, other runs that were imported for the same workloads and machines are deleted.
    """
    files = [read_file(path, **options) for path in paths]
    _join_known_runs(files, store, replace_earlier)
    subjects = _subjects(files, None if replace_earlier else store)
    records = _merged_records(files, store, replace_earlier)
    runs = [run for file in files for run in file.runs]
    added = store.add_all(runs)
    removed = _remove_earlier(runs, store) if replace_earlier else 0
    for record in records:
        store.save_workload(record)
    for machine in (machine for file in files for machine in file.machines):
        if store.machine(machine.name) is None:
            store.save_machine(machine)
    for key, subject in subjects.items():
        store.save_document(_SUBJECTS, key, subject)
    objectives = {record.name: record.objective for record in records}
    example = next((run.job for run in runs if run.ok), None)
    return ImportReport(list(map(_summary, files)), added, removed, objectives, example)


def delete_imported(jobs: Collection[Job], store: Store) -> int:
    """Deletes the jobs' imported runs, and returns how many. Those that were measured here stay."""
    removed = store.remove_imported(jobs, keep=())
    for job in jobs:
        if store.document(_SUBJECTS, job.key):
            store.save_document(_SUBJECTS, job.key, "")
    return removed


def _join_known_runs(files: list[Recorded], store: Store, replace_earlier: bool) -> None:
    known: dict[str, list[Run]] = {}
    for file in files:
        names = {run.job.workload for run in file.runs}
        if not file.exported:
            for name in names - known.keys():
                stored = store.results(name)
                known[name] = [run for run in stored if not (replace_earlier and run.origin == "imported")]
            others = [run for name in names for run in known[name]]
            adopt_known_values(file, others)
            check_same_unit(file, [run for run in others if not run.fingerprint])
            for run in file.runs:
                known[run.job.workload].append(run)


def _remove_earlier(runs: list[Run], store: Store) -> int:
    places = {(run.job.workload, run.job.machine) for run in runs}
    stored = [
        count.job for workload in {workload for workload, _ in places} for count in store.jobs(workload)
    ]
    jobs = [job for job in stored if (job.workload, job.machine) in places]
    return store.remove_imported(jobs, keep={run.id for run in runs})


def _subjects(files: list[Recorded], store: Store | None) -> dict[str, str]:
    """Refuses to file two problem sizes under one job, where their times would be compared."""
    subjects: dict[str, str] = {}
    for file in files:
        if file.subject:
            job = file.runs[0].job
            earlier = store.document(_SUBJECTS, job.key) if store else None
            known = subjects.setdefault(job.key, earlier or file.subject)
            if known != file.subject:
                raise InputError(
                    f"{file.path} is for {file.subject}, but the other runs of {job} are for {known}; "
                    "import it apart, with --input size=VALUE or another --workload"
                )
    return subjects


def _merged_records(files: list[Recorded], store: Store, afresh: bool) -> list[WorkloadRecord]:
    records: dict[str, WorkloadRecord] = {}
    for file in files:
        for new in file.workloads:
            old = records.get(new.name) or store.workload(new.name)
            records[new.name] = new if old is None else _merge(old, new, file, afresh)
    return list(records.values())


def _merge(old: WorkloadRecord, new: WorkloadRecord, file: Recorded, afresh: bool) -> WorkloadRecord:
    """Merges what a file says of a workload into its record.

    What a spec declared stands. So does an earlier objective, if the new runs can be judged by it.
    """
    implied = {
        name: old.implied_inputs.get(name, {}) | new.implied_inputs.get(name, {})
        for name in old.implied_inputs | new.implied_inputs
    }
    if old.source is not None or old.fingerprint:
        if file.options.goal and new.objective != replace(old.objective, limits=new.objective.limits):
            file.warn(f"{old.name} keeps the objective that it was swept for, the {old.objective}")
        return replace(old, implied_inputs=implied)
    worked = [run for run in file.runs if run.ok and run.job.workload == new.name]
    judged = not worked or any(old.objective.metric in run.metrics for run in worked)
    # The default is all that a workload has when it was first named by a space file or by a Tuner.
    keep = judged and not (file.options.goal or afresh) and (old.objective != Objective() or not worked)
    objective = old.objective if keep else new.objective
    return replace(old, objective=objective, space=_joined(old.space, new.space), implied_inputs=implied)


def _joined(old: dict[str, Any] | None, new: dict[str, Any] | None) -> dict[str, Any] | None:
    """Lists of configurations add up; any other space replaces the one before."""
    if old and new and old["configs"] and new["configs"] and _shapes(old) & _shapes(new):
        return Space.from_configs(old["configs"] + new["configs"]).to_json()
    return new or old


def _shapes(space: dict[str, Any]) -> set[frozenset[str]]:
    return set(map(frozenset, space["configs"]))


def _summary(file: Recorded) -> ImportedFile:
    def names(groups: Iterable[Iterable[str]]) -> list[str]:
        return list(dict.fromkeys(name for group in groups for name in group))

    jobs = dict.fromkeys(run.job for run in file.runs)
    declared = [record.space["knobs"] for record in file.workloads if record.space]
    return ImportedFile(
        path=str(file.path),
        format=file.format,
        runs=len(file.runs),
        failed=sum(run.failed for run in file.runs),
        pruned=sum(run.status == Status.PRUNED for run in file.runs),
        skipped=file.skipped,
        workloads=[record.name for record in file.workloads],
        machines=names([job.machine] for job in jobs),
        inputs=names(job.inputs for job in jobs),
        knobs=names(declared or (run.config for run in file.runs)),
        metrics=names(run.metrics for run in file.runs),
        ignored_columns=file.ignored_columns,
        warnings=file.warnings,
    )
