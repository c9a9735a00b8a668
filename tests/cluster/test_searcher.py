import subprocess
import sys

import pytest
from ray import tune

import autotune
from autotune.jobs.jobs import open_job

SCRIPT = """
import os, sys, autotune
from autotune.cluster.runtime import ray_session
os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
with ray_session():
    from ray import tune

    def trainable(config):
        if config["tile"] == 32:
            raise RuntimeError("too large")
        tune.report({"score": config["tile"] * config["deep"]["threads"] * config["scale"]})

    searcher = autotune.DualProcessSearcher(workload="conv", constraints=["tile != 4"])
    results = tune.Tuner(
        trainable,
        param_space={"tile": tune.choice([4, 16, 32]), "deep": {"threads": tune.randint(1, 3)}, "scale": 2},
        tune_config=tune.TuneConfig(
            search_alg=searcher, metric="score", mode="max", num_samples=20, max_concurrent_trials=2
        ),
        run_config=tune.RunConfig(storage_path=sys.argv[1], verbose=0),
    ).fit()
    assert (len(results), results.num_errors) == (4, 2)
    assert results.get_best_result().config == {"tile": 16, "deep": {"threads": 2}, "scale": 2}
"""


def test_it_drives_a_users_own_tune_script(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, tmp_path], capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert autotune.best_config("conv") == {"tile": 16, "deep/threads": 2}


@pytest.mark.parametrize(
    "domain",
    [
        tune.choice(["a", None, (1, 2)]),
        tune.randint(1, 4),
        tune.qrandint(3, 21, 5),
        tune.lograndint(1, 64),
        tune.qlograndint(2, 64, 2),
        tune.uniform(-1, 1),
        tune.quniform(0.2, 1.0, 0.2),
        tune.loguniform(1e-5, 1e-1),
        tune.qloguniform(5e-5, 1e-3, 5e-5),
    ],
)
def test_a_tune_domain_and_its_knob_hold_the_same_values(domain):
    space = autotune.Space({"x": domain})
    assert all({"x": domain.sample()} in space for _ in range(200))
    assert all(domain.is_valid(config["x"]) for config in space.listed or [space.default])
    assert all({"x": autotune.param_space(space)["x"].sample()} in space for _ in range(200))


def test_a_domain_without_bounds_is_refused():
    with pytest.raises(autotune.InputError, match=r"knob 'x': use tune\.choice"):
        autotune.Space({"x": tune.randn()})


def test_a_spec_compiles_to_tune_domains():
    domains = autotune.param_space("gemm")
    assert domains.keys() == open_job("gemm").space.knobs.keys()
    assert domains["precision"].categories == ["fp32", "bf16", "fp64"]


def test_a_restored_searcher_goes_on_where_it_stopped(tmp_path):
    searcher = autotune.DualProcessSearcher(
        {"x": tune.randint(0, 6)}, "loss", "min", points_to_evaluate=[{"x": 4}]
    )
    seen = [searcher.suggest(str(trial)) for trial in range(3)]
    searcher.on_trial_complete("0", {"loss": -1.0})
    searcher.on_trial_complete("1", error=True)
    searcher.save(tmp_path / "state")
    restored = autotune.DualProcessSearcher()
    restored.restore(tmp_path / "state")
    restored.on_trial_complete("2", {"loss": float("nan")})
    seen += [restored.suggest(str(trial)) for trial in range(3, 6)]
    assert seen[0] == {"x": 4} and sorted(config["x"] for config in seen) == list(range(6))
    assert restored.suggest("6") == tune.search.Searcher.FINISHED
