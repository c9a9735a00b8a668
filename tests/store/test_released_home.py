"""Whole homes that earlier releases wrote. Every later release must pass this on the fixtures as they are."""

import shutil
from pathlib import Path

import pytest

import autotune
from autotune.api import upkeep
from autotune.api.history import result_of
from autotune.cli.summary import print_result
from autotune.facility.facility import Facility
from autotune.facility.supervisor import request_for
from autotune.facility.wording import describe
from autotune.fleet.fleet import fleet_status
from autotune.jobs.answers import answer, as_last_swept, best_run
from autotune.jobs.jobs import open_job
from autotune.jobs.listing import describe_store
from autotune.jobs.suggestions import tell
from autotune.models.learned import load_learned
from autotune.reports.card import verdict_parts
from autotune.runners.watcher import Watcher
from autotune.session.request import Request
from autotune.store.store import Store
from autotune.store.sweeps import Sweeps
from autotune.tables.stored import stored_table

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def release(home, tmp_path, monkeypatch):
    """Opens a release's home. The records name the project's folder, so they are pointed at its copy."""

    def open_home(version):
        fixture = FIXTURES / f"released_home_{version.replace('.', '_')}"
        folder = shutil.copytree(fixture / "project", tmp_path / "project")
        for path in shutil.copytree(fixture / "home", home).rglob("*.json"):
            path.write_text(path.read_text().replace("/srv/project", str(folder)))
        monkeypatch.setenv("AUTOTUNE_MACHINE", "node-a")
        monkeypatch.chdir(folder)
        return folder

    return open_home


def passes(checked):
    """The fixtures were written on a machine that may differ from this one."""
    return checked.status == "ok" or "hardware" in checked.reason


def test_runs_models_audit_log_and_queue_of_0_1_open(release):
    release("0.1")
    assert describe_store()["runs"] == 217
    assert load_learned(Store()).step_model.layers
    assert open_job("history", {"n": 100}).tuner().predict().config == {"tile": 8, "threads": 2}
    facility = Facility()
    assert facility.sessions()[0].state == "done" and len(facility.audit(99)) == 10
    assert "Copy" in verdict_parts(facility.sessions()[0].verdict)
    assert any(describe(entry).startswith("done: ") for entry in facility.audit(99))
    assert [approval.config for approval in facility.approvals()] == [{"level": 3}]
    assert [(task["workload"], task["state"]) for task in fleet_status()["tasks"]] == [("pack", "queued")]


def test_verdicts_of_0_1_stand(release):
    release("0.1")
    assert autotune.best_config("pack.toml") == autotune.best_config("pack") == {"level": 2}
    verdict = answer(open_job("cost.sh"))
    assert (verdict.best.run.config, verdict.speedup.estimate) == ({"x": 3}, pytest.approx(1.4))
    assert verdict.confirmed and passes(upkeep.check(Request("cost.sh"), Watcher()))


def test_a_run_that_0_1_cut_short_is_a_bound_which_another_objective_measures(release):
    project = release("0.1")
    assert {run.config["level"]: str(run.status) for run in open_job("pack").runs()}[3] == "pruned"
    # No run need take three seconds to show that it is measured again.
    (project / "sleep").write_text("#!/bin/sh\n")
    (project / "sleep").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(project), prepend=":")
        result = autotune.sweep("pack.toml", minimize="bytes", resume=True)
    assert result.config == {"level": 3} and result.reused


def test_every_kind_of_answer_of_0_2_stands(release):
    release("0.2")
    plain = open_job("plain")
    assert [best_run(as_last_swept(plain, metric)).config["k"] for metric in (None, "cost")] == [8, 4]
    frontier = answer(open_job("frontier"))
    assert frontier.confirmed and [point.run.config["k"] for point in frontier.points] == [4, 8]
    assert autotune.best_config("frontier", limits="size < 200") == {"k": 8}
    assert [autotune.best_config("shared", inputs)["k"] for inputs in ({}, {"n": 10}, {"n": 640})] == [4] * 3
    for table in (stored_table("shapes"), autotune.Table.load("shapes.json")):
        assert [table.lookup({"n": n})["k"] for n in (10, 160, 640)] == [2, 4, 8]
    assert answer(as_last_swept(open_job("shapes", {"n": 10}))).confirmed
    for name in ("plain", "frontier", "shapes", "shared"):
        assert passes(upkeep.check(Request(name), Watcher())), name


def test_the_sweeps_of_0_2_are_in_the_history(release):
    release("0.2")
    sweeps = Sweeps(Store())
    names = sorted(sweep.workload for sweep in sweeps.all())
    assert names == ["frontier", "plain", "plain", "served", "shapes", "shared"]
    for sweep in sweeps.all():
        result = result_of(sweeps.get(sweep.id), Store())
        print_result(result)
        assert result["verdict"] == "better" and result["runs"]
    assert sweeps.delete(next(sweeps.of_workload("plain"))) == 16
    assert autotune.best_config("plain") == {"k": 4}


def test_suggestions_sessions_and_a_baseline_file_of_0_2_open(release):
    project = release("0.2")
    assert tell("told", "9cae4f190529", [1.0], {}).ok and len(open_job("told").runs()) == 2
    done, queued = Facility().sessions()
    assert done.verdict.confirmed and "x better in cost" in verdict_parts(done.verdict)
    assert queued.state == "queued" and request_for(queued).target == "served"
    assert (
        upkeep.check_baseline(Request("plain"), project / "perf.json", Watcher(), update=False).status == "ok"
    )
    (project / "data.txt").write_text("other")
    with pytest.raises(autotune.AutotuneError, match="txt changed"):
        autotune.best_config("plain")
