"""Command templates: split into arguments first, filled in after, so that a value stays one argument."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from autotune.core.errors import InputError, shorten, unknown_name
from autotune.core.values import INACTIVE, format_value
from autotune.workloads import inactive
from autotune.workloads.shell_syntax import script_index
from autotune.workloads.shell_values import with_values

# Other braces, as in JSON or awk, are plain text.
_PLACEHOLDER = re.compile(r"\{\{(?P<escaped>\*?[^\W\d]\w*)\}\}|\{(?P<spread>\*?)(?P<name>[^\W\d]\w*)\}")
_SHELL_SYNTAX = {"|", "||", "&&", ">", ">>", "<", "2>", "2>&1"}
# Placeholders whose values are known only on the node that runs the trial.
PLACE_NAMES = ("build_dir", "trial_dir", "work_dir", "python", "port", "nodes", "hosts", "hostfile", "head")

Template = str | Sequence[str]


class Flags(int):
    """Arguments that a placeholder spreads. To an expression, it is how many of them are on."""

    text: str

    @classmethod
    def of(cls, count: int, text: str) -> "Flags":
        flags = cls(count)
        flags.text = text
        return flags

    def __str__(self) -> str:
        return self.text


def flag_text(flag: str, on: bool) -> str:
    """`-f[no-]inline` is `-finline` or `-fno-inline`; a flag without such a part is there or not."""
    if "[no-]" in flag:
        return flag.replace("[no-]", "" if on else "no-")
    return flag if on else ""


def inactive_in(template: Template, values: Mapping[str, Any]) -> set[str]:
    return {name for name in names_in(template) if values.get(name) is INACTIVE}


def _is_shell_variable(match: re.Match[str], known: Collection[str]) -> bool:
    return match.string[: match.start()].endswith("$") and match["name"] not in known


def names_in(template: Template) -> set[str]:
    return {match["name"] for match in _PLACEHOLDER.finditer(as_text(template)) if match["name"]}


def as_plain_text(text: str, but: Collection[str] = ()) -> str:
    """A template that gives this very text, braces and all, except for the placeholders named."""
    return re.sub(r"\{\*?[^\W\d]\w*\}", lambda m: m[0] if m[0][1:-1] in but else f"{{{m[0]}}}", text)


def check_names(template: Template, known: Collection[str]) -> None:
    for text in [template] if isinstance(template, str) else template:
        for match in _PLACEHOLDER.finditer(text):
            if match["name"] and match["name"] not in known and not _is_shell_variable(match, known):
                cause = unknown_name("placeholder", match["name"], known)
                raise InputError(f"{cause}. For literal braces write {{{{{match['name']}}}}}")


def split(template: Template) -> list[str]:
    try:
        return shlex.split(template.replace("\\\n", " ")) if isinstance(template, str) else list(template)
    except ValueError as error:
        raise InputError(
            f"cannot split {shorten(str(template))!r} into arguments: {str(error).lower()}"
        ) from None


def check_needs_no_shell(template: Template) -> None:
    words = split(template)
    if not words:
        raise InputError("the command is empty")
    if isinstance(template, str):
        unquoted = re.sub(r"""'[^']*'|"[^"]*"|\\.""", "_", template).split()
        if syntax := [word for word in unquoted if word in _SHELL_SYNTAX]:
            raise InputError(f"{syntax[0]!r} is shell syntax; add `shell = true`, or quote it")
    if re.match(r"[A-Za-z_]\w*=", words[0]):
        raise InputError(
            f"{words[0]!r} sets a variable; move it to [env] (or --env), or run `env {words[0]} ...`"
        )


def check_can_be_joined(template: Template) -> None:
    """Refuses `["sh", "-c", "a b"]` for a shell text: joined by spaces, it would quietly run only `a`."""
    words = [] if isinstance(template, str) else list(template)
    index = script_index(words)
    if index is not None and len(split(words[index])) > 1:
        raise InputError(
            f"`shell = true` (--shell) joins the words into one text, and so would split "
            f"{shorten(words[index])!r}. Give only that text, or leave `shell` out"
        )


def fill(text: str, values: Mapping[str, Any]) -> str:
    return _PLACEHOLDER.sub(lambda match: _replacement(match, values), text)


def filled_env(env: Mapping[str, str], values: Mapping[str, Any]) -> dict[str, str]:
    """Fills in [env]. A variable that holds nothing but inactive knobs is not set."""
    filled = {}
    for name, text in env.items():
        idle = inactive_in(text, values)
        left = inactive.from_text(text, idle, "").strip() if idle else text
        if left or not idle:
            filled[name] = fill(left, values)
    return filled


def _replacement(match: re.Match[str], values: Mapping[str, Any]) -> str:
    if match["escaped"]:
        return "{" + match["escaped"] + "}"
    if values.get(match["name"]) is INACTIVE:
        return ""
    return format_value(values[match["name"]]) if match["name"] in values else match[0]


def _spread(value: Any) -> list[str]:
    return (
        [format_value(item) for item in value]
        if isinstance(value, list | tuple)
        else split(format_value(value))
    )


def script_in(words: list[str]) -> int | None:
    """Which word is the text of `sh -c TEXT`. A value that is the whole text is meant to be run as it is."""
    index = script_index(words)
    return None if index is None or _PLACEHOLDER.fullmatch(words[index]) else index


def to_argv(template: Template, values: Mapping[str, Any]) -> list[str]:
    argv = []
    words = inactive.from_words(split(template), inactive_in(template, values))
    script = script_in(words)
    for index, word in enumerate(words):
        whole = _PLACEHOLDER.fullmatch(word)
        if index == script:
            argv.append(to_script(word, values))
        elif whole and (whole["spread"] or isinstance(values.get(whole["name"]), Flags)):
            argv.extend(_spread(values[whole["name"]]))
        else:
            argv.append(fill(word, values))
    return argv


def as_text(template: Template) -> str:
    return template if isinstance(template, str) else " ".join(template)


def without_inactive(text: str, values: Mapping[str, Any]) -> str:
    idle = inactive_in(text, values)
    return inactive.from_text(text, idle) if idle else text


def to_script(template: Template, values: Mapping[str, Any]) -> str:
    """Shell text in which every value arrives as it is, wherever its placeholder stands."""

    def words_of(match: re.Match[str]) -> list[str] | str:
        value = values.get(match["name"], INACTIVE)
        if value is INACTIVE:
            return _replacement(match, values)
        return _spread(value) if match["spread"] or isinstance(value, Flags) else [format_value(value)]

    return with_values(without_inactive(as_text(template), values), _PLACEHOLDER, words_of)
