"""Knob and input values: printing and identity."""

import enum
import hashlib
import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from autotune.core.errors import InputError, shorten
from autotune.core.spelling import is_number as is_number
from autotune.core.spelling import parse_value as parse_value
from autotune.core.units import SECONDS, parse_quantity

Config = dict[str, Any]
Inputs = dict[str, Any]


class _Inactive(enum.Enum):
    INACTIVE = "inactive"

    def __str__(self) -> str:
        return self.value


# What expressions and templates read for a knob that a configuration lacks. No configuration holds it.
INACTIVE = _Inactive.INACTIVE

_MOST_KNOBS_NAMED = 8
_MOST_CONFIG_CHARACTERS = 80


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that it holds."""
    return value.item() if type(value).__module__ == "numpy" and value.ndim == 0 else value


def json_safe(value: Any) -> Any:
    """The value with None for each NaN and infinity, which JSON cannot hold."""
    if isinstance(value, dict):
        return {name: json_safe(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def format_value(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_config(config: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={format_value(value)}" for name, value in config.items())


def is_long(config: Config) -> bool:
    return len(config) > _MOST_KNOBS_NAMED or len(format_config(config)) > _MOST_CONFIG_CHARACTERS


def describe_config(config: Config, default: Config | None) -> str:
    """A configuration in words. With many knobs, it gives only what differs from the default."""
    if default is None or not is_long(default):
        return format_config(config)
    changed = {name: value for name, value in config.items() if key_of(value) != key_of(default.get(name))}
    return format_config(changed) or "the default"


def changed_knobs(start: Mapping[str, Any], other: Mapping[str, Any]) -> list[str]:
    """The knobs that both have, with different values; if there are none, those that only one has."""
    shared = [name for name in start if name in other and start[name] is not other[name]]
    changed = [name for name in shared if key_of(start[name]) != key_of(other[name])]
    return changed or [name for name in {**start, **other} if (name in start) != (name in other)]


def format_seconds(seconds: float, extra_digits: int = 0) -> str:
    for unit, size in (("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3)):
        if seconds >= size * (2 if size > 1 else 0.9995):
            return f"{seconds / size:.{3 + extra_digits}g} {unit}"
    return f"{seconds * 1e6:.{3 + extra_digits}g} us"


def format_metric(name: str, value: float, extra_digits: int = 0) -> str:
    if name == "seconds" or (name.endswith("_seconds") and not name.endswith("per_seconds")):
        return format_seconds(value, extra_digits)
    return f"{value:,.{extra_digits}f}" if abs(value) >= 1000 else f"{value:.{4 + extra_digits}g}"


def parse_duration(duration: str | float) -> float:
    """Reads seconds from a number, or from text such as `30s`, `5m`, `1h30m` or `1:30:00`."""
    text = str(duration).strip().lower()
    number, unit = parse_quantity(text, is_time=True) or (0.0, None)
    seconds = number * unit.size if unit else number
    if (unit and unit.dimension != SECONDS.dimension) or not 0 < seconds < math.inf:
        raise InputError(f"{shorten(text)!r} is not a positive duration; write it like 30s, 5m or 1h30m")
    return seconds


def timestamp(seconds_ahead: float = 0.0) -> str:
    """UTC in ISO 8601, which sorts as text."""
    return (datetime.now(UTC) + timedelta(seconds=seconds_ahead)).isoformat(timespec="milliseconds")


def _canonical(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, Mapping):
        return {str(name): _canonical(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    return value


def key_of(value: Any) -> str:
    """The identity of a value, configuration or inputs: the same for 2 and 2.0, in any key order."""
    return json.dumps(_canonical(value), sort_keys=True, separators=(",", ":"), default=repr)


def digest_of(value: Any) -> str:
    return hashlib.sha256(key_of(value).encode()).hexdigest()[:16]
