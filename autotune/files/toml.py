"""Reads a TOML file, and has the types that its tables are checked against."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from autotune.core.errors import InputError, shorten, unknown_name
from autotune.core.limits import MOST_NESTING, MOST_SPEC_BYTES
from autotune.core.spelling import is_numeral, spelled, told_apart, unspelled
from autotune.core.values import format_value, parse_duration
from autotune.files.text import read_text

_OTHER_BASE = re.compile(r"\b0[xob][\da-fA-F]")


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    return pattern


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_text(value: Any) -> Any:
    if not isinstance(value, int | float):
        return value
    # Fingerprints hold this text, so a number keeps its spelling only where that may matter.
    return format_value(value if is_numeral(str(value)) else unspelled(value))


Duration = Annotated[float, BeforeValidator(parse_duration)]
Pattern = Annotated[str, AfterValidator(_compiles)]
Texts = Annotated[list[str], BeforeValidator(_as_list)]
Patterns = Annotated[list[Pattern], BeforeValidator(_as_list)]
# A number, or an expression over knobs and inputs.
Formula = Annotated[str, BeforeValidator(_as_text)]


class Section(BaseModel):
    """A table that refuses keys that it does not know."""

    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=(), allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                raise unknown_name("key", key, known)
        return data


def read_table(path: Path) -> dict[str, Any]:
    text = read_text(path, MOST_SPEC_BYTES)
    try:
        table = tomllib.loads(text, parse_float=lambda written: spelled(written.replace("_", "")))
    except RecursionError:
        raise InputError(f"it nests more than {MOST_NESTING} deep") from None
    except ValueError as error:
        raise InputError(f"not valid TOML: {error}") from None
    _check_values(table, depth=0)
    if _OTHER_BASE.search(text):
        # Slower than tomllib, but it keeps how integers were written.
        import tomlkit

        _spell_integers(table, tomlkit.parse(text))
    _tell_apart(table)
    return table


def _spell_integers(values: Any, written: Any) -> None:
    for key in values if isinstance(values, dict) else range(len(values)):
        if isinstance(values[key], dict | list):
            _spell_integers(values[key], written[key])
        elif type(values[key]) is int and _OTHER_BASE.match(text := written[key].as_string()):
            values[key] = spelled(text.replace("_", ""))


def _tell_apart(table: dict[str, Any]) -> None:
    for key, value in table.items():
        if isinstance(value, dict):
            _tell_apart(value)
        elif isinstance(value, list):
            table[key] = told_apart(value)


def _check_values(value: Any, depth: int) -> None:
    if depth > MOST_NESTING:
        raise InputError(f"it nests more than {MOST_NESTING} deep")
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_values(item, depth + 1)
    elif not isinstance(value, str | int | float):
        raise InputError(f"{value} reads as a date or time; put it in quotes")
    elif isinstance(value, str) and "\0" in value:
        raise InputError(f"{shorten(value)!r} holds a NUL character, which no command can be given")
