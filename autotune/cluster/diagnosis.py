"""Diagnoses every node of a cluster at once."""

import ray

from autotune.cluster.actor import held
from autotune.cluster.node_environment import restore_node_environment
from autotune.cluster.nodes import Node, pinned_to
from autotune.core.job import Machine
from autotune.runners.diagnosis import Diagnosis, diagnose_node

_SECONDS = 45.0


@ray.remote(max_retries=0, max_calls=1)
def _diagnose(machine: Machine) -> list[Diagnosis]:
    restore_node_environment()
    return diagnose_node(machine, held("GPU"), held("neuron_cores"))


def diagnose_nodes(nodes: list[Node]) -> dict[Node, list[Diagnosis]]:
    """Runs the checks on each node, in a task that holds the whole node as a sweep's trial would."""
    tasks = {
        node: _diagnose.options(
            scheduling_strategy=pinned_to(node.id),
            num_cpus=node.cpus,
            num_gpus=node.machine.gpus,
            resources={"neuron_cores": node.machine.neuron_cores} if node.machine.neuron_cores else {},
        ).remote(node.machine)
        for node in nodes
    }
    ray.wait(list(tasks.values()), num_returns=len(tasks), timeout=_SECONDS)
    return {node: _answer(task) for node, task in tasks.items()}


def _answer(task: "ray.ObjectRef[list[Diagnosis]]") -> list[Diagnosis]:
    try:
        return ray.get(task, timeout=0)
    except ray.exceptions.GetTimeoutError:
        ray.cancel(task, force=True)
        return [
            Diagnosis(
                "node",
                "warning",
                f"no answer in {_SECONDS:g} s",
                "other work may hold it; ask again when it is idle",
            )
        ]
    except ray.exceptions.RayError as error:
        cause = str(getattr(error, "cause", error)).strip().rpartition("\n")[2]
        return [Diagnosis("node", "problem", cause, "see that it has the same autotune, Python and Ray")]
