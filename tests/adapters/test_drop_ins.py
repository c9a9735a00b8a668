import json
import pickle

import pytest

from autotune.store.store import Store
from autotune.tables.stored import stored_table


@pytest.fixture
def scale(monkeypatch):
    """Makes a kernel as a new process would. Block 64 would be fastest, but leaves half its work undone."""
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    triton = pytest.importorskip("triton")
    import torch
    import triton.language as tl

    import autotune.triton

    # The interpreter looks for it among the kernel's globals.
    monkeypatch.setitem(globals(), "tl", tl)

    def make(timed, **options):
        def bench(call, quantiles):
            call()
            return [1 / timed[-1]] * 3

        configs = [
            triton.Config({"BLOCK": block}, pre_hook=lambda given: timed.append(given["BLOCK"]))
            for block in (8, 16, 32, 64)
        ]

        @autotune.triton.autotune(configs, ["n"], do_bench=bench, constraints=["BLOCK <= n"], **options)
        @triton.jit
        def double(x, n, BLOCK: tl.constexpr):
            within = tl.arange(0, BLOCK)
            places = tl.program_id(0) * BLOCK + within
            mask = (places < n) & (within < 32)
            tl.store(x + places, 2 * tl.load(x + places, mask=mask), mask=mask)

        def call(n):
            x = torch.ones(n)
            double[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, n)
            assert x.eq(2).all()
            return double.best_config.kwargs["BLOCK"]

        return call

    return make


def test_triton_verifies_remembers_and_runs_from_a_table(scale, tmp_path):
    call = scale([], verify=True)
    assert [call(n) for n in (16, 64, 128)] == [16, 32, 32]
    launches = []
    assert scale(launches, verify=True)(64) == 32
    stored_table("triton.double").save(tmp_path / "double.json")
    shipped = scale(launches, table=tmp_path / "double.json")
    assert [shipped(n) for n in (9, 100)] == [8, 32]
    assert launches == [32, 8, 32]


def test_optuna_with_conditional_parameters_a_pruner_and_a_second_study():
    optuna = pytest.importorskip("optuna")
    import autotune.optuna

    def objective(trial):
        x, size = trial.suggest_float("x", -2, 2), trial.suggest_int("size", 1, 512, log=True)
        slow = trial.suggest_categorical("kind", ["a", "b"]) == "b"
        value = 1 + (x - 1) ** 2 + (size < 16) + (trial.suggest_float("extra", 1, 2, step=0.1) if slow else 0)
        trial.report(value, 0)
        if trial.should_prune():
            raise optuna.TrialPruned
        return value

    study = optuna.create_study(sampler=autotune.optuna.Sampler("w", 0), pruner=optuna.pruners.MedianPruner())
    study.optimize(objective, n_trials=30)
    assert study.best_value < 1.05
    assert {run.status for run in Store().runs("w")} == {"ok", "pruned"}
    again = optuna.create_study(sampler=pickle.loads(pickle.dumps(study.sampler)))
    again.optimize(objective, n_trials=1)
    assert again.best_params == study.best_params


def test_optuna_parameters_that_a_choice_switches_on_are_searched_without_repeats():
    optuna = pytest.importorskip("optuna")
    import autotune.optuna

    def objective(trial):
        if trial.suggest_categorical("kind", ["plain", "tiled"]) == "plain":
            return 9
        return 1 + abs(trial.suggest_int("tile", 1, 8) - 5)

    study = optuna.create_study(sampler=autotune.optuna.Sampler(seed=0))
    for params in ({"kind": "plain"}, {"kind": "tiled", "tile": 1}, {"kind": "tiled", "tile": 2}):
        study.enqueue_trial(params)
    study.optimize(objective, n_trials=9)
    assert sorted(trial.params.get("tile", 0) for trial in study.trials) == list(range(9))


def test_optuna_with_two_objectives():
    optuna = pytest.importorskip("optuna")
    import autotune.optuna

    def objective(trial):
        x, waste = trial.suggest_float("x", 0, 1), trial.suggest_int("waste", 0, 20)
        return x + waste, x - waste

    study = optuna.create_study(sampler=autotune.optuna.Sampler(seed=0), directions=["minimize", "maximize"])
    study.optimize(objective, n_trials=25)
    assert sum(trial.params["waste"] == 0 for trial in study.best_trials) >= 3


def test_kernel_tuner_in_its_simulation_mode(tmp_path):
    kernel_tuner = pytest.importorskip("kernel_tuner")
    import autotune.kernel_tuner

    knobs = {"block_size_x": [2**n for n in range(1, 11)], "unroll": list(range(1, 9))}
    overheads = dict.fromkeys(("compile_time", "verification_time", "benchmark_time"), 1)
    cache = {
        f"{x},{u}": {"block_size_x": x, "unroll": u, **overheads, "strategy_time": 0, "framework_time": 0}
        | {"time": "RuntimeFailedConfig" if x == 1024 else 1 + abs(x.bit_length() - 8) + abs(u - 3) / 4}
        for x in knobs["block_size_x"]
        for u in knobs["unroll"]
    }
    about = {"device_name": "recorded", "kernel_name": "k", "problem_size": 4096, "objective": "time"}
    recorded = about | {"tune_params_keys": list(knobs), "tune_params": knobs, "cache": cache}
    (path := tmp_path / "cache.json").write_text(json.dumps(recorded))
    results, found = kernel_tuner.tune_kernel(
        *("k", "__global__ void k() {}", 4096, [], knobs),
        restrictions=["block_size_x * unroll >= 4"],
        cache=str(path),
        simulation_mode=True,
        strategy=autotune.kernel_tuner.strategy("k"),
        strategy_options={"max_fevals": 25},
        quiet=True,
    )
    assert len(results) == len(Store().runs("k")) == 25
    assert (found["best_config"]["block_size_x"], found["best_config"]["unroll"]) == (128, 3)
