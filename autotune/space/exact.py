"""Arithmetic for conditions, in which rounding decides nothing: 0.1 + 0.2 <= 0.3 holds."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any

# Numbers that cannot be exact, such as roots and thirds written in full, are equal within this share.
# It allows for some hundreds of roundings of a 64-bit float.
TOLERANCE = 1e-13


def exact(value: Any) -> Any:
    """A float that was written as a decimal, as that decimal. One with all its digits was computed."""
    return _as_decimal(float(value)) if isinstance(value, float) and math.isfinite(value) else value


@lru_cache(maxsize=4096)
def _as_decimal(number: float) -> int | float | Fraction:
    if number.is_integer() and abs(number) < 2**53:
        return int(number)
    short = f"{number:.14g}"
    return Fraction(short) if float(short) == number else number


def divide(left: Any, right: Any) -> Any:
    return Fraction(left, right) if isinstance(left, int) and isinstance(right, int) else left / right


def _are_close(left: Any, right: Any) -> bool:
    return (
        (isinstance(left, float) or isinstance(right, float))
        and all(isinstance(side, int | float | Fraction) for side in (left, right))
        and math.isclose(left, right, rel_tol=TOLERANCE)
    )


def tolerant(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda left, right: compare(0, 0) if _are_close(left, right) else compare(left, right)


def subtract(left: Any, right: Any) -> Any:
    return 0 if _are_close(left, right) else left - right


def is_in(item: Any, items: Any) -> bool:
    if isinstance(items, list | tuple):
        return any(tolerant(operator.eq)(item, exact(other)) for other in items)
    return item in items
