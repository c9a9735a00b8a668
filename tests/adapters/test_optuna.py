import pickle

import pytest

from autotune.store.store import Store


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
