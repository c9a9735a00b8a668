"""The values that one knob can take."""

import math
import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

from autotune.core.curve import RAMP
from autotune.core.errors import InputError, shorten, unknown_name
from autotune.core.limits import MOST_VALUES_PER_KNOB
from autotune.core.spelling import Spelled, may_be_version, parse_number, unspelled
from autotune.core.values import format_value, is_number, key_of, parse_value, plain

# A neighbour in a long range is this share of the range away.
_NEIGHBOUR_STRIDE = 1 / 16
# Floats hold every integer up to this.
_MOST_EXACT = 2**53
_RANGE_KEYS = ("low", "high", "log", "step")
_TABLE_KEYS = (*_RANGE_KEYS, "values", "flag", "when", "ramp")
# Each level of a ramp is about this much above the last, unless that would make too many.
_LEVEL_RATIO = 1.01
_MOST_LEVELS = 600


@dataclass(frozen=True)
class Choice:
    """One of a list. The values are ordered when all of them are numbers."""

    values: tuple[Any, ...]

    @cached_property
    def numeric(self) -> bool:
        # Models place numbers as floats, which cannot tell all 64-bit integers apart.
        return all(map(is_number, self.values)) and len(set(map(float, self.values))) == len(set(self.values))

    @cached_property
    def _by_key(self) -> dict[str, Any]:
        return {key_of(value): value for value in self.values}

    @property
    def size(self) -> float:
        return len(self.values)

    @property
    def first(self) -> Any:
        return self.values[0]

    def __contains__(self, value: object) -> bool:
        return key_of(value) in self._by_key

    def sample(self, rng: random.Random) -> Any:
        return rng.choice(self.values)

    def neighbours(self, value: Any) -> list[Any]:
        if not self.numeric:
            return [other for other in self.values if key_of(other) != key_of(value)]
        ordered = sorted(self.values)
        return [v for v in ordered if v < value][-1:] + [v for v in ordered if v > value][:1]

    def coerce(self, value: Any) -> Any:
        readings = [value]
        if isinstance(value, str):
            written = value.replace(" ", "")
            readings += [item for item in self.values if format_value(item) == value.strip()]
            readings += [parse_value(value), parse_value(value.lower())]
            readings += [
                item
                for item in self.values
                if isinstance(item, list | tuple)
                and written.strip("[]()") == ",".join(map(format_value, item))
            ]
            readings += [] if may_be_version(written) else [parse_number(value) or value]
        for reading in readings:
            if reading in self:
                return self._by_key[key_of(reading)]
        raise unknown_name("value", format_value(value), map(format_value, self.values))

    def to_json(self) -> Any:
        return list(self.values)


