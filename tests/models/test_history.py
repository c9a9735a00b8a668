"""Which stored runs are a job's own, and which are its history."""

from histories import SPACE, run_of, seconds

from autotune.core.job import Job
from autotune.models.history import read_history
from autotune.store.store import Store

JOB = Job("job", {"size": 100}, "node")
OTHER = Job("job", {"size": 200}, "node")


def sweep(job, series, count=5, factor=1, **fields):
    configs = SPACE.listed[:count]
    runs = [run_of(job, each, factor * seconds(each), series=series, **fields) for each in configs]
    Store().add_all(runs)


def series_in(history, job=JOB):
    return [source.series for source in history.sources if source.job == job]


def test_every_earlier_series_is_history_and_the_newest_counts_most():
    for series in range(4):
        sweep(JOB, series)
    resumed = read_history(Store(), JOB)
    assert {run.series for run in resumed.own} == {3}
    assert series_in(resumed) == [0, 1, 2]
    anew = read_history(Store(), JOB, fresh=True)
    assert not anew.own
    assert series_in(anew) == [0, 1, 2, 3]
    assert list(anew.distances) == sorted(set(anew.distances), reverse=True)


def test_a_large_old_series_outlasts_many_small_ones():
    sweep(JOB, 0, count=20)
    for series in range(1, 20):
        sweep(JOB, series, count=2)
    assert series_in(read_history(Store(), JOB, fresh=True)) == [0, *range(9, 20)]


def test_a_jobs_own_series_can_be_left_out_while_other_jobs_guide():
    sweep(JOB, 0)
    sweep(JOB, 1, fingerprint="older")
    sweep(OTHER, 0)
    history = read_history(Store(), JOB, fresh=True, own_history=False)
    assert [source.job for source in history.sources] == [OTHER]
    assert not history.own


def test_deleted_runs_are_forgotten_even_if_as_many_take_their_place():
    sweep(JOB, 0, origin="imported")
    before = read_history(Store(), JOB).own[0].metrics["seconds"]
    Store().remove_imported([JOB], keep=())
    sweep(JOB, 0, factor=2)
    assert read_history(Store(), JOB).own[0].metrics["seconds"] == 2 * before
