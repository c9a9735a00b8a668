"""Builds and times a command."""

import contextlib
import os
import re
import shutil
import signal
import statistics
import time
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.run import Status
from autotune.core.trial import Check, Command, Outcome, SetupFault, Trial, TrialFailed
from autotune.core.values import format_seconds
from autotune.measure import logs, repeats, results, usage
from autotune.measure.behaviour import leftovers
from autotune.measure.behaviour.watching import RunWatch
from autotune.measure.energy import meter_for, with_energy
from autotune.measure.failures import describe_exit, failure_of_exit
from autotune.measure.metrics import OutputFiles, check_possible, read_metrics
from autotune.measure.process import processes
from autotune.measure.process.environment import padded
from autotune.measure.process.polling import polling
from autotune.measure.process.stragglers import end_stragglers
from autotune.measure.process.watchdog import Watchdog
from autotune.measure.progress import WAIT_SECONDS, ProgressReader

_MOST_REPEATS = 10
# A first run that is this much slower than every later one met cold caches.
_COLD = 1.05
_MOST_VERIFIED_MATCHES = 100_000


@dataclass(frozen=True)
class _Exit:
    code: int
    seconds: float


class _Watch:
    """What is read of a timed run while it lasts."""

    def __init__(self, trial: Trial, command: Command, log: Path) -> None:
        self.tree = usage.TreeMeter(closely=trial.needs_memory)
        self.progress = ProgressReader(command.progress, trial.pace, log)
        self.pruned: TrialFailed | None = None
        self._has_pace = trial.pace is not None

    def look(self) -> float:
        wait = self.tree.read()
        if not (self._has_pace and self.tree.root):
            return wait
        if not self.pruned and (pruned := self.progress.failure()):
            self.pruned = pruned
            with contextlib.suppress(OSError):
                os.killpg(self.tree.root, signal.SIGKILL)
        return min(wait, WAIT_SECONDS)


def _run(
    argv: tuple[str, ...],
    log: Path,
    stdin: BinaryIO | None = None,
    tree: usage.TreeMeter | None = None,
) -> _Exit:
    began = time.perf_counter()
    try:
        process = processes.start(argv, log, stdin=stdin)
    except (OSError, IndexError) as error:
        log.write_text(
            f"cannot start {''.join(argv[:1])}: {getattr(error, 'strerror', 'the command is empty')}"
        )
        return _Exit(127, 0.0)
    if tree:
        tree.follow(process.pid)
    _, status, used = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if tree:
        tree.ended(used.ru_maxrss)
    return _Exit(process.returncode, seconds)


