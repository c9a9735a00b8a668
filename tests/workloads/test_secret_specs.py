import subprocess

import pytest
from commandline import autotune

SCRIPT = """
[ "$API_TOKEN $2" = "tok-51b7e0 postgres://u:hunter2@db" ] || exit 3
[ $1 = 128 ] && { echo "error: $API_TOKEN has no access to $2" >&2; exit 1; }
echo cost=$((100 / $1))
"""
SPEC = """
run = "sh p.sh {b} {db}"
repeats = 1
env.API_TOKEN = "tok-51b7e0"
inputs.db = "postgres://u:hunter2@db"
knobs.b = [8, 32, 128]
metrics.cost.regex = 'cost=(\\d+)'
objective.minimize = "cost"
"""
ONE_LINE = [
    *("--name", "job", "-k", "b=8,32,128", "--env", "API_TOKEN=tok-51b7e0", "--metric", r"cost=cost=(\d+)"),
    *("--minimize", "cost", "--", "sh", "p.sh", "{b}", "postgres://u:hunter2@db"),
]


@pytest.mark.parametrize("arguments", [["job.toml"], ONE_LINE])
def test_a_job_gets_its_secrets_and_nothing_else_does(arguments, tmp_path, home, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.sh").write_text(SCRIPT)
    (tmp_path / "job.toml").write_text(SPEC)
    commands = [["sweep", *arguments], ["best", "job"], ["report", "job", "-o", "r.html"], ["export"]]
    results = [autotune(*command) for command in commands]
    assert 'API_TOKEN="${API_TOKEN:?}" sh p.sh 32' in results[1].stdout
    assert "has no access to" in results[3].stdout
    texts = [result.stdout + result.stderr for result in results]
    assert not any("hunter2" in text or "tok-51b7e0" in text for text in texts)
    assert subprocess.run(["grep", "-rE", "hunter2|tok-51b7e0", "r.html", home]).returncode == 1
    if arguments is ONE_LINE:
        assert "was not stored" in autotune("sweep", "job", "--fresh", status=2).stderr
        monkeypatch.setenv("API_TOKEN", "tok-51b7e0")
        monkeypatch.setenv("DATABASE_URL", "postgres://u:hunter2@db")
        assert "sh p.sh 32" in autotune("sweep", "job", "--fresh").stdout
