"""The Ray actor that holds a share of one node, and runs one job's trials on it."""

from pathlib import Path

import ray

from autotune.session.executor import Assignment, Executor


def held(resource: str) -> tuple[str, ...]:
    """In order, since Neuron cores must be, and so that a smaller trial always gets the same devices."""
    ids = map(str, ray.get_runtime_context().get_accelerator_ids().get(resource, ()))
    return tuple(sorted(ids, key=lambda device: (len(device), device)))


class TrialActor(Executor):
    def take_on(self, assignment: Assignment) -> Path:
        return self.prepare(assignment, held("GPU"), held("neuron_cores"))
