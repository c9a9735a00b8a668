"""What a running trial is about to try, kept in the study so that other workers see it.

A trial's own `params` fill only as its objective asks for them, which may be minutes later.
"""

import json
from collections.abc import Mapping

from optuna.distributions import BaseDistribution
from optuna.study import Study
from optuna.trial import FrozenTrial

from autotune.core.values import Config
from autotune.optuna.parameters import config_of, param_value

_ATTRIBUTE = "autotune:claim"
# Optuna's databases hold 2,048 characters of JSON for an attribute, and quoting may double a text.
_CHUNK = 1000


def publish(
    study: Study, trial: FrozenTrial, config: Config, distributions: Mapping[str, BaseDistribution]
) -> None:
    """Stores the trial's claim on a configuration. An empty one withdraws its claim."""
    numbers = {
        name: distributions[name].to_internal_repr(param_value(value, distributions[name]))
        for name, value in config.items()
    }
    text = json.dumps(numbers)
    for start in range(0, len(text), _CHUNK):
        study._storage.set_trial_system_attr(trial._trial_id, f"{_ATTRIBUTE}:{start}", text[start:][:_CHUNK])


def claimed(trial: FrozenTrial, distributions: Mapping[str, BaseDistribution]) -> Config:
    """The searched parameters that the trial has, was enqueued with, or has claimed."""
    text = ""
    while chunk := trial.system_attrs.get(f"{_ATTRIBUTE}:{len(text)}"):
        text += chunk
    try:
        # A longer, earlier claim may have left chunks behind.
        numbers = json.JSONDecoder().raw_decode(text)[0]
        params = {
            name: distribution.to_external_repr(numbers[name])
            for name, distribution in distributions.items()
            if name in numbers
        }
    except (ValueError, IndexError):
        # It has none, is still writing it, or had other choices.
        params = {}
    params |= trial.system_attrs.get("fixed_params", {}) | trial.params
    return config_of({name: params[name] for name in distributions if name in params})
