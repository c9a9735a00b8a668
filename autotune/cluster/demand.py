"""Asks a cluster's autoscaler for nodes."""

from collections.abc import Iterator
from contextlib import contextmanager

import ray

from autotune.cluster import ray_hooks
from autotune.core.trial import Resources


def _bundle(need: Resources) -> dict[str, float]:
    amounts = {"CPU": need.cpus or 1, "GPU": need.gpus, "neuron_cores": need.neuron_cores}
    return {name: amount for name, amount in amounts.items() if amount}


def can_grow_for(need: Resources) -> bool:
    """Whether the autoscaler has a group of nodes that would fit."""
    return any(
        most >= need.nodes and all(resources.get(name, 0) >= amount for name, amount in _bundle(need).items())
        for resources, most in ray_hooks.node_groups()
    )


@contextmanager
def asking_for(need: Resources) -> Iterator[None]:
    """Asks for nodes by a waiting placement group. `request_resources` would replace others' requests."""
    group = ray.util.placement_group([_bundle(need)] * need.nodes, "STRICT_SPREAD")
    yield
    # Not after an error, which may be the loss of the head.
    ray.util.remove_placement_group(group)
