"""The stored sweeps. Each is one file in its workload's folder, and is locked while it runs."""

import fcntl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autotune.core.errors import InputError, shorten
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.secrets import masked
from autotune.core.values import Inputs, key_of
from autotune.store.files import (
    NewerFormatError,
    StoreError,
    file_name,
    read_document,
    warn_once,
    write_document,
    writing,
)
from autotune.store.store import Store
from autotune.store.sweep_record import Sweep
from autotune.store.upgrades import sweeps as earlier_releases

# It stands in a file's name in place of the job's key, for a sweep over many inputs.
_MANY = "many"
# The fields of a verdict that can hold what a program printed.
_TEXTS = ("warnings", "doubts", "rejected", "verification", "baseline", "command", "commands")


class UnknownSweep(InputError):
    pass


class Sweeps:
    """Saves, finds and deletes a store's sweeps. Everything that it lists comes newest first."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._root = store.root / "sweeps"

    def _path(self, sweep: Sweep) -> Path:
        """The name sorts by time, and lets a look-up pass over other jobs' sweeps unread."""
        job = sweep.job.key if sweep.scope == "input" else _MANY
        return self._root / file_name(sweep.workload) / f"{sweep.started:017.6f}-{sweep.id}-{job}.json"

    def save(self, sweep: Sweep) -> None:
        data = sweep.to_json()
        if data["verdict"]:
            data["verdict"] |= {name: masked(data["verdict"][name]) for name in _TEXTS}
        write_document(self._path(sweep), data)

    def _read(self, paths: Iterable[Path]) -> Iterator[Sweep]:
        """Reads the sweeps one by one. A damaged file is named in a warning and left out."""
        for path in sorted(paths, key=lambda path: path.name, reverse=True):
            try:
                data = read_document(path)
                if data is not None:
                    yield Sweep.from_json(data)
            except NewerFormatError:
                raise
            except StoreError as error:
                warn_once(str(error))
            except (KeyError, TypeError, ValueError, IndexError):
                warn_once(f"{path} is damaged, so that sweep is left out. Restore or delete that file.")

    def of_workload(self, workload: str) -> Iterator[Sweep]:
        yield from self._read((self._root / file_name(workload)).glob("*.json"))
        yield from earlier_releases.sweeps_of(self._store, workload)

    def over_many_inputs(self, workload: str, machine: str) -> Iterator[Sweep]:
        """Yields the workload's sweeps over many inputs on that machine. The others are not read."""
        stored = self._read((self._root / file_name(workload)).glob(f"*-{_MANY}.json"))
        yield from (sweep for sweep in stored if sweep.machine == machine)
        for sweep in earlier_releases.sweeps_of(self._store, workload):
            if sweep.machine == machine and sweep.scope != "input":
                yield sweep

    def of_job(self, job: Job) -> Iterator[Sweep]:
        """Yields the sweeps of this job alone, and those over many inputs of which it is one."""
        paths = (self._root / file_name(job.workload)).glob("*.json")
        likely = (path for path in paths if path.stem.endswith((job.key, _MANY)))
        yield from (sweep for sweep in self._read(likely) if sweep.covers(job))
        yield from (
            each for each in earlier_releases.sweeps_of(self._store, job.workload, job) if each.covers(job)
        )

    def revision(self, workload: str) -> str:
        """A cheap token that changes whenever the workload's runs or sweeps do."""
        folder = self._root / file_name(workload)
        return f"{self._store.revision(workload)}-{folder.stat().st_mtime_ns if folder.exists() else 0}"

    def last_change(self) -> int:
        """When a sweep of any workload last began, ended or was deleted, in nanoseconds; else 0."""
        return max((folder.stat().st_mtime_ns for folder in self._root.glob("*/")), default=0)

    def all(self) -> list[Sweep]:
        found = [sweep for record in self._store.workloads() for sweep in self.of_workload(record.name)]
        return sorted(found, key=lambda sweep: -sweep.started)

    def get(self, id: str) -> Sweep:
        paths = [path for path in self._root.glob("*/*.json") if path.stem.split("-")[1:2] == [id]]
        for sweep in self._read(paths) if paths else self.all():
            if sweep.id == id:
                return sweep
        raise UnknownSweep(f"there is no sweep {shorten(id)!r}; `autotune history` lists them")

    def input_set(self, workload: str, machine: str) -> list[tuple[Inputs, float]]:
        """The inputs that sweeps over many were given, also those that never ran, with their last weights."""
        rows = earlier_releases.input_set(self._store, workload, machine)
        for sweep in reversed(list(self.over_many_inputs(workload, machine))):
            rows += zip(sweep.inputs, sweep.weights, strict=True)
        return list({key_of(inputs): (inputs, weight) for inputs, weight in rows}.values())

    def paid_for(self, sweep: Sweep, run: Run) -> bool:
        return run.paid_by == sweep.id or earlier_releases.paid_for(sweep, run)

    def delete(self, sweep: Sweep) -> int:
        """Forgets a sweep and its runs. Gives the number of those."""
        if self.is_running(sweep):
            raise InputError(f"the sweep {sweep.id} is running; stop it first")
        proxies = [Job(sweep.workload, inputs, sweep.machine) for inputs in sweep.proxies]
        removed = self._store.remove([*sweep.jobs, *proxies], lambda run: self.paid_for(sweep, run))
        path = self._path(sweep)
        with writing(path):
            path.unlink(missing_ok=True)
            path.with_suffix(".lock").unlink(missing_ok=True)
            earlier_releases.delete(self._store, sweep)
        return removed

    @contextmanager
    def running(self, sweep: Sweep) -> Iterator[bool]:
        """Holds the sweep's lock. Gives False if another process has it."""
        path = self._path(sweep).with_suffix(".lock")
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = path.open("a")
        with lock:
            is_ours = _take(lock.fileno())
            try:
                yield is_ours
            finally:
                if is_ours:
                    path.unlink(missing_ok=True)

    def is_running(self, sweep: Sweep) -> bool:
        with suppress(OSError), self._path(sweep).with_suffix(".lock").open() as lock:
            return not _take(lock.fileno())
        return False


def _take(descriptor: int) -> bool:
    """Tries to take a lock. On a file system without locks, that always succeeds."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
