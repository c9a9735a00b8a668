"""Measures a server: starts it, applies its load or finds its level of load, and stops it."""

import time
from dataclasses import replace
from pathlib import Path

from autotune.core.run import Status
from autotune.core.trial import Outcome, Server, Trial
from autotune.measure.process.watchdog import Watchdog
from autotune.measure.server.mailbox import MOST_IDLE_SECONDS, Mailbox
from autotune.measure.server.ramping import find_level
from autotune.measure.server.service import Service


def measure_server(trial: Trial, watchdog: Watchdog) -> Outcome:
    server = trial.program
    assert isinstance(server, Server)
    service = Service(trial, watchdog)
    try:
        if not server.mailbox:
            return _measure(service, trial)
        return _measure_each(service, trial, Mailbox(Path(server.mailbox)))
    finally:
        service.stop()


def _measure(service: Service, trial: Trial) -> Outcome:
    server = trial.program
    assert isinstance(server, Server)
    if server.ramp:
        return find_level(service, trial, server, server.ramp)
    return service.verified(service.load(trial, server), trial)


def _measure_each(service: Service, first: Trial, mailbox: Mailbox) -> Outcome:
    """Answers trials through the mailbox until none is left, and then ends with PRUNED.

    A failure ends it too, and reaches the owner in the usual way.
    """
    trial: Trial | None = first
    while trial:
        began = time.perf_counter()
        outcome = _measure(service, trial)
        telemetry = outcome.telemetry | {"cost_seconds": time.perf_counter() - began}
        mailbox.answer(replace(outcome, telemetry=telemetry, doubts=(*outcome.doubts, *trial.doubts)))
        service.allow(MOST_IDLE_SECONDS, "waiting for the next trial")
        trial = mailbox.next_trial()
        service.forget_files()
    return Outcome(Status.PRUNED)
