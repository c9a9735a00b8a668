"""Real Ray Tune experiments, on one Ray: ours, and users' own."""

import runpy
import sys

import pytest
from benches import statuses, sweep_here
from clusters import lines_of
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from trials import TRAINING, TRAINING_SPEC

import autotune
from autotune.api.sessions import run_session
from autotune.bundled import ROOT
from autotune.cluster.runtime import ray_session
from autotune.runners.watcher import Watcher
from autotune.session.request import Request
from autotune.store.store import Store

# Of the two that are faster than the default, 1 is wrong and 2 breaks the limit. 3 crashes.
JOB = """
run = "echo {x} >> ran; test {x} != 3 && echo took {x} size $((10 - {x})) sum $(({x} == 1 ? 41 : 42))"
shell = true
repeats = 1
knobs = { x = [8, 1, 2, 3, 5] }
metrics = { seconds = { regex = 'took (\\d)' }, size = { regex = 'size (\\d)' } }
objective = { limits = ["size < 8"] }
verify = { regex = 'sum (\\d+)' }
"""


@pytest.fixture(scope="module", autouse=True)
def ray():
    with ray_session():
        yield


@pytest.fixture
def spec(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNE_DISABLE_AUTO_CALLBACK_LOGGERS", "1")
    (tmp_path / "job.toml").write_text(JOB)
    return tmp_path / "job.toml"


def fit(trainable, space, folder, stop=None, **options):
    return tune.Tuner(
        trainable,
        param_space=space,
        tune_config=tune.TuneConfig(**{"max_concurrent_trials": 1, "reuse_actors": True, **options}),
        run_config=tune.RunConfig(storage_path=str(folder), stop=stop, verbose=0),
    ).fit()


def test_trials_of_a_conditional_space_lack_its_inactive_knobs(spec, tmp_path):
    space = autotune.Space({"solver": ["cg", "sor"], "omega": {"values": [1, 2], "when": "solver == 'sor'"}})
    options = {
        "metric": "loss",
        "mode": "min",
        "num_samples": 9,
        "search_alg": autotune.DualProcessSearcher(),
    }
    results = fit(lambda config: {"loss": len(config)}, autotune.param_space(space), tmp_path, **options)
    assert sorted((result.config for result in results), key=lambda c: c.get("omega", 0)) == space.listed


def test_progress_stops_a_slow_run_on_an_actor(spec):
    spec.write_text(TRAINING_SPEC)
    spec.with_name("train.py").write_text(TRAINING)
    assert statuses(sweep_here(spec, runner="ray", confirm=False), "rate")[21] == "pruned"


def test_a_sweep_is_a_tune_experiment_that_can_be_stopped_and_resumed(spec, home, capfd):
    class Impatient(Watcher):
        def cancelled(self):
            return len(set(lines_of(spec.with_name("ran")))) >= 2

    spec.write_text(JOB.replace("size < 8", "size < 4 * default.size"))
    assert run_session(Request(spec, runner="tune"), Impatient()).interrupted
    [first] = (home / "tune").iterdir()
    assert tune.ExperimentAnalysis(first).get_best_config("seconds", "min")["x"] in (5, 8)
    before = len(Store().runs("job"))
    result = sweep_here(spec, runner="tune", exhaustive=True)
    assert (result["runner"], result.verdict, result.config) == ("tune", "better", {"x": 5})
    assert statuses(result, "x") == {8: "ok", 1: "wrong_result", 2: "ok", 3: "crashed", 5: "ok"}
    [second] = set((home / "tune").iterdir()) - {first}
    analysis = tune.ExperimentAnalysis(second)
    # A trial that found the cores busy ends as pruned, and is no run.
    measured = [trial for trial in analysis.trials if trial.last_result["status"] != "pruned"]
    assert len(measured) == len(Store().runs("job")) - before
    assert analysis.get_best_config("seconds", "min") == {"x": 5}
    assert capfd.readouterr().out == ""


def test_the_example_script_picks_no_wrong_or_failed_trial(spec, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["tune_script.py", str(spec), str(tmp_path / "results")])
    results = runpy.run_path(ROOT / "configs" / "examples" / "tune_script.py")["results"]
    assert results.get_best_result().config == {"x": 5}
    reported = {result.config["x"]: result.metrics["status"] for result in results}
    assert reported == {8: "ok", 1: "wrong_result", 2: "over_limit", 3: "crashed", 5: "ok"}
    assert lines_of(spec.with_name("ran")).count("3") > 1


def test_a_trainable_that_fits_no_node_is_refused(spec, tmp_path):
    spec.write_text(JOB + "resources = { gpus = 64 }")
    with pytest.raises(autotune.InputError, match="needs 64 GPUs"):
        fit(autotune.trainable(spec), {"x": 5}, tmp_path)


def test_the_searcher_drives_a_users_own_trainable(tmp_path):
    def trainable(config):
        if config["tile"] == 32:
            raise RuntimeError("too large")
        tune.report({"score": config["tile"] * config["deep"]["threads"] * config["scale"]})

    space = {"tile": tune.choice([4, 16, 32]), "deep": {"threads": tune.randint(1, 3)}, "scale": 2}
    searcher = autotune.DualProcessSearcher(workload="conv", constraints=["tile != 4"])
    results = fit(trainable, space, tmp_path, search_alg=searcher, metric="score", mode="max", num_samples=20)
    assert (len(results), results.num_errors) == (4, 2)
    assert results.get_best_result().config == {"tile": 16, "deep": {"threads": 2}, "scale": 2}
    assert autotune.best_config("conv") == {"tile": 16, "deep/threads": 2}


@pytest.mark.parametrize("by", ["scheduler", "stopper"])
def test_a_trial_that_was_cut_short_is_pruned(tmp_path, by):
    def trainable(config):
        for step in range(1, 5):
            tune.report({"seconds": step * config["cost"]})

    # The stopper cuts the very first trial, before any has shown how long a whole one is.
    first, cutter = {
        "scheduler": (1, {"scheduler": ASHAScheduler(max_t=4, grace_period=1, reduction_factor=2)}),
        "stopper": (3, {"stop": lambda _, result: result["seconds"] > 2 * result["training_iteration"]}),
    }[by]
    searcher = autotune.DualProcessSearcher(workload="w", points_to_evaluate=[{"cost": first}])
    options = {"search_alg": searcher, "metric": "seconds", "mode": "min", "num_samples": 2}
    fit(trainable, {"cost": tune.choice([1, 3])}, tmp_path, **options, **cutter)
    assert {run.config["cost"]: run.status for run in Store().runs("w")} == {1: "ok", 3: "pruned"}
    assert autotune.best_config("w") == {"cost": 1}