@dataclass(frozen=True)
class Range:
    """A number from `low` to `high`, both included; on the grid `low + n * step` if there is a step."""

    low: float
    high: float
    log: bool = False
    step: float | None = None

    numeric = True

    @property
    def size(self) -> float:
        if not self.step:
            return math.inf
        return math.floor(self._steps_to(self.high) + (0 if self.whole else 1e-9)) + 1

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.step, int)

    def _steps_to(self, value: float) -> float | Fraction:
        assert self.step
        if self.whole and isinstance(value, int) and abs(value) + abs(self.low) > _MOST_EXACT:
            return Fraction(value - int(self.low), int(self.step))
        return (value - self.low) / self.step

    @property
    def first(self) -> float:
        return self.low

    @cached_property
    def values(self) -> tuple[float, ...]:
        """Every value; only for a range whose size is small."""
        return tuple(self.at_step(index) for index in range(int(self.size)))

    def at_step(self, index: int) -> float:
        if self.whole:
            return self.low + index * (self.step or 0)
        # In decimals, so that three steps of 0.1 are 0.3.
        value = float(Decimal(str(self.low)) + index * Decimal(str(self.step or 0)))
        short = float(f"{value:.12g}")
        return short if abs(short - value) < (self.step or 0) * 1e-6 and value != self.low else value

    def nearest(self, value: float) -> float:
        value = min(max(value, self.low), self.high)
        if not self.step:
            return float(value)
        return self.at_step(min(round(self._steps_to(value)), int(self.size) - 1))

    def at(self, share: float) -> float:
        """The value that lies `share` of the way from low to high, on the knob's own scale."""
        if self.log:
            value = self.low * (self.high / self.low) ** share
        else:
            value = self.low + share * (self.high - self.low)
        # Short numbers make a command that is fit to paste.
        digits = 4 + max(0, math.ceil(math.log10(max(abs(value), 1e-300) / ((self.high - self.low) or 1))))
        return self.nearest(value if self.step else float(f"{value:.{min(digits, 17)}g}"))

    def share(self, value: float) -> float:
        if self.low == self.high:
            return 0.0
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)

    def __contains__(self, value: Any) -> bool:
        if not (is_number(value) and abs(value) < 1e300):
            return False
        nearest = self.nearest(value)
        return nearest == value or (
            math.isclose(nearest, value) and abs(nearest - value) < (self.step or 1) * 1e-3
        )

    def sample(self, rng: random.Random) -> float:
        if self.step and not self.log:
            return self.at_step(rng.randrange(int(self.size)))
        return self.at(rng.random())

    def neighbours(self, value: float) -> list[float]:
        found = []
        for direction in (-1, 1):
            other = self.at(self.share(value) + direction * _NEIGHBOUR_STRIDE)
            if self.step and (other == value or self.size <= 2 / _NEIGHBOUR_STRIDE):
                other = self.nearest(value + direction * self.step)
            if other != value:
                found.append(other)
        return found

    def coerce(self, value: Any) -> Any:
        number = parse_number(value) if isinstance(value, str) else plain(value)
        if number not in self:
            steps = f" in steps of {self.step}" if self.step else ""
            raise InputError(f"{shorten(repr(value))} is not a number from {self.low} to {self.high}{steps}")
        nearest = self.nearest(number)
        return number if isinstance(number, Spelled) and not self.whole and number == nearest else nearest

    def to_json(self) -> Any:
        return {"low": self.low, "high": self.high, "log": self.log, "step": self.step}


@dataclass(frozen=True)
class Ramp(Choice):
    """A server's level of load, which each run finds for itself. To a search it has one value, `RAMP`.

    An answer has the level that was found in that place, and a configuration with a level runs at just that.
    """

    span: Choice | Range

    @cached_property
    def levels(self) -> tuple[float, ...]:
        """The levels that a ramp may try, in rising order."""
        span = self.span
        if isinstance(span, Choice):
            return tuple(sorted(span.values))
        count = min(math.ceil(math.log(span.high / span.low, _LEVEL_RATIO)), _MOST_LEVELS)
        inside = (span.low * (span.high / span.low) ** (step / count) for step in range(1, count))
        rounded = (value if span.step else float(f"{value:.3g}") for value in inside)
        return tuple(sorted(set(map(span.nearest, [span.low, *rounded, span.high]))))

    def __contains__(self, value: object) -> bool:
        return value == RAMP or value in self.span

    def neighbours(self, value: Any) -> list[Any]:
        return []

    def coerce(self, value: Any) -> Any:
        return RAMP if value == RAMP else self.span.coerce(value)

    def to_json(self) -> Any:
        return {"values": [RAMP], "levels": self.span.to_json()}


def is_ramp(description: Any) -> bool:
    return isinstance(description, Mapping) and description.get("ramp") is True


Knob = Choice | Range


def make_knob(description: Any) -> Knob:
    """A knob from a list, a `range`, a table or a Ray Tune domain. `condition_of` reads its `when`."""
    if isinstance(description, Choice | Range):
        return description
    if is_tune_domain(description):
        return _from_tune_domain(description)
    if isinstance(description, range) and description.step > 0 and description:
        return _from_table({"low": description[0], "high": description[-1], "step": description.step})
    if isinstance(description, Mapping):
        if set(description) == {"grid_search"}:
            return _choice(description["grid_search"])
        if set(description) == {"values", "levels"}:
            return Ramp((RAMP,), make_knob(description["levels"]))
        return _from_table(description)
    if isinstance(description, Iterable) and not isinstance(description, str | bytes):
        return _choice(description)
    raise InputError("give a list of values, like [1, 2, 4], or a range, like { low = 1, high = 8 }")


def condition_of(description: Any) -> Any:
    """A table's `when`, or that which `param_space` put on a Tune domain; None without one."""
    return description.get("when") if isinstance(description, Mapping) else getattr(description, "when", None)


