"""The cluster's nodes, the kind of machine that each is, and which of them can run a job."""

import json
import logging
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from autotune import __version__
from autotune.cluster import ray_hooks
from autotune.cluster.demand import asking_for, can_grow_for
from autotune.cluster.head import HeadWatch
from autotune.core.errors import InputError, unknown_name
from autotune.core.job import Machine
from autotune.core.trial import Resources
from autotune.jobs.jobs import RunnableJob
from autotune.jobs.resources import objection, shortfall
from autotune.measure.machine import this_machine

_PROBE_SECONDS = 120.0
# A cloud's GPU node boots and pulls its image in five to ten minutes.
GROW_SECONDS = 900.0
_KEY = f"machine/{__version__}/"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Node:
    id: str
    address: str
    hostname: str
    # What Ray lets us reserve, which may be more than the cores that the node has.
    cpus: int
    machine: Machine

    @property
    def name(self) -> str:
        return f"{self.hostname}/{self.id[:6]}"


def pinned_to(node_id: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node_id, soft=False)


@ray.remote(num_cpus=0, max_retries=0)
def _probe(resources: dict[str, float]) -> Machine:
    declared = {
        name: int(resources.get(key, 0)) for name, key in (("gpus", "GPU"), ("neuron_cores", "neuron_cores"))
    }
    if sys.platform == "darwin":
        # Ray counts Apple's graphics, which run no CUDA.
        declared["gpus"] = 0
    return this_machine(cores=int(resources["CPU"]), **declared)


class Roster:
    """Follows nodes as they join and leave."""

    def __init__(self) -> None:
        self._probes: dict[str, Any] = {}
        self._known: dict[str, Node] = {}
        # Why a node cannot be used, by host name.
        self.unusable: dict[str, str] = {}

    def nodes(self, *, wait: bool = False) -> list[Node]:
        """The live nodes that have CPUs. Without `wait`, one that just joined shows in a later call."""
        alive = {
            node["NodeID"]: node
            for node in ray.nodes()
            if node["Alive"] and node["Resources"].get("CPU", 0) >= 1
        }
        for node_id, node in alive.items():
            if node_id in self._known or node_id in self._probes:
                continue
            # A probe starts a process on the node, so its answer is kept for every later driver.
            if shared := ray_hooks.shared_value(_KEY + node_id):
                self._add(node, Machine(**json.loads(shared)))
            else:
                there = _probe.options(scheduling_strategy=pinned_to(node_id))
                self._probes[node_id] = there.remote(node["Resources"])
        pending = {
            probe: alive[key] for key, probe in self._probes.items() if key in alive.keys() - self._known
        }
        if pending:
            for probe in ray.wait(list(pending), num_returns=len(pending), timeout=_PROBE_SECONDS * wait)[0]:
                self._take(probe, pending[probe])
        return [self._known[node_id] for node_id in alive if node_id in self._known]

    def _take(self, probe: Any, node: dict[str, Any]) -> None:
        try:
            machine = ray.get(probe)
        except ray.exceptions.RayError as error:
            cause = (
                "autotune is not installed there" if "No module named" in str(error) else "it does not answer"
            )
            self.unusable[node["NodeManagerHostname"]] = cause
            return
        ray_hooks.share_value(_KEY + node["NodeID"], json.dumps(machine.to_json()).encode())
        self._add(node, machine)

    def _add(self, node: dict[str, Any], machine: Machine) -> None:
        details = node["NodeManagerAddress"], node["NodeManagerHostname"], int(node["Resources"]["CPU"])
        self._known[node["NodeID"]] = Node(node["NodeID"], *details, machine)


def by_kind(nodes: Iterable[Node]) -> dict[str, list[Node]]:
    """Groups nodes by their kind of machine. In each group, the one that offers most devices is first."""
    kinds: dict[str, list[Node]] = {}
    for node in sorted(nodes, key=lambda node: (-node.machine.gpus, -node.machine.neuron_cores)):
        kinds.setdefault(node.machine.name, []).append(node)
    return kinds


def _jobs_by_kind(
    job_on: Callable[[Machine, int], RunnableJob], roster: Roster, name: str | None
) -> list[RunnableJob]:
    kinds = by_kind(roster.nodes(wait=True))
    if name in kinds:
        kinds = {name: kinds[name]}
    elif name is not None and len(kinds) > 1:
        raise unknown_name("machine", name, kinds)
    return [job_on(nodes[0].machine, len(nodes)) for nodes in kinds.values()]


def _offers(job: RunnableJob, need: Resources) -> bool:
    """Whether its nodes have what Ray counts, so that more of them would not help."""
    return shortfall(replace(need, memory_gb=0, fp64=False), job.machine, job.nodes) is None


def choose_kind(
    job_on: Callable[[Machine, int], RunnableJob],
    roster: Roster,
    name: str | None,
    note: Callable[[str], None] = log.warning,
) -> RunnableJob:
    """The job on the nodes of one kind, within which times compare.

    Refuses a misfit, for which Ray would wait for ever, unless the cluster may grow to fit it.
    """
    jobs = _jobs_by_kind(job_on, roster, name)
    if all(map(objection, jobs)) and not roster.unusable:
        job = jobs[0] if jobs else job_on(this_machine(), 1)
        need = job.workload.resources(job.declared.default, job.job.inputs, job.machine)
        # Only the newer autoscaler tells its groups, so a cluster with no worker at all is asked anyway.
        if not jobs or (can_grow_for(need) and not any(_offers(job, need) for job in jobs)):
            note(f"no node can run it yet; asking the cluster to grow, for up to {GROW_SECONDS / 60:g} min")
            head = HeadWatch()
            give_up = time.monotonic() + GROW_SECONDS
            with asking_for(need):
                while all(map(objection, jobs)) and not roster.unusable and time.monotonic() < give_up:
                    time.sleep(1)
                    head.check()
                    jobs = _jobs_by_kind(job_on, roster, name)
    objections = {job.machine.name: objection(job) for job in jobs}
    able = [job for job in jobs if objections[job.machine.name] is None]
    if not able:
        reasons = "; ".join(f"{kind}: {reason}" for kind, reason in (objections | roster.unusable).items())
        what = jobs[0].job.workload if jobs else "the job"
        raise InputError(f"no node can run {what}. {reasons or 'The cluster has no node with a CPU'}")

    def breadth(job: RunnableJob) -> tuple[float, int, int]:
        listed = job.space.listed
        return job.space.grid_size if listed is None else len(listed), job.nodes, job.machine.cores

    return max(able, key=breadth) if len(able) > 1 else able[0]
