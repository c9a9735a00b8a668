"""Configurations as numbers, worked out from the Space alone."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from autotune.core.limits import MOST_KNOBS
from autotune.core.values import is_number, key_of, plain
from autotune.models.switches import exclusive_switches
from autotune.space.knobs import Choice, Knob, Range
from autotune.space.space import Space

# A knob with more values than this is treated as a smooth one, or as unrelated names.
_MOST_LEVELS = 32
_SMOOTH_STEPS = 8
_ALIGNMENT = 8
_MOST_KNOBS_IN_PRODUCTS = 6
# The size of the feature that marks an inactive knob. Being inactive is then about as far from each value as
# two values are from each other.
_INACTIVE_GAP = 0.7
_MISSING = ("missing",)
# The code of an inactive knob. Below every value, so that it is finite and equal only to itself.
INACTIVE_CODE = -1e300
_HALF = np.uint64(32)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_SALTS = np.random.default_rng(0).integers(2**64, size=MOST_KNOBS, dtype=np.uint64)


@dataclass(frozen=True)
class FeatureGroup:
    """Columns for one way in which two configurations can differ. A model learns how much each matters."""

    kind: str
    knobs: tuple[str, ...]
    columns: int


class _Names:
    """A knob whose values are no numbers. People tend to list them in an order that means something."""

    def __init__(self, knob: Choice) -> None:
        self._index = {key_of(value): index for index, value in enumerate(knob.values)}
        count = len(knob.values)
        self._count = count
        self.typical = np.arange(min(count, _MOST_LEVELS), dtype=float)
        if count <= _MOST_LEVELS:
            self._corners = np.eye(count) / math.sqrt(2)
        else:
            signs = np.random.default_rng(0).choice([-1, 1], (count, _MOST_LEVELS))
            self._corners = signs / math.sqrt(2 * _MOST_LEVELS)

    def codes(self, values: list[Any]) -> np.ndarray:
        spellings = list(map(repr, values))
        distinct = dict(zip(spellings, values, strict=True))
        codes = {text: self._index.get(key_of(value), math.nan) for text, value in distinct.items()}
        return np.array([codes[text] for text in spellings], dtype=float)

    def groups(self, codes: np.ndarray) -> dict[str, np.ndarray]:
        found = {"name": self._corners[codes.astype(int)]}
        if self._count > 2:
            found["order"] = codes[:, None] / (self._count - 1)
        return found


class _Numbers:
    """A knob whose values are numbers. Its code is the value itself, so unlisted values have a place too."""

    def __init__(self, knob: Knob) -> None:
        self.levels = np.array(sorted(knob.values), dtype=float) if knob.size <= _MOST_LEVELS else None
        if isinstance(knob, Range):
            self.low = float(knob.low)
            self.high = float(knob.high)
            self.whole = bool(knob.step) and knob.step % 1 == 0 and knob.low % 1 == 0  # type: ignore[operator]
        else:
            self.low = float(min(knob.values))
            self.high = float(max(knob.values))
            self.whole = all(value % 1 == 0 for value in knob.values)
        self.whole &= self.low >= 0
        stated_log = knob.log if isinstance(knob, Range) else self.low > 0
        self._offset = (0.0 if self.low > 0 else 1.0) if stated_log or self.whole else None
        shares = np.linspace(0, 1, _MOST_LEVELS)
        whole_range = Range(self.low, self.high, self._offset == 0, 1 if self.whole else None)
        # Values from all over the knob.
        self.typical = np.array(list(map(whole_range.at, shares))) if self.levels is None else self.levels
        known = np.array(knob.values if knob.size <= 4096 else [], dtype=float)
        self.has_round_values = self.whole and len(known) > 2 and len(set(is_round(known))) == 2
        self.is_aligned = self.has_round_values and bool((known[~is_round(known)] % _ALIGNMENT == 0).all())

    def codes(self, values: list[Any]) -> np.ndarray:
        if set(map(type, values)) <= {int, float}:
            return np.array(values, dtype=float)
        return np.array([value if is_number(plain(value)) else math.nan for value in values], dtype=float)

    def position(self, codes: np.ndarray) -> np.ndarray:
        """From 0 at the lowest value to 1 at the highest; counts and sizes are on a log scale."""
        low = self.low
        high = self.high
        if self._offset is not None:
            codes = np.log(np.maximum(codes, low / 16) + self._offset)
            low = math.log(low + self._offset)
            high = math.log(high + self._offset)
        return np.clip((codes - low) / (high - low), -1, 2)

    def groups(self, codes: np.ndarray) -> dict[str, np.ndarray]:
        position = self.position(codes)[:, None]
        if self.levels is not None and len(self.levels) == 2:
            return {"name": position}
        found = {"size": position}
        if self.levels is not None:
            found["value"] = (codes[:, None] == self.levels) / math.sqrt(2)
        else:
            steps = np.clip(position * _SMOOTH_STEPS - np.arange(_SMOOTH_STEPS), 0, 1)
            found["detail"] = steps / math.sqrt(_SMOOTH_STEPS)
        if self.has_round_values:
            found["round"] = is_round(codes)[:, None]
        return found


def _groups_if_active(knob: _Names | _Numbers, codes: np.ndarray) -> list[tuple[str, np.ndarray]]:
    inactive = (codes == INACTIVE_CODE)[:, None]
    usual = knob.groups(knob.typical)
    found = knob.groups(np.where(inactive[:, 0], knob.typical[0], codes))
    centred = [(kind, np.where(inactive, usual[kind].mean(axis=0), part)) for kind, part in found.items()]
    return [*centred, ("name", inactive * _INACTIVE_GAP)]


def is_round(values: np.ndarray) -> np.ndarray:
    """Whether each is 0 or a power of two, as hardware tends to like."""
    return np.frexp(values)[0] <= 0.5


class Encoding:
    """Turns configurations into rows of codes, one for each knob that varies, and those into features.

    An inactive knob's features are the mean of its values', so it is like none of them more than the others,
    and a further feature says that it is inactive.
    """

    def __init__(self, space: Space) -> None:
        self._knobs: dict[str, _Names | _Numbers] = {}
        for name, knob in space.knobs.items():
            if knob.size > 1 and knob.numeric:
                self._knobs[name] = _Numbers(knob)
            elif knob.size > 1 or name in space.optional:
                self._knobs[name] = _Names(Choice(knob.values))
        self.names = list(self._knobs)
        self.optional = space.optional
        self._optional_columns = [i for i, name in enumerate(self.names) if name in self.optional]
        self._numbers = {i: k for i, k in enumerate(self._knobs.values()) if isinstance(k, _Numbers)}
        self._round_columns = [i for i, knob in self._numbers.items() if knob.has_round_values]
        # Sizes that were listed in multiples of eight, as a kernel's are, say that the hardware has a grain.
        self.is_aligned = any(knob.is_aligned for knob in self._numbers.values())
        # Knobs with a single value tell no configurations apart here, but may have varied in history.
        self.constants = {name: knob.first for name, knob in space.knobs.items() if name not in self._knobs}
        self._choices = exclusive_switches(space)
        self._in_a_choice = {name for choice in self._choices for name in choice}
        # The code that each of those switches has when it is on.
        self._on = {
            name: self._knobs[name].codes([max(space.knobs[name].values)])[0] for name in self._in_a_choice
        }
        knobs = [[name, knob.to_json(), name in self.optional] for name, knob in space.knobs.items()]
        self.signature = key_of([knobs, self._choices])
        counts = [i for i, knob in self._numbers.items() if knob.whole and knob.low > 0]
        counts = [i for i in counts if i not in self._optional_columns]
        counts.sort(key=lambda i: -self._numbers[i].high / self._numbers[i].low)
        self._pairs = list(itertools.combinations(sorted(counts[:_MOST_KNOBS_IN_PRODUCTS]), 2))
        self.first = self.codes([{name: knob.first for name, knob in space.knobs.items()}])
        self.groups = [
            FeatureGroup(kind, knobs, part.shape[1]) for kind, knobs, part in self._parts(self.first)
        ]

    def codes(self, configs: Sequence[Mapping[str, Any]]) -> np.ndarray:
        """A row of codes for each configuration.

        NaN marks a value that has no place on its knob, or a missing one of a knob that is always active.
        """
        codes = np.empty((len(configs), len(self._knobs)))
        for column, (name, knob) in enumerate(self._knobs.items() if configs else ()):
            codes[:, column] = knob.codes([config.get(name, _MISSING) for config in configs])
            if name in self.optional:
                codes[[name not in config for config in configs], column] = INACTIVE_CODE
        return codes

    def _of_active(self, feature: Callable[[np.ndarray], np.ndarray], codes: np.ndarray, column: int) -> Any:
        """A feature of one knob, which is at its mean in the rows where that knob is inactive."""
        if self.names[column] not in self.optional:
            return feature(codes[:, column])
        typical = self._knobs[self.names[column]].typical
        inactive = codes[:, column] == INACTIVE_CODE
        found = feature(np.where(inactive, typical[0], codes[:, column])).astype(float)
        found[inactive] = feature(typical).mean(axis=0)
        return found

    def __hash__(self) -> int:
        return hash(self.signature)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Encoding) and other.signature == self.signature

    def _parts(self, codes: np.ndarray) -> list[tuple[str, tuple[str, ...], np.ndarray]]:
        parts: list[tuple[str, tuple[str, ...], np.ndarray]] = []
        for column, (name, knob) in enumerate(self._knobs.items()):
            if name in self._in_a_choice:
                continue
            if name in self.optional:
                groups = _groups_if_active(knob, codes[:, column])
            else:
                groups = list(knob.groups(codes[:, column]).items())
            parts += [(kind, (name,), part) for kind, part in groups]
        for choice in self._choices:
            parts += [(kind, choice, part) for kind, part in self._choice_groups(choice, codes).items()]
        for a, b in self._pairs:
            first = self._numbers[a]
            second = self._numbers[b]
            product = np.maximum(codes[:, a] * codes[:, b], 1)
            low = first.low * second.low
            high = first.high * second.high
            position = np.log(product / low) / math.log(high / low)
            parts.append(("product", (self.names[a], self.names[b]), position[:, None]))
        return parts

    def _choice_groups(self, choice: Sequence[str], codes: np.ndarray) -> dict[str, np.ndarray]:
        """Switches that exclude each other, as one knob of names. Its first value is that all are off."""
        is_on = np.column_stack([codes[:, self.names.index(name)] == self._on[name] for name in choice])
        found = {"name": np.column_stack([~is_on.any(axis=1), is_on]) / math.sqrt(2)}
        if len(choice) > 2:
            found["order"] = is_on @ np.linspace(0, 1, len(choice))[:, None]
        return found

    def features(self, codes: np.ndarray) -> np.ndarray:
        """The columns of every feature group. Within one group, squared distances run from 0 to about 1."""
        parts = [part for _, _, part in self._parts(codes)]
        return np.concatenate([np.empty((len(codes), 0)), *parts], axis=1, dtype=np.float32)

    def trends(self, codes: np.ndarray) -> np.ndarray:
        """Columns along which speed may rise, fall or bend steadily, each centred on 0."""
        columns = [self._of_active(knob.position, codes, i) - 0.5 for i, knob in self._numbers.items()]
        # Without a bend, a search of many knobs keeps to the ends of their ranges.
        knobs = zip(columns, self._numbers.values(), strict=True)
        columns += [(2 * slope) ** 2 - 0.5 for slope, knob in knobs if len(knob.typical) > 2]
        columns += [self._of_active(is_round, codes, column) - 0.5 for column in self._round_columns]
        return np.array(columns, dtype=np.float32).reshape(len(columns), len(codes)).T

    def roundness(self, codes: np.ndarray) -> np.ndarray:
        """How many of each row's counts and sizes are powers of two, where that is a choice."""
        return sum((self._of_active(is_round, codes, i) for i in self._round_columns), np.zeros(len(codes)))

    def traits(self, codes: np.ndarray) -> np.ndarray:
        """Three counts for each row: of values at an end, of high values, and of 0/1 switches that are on."""
        traits = np.zeros((len(codes), 3))
        for column, knob in self._numbers.items():
            position = self._of_active(knob.position, codes, column)
            if knob.levels is None or len(knob.levels) > 2:
                traits[:, 0] += np.abs(2 * position - 1)
                traits[:, 1] += position
            elif (knob.low, knob.high) == (0, 1):
                traits[:, 2] += position
        return traits

    def tree_features(self, codes: np.ndarray) -> np.ndarray:
        """Few columns, for a model that finds thresholds by itself."""
        derived = [part for kind, _, part in self._parts(codes) if kind in ("round", "product")]
        if self.optional:
            derived.append(codes[:, self._optional_columns] == INACTIVE_CODE)
            codes = np.column_stack([self._of_active(np.asarray, codes, i) for i in range(len(self.names))])
        return np.concatenate([codes, *derived], axis=1, dtype=np.float32)


def identities(codes: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row, so that sets of configurations are arrays."""
    bits = (codes + 0.0).view(np.uint64)
    state = (bits ^ (bits >> _HALF)) * _ODD + _SALTS[: codes.shape[1]]
    state = (state ^ (state >> _HALF)) * _ODD
    return (state ^ (state >> _HALF)).sum(axis=1, dtype=np.uint64)


_encodings: WeakKeyDictionary[Space, Encoding] = WeakKeyDictionary()


def encoding_of(space: Space) -> Encoding:
    """The space's encoding, which is made once and kept for as long as the space is."""
    if (encoding := _encodings.get(space)) is None:
        encoding = _encodings[space] = Encoding(space)
    return encoding
