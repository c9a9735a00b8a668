"""A job as a Ray Tune Trainable, for anyone's Tune script."""

import os
import pickle
import tempfile
import uuid
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray
from ray import tune

from autotune.cluster import ray_hooks
from autotune.cluster.actor import held
from autotune.cluster.node_environment import restore_node_environment
from autotune.cluster.nodes import Roster, by_kind, choose_kind
from autotune.cluster.slot import Share
from autotune.cluster.trial_results import as_result, check_limits_stand_alone
from autotune.core.case import Case
from autotune.core.errors import AutotuneError, InputError, unknown_name
from autotune.core.job import Machine
from autotune.core.run import Run, Status
from autotune.core.values import Config, Inputs
from autotune.jobs.jobs import RunnableJob, job_on
from autotune.jobs.names import find_workload
from autotune.jobs.resources import layout_of
from autotune.measure.accelerators import showing
from autotune.runners.local import LocalRunner
from autotune.runners.watcher import Watcher
from autotune.session.measuring import Measuring
from autotune.store.memory import MemoryLog
from autotune.store.store import Store
from autotune.workloads.catalog import Target
from autotune.workloads.sources import Parcel


def trainable(target: Target, inputs: Mapping[str, Any] | None = None) -> type[tune.Trainable]:
    """A spec file, workload or registered function for `tune.Tuner`, measured as a sweep measures it.

    Each trial reserves what the job needs, and reports its metrics with a `status` and a `reason`. The
    metrics of a trial that failed, or broke a limit of the spec's objective, are NaN.
    """
    workload = find_workload(target, Store(), trusted=True)
    check_limits_stand_alone(workload.objective, "autotune.trainable")
    attributes = {
        "parcel": Parcel.of(workload),
        "inputs": workload.resolve_inputs(inputs),
        "log_key": f"trainable/{uuid.uuid4().hex}",
    }
    return type(workload.name.replace("/", "_"), (_JobTrainable,), attributes)


class _JobTrainable(tune.Trainable):
    parcel: Parcel
    inputs: Inputs
    # Where the trials' processes share the reference result, so that only the first pays for it.
    log_key: str

    @classmethod
    def _job_on(cls, machine: Machine, nodes: int = 1) -> RunnableJob:
        # A Tune trial has one node, however many the cluster has.
        return job_on(cls.parcel.workload, cls.inputs, machine, Store(), machine.name, nodes=1)

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        """Raises InputError for a job that fits no node, for which Tune would wait for ever."""
        roster = Roster()
        job = choose_kind(cls._job_on, roster, None)
        for name in config.keys() - job.declared.knobs.keys():
            raise unknown_name("knob", name, job.declared.knobs)
        kinds = by_kind(roster.nodes())
        nodes = kinds[job.machine.name]
        bundle = Share.of(nodes, layout_of(job, pack=False, lease=False)).bundle
        if len(kinds) > 1:
            # Times compare only within one kind of machine, and Tune can be held to a node but not to a kind.
            bundle[f"node:{nodes[0].address}"] = 0.001
        return tune.PlacementGroupFactory([bundle])

    def setup(self, config: dict[str, Any]) -> None:
        self._resources = ExitStack()
        restore_node_environment()
        os.environ.update(showing(held("GPU") or None, held("neuron_cores") or None))
        here = ray.get_runtime_context().get_node_id()
        job = self._job_on(next(node for node in Roster().nodes(wait=True) if node.id == here).machine)
        folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory(prefix="autotune-")))
        self._job = replace(job, workload=self.parcel.unpack(folder))
        shared = ray_hooks.shared_value(self.log_key)
        self._log: MemoryLog = pickle.loads(shared) if shared else MemoryLog()
        self._is_shared = shared is not None
        runner = self._resources.enter_context(LocalRunner(self._job))
        self._measuring = Measuring([self._job], runner, self._log, Watcher(), list(self._log.runs))

    def step(self) -> dict[str, Any]:
        job = self._job
        try:
            config = job.space.complete(job.space.without_inactive(self.config))
        except InputError as error:
            # Other searchers know nothing of the spec's constraints and conditions.
            run = Run(job.job, self.config, Status.UNSUPPORTED, reason=str(error))
        else:
            run = self._measure(config)
        return as_result(run, job.objective, job.workload.metric_names)

    def _measure(self, config: Config) -> Run:
        measuring = self._measuring
        state = measuring.first
        had_reference = not state.reference.needed
        if not measuring.establish_reference(state):
            reason = next((result.reason for result in state.observations if result.reason), "")
            raise AutotuneError(f"no result can be verified, since the default gives none: {reason}")
        # The default has just run for the reference, and need not run again.
        result = None if had_reference else state.observations.of(config)
        if result and result.worked:
            run = result.worked[0]
        else:
            run = measuring.measure(Case(state.inputs, config), allowance=1.0)
        if run.ok and not self._is_shared:
            ray_hooks.share_value(self.log_key, pickle.dumps(self._log))
            self._is_shared = True
        return run

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def cleanup(self) -> None:
        self._resources.close()
