"""The configurations that are worth scoring: all of a space that can be listed, and else a sample."""

import random
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from autotune.core.values import INACTIVE, Config
from autotune.models.encoding import encoding_of, identities
from autotune.models.pool import Pool
from autotune.models.source_model import SourceModel
from autotune.space.knobs import Knob, Range
from autotune.space.space import Space

# Bounds the memory of a pool: its configurations times their features.
_MOST_CELLS = 4_000_000
_MOST_LISTED = 20_000
_SAMPLED = 2_000
_BEST_OF_A_SOURCE = 200
# How far a mutation moves along a long range, as a share of it.
_STRIDES = (0.01, 0.03, 0.1, 0.3)


@lru_cache(maxsize=16)
def candidates_of(space: Space, sources: tuple[SourceModel, ...] = ()) -> "Candidates":
    """The space's candidates. Where they are a sample, it holds the sources' best configurations."""
    if sources and candidates_of(space).whole:
        return candidates_of(space)
    return Candidates(space, sources)


class Candidates:
    def __init__(self, space: Space, sources: Iterable[SourceModel]) -> None:
        self._space = space
        encoding = encoding_of(space)
        self._neighbours: dict[str, dict[str, Config]] = {}
        most = min(_MOST_LISTED, _MOST_CELLS // (1 + sum(group.columns for group in encoding.groups)))
        listed = space.listed
        self.whole = listed is not None and len(listed) <= most
        configs: Sequence[Config] = listed or ()
        if not self.whole:
            # The same for every seed, so that jobs share the work that is done on it.
            sampled = space.sample(random.Random(0), most if listed else min(most, _SAMPLED))
            configs = [space.default, *(c for source in sources for c in self._best_of(source)), *sampled]
        codes = encoding.codes(configs)
        distinct = np.sort(np.unique(identities(codes), return_index=True)[1])
        self.configs = configs if len(distinct) == len(configs) else [configs[row] for row in distinct]
        self.pool = Pool(encoding, codes[distinct])
        self._varied = [(name, space.knobs[name]) for name in encoding.names]

    def _best_of(self, source: SourceModel) -> list[Config]:
        rows = np.argsort(-source.speeds, kind="stable")[:_BEST_OF_A_SOURCE]
        configs = (self._space.active(source.runs[row].config) for row in rows)
        return [self._space.complete(config) for config in configs if config in self._space]

    def spelling(self, config: Config) -> str:
        """Tells apart configurations made of the knobs' own values; quicker than an identity, for one."""
        return repr([config.get(name, INACTIVE) for name, _ in self._varied])

    def neighbours(self, config: Config) -> dict[str, Config]:
        """The configurations that are one step away, by their spelling."""
        known = self._neighbours if self.whole else {}
        spelling = self.spelling(config)
        if spelling not in known:
            known[spelling] = {self.spelling(other): other for other in self._space.neighbours(config)}
        return known[spelling]

    def mutations(self, parents: Sequence[Config], count: int, rng: random.Random) -> list[Config]:
        """Valid configurations that differ from a parent in one to three knobs; earlier parents have more."""
        found = []
        for _ in range(count if self._varied else 0):
            parent = parents[int(rng.random() ** 2 * len(parents))]
            changes = dict[str, object]()
            active = [(name, knob) for name, knob in self._varied if name in parent] or self._varied
            for name, knob in rng.choices(active, k=rng.choice((1, 1, 2, 2, 3))):
                changes[name] = _mutated(knob, changes.get(name, parent.get(name)), rng)
            if self._space.allows(config := self._space.moved(parent, changes)):
                found.append(config)
        return found


def _mutated(knob: Knob, value: object, rng: random.Random) -> object:
    if isinstance(knob, Range) and knob.size > 1 / _STRIDES[1] and isinstance(value, int | float):
        return knob.at(min(max(knob.share(value) + rng.gauss(0, rng.choice(_STRIDES)), 0), 1))
    return knob.sample(rng)
