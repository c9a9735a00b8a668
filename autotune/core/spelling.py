"""Reads values from text so that each runs, and comes back, as it was written.

`1e3` and `0.50` are numbers that print as they were written, and are the same values as 1000 and 0.5.
`3.10`, `007` and `0x10` are text, since 3.1, 7 and 16 may be other values; expressions read them as numbers.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, Self

_INTEGER = re.compile(r"[+-]?(0|[1-9](_?\d){0,100})")
_DECIMAL = re.compile(r"[+-]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][+-]?\d+)?")
_CODE = re.compile(r"0[xX][\da-fA-F]{1,100}|0o[0-7]{1,100}|0b[01]{1,100}")
_PADDED = re.compile(r"0\d{1,100}")
# 1.50 and 0.10 are nearly always amounts.
_VERSION = re.compile(r"[1-9]\d{0,100}\.[1-46-9]0")
_HUNDREDTHS = re.compile(r"(\d+)\.(\d\d)")


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


class Spelled:
    """A number that prints as it was written."""

    text: str

    def __repr__(self) -> str:
        return self.text

    __str__ = __repr__

    def __reduce__(self) -> tuple[Any, ...]:
        return spelled, (self.text,)

    def __deepcopy__(self, memo: object) -> Self:
        return self


class _SpelledInt(Spelled, int):
    pass


class _SpelledFloat(Spelled, float):
    pass


def spelled(text: str) -> Any:
    """The number that the text spells; a plain one if Python prints it just so."""
    if _INTEGER.fullmatch(text) or _PADDED.fullmatch(text):
        number: float = int(text)
    else:
        number = int(text, 0) if _CODE.fullmatch(text) else float(text)
    if repr(number) == text:
        return number
    kept = _SpelledInt(number) if isinstance(number, int) else _SpelledFloat(number)
    kept.text = text
    return kept


def unspelled(value: Any) -> Any:
    return value.real if isinstance(value, _SpelledInt | _SpelledFloat) else value


def may_be_version(text: str) -> bool:
    return _VERSION.fullmatch(text) is not None


def parse_number(text: str) -> Any:
    """The number that text stands for where only a number will do, or None."""
    text = text.strip()
    is_decimal = _DECIMAL.fullmatch(text) and math.isfinite(float(text))
    return spelled(text) if is_decimal or any(f.fullmatch(text) for f in (_INTEGER, _PADDED, _CODE)) else None


def is_numeral(value: Any) -> bool:
    """Whether it is text only because its spelling may matter."""
    return isinstance(value, str) and any(form.fullmatch(value) for form in (_VERSION, _PADDED, _CODE))


def parse_value(text: str) -> Any:
    """A value as typed on a command line: a number, true, false, or else text."""
    text = text.strip()
    number = None if is_numeral(text) else parse_number(text)
    return {"true": True, "false": False}.get(text, text) if number is None else number


def are_amounts(texts: Sequence[str]) -> bool:
    """Whether 1.10 is plainly no version among these, as in 1.05, 1.10, 1.15 or 2.47, 5.10, 8.93."""
    parts = [match.groups() for match in map(_HUNDREDTHS.fullmatch, texts) if match]
    wholes, fractions = ({part[side] for part in parts} for side in (0, 1))
    in_twentieths = len(fractions) > 1 and all(fraction[1] in "05" for fraction in fractions)
    return len(parts) == len(texts) and (in_twentieths or len(wholes) > 2)


def parse_values(texts: Sequence[str]) -> list[Any]:
    """The values of one knob, of which no two that are written differently are the same."""
    texts = [text.strip() for text in texts]
    return told_apart(list(map(parse_number if are_amounts(texts) else parse_value, texts)))


def told_apart(values: list[Any]) -> list[Any]:
    """Of equal numbers, the plainest stays a number and the others become text, as 3.10 does beside 3.9."""
    numbers = sorted(filter(is_number, values), key=lambda n: (isinstance(n, Spelled), len(repr(n))))
    plainest = {number: repr(number) for number in reversed(numbers)}
    majors = {repr(number)[:-2] for number in numbers if repr(number)[-2:-1] == "."}

    def is_text(number: Any) -> bool:
        text = repr(number)
        return plainest.get(number, text) != text or (may_be_version(text) and text[:-3] in majors)

    return [repr(value) if is_number(value) and is_text(value) else value for value in values]
