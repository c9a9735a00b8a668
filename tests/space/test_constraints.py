import itertools
import random
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune import InputError, Space
from autotune.space import solver
from autotune.space.residuals import residual


def ranges(names, low, high):
    return {name: {"low": low, "high": high} for name in names}


def test_a_process_grid_is_listed_in_order():
    listed = Space(ranges("xyz", 1, 256), ["x * y * z == n"], constants={"n": 256}).listed
    powers = itertools.product([2**i for i in range(9)], repeat=3)
    assert [tuple(c.values()) for c in listed] == [(x, y, z) for x, y, z in powers if x * y * z == 256]


terms = st.recursive(
    st.sampled_from(["a", "b", "c", "2", "3", "0.3", "12", "(m == 'p')"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+ - * / // % and or < ==".split()), inner)  # noqa: SIM905
        | st.builds("{}({})".format, st.sampled_from(["abs", "floor", "ceil", "int", "-", "round"]), inner)
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
        | st.builds("({} if {} else {} ** 2)".format, inner, inner, inner)
    ),
    max_leaves=5,
)


@settings(max_examples=50)
@given(terms, st.sampled_from(["==", "!=", "<", "<=", ">=", "> 0 <"]), terms)
def test_the_solver_lists_exactly_what_trying_everything_does(left, comparison, right):
    knobs = {
        "a": range(-3, 5),
        "b": [4, 1, 0, 6],
        "c": {"low": 0.0, "high": 0.4, "step": 0.1},
        "m": ["p", "q"],
    }
    space = Space(knobs, [f"a != 99 and {left} {comparison} {right}", "b != 1"])
    assert space._enumeration._solved() == space.listed


@pytest.mark.parametrize("comparison", ["<=", "=="])
def test_a_rare_region_is_sampled_all_over(comparison):
    shares = ranges("abcdefghij", 0.0, 1.0)
    space = Space(shares, [f"{' + '.join(shares)} {comparison} 1"])
    configs = space.sample(random.Random(0), 150)
    assert len(configs) == 150
    assert all(config in space for config in [space.default, *configs])
    assert all(0.04 < statistics.mean(config[name] for config in configs) < 0.17 for name in shares)


def test_a_long_chain_of_orderings_is_entered(monkeypatch):
    monkeypatch.setattr(solver, "_BOXES_TO_LIST", 500)
    space = Space(ranges("abcdefghijkl", 1, 64), [" < ".join("abcdefghijkl")])
    configs = space.sample(random.Random(0), 20)
    assert len(configs) == 20
    assert all(list(config.values()) == sorted(set(config.values())) for config in configs)


@pytest.mark.parametrize(
    "rule",
    [
        "a + b <= 0.3",
        "not a + b > 0.3",
        "a + b - 0.3 == 0",
        "0.3 % a == 0",
        "floor(0.3 / a) == 3",
        "a + b in [0.3]",
        "sqrt(b) ** 2 == b",
        "(2**63 + 1) / 1 != 2**63",
    ],
)
def test_rounding_decides_nothing(rule):
    assert Space({"a": [0.1], "b": [0.2]}, [rule]).listed == [{"a": 0.1, "b": 0.2}]


def test_only_a_proof_calls_a_space_empty(monkeypatch):
    with pytest.raises(InputError, match="no configuration meets"):
        Space(ranges("xyz", 0.0, 1.0), ["x + y > 3"]).complete({})
    monkeypatch.setattr(solver, "_BOXES_TO_LIST", 500)
    monkeypatch.setattr(solver, "_BOXES_TO_DRAW", 500)
    hard = Space(ranges("xy", 2, 10**9), ["x * y % 1000000007 == 7"])
    assert hard.listed is None
    with pytest.raises(InputError, match="gave up, though there may be one"):
        hard.complete({})


def test_a_partial_default_is_completed_within_the_constraints():
    space = Space(ranges("xyz", 1, 4096), ["x * y * z == 4096"], default={"y": 64})
    assert space.default == {"x": 1, "y": 64, "z": 64}


@pytest.mark.parametrize(
    ("constraint", "left"),
    [
        ("kind != 'a' or n <= 256", "n <= 256"),
        ("n <= 256 or kind == 'a'", "True"),
        ("2 ** bits <= 16 * n and not kind == 'b'", "256 <= 16 * n"),
        ("n % m == 0 or kind == 'a'", "n % m == 0 or True"),
        ("bits / 3 < n", "8 / 3 < n"),
    ],
)
def test_what_a_constraint_leaves_to_the_inputs_is_folded(constraint, left):
    assert residual(constraint, {"kind": "a", "bits": 8}) == left
