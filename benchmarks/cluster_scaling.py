"""Sleeping trials on four Ray nodes on loopback, against one: python -m benchmarks.cluster_scaling"""

import os
import socket
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from autotune.api.sessions import run_session
from autotune.cluster.agent import agent
from autotune.cluster.runtime import ray_session
from autotune.session.request import Request

from .overhead import Stopwatch

_TRIALS, _NODES, _SLEEP = 48, 4, 1
_SPEC = f"run = 'sleep {_SLEEP}'\nrepeats = 1\nknobs = {{ x = {{ low = 1, high = {_TRIALS} }} }}"


def sweep_seconds(spec: Path) -> tuple[float, float]:
    """To the last run: from the request, and from the start of the first trial."""
    began, stopwatch = time.perf_counter(), Stopwatch()
    result = run_session(Request(spec, exhaustive=True, fresh=True, confirm=False), stopwatch)
    seconds = time.perf_counter() - began
    print(
        f"{len(result.runs)} trials on {len({run.node for run in result.runs})} nodes: {seconds:.1f} s",
        flush=True,
    )
    return seconds, stopwatch.times[-1] - stopwatch.times[0] + _SLEEP


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ExitStack() as stack:
        os.environ["AUTOTUNE_HOME"] = folder = stack.enter_context(tempfile.TemporaryDirectory())
        (spec := Path(folder) / "sleep.toml").write_text(_SPEC)
        address = stack.enter_context(agent(None, port=port, cpus=1)).address
        with ray_session(address):
            alone = sweep_seconds(spec)
        for _ in range(_NODES - 1):
            stack.enter_context(agent(address, cpus=1))
        with ray_session(address):
            whole, running = (one / four for one, four in zip(alone, sweep_seconds(spec), strict=True))
        print(f"speed-up {whole:.2f}x with the actors' start, {running:.2f}x from the first trial")


if __name__ == "__main__":
    main()
