"""DualProcessSearcher, called as Tune calls it. test_tune.py runs it under Tune itself."""

from pathlib import Path

import numpy as np
import pytest
from ray import tune

import autotune
from autotune.cluster.early_stops import forecast
from autotune.jobs.jobs import open_job
from autotune.store.store import Store


def searching(space, *own, **options):
    searcher = autotune.DualProcessSearcher(*own, **options)
    assert searcher.set_search_properties("loss", "min", space)
    return searcher


def all_suggestions(searcher):
    return list(iter(lambda: searcher.suggest(tune.experiment.Trial.generate_id()), searcher.FINISHED))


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
    np.random.seed(0)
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


def test_a_searcher_that_release_0_1_saved_goes_on():
    """It had tried tile 8 (0.5), 16 (failed) and 32 (still running), and had 64 to try first."""
    searcher = autotune.DualProcessSearcher()
    searcher.restore(Path(__file__).parents[1] / "fixtures" / "released_searcher.pkl")
    searcher.on_trial_complete("2", {"loss": 1.0})
    assert all_suggestions(searcher) == [{"deep": {"tile": tile}, "scale": 2} for tile in (64, 128)]


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        ({"tiles": [tune.choice([8, 16]), 4]}, [{"tiles": [8, 4]}, {"tiles": [16, 4]}]),
        ({"at": (1, {"x": tune.choice([2]), "y": []})}, [{"at": (1, {"x": 2, "y": []})}]),
        ({"a/b": tune.choice([1]), "a": {"c": tune.choice([2])}}, [{"a/b": 1, "a": {"c": 2}}]),
        ({"by": {0: tune.grid_search([1, 2])}, "fixed": [1, 2]}, [{"by": {0: 1}}, {"by": {0: 2}}]),
        ({"solver": tune.choice([{"name": "cg"}])}, [{"solver": {"name": "cg"}}]),
    ],
)
def test_a_domain_is_searched_wherever_it_stands(space, expected):
    assert sorted(all_suggestions(searching(space)), key=repr) == sorted(expected, key=repr)
    assert searching(space, points_to_evaluate=expected[-1:]).suggest("0") == expected[-1]


@pytest.mark.parametrize(
    ("space", "own", "options", "message"),
    [
        ({"x": {tune.uniform(1, 2)}}, [], {}, "in a set"),
        ({"x": tune.grid_search([{"a": 1}])}, [], {}, "grid of dicts"),
        ({"x": [tune.sample_from(lambda _: 1)]}, [], {}, "sample_from"),
        ({"a/b": tune.choice([1]), "a": {"b": 2}}, [], {}, "both called 'a/b'"),
        ({"x": tune.choice([1])}, [{"x": [1, 2]}], {}, "other values"),
        ({"x": 1}, [{"x": [1, 2]}], {}, "other values"),
        ({"x": tune.choice([1])}, [], {"points_to_evaluate": [{"x": 1}, {"x": 2}]}, "the point {'x': 2}"),
        ({"x": tune.choice([1])}, [], {"points_to_evaluate": [{"y": 1}]}, "unknown knob 'y'"),
        ({"x": tune.choice([1]), "y": 2}, [], {"points_to_evaluate": [{"y": 1}]}, "fixed at 2"),
    ],
)
def test_what_would_not_be_searched_is_refused_before_any_trial(space, own, options, message):
    with pytest.raises(autotune.InputError, match=message):
        searching(space, *own, **options)


def test_domains_among_the_options_of_another_are_conditional_knobs():
    sor = {"name": "sor", "omega": tune.choice([1.2, tune.randint(2, 4)])}
    space = {"solver": tune.choice([{"name": "cg"}, sor, [tune.choice([7])]])}
    first = {"solver": {"name": "sor", "omega": 3}}
    suggested = all_suggestions(searching(space, points_to_evaluate=[first]))
    expected = [{"name": "cg"}, *({"name": "sor", "omega": omega} for omega in (1.2, 2, 3)), [7]]
    assert suggested[0] == first
    assert sorted(repr(each["solver"]) for each in suggested) == sorted(map(repr, expected))
    with pytest.raises(autotune.InputError, match="no option like"):
        searching(space, points_to_evaluate=[{"solver": {"name": "cg", "omega": 3}}])


def test_an_evaluated_point_is_not_suggested_again():
    searcher = autotune.DualProcessSearcher()
    searcher.add_evaluated_point({"x": 1, "fixed": 0}, 3.0)
    searcher.set_search_properties("loss", "min", {"x": tune.randint(1, 5), "fixed": 0})
    first = searcher.suggest("0")["x"]
    second, last = {2, 3, 4} - {first}
    searcher.add_evaluated_point({"x": second}, None, error=True)
    assert all_suggestions(searcher) == [{"x": last}]
    with pytest.raises(autotune.InputError, match="no value for the knob 'x'"):
        searcher.add_evaluated_point({"fixed": 0}, 1.0)


