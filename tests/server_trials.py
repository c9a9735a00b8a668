"""Makes and runs trials of the fake LLM server."""

import json
import sys
from dataclasses import replace
from pathlib import Path

from clusters import free_port

from autotune.core.job import Machine
from autotune.workloads.trials import Place, make_trial
from autotune.workloads.workload import Workload

FAKE_SERVER = Path(__file__).with_name("fake_llm_server.py")
MACHINE = Machine("test", 2, gpus=8)


def server_workload(folder, options="", /, *, load=None, server=None, **keys):
    table = {
        "name": "fake",
        "run": [
            sys.executable,
            str(FAKE_SERVER),
            "--port",
            "{port}",
            "--record",
            "seen.jsonl",
            *options.split(),
        ],
        "knobs": {"slots": [1, 2]},
        "server": server or {},
        "load": {"concurrency": 2, "requests": 4, "output_tokens": 4} if load is None else load,
    }
    return Workload.from_table(table | keys, folder, "test")


def trial_of(workload, work, config=None, inputs=None):
    inputs = workload.resolve_inputs(inputs)
    config = workload.space(inputs, MACHINE).complete(config or {})
    return make_trial(workload, config, inputs, Place(MACHINE, work, free_port()))


def measure(runner, workload, config=None, inputs=None, **changes):
    return runner.run(replace(trial_of(workload, runner.work, config, inputs), **changes))


def requests_seen(folder):
    return [json.loads(line) for line in (folder / "seen.jsonl").read_text().splitlines()]
