"""Sessions and approvals. They are kept only in the audit log, so they cannot differ from it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any, Literal

from autotune.core.input_rows import WEIGHT
from autotune.core.job import Job
from autotune.core.values import Config, timestamp
from autotune.facility.audit import Entry
from autotune.facility.policy import ApprovalPolicy
from autotune.stats.objective import Objective
from autotune.stats.verdict import Verdict
from autotune.store.upgrades.verdicts import read_verdict

ApprovalState = Literal["pending", "approved", "rejected", "expired", "withdrawn"]
Ending = Literal["done", "cancelled", "expired", "failed"]
SessionState = Literal["queued", "running", "waiting", "cancelling"] | Ending

# A run has its inputs only in a session over many.
_RUN_FIELDS = ("config", "inputs", "status", "metrics", "reused")


def case_of(run: dict[str, Any]) -> tuple[Any, Config]:
    return run.get("inputs"), run["config"]


class Event(StrEnum):
    SESSION_REQUESTED = "session_requested"
    SESSION_APPROVED = "session_approved"
    SESSION_STARTED = "session_started"
    SESSION_INTERRUPTED = "session_interrupted"
    NOTED = "noted"
    CANCEL_REQUESTED = "cancel_requested"
    SESSION_ENDED = "session_ended"
    MOVE_ALLOWED = "move_allowed"
    APPROVAL_REQUESTED = "approval_requested"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"
    RUN_FINISHED = "run_finished"
    IMPORTED = "imported"
    DELETED = "deleted"
    LEARNED = "learned"


@dataclass(frozen=True)
class SessionOptions:
    """What a session was asked to do. The fields mean what they do in a Request."""

    mode: Literal["sweep", "plan", "tune"] = "sweep"
    start: Config = field(default_factory=dict)
    budget: int | None = None
    seconds: float | None = None
    seed: int = 0
    fresh: bool = False
    resume: bool = False
    rows: Sequence[dict[str, Any]] = ()
    one_config: bool = False
    worst_case: bool = False
    minimize: Sequence[str] = ()
    maximize: Sequence[str] = ()
    limits: Sequence[str] = ()


@dataclass
class Approval:
    """A move that waits, or waited, for a person."""

    id: str
    session: str
    job: Job
    config: Config
    level: str
    reason: str
    evidence: dict[str, Any]
    requested: str
    expires: str
    recorded_state: ApprovalState = "pending"
    decided_by: str | None = None
    decided: str | None = None
    note: str = ""

    @property
    def state(self) -> ApprovalState:
        # It expires on time even while no server runs to record that.
        return (
            "expired"
            if self.recorded_state == "pending" and timestamp() >= self.expires
            else self.recorded_state
        )

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in asdict(self).items() if name != "recorded_state"}
        return {**fields, "state": self.state}


@dataclass
class Session:
    id: str
    job: Job
    objective: Objective
    options: SessionOptions
    policy: ApprovalPolicy
    requested_by: str
    requested: str
    # That of its workload when it was asked for.
    fingerprint: str = ""
    # Who approved it as a whole.
    approved_by: str | None = None
    cancelled_by: str | None = None
    started: str | None = None
    active: bool = False
    budget: int | None = None
    approvals: list[Approval] = field(default_factory=list)
    runs: list[dict[str, Any]] = field(default_factory=list)
    # What a sweep would print along the way, such as that it goes on with an unfinished one.
    notes: list[str] = field(default_factory=list)
    ending: Ending | None = None
    ended: str | None = None
    result: dict[str, Any] | None = None
    error: str | None = None

    @property
    def jobs(self) -> list[Job]:
        """One for each of its inputs."""
        rows = ({name: value for name, value in row.items() if name != WEIGHT} for row in self.options.rows)
        return [replace(self.job, inputs=self.job.inputs | row) for row in rows] or [self.job]

    @property
    def open_approval(self) -> Approval | None:
        """The one with no recorded outcome. A session asks for one at a time."""
        return next((last for last in self.approvals[-1:] if last.recorded_state == "pending"), None)

    @property
    def measured(self) -> int:
        """The configurations that it ran itself; its other `runs` were stored before."""
        return sum(not run["reused"] for run in self.runs)

    @property
    def verdict(self) -> Verdict | None:
        return read_verdict(self.result, self.job, self.objective) if self.result else None

    @property
    def state(self) -> SessionState:
        if self.ending:
            return self.ending
        if self.cancelled_by:
            return "cancelling"
        return "waiting" if self.open_approval else "running" if self.active else "queued"

    def to_json(self, *, brief: bool = False) -> dict[str, Any]:
        waiting_for = self.open_approval
        summary = {
            "id": self.id,
            "state": self.state,
            **self.job.to_json(),
            "mode": self.options.mode,
            "budget": self.budget or self.options.budget,
            "measured": self.measured,
            "reused": len(self.runs) - self.measured,
            "objective": self.objective.to_json(),
            "approval": waiting_for.id if waiting_for else None,
            "requested_by": self.requested_by,
            "approved_by": self.approved_by,
            "cancelled_by": self.cancelled_by,
            "requested": self.requested,
            "started": self.started,
            "ended": self.ended,
            "error": self.error,
            "notes": list(self.notes),
            **{"best": None, "verdict": None, "speedup": None, **(self.result or {})},
        }
        return summary if brief else {**summary, "runs": list(self.runs)}


class State:
    """What the entries so far add up to."""

    def __init__(self) -> None:
        self.sessions: dict[str, Session] = {}
        self.approvals: dict[str, Approval] = {}
        self.last_number = 0

    def apply(self, entry: Entry) -> None:
        self.last_number = entry["number"]
        if entry["event"] == Event.SESSION_REQUESTED:
            self.sessions[entry["session"]] = Session(
                entry["session"],
                Job(**entry["job"]),
                Objective.from_json(entry["objective"]),
                SessionOptions(**entry["options"]),
                ApprovalPolicy(**entry["policy"]),
                entry["by"],
                entry["time"],
                fingerprint=entry.get("fingerprint", ""),
                approved_by=entry["by"] if entry["approved"] else None,
            )
        elif session := self.sessions.get(entry.get("session", "")):
            self._advance(session, entry)

    def _advance(self, session: Session, entry: Entry) -> None:
        match entry["event"]:
            case Event.SESSION_APPROVED:
                session.approved_by = entry["by"]
            case Event.SESSION_STARTED:
                session.active, session.started = True, session.started or entry["time"]
            case Event.SESSION_INTERRUPTED:
                session.active = False
            case Event.NOTED:
                session.notes.append(entry["summary"])
            case Event.CANCEL_REQUESTED:
                session.cancelled_by = entry["by"]
            case Event.SESSION_ENDED:
                session.ending = entry["state"]
                session.ended = entry["time"]
                session.result = entry["result"]
                session.error = entry["error"]
            case Event.RUN_FINISHED if entry["phase"] == "search":
                session.budget = entry["budget"]
                # A run that is tried again takes the place of the one that failed.
                run = {name: entry[name] for name in _RUN_FIELDS if name in entry}
                session.runs = [*(other for other in session.runs if case_of(other) != case_of(run)), run]
            case Event.APPROVAL_REQUESTED:
                asked = {name: entry[name] for name in ("config", "level", "reason", "evidence", "expires")}
                approval = Approval(
                    entry["approval"], session.id, session.job, requested=entry["time"], **asked
                )
                self.approvals[approval.id] = approval
                session.approvals.append(approval)
            case Event.APPROVED | Event.REJECTED | Event.EXPIRED | Event.WITHDRAWN:
                if decided := self.approvals.get(entry["approval"]):
                    decided.recorded_state = entry["event"]
                    decided.note = entry.get("note", "")
                    decided.decided_by = entry["by"]
                    decided.decided = entry["time"]