def test_a_spec_gives_its_objective_and_limits(tmp_path):
    (spec := tmp_path / "job.toml").write_text(
        "run = 'echo {x}'\nknobs = { x = [1, 2, 3, 4] }\nconstraints = ['x != 4']\n"
        "metrics = { rate = { regex = '(.+)' } }\n"
        "objective = { maximize = 'rate', limits = ['seconds <= 2'] }"
    )
    searcher = autotune.DualProcessSearcher(spec, workload="mine")
    assert searcher.set_search_properties(None, None, autotune.param_space(spec))
    for trial in "abc":
        x = searcher.suggest(trial)["x"]
        searcher.on_trial_complete(trial, {"rate": x, "seconds": x})
    assert searcher.suggest("d") == searcher.FINISHED
    assert autotune.best_config("mine") == {"x": 2}


def test_a_limit_that_reads_the_default_is_refused_where_it_counts(tmp_path):
    (spec := tmp_path / "job.toml").write_text(
        "run = 'echo {x}'\nknobs.x = [1, 2]\nobjective.limits = ['cpu_seconds <= 2 * default.cpu_seconds']"
    )
    with pytest.raises(autotune.InputError, match=r"default\.cpu_seconds.*--runner tune"):
        autotune.DualProcessSearcher(spec).set_search_properties(None, None, {})
    with pytest.raises(autotune.InputError, match=r"default\.cpu_seconds.*--runner tune"):
        autotune.trainable(spec)
    assert len(all_suggestions(searching({}, spec))) == 2


def test_a_function_that_returns_sooner_is_not_pruned():
    searcher = searching({"steps": tune.choice([1, 3])}, workload="w", points_to_evaluate=[{"steps": 3}])
    for trial in "ab":
        for step in range(1, searcher.suggest(trial)["steps"] + 1):
            searcher.on_trial_result(trial, result := {"loss": step, "training_iteration": step})
        searcher.on_trial_complete(trial, result | {"done": True})
    assert [run.status for run in Store().runs("w")] == ["ok", "ok"]


def test_lists_of_metric_and_mode_are_several_objectives():
    searcher = autotune.DualProcessSearcher(
        {"x": [1, 2, 3, 4]}, ["loss", "rate"], ["min", "max"], workload="w"
    )
    searcher.add_evaluated_point({"x": 4}, [4, 9])
    for trial in "abc":
        x = searcher.suggest(trial)["x"]
        searcher.on_trial_complete(trial, {"loss": x} | ({"rate": 5 * x} if x < 3 else {}))
    assert searcher.suggest("d") == searcher.FINISHED
    assert Store().workload("w").objective.metrics == ["loss", "rate"]
    assert {run.config["x"]: run.ok for run in Store().runs("w")} == {1: True, 2: True, 3: False}


def test_a_stopped_trial_is_judged_against_whole_ones_at_the_same_step():
    whole = [{1: 8.0, 2: 4.0, 3: 2.0}, {1: 4.0, 2: 2.0, 3: 1.0}]
    assert forecast({1: 12.0}, whole, maximize=False) == 3
    assert forecast({1: 9.0, 2: 1.0}, whole, maximize=False) == 1
    assert forecast({1: -5.0}, [{1: -3.0, 2: 1.0}], maximize=True) == -1
    assert forecast({1: 12.0}, [], maximize=False) is None


def test_stopped_trials_lead_the_search_and_are_stored_as_pruned():
    first = [{"x": x} for x in (99, 0, 10, 20, 28, 45, 55, 70, 85)]
    searcher = searching({"x": tune.randint(0, 100)}, workload="w", points_to_evaluate=first)
    for trial in "abcdefghi":
        final = 10 if (x := searcher.suggest(trial)["x"]) == 99 else 8 + abs(x - 36)
        if x == 99:
            searcher.on_trial_result(trial, {"loss": 9 * final, "training_iteration": 1})
        searcher.on_trial_complete(
            trial, {"loss": final * (1 if x == 99 else 9), "training_iteration": 1 + (x == 99)}
        )
    assert any(28 < searcher.suggest(trial)["x"] < 45 for trial in "jkl")
    assert [run.status for run in Store().runs("w")] == ["ok", *["pruned"] * 8]


def test_each_experiment_is_a_series_of_its_own_also_after_a_restore(tmp_path):
    def searcher():
        return autotune.DualProcessSearcher({"x": [1, 2, 3]}, "seconds", "min", workload="w")

    def run(search, trial, fastest):
        config = search.suggest(trial)
        search.on_trial_complete(trial, {"seconds": 1 + abs(config["x"] - fastest)})

    first = searcher()
    for trial in "abc":
        run(first, trial, fastest=1)
    second = searcher()
    run(second, "a", fastest=3)
    second.save(tmp_path / "state")
    restored = searcher()
    restored.restore(tmp_path / "state")
    for trial in "bc":
        run(restored, trial, fastest=3)
    assert [each.series for each in Store().runs("w")] == [0, 0, 0, 1, 1, 1]
    assert autotune.best_config("w") == {"x": 3}
    # A Tuner of the user's own adds to the current series.
    autotune.Tuner({"x": [1, 2, 3]}, "w").tell({"x": 3}, 1.0)
    assert Store().runs("w")[-1].series == 1


def test_an_infinity_among_the_choices_reaches_the_trial():
    space = {"clip": tune.choice([1.0, np.inf])}
    searcher = searching(space, points_to_evaluate=[{"clip": np.inf}])
    assert all_suggestions(searcher) == [{"clip": np.inf}, {"clip": 1.0}]
