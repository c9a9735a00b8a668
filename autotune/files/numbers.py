"""Numbers as people write them: with a decimal point or comma, and with separators between thousands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from autotune.core.errors import InputError

_CELLS_SAMPLED = 1_000
_SPACES = " \xa0\u202f\u2009'\u2019_"
_PLAIN_INTEGER = re.compile(r"[+-]?\d{1,100}", re.ASCII)
# Nearly every number in a program's output: its point cannot be a separator of thousands.
_PLAIN_FRACTION = re.compile(r"-?\d{1,100}\.(\d{1,2}|\d{4,})", re.ASCII)
_NOT_DIGITS = re.compile(rf"[.,{_SPACES}]")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d{{1,300}}|[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}}){{1,30}}"
    return re.compile(
        rf"([+-]?)(?=[{decimal}]?\d)({whole})?(?:[{decimal}](\d*))?([eE][+-]?\d{{1,3}})?", re.ASCII
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def _read(text: str, decimal: str) -> int | float | None:
    parts = _PATTERNS[decimal].fullmatch(text.replace("\u2212", "-"))
    if parts is None:
        return None
    sign, whole, fraction, exponent = parts.groups()
    whole = _NOT_DIGITS.sub("", whole or "0")
    if fraction is None and exponent is None:
        return int(sign + whole)
    return float(f"{sign}{whole}.{fraction or 0}{exponent or ''}")


def looks_numeric(text: str) -> bool:
    return any(_read(text, decimal) is not None for decimal in _PATTERNS)


@dataclass(frozen=True)
class NumberStyle:
    """A table's decimal mark. Where that is only the usual one, a number that it may misread is refused."""

    decimal: str = "."
    doubtful_mark: str = ""

    @classmethod
    def of_table(cls, columns: Iterable[list[str]], delimiter: str, stated: str | None) -> "NumberStyle":
        if stated:
            return cls(stated)
        votes = dict.fromkeys(_PATTERNS, 0)
        for column in columns:
            for text in set(column[:_CELLS_SAMPLED]):
                text = text.strip("$€£ ").partition(" ")[0]
                marks = [decimal for decimal in _PATTERNS if _read(text, decimal) is not None]
                if len(marks) == 1:
                    votes[marks[0]] += 1
        if votes["."] != votes[","]:
            return cls(max(votes, key=votes.__getitem__))
        return cls(",", ".") if delimiter == ";" else cls(".", ",")

    def guess(self, text: str) -> int | float | None:
        """Like `read`, but gives the usual reading of a doubtful number."""
        return _read(text, self.decimal)

    def read(self, text: str) -> int | float | None:
        """Reads a number. None for text that is no number in this style."""
        if _PLAIN_INTEGER.fullmatch(text):
            return int(text)
        if self.decimal == "." and _PLAIN_FRACTION.fullmatch(text):
            return float(text)
        number = _read(text, self.decimal)
        if number is not None and self.doubtful_mark and self.doubtful_mark in text:
            other = _read(text, self.doubtful_mark)
            if other is not None:
                raise InputError(
                    f"{text!r} may mean {number} or {other}; say which is the decimal mark, with --decimal"
                )
        return number
