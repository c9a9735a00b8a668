"""System 1's picks, kept until something that they rest on changes: schedulers ask about the same jobs."""

import threading
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from autotune.core.errors import InputError
from autotune.jobs.answers import prediction
from autotune.jobs.jobs import open_job, open_recorded
from autotune.jobs.names import find_target, workload_to_open
from autotune.models.learned import load_learned
from autotune.store.snapshot import Snapshot
from autotune.store.store import Store
from autotune.workloads.sources import fingerprint

from .schemas import JobBody

_MOST_KEPT = 4_000
# New runs and models show at once. A changed spec or source takes longer to look for.
_SPEC_SECONDS = 1.0


def definition(name: str, store: Store) -> object:
    """What an answer about this workload rests on, apart from its runs."""
    workload = find_target(name, store, trusted=False)
    return workload and (workload.spec, fingerprint(workload)), store.workload(name), store.machines()


class _Basis:
    """What one workload's picks rest on. When any of it changes, a new one takes its place."""

    def __init__(self, name: str, store: Store) -> None:
        self._name = name
        self._store = store
        self._checked = time.monotonic()
        # Reading the store again for each job would cost half as much as predicting.
        self._snapshot = Snapshot(store, name)
        self._learned = load_learned(store)
        self._definition = definition(name, store)
        # Looking the name up for each job would cost more than predicting.
        self._workload = workload_to_open(name, store, trusted=False)

    def is_current(self) -> bool:
        if not self._snapshot.is_current() or load_learned(self._store) is not self._learned:
            return False
        if time.monotonic() - self._checked > _SPEC_SECONDS:
            if definition(self._name, self._store) != self._definition:
                return False
            self._checked = time.monotonic()
        return True

    def predict(self, job: JobBody) -> dict[str, Any]:
        if self._workload is None:
            opened = open_recorded(self._name, job.inputs, job.machine, self._snapshot)
        else:
            opened = open_job(self._workload, job.inputs, job.machine, store=self._snapshot, trusted=False)
        return prediction(opened).to_json()


class Picks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._bases: dict[str, _Basis] = {}
        self._kept = lru_cache(_MOST_KEPT)(self._predict)
        # Threads would only compete for the interpreter. More replicas give more speed.
        self._one_at_a_time = threading.Lock()

    def for_job(self, job: JobBody) -> dict[str, Any]:
        return self._kept(self._basis(job.workload), job.model_dump_json())

    def for_jobs(self, jobs: Sequence[JobBody]) -> list[dict[str, Any]]:
        bases: dict[str, _Basis] = {}
        picks = []
        for index, job in enumerate(jobs):
            try:
                if job.workload not in bases:
                    bases[job.workload] = self._basis(job.workload)
                picks.append(self._kept(bases[job.workload], job.model_dump_json()))
            except InputError as error:
                raise InputError(f"jobs.{index}: {error}") from None
        return picks

    def _predict(self, basis: _Basis, job: str) -> dict[str, Any]:
        with self._one_at_a_time:
            return basis.predict(JobBody.model_validate_json(job))

    def _basis(self, name: str) -> _Basis:
        basis = self._bases.get(name)
        if basis is None or not basis.is_current():
            basis = self._bases[name] = _Basis(name, self._store)
        return basis
