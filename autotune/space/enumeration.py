"""Lists or draws the configurations that knobs, their conditions and constraints allow."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from autotune.core.values import Config, key_of
from autotune.space.conditions import Conditions
from autotune.space.knobs import Choice, Knob
from autotune.space.rules import Rule
from autotune.space.solver import Group, groups_of

# A space with more valid configurations is sampled instead of listed.
MOST_LISTED = 100_000
# Drawing again finds a configuration sooner than the solver does, unless it takes more tries than this.
_SAMPLE_TRIES = 200


@dataclass
class Enumeration:
    knobs: dict[str, Knob]
    conditions: Conditions
    rules: list[Rule]

    @cached_property
    def grid_size(self) -> float:
        return self.conditions.count(self.knobs, {})

    @cached_property
    def listed(self) -> list[Config] | None:
        if not all(rule.holds({}) for rule in self.rules if not rule.knobs):
            return []
        if self.grid_size > MOST_LISTED:
            return self._solved()
        configs = (
            c for c in self.conditions.grid(self.knobs, {}) if all(rule.holds(c) for rule in self.rules)
        )
        return self._in_order(configs) if self.conditions.stated else list(configs)

    @property
    def has_an_unsolvable_rule(self) -> bool:
        return any(group.listed == [] for group in self._groups)

    @cached_property
    def _groups(self) -> list[Group]:
        return groups_of(self.knobs, self.rules, MOST_LISTED)

    @cached_property
    def _free(self) -> dict[str, Knob]:
        ruled = {name for rule in self.rules for name in rule.knobs}
        return {name: knob for name, knob in self.knobs.items() if name not in ruled}

    def _solved(self) -> list[Config] | None:
        free = self._free
        conditions = self.conditions
        size = math.prod(float(knob.size) for name, knob in free.items() if name not in conditions.stated)
        if size > MOST_LISTED:
            return None
        if [] in (solutions := [group.listed for group in self._groups]):
            return []
        parts = [_distinct(map(conditions.active, part or ())) for part in solutions]
        if None in solutions or size * math.prod(map(len, parts)) > MOST_LISTED:
            return None
        ruled = list(map(_joined, itertools.product(*parts)))
        counts = itertools.accumulate(conditions.count(free, given) for given in ruled)
        if conditions.stated.keys() & free.keys() and any(count > MOST_LISTED for count in counts):
            return None
        return self._in_order(config for given in ruled for config in conditions.grid(free, given))

    def _in_order(self, configs: Iterable[Config]) -> list[Config]:
        """Sorts configurations in the order in which the knobs and their values were given."""
        choices = {name: knob for name, knob in self.knobs.items() if isinstance(knob, Choice)}
        places = {name: {repr(v): i for i, v in enumerate(knob.values)} for name, knob in choices.items()}
        ordered = ({name: config[name] for name in self.knobs if name in config} for config in configs)
        return sorted(ordered, key=lambda c: [places[n][repr(v)] if n in places else v for n, v in c.items()])

    def sample(self, rng: random.Random, count: int) -> list[Config]:
        return _distinct(map(self.conditions.active, itertools.islice(self._samples(rng), count)))

    def _samples(self, rng: random.Random) -> Iterator[Config]:
        """Valid values for all knobs. A broken rule's knobs are drawn again, until that proves too slow."""
        config: Config = {}
        redraw: Iterable[str] = self.knobs
        failures = 0
        while failures < _SAMPLE_TRIES:
            config = config | {name: self.knobs[name].sample(rng) for name in redraw}
            broken = next((rule for rule in self.rules if not rule.holds(config)), None)
            redraw, failures = (broken.reads, failures + 1) if broken else (self.knobs, 0)
            if broken is None:
                yield config
        for parts in zip(*(group.samples(rng) for group in self._groups), strict=False):
            values = _joined([*parts, {name: knob.sample(rng) for name, knob in self._free.items()}])
            yield {name: values[name] for name in self.knobs}


def _joined(parts: Iterable[Config]) -> Config:
    return {name: value for part in parts for name, value in part.items()}


def _distinct(configs: Iterable[Config]) -> list[Config]:
    return list({key_of(config): config for config in configs}.values())
