"""A sweep's Ray Tune experiment. It runs in a thread of its own, and its trials are the session's orders."""

import logging
import queue
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.logger import JsonLoggerCallback

from autotune.cluster import ray_hooks
from autotune.cluster.light_trial import LightTrial, Ticket
from autotune.cluster.patching import environment
from autotune.cluster.searcher import DualProcessSearcher
from autotune.cluster.tune_space import param_space
from autotune.core.errors import AutotuneError
from autotune.core.values import Config
from autotune.jobs.jobs import RunnableJob
from autotune.store.files import file_name

# Only a bound for Tune: the session sends no more orders than it has slots.
_MOST_AT_ONCE = 4096
# Tune reads these as it starts.
_SETTINGS = {
    # Older releases would start one trial's process at a time.
    "TUNE_MAX_PENDING_TRIALS_PG": str(_MOST_AT_ONCE),
    # Its other loggers and its snapshots would work while trials are timed.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "300",
    # The newer output prints a banner among the results, even at verbose=0.
    "RAY_AIR_NEW_OUTPUT": "0",
}
_MOST_TRIES = 3
_END_SECONDS = 60.0


@dataclass(frozen=True)
class _Proposal:
    config: Config
    ticket: Ticket
    tries: int = 0


# By trial id. Tune pickles the function that names a trial with each trial, so that can hold no state.
_TICKETS: dict[str, Ticket] = {}


def _trial_name(trial: Any) -> str:
    return str(_TICKETS[trial.trial_id])


def _on_this_host() -> tune.PlacementGroupFactory:
    """Keeps trials on this host, which has the result folder: on the head, which outlives other nodes."""
    here = f"node:{ray.util.get_node_ip_address()}"
    head = "node:__internal_head__"
    head_is_here = any(node["Alive"] and {here, head} <= node["Resources"].keys() for node in ray.nodes())
    return tune.PlacementGroupFactory([{head if head_is_here else here: 0.0001}])


class SessionSearcher(DualProcessSearcher):
    """Suggests what the session's System 2 chose, and the repeats that its retries, race and pairs need."""

    def __init__(self, job: RunnableJob) -> None:
        super().__init__(job.space, job.objective.metric, "max" if job.objective.maximize else "min")
        # None ends the experiment.
        self.proposals: queue.SimpleQueue[_Proposal | None] = queue.SimpleQueue()
        self.in_flight: dict[str, _Proposal] = {}
        self.asked = threading.Event()

    def suggest(self, trial_id: str) -> Any:
        self.asked.set()
        try:
            # With no trial to attend to, Tune would sleep for a second after hearing None.
            proposal = self.proposals.get(block=not self.in_flight)
        except queue.Empty:
            return None
        if proposal is None:
            return self.FINISHED
        self.in_flight[trial_id], _TICKETS[trial_id] = proposal, proposal.ticket
        return dict(proposal.config)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None: ...

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        _TICKETS.pop(trial_id, None)
        if (proposal := self.in_flight.pop(trial_id, None)) is None or not error:
            return
        # Tune's own process died, which says nothing of the configuration. Its order is still waiting.
        again = replace(proposal, tries=proposal.tries + 1)
        self.proposals.put(again if again.tries < _MOST_TRIES else None)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: state[name] for name in state.keys() - {"proposals", "in_flight", "asked"}}


class Experiment:
    """Starts with its first trial, so that a sweep with nothing left to measure leaves no empty folder."""

    def __init__(self, job: RunnableJob, note: Callable[[str], None]) -> None:
        self._job = job
        self._note = note
        self._searcher = SessionSearcher(job)
        self._thread: threading.Thread | None = None
        self._error: BaseException | None = None

    def propose(self, config: Config, ticket: Ticket) -> None:
        self._searcher.proposals.put(_Proposal(config, ticket))
        if self._thread is None:
            self._start()

    def _start(self) -> None:
        parent = self._job.store.home / "tune"
        parent.mkdir(parents=True, exist_ok=True)
        name = f"{file_name(self._job.job.workload)}-{time.strftime('%Y%m%d-%H%M%S')}-"
        self._folder = Path(tempfile.mkdtemp(prefix=name, dir=parent))
        self._note(f"Ray Tune's results go to {self._folder}")
        logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
        self._thread = threading.Thread(target=self._fit, name="tune", daemon=True)
        with environment(_SETTINGS):
            self._thread.start()
            self._searcher.asked.wait()

    def _fit(self) -> None:
        try:
            self._tuner().fit()
        except BaseException as error:
            self._error = error
        finally:
            self._searcher.asked.set()

    def _tuner(self) -> tune.Tuner:
        job = self._job
        searcher = self._searcher
        trial = LightTrial.for_job(job)
        return tune.Tuner(
            tune.with_resources(trial, _on_this_host()),
            param_space=param_space(job.space),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                max_concurrent_trials=_MOST_AT_ONCE,
                reuse_actors=True,
                trial_name_creator=_trial_name,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name=self._folder.name,
                storage_path=str(self._folder.parent),
                callbacks=[JsonLoggerCallback()],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        )

    def check_running(self) -> None:
        if self._thread is not None and not self._thread.is_alive():
            cause = (
                self._error or f"its trials keep failing; see error.txt in their folders in {self._folder}"
            )
            raise AutotuneError(
                f"Ray Tune stopped: {cause}\nThe runs so far are stored; --runner ray goes on without Tune"
            )

    def end(self) -> None:
        """Ends the experiment, and returns once Tune has written its folder."""
        if self._thread is None:
            return
        self._searcher.proposals.put(None)
        try:
            self._thread.join(_END_SECONDS)
        finally:
            if self._thread.is_alive():
                ray_hooks.forbid_starting_ray(self._thread)
        if self._thread.is_alive() or self._error:
            self._note(f"Ray Tune did not finish writing {self._folder}; the runs themselves are stored")
