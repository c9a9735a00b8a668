"""Which knobs are active. A knob with a `when` is in a configuration only where that holds."""

import graphlib
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from autotune.core.errors import InputError, naming, unknown_name
from autotune.core.values import Config, format_value, key_of
from autotune.space.knobs import Knob
from autotune.space.rules import Predicate

# An expression, or the values that other knobs must have. Only the second can name a knob such as `a/b`.
When = str | Mapping[str, list[Any]]
# A count that tells more cases apart takes over half a second.
_MOST_CASES_COUNTED = 20_000
# A knob with more values, or more knobs together, would explain any absence by chance.
_MOST_VALUES_OF_A_PARENT = 32
_MOST_PARENTS = 2


class _Among:
    def __init__(self, wanted: Mapping[str, Any], knobs: Mapping[str, Knob]) -> None:
        self.reads = list(wanted)
        self._keys = {}
        texts = []
        for name, given in wanted.items():
            if name not in knobs:
                raise unknown_name("knob", name, knobs)
            values = [knobs[name].coerce(value) for value in (given if isinstance(given, list) else [given])]
            self._keys[name] = set(map(key_of, values))
            texts.append(f"{name} is {' or '.join(map(format_value, values))}")
        self.text = " and ".join(texts)

    def answer(self, config: Mapping[str, Any]) -> bool:
        return all(name in config and key_of(config[name]) in keys for name, keys in self._keys.items())


class Conditions:
    """The `when` of each conditional knob. One that an inactive knob leaves open does not hold."""

    def __init__(
        self, stated: Mapping[str, When], knobs: Mapping[str, Knob], constants: Mapping[str, Any]
    ) -> None:
        self.stated = dict(stated)
        self._knobs = knobs
        self._tests: dict[str, Predicate | _Among] = {}
        for name, when in stated.items():
            with naming(f"knob {name!r}: when"):
                if not isinstance(when, str | Mapping):
                    raise InputError(f"a condition is text, like \"solver == 'sor'\", not {when!r}")
                test = Predicate(when, knobs, constants) if isinstance(when, str) else _Among(when, knobs)
                self._tests[name] = test
        try:
            order = graphlib.TopologicalSorter({n: t.reads for n, t in self._tests.items()}).static_order()
            self._tests = {name: self._tests[name] for name in order if name in self._tests}
        except graphlib.CycleError as error:
            circle = ", which depends on ".join(reversed(error.args[1]))
            raise InputError(f"the knobs' conditions go round in a circle: {circle}") from None
        # Each knob comes after those that its condition reads.
        self._order = [*(name for name in knobs if name not in stated), *self._tests]

    def text(self, name: str) -> str:
        return self._tests[name].text

    def is_active(self, name: str, config: Mapping[str, Any]) -> bool:
        """Whether a knob is active in a configuration, which must hold no inactive knob."""
        return name not in self._tests or bool(self._tests[name].answer(config))

    def active(self, values: Mapping[str, Any]) -> Config:
        """The values, without the knobs that the others make inactive."""
        config = dict(values)
        for name, test in self._tests.items():
            if name in config and not test.answer(config):
                del config[name]
        return config

    def fit(self, config: Mapping[str, Any]) -> bool:
        """Whether it has the conditional knobs that are active in it, and no others."""
        return all((name in config) == bool(test.answer(config)) for name, test in self._tests.items())

    def ancestors(self, names: Collection[str]) -> set[str]:
        """The knobs that decide whether these are active."""
        parents = {parent for name in names if name in self._tests for parent in self._tests[name].reads}
        return parents | self.ancestors(parents) if parents else parents

    def grid(self, names: Collection[str], given: Config) -> Iterator[Config]:
        """`given`, with each way to set those of `names` that are active. `count` says if there is an end."""
        plain = [name for name in self._order if name in names and name not in self._tests]
        rows = itertools.product(*(self._knobs[name].values for name in plain))
        configs: Iterator[Config] = (given | dict(zip(plain, row, strict=True)) for row in rows)
        for name in self._tests:
            configs = self._extended(configs, name) if name in names else configs
        return configs

    def _extended(self, configs: Iterator[Config], name: str) -> Iterator[Config]:
        for config in configs:
            if self.is_active(name, config):
                yield from (config | {name: value} for value in self._knobs[name].values)
            else:
                yield config

    def count(self, names: Collection[str], given: Config) -> float:
        """How many configurations `grid` gives; an upper bound where there are very many cases."""
        cases = 0

        def of(group: list[str], known: Config) -> float:
            nonlocal cases
            name = group[0]
            rest = group[1:]
            knob = self._knobs[group[0]]
            if not self.is_active(name, known):
                return of_all(rest, known)
            if not rest or cases + knob.size > _MOST_CASES_COUNTED:
                return math.prod(float(self._knobs[each].size) for each in group)
            cases += int(knob.size)
            return sum(of_all(rest, known | {name: value}) for value in knob.values)

        def of_all(undecided: list[str], known: Config) -> float:
            return math.prod((of(group, known) for group in self._tied(undecided)), start=1.0)

        return of_all([name for name in self._order if name in names], given)

    def _tied(self, names: list[str]) -> list[list[str]]:
        """Splits the names into groups that no condition reaches across, each in the order of `names`."""
        group_of: dict[str, set[str]] = {}
        for name in names:
            parents = self._tests[name].reads if name in self._tests else ()
            joined = {name}.union(*(group_of.get(parent, ()) for parent in parents))
            group_of |= dict.fromkeys(joined, joined)
        groups: dict[int, list[str]] = {}
        for name in names:
            groups.setdefault(id(group_of[name]), []).append(name)
        return list(groups.values())


def inferred_condition(name: str, configs: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]] | None:
    """The values of other knobs with which these configurations have this knob; None if none explain it."""
    having = [c for c in configs if name in c]
    lacking = [c for c in configs if name not in c]
    seen: dict[str, dict[str, Any]] = {}
    for other in having[0] if having else ():
        values = [config[other] for config in configs if other in config]
        # A parent is in more configurations than its child, so no circle is inferred.
        is_above = len(values) > len(having) and all(other in config for config in having)
        if is_above and len(set(map(repr, values))) <= min(_MOST_VALUES_OF_A_PARENT, len(configs) - 1):
            seen[other] = {repr(config[other]): config[other] for config in having}
    when: dict[str, list[Any]] = {}
    while lacking and seen and len(when) < _MOST_PARENTS:
        left = {n: [c for c in lacking if n in c and repr(c[n]) in keys] for n, keys in seen.items()}
        parent = min(left, key=lambda other: (len(left[other]), len(seen[other])))
        lacking, when[parent] = left[parent], list(seen.pop(parent).values())
    return None if lacking else when
