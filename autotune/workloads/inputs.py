"""Checks a value given for an input against its declaration."""

import os
import re
from collections.abc import Callable, Collection
from typing import Any

from autotune.core.errors import InputError, shorten
from autotune.core.input_rows import NumberCell
from autotune.core.spelling import parse_number
from autotune.core.values import format_value, is_number, parse_value, plain
from autotune.space.knobs import Choice
from autotune.workloads.schema import Input

_WITH_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+")


def checked_input(
    declared: Input, value: Any, *, trusted: bool, recorded: Callable[[], Collection[Any]] = tuple
) -> Any:
    """Gives the value as the job takes it. `recorded` gives further texts that need no trust."""
    value = plain(value)
    default = declared.default
    if isinstance(value, NumberCell):
        value = _number_in(value) if _takes_numbers(declared) else str(value)
    if declared.choices is not None:
        return Choice((*declared.choices, *([] if default is None else [default]))).coerce(value)
    if default is None and not declared.path:
        value = parse_value(value) if isinstance(value, str) else value
        if is_number(value):
            return _checked_number(declared, value)
    if isinstance(default, bool):
        return Choice((False, True)).coerce(value)
    if is_number(default):
        return _checked_number(declared, value)
    if isinstance(default, str | None):
        if not isinstance(value, str | int | float) or "\0" in str(value):
            raise InputError(f"it must be text, not {shorten(repr(value))}")
        value = format_value(value)
    # Free text ends up in a command, where it could name any file or option.
    if not trusted and value not in (default, *declared.examples):
        return _recorded_text(declared, value, recorded())
    if declared.path and trusted and value and os.path.exists(os.path.expanduser(value)):  # noqa: PTH110
        return os.path.abspath(os.path.expanduser(value))
    return value


def _recorded_text(declared: Input, value: Any, recorded: Collection[Any]) -> Any:
    if value in recorded:
        return value
    # A path is recorded whole, and people type its end. No file is looked at.
    ending = "/" + str(value).removeprefix("./")
    paths = {path for path in recorded if declared.path and str(path).endswith(ending)}
    if len(paths) > 1:
        raise InputError(f"it may mean any of {shorten(', '.join(sorted(paths)), 300)}; give the whole path")
    if not paths:
        raise InputError(
            "text is accepted here only if the spec lists it under the input's `choices` or `examples`. "
            "Sweep any other from the command line; its results can then be read here"
        )
    return paths.pop()


def _takes_numbers(declared: Input) -> bool:
    known = declared.choices or [declared.default, declared.low, declared.high]
    return any(map(is_number, known))


def _number_in(cell: NumberCell) -> float:
    if cell.number is None:
        raise InputError(f"{str(cell)!r} is ambiguous; write it without a separator of thousands")
    return cell.number


def _checked_number(declared: Input, value: Any) -> float:
    if isinstance(value, str) and _WITH_THOUSANDS.fullmatch(value):
        # `128,256` may be meant as two values, but no second value is written as in `200,000`.
        if ",0" not in value:
            raise InputError(f"{value!r} may be one number or several; give one, without commas")
        value = value.replace(",", "")
    if isinstance(value, str) and (number := parse_number(value)) is not None:
        value = number
    if not is_number(value) or not abs(value) < 1e300:
        raise InputError(f"it must be a number, like {declared.default}, not {shorten(repr(value))}")
    # An integer keeps its spelling. `64.0` and `1e6` are written out, since a program would misread them.
    if isinstance(declared.default, int) and not isinstance(value, int):
        if value != int(value):
            raise InputError(f"it must be a whole number, like {declared.default}, not {value}")
        value = declared.default if value == declared.default else int(value)
    if declared.low is not None and value < declared.low:
        raise InputError(f"it must be at least {declared.low:.15g}, not {value}")
    if declared.high is not None and value > declared.high:
        raise InputError(f"it must be at most {declared.high:.15g}, not {value}")
    return value
