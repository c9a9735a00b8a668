"""Parsing JSON from users, with errors that say where it went wrong."""

import json
from typing import Any, TypeVar

from autotune.core.errors import InputError, shorten
from autotune.core.limits import MOST_CELLS, MOST_NESTING, MOST_ROWS
from autotune.core.spelling import spelled

T = TypeVar("T")

_KIND_NAMES: dict[type, str] = {dict: "an object", list: "a list", str: "text"}


class BrokenJsonError(InputError):
    pass


def parse_json(text: str, first_line: int = 1, *, keep_spelling: bool = False) -> Any:
    if not text or text.isspace():
        raise BrokenJsonError("it is empty")
    if len(text) > MOST_CELLS and sum(map(text.count, ",[{")) > MOST_CELLS:
        raise InputError(f"its JSON holds more than the limit of {MOST_CELLS:,} values")
    try:
        return json.loads(text, parse_float=spelled if keep_spelling else None)
    except RecursionError:
        raise InputError(f"its JSON nests more than the limit of {MOST_NESTING} deep") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno + first_line - 1}, column {error.colno}"
        raise BrokenJsonError(f"{place} is not valid JSON: {error.msg}") from None
    except ValueError:
        raise InputError("its JSON holds a number with thousands of digits") from None


def parse_json_lines(
    text: str, warnings: list[str], *, keep_spelling: bool = False
) -> dict[int, dict[str, Any]]:
    """The objects of a JSON Lines file, by line number. A torn last line is left out."""
    if text.count("\n") > MOST_ROWS:
        raise InputError(f"it has more than the limit of {MOST_ROWS:,} rows")
    lines = text.split("\n")
    rows = {}
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                rows[number] = expect(
                    parse_json(line, number, keep_spelling=keep_spelling), dict, f"line {number}"
                )
        except BrokenJsonError:
            if number < len(lines):
                raise
            warnings.append(f"its last line, {number}, was cut short and is left out")
    return rows


def expect(value: Any, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        found = "is missing" if value is None else f"is {shorten(json.dumps(value), 40)}"
        raise InputError(f"{what} {found}; it must be {_KIND_NAMES[kind]}")
    return value
