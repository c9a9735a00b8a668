"""A sampler for Optuna: `optuna.create_study(sampler=autotune.optuna.Sampler())`."""

import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, TPESampler
from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.core.values import Config, key_of
from autotune.measure.machine import this_machine
from autotune.search.tuner import Tuner
from autotune.space.conditions import inferred_condition
from autotune.space.knobs import make_knob, with_condition
from autotune.space.space import Space
from autotune.stats.objective import Objective
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store

__all__ = ["Sampler"]

_METRIC = "value"
# ParEGO's share of the weighted sum, which breaks the ties of the weighted maximum.
_SUM_SHARE = 0.05
_STATUSES = {
    TrialState.COMPLETE: Status.OK,
    TrialState.PRUNED: Status.PRUNED,
    TrialState.FAIL: Status.CRASHED,
}


def _knob(distribution: BaseDistribution) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return list({key_of(choice): choice for choice in distribution.choices}.values())
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    step = None if distribution.log and distribution.step == 1 else distribution.step
    return {"low": distribution.low, "high": distribution.high, "log": distribution.log, "step": step}


def _searchable(study: Study) -> tuple[dict[str, BaseDistribution], dict[str, Any]]:
    """The parameters to search, and the conditions of those that only some of the finished trials have."""
    trials = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    seen: dict[str, list[BaseDistribution]] = {}
    for trial in trials:
        for name, distribution in trial.distributions.items():
            seen.setdefault(name, []).append(distribution)
    steady = {name: found[0] for name, found in seen.items() if found.count(found[0]) == len(found)}
    steady = {name: steady[name] for name in sorted(steady) if not steady[name].single()}
    configs = [{name: value for name, value in t.params.items() if name in steady} for t in trials]
    searched: dict[str, Any] = {}
    # A parent is in more trials than its child, and so comes first.
    for name in sorted(steady, key=lambda name: -len(seen[name])):
        when = inferred_condition(name, configs) if len(seen[name]) < len(trials) else {}
        if when is not None and when.keys() <= searched.keys():
            searched[name] = when
    return {n: steady[n] for n in steady if n in searched}, {n: when for n, when in searched.items() if when}


