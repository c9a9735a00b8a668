import itertools
import math
import tempfile

import pytest
from commandline import autotune, autotune_json

from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.learning.replay import (
    NO_HISTORY,
    RANDOM,
    WITH_HISTORY,
    last_replays,
    random_search,
    score,
    tuner_strategy,
)
from autotune.learning.replay_spaces import RecordedSpace, history_for, read_spaces
from autotune.stats.objective import Objective
from autotune.store.store import Store

GRID = list(itertools.product([1, 2, 4, 8, 16, 32, 64], [1, 2, 3, 4, 5, 6]))


def bowl(tile, unroll):
    return 1 + abs(math.log2(tile / 8)) + abs(unroll - 5)


def write_table(path, scale=1.0, metric="seconds", value=bowl):
    rows = [f"{tile},{unroll},{scale * value(tile, unroll) + 0.001:.6f}" for tile, unroll in GRID]
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([f"tile,unroll,{metric}", *rows, ""]))
    return path


def space_of(values, objective=None, machine="a"):
    job = Job("job", {}, machine)
    runs = [
        Run(job, {"x": x}, Status.CRASHED)
        if value is None
        else Run(job, {"x": x}, metrics={"seconds": value})
        for x, value in enumerate(values)
    ]
    return RecordedSpace(runs, objective or Objective())


def curve(recorded, order, budget=None):
    return recorded.curve([{"x": x} for x in order], budget or len(order)).tolist()


def test_a_failure_costs_a_run_and_a_repeat_does_not():
    assert curve(space_of([None, 4, 2, 1]), [0, 1, 1, 1, 2, 3], budget=3) == [0, 25, 50]


def test_a_search_that_ends_early_keeps_its_score():
    assert curve(space_of([4, 1]), [0], budget=3) == [25, 25, 25]


@pytest.mark.parametrize(
    ("values", "objective", "expected"),
    [
        ([1, 2, 4], Objective(maximize=True), [25, 50, 100]),
        ([1, 4, 2], Objective(limits=("x > 0",)), [0, 50, 100]),
        ([2, 0, -2], Objective(), [0, 50, 100]),
        ([-9, -5, -1], Objective(maximize=True), [0, 50, 100]),
        ([0, 0, 0], Objective(), [100, 100, 100]),
    ],
)
def test_percent_of_best_follows_the_objective(values, objective, expected):
    assert curve(space_of(values, objective), [0, 1, 2]) == expected


def test_random_search_scores_its_expected_value():
    found = score(random_search, space_of([1, 2, 4, None]), 4, range(2000)).curves.mean(axis=0)
    assert found.tolist() == pytest.approx([175 / 4, 425 / 6, 350 / 4, 100], abs=3)


def test_the_held_out_job_is_never_history_even_under_another_name():
    held_out = space_of([1, 2, 3])
    copy, other = space_of([1, 2, 3.00001], machine="b"), space_of([2, 4, 6], machine="c")
    assert history_for(held_out, [held_out, copy, other]) == [other]
    with tuner_strategy(held_out.runs) as strategy, pytest.raises(ValueError, match="held-out"):
        strategy(held_out, 2, 0)


def test_a_file_sorted_by_speed_gives_nothing_away(tmp_path):
    [recorded] = read_spaces([write_table(tmp_path / "runs.csv")])
    best_first = RecordedSpace(recorded.objective.ranked(recorded.runs))
    with tuner_strategy() as strategy:
        assert strategy(best_first, 4, 0) == strategy(recorded, 4, 0)


def test_one_search_teaches_the_next_nothing_and_leaves_no_files(tmp_path, monkeypatch):
    [recorded] = read_spaces([write_table(tmp_path / "runs.csv")])
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with tuner_strategy() as strategy:
        first = strategy(recorded, 8, 0)
        assert len(first) == 8
        assert strategy(recorded, 8, 0) == first
    assert not list(scratch.glob("autotune-*"))


