"""What people can do with sessions and approvals. It needs no server: every change is an audit entry."""

import itertools
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from autotune.core.decision import Decision
from autotune.core.errors import AutotuneError, InputError, shorten
from autotune.core.values import key_of, timestamp
from autotune.facility.audit import SERVER, Actor, AuditLog, Entry
from autotune.facility.policy import ApprovalPolicy
from autotune.facility.state import Approval, Ending, Event, Session, SessionOptions, State
from autotune.files.home import home_folder

if TYPE_CHECKING:
    from autotune.jobs.jobs import OpenJob

MOST_OPEN_SESSIONS = 32
MOST_BUDGET = 10_000
MOST_NOTE_CHARACTERS = 1_000


class NotFound(InputError):
    """No session or approval has this id."""


class Conflict(AutotuneError):
    """It was already decided, or has ended."""


class QueueFull(AutotuneError):
    """Too many sessions are open."""


class Facility:
    """The sessions and approvals of one home folder. It is safe to share between threads and processes."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = home or home_folder()
        self._folder = self.home / "facility"
        self._log = AuditLog(self._folder / "audit.jsonl")
        self._state = State()
        self._offset = 0
        self._reading = threading.RLock()

    def _refresh(self) -> State:
        with self._reading:
            for entry, offset in self._log.read_from(self._offset):
                self._offset = offset
                if entry is not None:
                    self._state.apply(entry)
            return self._state

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Locks the log and reads it, so that nobody else writes between a check and what is recorded."""
        with self._log.locked():
            self._refresh()
            yield

    def _record(self, event: Event, actor: Actor, session: Session | None = None, /, **details: Any) -> None:
        about = {"session": session.id, "job": session.job.to_json()} if session else {}
        heading = {"number": self._state.last_number + 1, "time": timestamp(), "event": event}
        self._log.append({**heading, "by": actor.name, "via": actor.via, **about, **details})
        self._refresh()

    def record(self, event: Event, actor: Actor, session: Session | None = None, **details: Any) -> None:
        with self._changing():
            self._record(event, actor, session, **details)

    def check_usable(self) -> None:
        """Raises when the audit log cannot be read or written."""
        with self._changing():
            pass

    @property
    def revision(self) -> int:
        """Changes with every entry."""
        return self._refresh().last_number

    def sessions(self) -> list[Session]:
        """Oldest first."""
        with self._reading:
            return list(self._refresh().sessions.values())

    def open_sessions(self) -> list[Session]:
        return [session for session in self.sessions() if not session.ending]

    def session(self, session_id: str) -> Session:
        found = self._refresh().sessions.get(session_id)
        if found is None:
            raise NotFound(f"there is no session {shorten(session_id)!r}")
        return found

    def approvals(self, state: str | None = None) -> list[Approval]:
        """Oldest first."""
        with self._reading:
            return [item for item in self._refresh().approvals.values() if state in (None, item.state)]

    def approval(self, approval_id: str) -> Approval:
        found = self._refresh().approvals.get(approval_id)
        if found is None:
            pending = ", ".join(item.id for item in self.approvals("pending")) or "none"
            raise NotFound(f"there is no approval {shorten(approval_id)!r} (pending: {pending})")
        return found

    def audit(
        self,
        limit: int,
        session_id: str | None = None,
        *,
        runs: bool = True,
        before: int | None = None,
        containing: str = "",
    ) -> list[Entry]:
        """The last `limit` entries, oldest first.

        Without `runs`, it gives only what was asked and decided. `before` is an entry's number, for paging.
        An entry must have each word of `containing`, in any case.
        """
        entries = self._log.newest_first()
        if before is not None:
            entries = (entry for entry in entries if entry["number"] < before)
        if session_id is not None:
            self.session(session_id)
            entries = (entry for entry in entries if entry.get("session") == session_id)
        if not runs:
            entries = (e for e in entries if e["event"] not in (Event.MOVE_ALLOWED, Event.RUN_FINISHED))
        if containing.strip():
            from autotune.facility.wording import mentions

            entries = (entry for entry in entries if mentions(entry, containing))
        return list(itertools.islice(entries, limit))[::-1]

    def submit(
        self,
        job: "OpenJob",
        options: SessionOptions,
        policy: ApprovalPolicy,
        actor: Actor,
        *,
        approved: bool = False,
        unless_open: bool = False,
    ) -> Session:
        """Queues a session, which a server then runs. `approved` lets all its moves run unasked.

        With `unless_open`, a person who asks twice for the same, as by a double click, gets the first again.
        """
        if options.budget is not None and not 1 <= options.budget <= MOST_BUDGET:
            raise InputError(f"the budget must be from 1 to {MOST_BUDGET:,} configurations")
        if options.start and options.mode != "tune":
            raise InputError("a starting configuration needs the mode 'tune'")
        start = job.space.complete(options.start)
        objective = job.objective.changed(list(options.minimize), list(options.maximize), options.limits)
        if options.mode != "sweep":
            objective.require_one(f"the mode {options.mode!r}")
        if options.rows and not options.one_config:
            objective.require_one("a dispatch table, unlike one_config,")
        if job.workload:
            job.workload.check_objective(objective)
        options = replace(options, start=start if options.start else {})
        asked = key_of([job.job.key, asdict(options), actor.name, approved])
        with self._changing():
            for session in self.open_sessions() if unless_open else ():
                if _what_was_asked(session) == asked and not session.cancelled_by:
                    return session
            if len(self.open_sessions()) >= MOST_OPEN_SESSIONS:
                raise QueueFull(
                    f"{MOST_OPEN_SESSIONS} sessions are already open; wait for one, or cancel one"
                )
            session_id = next(name for name in iter(_new_id, None) if name not in self._state.sessions)
            self._record(
                Event.SESSION_REQUESTED,
                actor,
                session=session_id,
                job=job.job.to_json(),
                objective=objective.to_json(),
                fingerprint=job.fingerprint,
                options=asdict(options),
                policy=asdict(policy),
                approved=approved,
            )
        return self.session(session_id)

    def ask(self, session: Session, move: Decision, level: str, reason: str) -> Approval:
        """Puts a move in the approval queue."""
        with self._changing():
            self._record(
                Event.APPROVAL_REQUESTED,
                SERVER,
                session,
                approval=f"{session.id}-{len(session.approvals) + 1}",
                config=move.config,
                level=level,
                reason=reason,
                evidence=evidence_of(move),
                expires=timestamp(session.policy.expiry_seconds),
            )
            return session.approvals[-1]

    def decide(
        self, approval_id: str, approve: bool, actor: Actor, *, whole_session: bool = False, note: str = ""
    ) -> Approval:
        """Approves or rejects a move.

        With `whole_session`, approving covers the session's later moves too, and rejecting cancels it.
        """
        if len(note) > MOST_NOTE_CHARACTERS:
            raise InputError(f"a note may have at most {MOST_NOTE_CHARACTERS:,} characters")
        approval = self.approval(approval_id)
        session = self.session(approval.session)
        with self._changing():
            if approval.state == "expired":
                raise Conflict(f"approval {approval.id} expired at {approval.expires}")
            if approval.state != "pending":
                raise Conflict(
                    f"approval {approval.id} was already {approval.state} by {approval.decided_by}"
                )
            self._close(approval, Event.APPROVED if approve else Event.REJECTED, actor, note)
            if whole_session:
                self._record(Event.SESSION_APPROVED if approve else Event.CANCEL_REQUESTED, actor, session)
        self.settle(session)
        return approval

    def _close(self, approval: Approval, event: Event, actor: Actor, note: str = "") -> None:
        seen = {"config": approval.config, "level": approval.level, "evidence": approval.evidence}
        self._record(event, actor, self.session(approval.session), approval=approval.id, note=note, **seen)

    def cancel(self, session_id: str, actor: Actor) -> Session:
        session = self.session(session_id)
        with self._changing():
            if session.ending:
                raise Conflict(f"session {session.id} has already ended ({session.ending})")
            if not session.cancelled_by:
                self._record(Event.CANCEL_REQUESTED, actor, session)
            self._close_open_approval(session, actor)
        self.settle(session)
        return session

    def _close_open_approval(self, session: Session, actor: Actor) -> None:
        if approval := session.open_approval:
            expired = approval.state == "expired"
            self._close(approval, *((Event.EXPIRED, SERVER) if expired else (Event.WITHDRAWN, actor)))

    def stop_reason(self, session: Session) -> Ending | None:
        """Why the session must not go on, if it must not."""
        self._refresh()
        if session.cancelled_by:
            return "cancelled"
        if not any(last.state == "expired" for last in session.approvals[-1:]):
            return None
        # A decision that was made in time may be on its way to the disk.
        with self._changing():
            if session.approvals[-1].state != "expired":
                return None
            self._close_open_approval(session, SERVER)
        return "expired"

    def end(
        self, session: Session, state: Ending, result: dict[str, Any] | None = None, error: str | None = None
    ) -> None:
        with self._changing():
            if not session.ending:
                self._close_open_approval(session, SERVER)
                self._record(Event.SESSION_ENDED, SERVER, session, state=state, result=result, error=error)

    @contextmanager
    def claim(self, session: Session, seconds: float = 0) -> Iterator[bool]:
        """Whether the caller now has this unfinished session to itself. A claim ends with its process."""
        path = self._folder / "claims" / f"{session.id}.lock"
        try:
            held = FileLock(path).acquire(seconds)
        except Timeout:
            yield False
            return
        with held:
            self._refresh()
            yield not session.ending
            if session.ending:
                path.unlink(missing_ok=True)

    def settle(self, session: Session) -> None:
        """Updates a session that no process is running: ended if it must be, else ready to resume."""
        with self.claim(session) as unattended:
            if unattended and (reason := self.stop_reason(session)):
                self.end(session, reason)
            elif unattended and session.active:
                self.record(Event.SESSION_INTERRUPTED, SERVER, session, summary="its process stopped")


def _what_was_asked(session: Session) -> str:
    return key_of([session.job.key, asdict(session.options), session.requested_by, bool(session.approved_by)])


def _new_id() -> str:
    return f"s{secrets.token_hex(3)}"


def evidence_of(move: Decision) -> dict[str, Any]:
    """What the tuner knew when it proposed the move."""
    return {
        name: getattr(move, name)
        for name in ("confidence", "familiar", "reasons", "expected", "failure_risk")
    }
