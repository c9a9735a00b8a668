"""What a question does to a knob, and the configuration that results."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from autotune.core.errors import InputError
from autotune.core.values import INACTIVE, Config, format_config, format_value, is_number, key_of
from autotune.space.knobs import Choice, Knob, Range
from autotune.space.space import Space

_OFF = ("false", "0", "off", "no", "none", "disabled", "")
# A doubled or halved value may be rounded this far to reach one of the knob's own.
_ROUNDING = 1.35
_MOST_VALUES_TRIED = 33
_MOST_VALUES_LISTED = 12


class Unclear(Exception):
    """The question cannot be answered, for this reason. Measuring these configurations would settle it."""

    def __init__(self, reason: str, to_measure: Sequence[Config] = ()) -> None:
        super().__init__(reason)
        self.to_measure = to_measure


class How(Enum):
    SET = auto()
    AVOID = auto()
    SCALE = auto()
    ADD = auto()
    # The amount of these two is a direction, 1 or -1.
    STEP = auto()
    EXTREME = auto()
    # The knob is named, and no value.
    ANY = auto()


@dataclass(frozen=True)
class Change:
    knob: str
    how: How = How.ANY
    amount: Any = None


def off_value(knob: Knob) -> tuple[Any, ...]:
    values = knob.values if isinstance(knob, Choice) else ()
    return tuple(value for value in values if format_value(value).lower() in _OFF)[:1]


def switch_values(knob: Knob) -> tuple[Any, Any] | None:
    """(off, on) for a knob that is only ever off or on."""
    if knob.size != 2:
        return None
    off = off_value(Choice(knob.values))
    on = [value for value in knob.values if value not in off]
    return (off[0], on[0]) if off and on and not (is_number(on[0]) and on[0] != 1) else None


def bits_of(value: Any) -> int | None:
    """The width of a number format such as bf16."""
    text = str(value).lower().removeprefix("torch.")
    match = re.fullmatch(r"(?:fp|bf|f|b?float|int)(4|8|16|32|64)", text)
    return int(match[1]) if match else {"half": 16, "single": 32, "float": 32, "double": 64}.get(text)


def _height(value: Any) -> float | None:
    """Where a value stands on the scale that "higher" and "lower" mean."""
    if isinstance(value, int | float):
        return value
    level = re.match(r"-O(\d|fast)", str(value))
    if level:
        return 4 if level[1] == "fast" else int(level[1])
    named = {"none": 0, "low": 1, "small": 1, "medium": 2, "high": 3, "large": 3}
    return bits_of(value) or named.get(str(value).lower())


def values_to_try(knob: Knob, present: Any) -> list[Any]:
    """Every value of a knob, or an even spread of them if it has very many."""
    if isinstance(knob, Choice) or knob.size <= _MOST_VALUES_TRIED:
        return list(knob.values)
    spread = (knob.at(index / (_MOST_VALUES_TRIED - 1)) for index in range(_MOST_VALUES_TRIED))
    return sorted({*spread, present})


def describe_values(knob: Knob) -> str:
    if isinstance(knob, Range):
        return f"{knob.low} to {knob.high}"
    values = sorted(knob.values) if knob.numeric else knob.values
    more = ", ..." if len(values) > _MOST_VALUES_LISTED else ""
    return ", ".join(map(format_value, values[:_MOST_VALUES_LISTED])) + more


def value_in(config: Config, name: str, space: Space) -> Any:
    """For an inactive knob, the value that it would come in at."""
    return config[name] if name in config else space.defaults[name]


def with_values(config: Config, values: Config, space: Space) -> Config:
    """It is not valid if one of these knobs stays inactive."""
    return space.moved(config, values) | values


def _wanted(change: Change, space: Space, config: Config) -> list[Any]:
    """The values that would do, the one most likely meant first."""
    name = change.knob
    knob = space.knobs[change.knob]
    present = value_in(config, change.knob, space)
    values = values_to_try(knob, present)
    if change.how is How.ANY:
        return [present]
    if change.how is How.AVOID:
        others = [value for value in [present, space.defaults[name], *values] if value != change.amount]
        if not others:
            raise Unclear(f"{name} can only be {describe_values(knob)} here")
        return others
    if change.how is How.SET:
        return [_own_value(name, knob, change.amount)]
    height = _height(present)
    if height is None:
        raise Unclear(f"{name} has no higher or lower; name one of its values: {describe_values(knob)}")
    heights = [(other, value) for value in values if (other := _height(value)) is not None]
    if change.how is How.EXTREME:
        return [value for _, value in sorted(heights, key=lambda pair: -change.amount * pair[0])]
    if change.how is How.STEP:
        ahead = sorted(
            (p for p in heights if (p[0] - height) * change.amount > 0), key=lambda p: abs(p[0] - height)
        )
        if not ahead:
            end = "highest" if change.amount > 0 else "lowest"
            raise Unclear(f"{name} is already at its {end} value, {format_value(present)}")
        steps = knob.neighbours(present) if isinstance(knob, Range) else []
        return [v for v in steps if (v - height) * change.amount > 0] + [value for _, value in ahead]
    target = height * change.amount if change.how is How.SCALE else height + change.amount
    if isinstance(knob, Range):
        heights = [(knob.nearest(target), knob.nearest(target))]
    nearest, value = min(heights, key=lambda pair: abs(pair[0] - target))
    rounded = change.how is How.SCALE and nearest * target > 0 and value != present
    if math.isclose(nearest, target) or (rounded and 1 / _ROUNDING < nearest / target < _ROUNDING * 0.9):
        return [value]
    raise Unclear(f"{name} cannot be {target:g} here; it takes {describe_values(knob)}")


def _own_value(name: str, knob: Knob, value: Any) -> Any:
    switch = switch_values(knob)
    if switch and is_number(value) and value in (0, 1):
        return switch[int(value)]
    try:
        return knob.coerce(value)
    except InputError:
        pass
    # "block 64" for "64k", and "precision 16" for bf16.
    texts = [other for other in values_to_try(knob, knob.first) if isinstance(other, str)]
    alike = [text for text in texts if re.findall(r"\d+", text) == [format_value(value)]]
    if len(alike) == 1:
        return alike[0]
    raise Unclear(f"{name} cannot be {format_value(value)} here; it takes {describe_values(knob)}")


def applied(changes: Iterable[Change], config: Config, space: Space, *, adjust: bool = True) -> Config:
    """The valid configuration after these changes. With `adjust`, other knobs give way if they must."""
    changes = list(changes)
    wanted = {change.knob: _wanted(change, space, config) for change in changes}
    first = {name: values[0] for name, values in wanted.items()}
    others = (first | {name: value} for name, values in wanted.items() for value in values[1:])
    attempts = [result := with_values(config, first, space), *(with_values(config, o, space) for o in others)]
    for attempt in attempts:
        if space.allows(attempt):
            return attempt
    if adjust and (nearest := nearest_valid(result, list(wanted), space)):
        return nearest
    try:
        return space.complete(result)
    except InputError as error:
        raise Unclear(f"{error}, so it cannot be run here") from None


def nearest_valid(config: Config, fixed: Sequence[str], space: Space) -> Config | None:
    """The valid configuration that keeps the `fixed` knobs and moves the others least."""
    candidates = space.listed or [
        other
        for name, knob in space.knobs.items()
        for value in values_to_try(knob, value_in(config, name, space))
        if space.allows(other := space.moved(config, {name: value}))
    ]

    def distance(other: Config) -> tuple[int, float]:
        moved = [
            (config[name], other[name]) for name in config if other.get(name, config[name]) != config[name]
        ]
        numbers = [(a, b) for a, b in moved if is_number(a) and is_number(b)]
        # A change of device or format alters the job more than a change of a count.
        unusual = sum(value != space.defaults[name] for name, value in other.items() if name not in config)
        return 2 * len(moved) - len(numbers) + unusual, sum(
            abs(a - b) / (abs(a) + abs(b)) for a, b in numbers
        )

    keeping = (other for other in candidates if all(other.get(n, INACTIVE) == config[n] for n in fixed))
    return min(keeping, key=distance, default=None)


def difference(config: Config, *others: Config) -> str:
    """The settings that tell a configuration from the others."""
    differing = {
        n: v
        for n, v in config.items()
        if any(key_of(v) != key_of(other.get(n, INACTIVE)) for other in others)
    }
    return format_config(differing or config)
