"""Configurations that are given one by one. They need not all have the same knobs."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from autotune.core.values import Config, key_of


class Listing:
    def __init__(self, configs: Iterable[Config]) -> None:
        self._by_key = {key_of(config): config for config in configs}
        self.configs = list(self._by_key.values())
        self._indexes: dict[tuple[frozenset[str], frozenset[str]], dict[str, list[Config]]] = {}

    def __contains__(self, config: Mapping[str, Any]) -> bool:
        return key_of(config) in self._by_key

    @cached_property
    def _by_shape(self) -> dict[frozenset[str], list[Config]]:
        shapes: dict[frozenset[str], list[Config]] = {}
        for config in self.configs:
            shapes.setdefault(frozenset(config), []).append(config)
        return shapes

    @cached_property
    def optional(self) -> frozenset[str]:
        """The knobs that some configurations lack."""
        shapes = list(self._by_shape) or [frozenset[str]()]
        return frozenset.union(*shapes) - frozenset.intersection(*shapes)

    def closest(self, values: Config, keep: Collection[str], usual: Config) -> Config | None:
        """The configuration that agrees with `values` and fits them best; None if none agrees.

        It has most of the knobs in `keep`, then most of the others, and then adds least that is not `usual`.
        """

        def remoteness(config: Config) -> tuple[int, ...]:
            added = [name for name in config if name not in values]
            unusual = sum(config[name] != usual[name] for name in added)
            return len(set(keep) - config.keys()), len(values.keys() - config.keys()), unusual, len(added)

        return values if values in self else min(self.agreeing(values), key=remoteness, default=None)

    def agreeing(self, values: Mapping[str, Any]) -> Iterator[Config]:
        """The configurations that have these values, for whichever of these knobs they have."""
        for shape, configs in self._by_shape.items():
            shared = shape.intersection(values)
            if (index := self._indexes.get((shape, shared))) is None:
                index = {}
                for config in configs:
                    index.setdefault(key_of({name: config[name] for name in shared}), []).append(config)
                self._indexes[shape, shared] = index
            yield from index.get(key_of({name: values[name] for name in shared}), ())
