"""Reads the recorded jobs that are most like a given one, and keeps them in memory while they are current."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from autotune.core.evidence import by_config
from autotune.core.job import Job, Machine
from autotune.core.run import Run
from autotune.models.file_sizes import recorded_sizes, size_name, sizes_path
from autotune.models.similarity import JobTable
from autotune.store.store import Store

# Only the nearest jobs are read, so that a large store costs no more than a small one.
_MOST_JOBS = 16
_LEAST_JOBS = 6
_ENOUGH_RUNS = 60_000
# Each sweep of a job is a series. So many are read of the job itself, and of any other.
_MOST_OWN_SERIES = 12
_MOST_OTHER_SERIES = 3
# What is added to a series' distance for a changed fingerprint, and for each later series of its job.
_OTHER_FINGERPRINT = 0.4
_PER_LATER_SERIES = 0.4
_RUNS_KEPT_IN_MEMORY = 400_000
# Another workload is a relative if the two share this much of their knobs' names.
_SHARED_KNOBS = 0.65
_MOST_WORKLOADS_LOOKED_AT = 32
_JOBS_OF_A_RELATIVE = 2
_LEAST_RUNS_OF_A_RELATIVE = 8


@dataclass(frozen=True, eq=False)
class Source:
    """One series of a job's runs, with one run for each configuration.

    Series are never pooled: anything may have changed between two sweeps.
    """

    job: Job
    fingerprint: str
    runs: Sequence[Run]
    series: int = 0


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
    # The bytes of those of the job's inputs that are files, as they are now.
    sizes: Mapping[str, int] = field(default_factory=dict)

    def described(self, job: Job) -> Job:
        """The job with its files' sizes among its inputs."""
        return _with_sizes(job, self.sizes)

    def without(self, jobs: Collection[Job]) -> "History":
        """As if these had never run."""
        kept = [index for index, source in enumerate(self.sources) if source.job not in jobs]
        sources = [self.sources[i] for i in kept]
        distances = [self.distances[i] for i in kept]
        return replace(self, own=(), sources=sources, distances=distances)


def _with_sizes(job: Job, sizes: Mapping[str, int]) -> Job:
    if not sizes:
        return job
    return replace(job, inputs=job.inputs | {size_name(name): size for name, size in sizes.items()})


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
        self._store = store
        self._workload = workload
        # Adding a run leaves this as it is, and deleting one does not.
        self._written = (written, store.last_change(workload))
        counts = store.jobs(workload)
        record = store.workload(workload)
        self.counts = {count.job: count.runs for count in counts}
        self.machines = {machine.name: machine for machine in store.machines()}
        implied = record.implied_inputs if record else {}
        sizes = recorded_sizes(store, workload)
        self.table = JobTable(list(self.counts), implied, self.machines, sizes) if counts else None

    def sources(self, jobs: Sequence[Job]) -> dict[Job, list[Source]]:
        """Each job's series, newest first."""
        keys = {job: (self._store.root, self._written, job, self.counts[job]) for job in jobs}
        with _lock:
            found = {job: _loaded.pop(key) for job, key in keys.items() if key in _loaded}
            unread: dict[Job, list[Run]] = {job: [] for job in jobs if job not in found}
            for run in self._store.results(self._workload, unread) if unread else ():
                unread[run.job].append(run)
            for job, runs in unread.items():
                found[job] = _split_into_series(job, runs)
            room = _RUNS_KEPT_IN_MEMORY - sum(key[-1] for key in [*keys.values(), *_loaded])
            while room < 0 and _loaded:
                room += _loaded.popitem(last=False)[0][-1]
            _loaded.update({keys[job]: sources for job, sources in found.items()})
        return found


def _split_into_series(job: Job, runs: Sequence[Run]) -> list[Source]:
    """Newest first."""
    groups: dict[tuple[str, int], list[Run]] = {}
    for run in runs:
        groups.setdefault((run.fingerprint, run.series), []).append(run)
    newest_first = sorted(groups.items(), key=lambda item: -item[1][-1].timestamp)
    return [Source(job, mark, by_config(group), series) for (mark, series), group in newest_first]


def _worth_reading(sources: Sequence[Source], most: int) -> Sequence[Source]:
    """The newest of a job's series, and the largest of the older ones."""
    if len(sources) <= most:
        return sources
    largest = max(sources[most - 1 :], key=lambda source: len(source.runs))
    return [*sources[: most - 1], largest]


_lock = threading.Lock()
# By store, the stamps that a deletion changes, job, and number of runs.
_loaded: OrderedDict[tuple[Path, object, Job, int], list[Source]] = OrderedDict()


@lru_cache(maxsize=64)
def _catalog_at(home: Path, workload: str, written: object, _state: object) -> _Catalog:
    return _Catalog(Store(home), workload, written)


def _catalog(store: Store, workload: str) -> _Catalog:
    written = stamp(store.document_path("workloads", workload))
    machines = stamp(store.document_path("machines", "").parent)
    sizes = stamp(sizes_path(store, workload))
    state = (store.revision(workload), store.last_change(workload), machines, sizes)
    return _catalog_at(store.home, workload, written, state)


def read_history(
    store: Store,
    job: Job,
    fingerprint: str = "",
    *,
    fresh: bool = False,
    own_history: bool = True,
    sizes: Mapping[str, int] | None = None,
) -> History:
    """Reads what is recorded of the job, and of those most like it.

    The job's last series under this fingerprint counts as measured, unless `fresh`. Its other series are
    history, unless `own_history` is false. `sizes` are the bytes of those of its inputs that are files.
    """
    catalog = _catalog(store, job.workload)
    relatives = partial(_read_relatives, store, job)
    if catalog.table is None:
        return History(machines=catalog.machines, relatives=relatives)
    nearest: dict[Job, float] = {}
    sizes = sizes or {}
    distances = catalog.table.distances(_with_sizes(job, sizes))
    # The job itself is always read, however much its files have changed.
    is_other = np.array([other != job for other in catalog.table.jobs])
    runs = 0
    for index in np.lexsort((distances, is_other))[:_MOST_JOBS]:
        if len(nearest) >= _LEAST_JOBS and runs >= _ENOUGH_RUNS:
            break
        other = catalog.table.jobs[index]
        nearest[other] = float(distances[index])
        runs += catalog.counts[other]
    own: Sequence[Run] = ()
    found = []
    for other, sources in catalog.sources(list(nearest)).items():
        if other == job and not fresh:
            current = [source for source in sources if source.fingerprint == fingerprint]
            last = max(current, key=lambda source: source.series, default=None)
            own = last.runs if last else ()
            sources = [source for source in sources if source is not last]
        if other == job and not own_history:
            continue
        most = _MOST_OWN_SERIES if other == job else _MOST_OTHER_SERIES
        for age, source in enumerate(_worth_reading(sources, most)):
            distance = nearest[other] + _PER_LATER_SERIES * age
            if source.fingerprint != fingerprint:
                distance += _OTHER_FINGERPRINT
            found.append((source, distance))
    # In an order that does not depend on the job, so that jobs share the models fitted to these sources.
    found.sort(key=lambda item: (item[0].job.key, item[0].fingerprint, item[0].series))
    return History(
        own, [s for s, _ in found], [d for _, d in found], catalog.table, catalog.machines, relatives, sizes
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
