"""Which configurations a call may use: the user's pruning, the constraints and a shipped table.

A launch and `torch.compile` go through the same code, so it keeps to the Python that the latter can trace.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import triton

from autotune.core.errors import InputError, unknown_name
from autotune.core.input_tests import Test
from autotune.core.values import Config, Inputs, format_config
from autotune.space.expressions import expression
from autotune.store.files import warn_once
from autotune.tables.rule import Branch, DispatchRule, Entry
from autotune.tables.table import Table
from autotune.triton.calls import (
    DTYPES,
    LAUNCH_OPTIONS,
    CallReader,
    config_values,
    input_name,
    knobs_of,
    machine_name,
    setting,
)
from autotune.triton.conditions import Condition, untraced


@untraced
def _machine() -> str:
    return machine_name()


@untraced
def _warn(message: str) -> bool:
    warn_once(message)
    return True


class Rules:
    """What the decorator was told about one kernel, beyond the arguments of `triton.autotune`."""

    def __init__(
        self,
        kernel: Any,
        constraints: Sequence[str] = (),
        table: Table | None = None,
        tolerance: float | None = None,
    ) -> None:
        self.constraints = list(constraints)
        self.table = table
        self.tolerance = tolerance
        self.narrow_the_choice = bool(constraints) or table is not None or tolerance is not None
        self.reader = CallReader(kernel)
        self._name = kernel.base_fn.__name__
        self._users_prune = kernel.early_config_prune
        knobs = knobs_of(kernel.configs)
        for text in constraints:
            expression(text).check_names([*knobs, *self.reader.keys])
        texts = list(constraints)
        if table is not None:
            self._check_table(table, [*knobs, *kernel.arg_names, *LAUNCH_OPTIONS])
            texts += [
                text for rule in table.rules.values() for each in rule.entries for text in each.requires
            ]
        self._conditions = {text: Condition(text) for text in texts}

    def _check_table(self, table: Table, knobs: Sequence[str]) -> None:
        for knob in table.configs[0]:
            if knob not in knobs:
                raise unknown_name(f"knob of {self._name} in the table", knob, knobs)
        inputs = [*map(input_name, self.reader.keys), DTYPES]
        for name in table.inputs:
            if name not in inputs and name not in table.defaults:
                raise InputError(f"the table reads {name!r}, which is not in the `key` of {self._name}")

    def pruned_by_user(
        self, configs: Any, named_args: Mapping[str, Any], kwargs: Mapping[str, Any]
    ) -> list[triton.Config]:
        if self._users_prune is not None:
            configs = self._users_prune(configs, named_args, **kwargs)
        return list(configs or ())

    def constrained(self, configs: list[triton.Config], given: Mapping[str, Any]) -> list[triton.Config]:
        if not self.constraints or not configs:
            return configs
        key_values = self.reader.key_values(given)
        allowed = [config for config in configs if self._meets_constraints(config, key_values)]
        if not allowed:
            raise InputError(f"no configuration of {self._name} is allowed for {format_config(key_values)}")
        return allowed

    def _meets_constraints(self, config: triton.Config, key_values: Mapping[str, Any]) -> bool:
        for text in self.constraints:
            condition = self._conditions[text]
            values = {
                name: key_values[name] if name in key_values else setting(config, name)
                for name in condition.names
            }
            if not condition.holds(values):
                return False
        return True

    def prune_when_compiled(
        self, configs: Any, named_args: Mapping[str, Any], /, **kwargs: Any
    ) -> list[triton.Config]:
        """An `early_config_prune` that leaves only what `torch.compile` may choose among by time alone."""
        given = {**named_args, **kwargs}
        allowed = self.constrained(self.pruned_by_user(configs, named_args, kwargs), given)
        if self.table is not None and allowed:
            return [self.table_pick(allowed, given)]
        if self.tolerance is not None:
            _warn(f"torch.compile cannot verify {self._name}, and uses its first configuration; give a table")
            return allowed[:1]
        return allowed

    def table_pick(self, allowed: Sequence[triton.Config], given: Mapping[str, Any]) -> triton.Config:
        """The table's most preferred among the allowed configurations, or else the first of them."""
        assert self.table is not None
        inputs = {**self.table.defaults, **self.reader.inputs(given)}
        machine = _machine()
        if machine in self.table.rules:
            rule = self.table.rules[machine]
            entries = [rule.entries[self._leaf(rule, inputs)], *rule.entries]
        else:
            _warn(f"the table has no rule for {machine}, so {self._name} uses its fallback")
            entries = list(next(iter(self.table.rules.values())).entries)
        for entry in entries:
            if self._allows(entry, inputs):
                for config in allowed:
                    if _agrees(config, entry.config):
                        return config
        _warn(f"the table has nothing that a call of {self._name} allows, so its first configuration runs")
        return allowed[0]

    def _has_its_numbers(self, inputs: Inputs) -> bool:
        """An argument that was always a number while tuning may be None in another call."""
        assert self.table is not None
        numbers = [name for name, kind in self.table.inputs.items() if kind in ("integer", "number")]
        return all(isinstance(inputs[name], (int, float, torch.SymInt)) for name in numbers)

    def _leaf(self, rule: DispatchRule, inputs: Inputs) -> int:
        node = rule.tree if self._has_its_numbers(inputs) and rule.covers(inputs) else 0
        while isinstance(node, Branch):
            node = node.then if _passes(node.test, inputs) else node.otherwise
        return node

    def _allows(self, entry: Entry, inputs: Inputs) -> bool:
        """As `Entry.allows`, which cannot be traced."""
        if any(all(inputs[name] == value for name, value in row.items()) for row in entry.fails_on):
            return False
        if entry.requires and not self._has_its_numbers(inputs):
            return False
        return all(self._conditions[text].holds(inputs) for text in entry.requires)


def _passes(test: Test, inputs: Inputs) -> bool:
    """As `Test.holds`, whose `math.prod` cannot be traced."""
    value = inputs[test.names[0]]
    for name in test.names[1:]:
        value = value * inputs[name]
    if test.kind == "at_most":
        return bool(value <= test.value)
    return bool(value % test.value == 0 if test.kind == "multiple_of" else value == test.value)


def _agrees(config: triton.Config, values: Config) -> bool:
    """A knob that was added since the table was written may have any value."""
    own = config_values(config, values)
    return all(own[knob] == value for knob, value in values.items())