def empty_scratch(trial: Trial) -> None:
    shutil.rmtree(trial.scratch, ignore_errors=True)
    Path(trial.scratch).mkdir(parents=True, exist_ok=True)
    for name, text in trial.files.items():
        (path := Path(trial.scratch, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def prepare(trial: Trial, watchdog: Watchdog) -> float:
    """Runs the spec's `prepare`, and gives the seconds that it took."""
    if not trial.prepare:
        return 0.0
    log = logs.log_path(trial.scratch)
    watchdog.arm(
        trial.timeout, f"`prepare` did not end within the timeout of {format_seconds(trial.timeout)}"
    )
    if (ended := _run(trial.prepare, log)).code:
        output = logs.tail(log)
        raise SetupFault(f"`prepare` failed: {failure_of_exit(ended.code, output)}", output)
    return ended.seconds


def _open_stdin(command: Command) -> BinaryIO:
    try:
        return Path(command.stdin or os.devnull).open("rb")
    except OSError as error:
        raise TrialFailed(
            Status.CRASHED, f"cannot read its stdin '{command.stdin}': {error.strerror}"
        ) from None


def measure_command(trial: Trial, command: Command, watchdog: Watchdog) -> Outcome:
    runs = [_repeat(trial, command, watchdog)]
    has_reference = not results.holds_nothing(trial.expected)
    against_first = replace(trial, pace=None, expected=trial.expected if has_reference else runs[0].result)
    while not _enough(_counted(runs, trial), trial) or _may_leave_work_done(runs, trial):
        try:
            runs.append(_repeat(against_first, command, watchdog))
        except TrialFailed as failure:
            outcome = _on_repeating(failure, trial, has_reference).outcome
            may_be_chance = outcome.status == Status.CRASHED and not (outcome.setup_fault or outcome.doubts)
            failure.outcome = replace(outcome, worked=_summed_up(runs, trial) if may_be_chance else None)
            raise failure from None
    outcome = _summed_up(runs, trial)
    if trial.needs_energy and "mean_watts" not in outcome.metrics:
        metered = with_energy(outcome, trial, lambda: _repeat(against_first, command, watchdog).samples[0])
        # What the command prints itself stands.
        return replace(metered, metrics=metered.metrics | outcome.metrics)
    return outcome


def _summed_up(runs: list[Outcome], trial: Trial) -> Outcome:
    done = _counted(runs, trial)
    cores_busy = statistics.median(outcome.telemetry["cores_busy"] for outcome in done)
    outcome = repeats.merged(done)
    telemetry = repeats.timing_telemetry(outcome.samples, cores_busy, len(trial.cores) or os.cpu_count() or 1)
    telemetry["peak_memory_gb"] = max(outcome.telemetry["peak_memory_gb"] for outcome in done)
    if "rough_memory" in outcome.telemetry:
        telemetry["rough_memory"] = 1.0
    if len(runs) > 1:
        telemetry["cold_seconds"] = max(0.0, runs[0].samples[0] - statistics.median(outcome.samples))
    behaviours = tuple(behaviour for run in runs for behaviour in run.behaviours)
    return replace(outcome, telemetry=telemetry, behaviours=behaviours)


def _may_leave_work_done(runs: list[Outcome], trial: Trial) -> bool:
    """Whether a slow command needs a second run, to show that the files of its first do not spare it work."""
    if len(runs) > 1 or not trial.is_first or trial.repeats or trial.prepare or not trial.allowance:
        return False
    written = (name for behaviour in runs[0].behaviours for name in behaviour.files)
    return any(not name.startswith("{trial_dir}") for name in written)


def _counted(runs: list[Outcome], trial: Trial) -> list[Outcome]:
    """The repeats that count as samples: all of them, unless the first shows that it was a warm-up."""
    first, *later = (run.samples[0] for run in runs)
    was_cold = later and not trial.repeats and first > _COLD * max(later)
    return runs[1:] if was_cold else runs


def _enough(runs: list[Outcome], trial: Trial) -> bool:
    untimed = sum(run.telemetry["prepare_seconds"] for run in runs)
    return repeats.enough([run.samples[0] for run in runs], trial, most=_MOST_REPEATS, untimed=untimed)


def _on_repeating(failure: TrialFailed, trial: Trial, has_reference: bool) -> TrialFailed:
    """Explains the failure of a repeat, whose command worked a moment ago."""
    outcome = failure.outcome
    if not has_reference and outcome.status == Status.WRONG_RESULT:
        failure.outcome = replace(outcome, reason=f"its result changes from run to run: {outcome.reason}")
    # It may trip over a file that its first run made, or miss one that its first run used up.
    if re.search("exists|No such file", outcome.reason) and not outcome.setup_fault and trial.compares:
        evidence = f"a first run worked, and its repeat failed ({outcome.reason})"
        doubt = leftovers.refusal(evidence, can_be_timed=False)
        failure.outcome = replace(failure.outcome, doubts=(doubt,))
    return failure


def _repeat(trial: Trial, command: Command, watchdog: Watchdog) -> Outcome:
    log = logs.log_path(trial.scratch)
    folder = Path(trial.folder)
    check = trial.check
    empty_scratch(trial)
    prepare_seconds = prepare(trial, watchdog)
    files = OutputFiles(
        folder, [*(rule.file for rule in command.metrics.values()), check.file if check else None]
    )
    run_watch = RunWatch(trial, command) if trial.compares else None
    watchdog.arm(*repeats.time_limit(trial))
    watch = _Watch(trial, command, log)
    cpu_before = usage.reaped_cpu_seconds()
    with _open_stdin(command) as stdin, padded(), polling(watch.look), meter_for(trial) as meter:
        ended = _run(command.argv, log, stdin=stdin, tree=watch.tree)
    # Twice the limit on patterns, so that an endless one is named first.
    watchdog.arm(2 * trial.own_timeout, "reading its output took longer than the timeout")
    if watch.pruned:
        raise watch.pruned
    if ended.code not in command.ok_exit or not ended.seconds:
        raise failure_of_exit(ended.code, logs.tail(log))
    stragglers = end_stragglers()
    ended = replace(ended, seconds=ended.seconds + stragglers.seconds)
    used = {"cpu_seconds": usage.reaped_cpu_seconds() - cpu_before, "peak_memory_gb": watch.tree.peak_gb}
    with logs.patterns_limited(trial.own_timeout):
        printed = read_metrics(command, log, folder, files)
    check_possible(printed, trial, log)
    outcome = Outcome(
        metrics={"seconds": ended.seconds, **meter.metrics(), **used, **printed.metrics},
        units=printed.units,
        samples=(ended.seconds,),
        telemetry={
            "cores_busy": used["cpu_seconds"] / ended.seconds,
            "peak_memory_gb": used["peak_memory_gb"],
            "prepare_seconds": prepare_seconds,
            **({} if "peak_memory_gb" in printed.metrics else watch.tree.telemetry),
        },
        behaviours=(run_watch.behaviour(ended.seconds, stragglers, log),) if run_watch else (),
        power_trace=tuple(meter.trace),
    )
    watchdog.arm(trial.own_timeout + 1, "verifying its output took longer than the timeout")
    return with_result(watch.progress.added_to(outcome), trial, log, files)


def with_result(outcome: Outcome, trial: Trial, log: Path, files: OutputFiles) -> Outcome:
    """Adds the summary of what the run computed; raises TrialFailed when it is not the expected one."""
    if (check := trial.check) is None:
        return outcome
    source = files.newest(check.file) if check.file else log
    if check.command:
        source = log.with_name("verify.log")
        if (ended := _run(check.command, source)).code:
            if not ended.seconds:
                raise SetupFault(f"the verify command: {logs.tail(source)}")
            reason = f"the verify command failed: {describe_exit(ended.code)}"
            raise TrialFailed(Status.WRONG_RESULT, reason, logs.tail(source))
    if check.regex:
        with logs.patterns_limited(trial.own_timeout):
            found = list(islice(logs.matches(check.regex, source), _MOST_VERIFIED_MATCHES))
        if not found:
            raise TrialFailed(
                Status.WRONG_RESULT, f"verify.regex {check.regex!r} matches nothing", logs.tail(source)
            )
        text = "\n".join(" ".join(match.groups("") or [match[0]]) for match in found)
        summary = results.summarise_text(text, like=trial.expected)
    else:
        summary = results.summarise_file(source, like=trial.expected)
    result = results.verified(summary, trial, logs.tail(log))
    return replace(outcome, result=result, doubts=outcome.doubts + (() if result else (_unverified(check),)))


def _unverified(check: Check) -> Doubt:
    if check.regex:
        cause = "verify.regex captures no text, or only NaN. Put its group around the result"
    elif check.command:
        cause = (
            "the verify command printed nothing, or only NaN, so only its exit status was checked. "
            "Make it print what it read, such as a checksum"
        )
    else:
        cause = "verify.file is empty, or holds only NaN. Name the file that the result is written to"
    return Doubt(DoubtKind.NOTHING_VERIFIED, f"no output was verified: {cause}")
