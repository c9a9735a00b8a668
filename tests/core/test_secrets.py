import json
import stat
import time

import pytest
from commandline import autotune

from autotune.core import secrets
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.core.secrets import masked, remember_secrets
from autotune.store.store import Store


@pytest.fixture(autouse=True)
def nothing_declared(monkeypatch):
    monkeypatch.setattr(secrets, "_declared", set())


@pytest.mark.parametrize(
    "template",
    [
        "no login for postgres://u:%s@db/x",
        "redis://:%s@cache:6379",
        "amqp://u:p@%s@broker",
        "https://ghp_0123456789abcdef%s@github.com/a/b",
        "GET https://h/x?a=1&access_token=%s&b=2",
        "https://h/o?X-Amz-Signature=%s",
        "curl -H 'Authorization: Bearer %s' h",
        '{"Authorization": "Basic %s"}',
        "host=db password=%s user=u",
        "PGPASSWORD='%s' psql",
        "serve --api-key %s --port 1",
        "--token hf_0123456789%s",
    ],
)
def test_a_secret_is_known_by_its_place(template):
    text = masked(template % "hunter2")
    assert "hunter2" not in text and "[secret]" in text
    assert masked(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=4096 token=endoftext password_encryption=scram sort_key=name pass=unroll",
        "http://127.0.0.1:8000/v1?limit=5 git@github.com:a/b ssh://git@host/x",
        "postgres://u:{password}@db postgres://u:$PW@db --api-key ${KEY} --password --verbose",
        "backend=postgres 4096 false name",
    ],
)
def test_settings_and_references_stay(text, monkeypatch):
    variables = {"PGPASSWORD": "postgres", "MAX_TOKENS": "4096", "USE_AUTH": "false", "SORT_KEY": "name"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert masked(text) == text


def test_a_secret_is_known_by_its_variable(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_AbC123")
    monkeypatch.setenv("DATABASE_URL", "postgres://u:s3cr3t-pw@db")
    remember_secrets({"DB_PASSWORD": "swordfish", "THREADS": "8"})
    record = {"run": ["get", "hf_AbC123", "--password", "x"], "note": ("bad s3cr3t-pw", 8)}
    assert masked(record) == {
        "run": ["get", "[secret:HF_TOKEN]", "--password", "[secret]"],
        "note": ("bad [secret]", 8),
    }
    run = masked(Run(Job("swordfish"), {"x": "swordfish"}, reason="wrong: swordfish"))
    assert (run.config, run.reason) == ({"x": "swordfish"}, "wrong: [secret:DB_PASSWORD]")


def test_masking_takes_linear_time():
    started = time.process_time()
    for piece in ("://", "://a:", "?a", "token=", "token a", "--a", "password={", "a"):
        masked("token " + piece * 20_000)
    assert time.process_time() - started < 3


def test_the_store_neither_keeps_nor_gives_a_secret(home, monkeypatch):
    def crashed(reason):
        return Run(Job("w"), {"x": 1}, Status.CRASHED, reason=reason, output=reason)

    store = Store()
    store.add_all([crashed("no login for mysql://u:hunter2@db")])
    store.add(crashed("no login for mysql://u:hunter2@db"))
    store.add(crashed("tok-51b7e0 has expired"))
    assert not any(b"hunter2" in path.read_bytes() for path in home.rglob("*.jsonl"))
    monkeypatch.setenv("API_TOKEN", "tok-51b7e0")
    printed = autotune("runs", "--json").stdout + autotune("export").stdout
    assert "has expired" in printed and "hunter2" not in printed and "tok-51b7e0" not in printed
    assert "hunter2" not in json.dumps([run.to_json() for run in store.runs("w")])


def test_a_new_home_is_private_and_a_shared_one_stays_shared(home):
    Store().add(Run(Job("w"), {"x": 1}))
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    home.chmod(0o2770)
    Store().add(Run(Job("w"), {"x": 2}))
    assert stat.S_IMODE(home.stat().st_mode) == 0o2770
