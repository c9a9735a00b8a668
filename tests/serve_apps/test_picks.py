"""The predictor keeps its picks, and no longer than what they rest on."""

from live_server import install_valley, until

from autotune.bundled.serve_apps.picks import Picks
from autotune.bundled.serve_apps.schemas import JobBody
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.jobs.jobs import open_job
from autotune.models.learned import Learned
from autotune.store.store import Store


def test_picks_are_those_of_the_command_line_and_follow_runs_and_models():
    def record(rows, best):
        job = Job("sort", {"rows": rows}, "rack")
        store.add_all(Run(job, {"chunk": n}, metrics={"seconds": 1.0 + abs(n - best)}) for n in (1, 2, 4))

    store = Store()
    record(10, best=1)
    picks, jobs = Picks(store), [JobBody(workload="sort", inputs={"rows": rows}) for rows in (12, 900)]
    assert [pick["config"]["chunk"] for pick in picks.for_jobs(jobs)] == [1, 1]

    record(1000, best=4)
    found = picks.for_jobs(jobs)
    assert [pick["config"]["chunk"] for pick in found] == [1, 4]
    assert found == [open_job("sort", job.inputs).tuner().predict().to_json() for job in jobs]
    assert picks.for_job(jobs[0]) is found[0]

    Learned().save(store)
    assert picks.for_job(jobs[0]) is not found[0]


def test_picks_follow_a_changed_spec(home):
    install_valley(home)
    picks, job, spec = Picks(Store()), JobBody(workload="valley"), home / "plugins" / "valley.toml"
    assert picks.for_job(job)["config"]["x"] == 1
    spec.write_text(spec.read_text().replace("x = [1, 2, 3, 4]", "x = [7, 8]"))
    until(lambda: picks.for_job(job)["config"]["x"] == 7, seconds=30)


def test_a_recorded_space_gains_the_configurations_of_later_runs():
    store, job = Store(), Job("sort", {"rows": 10}, "rack")
    store.add_all(Run(job, {"chunk": n}, metrics={"seconds": 9.0 - n}) for n in (1, 2))
    picks, asked = Picks(store), JobBody(workload="sort", inputs={"rows": 12})
    assert picks.for_job(asked)["config"] == {"chunk": 2}
    store.add(Run(job, {"chunk": 8}, metrics={"seconds": 1.0}))
    assert picks.for_job(asked)["config"] == {"chunk": 8}