def with_condition(knob: Knob, when: Any) -> Any:
    """The knob as JSON, with its `when` if it has one."""
    described = knob.to_json()
    if when is None:
        return described
    return ({"values": described} if isinstance(knob, Choice) else described) | {"when": when}


def is_tune_domain(value: Any) -> bool:
    # By shape, so that a Space needs no import of Ray.
    return type(value).__module__.startswith("ray.tune") and hasattr(value, "get_sampler")


def _choice(values: Iterable[Any]) -> Choice:
    distinct: dict[str, Any] = {}
    for count, value in enumerate(map(plain, values)):
        if count == MOST_VALUES_PER_KNOB:
            raise InputError(f"it has more than {MOST_VALUES_PER_KNOB:,} values; use a range")
        if is_number(value) and not abs(value) < 1e300:
            raise InputError(f"{shorten(str(value))} is not a finite number")
        distinct.setdefault(key_of(value), value)
    if not distinct:
        raise InputError("it has no values; give at least one")
    return Choice(tuple(distinct.values()))


def _from_table(table: Mapping[str, Any]) -> Knob:
    for key in table:
        if key not in _TABLE_KEYS:
            raise unknown_name("key", key, _TABLE_KEYS)
    if table.get("ramp") is True:
        raise InputError("a ramp is a level of load on a running server, so it needs a spec with a [server]")
    if not isinstance(table.get("ramp", False), bool):
        raise InputError("`ramp` must be true or false")
    kinds = table.keys() - {"when", "ramp"}
    if "flag" in kinds:
        if len(kinds) > 1 or not isinstance(table["flag"], str) or not table["flag"].strip():
            raise InputError(
                'a `flag` is text that is on or off, like { flag = "-g" }, and has no other values'
            )
        return Choice((False, True))
    if "values" in kinds:
        if len(kinds) > 1 or isinstance(table["values"], Mapping | str | int | float):
            raise InputError("`values` gives a list in place of a range, like { values = [1, 2, 4] }")
        return make_knob(table["values"])
    low, high, step = (unspelled(plain(table.get(key))) for key in ("low", "high", "step"))
    log = table.get("log", False)
    if not all(is_number(bound) and abs(bound) < 1e300 for bound in (low, high)):
        raise InputError("a range needs the finite numbers `low` and `high`")
    if low > high:
        raise InputError(f"low ({low}) is above high ({high}); swap them")
    if not isinstance(log, bool):
        raise InputError("`log` must be true or false")
    if log and low <= 0:
        raise InputError("a log range needs a `low` above 0")
    if step is None:
        step = 1 if low == high or (isinstance(low, int) and isinstance(high, int)) else None
    elif not is_number(step) or not 0 < step < 1e300 or (high - low) / step > 1e300:
        raise InputError("`step` must be a number above 0")
    span = Range(low, high, log, step)
    beyond_floats = span.whole and max(-low, high) > _MOST_EXACT and span.size <= MOST_VALUES_PER_KNOB
    return Choice(span.values) if beyond_floats else span


def make_ramp(table: Mapping[str, Any]) -> Ramp:
    span = _from_table({**table, "ramp": False})
    if "when" in table:
        raise InputError("a ramp is the level of load in every configuration, so it takes no `when`")
    if not span.numeric or (span.low if isinstance(span, Range) else min(span.values)) <= 0:
        raise InputError("a ramp's levels are numbers above 0, like { low = 1, high = 512, ramp = true }")
    return Ramp((RAMP,), span)


def _from_tune_domain(domain: Any) -> Knob:
    if hasattr(domain, "categories"):
        return _choice(domain.categories)
    sampler = domain.get_sampler()
    step = getattr(sampler, "q", None)
    shape = type(sampler.sampler if step else sampler).__name__.strip("_")
    if shape not in ("Uniform", "LogUniform") or not hasattr(domain, "lower"):
        raise InputError(
            "use tune.choice, randint, lograndint, uniform, loguniform or a quantised form of one"
        )
    low: float
    high: float
    if type(domain).__name__ == "Integer":
        # Ray leaves the upper bound out, unless the domain is quantised by more than 1.
        low = int(domain.lower)
        high = int(domain.upper) - (step in (None, 1))
    else:
        low = float(domain.lower)
        high = float(domain.upper)
    if step:
        low = round(math.ceil(low / step - 1e-9) * step, 12)
    return _from_table({"low": low, "high": high, "log": shape == "LogUniform", "step": step})
