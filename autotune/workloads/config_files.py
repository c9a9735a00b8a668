"""The [files] of a spec: configuration files, filled in for each trial."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from autotune.core.errors import InputError, shorten
from autotune.core.values import INACTIVE, format_value

# Only known names are filled in. Other braces stay, as nginx and JSON need.
_PLACEHOLDER = re.compile(r"\{([^\W\d]\w*)\}")


def names_in(text: str) -> set[str]:
    return set(_PLACEHOLDER.findall(text))


def one_line(name: str, value: Any) -> str:
    """The value as text. Raises InputError for one with a line break, which could add a setting."""
    text = format_value(value)
    if text.splitlines() not in ([], [text]) or "\0" in text:
        raise InputError(
            f"{name} = {shorten(text)!r} holds a line break, so it cannot go into a file of [files]"
        )
    return text


def check_lines(text: str, conditions: Mapping[str, Any]) -> None:
    """Refuses a line whose knobs have different conditions. `conditions` has each knob's `when`, or None."""
    for line in text.splitlines():
        if len({repr(conditions[name]) for name in names_in(line) & conditions.keys()}) > 1:
            raise InputError(
                f"files: the line {shorten(line.strip())!r} is left out where one of its knobs is inactive, "
                "though another is not; give each a line of its own"
            )


def filled(text: str, values: Mapping[str, Any]) -> str:
    """The file's text with the values filled in. A line that names an inactive knob is left out."""
    if idle := {name for name in names_in(text) if values.get(name) is INACTIVE}:
        text = "".join(line for line in text.splitlines(keepends=True) if not names_in(line) & idle)
    return _PLACEHOLDER.sub(
        lambda match: one_line(match[1], values[match[1]]) if match[1] in values else match[0], text
    )


def filling_command(template: str, text: str, values: Mapping[str, Any], target: str) -> str:
    """Shell text that does what `filled` does, so that the values show however long the file is."""
    names = list(dict.fromkeys(name for name in _PLACEHOLDER.findall(text) if name in values))
    # sed would fill in a placeholder that is part of a value, too.
    if any(names_in(format_value(values[name])) & set(names) for name in names):
        return f"printf %s {shlex.quote(filled(text, values))} > {shlex.quote(target)}"
    edits = []
    for name in names:
        value = re.sub(r"([\\|&])", r"\\\1", one_line(name, values[name]))
        edits += ["-e", f"/{{{name}}}/d" if values[name] is INACTIVE else f"s|{{{name}}}|{value}|g"]
    return f"{shlex.join(['sed', *edits, template] if edits else ['cat', template])} > {shlex.quote(target)}"
