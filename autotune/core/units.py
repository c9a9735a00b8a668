"""Units of time, size and rate, as programs print them and tables name them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from autotune.core.errors import InputError, shorten

UNIT_SECONDS = {
    name: seconds
    for names, seconds in (
        ("s sec secs second seconds", 1.0),
        # The misspelling is in published T4 files.
        ("ms msec msecs millis millisecond milliseconds miliseconds", 1e-3),
        ("us µs μs usec usecs micros microsecond microseconds", 1e-6),
        ("ns nsec nsecs nanos nanosecond nanoseconds", 1e-9),
        ("ps picosecond picoseconds", 1e-12),
        ("min mins minute minutes", 60.0),
        ("h hr hrs hour hours", 3600.0),
        ("day days", 86400.0),
    )
    for name in names.split()
}
# Alone, `m` may be minutes, metres or millions. In `1m2.5s` it is minutes.
_CLOCK_SECONDS = UNIT_SECONDS | {"m": 60.0, "d": 86400.0}
_MULTIPLES = {"": 1.0} | {
    letter + binary: float(base**power)
    for power, letter in enumerate("kmgtp", 1)
    for binary, base in (("", 1000), ("i", 1024))
}
_PREFIX = "(?P<prefix>(?i:[kmgtp]i?)?)"
# What may follow a prefix: its pattern, its dimension, and its size in that dimension's base unit.
_PREFIXED = (
    ("B|(?i:bytes?)", "bytes", 1.0),
    ("(?i:bits?)", "bytes", 1 / 8),
    ("(?i:flops?)", "flop", 1.0),
    ("(?i:ops?)", "op", 1.0),
    ("(?i:hz)", "/seconds", 1.0),
    ("J|(?i:joules?)", "joules", 1.0),
    ("Wh", "joules", 3600.0),
    ("W|(?i:watts?)", "watts", 1.0),
    ("", "", 1.0),
)
_SMALL = {"m": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_WITH_UNIT = re.compile(r"(.*[\d.])\s*([^\W\d]\D*)")
_CLOCK_PART = re.compile(r"(\d+(?:[.,]\d*)?|\.\d+)\s*([^\W\d]+)\s*")
_COLONS = re.compile(r"(?:(?:(\d+)(?:-| days?,? ))?(\d+):)?(\d+):([0-5]\d(?:[.,]\d*)?)")
_MOST_CHARACTERS = 100


@dataclass(frozen=True)
class Unit:
    """`size` is in base units: `ms` is 0.001 `seconds`, and `GB/s` is 1e9 `bytes/seconds`."""

    dimension: str
    size: float = 1.0

    def convert(self, number: float, to: "Unit") -> float:
        """A number of this unit in another. Raises InputError if that measures something else."""
        if to.dimension != self.dimension:
            raise InputError(
                f"{self.dimension or 'a count'} cannot be converted to {to.dimension or 'a count'}"
            )
        # 15 digits, so that 900 us is 0.0009 s and not 0.0009000000000000001.
        return number if to.size == self.size else float(f"{number * self.size / to.size:.15g}")


SECONDS = Unit("seconds")


@lru_cache(maxsize=1024)
def unit_named(text: str) -> Unit | None:
    """The unit that `ms`, `GiB`, `MB/s`, `GFLOPS`, `tokens/s` or `us/op` stands for; None if unknown."""
    text = text.strip()
    above, *below = re.split(r"\s*/\s*|\s+per\s+", text)
    if not below:
        if rate := re.fullmatch(rf"({_PREFIX}[bB])ps|((?i:[kmgtp]?flop))[sS]", text):
            return unit_named(f"{rate[1] or rate[3]}/s")
        return _simple_unit(text) if text else None
    if len(below) > 1:
        return None
    # In a rate, `Mb` is megabits. Any other word is a thing that is counted.
    above = re.sub(r"^([kKMGT]i?)?b$", r"\1bit", above)
    top, bottom = (_simple_unit(word) or _counted(word) for word in (above, below[0]))
    if top is None or bottom is None:
        return None
    return Unit(f"{top.dimension}/{bottom.dimension}", top.size / bottom.size)


def _counted(word: str) -> Unit | None:
    return Unit(word.lower().removesuffix("s")) if word.isalpha() else None


def _simple_unit(text: str) -> Unit | None:
    if text.lower() in UNIT_SECONDS:
        return Unit("seconds", UNIT_SECONDS[text.lower()])
    if text[:1] in _SMALL and text[1:] in ("J", "W", "Wh") and (whole := _simple_unit(text[1:])):
        return Unit(whole.dimension, whole.size * _SMALL[text[0]])
    if re.fullmatch("[kmgtp]i?b", text, re.IGNORECASE):
        text = text.upper()
    for pattern, dimension, size in _PREFIXED:
        if text != "m" and (match := re.fullmatch(f"{_PREFIX}(?:{pattern})", text)):
            return Unit(dimension, size * _MULTIPLES[match["prefix"].lower()])
    return None


def _plain_number(text: str) -> float | None:
    return float(text) if len(text) <= _MOST_CHARACTERS and _NUMBER.fullmatch(text) else None


def parse_quantity(
    text: str, *, is_time: bool = False, read_number: Callable[[str], float | None] = _plain_number
) -> tuple[float, Unit | None] | None:
    """Reads the number and unit of `850ms`, `3 GiB`, `1m2.5s` or `1:02.5`. A bare number has no unit.

    Gives None for any other text, such as a number with an unknown unit. Where it `is_time`, `5m` is minutes.
    `read_number` is for numbers that are written in another style, as with a decimal comma.
    """
    text = text.strip()
    number = read_number(text)
    if number is not None:
        return number, None
    if len(text) > _MOST_CHARACTERS:
        return None
    with_unit = _WITH_UNIT.fullmatch(text)
    if with_unit and (unit := unit_named(with_unit[2])):
        number = read_number(with_unit[1])
        if number is not None:
            return number, unit
    seconds = _clock_seconds(text, read_number, fewest_parts=1 if is_time else 2)
    return None if seconds is None else (seconds, SECONDS)


def _clock_seconds(text: str, read_number: Callable[[str], float | None], fewest_parts: int) -> float | None:
    """Reads a time in several parts."""
    if match := _COLONS.fullmatch(text):
        parts = list(zip(match.groups(default="0"), ("d", "h", "m", "s"), strict=True))
    else:
        parts = _CLOCK_PART.findall(text)
        if len(parts) < fewest_parts or _CLOCK_PART.sub("", text):
            return None
    seconds = 0.0
    for written, name in parts:
        number = read_number(written)
        if number is None or name.lower() not in _CLOCK_SECONDS:
            return None
        seconds += number * _CLOCK_SECONDS[name.lower()]
    return seconds


@lru_cache(maxsize=1024)
def unit_of_name(name: str) -> Unit | None:
    """The unit that a metric's name ends with, as `time_ms`, `Memory (GiB)` and `mb_per_s` do."""
    if bracketed := re.search(r"[(\[](?:in )?([^()\[\]]+)[)\]]\s*$", name):
        return unit_named(bracketed[1])
    words = re.findall(r"[^\W_]+|/", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name))
    if len(words) == 2 and words[0].lower() in ("per", "/"):
        # `per_second` is a rate of something that it does not name, and no time.
        return None
    if len(words) > 2 and words[-2].lower() in ("per", "/"):
        # Names are often all in lower case, so `mb` is taken for bytes here.
        above = _in_bytes(words[-3])
        below = words[-1]
        # `primaryMetric/score` is a key of nested JSON.
        is_key = words[-2] == "/" and not (_simple_unit(above) or _simple_unit(below))
        return None if is_key else unit_named(f"{above}/{below}")
    if len(words) > 1 and words[-1] in ("s", "sec") and _in_bytes(words[-2]) != words[-2]:
        return unit_named(f"{_in_bytes(words[-2])}/s")
    # `time_min` is more often a least time than minutes, and `top_k` is not in thousands.
    unit = unit_named(words[-1]) if words and words[-1].lower() not in ("min", "h", "ops", "op") else None
    return unit if unit and unit.dimension else None


def _in_bytes(word: str) -> str:
    return word.upper() if re.fullmatch("[kmgtp]i?b", word) else word


def time_unit(name: str) -> Unit:
    unit = unit_named(name)
    if unit is None or unit.dimension != SECONDS.dimension:
        raise InputError(f"unknown unit of time {shorten(name)!r}; give s, ms, us, ns, min or h")
    return unit
