"""Takes sessions from the queue and runs them, one at a time so that none disturbs another's timing."""

import logging
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from autotune.cluster.node_environment import restore_thread_count
from autotune.facility.facility import Facility
from autotune.facility.state import Session

_POLL_SECONDS = 0.2
_MOST_CRASHES = 3

log = logging.getLogger(__name__)


# A process of its own keeps a search from slowing the server's answers, and dies with the server.
@ray.remote(num_cpus=0, max_calls=1, max_retries=0)
def _session_task(home: Path, session_id: str) -> None:
    from autotune.facility.supervisor import run_to_end

    os.environ["AUTOTUNE_HOME"] = str(home)
    restore_thread_count()
    run_to_end(home, session_id)


class Dispatcher:
    def __init__(self, facility: Facility) -> None:
        self._facility = facility
        self._current: tuple[Session, ray.ObjectRef] | None = None
        self._crashes: Counter[str] = Counter()

    @contextmanager
    def running(self) -> Iterator[None]:
        """A session that is unfinished at the end stays open, and the next server resumes it."""
        stop = threading.Event()
        thread = threading.Thread(target=self._loop, args=(stop,), name="dispatcher", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _loop(self, stop: threading.Event) -> None:
        while not stop.wait(_POLL_SECONDS):
            try:
                self._step()
            except Exception:
                log.exception("cannot run sessions; trying again")
                stop.wait(5)

    def _step(self) -> None:
        self._collect()
        for session in self._facility.open_sessions():
            if self._current and session is self._current[0]:
                continue
            self._facility.settle(session)
            if self._current is None and session.state == "queued":
                # The store is on this node's disk.
                here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
                task = _session_task.options(scheduling_strategy=here).remote(self._facility.home, session.id)
                self._current = session, task

    def _collect(self) -> None:
        if self._current is None or not ray.wait([self._current[1]], timeout=0)[0]:
            return
        (session, task) = self._current
        self._current = None
        try:
            ray.get(task)
        except RayTaskError as error:
            log.error("session %s failed: %s", session.id, error)
            self._facility.end(session, "failed", error=f"{type(error.cause).__name__}: {error.cause}")
        except RayError:
            self._crashes[session.id] += 1
            if self._crashes[session.id] >= _MOST_CRASHES:
                self._facility.end(session, "failed", error=f"its process died {_MOST_CRASHES} times")
