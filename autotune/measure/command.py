"""Builds and times a command."""

import os
import shutil
import statistics
import time
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from autotune.core.run import Status
from autotune.core.trial import Build, Check, Command, Outcome, SetupFault, Trial, TrialFailed
from autotune.core.values import format_seconds
from autotune.measure import logs, repeats, results
from autotune.measure.failures import describe_exit, failure_of_exit
from autotune.measure.metrics import OutputFiles, read_metrics
from autotune.measure.power import PowerMeter
from autotune.measure.process import processes
from autotune.measure.process.watchdog import Watchdog

_MOST_REPEATS = 10
_MOST_VERIFIED_MATCHES = 100_000


@dataclass(frozen=True)
class _Exit:
    code: int
    seconds: float
    cpu_seconds: float
    peak_memory_gb: float


def _run(
    argv: tuple[str, ...], log: Path, env: dict[str, str] | None = None, stdin: BinaryIO | None = None
) -> _Exit:
    began = time.perf_counter()
    try:
        process = processes.start(argv, log, env, stdin)
    except (OSError, IndexError) as error:
        log.write_text(
            f"cannot start {''.join(argv[:1])}: {getattr(error, 'strerror', 'the command is empty')}"
        )
        return _Exit(127, 0.0, 0.0, 0.0)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    return _Exit(
        process.returncode,
        seconds,
        usage.ru_utime + usage.ru_stime,
        processes.peak_memory_gb(usage.ru_maxrss),
    )


def ensure_built(build: Build, trial: Trial, watchdog: Watchdog) -> None:
    stamp, log = Path(build.stamp_file), logs.log_path(trial.scratch)
    if stamp.is_file() and stamp.read_text() == build.key:
        return
    shutil.rmtree(stamp.parent, ignore_errors=True)
    stamp.parent.mkdir(parents=True)
    watchdog.arm(
        trial.timeout, f"the build did not end within the timeout of {format_seconds(trial.timeout)}"
    )
    code = _run(build.argv, log, {**os.environ, **build.env}).code
    processes.kill_descendants()
    if code:
        output = logs.tail(log)
        errors = [line.strip() for line in output.splitlines() if "error" in line.lower()]
        reason = failure_of_exit(code, errors[0] if errors else output).outcome.reason
        raise TrialFailed(Status.BUILD_FAILED, reason, output)
    stamp.write_text(build.key)


def empty_scratch(trial: Trial) -> None:
    shutil.rmtree(trial.scratch, ignore_errors=True)
    Path(trial.scratch).mkdir(parents=True, exist_ok=True)


def prepare(trial: Trial, watchdog: Watchdog) -> None:
    if not trial.prepare:
        return
    log = logs.log_path(trial.scratch)
    watchdog.arm(
        trial.timeout, f"`prepare` did not end within the timeout of {format_seconds(trial.timeout)}"
    )
    if code := _run(trial.prepare, log).code:
        output = logs.tail(log)
        raise SetupFault(f"`prepare` failed: {failure_of_exit(code, output)}", output)


def _open_stdin(command: Command) -> BinaryIO:
    try:
        return Path(command.stdin or os.devnull).open("rb")
    except OSError as error:
        raise TrialFailed(
            Status.CRASHED, f"cannot read its stdin '{command.stdin}': {error.strerror}"
        ) from None


def measure_command(trial: Trial, command: Command, watchdog: Watchdog) -> Outcome:
    first = _repeat(trial, command, watchdog)
    # A quick first run only warms the caches; a slow one is too dear to throw away.
    is_dear = first.samples[0] >= trial.allowance or repeats.clearly_slower(first.samples, trial)
    done = [first] if is_dear or trial.repeats else []
    against_first = trial if trial.expected is not None else replace(trial, expected=first.result)
    while not repeats.enough([outcome.samples[0] for outcome in done], trial, most=_MOST_REPEATS):
        try:
            done.append(_repeat(against_first, command, watchdog))
        except TrialFailed as failure:
            if trial.expected is None and failure.outcome.status == Status.WRONG_RESULT:
                raise TrialFailed(
                    Status.WRONG_RESULT,
                    f"its result changes from run to run: {failure}",
                    failure.outcome.output,
                ) from None
            raise
    samples = tuple(outcome.samples[0] for outcome in done)
    cores_busy = statistics.median(outcome.telemetry["cores_busy"] for outcome in done)
    telemetry = repeats.timing_telemetry(samples, cores_busy, len(trial.cores) or os.cpu_count() or 1)
    telemetry["peak_memory_gb"] = max(outcome.telemetry["peak_memory_gb"] for outcome in done)
    names = [name for name in done[-1].metrics if all(name in outcome.metrics for outcome in done)]
    metrics = {name: statistics.median(outcome.metrics[name] for outcome in done) for name in names}
    return replace(done[-1], metrics=metrics, samples=samples, telemetry=telemetry)


def _repeat(trial: Trial, command: Command, watchdog: Watchdog) -> Outcome:
    log, folder, check = logs.log_path(trial.scratch), Path(trial.folder), trial.check
    empty_scratch(trial)
    prepare(trial, watchdog)
    files = OutputFiles(
        folder, [*(rule.file for rule in command.metrics.values()), check.file if check else None]
    )
    watchdog.arm(*repeats.time_limit(trial))
    with _open_stdin(command) as stdin, PowerMeter(trial.gpu_ids) as meter:
        ended = _run(command.argv, log, stdin=stdin)
    watchdog.arm(trial.timeout + 60, "reading and verifying its output took longer than the timeout")
    processes.kill_descendants()
    if ended.code not in command.ok_exit or not ended.seconds:
        raise failure_of_exit(ended.code, logs.tail(log))
    metrics = {"seconds": ended.seconds, **meter.metrics(), **read_metrics(command, log, folder, files)}
    telemetry = {"cores_busy": ended.cpu_seconds / ended.seconds, "peak_memory_gb": ended.peak_memory_gb}
    result = verified_result(trial, check, log, files) if check else None
    return Outcome(
        metrics=metrics,
        samples=(ended.seconds,),
        telemetry=telemetry,
        power_trace=tuple(meter.trace),
        result=result,
    )


def verified_result(trial: Trial, check: Check, log: Path, files: OutputFiles) -> Any:
    """The summary of what the run computed; raises TrialFailed when it is not the expected one."""
    source = files.newest(check.file) if check.file else log
    if check.command:
        source = log.with_name("verify.log")
        if code := _run(check.command, source).code:
            raise TrialFailed(
                Status.WRONG_RESULT, f"the verify command failed: {describe_exit(code)}", logs.tail(source)
            )
    if check.regex:
        found = list(islice(logs.matches(check.regex, source), _MOST_VERIFIED_MATCHES))
        if not found:
            raise TrialFailed(
                Status.WRONG_RESULT, f"verify.regex {check.regex!r} matches nothing", logs.tail(source)
            )
        result = results.summarise_text("\n".join(" ".join(match.groups("")) or match[0] for match in found))
    else:
        result = results.summarise_file(source)
    if trial.expected is not None and (problem := results.difference(result, trial.expected, check)):
        raise TrialFailed(Status.WRONG_RESULT, problem, logs.tail(log))
    return result
