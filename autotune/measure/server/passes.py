"""One pass of a load over a running server: the built-in load, or the user's own tool."""

import contextlib
import os
import random
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from autotune.core.run import Status
from autotune.core.trial import Command, Outcome, Server, Trial, TrialFailed
from autotune.measure import logs
from autotune.measure.energy import meter_for
from autotune.measure.failures import failure_of_exit
from autotune.measure.metrics import OutputFiles, check_possible, read_metrics
from autotune.measure.power import PowerMeter
from autotune.measure.process import processes
from autotune.measure.progress import ProgressReader
from autotune.measure.server.bottleneck import busy_seconds, own_load_doubts, tool_doubts
from autotune.measure.server.server_process import ServerProcess
from autotune.measure.usage import reaped_cpu_seconds

_POLL_SECONDS = 0.05


def read_output(trial: Trial, command: Command, log: Path, files: OutputFiles) -> Outcome:
    with logs.patterns_limited(trial.own_timeout):
        printed = read_metrics(command, log, Path(trial.folder), files)
    check_possible(printed, trial, log)
    return printed


def run_own_load(trial: Trial, server: Server, running: ServerProcess) -> list[Outcome]:
    # Imported here, since each trial is a new process and a database's load needs no HTTP client.
    from autotune.measure.server import load

    model = server.load["model"] or running.model_name()
    load.warm_up(server, model, running.check_alive)
    passes = []
    for _ in range(trial.repeats or 1):
        own_cpu = busy_seconds()
        servers_cpu = running.tree.cpu_seconds()
        with meter_for(trial) as meter:
            replies, seconds = load.apply_load(server, model, running.check_alive)
        telemetry = {"client_busy": (busy_seconds() - own_cpu) / seconds}
        if server.load["rate"] and load.falls_behind(replies):
            telemetry["falls_behind"] = 1.0
        metrics = load.load_metrics(replies, seconds)
        metrics["cpu_seconds"] = running.tree.cpu_seconds() - servers_cpu
        if server.load["slo"]:
            metrics["goodput"] = load.goodput(replies, seconds, server.load)
        doubts = own_load_doubts(telemetry["client_busy"], seconds)
        passes.append(replace(_metered(metrics, meter), telemetry=telemetry, doubts=doubts))
    return passes


def drain(server: Server, running: ServerProcess) -> None:
    """Waits for one request, which queues behind whatever a load that was broken off has left."""
    from autotune.measure.server import load

    one_request = replace(server, load=server.load | {"warmup": 1})
    load.warm_up(one_request, server.load["model"] or running.model_name(), running.check_alive)


def tool_log(trial: Trial) -> Path:
    return logs.log_path(trial.scratch).with_name("load.log")


def run_tool(trial: Trial, server: Server, command: Command, running: ServerProcess) -> Outcome:
    log = tool_log(trial)
    folder = Path(trial.folder)
    tool = server.load["tool"]
    if tool:
        from autotune.measure.server import load_tools
    results = tool and load_tools.result_pattern(tool, server.load["results"], trial.scratch)
    files = OutputFiles(folder, [results, *(rule.file for rule in command.metrics.values())])
    seed = str(random.SystemRandom().randrange(1, 2**31))
    argv = tuple(word.replace("{seed}", seed) for word in command.argv)
    progress = ProgressReader(command.progress, trial.pace, log)
    servers_cpu = running.tree.cpu_seconds()
    tools_cpu = reaped_cpu_seconds()
    started_at = time.perf_counter()
    try:
        with meter_for(trial) as meter:
            code = _wait_for_tool(argv, log, running, progress)
        metrics = {"seconds": time.perf_counter() - started_at}
        metrics["cpu_seconds"] = running.tree.cpu_seconds() - servers_cpu
        seconds = metrics["seconds"]
        busy = (reaped_cpu_seconds() - tools_cpu) / seconds
        doubts = tool_doubts(busy, metrics["cpu_seconds"] / seconds, seconds, len(trial.cores))
        if code:
            ended = failure_of_exit(code, logs.tail(log)).outcome
            raise TrialFailed(Status.CRASHED, f"the load command failed: {ended.reason}")
        if tool:
            metrics |= load_tools.read_results(tool, files.newest(results), server.load["max_failed_share"])
        printed = read_output(trial, command, log, files)
        outcome = _metered(metrics | printed.metrics, meter)
        telemetry = {"client_busy": busy}
        return progress.added_to(replace(outcome, units=printed.units, telemetry=telemetry, doubts=doubts))
    except TrialFailed as failure:
        failure.outcome = replace(failure.outcome, output=logs.tail(log))
        raise


def _wait_for_tool(argv: tuple[str, ...], log: Path, running: ServerProcess, progress: ProgressReader) -> int:
    exempt = ",".join(
        filter(None, ["127.0.0.1,localhost", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")])
    )
    try:
        tool = processes.start(argv, log, {**os.environ, "no_proxy": exempt, "NO_PROXY": exempt})
    except OSError as error:
        raise TrialFailed(Status.CRASHED, f"cannot start {argv[0]}: {error.strerror}") from None
    while True:
        running.check_alive()
        if pruned := progress.failure():
            raise pruned
        with contextlib.suppress(subprocess.TimeoutExpired):
            return tool.wait(_POLL_SECONDS)


def _metered(metrics: dict[str, float], meter: PowerMeter) -> Outcome:
    metrics = meter.metrics() | metrics
    if "joules" in metrics and metrics.get("total_output_tokens"):
        metrics.setdefault("joules_per_token", metrics["joules"] / metrics["total_output_tokens"])
    return Outcome(metrics=metrics, samples=(metrics["seconds"],), power_trace=meter.trace)
