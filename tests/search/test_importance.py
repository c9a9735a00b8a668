import random

from autotune.search.tuner import Tuner
from autotune.space.space import Space

KNOBS = {
    "vectorize": [False, True],
    "epilogues": {"values": [0, 1, 2], "when": "vectorize"},
    "width": {"values": [1, 2, 4], "when": "vectorize"},
    **{f"dummy{number}": [0, 1] for number in range(5)},
}


def importance(seconds_of, keep=lambda config: True):
    space = Space(KNOBS)
    tuner = Tuner(space)
    for config in filter(keep, space.sample(random.Random(0), 150)):
        tuner.tell(config, seconds_of(config))
    return tuner.importance()


def test_a_conditional_knob_gets_no_credit_for_its_parent():
    rng = random.Random(1)
    found = importance(lambda c: rng.gauss(1, 0.02) * (1 if c["vectorize"] else 4) / c.get("width", 2) ** 0.4)
    assert list(found) == ["vectorize", "width"]


def test_nothing_is_said_of_runs_that_no_knob_explains():
    rng = random.Random(1)
    assert importance(lambda config: rng.uniform(1, 2)) == {}


def test_a_knob_that_always_moved_with_another_is_not_named():
    found = importance(
        lambda c: (1 + c["dummy1"]) * (1 + c["dummy2"]), keep=lambda c: c["dummy0"] == c["dummy1"]
    )
    assert list(found) == ["dummy2"]
