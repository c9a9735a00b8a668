"""The set of configurations that a job may run with."""

import copy
import itertools
import math
import random
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from autotune.core.errors import InputError, unknown_name
from autotune.core.knobs import Choice, Knob, make_knob
from autotune.core.limits import MOST_KNOBS
from autotune.core.rules import Rule
from autotune.core.solver import Group, groups_of
from autotune.core.values import Config, format_config, key_of, plain

# A space with more valid configurations is sampled instead of listed.
MOST_LISTED = 100_000
# Drawing again finds a configuration sooner than the solver does, unless it takes more tries than this.
_SAMPLE_TRIES = 200


class Space:
    """Knobs, each a list, a `{low, high, log, step}` range or a Ray Tune domain, and constraints on them.

    `constants` are further names that constraints may read, such as a job's inputs. `default` is
    what the user runs today; knobs that it leaves out take their first value.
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
        self._rules = [Rule(text, self.knobs, self.constants) for text in self.constraints]
        self._explicit: dict[str, Config] | None = None
        self._stated_default = self._coerce_values(default or {})

    @classmethod
    def from_configs(
        cls, configs: Iterable[Mapping[str, Any]], *, default: Mapping[str, Any] | None = None
    ) -> "Space":
        """A space of exactly these configurations."""
        rows = [{name: plain(value) for name, value in config.items()} for config in configs]
        if not rows:
            raise InputError("a space needs at least one configuration")
        for row in rows:
            if row.keys() != rows[0].keys():
                raise InputError(f"every configuration needs the same knobs: {list(rows[0])} but {list(row)}")
        columns = {name: {repr(row[name]): row[name] for row in rows}.values() for name in rows[0]}
        space = cls(columns, default=default)
        space._explicit = {key_of(row): row for row in rows}
        return space

    def narrowed(self, constraints: Iterable[str], constants: Mapping[str, Any] | None = None) -> "Space":
        """The same space under further constraints."""
        space = Space(
            self.knobs,
            [*self.constraints, *constraints],
            default=self._stated_default,
            constants={**self.constants, **(constants or {})},
        )
        space._explicit = self._explicit
        return space

    @property
    def grid_size(self) -> float:
        """How many configurations there are before constraints; infinite with a continuous knob."""
        if self._explicit is not None:
            return len(self._explicit)
        return math.prod(float(knob.size) for knob in self.knobs.values())

    @cached_property
    def listed(self) -> list[Config] | None:
        """Every valid configuration, or None when they could not all be listed. Do not change it.

        Only this shows that a space is empty or used up: a sample that comes back short does not.
        """
        if self._explicit is not None:
            return [config for config in self._explicit.values() if self._obeys_rules(config)]
        if not all(rule.holds({}) for rule in self._rules if not rule.knobs):
            return []
        if self.grid_size > MOST_LISTED:
            return self._solved()
        grid = itertools.product(*(knob.values for knob in self.knobs.values()))
        return list(filter(self._obeys_rules, (dict(zip(self.knobs, row, strict=True)) for row in grid)))

    @cached_property
    def _groups(self) -> list[Group]:
        return groups_of(self.knobs, self._rules, MOST_LISTED)

    @cached_property
    def _free(self) -> dict[str, Knob]:
        ruled = {name for rule in self._rules for name in rule.knobs}
        return {name: knob for name, knob in self.knobs.items() if name not in ruled}

    def _solved(self) -> list[Config] | None:
        size = math.prod(float(knob.size) for knob in self._free.values())
        if size > MOST_LISTED:
            return None
        parts = [group.listed for group in self._groups]
        if [] in parts:
            return []
        if None in parts or size * math.prod(len(part or ()) for part in parts) > MOST_LISTED:
            return None
        parts += [[{name: value} for value in knob.values] for name, knob in self._free.items()]
        configs = map(self._joined, itertools.product(*(part or () for part in parts)))
        choices = {name: knob for name, knob in self.knobs.items() if isinstance(knob, Choice)}
        places = {name: {repr(v): i for i, v in enumerate(knob.values)} for name, knob in choices.items()}
        return sorted(configs, key=lambda c: [places[n][repr(v)] if n in places else v for n, v in c.items()])

    def _joined(self, parts: Iterable[Config]) -> Config:
        values = {name: value for part in parts for name, value in part.items()}
        return {name: values[name] for name in self.knobs}

    @property
    def default(self) -> Config:
        return dict(self._default)

    @cached_property
    def _default(self) -> Config:
        config = {name: self._stated_default.get(name, knob.first) for name, knob in self.knobs.items()}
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
        return self.listed == [] or any(group.listed == [] for group in self._groups)

    def _with_values(self, values: Config) -> "Space":
        knobs = self.knobs | {name: [value] for name, value in values.items()}
        space = Space(knobs, self.constraints, constants=self.constants)
        if self._explicit is not None:
            space._explicit = {key: row for key, row in self._explicit.items() if key_of(row | values) == key}
        return space

    def _obeys_rules(self, config: Mapping[str, Any]) -> bool:
        return all(rule.holds(config) for rule in self._rules)

    def allows(self, config: Mapping[str, Any]) -> bool:
        """Whether a configuration made of the knobs' own values is valid; quicker than `in`."""
        return (self._explicit is None or key_of(config) in self._explicit) and self._obeys_rules(config)

    def __contains__(self, config: Mapping[str, Any]) -> bool:
        return (
            config.keys() == self.knobs.keys()
            and all(plain(config[name]) in knob for name, knob in self.knobs.items())
            and self.allows(config)
        )

    def _objection(self, config: Config) -> str:
        for rule in self._rules:
            if not rule.holds(config):
                return f"breaks the constraint {rule.expression.text!r}"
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
        config = {name: coerced[name] if name in coerced else self._default[name] for name in self.knobs}
        if not self.allows(config):
            raise InputError(f"{format_config(config)} {self._objection(config)}")
        return config

    def sample(self, rng: random.Random, count: int) -> list[Config]:
        """Up to `count` distinct valid configurations."""
        if self.listed is not None:
            return [dict(config) for config in rng.sample(self.listed, min(count, len(self.listed)))]
        return list({key_of(c): c for c in itertools.islice(self._samples(rng), count)}.values())

    def _samples(self, rng: random.Random) -> Iterator[Config]:
        """Valid configurations. A broken rule's knobs are drawn again, until that proves too slow."""
        config: Config = {}
        redraw: Iterable[str] = self.knobs
        failures = 0
        while failures < _SAMPLE_TRIES:
            config = config | {name: self.knobs[name].sample(rng) for name in redraw}
            broken = next((rule for rule in self._rules if not rule.holds(config)), None)
            redraw, failures = (broken.knobs, failures + 1) if broken else (self.knobs, 0)
            if broken is None:
                yield config
        for parts in zip(*(group.samples(rng) for group in self._groups), strict=False):
            yield self._joined([*parts, {name: knob.sample(rng) for name, knob in self._free.items()}])

    def neighbours(self, config: Mapping[str, Any]) -> list[Config]:
        """Valid configurations that differ in one knob, by one step if its values are ordered."""
        moves = (
            {**config, name: value}
            for name, knob in self.knobs.items()
            for value in knob.neighbours(config[name])
        )
        return [move for move in moves if self.allows(move)]

    def to_json(self) -> dict[str, Any]:
        return {
            "knobs": {name: knob.to_json() for name, knob in self.knobs.items()},
            "constraints": list(self.constraints),
            "default": dict(self._stated_default),
            "constants": copy.deepcopy(self.constants),
            "configs": None if self._explicit is None else list(self._explicit.values()),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Space":
        space = cls(data["knobs"], data["constraints"], default=data["default"], constants=data["constants"])
        if data["configs"] is not None:
            space._explicit = {key_of(config): config for config in data["configs"]}
        return space

    def __reduce__(self) -> tuple[Any, ...]:
        return Space.from_json, (self.to_json(),)

    def __repr__(self) -> str:
        return f"Space({self.to_json()['knobs']}, constraints={list(self.constraints)})"
