from dataclasses import replace

from autotune.bundled.serve_apps.console.playground import _pick
from autotune.core.curve import RAMP, Curve, Load
from autotune.core.decision import Decision
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.facility.policy import ApprovalPolicy
from autotune.jobs.jobs import open_job
from autotune.store.store import Store


def test_a_ramp_shows_its_levels_and_the_pick_is_not_its_own_runner_up():
    job = Job("served", {}, "rack")
    runs = []
    for slots, level, seconds in ((1, 8, 3.0), (2, 16, 2.0)):
        run = Run(job, {"slots": slots, "clients": RAMP}, metrics={"seconds": seconds})
        runs.append(replace(run, curve=Curve("clients", (Load(level, run.metrics),), level, "")))
    Store().add_all(runs)
    expected = {"metric": "seconds", "estimate": 9.0, "low": 9.0, "high": 9.0}
    others = [{"config": run.config, "expected": expected} for run in runs]
    pick = Decision({"slots": 2, "clients": 16}, 0.9, True, expected=expected, runners_up=others)

    card, _, runners_up = _pick(open_job("served"), pick, ApprovalPolicy()).partition("<tbody>")
    assert "2 stime, as measured" in card.striptags()
    assert runners_up.striptags() == "slots=1 clients=83 stime, as measured"
