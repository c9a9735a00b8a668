import itertools
import pickle
import random

import numpy as np
import pytest

from autotune import InputError, Objective, Space, Tuner
from autotune.core.values import key_of
from autotune.models.encoding import encoding_of
from autotune.space.conditions import inferred_condition

CHAIN = {
    "levels": {"values": [2, 3], "when": "precondition"},
    "solver": ["cg", "sor"],
    "omega": {"values": [1.0, 1.5, 1.9], "when": "solver == 'sor'"},
    "precondition": {"flag": "-p", "when": "solver == 'cg'"},
    "threads": [1, 2],
}


def keys(configs):
    return sorted(map(key_of, configs))


def test_an_inactive_knob_is_absent_and_is_counted_once():
    space = Space(CHAIN)
    assert space.grid_size == len(space.listed) == len(set(keys(space.listed))) == 12
    assert space.default == {"solver": "cg", "precondition": False, "threads": 1}
    assert {"levels": 3, "solver": "cg", "precondition": True, "threads": 1} in space
    assert {"solver": "cg", "precondition": False, "omega": 1.0, "threads": 1} not in space
    assert {"solver": "sor", "threads": 1} not in space
    assert pickle.loads(pickle.dumps(space)).listed == space.narrowed([]).listed == space.listed


def test_a_step_brings_knobs_in_at_their_default_and_takes_others_out():
    space = Space(CHAIN, default={"omega": 1.5})
    assert keys(space.neighbours(space.default)) == keys(
        [
            {"solver": "sor", "omega": 1.5, "threads": 1},
            {"solver": "cg", "precondition": True, "levels": 2, "threads": 1},
            {"solver": "cg", "precondition": False, "threads": 2},
        ]
    )
    assert space.complete({"solver": "sor"}) == {"solver": "sor", "omega": 1.5, "threads": 1}
    assert space.active({"solver": "sor", "levels": 3, "omega": 1.9}).keys() == {"solver", "omega", "threads"}


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ({"a": {"flag": "-a", "when": "b"}, "b": {"flag": "-b", "when": "a"}}, "circle: ., which depends on"),
        ({"a": {"values": [1], "when": "a == 1"}}, "circle"),
        ({"solver": [1], "a": {"flag": "-a", "when": "solvr"}}, "knob 'a': when: .*did you mean 'solver'"),
        ({"a": {"flag": "-a", "when": True}}, "a condition is text"),
        ({"a": {"flag": "-a", "low": 1}}, "no other values"),
        ({"a": {"when": "true"}}, "low"),
    ],
)
def test_a_bad_condition_is_named(knobs, message):
    with pytest.raises(InputError, match=message):
        Space(knobs)


def test_a_value_for_an_inactive_knob_is_refused_and_so_is_none_for_an_active_one():
    tuner = Tuner(CHAIN)
    with pytest.raises(InputError, match=r"'omega' is inactive .* only when solver == 'sor'"):
        tuner.tell({"solver": "cg", "precondition": False, "omega": 1.5, "threads": 1}, 1.0)
    with pytest.raises(InputError, match="no value for the knob 'omega'"):
        tuner.tell({"solver": "sor", "threads": 1}, 1.0)


@pytest.mark.parametrize(
    ("constraint", "cg_threads", "sor_count"),
    [
        ("omega * threads < 3", {1, 2}, 4),
        ("omega < 1.6 and threads == 1", {1}, 2),
        ("not (omega > 1.6 or threads == 1)", {2}, 2),
        ("(omega if solver == 'sor' else threads) < 1.6", {1}, 4),
    ],
)
def test_a_constraint_or_limit_holds_where_an_inactive_knob_leaves_it_open(constraint, cg_threads, sor_count):
    listed = Space(CHAIN, [constraint]).listed
    assert {config["threads"] for config in listed if config["solver"] == "cg"} == cg_threads
    assert sum(config["solver"] == "sor" for config in listed) == sor_count
    tuner = Tuner(CHAIN, objective=Objective(limits=[f"seconds < 9 and ({constraint})"]))
    for config in tuner.space.listed:
        tuner.tell(config, 1.0)
    assert keys(run.config for run in tuner.objective.ranked(tuner.runs)) == keys(listed)


