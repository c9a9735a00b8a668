"""`autotune doctor` on this machine."""

from commandline import autotune_json

from autotune.core.job import Machine
from autotune.runners import diagnosis


def test_every_check_runs_and_a_broken_store_is_a_problem(home):
    home.write_text("a file where the folder should be")
    report = autotune_json("doctor", status=1)
    statuses = {check["name"]: check["status"] for check in report["checks"]}
    assert {"cores", "governor", "load", "CPU power"} <= statuses.keys() and not report["ok"]
    assert (statuses["Ray"], statuses["store"]) == ("ok", "problem") and statuses["cpu"] != "problem"
    assert report["versions"]["ray"] and len(report["machines"]) == 1


def test_a_quota_and_a_governor_that_follows_the_load_get_advice(tmp_path, monkeypatch):
    (folder := tmp_path / "cpu1" / "cpufreq").mkdir(parents=True)
    (folder / "scaling_governor").write_text("ondemand\n")
    monkeypatch.setattr(diagnosis, "_CPUS", tmp_path)
    monkeypatch.setattr(diagnosis, "allowed_cores", lambda: [0, 1, 2])
    assert "cpupower" in diagnosis._governor().advice
    assert diagnosis._cores(Machine("small", cores=2)).status == "warning"
