"""JSON that gives values back with their type and spelling: `(4, 16)` is `{"$tuple": [4, 16]}`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, shorten
from autotune.core.spelling import Spelled, spelled
from autotune.core.values import plain

_READERS: dict[str, Callable[[Any], Any]] = {
    "$tuple": tuple,
    "$number": spelled,
    "$dict": dict,
    "$path": Path,
    "$bytes": bytes.fromhex,
}
_NATIVE = frozenset((int, float, str, bool, type(None)))


def tagged(value: Any) -> Any:
    if type(value) in _NATIVE:
        return value
    if isinstance(value, dict):
        if all(isinstance(name, str) and name not in _READERS for name in value):
            return {name: tagged(item) for name, item in value.items()}
        return {"$dict": [[tagged(name), tagged(item)] for name, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [tagged(item) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, Spelled):
        return {"$number": value.text}
    if isinstance(value, Path):
        return {"$path": str(value)}
    return {"$bytes": value.hex()} if isinstance(value, bytes) else plain(value)


def untagged(table: dict[str, Any]) -> Any:
    """The `object_hook` that undoes `tagged`."""
    if len(table) == 1:
        [(tag, content)] = table.items()
        if tag in _READERS:
            return _READERS[tag](content)
    return table


def from_tagged_text(text: str | bytes) -> Any:
    text = text.decode() if isinstance(text, bytes) else text
    # The hook slows parsing, and few texts have a tag.
    return json.loads(text, object_hook=untagged if '{"$' in text else None)


def exported_value(value: Any) -> Any:
    """Gives a value that was parsed from an export the type and spelling that its tags state."""
    try:
        return from_tagged_text(json.dumps(value)) if isinstance(value, dict | list) else value
    except (TypeError, ValueError, RecursionError):
        raise InputError(f"{shorten(str(value))} is no value that autotune wrote") from None
