"""A real server that is killed, started again and stopped."""

import shutil
import signal
import subprocess
from contextlib import ExitStack

import httpx
import pytest
from commandline import autotune_json
from hosts import can_make_hosts, two_hosts
from live_server import install_held, until


@pytest.fixture(scope="module")
def restart(server, tmp_path_factory):
    """A start takes long, so the second also tries TLS, another host and a short expiry, where it can."""
    folder, tls = tmp_path_factory.mktemp("tls"), ()
    if shutil.which("openssl"):
        tls = folder / "cert.pem", folder / "key.pem"
        command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
        names = "subjectAltName=IP:127.0.0.1,IP:10.77.0.1"
        subprocess.run(
            [*command.split(), names, "-out", tls[0], "-keyout", tls[1]], check=True, capture_output=True
        )
    with ExitStack() as stack:

        def start():
            options, prefix = ["--expiry", "1s"], ()
            if can_make_hosts():
                first, second = two_hosts(stack)
                stack.enter_context(second.entered())
                options, prefix = [*options, "--host", first.address], first.prefix
            server.start(*options, tls=tls, prefix=prefix)
            stack.callback(lambda: server.process.poll() is None and server.stop())

        yield start


@pytest.fixture
def restarted(server, restart):
    if "--expiry" not in server.process.args:
        server.stop()
        restart()
    return server


def test_a_kill_loses_no_session_approval_or_name_and_the_next_server_resumes(server, restart, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_HOME", str(server.home))
    session_id = server.start_session(700, budget=3)
    first = server.session_when(session_id, "waiting")["approval"]
    server.client("bob").post(f"/v1/approvals/{first}", json={"decision": "approve"}).raise_for_status()
    second = server.session_when(session_id, "waiting")["approval"]
    # Another session is in the middle of a run.
    folder = install_held(server.home, "midway")
    (folder / "hold-2").touch()
    midway = server.post("/v1/sessions", workload="midway", approved=True)["id"]
    until(lambda: "2" in (folder / "midway.log").read_text())
    before, ran_before = server.get("/v1/audit", limit=10_000), server.ran(700)

    server.stop(signal.SIGKILL)
    assert [approval["id"] for approval in autotune_json("approve")] == [second]
    approved = autotune_json("approve", second, "--by", "carol", "--whole-session")
    assert approved["config"] not in ran_before

    (folder / "hold-2").unlink()
    restart()
    session = server.session_when(session_id, "done")
    assert server.get("/v1/audit", limit=10_000)[: len(before)] == before
    deciders = {item["id"]: item["decided_by"] for item in server.get("/v1/approvals", state="all")}
    assert (deciders[first], deciders[second]) == ("bob", "carol")
    assert len(session["runs"]) == 3
    assert approved["config"] in [run["config"] for run in session["runs"]]
    searched = [
        run
        for run in server.get("/v1/runs", workload="valley", input="centre=700")
        if run["phase"] == "search"
    ]
    assert len(searched) == 3

    ended = server.session_when(midway, "done")
    assert (ended["verdict"], ended["best"]["config"], ended["measured"]) == ("better", {"x": 2}, 2)
    assert [sweep["id"] for sweep in server.get("/v1/sweeps", workload="midway")] == [ended["sweep"]]
    assert any("going on with the unfinished sweep" in note for note in ended["notes"])


def test_a_client_on_another_host_needs_tls_and_a_token(restarted):
    if not restarted.url.startswith("https://10.77.0.1:"):
        pytest.skip("needs openssl, iproute2, and the right to make network namespaces")
    assert restarted.post("/v1/predict", workload="valley")["config"].keys() == {"x", "y"}
    assert restarted.api.get("/ui/config").is_success
    assert restarted.client().get("/v1/runs").status_code == 401
    with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
        httpx.get(f"{restarted.url}/v1/health", trust_env=False)
    with pytest.raises(httpx.TransportError):
        httpx.get(f"{restarted.url.replace('https', 'http')}/v1/health", trust_env=False)


def test_a_move_that_nobody_decides_expires_and_never_runs(restarted):
    session = restarted.session_when(restarted.start_session(800, budget=3), "expired")
    (approval,) = (a for a in restarted.get("/v1/approvals", state="all") if a["session"] == session["id"])
    late = restarted.api.post(f"/v1/approvals/{approval['id']}", json={"decision": "approve"})
    assert (approval["state"], late.status_code) == ("expired", 409)
    assert approval["config"] not in restarted.ran(800)
    assert [run["config"] for run in session["runs"]] == [{"x": 1, "y": 1}]


def test_sigterm_stops_every_process_quietly(server):
    assert server.stop(signal.SIGTERM) == 130
    assert "Traceback" not in server.errors()
