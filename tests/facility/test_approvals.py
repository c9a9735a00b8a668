"""The approval policy, the queue and the audit log, with no server."""

import contextlib
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from commandline import autotune, autotune_json
from live_server import install_valley, until

from autotune.bundled.serve_apps.console.sessions import session_card
from autotune.core.decision import Decision
from autotune.core.errors import InputError
from autotune.core.run import Run
from autotune.facility.audit import SERVER, Actor
from autotune.facility.facility import Conflict, Facility
from autotune.facility.policy import ApprovalPolicy
from autotune.facility.state import Event, SessionOptions
from autotune.facility.supervisor import Supervisor, run_to_end
from autotune.jobs.jobs import open_job
from autotune.runners.time_limit import TimeLimit
from autotune.store.files import StoreError

ALICE = Actor("alice", "api")
DOUBTFUL = Decision({"x": 2, "y": 1}, 0.6, True, ["a guess"])


@pytest.fixture
def facility(home):
    install_valley(home)
    return Facility()


def submit(facility, approved=False, **policy):
    return facility.submit(
        open_job("valley"), SessionOptions(), ApprovalPolicy(**policy), ALICE, approved=approved
    )


def waiting(facility, **policy):
    return facility.ask(submit(facility, **policy), DOUBTFUL, "confirm", "it is doubtful")


@pytest.mark.parametrize(
    ("confidence", "familiar", "level"),
    [
        (0.85, True, "auto"),
        (0.849, True, "confirm"),
        (0.5, True, "confirm"),
        (0.499, True, "escalate"),
        (0.99, False, "escalate"),
    ],
)
def test_the_policy_follows_confidence_and_the_guard(confidence, familiar, level):
    assert ApprovalPolicy().judge(Decision({}, confidence, familiar))[0] == level


def test_thresholds_out_of_order_are_refused():
    with pytest.raises(InputError, match="thresholds"):
        ApprovalPolicy(auto=0.4, confirm=0.6)


def test_a_move_that_runs_unasked_is_logged_with_its_evidence(facility):
    assert Supervisor(facility, submit(facility, auto=0.6)).approve(DOUBTFUL)
    assert Supervisor(facility, submit(facility, approved=True)).approve(DOUBTFUL)
    by_policy, by_session = (entry for entry in facility.audit(10) if entry["event"] == "move_allowed")
    assert by_policy["evidence"]["reasons"] == ["a guess"]
    assert "alice approved the whole session" in by_session["reason"]


@pytest.mark.parametrize("approve", [True, False])
def test_a_doubtful_move_waits_and_its_decision_outlasts_a_restart(facility, approve):
    session = submit(facility)
    with ThreadPoolExecutor() as threads:
        outcome = threads.submit(Supervisor(facility, session).approve, DOUBTFUL)
        elsewhere = Facility()
        approval = until(lambda: elsewhere.approvals("pending"))[0]
        assert not outcome.done()
        elsewhere.decide(approval.id, approve, Actor("bob", "cli"))
        assert outcome.result() is approve
    restarted = Facility()
    assert Supervisor(restarted, restarted.session(session.id)).approve(DOUBTFUL) is approve
    assert [item.decided_by for item in restarted.approvals()] == ["bob"]


def test_an_approval_expires_even_with_no_server(facility):
    approval = waiting(facility, expiry_seconds=0.01)
    time.sleep(0.02)
    assert facility.approvals("pending") == []
    with pytest.raises(Conflict, match="expired"):
        facility.decide(approval.id, True, ALICE)
    facility.settle(session := facility.session(approval.session))
    assert session.state == "expired"
    assert [entry["event"] for entry in facility.audit(2)] == ["expired", "session_ended"]


def test_cancelling_withdraws_the_approval_and_stops_the_session(facility):
    approval = waiting(facility)
    session = facility.cancel(approval.session, ALICE)
    assert (session.state, approval.state) == ("cancelled", "withdrawn")
    with pytest.raises(KeyboardInterrupt):
        Supervisor(facility, session).approve(DOUBTFUL)
    with pytest.raises(Conflict, match="already ended"):
        facility.cancel(session.id, ALICE)


def race(approval_ids, name, barrier):
    facility = Facility()
    for approval_id in approval_ids:
        barrier.wait()
        with contextlib.suppress(Conflict):
            facility.decide(approval_id, name == "alice", Actor(name, "cli"))


