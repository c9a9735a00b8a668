"""What is looked up from the store follows the job as it is now."""

import pytest
from benches import FormulaRunner, run_on, simulated_job

import autotune
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.jobs.jobs import open_job
from autotune.jobs.trade_off import trade_off
from autotune.store.store import Store
from autotune.tables.stored import stored_table

ROWS = [{"n": 64}, {"n": 256}]


def tiled(**keys):
    return simulated_job("job", {"tile": [1, 4, 64]}, Store(), inputs={"n": 64}, **keys)


def sweep(job):
    return run_on(FormulaRunner(lambda config: 1 + 64 / config["tile"]), job, rows=ROWS)


def test_a_table_follows_a_constraint_that_was_added_since_its_sweep():
    timed = sweep(tiled()).table
    assert stored_table("job") == timed and timed.lookup({"n": 10}) == {"tile": 64}
    table = stored_table(tiled(constraints=["tile <= n"]).workload)
    assert table.lookup({"n": 10})["tile"] <= 10
    assert [table.lookup(row) for row in ROWS] == [{"tile": 64}] * 2


def test_a_table_leaves_out_a_value_that_was_removed_since_its_sweep():
    timed = sweep(tiled(constraints=["tile <= n"])).table
    assert stored_table("job") == timed and timed.lookup({"n": 2}) == {"tile": 1}
    fewer = simulated_job("job", {"tile": [4, 64]}, Store(), inputs={"n": 64}, constraints=["tile <= n"])
    assert {"tile": 1} not in stored_table(fewer.workload).configs


def test_a_kept_table_goes_stale_with_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.log").write_text("one")
    sweep(tiled(run="cat data.log"))
    assert autotune.best_config("job", {"n": 100}, fallback=True) == {"tile": 64}
    (tmp_path / "data.log").write_text("other")
    with pytest.raises(autotune.AutotuneError, match=r"data\.log changed"):
        autotune.best_config("job", {"n": 100}, fallback=True)


@pytest.mark.parametrize(
    ("metric", "frontier"), [("qps", [1, 2]), ("speedup", [1, 2]), ("errors_per_s", [1])]
)
def test_a_second_metric_has_the_direction_of_its_name(metric, frontier):
    Store().add_all(Run(Job("w", {}, "m"), {"x": x}, metrics={"seconds": x, metric: x}) for x in (1, 2))
    _, runs = trade_off(open_job("w", machine="m"), metric)
    assert [run.config["x"] for run in runs] == frontier


def test_runs_that_were_removed_do_not_live_on_in_memory():
    store = Store()
    job = Job("w", {"n": 10}, "m")
    for best in (1, 2):
        store.remove([job], lambda run: True)
        store.add_all(Run(job, {"x": x}, metrics={"seconds": 1 if x == best else 9}) for x in (1, 2))
        assert open_job("w", {"n": 11}, "m").tuner().predict().config == {"x": best}
