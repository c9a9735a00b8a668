import math
import pickle
import threading

import pytest

pytest.importorskip("optuna")
import optuna
from optuna.testing import pytest_samplers

import autotune.optuna
from autotune.formats.importing import import_file
from autotune.store.store import Store


def test_optuna_with_conditional_parameters_a_pruner_and_a_second_study():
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
    def objective(trial):
        x, waste = trial.suggest_float("x", 0, 1), trial.suggest_int("waste", 0, 20)
        return x + waste, x - waste

    study = optuna.create_study(sampler=autotune.optuna.Sampler(seed=0), directions=["minimize", "maximize"])
    study.optimize(objective, n_trials=25)
    assert sum(trial.params["waste"] == 0 for trial in study.best_trials) >= 3


class TestOptunasOwnChecks(
    pytest_samplers.BasicSamplerTestCase,
    pytest_samplers.RelativeSamplerTestCase,
    pytest_samplers.MultiObjectiveSamplerTestCase,
):
    @pytest.fixture
    def sampler(self):
        return autotune.optuna.Sampler


def test_constraints_count_in_the_search_the_store_and_an_import(tmp_path):
    def objective(trial):
        threads = trial.suggest_int("threads", 1, 200)
        trial.set_constraint("memory", threads - 60)
        return 1000 / threads

    study = optuna.create_study(sampler=autotune.optuna.Sampler("w", 0))
    study.optimize(objective, n_trials=15)
    assert study.best_params["threads"] >= 57
    assert autotune.best_config("w") == study.best_params
    study.trials_dataframe().to_csv(tmp_path / "study.csv")
    import_file(tmp_path / "study.csv", Store(), minimize="value")
    assert autotune.best_config("study") == study.best_params


@pytest.mark.parametrize("broken", ['"(-1.0, 2.0)"', '"[np.float64(0.5)]"', '"(inf,)"'])
def test_an_import_reads_the_lists_of_a_constraints_function(broken, tmp_path):
    rows = ["value,params_x,system_attrs_constraints,state", f"1,1,{broken},COMPLETE"]
    rows += ['2,2,"(-1.0, 0.0)",COMPLETE', "3,3,,COMPLETE"]
    (tmp_path / "study.csv").write_text("\n".join(rows))
    import_file(tmp_path / "study.csv", Store(), minimize="value")
    assert autotune.best_config("study") == {"x": 2}


def test_a_second_study_rests_on_its_own_trials():
    for fastest, direction in ((1, "minimize"), (3, "minimize"), (2, "maximize")):
        sign = 1 if direction == "minimize" else -1
        study = optuna.create_study(sampler=autotune.optuna.Sampler("w", 0), direction=direction)
        for _ in range(3):
            trial = study.ask()
            study.tell(trial, 10 * fastest + sign * abs(trial.suggest_int("x", 1, 3) - fastest))
        assert autotune.best_config("w") == study.best_params == {"x": fastest}


def test_an_infinity_among_the_choices():
    study = optuna.create_study(sampler=autotune.optuna.Sampler("w", 0))
    study.optimize(lambda trial: 1 / trial.suggest_categorical("clip", [1.0, 5.0, math.inf]), n_trials=3)
    assert sorted(trial.params["clip"] for trial in study.trials) == [1, 5, math.inf]
    assert autotune.best_config("w") == {"clip": "inf"}


def test_workers_on_one_database_never_repeat_each_other(tmp_path):
    storage = f"sqlite:///{tmp_path}/studies.db"
    optuna.create_study(study_name="shared", storage=storage)
    together = threading.Barrier(3, timeout=60)

    def objective(trial):
        together.wait()
        x = trial.suggest_int("x", 1, 5)
        together.wait()
        y = trial.suggest_categorical("y", [1, 2, 3])
        # Until one trial has ended, nobody knows the parameters, and so nobody can claim values for them.
        together.wait()
        return x + y

    def work():
        sampler = autotune.optuna.Sampler("w", 0)
        optuna.load_study(study_name="shared", storage=storage, sampler=sampler).optimize(objective, 5)

    workers = [threading.Thread(target=work) for _ in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    trials = optuna.load_study(study_name="shared", storage=storage).trials
    assert len({(trial.params["x"], trial.params["y"]) for trial in trials}) == 15
    assert [run.series for run in Store().runs("w")] == [0] * 15
