import json

import numpy as np
import pytest
from commandline import autotune, autotune_json
from histories import BEST, SIZES, record, tuner
from typer.testing import CliRunner

from autotune.cli.advise import show_evaluation
from autotune.cli.main import make_app
from autotune.core.errors import AutotuneError
from autotune.learning import learn as learning
from autotune.learning.learn import last_evaluation, learn
from autotune.models.calibration import log_loss
from autotune.models.learned import Learned, load_learned
from autotune.models.step_model import FEATURES, StepModel
from autotune.models.step_training import train_step_model
from autotune.store.store import Store

JOB = ["job", "--input", "size=400"]


def test_learn_needs_runs():
    with pytest.raises(AutotuneError, match="nothing to learn from"):
        learn(Store())


def test_a_model_is_replaced_only_by_a_better_one(monkeypatch, capsys):
    record()
    doubting = StepModel(((np.zeros((2, len(FEATURES))), np.full(2, -1.0)),))
    Learned(step_model=doubting).save(Store())
    first, good = learn(Store()), load_learned(Store())
    assert first == last_evaluation(Store())
    assert first["system2"]["kept"] == "new"
    assert first["system1"]["percent_of_best"] > 99
    assert first["system2"]["best_move_percent"] > 90
    assert [layer["name"] for layer in tuner().explain()["step_model"]["layers"]][-1] == "correction"

    *hidden, (weights, biases) = good.step_model.layers
    worse = StepModel((*hidden, (weights, biases - 10)))
    monkeypatch.setattr("autotune.models.step_training.train_step_model", lambda *_: worse)
    second, kept = learn(Store()), load_learned(Store())
    assert second["system2"]["kept"] == "old"
    assert kept.step_model.to_json() == good.step_model.to_json()
    show_evaluation(second)
    assert "the old step model is kept" in capsys.readouterr().out


def test_the_step_model_learns_what_the_posterior_overlooks():
    features = np.random.default_rng(0).normal(size=(1000, len(FEATURES)))
    right = np.repeat(features[:, -1:] > 0, 2, axis=1)
    trained = train_step_model(features[:800], right[:800])
    before, after = (
        log_loss(model.probabilities(features[800:]), right[800:]) for model in (StepModel(), trained)
    )
    assert after < before * 0.7


def test_no_job_is_its_own_history_and_training_never_sees_a_held_out_job(monkeypatch):
    record(sizes=range(100, 1300, 100))
    seen = {}

    def note(known, history):
        seen[known.job] = {source.job for source in history.sources}
        assert not history.own
        return []

    monkeypatch.setattr(learning.KnownJob, "step_examples", note)
    count = learn(Store())["held_out_jobs"]
    held_out = {job for job in seen if not learning._fold(job)}
    assert 0 < len(held_out) == count < len(seen)
    for job, history in seen.items():
        assert history and job not in history
        assert job in held_out or not history & held_out


def test_a_damaged_model_is_set_aside_with_a_warning(caplog):
    record()
    Learned().save(Store())
    Store().document_path("models", "current").write_text("{")
    assert tuner().predict().config == BEST
    assert "run `autotune learn`" in caplog.text


def printed(*arguments):
    """Runs a command in this process, which has already imported the models' slow libraries."""
    return CliRunner().invoke(make_app(), arguments, catch_exceptions=False).stdout


def test_predict_on_the_command_line():
    record()
    pick = json.loads(printed("predict", "--json", *JOB))
    assert (pick["config"], pick["familiar"]) == (BEST, True)
    assert 0.85 < pick["confidence"] <= 1
    assert all(isinstance(reason, str) for reason in pick["reasons"])
    shown = printed("predict", *JOB, "--machine", "other")
    assert all(part in shown for part in ("tile=32", "unfamiliar", "never run on other", "runners-up"))


def test_decide_on_the_command_line():
    record()
    move = autotune_json("decide", *JOB, "--set", "tile=32", "--set", "threads=4", "--set", "layout=rows")
    assert (move["config"], move["stop"]) == (BEST, False)
    assert move["options"][0] == {"config": BEST, "probability": move["confidence"]}
    at_best = [part for name, value in BEST.items() for part in ("--set", f"{name}={value}")]
    assert "stop here" in printed("decide", *JOB, *at_best)
    assert "tile" in autotune("decide", *JOB, "--set", "tiel=8", status=2).stderr


def test_learn_on_the_command_line():
    record(sizes=SIZES[:2])
    shown = printed("learn")
    assert "Learned from 2 recorded jobs" in shown
    assert "speed of the pick    100.0% of the best" in shown
    assert last_evaluation(Store())["jobs"] == 2
