import math

import numpy as np
import pytest

from autotune import Space
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.models.algebra import Factor
from autotune.models.calibration import Calibration, auroc, calibration_error
from autotune.models.encoding import Encoding, identities
from autotune.models.gaussian_process import Hyperprior, Points, Process, fit_hyperparameters
from autotune.models.moves import least_gain, link_table, reachable, right_options
from autotune.models.pool import Pool
from autotune.models.quantities import LimitUse, Metric, relative_speeds
from autotune.models.similarity import JobTable
from autotune.models.step_model import FEATURES, StepModel
from autotune.models.step_training import train_step_model
from autotune.models.warp import warp_for


def test_configurations_have_distinct_identities_and_a_pool_finds_them():
    space = Space({name: [0, 1, 2, 4, 8, 0.5, -1, 1024] for name in "abcde"})
    encoding = Encoding(space)
    pool = Pool(encoding, encoding.codes(space.listed))
    assert len(set(identities(pool.codes).tolist())) == 8**5
    assert pool.find(pool.codes[[77, 5]]).tolist() == [77, 5]
    assert pool.find(pool.codes[[77, 5]] + 0.25) is None


def test_the_process_learns_which_column_matters_and_is_sure_only_near_its_data():
    rng = np.random.default_rng(0)
    points = Points(rng.random((40, 2)), np.ones((40, 1)))
    targets = np.sin(5 * points.features[:, 0])
    prior = Hyperprior.of([(1, 1.0), (1, 1.0)], [1.0])
    hyperparameters = fit_hyperparameters(prior, points, targets)
    assert hyperparameters[0] > 10 * hyperparameters[1]
    probes = Points(np.array([[0.3, 0.5], [3.0, 0.5]]), np.ones((2, 1)))
    mean, std = Process(prior, hyperparameters, points, targets).predict(probes)
    assert mean[0] == pytest.approx(math.sin(1.5), abs=0.05)
    assert std[1] > 10 * std[0]


def test_relative_speed_is_zero_for_a_failure_in_either_direction():
    values = np.array([1.0, 4.0, math.nan])
    assert relative_speeds(Metric("seconds"), values) == pytest.approx([1, 0.25, 0])
    assert relative_speeds(Metric("rate", maximize=True), values) == pytest.approx([0.25, 1, 0])


@pytest.mark.parametrize(("limit", "use"), [("ms <= 50", 0.5), ("20 > ms", 1.25), ("ms == 3", 2.0)])
def test_a_limit_is_used_up_at_one(limit, use):
    assert LimitUse(limit).of(Run(Job("job"), {}, metrics={"ms": 25.0})) == use


def test_a_larger_gain_that_leads_nowhere_is_not_a_best_move():
    # From 0: a dead end at 1, a small step to 2 that leads on to 3, and a step down to 4 that does too.
    scores = np.log([[1.0, 2.0, 1.2, 3.0, 0.9]])
    links, least = link_table([[1, 2, 4], [0], [0, 3], [2, 4], [0, 3]]), least_gain(np.zeros(5))
    verdicts = right_options(scores, reachable(scores, links, least), least[0], [1, 2, 4], 0)[0]
    assert verdicts.tolist() == [[False, False], [True, True], [True, False], [False, False]]


def test_calibration_repairs_overconfidence():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.2, 0.8, 2000)
    outcomes, stated = (rng.random(2000) < truth).tolist(), truth**3 / (truth**3 + (1 - truth) ** 3)
    repaired = list(map(Calibration.fit(stated.tolist(), outcomes), stated))
    assert calibration_error(repaired, outcomes) < 0.04 < calibration_error(stated.tolist(), outcomes)
    assert auroc([0.9, 0.5, 0.5, 0.1], [True, True, False, False]) == 0.875


def test_the_step_model_learns_from_telemetry_and_survives_saving():
    features, column = np.zeros((400, len(FEATURES))), FEATURES.index("cpu_use")
    features[:, column] = np.linspace(0, 1, 400)
    busy = features[:, column] > 0.5
    model = StepModel.from_json(train_step_model(features, np.c_[busy, ~busy]).to_json())
    assert (model.probabilities(features[[0, -1]]).round() == [[0, 1], [1, 0]]).all()
    assert StepModel.from_json({**model.to_json(), "features": ["other"]}).layers == ()


def test_a_jobs_level_follows_the_power_law_of_the_recorded_sizes():
    jobs = [Job("job", {"size": size}, "node") for size in (100, 200, 400, 800)]
    levels = np.array([3 * math.log(job.inputs["size"]) for job in jobs])
    level, std = JobTable(jobs, {}, {}).level(Job("job", {"size": 300}, "node"), jobs, levels, 1.0)
    assert level == pytest.approx(3 * math.log(300), abs=0.05)
    assert std < 0.4


@pytest.mark.parametrize("noise", [0, 0.1])
def test_the_warp_keeps_order_and_spread_and_tames_an_outlier(noise):
    scores = np.array([-9.0, -0.5, -0.3, -0.3, -0.1, 0.0])
    warp, between = warp_for(scores, noise), np.linspace(-12, 1, 99)
    warped = warp(scores)
    assert (np.diff(warp(between)) > 0).all()
    assert warp.inverse(warp(between)) == pytest.approx(between)
    assert (warped.std(), warped[-1]) == pytest.approx((scores.std(), 0))
    assert warped[1] / warped[0] > 0.4


@pytest.mark.parametrize("values", [[0, 1], [True, False]])
def test_switches_that_exclude_each_other_are_one_choice(values):
    knobs = dict.fromkeys(("low", "mid", "high", "log"), values)
    encoding = Encoding(Space(knobs, ["low + mid + high == 1"]))
    assert [(group.kind, group.knobs) for group in encoding.groups] == [
        ("name", ("log",)),
        ("name", ("low", "mid", "high")),
        ("order", ("low", "mid", "high")),
    ]
    off, on = sorted(values)
    codes = encoding.codes([dict.fromkeys(knobs, off) | {name: on} for name in ("low", "mid", "high")])
    assert encoding.features(codes)[:, -1].tolist() == [0, 0.5, 1]
    assert len(Encoding(Space(knobs)).groups) == 4


def test_a_factor_that_grows_equals_one_made_at_once():
    points = np.random.default_rng(0).random((6, 3))
    covariance = points @ points.T + np.eye(6)
    grown = Factor(covariance[:5, :5])
    grown.append(covariance[5, :5], covariance[5, 5])
    assert grown.solve(points) == pytest.approx(np.linalg.solve(covariance, points), abs=1e-5)
    assert grown.log_determinant == pytest.approx(np.linalg.slogdet(covariance)[1], abs=1e-4)
