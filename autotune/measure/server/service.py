"""A server that takes one load after another. It is started again when a load has left it broken."""

import contextlib
import resource
import time
from dataclasses import replace
from pathlib import Path

from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.run import Status
from autotune.core.trial import Outcome, Server, Trial, TrialFailed
from autotune.core.values import format_seconds
from autotune.measure import logs, repeats
from autotune.measure.command import empty_scratch, prepare, with_result
from autotune.measure.metrics import OutputFiles
from autotune.measure.process.watchdog import Watchdog
from autotune.measure.server.passes import drain, read_output, run_own_load, run_tool, tool_log
from autotune.measure.server.server_process import ServerProcess
from autotune.measure.usage import TreeMeter

_SPARE_FILES = 1024
# A server that is never idle is given this share of the last load's time to drain, up to the seconds.
_DRAIN_SHARE = 0.5
_MOST_DRAIN_SECONDS = 30.0
_TOO_BRIEF = Doubt(
    DoubtKind.METRIC_MISSING, "energy is measured only over a load of a second or more; make the load longer"
)


class Service:
    """The server that `trial` describes. Make it once the scratch folder is ready and `prepare` has run."""

    def __init__(self, trial: Trial, watchdog: Watchdog) -> None:
        assert isinstance(trial.program, Server)
        self._watchdog = watchdog
        self._trial = trial
        self._server = trial.program
        self._log = logs.log_path(trial.scratch)
        self._running: ServerProcess | None = None
        self._has_started = False
        self._has_just_failed = False
        self._startup_seconds = 0.0
        # Of the last load since the start.
        self._last_seconds: float | None = None
        self._printed = self._log
        self._files = OutputFiles(Path(trial.folder))

    def ensure_started(self) -> ServerProcess:
        if self._running:
            return self._running
        trial = self._trial
        if self._has_started:
            empty_scratch(trial)
            prepare(trial, self._watchdog)
        self._has_started = True
        self._has_just_failed = False
        self._last_seconds = None
        _allow_connections(self._server)
        self.forget_files()
        running = self._running = ServerProcess(
            self._server, self._log, TreeMeter(closely=trial.needs_memory)
        )
        try:
            self._limit_time(running, "the server's start")
            self._startup_seconds = running.wait_until_healthy()
        except TrialFailed as failure:
            raise self._ended_by(failure) from None
        return running

    def load(self, trial: Trial, server: Server, patience: float | None = None) -> Outcome:
        """Applies the load of `server`, once the one before it has drained."""
        running = self.ensure_started()
        began = time.perf_counter()
        try:
            self._limit_time(running, "the load", patience)
            if self._last_seconds is not None:
                running.wait_until_idle(min(_DRAIN_SHARE * self._last_seconds, _MOST_DRAIN_SECONDS))
            if server.load_command:
                self._printed = tool_log(trial)
                passes = [
                    run_tool(trial, server, server.load_command, running) for _ in range(trial.repeats or 1)
                ]
            else:
                passes = run_own_load(trial, server, running)
            running.check_healthy()
            running.tree.read(now=True)
            outcome = _merged(passes)
            own = Outcome()
            if not server.load_command:
                own = read_output(trial, server.settings["output_rules"], self._log, self._files)
        except TrialFailed as failure:
            explained = running.explained(failure)
            self._last_seconds = time.perf_counter() - began
            self._recover(running, server, explained.outcome.status)
            raise explained from None
        self._last_seconds = outcome.samples[-1]
        self._has_just_failed = False

        metrics = {**outcome.metrics, "startup_seconds": self._startup_seconds, **own.metrics}
        if "peak_memory_gb" not in metrics:
            metrics["peak_memory_gb"] = running.tree.peak_gb
            outcome = replace(outcome, telemetry=outcome.telemetry | running.tree.telemetry)
        doubts = (*outcome.doubts, *([_TOO_BRIEF] if trial.needs_energy and "joules" not in metrics else []))
        return replace(outcome, metrics=metrics, units=outcome.units | own.units, doubts=doubts)

    def _recover(self, running: ServerProcess, server: Server, status: Status) -> None:
        """Keeps the server for a ramp's next load if it is sound again, and otherwise stops it."""
        # Nothing shows whether what a hung tool sent is still queued. Two failures in a row may be one fault.
        is_doubtful = self._has_just_failed or (server.load_command and status == Status.TIMEOUT)
        self._has_just_failed = True
        if is_doubtful or not server.ramp:
            self.stop()
            return
        try:
            self._limit_time(running, "draining")
            running.check_healthy()
            if not server.load_command:
                drain(server, running)
        except TrialFailed:
            self.stop()

    def verified(self, outcome: Outcome, trial: Trial) -> Outcome:
        """Adds the result that the last load left, while the server is still up."""
        try:
            return with_result(outcome, trial, self._printed, self._files)
        except TrialFailed as failure:
            raise self._ended_by(failure) from None

    def stop(self) -> None:
        if self._running:
            self._running.stop()
        self._running = None

    def forget_files(self) -> None:
        """From now on, only a file that is written anew counts as a trial's output."""
        trial = self._trial
        rules = self._server.load_command or self._server.settings["output_rules"]
        patterns = [rule.file for rule in rules.metrics.values()]
        self._files = OutputFiles(Path(trial.folder), [*patterns, trial.check.file if trial.check else None])

    def allow(self, seconds: float, what: str) -> None:
        """Moves the keeper's deadline, which ends the whole trial, to well after these seconds."""
        spare = self._trial.own_timeout + self._server.settings["stop_timeout"]
        self._watchdog.arm(seconds + spare, f"{what} did not end within the timeout")

    def _limit_time(self, running: ServerProcess, what: str, patience: float | None = None) -> None:
        """Gives each of several loads a timeout of its own. A lone load shares one with the start."""
        if not (self._server.ramp or self._server.mailbox):
            return
        timeout = self._trial.timeout
        self.allow(timeout, what)
        if patience and patience < timeout:
            running.allow(patience, f"{what} was stuck, with no end after {format_seconds(patience)}")
        else:
            running.allow(timeout, f"{what} did not end within the timeout of {format_seconds(timeout)}")

    def _ended_by(self, failure: TrialFailed) -> TrialFailed:
        assert self._running is not None
        explained = self._running.explained(failure)
        self.stop()
        return explained


def _allow_connections(server: Server) -> None:
    """Raises the limit on open files, since each request in flight is one, here and in the server."""
    loads = [load for load, _ in server.ramp.levels.values()] if server.ramp else [server.load]
    needed = max(load["concurrency"] or load["requests"] or 0 for load in loads) + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if server.mailbox:
        # The later loads are not known yet.
        needed = max(needed, 1 << 16)
    if 0 <= soft < needed:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(needed, hard) if hard > 0 else needed, hard))


def _merged(passes: list[Outcome]) -> Outcome:
    outcome = repeats.merged(passes)
    noise = {"noise": repeats.noise(outcome.samples)} if len(passes) > 1 else {}
    return replace(outcome, telemetry=outcome.telemetry | noise)
