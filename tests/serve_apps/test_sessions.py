"""Each kind of session, through the routes. They run in this process, which spares each a start on Ray."""

import pytest
from live_server import install_valley
from starlette.testclient import TestClient

from autotune.bundled.serve_apps import api
from autotune.bundled.serve_apps.service import Service
from autotune.bundled.serve_apps.settings import Settings
from autotune.facility.supervisor import run_to_end


@pytest.fixture
def client(home):
    install_valley(home)
    service = Service(Settings())
    app = api.guarded_app(service, api.sweep_routes(service), api.session_routes(service))
    return TestClient(app, "http://127.0.0.1:8765", client=("127.0.0.1", 50000))


@pytest.fixture
def run_session(client, home):
    def run(**options):
        asked = client.post("/v1/sessions", json={"workload": "valley", "approved": True, **options})
        session_id = asked.raise_for_status().json()["id"]
        run_to_end(home, session_id)
        session = client.get(f"/v1/sessions/{session_id}").json()
        assert session["state"] == "done", session
        return session

    return run


@pytest.mark.parametrize(("mode", "start"), [("plan", {}), ("tune", {"x": 1, "y": 2})])
def test_plan_and_tune_sessions_end_with_a_confirmed_gain(run_session, mode, start):
    session = run_session(inputs={"centre": 6}, mode=mode, config=start)
    assert (session["mode"], session["verdict"], session["confirmed"]) == (mode, "better", True)
    assert session["best"]["metrics"]["cost"] < session["baseline"]["metrics"]["cost"]
    assert session["baseline"]["config"] == (start or {"x": 1, "y": 1})
    assert session["baseline_name"] == ("the start" if start else "the default")


def test_a_session_sweeps_many_inputs_and_its_sweep_is_listed_compared_and_deleted(client, run_session):
    rows = [{"centre": 31}, {"centre": 32, "weight": 2}]
    table = run_session(inputs=rows, budget=6)
    shared = run_session(inputs=rows, budget=6, one_config=True)
    assert (table["scope"], shared["scope"]) == ("table", "one_config")
    assert {run["inputs"]["centre"] for run in table["runs"]} == {31, 32}

    listed = [entry["id"] for entry in client.get("/v1/sweeps?workload=valley").json()]
    assert listed == [shared["sweep"], table["sweep"]]
    assert client.get(f"/v1/sweeps/{table['sweep']}").json()["table"]["configs"]
    changed = client.get(f"/v1/sweeps/{table['sweep']}/compare/{shared['sweep']}").json()["changed"]
    assert changed == ["what was sought: a table, then one setting for all"]
    for sweep in listed:
        assert client.delete(f"/v1/sweeps/{sweep}").json()["removed"]
    assert client.get(f"/v1/sweeps/{listed[0]}").status_code == 404
    refused = client.post("/v1/sessions", json={"workload": "valley", "one_config": True})
    assert refused.status_code == 400 and "several inputs" in refused.text
