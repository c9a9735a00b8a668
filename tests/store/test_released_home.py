"""A whole home that release 0.1 wrote. Every later release must pass this on the fixture as it is."""

import shutil
from pathlib import Path

import pytest

import autotune
from autotune.api import upkeep
from autotune.facility.facility import Facility
from autotune.facility.wording import describe
from autotune.fleet.fleet import fleet_status
from autotune.jobs.jobs import open_job
from autotune.jobs.listing import describe_store
from autotune.models.learned import load_learned
from autotune.reports.card import outcome_parts
from autotune.runners.watcher import Watcher
from autotune.session.request import Request
from autotune.store.store import Store

FIXTURE = Path(__file__).parents[1] / "fixtures" / "released_home_0_1"


@pytest.fixture(autouse=True)
def project(home, tmp_path, monkeypatch):
    """The records name the project's folder, so they are pointed at its copy."""
    folder = shutil.copytree(FIXTURE / "project", tmp_path / "project")
    for path in shutil.copytree(FIXTURE / "home", home).rglob("*.json"):
        path.write_text(path.read_text().replace("/srv/project", str(folder)))
    monkeypatch.setenv("AUTOTUNE_MACHINE", "node-a")
    monkeypatch.chdir(folder)
    return folder


def test_runs_models_audit_log_and_queue_open():
    assert describe_store()["runs"] == 217
    assert load_learned(Store()).step_model.layers
    assert open_job("history", {"n": 100}).tuner().predict().config == {"tile": 8, "threads": 2}
    facility = Facility()
    assert facility.sessions()[0].state == "done" and len(facility.audit(99)) == 10
    assert "Copy" in outcome_parts(facility.sessions()[0].outcome)
    assert any(describe(entry).startswith("done: ") for entry in facility.audit(99))
    assert [approval.config for approval in facility.approvals()] == [{"level": 3}]
    assert [(task["workload"], task["state"]) for task in fleet_status()["tasks"]] == [("pack", "queued")]


def test_verdicts_of_a_spec_and_of_one_line_stand():
    assert autotune.best_config("pack.toml") == autotune.best_config("pack") == {"level": 2}
    assert autotune.best_config("cost.sh") == {"x": 3}
    options = {"knobs": {"x": "1..5"}, "metrics": {"cost": r"cost=(\d+)"}, "minimize": "cost"}
    result = autotune.sweep(["./cost.sh", "{x}", "{base}"], {"base": 10}, **options)
    assert (result.config, result.speedup.estimate) == ({"x": 3}, pytest.approx(1.4))
    assert describe_store()["runs"] == 217
    checked = upkeep.check(Request("cost.sh"), Watcher())
    assert checked.status == "ok" or "hardware" in checked.reason


def test_a_run_that_was_cut_short_is_a_bound_and_another_objective_keeps_the_verdict(project):
    before = autotune.sweep("pack.toml")
    assert {run.config["level"]: str(run.status) for run in before.runs}[3] == "pruned"
    assert (before.config, before.verified) == ({"level": 2}, True)
    # No run need take three seconds to show that it is measured again.
    (project / "sleep").write_text("#!/bin/sh\n")
    (project / "sleep").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(project), prepend=":")
        assert autotune.sweep("pack.toml", minimize="bytes").config == {"level": 3}
    assert autotune.best_config("pack") == {"level": 2}
