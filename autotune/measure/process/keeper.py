"""The long-lived parent of every trial, started by `handle.Keeper`.

It forks a fresh worker for each trial, enforces its time and memory limits, and ends all that the
trial started. It never computes, because a fork after OpenMP or CUDA work hangs. When its owner dies
in any way the socket closes, and the keeper cleans up and leaves.
"""

import importlib
import os
import select
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.run import Status
from autotune.core.trial import Command, Function, Outcome, SetupFault, Site, Trial
from autotune.measure import logs
from autotune.measure.builds import ensure_built
from autotune.measure.command import empty_scratch, measure_command, prepare
from autotune.measure.faults import with_blame
from autotune.measure.function import measure_function
from autotune.measure.other_load import LoadMeter
from autotune.measure.process import children, environment, processes
from autotune.measure.process.site import SiteClaim, run_step
from autotune.measure.process.watchdog import Watchdog
from autotune.measure.quota import memory_nearly_gone

_POLL_SECONDS = 0.05
_WEIGH_SECONDS = 0.25


def _work(trial: Trial, watchdog: Watchdog, owner: Connection) -> Outcome:
    owner.close()
    os.setsid()
    processes.adopt_orphans()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    log = os.open(logs.log_path(trial.scratch), os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(log, stream)
    environment.enter(trial)
    builds_at_once = ensure_built(trial.build, trial, watchdog) if trial.build else 0
    environment.apply_variables(trial)
    return replace(_measure(trial, watchdog), builds_at_once=builds_at_once)


def _measure(trial: Trial, watchdog: Watchdog) -> Outcome:
    if isinstance(trial.program, Command):
        return measure_command(trial, trial.program, watchdog)
    if isinstance(trial.program, Function):
        return measure_function(trial, trial.program, watchdog)
    from autotune.measure.server.serving import measure_server

    prepare(trial, watchdog)
    watchdog.arm(trial.timeout, "the server's start and load did not end within the timeout")
    return measure_server(trial, watchdog)


def _memory_problem(trial: Trial) -> str | None:
    if memory := memory_nearly_gone():
        return f"stopped before it used up {memory}"
    if (
        trial.memory_limit_gb
        and (used := sum(processes.descendants().values()) / 2**30) > trial.memory_limit_gb
    ):
        return f"it used {used:.2g} GB, more than the memory_limit_gb of {trial.memory_limit_gb:g}"
    return None


def _supervise(trial: Trial, owner: Connection) -> Outcome | None:
    """Runs a trial in a worker, within its limits. None if the owner sent a message or died meanwhile."""
    log = logs.log_path(trial.scratch)
    watchdog = Watchdog()
    answer = logs.answer_path(trial.scratch)
    empty_scratch(trial)
    # The worker holds the other end, so that its exit wakes the keeper at once.
    exited, held = os.pipe()
    worker = children.fork(lambda: _work(trial, watchdog, owner), answer)
    os.close(held)
    weighed = time.monotonic()
    try:
        while True:
            ready = select.select([owner.fileno(), exited], [], [], _POLL_SECONDS)[0]
            if owner.fileno() in ready:
                return None
            process, status = os.waitpid(worker, os.WNOHANG)
            if process:
                return children.collect(status, answer, log)
            if ready:
                time.sleep(0.0005)
            if expired := watchdog.expired():
                if early := children.left(answer):
                    return early
                bound = {"seconds": trial.cutoff} if trial.cutoff and expired[0] == Status.PRUNED else {}
                return Outcome(expired[0], bound, reason=expired[1], output=logs.tail(log))
            if time.monotonic() - weighed > _WEIGH_SECONDS:
                weighed = time.monotonic()
                if problem := _memory_problem(trial):
                    return Outcome(Status.OUT_OF_MEMORY, reason=problem, output=logs.tail(log))
    finally:
        os.close(exited)
        processes.kill_descendants()


def _import_all(modules: list[str]) -> Iterator[Doubt]:
    """Imports the modules, and gives a doubt for each that fails."""
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:
            yield Doubt(DoubtKind.SPEC_PROBLEM, f"preload: {module} cannot be imported: {error}")


def _keep_site(site: Site, owner: Connection, work: Path) -> None:
    """Runs `setup`, waits until the owner leaves, and runs `teardown`."""
    claim = SiteClaim(site, work)
    if not claim.wait_for_earlier(owner):
        # Nothing is set up yet, so nothing may be torn down.
        owner.send(None)
        return
    try:
        owner.send(run_step(site, "setup", work, owner))
        while True:
            owner.recv()
    finally:
        # A second signal must not cut it short.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        claim.begin_ending()
        owner.send(run_step(site, "teardown", work))


def _serve(owner: Connection, work: Path, preload: list[str]) -> None:
    not_loaded = tuple(_import_all(preload))
    owner.send("ready")
    load = LoadMeter()
    is_first = True
    while True:
        if (trial := owner.recv()) is None:
            continue
        if isinstance(trial, Site):
            return _keep_site(trial, owner, work)
        trial = replace(trial, is_first=is_first)
        is_first = False
        began = time.perf_counter()
        load.start(trial.cores)
        try:
            outcome = _supervise(trial, owner)
        except OSError as error:
            outcome = SetupFault(f"the trial cannot be started: {error}").outcome
        if outcome is not None:
            outcome = with_blame(outcome, trial)
            telemetry = outcome.telemetry | load.stop() | {"cost_seconds": time.perf_counter() - began}
            doubts = (*outcome.doubts, *trial.doubts, *not_loaded)
            outcome = replace(outcome, telemetry=telemetry, doubts=doubts)
        owner.send(outcome)


def main() -> None:
    owner = Connection(int(sys.argv[1]))
    work = Path(sys.argv[2])
    os.setsid()
    os.set_inheritable(owner.fileno(), False)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    processes.adopt_orphans()
    try:
        _serve(owner, work, sys.argv[3:])
    except (EOFError, ConnectionError):
        pass
    finally:
        processes.kill_descendants()
        shutil.rmtree(work, ignore_errors=True)
        os._exit(0)
