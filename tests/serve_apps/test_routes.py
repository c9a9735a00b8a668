"""The routes of a real server."""

import ipaddress
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from commandline import autotune, autotune_json
from live_server import install_held, until

from autotune.core.job import Job
from autotune.core.run import Run
from autotune.store.store import Store


def test_the_routes_are_described_and_the_root_leads_to_the_console(server):
    paths = server.get("/openapi.json")["paths"]
    names = "health workloads runs sessions sessions/{id} approvals audit fleet"
    assert all("get" in paths[f"/v1/{name}"] for name in names.split())
    names = "predict decide ask sessions sessions/{id}/cancel approvals/{id}"
    assert all("post" in paths[f"/v1/{name}"] for name in names.split())
    assert server.api.get("/", follow_redirects=True).url.path == "/ui/"
    assert {"gemm", "valley"} <= {workload["name"] for workload in server.get("/v1/workloads")}
    assert server.get("/v1/fleet")["machines"][0]["cores"] >= 1


def test_the_predictor_takes_lists_and_picks_up_new_runs_without_a_restart(server):
    store = Store(server.home)
    job = Job("sort", {"rows": 10}, "rack")
    store.add_all(Run(job, {"chunk": chunk}, metrics={"seconds": 1.0 * chunk}) for chunk in (2, 4))
    assert server.post("/v1/predict", **job.to_json())["config"] == {"chunk": 2}

    store.add(Run(job, {"chunk": 8}, metrics={"seconds": 0.1}))
    picks = server.api.post("/v1/predict", json=[job.to_json(), {"workload": "valley"}]).json()
    assert picks[0]["config"] == {"chunk": 8}
    assert picks[1]["config"].keys() == {"x", "y"}
    assert all({"confidence", "familiar", "reasons"} <= pick.keys() for pick in picks)

    move = server.post("/v1/decide", **job.to_json(), config={"chunk": 4})
    assert sum(option["probability"] for option in move["options"]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("path", ["/v1/predict", "/v1/sessions", "/ui/", "/ui/config", "/openapi.json"])
def test_both_deployments_need_a_token(server, path):
    assert server.client().post(path, json={"workload": "valley"}).status_code == 401
    assert server.api.post(path, json={}, headers={"origin": "http://localhost:1"}).status_code == 403


def test_only_approved_moves_run_and_of_simultaneous_approvers_one_wins(server):
    session_id = server.start_session(4, budget=3)
    rejected = server.session_when(session_id, "waiting")["approval"]
    server.post(f"/v1/approvals/{rejected}", decision="reject", note="not that one")
    pending = until(lambda: server.get("/v1/approvals"))[0]
    assert pending["level"] in ("confirm", "escalate")
    assert pending["config"] not in server.ran(4)

    # A session that waits for a person does not hold up the next.
    other = server.session_when(server.start_session(1, budget=1), "done")
    assert other["best"]["metrics"]["cost"] == 1

    def approve(name):
        body = {"decision": "approve", "whole_session": True}
        return server.client(name).post(f"/v1/approvals/{pending['id']}", json=body)

    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(approve, ["alice", "bob"] * 3))
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 5
    winner = next(answer.json()["decided_by"] for answer in answers if answer.is_success)

    session = server.session_when(session_id, "done")
    assert (session["approved_by"], len(session["runs"])) == (winner, 3)
    allowed, entries = [], server.get("/v1/audit", session=session_id)
    for entry in entries:
        allowed += [entry["config"]] if entry["event"] in ("approved", "move_allowed") else []
        assert entry["event"] != "run_finished" or entry["config"] in allowed
    refused = next(entry for entry in entries if entry["event"] == "rejected")
    assert (refused["by"], refused["note"]) == ("alice", "not that one")
    assert pending["config"] in server.ran(4)
    assert refused["config"] not in server.ran(4)
    assert all(config in allowed for config in server.ran(4))
    stored = server.get("/v1/runs", workload="valley", input="centre=4")
    assert {run["id"] for run in stored} == {entry["run"] for entry in entries if "run" in entry}


def test_a_sweep_on_the_command_line_shares_the_store_with_the_server(server, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_HOME", str(server.home))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    job = {"workload": "valley", "inputs": {"centre": 5}}
    server.post("/v1/predict", **job)
    swept = autotune_json("sweep", "valley", "-i", "centre=5", "--exhaustive", "--runner", "local")
    pick = server.post("/v1/predict", **job)
    assert pick["config"] == swept["best"]["config"] == {"x": 4, "y": 1}
    assert "it is the best of the 8 measured for this job" in pick["reasons"]
    assert len(server.get("/v1/runs", workload="valley", input="centre=5")) == len(server.ran(5))

    # Ray's own $OMP_NUM_THREADS is no change to the job.
    resumed = server.session_when(server.start_session(5, resume=True, approved=True), "done")
    assert (resumed["measured"], resumed["reused"]) == (0, 8), resumed["notes"]


def test_every_process_listens_and_connects_on_loopback_only(server):
    addresses = []
    for process in server.processes():
        with suppress(psutil.NoSuchProcess):
            addresses += [
                end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end
            ]
    assert len(addresses) > 10
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses), addresses


def test_a_port_in_use_is_refused(server):
    assert "already in use" in autotune("serve", "--port", server.port, status=2).stderr


def test_a_dispatch_table_is_served(server):
    Store(server.home).add_all(
        Run(Job("tiled", {"n": n}, "rack"), {"tile": tile}, metrics={"seconds": 1 + abs(n - tile)})
        for n in (8, 64)
        for tile in (8, 64)
    )
    assert list(server.get("/v1/table", workload="tiled")["machines"]) == ["rack"]
    names = {}
    exec(server.api.get("/v1/table?workload=tiled&format=py").text, names)
    assert [names["lookup"]({"n": n})["tile"] for n in (10, 100)] == [8, 64]
    assert server.api.get("/v1/table?workload=tiled&machine=none").status_code == 400


def test_a_spec_that_is_edited_while_its_session_is_queued(server):
    for name in ("ahead", "edited", "broken"):
        folder = install_held(server.home, name)
    (folder / "hold-1").touch()
    ahead, edited, broken = (
        server.post("/v1/sessions", workload=name, approved=True)["id"]
        for name in ("ahead", "edited", "broken")
    )
    server.session_when(ahead, "running")
    spec = folder / "edited.toml"
    spec.write_text(
        spec.read_text().replace("[1, 2]", "[3, 4]").replace("minimize", "maximize").replace("{x}", "{x} 0")
    )
    (folder / "broken.toml").write_text("run = ")
    server.post(f"/v1/sessions/{ahead}/cancel")

    # It runs the spec as it is now, for the objective that it was asked for, and says so.
    session = server.session_when(edited, "done")
    assert (session["best"]["config"], session["objective"]["maximize"]) == ({"x": 4}, False)
    assert any("changed after this was asked for" in note for note in session["notes"])
    assert "broken" in server.session_when(broken, "failed")["error"]
    (folder / "broken.toml").unlink()
    (folder / "hold-1").unlink()