class Sampler(BaseSampler):
    """Searches the parameters that every trial has, and those that other parameters' values switch on.

    Any others, such as those whose range differs from trial to trial, are left to Optuna's TPE.

    With a `workload` name, trials are stored, a new study begins at the stored best, and the workload's
    other `inputs` and machines guide the search.
    """

    def __init__(
        self, workload: str | None = None, seed: int | None = None, *, inputs: Mapping[str, Any] | None = None
    ) -> None:
        self._workload, self._inputs = workload, dict(inputs or {})
        self._rng = np.random.default_rng(seed)
        self._independent = TPESampler(seed=seed, multivariate=False)
        self._forget()

    def _forget(self) -> None:
        self._lock = threading.Lock()
        self._tuner: Tuner | None = None
        self._searched: object = None
        self._told: set[int] = set()
        self._asked: dict[int, Config] = {}
        self._opening: Config | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_workload", "_inputs", "_rng", "_independent")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget()

    def reseed_rng(self) -> None:
        self._rng = np.random.default_rng()
        self._independent.reseed_rng()

    @property
    def _job(self) -> Job:
        return Job(self._workload or "", self._inputs, this_machine().name)

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return _searchable(study)[0]

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        with self._lock:
            trials = study.get_trials(deepcopy=False)
            tuner = self._tuner_for(study, search_space)
            self._catch_up(tuner, trials, self._values(study, trials))
            # Once all are tried, conditional parameters may still gain from the best.
            config = self._asked[trial.number] = tuner.ask() or tuner.best() or {}
        return {
            n: float(v) if isinstance(search_space[n], FloatDistribution) else v for n, v in config.items()
        }

    def _tuner_for(self, study: Study, search_space: dict[str, BaseDistribution]) -> Tuner:
        """With several objectives each trial weighs them anew, so it gets a new one."""
        stated = _searchable(study)[1].items()
        conditions = {name: when for name, when in stated if when.keys() <= search_space.keys()}
        searched, several = (study.study_name, search_space, conditions), len(study.directions) > 1
        if self._tuner is None or several or searched != self._searched:
            self._tuner = Tuner(
                Space(
                    {
                        n: with_condition(make_knob(_knob(d)), conditions.get(n))
                        for n, d in search_space.items()
                    }
                ),
                None if several else self._workload,
                self._inputs,
                seed=int(self._rng.integers(2**31)),
                objective=Objective(_METRIC) if several else _objective(study),
                fresh=True,
            )
            self._searched, self._told = searched, set()
        return self._tuner

    def _values(self, study: Study, trials: Sequence[FrozenTrial]) -> dict[int, float]:
        """One number for each trial that has a result. A pruned one counts as the worst so far."""
        done = [t for t in trials if t.state == TrialState.COMPLETE and np.isfinite(t.values).all()]
        if not done:
            return {}
        values = np.array([trial.values for trial in done])
        signs = np.array([-1 if each == StudyDirection.MAXIMIZE else 1 for each in study.directions])
        if len(signs) > 1:
            losses = values * signs - (values * signs).min(axis=0)
            weighted = losses / (np.median(losses, axis=0) + 1e-12) * self._rng.dirichlet(np.ones(len(signs)))
            scores, sign = 1 + weighted.max(axis=1) + _SUM_SHARE * weighted.sum(axis=1), 1
        else:
            scores, sign = values[:, 0], signs[0]
        worst = float(sign * (sign * scores).max())
        pruned = {trial.number: worst for trial in trials if trial.state == TrialState.PRUNED}
        return pruned | {trial.number: float(score) for trial, score in zip(done, scores, strict=True)}

    def _catch_up(self, tuner: Tuner, trials: Sequence[FrozenTrial], values: Mapping[int, float]) -> None:
        """The study is the record, so trials that were enqueued, or ran in other processes, count too."""
        for trial in [trial for trial in trials if trial.number not in self._told]:
            asked = self._asked.get(trial.number, {})
            config = asked | {name: trial.params[name] for name in tuner.space.knobs if name in trial.params}
            config = tuner.space.conditions.active(config)
            if trial.state.is_finished():
                self._told.add(trial.number)
                if asked in tuner.space and asked != config:
                    tuner.release(asked)
            if config not in tuner.space:
                continue
            if not trial.state.is_finished():
                tuner.reserve(config)
            elif trial.number in values:
                tuner.observe(Run(tuner.job, config, metrics={_METRIC: values[trial.number]}))
            else:
                tuner.observe(Run(tuner.job, config, Status.CRASHED))

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        if trial.number == 0 and self._workload and len(study.directions) == 1:
            if self._opening is None:
                ranked = _objective(study).ranked(Store().results(self._workload, [self._job]))
                self._opening = ranked[0].config if ranked else {}
            stored = {param_name: self._opening.get(param_name, math.nan)}
            if param_name in self._opening and stored in Space({param_name: _knob(param_distribution)}):
                return stored[param_name]
        return self._independent.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        if not self._workload or not trial.params:
            return
        store, names = Store(), [_METRIC, *(f"{_METRIC}{n + 1}" for n in range(1, len(study.directions)))]
        metrics = dict(zip(names, values, strict=True)) if values and state == TrialState.COMPLETE else {}
        finite = all(map(math.isfinite, metrics.values()))
        store.add_workload(WorkloadRecord(self._workload, _objective(study)))
        status = _STATUSES[state] if finite else Status.CRASHED
        store.add(Run(self._job, dict(trial.params), status, metrics if finite else {}))


def _objective(study: Study) -> Objective:
    return Objective(_METRIC, study.directions[0] == StudyDirection.MAXIMIZE)
