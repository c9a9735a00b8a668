"""The Trainable of a sweep's Tune experiment. It holds no resources, and calls the actors that do.

Tune reuses a trial's process only for another that needs the same resources, and a new one costs seconds.
"""

import json
import uuid
from dataclasses import dataclass
from functools import cache
from typing import Any

import ray
from ray import tune

from autotune.cluster import ray_hooks
from autotune.cluster.actor import actor_name
from autotune.cluster.trial_results import as_result
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.core.trial import Outcome
from autotune.core.values import Config, key_of
from autotune.jobs.jobs import RunnableJob
from autotune.measure.units import in_units
from autotune.stats.objective import Objective


@dataclass(frozen=True)
class Ticket:
    """Names an order that waits on the first so many `actors` of a slot. Its text is the trial's name."""

    slot: str
    actors: int
    number: int

    def __str__(self) -> str:
        return f"{self.slot}-{self.actors}-{self.number}"

    @classmethod
    def parse(cls, text: str) -> "Ticket":
        slot, actors, number = text.split("-")
        return cls(slot, int(actors), int(number))


@cache
def _actor(slot: str, index: int) -> Any:
    return ray.get_actor(actor_name(slot, index))


class LightTrial(tune.Trainable):
    """Calls for the order that its name stands for, and reports the outcome. Make it with `for_job`."""

    job: Job
    objective: Objective
    metric_names: list[str]
    default: Config
    # Under this key, the trials' processes share each metric's unit and the default's metrics.
    key: str

    @classmethod
    def for_job(cls, job: RunnableJob) -> type["LightTrial"]:
        attributes = {
            "job": job.job,
            "objective": job.objective,
            "metric_names": job.workload.metric_names,
            "default": job.space.default,
            "key": f"experiment/{uuid.uuid4().hex}",
        }
        return type("trial", (cls,), attributes)

    def step(self) -> dict[str, Any]:
        ticket = Ticket.parse(self.trial_name)
        try:
            calls = [_actor(ticket.slot, index).call.remote(ticket.number) for index in range(ticket.actors)]
            outcomes = [outcome for outcome in ray.get(calls) if outcome is not None]
        except (ValueError, ray.exceptions.RayError):
            # The session hears of a lost node from the slot, and orders the trial again.
            outcomes = []
        stopped = Outcome(Status.PRUNED, reason="it was cancelled, or its node was lost or busy")
        outcome = min(outcomes, key=lambda each: each.status == Status.OK, default=stopped)
        if any(outcome.units.values()):
            units = json.loads(ray_hooks.shared_value(f"{self.key}/units") or "{}")
            outcome = in_units(outcome, units)
            ray_hooks.share_value(f"{self.key}/units", json.dumps(units).encode())
        run = Run(
            self.job,
            self.config,
            outcome.status,
            outcome.metrics,
            reason=outcome.reason,
            doubts=outcome.doubts,
        )
        return as_result(self._beside_default(run), self.objective, self.metric_names)

    def _beside_default(self, run: Run) -> Run:
        """Adds the metrics of the default's latest trial that a limit reads, as `default.bytes`."""
        if not self.objective.of_default:
            return run
        key = f"{self.key}/default"
        if run.ok and key_of(run.config) == key_of(self.default):
            ray_hooks.share_value(key, json.dumps(run.metrics).encode())
        metrics = json.loads(ray_hooks.shared_value(key) or "{}")
        return self.objective.beside(run, Run(self.job, self.default, metrics=metrics))

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True
