"""Reads the recorded jobs that are most like a given one, and keeps them in memory while they are current."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from autotune.core.evidence import by_config, current_runs
from autotune.core.job import Job, Machine
from autotune.core.run import Run
from autotune.models.similarity import JobTable
from autotune.store.store import Store

# Only the nearest jobs are read, so that a large store costs no more than a small one.
_MOST_JOBS = 16
_LEAST_JOBS = 6
_ENOUGH_RUNS = 60_000
_FINGERPRINTS_PER_JOB = 3
_OTHER_FINGERPRINT = 0.4
_RUNS_KEPT_IN_MEMORY = 400_000
# Another workload is a relative if the two share this much of their knobs' names.
_SHARED_KNOBS = 0.65
_MOST_WORKLOADS_LOOKED_AT = 32
_JOBS_OF_A_RELATIVE = 2
_LEAST_RUNS_OF_A_RELATIVE = 8


@dataclass(frozen=True, eq=False)
class Source:
    """One job's runs under one fingerprint, one for each configuration."""

    job: Job
    fingerprint: str
    runs: Sequence[Run]


@dataclass(frozen=True)
class History:
    # The job's own results, which need not be measured again.
    own: Sequence[Run] = ()
    # What else was recorded, and how far each is from the job.
    sources: Sequence[Source] = ()
    distances: Sequence[float] = ()
    table: JobTable | None = None
    machines: dict[str, Machine] = field(default_factory=dict)
    # Reads other workloads' jobs, given the knobs' names and the most runs that such a job may have.
    relatives: "Callable[[Collection[str], int], History] | None" = None

    def without(self, jobs: Collection[Job]) -> "History":
        """As if these had never run."""
        kept = [index for index, source in enumerate(self.sources) if source.job not in jobs]
        sources, distances = [self.sources[i] for i in kept], [self.distances[i] for i in kept]
        return replace(self, own=(), sources=sources, distances=distances)


def stamp(path: Path) -> tuple[int, int] | None:
    """Changes when a file is written again, or an entry of a folder is."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


class _Catalog:
    """What one workload had in the store at one moment."""

    def __init__(self, store: Store, workload: str, written: object) -> None:
        self._store, self._workload, self._written = store, workload, written
        counts, record = store.jobs(workload), store.workload(workload)
        self.counts = {count.job: count.runs for count in counts}
        self.machines = {machine.name: machine for machine in store.machines()}
        implied = record.implied_inputs if record else {}
        self.table = JobTable(list(self.counts), implied, self.machines) if counts else None

    def sources(self, jobs: Sequence[Job]) -> dict[Job, list[Source]]:
        keys = {job: (self._store.root, self._written, job, self.counts[job]) for job in jobs}
        with _lock:
            found = {job: _loaded.pop(key) for job, key in keys.items() if key in _loaded}
            groups: dict[Job, dict[str, list[Run]]] = {job: {} for job in jobs if job not in found}
            for run in self._store.results(self._workload, groups) if groups else ():
                groups[run.job].setdefault(run.fingerprint, []).append(run)
            for job, group in groups.items():
                newest_first = sorted(group.items(), key=lambda item: -item[1][-1].timestamp)
                found[job] = [
                    Source(job, mark, by_config(current_runs(runs, mark))) for mark, runs in newest_first
                ]
            room = _RUNS_KEPT_IN_MEMORY - sum(key[-1] for key in [*keys.values(), *_loaded])
            while room < 0 and _loaded:
                room += _loaded.popitem(last=False)[0][-1]
            _loaded.update({keys[job]: sources for job, sources in found.items()})
        return found


_lock = threading.Lock()
# A job's runs only ever grow in number, so their count tells whether those in memory are current.
_loaded: OrderedDict[tuple[Path, object, Job, int], list[Source]] = OrderedDict()


@lru_cache(maxsize=64)
def _catalog_at(home: Path, workload: str, written: object, _state: object) -> _Catalog:
    return _Catalog(Store(home), workload, written)


def _catalog(store: Store, workload: str) -> _Catalog:
    written = stamp(store.document_path("workloads", workload))
    state = store.revision(workload), stamp(store.document_path("machines", "").parent)
    return _catalog_at(store.home, workload, written, state)


def read_history(store: Store, job: Job, fingerprint: str = "", *, fresh: bool = False) -> History:
    """With `fresh`, the job's own runs are only history like any other."""
    catalog = _catalog(store, job.workload)
    relatives = partial(_read_relatives, store, job)
    if catalog.table is None:
        return History(machines=catalog.machines, relatives=relatives)
    nearest: dict[Job, float] = {}
    distances, runs = catalog.table.distances(job), 0
    for index in np.argsort(distances, kind="stable")[:_MOST_JOBS]:
        if len(nearest) >= _LEAST_JOBS and runs >= _ENOUGH_RUNS:
            break
        other = catalog.table.jobs[index]
        nearest[other] = float(distances[index])
        runs += catalog.counts[other]
    own: Sequence[Run] = ()
    found = []
    for other, sources in catalog.sources(list(nearest)).items():
        for age, source in enumerate(sources):
            current = source.fingerprint == fingerprint
            if other == job and current and not fresh:
                own = source.runs
            elif current or age < _FINGERPRINTS_PER_JOB:
                found.append((source, nearest[other] + (0 if current else _OTHER_FINGERPRINT * (1 + age))))
    # In an order that does not depend on the job, so that jobs share the models fitted to these sources.
    found.sort(key=lambda item: (item[0].job.key, item[0].fingerprint))
    return History(
        own, [s for s, _ in found], [d for _, d in found], catalog.table, catalog.machines, relatives
    )


def _read_relatives(store: Store, job: Job, knobs: Collection[str], most_runs: int) -> History:
    """A few jobs of each other workload with much the same knobs. Their inputs mean nothing to this job."""
    found: list[Source] = []
    machines: dict[str, Machine] = {}
    room = _ENOUGH_RUNS
    others = [record.name for record in store.workloads() if record.name != job.workload]
    for workload in others[:_MOST_WORKLOADS_LOOKED_AT]:
        catalog = _catalog(store, workload)
        jobs = [
            each for each, runs in catalog.counts.items() if _LEAST_RUNS_OF_A_RELATIVE <= runs <= most_runs
        ]
        jobs.sort(key=lambda each: (each.machine != job.machine, -catalog.counts[each]))
        for other in jobs[:_JOBS_OF_A_RELATIVE]:
            if (room := room - catalog.counts[other]) < 0 or not (sources := catalog.sources([other])[other]):
                break
            theirs = sources[0].runs[0].config.keys()
            if len(theirs & knobs) < _SHARED_KNOBS * len(theirs | knobs):
                break
            found.append(sources[0])
            machines = catalog.machines
    if not found:
        return History()
    table = JobTable([replace(source.job, inputs={}) for source in found], {}, machines)
    return History((), found, table.distances(job).tolist(), table, machines)
