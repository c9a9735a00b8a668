"""Samples, bounds and failures of one configuration add up, and none replaces another."""

import math
import random
import statistics
import subprocess
import sys

import pytest
from histories import BEST, SPACE, search, seconds, tuner

from autotune import InputError, Objective, Tuner
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.learning.learn import learn
from autotune.search.policies import make_policy
from autotune.store.store import Store

NAMES = {"name": ["a", "b", "c"]}


def told(results, **options):
    """A result is a value, or a (value, status)."""
    tuning = Tuner(NAMES, **options)
    for name, values in results.items():
        for value in values:
            number, status = value if isinstance(value, tuple) else (value, None)
            tuning.tell({"name": name}, number, status=status)
    return tuning


@pytest.mark.parametrize(
    ("results", "best"),
    [
        ({"a": [5, 5.1, 4.9], "b": [9, 9, 1]}, "a"),
        ({"a": [5, 5.1, 4.9], "b": [1, 9, 9]}, "a"),
        ({"a": [4, 6, 5, 4.2, 5.8, 5], "b": [4.8], "c": [7, 9]}, "a"),
        ({"a": [5, 5, 5], "b": [4.8]}, "b"),
        ({"a": [5], "b": [3, None, 3]}, "b"),
        ({"a": [5], "b": [3, None, None, None]}, "a"),
        ({"a": [5], "b": [3, (3, "wrong_result"), 3]}, "a"),
        ({"a": [5], "b": [(1, "pruned")]}, "a"),
        ({"a": [5], "b": [3, (20, "pruned"), (20, "pruned")]}, "a"),
        ({"a": [5], "b": [(1, "pruned"), 3]}, "b"),
        ({"a": [None], "b": [(1, "pruned")]}, None),
    ],
)
def test_the_best_is_judged_on_all_the_evidence(results, best):
    expected = best and {"name": best}
    assert told(results, workload="job").best() == expected
    assert Tuner(NAMES, "job").best() == expected


@pytest.mark.parametrize("objective", [Objective("loss"), Objective("accuracy", maximize=True)], ids=str)
@pytest.mark.parametrize("reached", [0.01, 100, None])
def test_what_a_pruned_run_had_reached_is_neither_a_result_nor_a_failure(objective, reached):
    tuning = told({"a": [0.5], "b": [(reached, "pruned")]}, objective=objective)
    assert tuning.best() == tuning.predict().config == {"name": "a"}
    assert tuning.estimate([{"name": "b"}])[0].failure_risk == 0
    assert [tuning.ask(), tuning.ask()] == [{"name": "c"}, None]


def test_a_bound_slows_the_estimate_of_its_neighbours():
    tuning = Tuner({"size": list(range(1, 21))})
    for size in (1, 3, 5):
        tuning.tell({"size": size}, 1 + size / 10)
    before = tuning.estimate([{"size": 19}])[0]
    tuning.tell({"size": 20}, 30.0, status="pruned")
    near, itself = tuning.estimate([{"size": 19}, {"size": 20}])
    assert near.value > 2 * before.value
    assert near.failure_risk <= before.failure_risk
    assert (itself.low, itself.measured) == (pytest.approx(30), False)


def test_pruned_runs_in_history_are_slow_and_no_failures():
    for size in (200, 300):
        times = [(config, seconds(config, size) or 99) for config in SPACE.listed]
        cutoff, job = size / 50, Job("job", {"size": size}, "node")
        Store().add_all(
            Run(job, config, Status.PRUNED if time > cutoff else Status.OK, {"seconds": min(time, cutoff)})
            for config, time in times
        )
    slow, fast = tuner().estimate([SPACE.default, BEST])
    assert slow.failure_risk < 0.05
    assert slow.value > 1.5 * fast.value
    assert learn(Store())["system2"]["failing_moves"] == 0


