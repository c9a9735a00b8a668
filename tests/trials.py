"""Runs one trial of a spec on real processes, with no session."""

from dataclasses import replace

from autotune.core.job import Machine
from autotune.workloads.trials import Place, make_trial
from autotune.workloads.workload import Workload

MACHINE = Machine("box", 1)
TRAINING_SPEC = """
run = "{python} -S train.py {rate}"
repeats = 1
knobs.rate = [1000, 21, 1500]
objective.maximize = "samples_per_second"
progress = { regex = 'step \\d+: (\\S+) samples/s', metric = "samples_per_second" }
"""
# The slow one would take ten minutes. A progress bar ends no line, and Python buffers it.
TRAINING = """
import sys, time
rate = int(sys.argv[1])
print("step 0: ? samples/s", end="")
for step in range(20):
    time.sleep(0 if rate > 21 else 0.15 if step < 8 else 50)
    print(f"\\rstep {step}: {rate if step else 5} samples/s", end="")
"""


def workload_in(folder, **keys):
    return Workload.from_table({"name": "job", "knobs": {"mode": ["plain"]}, **keys}, folder, "job.toml")


def run_trial(keeper, workload, config=None, **changes):
    config = config or workload.space(workload.default_inputs, MACHINE).default
    trial = make_trial(workload, config, workload.default_inputs, Place(MACHINE, keeper.work))
    return keeper.run(replace(trial, **{"allowance": 0.2, **changes}))
