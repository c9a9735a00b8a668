"""One workload's part of the store as it was at one moment, for a reader that asks again and again."""

from functools import lru_cache
from typing import Any

from autotune.store.records import JobCount
from autotune.store.store import Store

# Bounded, since a client chooses the names that are asked for.
_MOST_DOCUMENTS = 64


class Snapshot(Store):
    """Reads the list of jobs and each document once. Runs are read when they are asked for."""

    def __init__(self, store: Store, workload: str) -> None:
        super().__init__(store.home)
        self._store = store
        self._workload = workload
        self._revision = store.revision(workload)
        self._jobs = store.jobs(workload)
        self._documents = lru_cache(_MOST_DOCUMENTS)(store.document)

    def is_current(self) -> bool:
        """Whether the workload still has the same runs."""
        return self._store.revision(self._workload) == self._revision

    def revision(self, workload: str) -> str:
        return self._revision if workload == self._workload else super().revision(workload)

    def jobs(self, workload: str) -> list[JobCount]:
        return self._jobs if workload == self._workload else super().jobs(workload)

    def document(self, kind: str, name: str) -> Any:
        return self._documents(kind, name)
