"""Trains the step model and recalibrates System 1 on what is recorded; scores them on held-out jobs."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autotune.core.errors import AutotuneError
from autotune.core.job import Job
from autotune.learning.examples import KnownJob, PickExample, StepExample
from autotune.models.calibration import Calibration, auroc, calibration_error, log_loss, reliability
from autotune.models.history import read_history
from autotune.models.learned import Learned, load_learned
from autotune.models.moves import BEST_MOVE
from autotune.models.quantities import Metric
from autotune.models.step_model import StepModel
from autotune.models.threads import one_blas_thread
from autotune.search.system2 import shares
from autotune.store.store import Store

_DOCUMENT = ("models", "evaluation")
# More jobs than this teach these small models nothing new. All of them remain history.
_MOST_JOBS = 100
_LEAST_CONFIGS = 3
_FOLDS = 5
_LEAST_STATES = 30


@dataclass(frozen=True)
class _Examples:
    fold: int
    pick: PickExample | None
    steps: list[StepExample]


def _fold(job: Job) -> int:
    """The job's fold, of which 0 is held out. It never changes, so no earlier model has seen that one."""
    return int(job.key, 16) % _FOLDS


def _chosen_jobs(store: Store) -> list[Job]:
    """The jobs to learn from. Workloads take turns, so that a large one does not crowd the others out."""
    by_workload = [
        [count.job for count in store.jobs(record.name) if count.runs >= _LEAST_CONFIGS]
        for record in store.workloads()
    ]
    in_turn = itertools.chain.from_iterable(itertools.zip_longest(*by_workload))
    return sorted(itertools.islice(filter(None, in_turn), _MOST_JOBS), key=lambda job: job.workload)


def _examples_of(store: Store, job: Job, fold: int, held_out: set[Job]) -> _Examples | None:
    record = store.workload(job.workload)
    assert record is not None
    history = read_history(store, job, record.fingerprint, fresh=True)
    runs = max((source.runs for source in history.sources if source.job == job), key=len, default=())
    runs = Metric(record.objective.metric, record.objective.maximize).results(runs)
    if len(runs) < _LEAST_CONFIGS:
        return None
    if not any(run.config for run in runs) or not (known := KnownJob(runs, record.objective)).valid_runs:
        return None
    hidden = {
        source.job for source in history.sources if fold and (source.job in held_out or not _fold(source.job))
    }
    history = history.without({job, *hidden})
    return _Examples(fold, known.pick_example(history), list(known.step_examples(history)))


def _gather(store: Store) -> list[_Examples]:
    jobs = _chosen_jobs(store)
    held_out = {job for job in jobs if not _fold(job)} or set(sorted(jobs, key=lambda job: job.key)[:1])
    found = (_examples_of(store, job, 0 if job in held_out else _fold(job), held_out) for job in jobs)
    return [examples for examples in found if examples is not None]


def _calibration(picks: Sequence[PickExample]) -> Calibration:
    return Calibration.fit([pick.chance for pick in picks], [pick.right for pick in picks])


def _confidence_scores(confidences: Sequence[float], right: Sequence[bool]) -> dict[str, Any]:
    return {
        "calibration_error": calibration_error(confidences, right),
        "reliability": reliability(confidences, right),
    }


def _learn_picks(
    examples: Sequence[_Examples], old: Calibration
) -> tuple[Calibration, dict[str, Any] | None]:
    picks = [(each.fold, each.pick) for each in examples if each.pick is not None]
    if not picks:
        return old, None
    # Each job's confidence is scored under a curve that was fitted without it.
    curves = [_calibration([pick for fold, pick in picks if fold != out]) for out in range(_FOLDS)]
    tests = [pick for fold, pick in picks if not fold]
    losses = [
        log_loss([curve(pick.chance) for pick in tests], [pick.right for pick in tests]) if tests else 0.0
        for curve in (curves[0], old)
    ]
    better = losses[0] < losses[1]
    confidences = [(curves[fold] if better or fold else old)(pick.chance) for fold, pick in picks]
    speeds = np.array([pick.speed for _, pick in picks])
    right = [pick.right for _, pick in picks]
    return curves[0] if better else old, {
        "kept": "new" if better else "old",
        "jobs": len(picks),
        "percent_of_best": float(100 * np.exp(np.log(speeds[speeds > 0]).mean())) if speeds.any() else None,
        "failing_picks": int((speeds == 0).sum()),
        "auroc": auroc([pick.chance for _, pick in picks], right),
        **_confidence_scores(confidences, right),
    }


def _learn_steps(examples: Sequence[_Examples], old: StepModel) -> tuple[StepModel, dict[str, Any] | None]:
    training = [step for each in examples if each.fold for step in each.steps]
    tests = [step for each in examples if not each.fold for step in each.steps]
    if not tests:
        return old, None

    def table(steps: Sequence[StepExample]) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate([step.features for step in steps]), np.concatenate(
            [step.right for step in steps]
        )

    model = old
    if len(training) >= _LEAST_STATES:
        from autotune.models.step_training import train_step_model

        features, labels = table(tests)
        rivals = (old, train_step_model(*table(training)))
        model = min(rivals, key=lambda rival: log_loss(rival.probabilities(features), labels))
    offered = [shares(model, step.features) for step in tests]
    right = [bool(step.right[np.argmax(each), BEST_MOVE]) for step, each in zip(tests, offered, strict=True)]
    return model, {
        "kept": "old" if model is old else "new",
        "states": len(tests),
        "best_move_percent": 100 * sum(right) / len(right),
        "failing_moves": sum(
            bool(step.fails[np.argmax(each)]) for step, each in zip(tests, offered, strict=True)
        ),
        **_confidence_scores([float(each.max()) for each in offered], right),
    }


@one_blas_thread()
def learn(store: Store) -> dict[str, Any]:
    """Trains both models, and keeps each only if it beats the old one. Returns as `last_evaluation` does."""
    if not (examples := _gather(store)):
        raise AutotuneError(
            f"there is nothing to learn from: no job has {_LEAST_CONFIGS} recorded configurations. "
            "Run `autotune setup`, `sweep` or `import` first."
        )
    old = load_learned(store)
    calibration, system1 = _learn_picks(examples, old.calibration)
    step_model, system2 = _learn_steps(examples, old.step_model)
    changed = calibration is not old.calibration or step_model is not old.step_model
    if changed:
        Learned(calibration, step_model).save(store)
    evaluation = {
        "time": time.time(),
        "kept": "new" if changed else "old",
        "jobs": len(examples),
        "held_out_jobs": sum(not each.fold for each in examples),
        "system1": system1,
        "system2": system2,
    }
    store.save_document(*_DOCUMENT, evaluation)
    return evaluation


def last_evaluation(store: Store) -> dict[str, Any] | None:
    """The scores of the last `learn`: {time, kept: "new" | "old", jobs, held_out_jobs, system1, system2}.

    system1: {kept, jobs, percent_of_best, failing_picks, auroc, calibration_error, reliability}
    system2: {kept, states, best_move_percent, failing_moves, calibration_error, reliability}
    reliability: [{confidence, accuracy, count}]. A system, or a figure, that could not be scored is None.
    """
    return store.document(*_DOCUMENT)
