"""Reads a TOML file, and has the types that its tables are checked against."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from autotune.core.errors import InputError, shorten, unknown_name
from autotune.core.limits import MOST_NESTING, MOST_SPEC_BYTES
from autotune.core.values import format_value, parse_duration


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"not a valid regular expression: {error}") from None
    return pattern


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_text(value: Any) -> Any:
    return format_value(value) if isinstance(value, int | float) else value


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
    try:
        with path.open("rb") as file:
            content = file.read(MOST_SPEC_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    if len(content) > MOST_SPEC_BYTES:
        raise InputError(f"a spec file may have up to {MOST_SPEC_BYTES >> 20} MiB")
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        table = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"it nests more than {MOST_NESTING} deep") from None
    except ValueError as error:
        raise InputError(f"not valid TOML: {error}") from None
    _check_values(table, depth=0)
    return table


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
