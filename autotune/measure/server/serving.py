"""Measures a server: starts it, waits until it is healthy, warms it up, loads it and stops it."""

import contextlib
import os
import random
import resource
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.run import Status
from autotune.core.trial import Command, Outcome, Server, Trial, TrialFailed
from autotune.measure import logs, repeats
from autotune.measure.command import with_result
from autotune.measure.energy import meter_for
from autotune.measure.failures import failure_of_exit
from autotune.measure.metrics import OutputFiles, check_possible, read_metrics
from autotune.measure.power import PowerMeter
from autotune.measure.process import processes
from autotune.measure.progress import ProgressReader
from autotune.measure.server.server_process import ServerProcess
from autotune.measure.usage import TreeMeter

_POLL_SECONDS = 0.05
_SPARE_FILES = 1024
_TOO_BRIEF = Doubt(
    DoubtKind.METRIC_MISSING, "energy is measured only over a load of a second or more; make the load longer"
)


def measure_server(trial: Trial) -> Outcome:
    server = trial.program
    assert isinstance(server, Server)
    _allow_connections(server)
    log = logs.log_path(trial.scratch)
    rules: Command = server.load_command or server.settings["output_rules"]
    patterns = [*(rule.file for rule in rules.metrics.values()), trial.check.file if trial.check else None]
    files = OutputFiles(Path(trial.folder), patterns)
    running = ServerProcess(server, log, TreeMeter(closely=trial.needs_memory))
    try:
        startup_seconds = running.wait_until_healthy()
        if server.load_command:
            passes = [_run_tool(trial, server, rules, running) for _ in range(trial.repeats or 1)]
        else:
            passes = _run_load(trial, server, running)
        running.check_healthy()
        running.tree.read(now=True)
        outcome = _merged(passes)
        own = Outcome() if server.load_command else _read_metrics(trial, rules, log, files)
        printed = _tool_log(trial) if server.load_command else log
        outcome = with_result(outcome, trial, printed, files)
    except TrialFailed as failure:
        raise running.explained(failure) from None
    finally:
        running.stop()
    metrics = {**outcome.metrics, "startup_seconds": startup_seconds, **own.metrics}
    if "peak_memory_gb" not in metrics:
        metrics["peak_memory_gb"] = running.tree.peak_gb
        outcome = replace(outcome, telemetry=outcome.telemetry | running.tree.telemetry)
    doubts = (*outcome.doubts, *([_TOO_BRIEF] if trial.needs_energy and "joules" not in metrics else []))
    return replace(outcome, metrics=metrics, units=outcome.units | own.units, doubts=doubts)


def _read_metrics(trial: Trial, command: Command, log: Path, files: OutputFiles) -> Outcome:
    with logs.patterns_limited(trial.own_timeout):
        printed = read_metrics(command, log, Path(trial.folder), files)
    check_possible(printed, trial, log)
    return printed


def _allow_connections(server: Server) -> None:
    """Each request in flight is an open file, here and in the server, and the usual limit is 1,024."""
    needed = (server.load["concurrency"] or server.load["requests"] or 0) + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < needed:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(needed, hard) if hard > 0 else needed, hard))


def _run_load(trial: Trial, server: Server, running: ServerProcess) -> list[Outcome]:
    # Imported here, since each trial is a new process and a database's load needs no HTTP client.
    from autotune.measure.server import load

    model, passes = server.load["model"] or running.model_name(), []
    load.warm_up(server, model, running.check_alive)
    for _ in range(trial.repeats or 1):
        cpu_seconds, servers_cpu = time.process_time(), running.tree.cpu_seconds()
        with meter_for(trial) as meter:
            replies, seconds = load.apply_load(server, model, running.check_alive)
        telemetry = {"client_busy": (time.process_time() - cpu_seconds) / seconds}
        metrics = load.load_metrics(replies, seconds) | {
            "cpu_seconds": running.tree.cpu_seconds() - servers_cpu
        }
        passes.append(replace(_metered(metrics, meter), telemetry=telemetry))
    return passes


def _tool_log(trial: Trial) -> Path:
    return logs.log_path(trial.scratch).with_name("load.log")


def _run_tool(trial: Trial, server: Server, command: Command, running: ServerProcess) -> Outcome:
    log, folder, tool = _tool_log(trial), Path(trial.folder), server.load["tool"]
    if tool:
        from autotune.measure.server import load_tools
    results = tool and load_tools.result_pattern(tool, server.load["results"], trial.scratch)
    files = OutputFiles(folder, [results, *(rule.file for rule in command.metrics.values())])
    seed = str(random.SystemRandom().randrange(1, 2**31))
    argv = tuple(word.replace("{seed}", seed) for word in command.argv)
    progress, servers_cpu = ProgressReader(command.progress, trial.pace, log), running.tree.cpu_seconds()
    started_at = time.perf_counter()
    try:
        with meter_for(trial) as meter:
            code = _wait_for_tool(argv, log, running, progress)
        metrics = {"seconds": time.perf_counter() - started_at}
        metrics["cpu_seconds"] = running.tree.cpu_seconds() - servers_cpu
        if code:
            ended = failure_of_exit(code, logs.tail(log)).outcome
            raise TrialFailed(Status.CRASHED, f"the load command failed: {ended.reason}")
        if tool:
            metrics |= load_tools.read_results(tool, files.newest(results), server.load["max_failed_share"])
        printed = _read_metrics(trial, command, log, files)
        return progress.added_to(replace(_metered(metrics | printed.metrics, meter), units=printed.units))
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


def _merged(passes: list[Outcome]) -> Outcome:
    outcome = repeats.merged(passes)
    noise = {"noise": repeats.noise(outcome.samples)} if len(passes) > 1 else {}
    return replace(outcome, telemetry=outcome.telemetry | noise)
