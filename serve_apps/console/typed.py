"""Numbers as people type them into a field: with separators between thousands, or with a unit."""

import math
import re

from autotune.core.errors import InputError
from autotune.core.units import parse_quantity, unit_of_name
from autotune.files.numbers import NumberStyle

_WITH_THOUSANDS = re.compile(r"(?<![\w.,])[1-9]\d{0,2}(,\d{3})+(?![\d,])")


def number_in(text: str) -> int | float | None:
    """The page writes `1,500` for fifteen hundred, so it reads it so. Otherwise a comma is a decimal mark."""
    readings = (NumberStyle(mark).guess(text.strip()) for mark in ".,")
    return next((number for number in readings if number is not None and math.isfinite(number)), None)


def whole_number(text: str | None, label: str) -> int | None:
    """None for an empty field."""
    if not (text or "").strip():
        return None
    number = number_in(text or "")
    if number is None or number != int(number):
        raise InputError(f"“{label}” must be a whole number, like 20.")
    return int(number)


def value_of_metric(text: str | None, metric: str, label: str) -> float | None:
    """In the metric's own unit, so that `50 ms` is 0.05 for `seconds`. None for an empty field."""
    if not (text or "").strip():
        return None
    quantity = parse_quantity(text or "", read_number=number_in)
    if quantity is None:
        raise InputError(f"“{label}” must be a number, like 50.")
    number, unit = quantity
    if unit is None:
        return number
    own = unit_of_name(metric)
    if own is None or own.dimension != unit.dimension:
        raise InputError(f"“{label}” has a unit that {metric} is not known to have; give a bare number.")
    return unit.convert(number, own)


def limits_in(text: str | None) -> list[str]:
    """Splits `seconds <= 2; bytes < 200,000` into limits."""
    limits = [limit.strip() for limit in (text or "").split(";") if limit.strip()]
    return list(map(_without_thousands, limits))


def _without_thousands(limit: str) -> str:
    # Within brackets, a comma separates values, as in `tile in (64,128)`.
    if "(" in limit or "[" in limit:
        return limit
    return _WITH_THOUSANDS.sub(lambda number: number[0].replace(",", ""), limit)