def test_noise_is_met_with_repeats_only_when_asked_for():
    def repeated(noisy, noise, seed=0):
        rng, tuning = random.Random(seed), Tuner(SPACE, seed=seed, noisy=noisy)
        tried = search(tuning, 36, lambda config: (seconds(config) or 9) * math.exp(rng.gauss(0, noise)))
        return [config for index, config in enumerate(tried) if config in tried[:index]], tuning.best()

    assert not repeated(False, 0.2)[0]
    probes, best = repeated(True, 0)
    assert (len(probes), best) == (1, BEST)

    repeats, bests = zip(*(repeated(True, 0.2, seed) for seed in range(6)), strict=True)
    times = [seconds(config) or 9 for each in repeats for config in each]
    # Beyond the two probes, within a quarter of the runs, and on the leaders: the median takes 2.7.
    assert 2 * len(repeats) < len(times) <= 9 * len(repeats)
    assert statistics.median(times) <= 1.3
    assert bests.count(BEST) >= 5


def test_a_noisy_tuner_retries_a_failure_and_ends():
    tuning = told({"a": [5], "b": [None], "c": [None]}, noisy=True)
    assert len(search(tuning, 30, lambda config: {"a": 5, "b": 3}.get(config["name"]))) < 10
    assert tuning.best() == {"name": "b"}


@pytest.mark.parametrize(("spread", "repeated"), [(0.005, False), (0.3, True)])
def test_a_sweep_repeats_by_what_the_runs_say_of_their_noise_and_ends(spread, repeated):
    def runs_of_a_sweep(seed):
        rng, tuning = random.Random(seed), Tuner(SPACE, noisy=True, seed=seed)
        policy, runs = make_policy("sweep", tuning, early_stop=False), 0
        while move := policy.next():
            samples = sorted((seconds(move.config) or 9) * math.exp(rng.gauss(0, spread)) for _ in range(3))
            tuning.observe(
                Run(tuning.job, move.config, metrics={"seconds": samples[1]}, samples=tuple(samples))
            )
            runs += 1
        assert policy.stop_reason == "every configuration has been tried"
        return runs

    # Even under noise, a best that stands clear by luck needs no repeat.
    assert any(runs_of_a_sweep(seed) > 40 for seed in range(4)) == repeated


def test_a_spec_file_gives_its_space_objective_and_inputs(tmp_path):
    (spec := tmp_path / "job.toml").write_text("""
        run = "echo {tile}"
        constraints = ["tile <= size"]
        [knobs]
        tile = [1, 2, 4, 8, 16]
        [default]
        tile = 2
        [inputs]
        size = 8
        [metrics]
        rate = { regex = '(\\d+)' }
        [objective]
        maximize = "rate"
    """)
    for tuning, best in [
        (Tuner(spec), 8),
        (Tuner(str(spec), inputs={"size": 4}), 4),
        (Tuner(spec, objective=Objective()), 1),
    ]:
        search(tuning, 9, lambda config: config["tile"])
        assert (tuning.space.default, tuning.best()) == ({"tile": 2}, {"tile": best})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Objective(""), "name of a metric"),
        (lambda: Objective("rate", "max"), "True or False"),
        (lambda: Objective(limits=[2]), "a limit is text"),
        (lambda: Objective(limits="seconds <="), "seconds <="),
        (lambda: Tuner(NAMES, objective="rate"), "one Objective"),
        (lambda: Tuner("missing.toml"), "missing.toml"),
    ],
)
def test_bad_arguments_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_value_that_cannot_count_is_warned_of(caplog):
    tuning = Tuner(NAMES, objective=Objective(limits="watts <= 2"))
    tuning.tell({"name": "a"}, 1.0, metrics={"seconds": 2.0, "wats": math.inf})
    assert ["seconds" in caplog.text, "wats is inf" in caplog.text, "without watts" in caplog.text] == [
        True
    ] * 3


def test_a_small_sweep_imports_nothing_slow():
    script = """if True:
        import sys, autotune
        from autotune.search.policies import make_policy
        policy = make_policy("sweep", tuner := autotune.Tuner({"level": range(1, 7)}, "job", noisy=True))
        while move := policy.next():
            tuner.tell(move.config, move.config["level"])
        slow = {"ray", "torch", "xgboost", "scipy.stats", "scipy.optimize"}
        print(tuner.best(), *slow & {*sys.modules})
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{'level': 1}\n"
