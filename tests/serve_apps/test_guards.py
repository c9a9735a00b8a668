"""Bad and hostile requests, against the server's applications without Ray."""

import base64
import json

import pytest
from commandline import autotune
from live_server import TOKENS, install_valley, until
from starlette.testclient import TestClient

from autotune.bundled.serve_apps import api
from autotune.bundled.serve_apps.launch import Listener, _checked
from autotune.bundled.serve_apps.service import Service
from autotune.bundled.serve_apps.settings import Settings
from autotune.bundled.serve_apps.tokens import read_tokens
from autotune.core.errors import InputError
from autotune.facility.facility import MOST_OPEN_SESSIONS, Facility


@pytest.fixture
def connect(home):
    install_valley(home)

    def connected(peer="127.0.0.1", **settings):
        service = Service(Settings(**settings))
        routes = api.predict_routes, api.advice_routes, api.run_routes, api.sweep_routes, api.session_routes
        app = api.guarded_app(service, *(make(service) for make in routes))
        return TestClient(app, "http://127.0.0.1:8765", client=(peer, 50000))

    return connected


@pytest.fixture
def tokens(tmp_path):
    path = tmp_path / "tokens.toml"
    path.write_text(f'alice = "{TOKENS["alice"]}"\n')
    return path


VALLEY = {"workload": "valley"}


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("predict", "{", 400, "not valid JSON"),
        ("predict", '{"workload": "valley", "inputs": {"centre": NaN}}', 400, "not valid JSON"),
        ("predict", '{"workload": "\\ud800"}', 400, "not valid JSON"),
        pytest.param("predict", "[" * 10_000, 400, "not valid JSON", id="nested"),
        pytest.param("predict", " " * (1 << 20) + "{}", 413, "1 MiB", id="large"),
        ("predict", "", 400, "required"),
        ("predict", "7", 400, "JSON object"),
        ("predict", {"workload": "valey"}, 400, "did you mean 'valley'"),
        ("predict", {**VALLEY, "input": {}}, 400, "did you mean 'inputs'"),
        ("predict", {**VALLEY, "inputs": {"center": 1}}, 400, "did you mean 'centre'"),
        ("predict", {**VALLEY, "inputs": {"centre": [1]}}, 400, "must be a number"),
        ("predict", [VALLEY, {"workload": "nope"}], 400, "jobs.1: unknown workload"),
        ("predict", [VALLEY] * 1001, 400, "at most 1000"),
        ("predict", {**VALLEY, "inputs": {"centre": "128,256"}}, 400, "one number or several"),
        ("sessions", {**VALLEY, "limits": "seconds"}, 400, "compares nothing"),
        ("sessions", {**VALLEY, "limits": "cost < 9 and size - 2"}, 400, "compares nothing"),
        ("decide", {**VALLEY, "config": {"x": 99}}, 400, "knob 'x'"),
        ("ask", {**VALLEY, "question": ""}, 400, "question"),
        ("sessions", {**VALLEY, "run": "id"}, 400, "unknown key 'run'"),
        ("sessions", {**VALLEY, "inputs": {"label": "--output=x"}}, 400, "`choices`"),
        ("sessions", {**VALLEY, "mode": "tune", "config": {"x": "1; id"}}, 400, "knob 'x'"),
        ("sessions", {**VALLEY, "machine": "A100"}, 400, "no machine 'A100'"),
        ("sessions", {**VALLEY, "budget": 0}, 400, "budget"),
        ("sessions", {**VALLEY, "minimize": "costs"}, 400, "did you mean 'cost'"),
        ("sessions", {**VALLEY, "minimize": ["cost", "size"], "mode": "plan"}, 400, "one objective"),
        ("sessions", {**VALLEY, "limits": ["cost <"]}, 400, "cost <"),
        ("sessions", {**VALLEY, "time": "soon"}, 400, "duration"),
        ("sessions", {**VALLEY, "by": "eve\nalice"}, 400, "printable"),
        ("sessions/nope/cancel", "", 404, "no session"),
        ("approvals/nope", {"decision": "approve"}, 404, "no approval"),
        ("approvals/nope", {"decision": "maybe"}, 400, "'approve' or 'reject'"),
        ("import", "\0\1\2", 400, "upload"),
        ("import?units=ms", "x,time\n1,2\n", 400, "units"),
        ("import?input=n=1&input=n=2", "x,time\n1,2\n", 400, "two values"),
        ("nope", {}, 404, "not found"),
        ("runs", {}, 405, "not allowed"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(connect, path, body, status, cause):
    answer = connect().post(f"/v1/{path}", content=body if isinstance(body, str) else json.dumps(body))
    assert answer.status_code == status
    assert cause in answer.json()["error"]
    assert Facility().audit(10) == []


def test_a_path_is_never_loaded_not_even_as_the_name_of_uploaded_runs(connect, tmp_path):
    plugin, marker = tmp_path / "plugin.py", tmp_path / "loaded"
    plugin.write_text(f"open({str(marker)!r}, 'w')\n")
    client, job = connect(), {"workload": str(plugin)}
    assert "unknown workload" in client.post("/v1/sessions", json=job).json()["error"]

    upload = {"file_name": "../runs.csv", "by": "dana", **job}
    assert client.post("/v1/import", params=upload, content="x,seconds\n1,2\n2,1\n").json()["added"] == 2
    assert client.post("/v1/predict", json=job).json()["config"] == {"x": 2}
    assert len(client.get("/v1/runs", params=job).json()) == 2
    assert client.get("/v1/workloads").is_success
    assert "no spec" in client.post("/v1/sessions", json=job).json()["error"]
    assert not marker.exists()
    assert [(entry["event"], entry["by"]) for entry in Facility().audit(10)] == [("imported", "dana")]


def test_an_uploaded_manifest_cannot_read_the_servers_files(connect, tmp_path):
    trace = tmp_path / "private.csv"
    trace.write_text("relative_time_s,power_total_W\n0,123\n1,123\n")
    manifest = f"model_label,num_gpus,max_num_seqs,trace_file\nm,1,8,{trace}\n"
    client = connect()
    client.post("/v1/import", params={"file_name": "manifest.csv"}, content=manifest)
    assert client.get("/v1/runs").json() == []
    files = {
        "file": ("manifest.csv", manifest),
        "attached": (trace.name, trace.read_text().replace("123", "7")),
    }
    assert client.post("/v1/import", files=files).json()["added"] == 1
    assert client.get("/v1/runs").json()[0]["metrics"]["joules"] == 7


def test_the_queue_of_sessions_has_a_limit(connect):
    client = connect()
    answers = [client.post("/v1/sessions", json=VALLEY) for _ in range(MOST_OPEN_SESSIONS + 1)]
    assert [answer.status_code for answer in answers] == [201] * MOST_OPEN_SESSIONS + [429]
    assert client.post(f"/v1/sessions/{answers[0].json()['id']}/cancel").json()["state"] == "cancelled"
    assert client.post("/v1/sessions", json=VALLEY).status_code == 201


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),
        ({"host": "[::1]:8765"}, 200),
        ({"host": "evil.example"}, 403),
        ({"host": "127.0.0.1.evil.example"}, 403),
        ({"host": "evil.example@127.0.0.1"}, 403),
        ({"x-forwarded-host": "evil.example"}, 403),
        ({"origin": "http://evil.example"}, 403),
        ({"origin": "http://127.0.0.1:9000"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_refused(connect, headers, status):
    assert connect().get("/v1/sessions", headers=headers).status_code == status


def test_gradios_file_routes_and_file_inputs_are_closed(connect, tmp_path):
    client = connect()
    for route in (f"file={tmp_path}", "proxy=x", "upload", "queue/join", "vibe-edit", "component_server"):
        assert "there is no route" in client.post(f"/ui/gradio_api/{route}").json()["error"]
    event = {"fn_index": 0, "data": [{"path": str(tmp_path), "meta": {"_type": "gradio.FileData"}}]}
    assert "cannot name a file" in client.post("/ui/gradio_api/run/predict", json=event).json()["error"]


def test_other_machines_need_a_token_which_names_them_and_can_be_revoked(connect, tokens):
    assert connect(peer="192.0.2.7").get("/v1/audit").status_code == 403

    client = connect(peer="192.0.2.7", tokens=tokens, allow_hosts=["Tuner.example"])
    bearer = {"authorization": f"Bearer {TOKENS['alice']}", "host": "tuner.example"}
    basic = {"authorization": b"Basic " + base64.b64encode(f"root:{TOKENS['alice']}".encode())}
    assert client.get("/v1/health").status_code == 200
    for wrong in ("", "Bearer ", f"Bearer {TOKENS['bob']}", "Basic ???"):
        assert client.get("/v1/audit", headers={"authorization": wrong}).status_code == 401
    for headers in (bearer, basic):
        assert client.post("/v1/sessions", json=VALLEY, headers=headers).json()["requested_by"] == "alice"
    assert client.post("/v1/sessions", json={**VALLEY, "by": "bob"}, headers=bearer).status_code == 400

    tokens.write_text(f'bob = "{TOKENS["bob"]}"\n')
    until(lambda: client.get("/v1/audit", headers=bearer).status_code == 401)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no tokens"),
        ("alice secret", "write each line"),
        ('a = "short"', "16 to"),
        (f'a = "{"x" * 16}"\nb = "{"x" * 16}"', "same token"),
    ],
)
def test_a_bad_token_file_is_refused(tokens, content, cause):
    tokens.write_text(content)
    with pytest.raises(InputError, match=cause):
        read_tokens(tokens)


def test_serve_refuses_other_interfaces_without_tokens():
    assert "needs --tokens" in autotune("serve", "--host", "0.0.0.0", status=2).stderr


def test_serve_refuses_other_interfaces_without_tls_unless_told(tokens):
    tokens.write_text(f'alice = "{"x" * 16}"')
    assert "or --no-tls" in autotune("serve", "--host", "0.0.0.0", "--tokens", tokens, status=2).stderr
    assert _checked(Settings(tokens=tokens), Listener("0.0.0.0", no_tls=True)).allow_hosts == ("0.0.0.0",)