def test_of_simultaneous_approvers_in_different_processes_exactly_one_wins(facility):
    ids = [waiting(facility).id for _ in range(8)]
    processes = multiprocessing.get_context("fork")
    barrier = processes.Barrier(3)
    racers = [processes.Process(target=race, args=(ids, name, barrier)) for name in ("alice", "bob", "carol")]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    entries = facility.audit(100)
    assert [racer.exitcode for racer in racers] == [0, 0, 0]
    assert [entry["approval"] for entry in entries if entry["event"] in ("approved", "rejected")] == ids
    assert [entry["number"] for entry in entries] == list(range(1, len(entries) + 1))


def test_a_session_that_only_found_stored_runs_says_that_it_measured_nothing(facility):
    session = submit(facility)
    Supervisor(facility, session).measured(Run(session.job, {"x": 1, "y": 1}, metrics={"cost": 1}), True)
    facility.end(session, "done")
    assert (session.to_json()["measured"], session.to_json()["reused"]) == (0, 1)
    assert "measured no new configuration" in session_card(session)


def test_a_torn_line_loses_nothing_and_a_newer_format_is_refused(facility, home):
    approval, log = waiting(facility), home / "facility" / "audit.jsonl"
    with log.open("a") as file:
        file.write('{"format": 1, "number": 3, "event": "appro')
    assert len(Facility().audit(10)) == 2
    Facility().decide(approval.id, True, ALICE)
    assert [entry["number"] for entry in Facility().audit(10)] == [1, 2, 3]

    with log.open("a") as file:
        file.write('{"format": 99}\n')
    with pytest.raises(StoreError, match="upgrade"):
        Facility().sessions()


def test_the_end_of_a_long_log_is_read_in_order(facility):
    for number in range(40):
        facility.record(Event.LEARNED, SERVER, summary=f"{number} " + "é" * 2000)
    assert [entry["number"] for entry in facility.audit(35)] == list(range(6, 41))


def test_the_command_line_lists_decides_and_audits(facility):
    first, second = waiting(facility), waiting(facility)
    assert "x=2 y=1" in autotune("approve").stdout
    assert autotune_json("approve", first.id, "--by", "bob", "--note", "\x1b[2Jfine")["decided_by"] == "bob"
    assert "already approved by bob" in autotune("reject", first.id, status=1).stderr
    assert second.id in autotune("reject", "nope", status=2).stderr
    autotune("reject", second.id, "--whole-session")
    assert facility.session(second.session).state == "cancelled"
    printed = autotune("audit", "--session", first.session).stdout
    assert "bob" in printed and "fine" in printed
    assert "\x1b" not in printed and second.id not in printed


def test_an_approved_move_runs_although_the_time_is_used_up(facility, home, monkeypatch):
    limit = TimeLimit(600)
    monkeypatch.setattr("autotune.api.sessions.TimeLimit", lambda _: limit)
    session = submit(facility, auto=1.0)

    def approve_at_the_last_moment():
        approval = until(lambda: facility.approvals("pending"))[0]
        limit.hold_back(600)
        return facility.decide(approval.id, True, ALICE)

    with ThreadPoolExecutor() as threads:
        approved = threads.submit(approve_at_the_last_moment)
        run_to_end(home, session.id)
    session = facility.session(session.id)
    assert session.result["stop_reason"] == "the time is used up"
    assert [run["config"] for run in session.runs] == [{"x": 1, "y": 1}, approved.result().config]


def test_a_session_in_which_every_run_crashed_has_failed(facility, home):
    (home / "plugins" / "valley.sh").write_text("echo no licence >&2; exit 3")
    session = submit(facility, approved=True)
    run_to_end(home, session.id)
    session = facility.session(session.id)
    assert session.state == "failed"
    assert "no run worked" in session_card(session)


def test_secrets_are_masked_before_they_reach_the_log(facility, home, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789abcdefXYZ")
    note = "with hf_0123456789abcdefXYZ at postgres://app:hunter2-9x@db/"
    facility.decide(waiting(facility).id, True, ALICE, note=note)
    written = (home / "facility" / "audit.jsonl").read_text()
    assert "with [secret:HF_TOKEN] at postgres://app:[secret]@db/" in written
    assert "hunter2" not in written
