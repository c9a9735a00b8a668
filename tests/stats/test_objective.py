import numpy as np
import pytest

from autotune import Objective, Tuner
from autotune.core.errors import InputError
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import digest_of

BOTH = [Objective("seconds", limits=("bytes <= 900",)), Objective("bytes")]


def run(level, **metrics):
    return Run(Job("job", {}, "here"), {"level": level}, metrics=metrics)


def test_a_single_objective_keeps_its_key_and_json():
    single = Objective("rate", True, ("a<=2",))
    assert single.key == digest_of(["rate", True, ["a <= 2"]])
    assert single.to_json() == {"metric": "rate", "maximize": True, "limits": ["a<=2"]}
    assert Objective.of([single]) == single == single.goals[0]


def test_several_objectives_pool_their_limits_and_survive_json():
    both = Objective.of(BOTH)
    assert both.goals == (BOTH[0], Objective("bytes", limits=("bytes <= 900",)))
    assert str(both) == "least seconds and least bytes with bytes <= 900"
    assert Objective.from_json(both.to_json()) == both
    assert both.key != BOTH[0].key


def test_the_frontier_holds_what_is_valid_and_unbeaten():
    objective = Objective.of([Objective(limits=("ratio >= 2",)), Objective("ratio", maximize=True)])
    runs = [
        run("too weak", seconds=0.5, ratio=1),
        run("as fast, weaker", seconds=1, ratio=2),
        run("strong", seconds=9, ratio=5),
        run("fast", seconds=1, ratio=3),
        run("the same", seconds=1, ratio=3),
        run("beaten", seconds=10, ratio=4),
        run("half measured", seconds=0.1),
    ]
    assert [each.config["level"] for each in objective.frontier(runs)] == ["fast", "strong"]


def test_a_tuner_takes_a_value_for_each_objective():
    tuner = Tuner({"level": [1, 2, 3, 4, 5, 6]}, objective=BOTH)
    told = {1: [1, 1000], 2: (2, 800), 3: [5, 850], 4: np.array([4, 500]), 5: None, 6: [0.1, None]}
    while config := tuner.ask():
        tuner.tell(config, told[config["level"]])
    assert tuner.frontier() == [
        {"config": {"level": 2}, "metrics": {"seconds": 2, "bytes": 800}},
        {"config": {"level": 4}, "metrics": {"seconds": 4, "bytes": 500}},
    ]
    assert tuner.best() == {"level": 2}
    for value in (1.5, [1.5], [1, 2, 3]):
        with pytest.raises(InputError, match=r"one value for each objective, as \[seconds, bytes\]"):
            tuner.tell({"level": 1}, value)


@pytest.mark.parametrize("given", [[], "seconds", ["seconds"], [Objective(), Objective(maximize=True)]])
def test_what_is_no_list_of_distinct_objectives_is_refused(given):
    with pytest.raises(InputError, match="objective"):
        Tuner({"level": [1, 2]}, objective=given)