def test_tables_with_the_same_knobs_are_history_for_each_other(tmp_path):
    scales = {"a/x.csv": 1, "b/x.csv": 2, "y.csv": 3}
    files = [write_table(tmp_path / name, scale) for name, scale in scales.items()]
    unrelated = tmp_path / "other.csv"
    unrelated.write_text("level,seconds\n1,2.5\n2,1.5\n3,3.5\n")
    spaces = read_spaces([*files, files[0], unrelated])
    assert [len(history_for(space, spaces)) for space in spaces] == [2, 2, 2, 0]


def test_replay_scores_three_strategies_and_stores_only_the_curves(tmp_path):
    files = [write_table(tmp_path / f"{name}.csv", scale) for name, scale in (("old", 3), ("new", 1))]
    result = autotune_json("replay", *files, "--runs", 12, "--seeds", 2, "--plot", tmp_path / "plot.html")

    curves = result["curves"]
    assert list(curves) == [WITH_HISTORY, NO_HISTORY, RANDOM]
    assert all(len(found) == 12 and found == sorted(found) for found in curves.values())
    assert curves[WITH_HISTORY][0] == 100 > curves[NO_HISTORY][0]
    assert [(space["configurations"], space["history_jobs"]) for space in result["spaces"]] == [(42, 1)] * 2
    page = (tmp_path / "plot.html").read_text()
    assert WITH_HISTORY in page and "<script src=" not in page
    assert last_replays(Store()) == [result]
    assert Store().workloads() == []


def test_a_maximised_metric_is_searched_upwards_until_the_space_runs_out(tmp_path):
    table = write_table(tmp_path / "rates.csv", metric="score", value=lambda *knobs: 50 / bowl(*knobs))
    printed = autotune("replay", table, "--maximize", "score", "--runs", 1000, "--seeds", 2).stdout
    [saved] = last_replays(Store())
    assert "most score" in printed
    assert saved["runs"] == len(GRID)
    assert saved["curves"][NO_HISTORY][19] > saved["curves"][RANDOM][19]
    rows = [line for line in printed.splitlines() if line.startswith((NO_HISTORY, RANDOM))]
    assert [row.split()[-1] for row in rows] == ["100.0", "100.0"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--limit", "secnds < 2"], "did you mean 'seconds'"),
        (["--limit", "seconds < 0"], "no valid run"),
        (["--limit", "seconds <= 1.05 * default.seconds"], "do not say what the default gave"),
        (["--minimize", "seconds", "--maximize", "seconds"], "not both"),
        (["--plot", "plot.png"], "HTML"),
        (["--plot", "missing/plot.html"], "no folder missing"),
        (["absent.csv"], "absent.csv"),
    ],
)
def test_bad_input_names_its_cause(options, cause, tmp_path):
    done = autotune("replay", write_table(tmp_path / "runs.csv"), *options, status=2, cwd=tmp_path)
    assert cause in done.stderr


def test_one_gpus_results_in_two_formats_are_not_history_for_each_other(data):
    folder = data / "gpu-kernels"
    cache, t4 = read_spaces(
        [folder / "convolution" / "A6000.json.gz", folder / "convolution_A6000_T4.json.gz"]
    )
    assert len(cache.runs) == len(t4.runs) == 4362
    assert cache.job.workload == t4.job.workload
    assert history_for(cache, [cache, t4]) == []


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["Optuna TPE", "Kernel Tuner hybrid_vndx"])
def test_a_peer_spends_its_budget_on_distinct_allowed_configurations(name, tmp_path):
    from autotune.bundled.benchmarks.peers import PEERS

    pytest.importorskip(PEERS[name].package)
    [whole] = read_spaces([write_table(tmp_path / "runs.csv")])
    recorded = RecordedSpace([run for run in whole.runs if run.config["tile"] > run.config["unroll"]])
    tried = PEERS[name].strategy(recorded, 10, 0)
    assert all(map(recorded.run_of, tried))
    assert len({tuple(config.values()) for config in tried}) == 10
