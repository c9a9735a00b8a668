import pytest

from autotune import Objective, Tuner


def told(results, **options):
    tuner = Tuner({"x": list(range(9))}, **options)
    for x, value in results:
        tuner.tell({"x": x}, value, metrics={"seconds": 3.0} if "bytes" in tuner.objective.names else None)
    return tuner


def test_a_run_is_hopeless_at_twice_the_best_and_later_where_runs_vary():
    assert told([]).cutoff() is told([(0, None)]).cutoff() is None
    assert told([(0, 5.0), (1, 3.0), (1, 3.0)]).cutoff() == pytest.approx(6.0)
    assert 8 < told([(0, 5.0), (1, 2.7), (1, 3.3), (1, 3.0)]).cutoff() < 9
    assert told([(1, 3.0), (1, 300.0), (1, 3.0)]).cutoff() == pytest.approx(30.0)
    assert told([(1, 3.0)], noisy=True).cutoff() > 6


def test_a_bound_does_not_move_the_cutoff():
    tuner = told([(0, 5.0)])
    tuner.tell({"x": 1}, 1.0, status="pruned")
    assert tuner.cutoff() == pytest.approx(10.0)


@pytest.mark.parametrize(
    ("objective", "value", "expected"),
    [
        (Objective("bytes"), 7, None),
        (Objective("seconds", maximize=True), 3.0, None),
        ([Objective("seconds"), Objective("bytes")], [3.0, 7], None),
        ([Objective("seconds"), Objective("bytes", limits=["seconds <= 20"])], [3.0, 7], 40),
        (Objective("bytes", limits=["4 * n >= seconds"]), 7, 16),
        (Objective("bytes", limits=["seconds <= x"]), 7, None),
        # Nothing meets the limit yet, so a run that comes closer is worth finishing.
        (Objective("bytes", limits=["seconds <= 1"]), 7, 6),
        (Objective("seconds", limits=["bytes <= 1"]), 3.0, None),
    ],
)
def test_where_a_slow_run_may_be_the_answer_only_a_limit_cuts(objective, value, expected):
    assert told([(5, value)], objective=objective, inputs={"n": 2}).cutoff() == expected
