"""Runs a queued session through the same code as the command line, under its approval policy."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from autotune.core.decision import Decision
from autotune.core.errors import AutotuneError
from autotune.core.run import Run
from autotune.core.secrets import masked, revealed
from autotune.core.values import format_config, key_of
from autotune.facility.audit import SERVER
from autotune.facility.facility import Facility, evidence_of
from autotune.facility.policy import Level
from autotune.facility.state import Approval, Event, Session, case_of
from autotune.jobs.jobs import OpenJob
from autotune.reports.commands import with_commands
from autotune.runners.watcher import Watcher
from autotune.session.request import Request
from autotune.session.result import Result

_POLL_SECONDS = 0.1
# Others hold a claim for a moment, to see whether the session is attended.
_CLAIM_SECONDS = 5


class Supervisor(Watcher):
    """Lets nothing run before the audit log says who or what allowed it."""

    def __init__(self, facility: Facility, session: Session) -> None:
        self._facility = facility
        self._session = session
        self._budget = session.options.budget
        self._logged = {key_of(case_of(run)) for run in session.runs}
        # Whether it gave way to another session while it waited for a person.
        self.parked = False
        self._job: OpenJob | None = None
        # The configurations that a person has approved, and whose runs have not ended.
        self._owed: set[str] = set()

    def started(self, jobs: Sequence[OpenJob], budget: int) -> None:
        self._job = jobs[0]
        self._budget = budget
        if self._session.fingerprint not in ("", self._job.fingerprint):
            self.note("the spec or its sources changed after this was asked for; it runs as it is now")

    def note(self, message: str) -> None:
        if message not in self._session.notes:
            self._facility.record(Event.NOTED, SERVER, self._session, summary=message)

    def summary(self, result: Result) -> dict[str, Any]:
        assert self._job is not None
        return with_commands(result.answer, self._job).to_json() | {
            "runner": result.sweep.runner,
            "sweep": result.id,
        }

    def approve(self, move: Decision) -> bool:
        self._stop_if_cancelled()
        if earlier := self._earlier_approval(move):
            return self._outcome(earlier)
        level, reason = self._session.policy.judge(move)
        if level != Level.AUTO:
            if not self._session.approved_by:
                return self._outcome(self._facility.ask(self._session, move, level, reason))
            reason = f"{self._session.approved_by} approved the whole session"
        self._facility.record(
            Event.MOVE_ALLOWED,
            SERVER,
            self._session,
            config=move.config,
            reason=reason,
            evidence=evidence_of(move),
        )
        return True

    def _earlier_approval(self, move: Decision) -> Approval | None:
        """What was decided before a restart still holds."""
        key = key_of(masked(move.config))
        return next((item for item in self._session.approvals if key_of(item.config) == key), None)

    def _outcome(self, approval: Approval) -> bool:
        while approval.recorded_state == "pending":
            self.parked = any(other.state == "queued" for other in self._facility.open_sessions())
            time.sleep(_POLL_SECONDS)
            self._stop_if_cancelled()
        is_approved = approval.recorded_state == "approved"
        if is_approved:
            self._owed.add(key_of(approval.config))
        return is_approved

    def is_owed_a_run(self) -> bool:
        return bool(self._owed)

    def measured_on_proxy(self, run: Run) -> None:
        self._owed.discard(key_of(masked(run.config)))

    def _stop_if_cancelled(self) -> None:
        # A refusal would only make the session propose its next move.
        if self.cancelled():
            raise KeyboardInterrupt

    def measured(self, run: Run, reused: bool) -> None:
        self._owed.discard(key_of(masked(run.config)))
        case: dict[str, Any] = {"config": run.config}
        if self._session.options.rows:
            case["inputs"] = run.job.inputs
        # A resumed session is shown its own earlier runs again.
        if reused and key_of(case_of(case)) in self._logged:
            return
        self._facility.record(
            Event.RUN_FINISHED,
            SERVER,
            self._session,
            run=run.id,
            **case,
            status=str(run.status),
            metrics=run.metrics,
            metric=self._session.objective.metric,
            phase="search" if reused else run.phase,
            reused=reused,
            budget=self._budget,
        )

    def cancelled(self) -> bool:
        return self._facility.stop_reason(self._session) is not None or self.parked


def request_for(session: Session) -> Request:
    job = session.job
    goals = session.objective.goals
    options = replace(
        session.options,
        # Starting afresh again would repeat what the session measured before it was interrupted.
        fresh=session.options.fresh and not session.runs,
        # It is tuned for what it showed while it was queued, even if the spec's objective has changed.
        minimize=[goal.metric for goal in goals if not goal.maximize],
        maximize=[goal.metric for goal in goals if goal.maximize],
        limits=session.objective.limits,
    )
    approved = revealed([approval.config for approval in session.approvals if approval.state == "approved"])
    fields = revealed(asdict(options))
    return Request(job.workload, revealed(job.inputs), job.machine, first=approved, trusted=False, **fields)


def _why_it_failed(result: Result) -> str | None:
    """None if any run worked."""
    if any(run.ok for run in result.runs):
        return None
    if not result.runs:
        return f"nothing was measured: {result.answer.search.stop_reason}"
    first = result.runs[0]
    return f"no run worked. The first, {format_config(first.config)}: {first.reason or first.status}"


def run_to_end(home: Path, session_id: str) -> None:
    """Runs a session until it ends or gives way. Does nothing when another process has the session."""
    facility = Facility(home)
    session = facility.session(session_id)
    with facility.claim(session, _CLAIM_SECONDS) as mine:
        if mine:
            _run(facility, session)


def _run(facility: Facility, session: Session) -> None:
    facility.record(Event.SESSION_STARTED, SERVER, session, resumed=session.started is not None)
    from autotune.api.sessions import run_session

    supervisor = Supervisor(facility, session)
    result = None
    error = None
    try:
        swept = run_session(request_for(session), supervisor)
        result = supervisor.summary(swept)
        error = _why_it_failed(swept)
    except KeyboardInterrupt:
        pass
    except AutotuneError as failure:
        error = str(failure)
    if ending := facility.stop_reason(session):
        facility.end(session, ending, result if result and result["best"] else None)
    elif supervisor.parked:
        reason = "it gave way to another session while it waits"
        facility.record(Event.SESSION_INTERRUPTED, SERVER, session, summary=reason)
    elif result or error:
        facility.end(session, "failed" if error else "done", result, error)
