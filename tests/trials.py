"""Runs one trial of a spec on real processes, with no session."""

from dataclasses import replace

from autotune.core.job import Machine
from autotune.workloads.trials import Place, make_trial
from autotune.workloads.workload import Workload

MACHINE = Machine("box", 1)


def workload_in(folder, **keys):
    return Workload.from_table({"name": "job", "knobs": {"mode": ["plain"]}, **keys}, folder, "job.toml")


def run_trial(keeper, workload, config=None, **changes):
    config = config or workload.space(workload.default_inputs, MACHINE).default
    trial = make_trial(workload, config, workload.default_inputs, Place(MACHINE, keeper.work))
    return keeper.run(replace(trial, **{"allowance": 0.2, **changes}))
