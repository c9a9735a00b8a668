import itertools
import pickle
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune import InputError, Space
from autotune.core.values import key_of, parse_duration
from autotune.space.expressions import expression

seeded = settings(max_examples=60)
choices = st.lists(st.integers(-8, 64), min_size=1, max_size=5, unique=True)
ranges = st.builds(
    lambda low, width, log, step: {"low": low, "high": low + width, "log": log, "step": step},
    st.integers(1, 100) | st.floats(0.001, 100),
    st.integers(0, 10**6) | st.floats(0.01, 100),
    st.booleans(),
    st.sampled_from([None, 1, 3, 0.25]),
)


@seeded
@given(choices, choices, choices, st.integers(-20, 200))
def test_a_listed_space_is_exactly_what_its_constraints_allow(a, b, c, limit):
    space = Space({"a": a, "b": b, "c": c}, ["a * b <= limit", "c != a or b > 2"], constants={"limit": limit})
    wanted = [(x, y, z) for x, y, z in itertools.product(a, b, c) if x * y <= limit and (z != x or y > 2)]
    assert [tuple(config.values()) for config in space.listed] == wanted


@seeded
@given(ranges, choices, st.integers(0, 99))
def test_samples_and_neighbours_stay_inside_the_space(span, values, seed):
    space = Space({"x": span, "y": values, "wide": {"low": 0.0, "high": 1.0}})
    for config in space.sample(random.Random(seed), 5):
        assert config in space
        assert space.complete({name: str(value) for name, value in config.items()}) == config
        for move in space.neighbours(config):
            assert move in space
            assert sum(move[name] != config[name] for name in config) == 1
    assert pickle.loads(pickle.dumps(space)).to_json() == space.to_json()


def test_a_space_too_large_to_list_is_sampled_within_tight_constraints():
    rules = [f"k{i} + k{i + 1} == 3" for i in range(0, 30, 2)]
    space = Space({f"k{i}": [0, 1, 2, 3] for i in range(30)}, rules)
    configs = space.sample(random.Random(0), 50)
    assert space.listed is None
    assert len({key_of(config) for config in configs}) == 50
    assert all(config in space for config in [*configs, space.default])


def test_the_default_is_the_first_valid_configuration_unless_stated():
    knobs = {"tile": [1, 8], "threads": [2, 1]}
    assert Space(knobs, ["tile > threads"]).default == {"tile": 8, "threads": 2}
    with pytest.raises(InputError, match="breaks the constraint 'tile > threads'"):
        Space(knobs, ["tile > threads"], default={"tile": 1}).complete({})


def test_an_explicit_space_holds_only_its_rows():
    space = Space.from_configs([{"a": 1, "b": "x"}, {"a": 2, "b": "y"}, {"b": "x", "a": 1.0}])
    assert len(space.listed) == 2
    assert {"a": 1, "b": "y"} not in space


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9**9**9", "bits"),
        ("1 << 10**9", "bits"),
        ("'a' * 10**9", "needs numbers"),
        ("[1] * 10**9", "needs numbers"),
        ("'%999999999d' % 1", "needs numbers"),
        ("round(1, -10**9)", None),
        ("a.__class__", "only numbers"),
        ("open('x')", "unknown function"),
        ("[x for x in [1]]", "only numbers"),
        ("-" * 500 + "1", "nests"),
        ("1+" * 5000 + "1", "longer"),
        ("a = 1", "not valid"),
    ],
)
def test_costly_and_foreign_expressions_end_quickly(text, cause):
    if cause is None:
        assert expression(text)({}) == 0
        return
    with pytest.raises(InputError, match=cause):
        expression(text)({"a": 1})


def test_a_division_by_zero_only_rules_that_configuration_out():
    assert Space({"tile": [0, 3, 4]}, ["8 % tile == 0"]).listed == [{"tile": 4}]


def test_durations():
    assert [parse_duration(text) for text in ("30s", "5m", "1h30m", "250ms", 2)] == [30, 300, 5400, 0.25, 2]
    for text in ("soon", "0s", "-1", "", "5 parsecs"):
        with pytest.raises(InputError, match="duration"):
            parse_duration(text)
