"""Optuna's parameters as knobs."""

from collections.abc import Mapping
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.study import Study
from optuna.trial import TrialState

from autotune.core.errors import InputError
from autotune.core.limits import MOST_KNOBS
from autotune.core.values import Config, key_of
from autotune.space.conditions import inferred_condition
from autotune.space.foreign_values import knob_value
from autotune.space.knobs import Knob, make_knob


def config_of(params: Mapping[str, Any]) -> Config:
    return {name: knob_value(value) for name, value in params.items()}


def param_value(value: Any, distribution: BaseDistribution) -> Any:
    """The inverse of `knob_value`, in the type that Optuna expects."""
    if isinstance(distribution, CategoricalDistribution):
        return next(choice for choice in distribution.choices if key_of(knob_value(choice)) == key_of(value))
    return float(value) if isinstance(distribution, FloatDistribution) else int(value)


def knob_of(distribution: BaseDistribution) -> Knob | None:
    """Makes a knob of a distribution. None for what no knob can hold, such as a range up to 1e308."""
    if isinstance(distribution, CategoricalDistribution):
        description: Any = [knob_value(choice) for choice in distribution.choices]
    else:
        assert isinstance(distribution, FloatDistribution | IntDistribution)
        step = None if distribution.log and distribution.step == 1 else distribution.step
        description = {
            "low": distribution.low,
            "high": distribution.high,
            "log": distribution.log,
            "step": step,
        }
    try:
        return make_knob(description)
    except InputError:
        return None


def searchable(study: Study) -> tuple[dict[str, BaseDistribution], dict[str, Any]]:
    """The parameters to search, and the conditions of those that only some of the finished trials have."""
    trials = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
    seen: dict[str, list[BaseDistribution]] = {}
    for trial in trials:
        for name, distribution in trial.distributions.items():
            seen.setdefault(name, []).append(distribution)
    steady = {
        name: found[0]
        for name, found in sorted(seen.items())
        if found.count(found[0]) == len(found) and not found[0].single() and knob_of(found[0])
    }
    configs = [
        config_of({name: trial.params[name] for name in steady if name in trial.params}) for trial in trials
    ]
    searched: dict[str, Any] = {}
    # A parent is in more trials than its child, and so comes first.
    for name in sorted(steady, key=lambda name: -len(seen[name]))[:MOST_KNOBS]:
        when = inferred_condition(name, configs) if len(seen[name]) < len(trials) else {}
        if when is not None and when.keys() <= searched.keys():
            searched[name] = when
    distributions = {name: steady[name] for name in steady if name in searched}
    return distributions, {name: when for name, when in searched.items() if when}