def test_the_solver_lists_a_tight_constraint_on_a_conditional_knob():
    tiled = {"low": 1, "high": 10**6, "when": "kind == 'tiled'"}
    space = Space({"kind": ["plain", "tiled"], "tile": tiled}, ["n % tile == 0"], constants={"n": 35})
    assert space.listed == [{"kind": "plain"}, *({"kind": "tiled", "tile": tile} for tile in (1, 5, 7, 35))]
    side = {"low": 1, "high": 999}
    knobs = {"flat": [True, False], "x": side, "y": side | {"when": "not flat"}}
    listed = Space(knobs, ["x * y == 6 and x < 5"]).listed
    assert [tuple(config.values())[1:] for config in listed] == [
        (1,),
        (2,),
        (3,),
        (4,),
        (1, 6),
        (2, 3),
        (3, 2),
    ]


def test_forty_flags_with_their_parameters_are_counted_sampled_and_searched():
    knobs = {f"f{n}": {"flag": f"-f{n}"} for n in range(40)}
    knobs |= {f"p{n}": {"low": 1, "high": 9, "when": f"f{n}"} for n in range(10)}
    tuner = Tuner(knobs)
    assert tuner.space.grid_size == 2**30 * 10**10
    sample = tuner.space.sample(random.Random(0), 400)
    assert 150 < sum("p0" in config for config in sample) < 250
    asked = []
    for config in itertools.islice(iter(tuner.ask, None), 25):
        assert config in tuner.space
        tuner.tell(config, 10 - config.get("p0", 0) - config["f39"] / 2)
        asked.append(config)
    assert len(set(keys(asked))) == 25


@pytest.mark.parametrize("listed", [False, True])
def test_every_configuration_is_offered_once(listed):
    space = Space.from_configs(Space(CHAIN).listed) if listed else Space(CHAIN)
    tuner, asked = Tuner(space), []
    for config in iter(tuner.ask, None):
        asked.append(config)
        tuner.tell(config, 2 / config["threads"] + abs(config.get("omega", 3) - 1.5))
    assert keys(asked) == keys(space.listed)
    assert tuner.best() == {"solver": "sor", "omega": 1.5, "threads": 2}
    assert tuner.decide({"solver": "cg", "threads": 2}).config["solver"] == "sor"
    assert tuner.importance()


def test_listed_configurations_with_different_knobs_are_neighbours():
    space = Space.from_configs(
        [{"kind": "plain"}, {"kind": "tiled", "tile": 8}, {"kind": "tiled", "tile": 16}]
    )
    assert space.neighbours({"kind": "plain"}) == [{"kind": "tiled", "tile": 8}]
    assert space.neighbours({"kind": "tiled", "tile": 16}) == [
        {"kind": "plain"},
        {"kind": "tiled", "tile": 8},
    ]
    assert space.complete({"kind": "tiled"}) == {"kind": "tiled", "tile": 8}
    with pytest.raises(InputError, match="not among"):
        space.complete({"kind": "plain", "tile": 8})
    assert inferred_condition("tile", space.listed) == {"kind": ["tiled"]}
    assert inferred_condition("tile", [*space.listed, {"kind": "tiled"}]) is None


def test_to_the_models_inactive_is_no_nearer_to_the_lowest_value_than_to_the_highest():
    encoding = encoding_of(Space({"on": [False, True], "size": {"values": [3, 9, 27], "when": "on"}}))
    codes = encoding.codes([{"on": False}, {"on": True, "size": 3}, {"on": True, "size": 27}])
    for features in (encoding.features(codes), encoding.trends(codes)):
        low, high = np.linalg.norm(features[1:] - features[0], axis=1)
        assert low == pytest.approx(high) and low > 0
    assert np.abs(encoding.tree_features(codes)).max() == 27
