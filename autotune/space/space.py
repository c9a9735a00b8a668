"""The set of configurations that a job may run with."""

import copy
import itertools
import random
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Any

from autotune.core.errors import InputError, unknown_name
from autotune.core.limits import MOST_KNOBS
from autotune.core.values import Config, format_config, plain
from autotune.space.conditions import Conditions
from autotune.space.enumeration import MOST_LISTED as MOST_LISTED
from autotune.space.enumeration import Enumeration
from autotune.space.knobs import Choice, Knob, condition_of, make_knob, with_condition
from autotune.space.listing import Listing
from autotune.space.rules import Rule


class Space:
    """Knobs, each a list, a `{low, high, log, step}` range or a Ray Tune domain, and constraints on them.

    A knob with a `when`, as in `{"values": [1, 2], "when": "solver == 'sor'"}`, is absent from the
    configurations in which that does not hold. `constants` are further names that constraints and conditions
    may read, such as a job's inputs. `default` is what the user runs today; knobs that it leaves out take
    their first value.
    """

    def __init__(
        self,
        knobs: Mapping[str, Any],
        constraints: Iterable[str] = (),
        *,
        default: Mapping[str, Any] | None = None,
        constants: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(knobs, Mapping) or not 1 <= len(knobs) <= MOST_KNOBS:
            raise InputError(f"a space needs 1 to {MOST_KNOBS} knobs, each a name with its values")
        self.knobs: dict[str, Knob] = {}
        for name, description in knobs.items():
            try:
                self.knobs[name] = make_knob(description)
            except InputError as error:
                raise InputError(f"knob {name!r}: {error}") from None
        self.constants = dict(constants or {})
        self.constraints = (constraints,) if isinstance(constraints, str) else tuple(constraints)
        stated = {name: when for name, each in knobs.items() if (when := condition_of(each)) is not None}
        self.conditions = Conditions(stated, self.knobs, self.constants)
        self._rules = [Rule(text, self.knobs, self.constants, self.conditions) for text in self.constraints]
        self._enumeration = Enumeration(self.knobs, self.conditions, self._rules)
        self._explicit: Listing | None = None
        self._stated_default = self._coerce_values(default or {})

    @classmethod
    def from_configs(
        cls, configs: Iterable[Mapping[str, Any]], *, default: Mapping[str, Any] | None = None
    ) -> "Space":
        """A space of exactly these configurations. A knob that one lacks is inactive in it."""
        rows = [{name: plain(value) for name, value in config.items()} for config in configs]
        if not rows:
            raise InputError("a space needs at least one configuration")
        names = dict.fromkeys(itertools.chain.from_iterable(rows))
        columns = {
            name: {repr(row[name]): row[name] for row in rows if name in row}.values() for name in names
        }
        space = cls(columns, default=default)
        space._explicit = Listing(rows)
        return space

    def narrowed(self, constraints: Iterable[str], constants: Mapping[str, Any] | None = None) -> "Space":
        """The same space under further constraints."""
        space = Space(
            self._described,
            [*self.constraints, *constraints],
            default=self._stated_default,
            constants={**self.constants, **(constants or {})},
        )
        space._explicit = self._explicit
        return space

    @property
    def _described(self) -> dict[str, Any]:
        stated = self.conditions.stated
        return self.knobs | {name: with_condition(self.knobs[name], when) for name, when in stated.items()}

    @property
    def optional(self) -> frozenset[str]:
        """The knobs that a configuration may lack."""
        return self._explicit.optional if self._explicit else frozenset(self.conditions.stated)

    @cached_property
    def grid_size(self) -> float:
        """How many configurations there are before constraints; infinite with a continuous knob."""
        if self._explicit is not None:
            return len(self._explicit.configs)
        return self._enumeration.grid_size

    @cached_property
    def listed(self) -> list[Config] | None:
        """Every valid configuration, or None when they could not all be listed. Do not change it.

        Only this shows that a space is empty or used up: a sample that comes back short does not.
        """
        if self._explicit is not None:
            return list(filter(self._obeys_rules, self._explicit.configs))
        return self._enumeration.listed

    def active(self, values: Mapping[str, Any], keep: Collection[str] = ()) -> Config:
        """The knobs that are active under these values, as a form would show them. It may break a constraint.

        Values of inactive knobs are left out, and active knobs without one take their default. Among listed
        configurations, which have no conditions to go by, one that has the knobs in `keep` is preferred.
        """
        full = {name: values.get(name, value) for name, value in self.defaults.items()}
        if self._explicit is None or not self.optional:
            return self.conditions.active(full)
        given = {name: value for name, value in full.items() if name in values or name not in self.optional}
        return dict(self._explicit.closest(given, keep, full) or given)

    @cached_property
    def defaults(self) -> Config:
        """The default, and the values at which its inactive knobs come in. Do not change it."""
        return self._first_values | self._default

    @property
    def _first_values(self) -> Config:
        return {name: self._stated_default.get(name, knob.first) for name, knob in self.knobs.items()}

    @property
    def default(self) -> Config:
        return dict(self._default)

    @cached_property
    def _default(self) -> Config:
        config = self.conditions.active(self._first_values)
        if self.allows(config):
            return config
        stated = self._stated_default
        rest = self._with_values(stated) if stated else self
        if found := rest.listed or rest.sample(random.Random(0), 1):
            return found[0]
        if stated and (len(stated) == len(self.knobs) or rest._is_empty):
            raise InputError(f"the default ({format_config(config)}) {self._objection(config)}")
        if rest._is_empty:
            raise InputError(f"no configuration meets the constraints: {'; '.join(self.constraints)}")
        raise InputError(
            f"the search for a configuration that meets the constraints ({'; '.join(self.constraints)}) "
            "gave up, though there may be one; give one as the default, or narrow the knobs' ranges"
        )

    @property
    def _is_empty(self) -> bool:
        return self.listed == [] or self._enumeration.has_an_unsolvable_rule

    def _with_values(self, values: Config) -> "Space":
        stated = self.conditions.stated
        fixed = {name: with_condition(Choice((value,)), stated.get(name)) for name, value in values.items()}
        space = Space(self._described | fixed, self.constraints, constants=self.constants)
        if self._explicit is not None:
            space._explicit = Listing(c for c in self._explicit.agreeing(values) if values.keys() <= c.keys())
        return space

    def _obeys_rules(self, config: Mapping[str, Any]) -> bool:
        return all(rule.holds(config) for rule in self._rules)

    def allows(self, config: Mapping[str, Any]) -> bool:
        """Whether a configuration made of the knobs' own values is valid; quicker than `in`."""
        has_place = self.conditions.fit(config) if self._explicit is None else config in self._explicit
        return has_place and self._obeys_rules(config)

    def has_knobs_of(self, config: Mapping[str, Any]) -> bool:
        """Whether it names no other knob, and lacks only such as may be inactive."""
        knobs = self.knobs.keys()
        return config.keys() == knobs or (config.keys() <= knobs and knobs - config.keys() <= self.optional)

    def __contains__(self, config: Mapping[str, Any]) -> bool:
        return (
            self.has_knobs_of(config)
            and all(plain(value) in self.knobs[name] for name, value in config.items())
            and self.allows(config)
        )

    def _objection(self, config: Config) -> str:
        for rule in self._rules:
            if not rule.holds(config):
                return f"breaks the constraint {rule.text!r}"
        return "is not among the space's configurations"

    def _coerce_values(self, values: Mapping[str, Any]) -> Config:
        coerced = {}
        for name, value in values.items():
            if name not in self.knobs:
                raise unknown_name("knob", name, self.knobs)
            try:
                coerced[name] = self.knobs[name].coerce(value)
            except InputError as error:
                raise InputError(f"knob {name!r}: {error}") from None
        return coerced

    def complete(self, values: Mapping[str, Any]) -> Config:
        """A valid configuration from a user's values (text is fine); other knobs keep their default."""
        coerced = self._coerce_values(values)
        config = self.active(coerced, keep=coerced)
        if idle := [name for name in coerced if name not in config and name in self.conditions.stated]:
            raise InputError(
                f"knob {idle[0]!r} is inactive in {format_config(config)}; "
                f"it has a value only when {self.conditions.text(idle[0])}"
            )
        if not self.allows(config := config | coerced):
            raise InputError(f"{format_config(config)} {self._objection(config)}")
        return config

    def without_inactive(self, values: Mapping[str, Any]) -> Config:
        """Drops the values of inactive knobs, for a tool that sets every knob."""
        active = self.conditions.active(self.defaults | dict(values))
        return {name: value for name, value in values.items() if name in active}

    def whole(self, values: Mapping[str, Any]) -> Config:
        """As `complete`, for a configuration that ran: no active knob may be left to its default."""
        coerced = self._coerce_values(values)
        if missing := [name for name in self.active(coerced, keep=coerced) if name not in coerced]:
            raise InputError(f"the configuration has no value for the knob {missing[0]!r}")
        return self.complete(coerced)

    def sample(self, rng: random.Random, count: int) -> list[Config]:
        """Up to `count` distinct valid configurations."""
        if self.listed is not None:
            return [dict(config) for config in rng.sample(self.listed, min(count, len(self.listed)))]
        return self._enumeration.sample(rng, count)

    def neighbours(self, config: Mapping[str, Any]) -> list[Config]:
        """Valid configurations that differ in one knob, by one step if its values are ordered.

        The knobs that such a step makes active come in at their default.
        """
        names = [name for name in self.knobs if name in config]
        moves = [
            self.moved(config, {n: value}) for n in names for value in self.knobs[n].neighbours(config[n])
        ]
        if self._explicit and self.optional:
            # Nothing but the list says that a knob may come or go by itself.
            moves += [row for row in self._explicit.agreeing(config) if row.keys() != config.keys()]
        return [move for move in moves if self.allows(move)]

    def moved(self, config: Mapping[str, Any], changes: Mapping[str, Any]) -> Config:
        """The configuration with these changes. Knobs come and go as the changes make them active or not."""
        values = {**config, **changes}
        return self.active(values, keep=changes) if self.optional else values

    def to_json(self) -> dict[str, Any]:
        return {
            "knobs": {
                n: with_condition(knob, self.conditions.stated.get(n)) for n, knob in self.knobs.items()
            },
            "constraints": list(self.constraints),
            "default": dict(self._stated_default),
            "constants": copy.deepcopy(self.constants),
            "configs": None if self._explicit is None else list(self._explicit.configs),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Space":
        space = cls(data["knobs"], data["constraints"], default=data["default"], constants=data["constants"])
        if data["configs"] is not None:
            space._explicit = Listing(data["configs"])
        return space

    def __reduce__(self) -> tuple[Any, ...]:
        return Space.from_json, (self.to_json(),)

    def __repr__(self) -> str:
        return f"Space({self.to_json()['knobs']}, constraints={list(self.constraints)})"
