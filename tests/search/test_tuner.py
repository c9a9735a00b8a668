import math
import random

import pytest
from histories import BEST, KNOBS, SPACE, record, search, seconds, tuner

from autotune import Space, Tuner
from autotune.core.errors import InputError
from autotune.core.values import key_of
from autotune.stats.objective import Objective
from autotune.store.store import Store


def test_each_configuration_is_offered_once_and_then_none():
    tried = search(Tuner(SPACE), 100)
    assert sorted(map(key_of, tried)) == sorted(map(key_of, SPACE.listed))
    assert Store().workloads() == []


def test_a_seed_gives_the_same_search_and_another_seed_does_not():
    first, again, other = (search(Tuner(SPACE, seed=seed), 8) for seed in (1, 1, 2))
    assert first == again != other


def test_a_new_tuner_goes_on_from_the_stored_runs():
    first, second = search(tuner(), 15), search(tuner(), 100)
    assert len(second) == 25
    assert not any(config in first for config in second)


@pytest.mark.parametrize("with_history", [False, True])
def test_outstanding_configurations_differ_and_a_released_one_comes_back(with_history):
    if with_history:
        record()
    searching = tuner()
    search(searching, 6)
    asked = [searching.ask() for _ in range(34)]
    assert len(set(map(key_of, asked))) == 34
    assert searching.ask() is None
    searching.release(asked[3])
    assert searching.ask() == asked[3]


@pytest.mark.parametrize(
    ("config", "value", "message"),
    [
        ({"tile": 32, "threads": 4}, 1.0, "no value for the knob 'layout'"),
        ({**BEST, "tiel": 8}, 1.0, "tile"),
        ({**BEST, "tile": 33}, 1.0, "33"),
        (BEST, "fast", "must be a number"),
    ],
)
def test_a_bad_result_is_refused_and_not_stored(config, value, message):
    with pytest.raises(InputError, match=message):
        tuner().tell(config, value)
    assert Store().runs("job") == []


@pytest.mark.parametrize("value", [None, math.nan, 0.0, -1.0, 1e300])
def test_odd_results_do_not_stop_the_search(value):
    record()
    searching = tuner()
    assert len(search(searching, 12, lambda config: value)) == 12
    assert searching.predict().config in SPACE
    assert searching.decide(BEST).config in SPACE


def test_a_space_of_4_to_the_30_is_searched():
    def distance(config):
        return 1 + sum(abs(value - 1) for value in config.values())

    space = Space({f"k{index}": [0, 1, 2, 3] for index in range(30)})
    at_random = min(map(distance, space.sample(random.Random(0), 1000)))
    assert min(map(distance, search(Tuner(space), 60, distance))) < at_random


def test_a_continuous_knob_is_narrowed_down():
    space = Space({"rate": {"low": 1e-5, "high": 1.0, "log": True}, "layout": KNOBS["layout"]})
    tried = search(Tuner(space), 20, lambda config: 1 + math.log10(config["rate"] / 0.003) ** 2)
    assert any(0.002 < config["rate"] < 0.0045 for config in tried)


def test_the_search_finds_the_best_that_meets_a_limit():
    objective = Objective("rate", maximize=True, limits=("latency <= 50",))
    searching = Tuner({"batch": list(range(1, 65))}, objective=objective)
    for _ in range(14):
        config = searching.ask()
        searching.tell(config, config["batch"] ** 0.5, metrics={"latency": 10 + 2 * config["batch"]})
    assert searching.predict().config["batch"] in (19, 20)


def test_a_limit_on_knobs_alone_costs_no_run():
    tried = search(Tuner(SPACE, objective=Objective(limits=("threads <= 2",))), 100)
    assert len(tried) == 20
    assert max(config["threads"] for config in tried) == 2


@pytest.mark.parametrize("seed", range(3))
def test_one_real_knob_among_five_dummies_is_named(seed):
    rng = random.Random(seed)
    searching = Tuner({name: [1, 2, 4, 8] for name in ("a", "b", "c", "real", "d", "e")}, seed=seed)
    # At random: a search may leave the best value so seldom that held-out runs cannot show the effect.
    for config in searching.space.sample(rng, 20):
        searching.tell(config, (1 + 4 / config["real"]) * rng.uniform(0.97, 1.03))
    name, share = next(iter(searching.importance().items()))
    assert name == "real"
    assert share > 0.8


def test_another_workload_with_the_same_knobs_guides_the_search_but_predicts_nothing():
    record("cousin")
    assert tuner().ask() == BEST
    pick = tuner().predict()
    assert pick.config == SPACE.default
    assert not pick.familiar


def test_a_workload_with_other_knobs_is_no_guide():
    record("stranger")
    space = Space({"tile": KNOBS["tile"], "depth": [1, 2, 3], "width": [1, 2, 3]})
    assert Tuner(space, workload="job").beliefs.guide is None


def test_history_that_is_wrong_about_this_job_is_overcome():
    record(formula=lambda config, size: size / (seconds(config) or 10))
    assert BEST in search(tuner(), 22)
