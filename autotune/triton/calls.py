"""Describes a kernel's calls and configurations in plain values, which are the same in every process.

`torch.compile` traces this module's code, with symbolic integers for sizes that vary.
"""

import enum
import inspect
import os
from collections.abc import Iterable, Mapping
from typing import Any

import torch
import triton
import triton.language as tl

from autotune.core.input_rows import WEIGHT
from autotune.core.values import Config, Inputs, plain
from autotune.measure.machine import this_machine
from autotune.space.foreign_values import knob_value

LAUNCH_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
DTYPES = "dtypes"


def described(value: Any) -> Any:
    """A number, flag, text or None as itself. Anything else as text that holds no address."""
    if isinstance(value, (bool, int, float, str, torch.SymInt)) or value is None:
        return value.value if isinstance(value, enum.Enum) else value
    if isinstance(value, (tl.constexpr, enum.Enum)):
        return described(value.value)
    if isinstance(value, torch.Tensor):
        return f"tensor{list(value.shape)}"
    if isinstance(value, (tuple, list)):
        return str(tuple(map(described, value)))
    if callable(value) and hasattr(value, "__name__"):
        return value.__name__
    if plain(value) is not value:
        return described(plain(value))
    return type(value).__name__ if " at 0x" in str(value) else str(value)


def knobs_of(configs: Iterable[triton.Config]) -> list[str]:
    return list(dict.fromkeys(knob for config in configs for knob in config.all_kwargs()))


def setting(config: triton.Config, knob: str) -> Any:
    """As `config.all_kwargs().get(knob)`, but without reading the other knobs.

    `torch.compile` adds what the heuristics gave to copies of the configurations, and fails if that is read.
    """
    if knob in (*LAUNCH_OPTIONS, "ir_override") and getattr(config, knob) is not None:
        return described(getattr(config, knob))
    return described(config.kwargs.get(knob))


def config_values(config: triton.Config, knobs: Iterable[str]) -> Config:
    return {knob: knob_value(setting(config, knob)) for knob in knobs}


def input_name(argument: str) -> str:
    """The name of a key's argument in the store and in tables, which have their own use for two names."""
    return f"{argument}_" if argument in (WEIGHT, DTYPES) else argument


def _has_dtype(value: Any) -> bool:
    # `torch.compile` cannot ask a symbolic number for an attribute.
    return not isinstance(value, (int, float)) and hasattr(value, "dtype")


class CallReader:
    """Reads a kernel's key from the arguments of a call."""

    def __init__(self, kernel: Any) -> None:
        self._arguments = list(kernel.arg_names)
        parameters = inspect.signature(kernel.base_fn).parameters
        knobs = knobs_of(kernel.configs)
        # Stock Triton lets a key name a knob, and ignores it.
        self.keys = [name for name in kernel.keys if name in parameters and name not in knobs]
        self._defaults = {
            name: parameters[name].default
            for name in self.keys
            if parameters[name].default is not inspect.Parameter.empty
        }

    def key_values(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """By the arguments' own names, as constraints read them."""
        return {name: described(given.get(name, self._defaults.get(name))) for name in self.keys}

    def inputs(self, given: Mapping[str, Any]) -> Inputs:
        """The call's identity, however its arguments were passed."""
        inputs = {input_name(name): knob_value(value) for name, value in self.key_values(given).items()}
        typed = [given[name] for name in self._arguments if _has_dtype(given.get(name))]
        inputs[DTYPES] = ",".join([str(value.dtype) for value in typed])
        return inputs


def machine_name() -> str:
    """The GPU alone, so that a table holds in an image with other CPUs."""
    is_named = bool(os.environ.get("AUTOTUNE_MACHINE"))
    if is_named or triton.knobs.runtime.interpret or not torch.cuda.is_available():
        return this_machine().name
    return torch.cuda.get_device_name()
