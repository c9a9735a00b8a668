"""Several objectives, and the cost of a run, in the choice of the next one."""

import itertools
import math

import numpy as np
import pytest

from autotune import Objective, Tuner
from autotune.core.run import Run
from autotune.search.acquisition import Acquisition
from autotune.search.policies import make_policy

# `level` trades one objective against the other. Each other knob only does harm, and to one of them.
TRADE_OFF = {"level": range(1, 9), "slow": range(6), "large": range(6)}
BOTH = [Objective("seconds"), Objective("bytes")]


def seconds_and_bytes(config):
    return [config["level"] * (1 + config["slow"]), 100 / config["level"] * (1 + abs(config["large"] - 3))]


def searched(tuner, runs, measure):
    for _ in range(runs):
        config = tuner.ask()
        tuner.tell(config, measure(config))
    return tuner


def test_the_whole_frontier_is_found_in_an_eighth_of_the_space():
    tuner = searched(Tuner(TRADE_OFF, objective=BOTH), 36, seconds_and_bytes)
    assert [point["config"] for point in tuner.frontier()] == [
        {"level": level, "slow": 0, "large": 3} for level in range(1, 9)
    ]


def test_three_objectives_are_each_brought_to_their_best():
    def measure(config):
        return [1 + (config["x"] - x) ** 2 + (config["y"] - y) ** 2 for x, y in ((2, 2), (9, 3), (5, 9))]

    def worst_end(seed):
        tuner = Tuner({"x": range(12), "y": range(12)}, objective=list(map(Objective, "abc")), seed=seed)
        frontier = searched(tuner, 30, measure).frontier()
        return max(min(point["metrics"][name] for point in frontier) for name in "abc")

    # Within one step in each knob.
    assert np.median([worst_end(seed) for seed in range(5)]) <= 3


def test_expected_hypervolume_improvement_agrees_with_sampling():
    beliefs = searched(Tuner(TRADE_OFF, objective=BOTH), 10, seconds_and_bytes).beliefs
    codes, rng = beliefs.candidates.pool.codes, np.random.default_rng(0)
    exact = Acquisition(beliefs, codes[:0])(codes)
    best = codes[[np.argmax(exact)]]

    def hypervolume(points):
        points = points[np.argsort(-points[:, 0])]
        return points[:, 0] @ np.diff(np.maximum.accumulate(points[:, 1]), prepend=0)

    frontier, draws = [], []
    for metric in beliefs.metrics:
        model, scores = beliefs.model(metric), beliefs.scores_in(metric)
        frontier.append(np.exp(scores[beliefs.frontier] - scores.max()))
        drawn = model.warp.inverse(rng.normal(*model.predict(best, widened=False), 20_000))
        # Beyond the best, a gain counts in log units, as it does for one objective.
        draws.append(np.where(drawn > scores.max(), 1 + drawn - scores.max(), np.exp(drawn - scores.max())))
    points = np.transpose(frontier)
    sampled = np.mean([hypervolume(np.vstack([points, draw])) for draw in np.transpose(draws)])
    assert exact.max() == pytest.approx(
        (sampled - hypervolume(points)) * (1 - beliefs.risk(best)[0]), rel=0.15
    )


def test_a_sweep_under_a_time_limit_prefers_runs_that_cost_less():
    def spent(by_cost, seed):
        tuner = Tuner({"x": range(20), "y": range(20), "build": ["quick", "long"]}, seed=seed)
        policy, total = make_policy("sweep", tuner, early_stop=False, by_cost=by_cost), 0
        for move in itertools.islice(iter(policy.next, None), 20):
            config, cost = move.config, 100 if move.config["build"] == "long" else 1
            seconds = 2 + math.sin(config["x"] / 3) * math.cos(config["y"] / 3)
            tuner.observe(
                Run(tuner.job, config, metrics={"seconds": seconds}, telemetry={"cost_seconds": cost})
            )
            total += cost
        return total

    assert sum(spent(True, seed) for seed in range(3)) < sum(spent(False, seed) for seed in range(3)) / 2


def test_runs_that_a_limit_on_time_cut_short_teach_where_it_breaks():
    tuner = Tuner({"level": range(1, 101)}, objective=Objective("bytes", limits=["seconds <= 20"]))
    for level in (1, 3, 6):
        tuner.tell({"level": level}, 1000 / level, metrics={"seconds": level})
    before = tuner.beliefs.allowed(tuner.beliefs.encoding.codes([{"level": 90}]))
    for level in (60, 100):
        tuner.tell({"level": level}, None, metrics={"seconds": 40}, status="pruned")
    after = tuner.beliefs.allowed(tuner.beliefs.encoding.codes([{"level": 90}]))
    assert after < min(before, 0.1)
