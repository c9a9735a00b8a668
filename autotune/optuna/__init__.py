"""A sampler for Optuna: `optuna.create_study(sampler=autotune.optuna.Sampler())`."""

import random
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, TPESampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.core.values import Config, key_of
from autotune.measure.machine import this_machine
from autotune.optuna import claims
from autotune.optuna.parameters import knob_of, param_value, searchable
from autotune.optuna.storing import METRIC, first_objective, store_trial, stored_best
from autotune.search.tuner import Tuner
from autotune.space.knobs import with_condition
from autotune.space.space import Space
from autotune.stats.objective import Objective

__all__ = ["Sampler"]

# The largest of a trial's constraints. The trial is feasible if that is at most 0.
_CONSTRAINT = "largest_constraint"
# ParEGO's share of the weighted sum, which breaks the ties of the weighted maximum.
_SUM_SHARE = 0.05
# Workers that claim one configuration at once withdraw, wait for a random time up to this, and try again.
_MOST_CLAIMS = 10
_LONGEST_WAIT_SECONDS = 0.2
_MOST_VALUES_DEALT = 64


class Sampler(BaseSampler):
    """Searches the parameters that every trial has, and those that other parameters' values switch on.

    Any others, such as those whose range differs from trial to trial, are left to Optuna's TPE.

    With a `workload` name, trials are stored, a new study begins at the stored best, and the workload's
    earlier studies, other `inputs` and other machines guide the search.
    """

    def __init__(
        self, workload: str | None = None, seed: int | None = None, *, inputs: Mapping[str, Any] | None = None
    ) -> None:
        self._workload = workload
        self._inputs = dict(inputs or {})
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        self._forget()

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._tuner: Tuner | None = None
        self._searched: object = None
        self._told: set[int] = set()

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_workload", "_inputs", "_seed", "_rng")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Sampler.__init__(self)
        vars(self).update(state)

    def reseed_rng(self) -> None:
        self._rng = np.random.default_rng()

    @property
    def _job(self) -> Job:
        return Job(self._workload or "", self._inputs, this_machine().name)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return searchable(study)[0]

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        with self._lock:
            config = self._claim(study, trial, search_space)
        return {name: param_value(value, search_space[name]) for name, value in config.items()}

    def _claim(self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]) -> Config:
        """Chooses a configuration that no other trial has, in any process."""

        def other_trials() -> list[FrozenTrial]:
            return [other for other in study.get_trials(deepcopy=False) if other.number != trial.number]

        for attempt in range(_MOST_CLAIMS):
            if attempt:
                claims.publish(study, trial, {}, search_space)
                time.sleep(random.SystemRandom().uniform(0, _LONGEST_WAIT_SECONDS))
            trials = other_trials()
            tuner = self._tuner_for(study, search_space, trials)
            self._catch_up(tuner, trials, self._scores(study, trials), search_space)
            config = tuner.ask()
            if config is None:
                # Once all are tried, conditional parameters may still gain from the best.
                return tuner.best() or {}
            claims.publish(study, trial, config, search_space)
            rivals = [other for other in other_trials() if other.number not in self._told]
            if all(key_of(claims.claimed(other, search_space)) != key_of(config) for other in rivals):
                break
        return config or {}

    def _tuner_for(
        self, study: Study, search_space: dict[str, BaseDistribution], trials: Sequence[FrozenTrial]
    ) -> Tuner:
        """Gives the study's Tuner. With several objectives, each trial weighs them anew in its own."""
        stated = searchable(study)[1]
        conditions = {name: when for name, when in stated.items() if when.keys() <= search_space.keys()}
        is_constrained = any(trial.constraints for trial in trials)
        # Two studies in different storages may have one name.
        began = trials[0].datetime_start if trials else None
        searched = (study.study_name, began, search_space, conditions, is_constrained)
        several = len(study.directions) > 1
        if self._tuner is None or several or searched != self._searched:
            knobs = {name: knob_of(distribution) for name, distribution in search_space.items()}
            objective = Objective(METRIC) if several else first_objective(study)
            self._tuner = Tuner(
                Space(
                    {name: with_condition(knob, conditions.get(name)) for name, knob in knobs.items() if knob}
                ),
                None if several else self._workload,
                self._inputs,
                seed=int(self._rng.integers(2**31)),
                objective=replace(objective, limits=(f"{_CONSTRAINT} <= 0",) if is_constrained else ()),
                fresh=True,
            )
            self._searched = searched
            self._told = set()
        return self._tuner

    def _scores(self, study: Study, trials: Sequence[FrozenTrial]) -> dict[int, float]:
        """One number for each trial that has a result. A pruned one counts as the worst so far."""
        done = [t for t in trials if t.state == TrialState.COMPLETE and np.isfinite(t.values).all()]
        if not done:
            return {}
        values = np.array([trial.values for trial in done])
        signs = np.array([-1 if each == StudyDirection.MAXIMIZE else 1 for each in study.directions])
        if len(signs) > 1:
            losses = values * signs - (values * signs).min(axis=0)
            weighted = losses / (np.median(losses, axis=0) + 1e-12) * self._rng.dirichlet(np.ones(len(signs)))
            scores = 1 + weighted.max(axis=1) + _SUM_SHARE * weighted.sum(axis=1)
            worst = scores.max()
        else:
            scores = values[:, 0]
            worst = scores.max() if signs[0] > 0 else scores.min()
        pruned = {trial.number: float(worst) for trial in trials if trial.state == TrialState.PRUNED}
        return pruned | {trial.number: float(score) for trial, score in zip(done, scores, strict=True)}

    def _catch_up(
        self,
        tuner: Tuner,
        trials: Sequence[FrozenTrial],
        scores: Mapping[int, float],
        search_space: dict[str, BaseDistribution],
    ) -> None:
        """Tells the Tuner the study's trials, also those that were enqueued or ran in other processes."""
        for config in tuner.pending:
            tuner.release(config)
        for trial in trials:
            if trial.number in self._told:
                continue
            if trial.state.is_finished():
                self._told.add(trial.number)
            config = tuner.space.conditions.active(claims.claimed(trial, search_space))
            if config not in tuner.space:
                continue
            largest = max(trial.constraints.values(), default=0.0)
            if not trial.state.is_finished():
                tuner.reserve(config)
            elif trial.number in scores and largest < np.inf:
                margin = largest if np.isfinite(largest) else 0.0
                tuner.observe(
                    Run(tuner.job, config, metrics={METRIC: scores[trial.number], _CONSTRAINT: margin})
                )
            else:
                tuner.observe(Run(tuner.job, config, Status.CRASHED))

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        knob = knob_of(param_distribution)
        if knob and trial.number == 0 and self._workload and len(study.directions) == 1:
            best = stored_best(study, self._job)
            if param_name in best and best[param_name] in knob:
                return param_value(best[param_name], param_distribution)

        # Workers that start together often have one seed, so a trial's number goes into each draw.
        seed = study.study_name if self._seed is None else self._seed
        is_opening = not study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        if knob and is_opening and trial.number < knob.size <= _MOST_VALUES_DEALT:
            # Dealt without replacement, so that their first trials all differ.
            values = list(knob.values)
            random.Random(f"{seed} {param_name}").shuffle(values)
            return param_value(values[trial.number], param_distribution)
        draw = random.Random(f"{self._rng.integers(2**62)} {trial.number}").getrandbits(32)
        independent = TPESampler(seed=draw, multivariate=False)
        return independent.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        if self._workload and trial.params:
            store_trial(study, self._job, trial, state, values)
