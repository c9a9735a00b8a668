"""Finds passwords and tokens, and masks them in whatever is stored, shown or served.

A secret is known by its source or by its place. The sources are those variables of the environment and of a
spec's `[env]` whose names say so. The places are URLs, `Authorization` headers and options like `--password`.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

from autotune.core.errors import InputError
from autotune.core.run import Run

T = TypeVar("T")

_MASK = "[secret]"
_ANY_MASK = re.compile(r"\[secret(?::(\w+))?\]")
_SECRET_NAME = re.compile(
    r"(.*_)?(secret(_key_base)?|credentials?|auth|authorization|cookie|pass|pat|pw)|.*_(key|pwd)|"
    r".*(token|secret|passw(or)?d|passphrase|apikey)(_\d+)?",
    re.IGNORECASE,
)
# What stands for a secret, or says where one is: a placeholder, a variable, a mask or a path.
_REFERENCE = re.compile(r"\$\{?\w+(:\?)?\}?|.*\{\w+\}.*|.*\[secret[:\]].*|[~.]?/([a-z\d_./-]*|.*\.\w+)")
_FEWEST_CHARACTERS = 4
_LONGEST_WORD = 15

_VALUE = r"""[^\s"'&;,<>()]+"""
_OPTION = (
    r"(?:passw(?:or)?d|passphrase|secret|(?:api|access|secret)[_-]?key|(?:access|auth|api|hf)[_-]?token)"
)
# In each, the group is the secret. Each starts with fixed text, so that a search takes linear time.
_PLACES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # To the last `@`, since people leave one in a password unescaped.
        r"""://[^\s/:@"']{0,256}:([^\s/"']{1,512})@""",
        # A token in the place of the user.
        r"://([\w.~-]{20,512})@",
        rf"[?&](?:[\w-]{{0,32}}(?:token|secret|password|signature|[_-]key)|key|apikey|sig|pwd)=({_VALUE})",
        rf"""(?:authorization|x-api-key)["']?: ?["']?(?:(?:bearer|basic|token) )?({_VALUE})""",
        rf"""{_OPTION}=["']?({_VALUE})""",
        rf"""--(?:[a-z]{{1,16}}-)?{_OPTION} ["']?(?!-)({_VALUE})""",
        # A model's `token` is a word, and a key is long.
        r"""token[= ]["']?((?=[a-z_-]{0,64}\d)[\w.~+/=-]{16,})""",
    )
]
_PLACE_MARK = re.compile(r"://|[?&]|authorization|key|pass|secret|token", re.IGNORECASE)
_SECRET_OPTION = re.compile(rf"--([a-z]+-)?{_OPTION}")

# The variables of every `[env]` that this process has seen.
_declared: set[tuple[str, str]] = set()


def is_secret(name: str, value: str) -> bool:
    """Whether this variable is a secret as a whole."""
    if not _SECRET_NAME.fullmatch(name) or _REFERENCE.fullmatch(value) or len(value) < _FEWEST_CHARACTERS:
        return False
    # Such names are also given to settings, as in `SORT_KEY=name` and `USE_AUTH=true`.
    is_surely_named = re.search(r"pass[wp]|secret|api_?key|db_pass", name, re.IGNORECASE)
    return value.lower() not in ("true", "false", "none") and bool(is_surely_named or not _is_plain(value))


def holds_secret(name: str, value: str) -> bool:
    """Whether a secret is in this variable, or was before it was stored."""
    return bool(_secrets_in(name, value) or _ANY_MASK.search(value))


def _is_plain(value: str) -> bool:
    """Whether it could as well be a knob's value, a name or a result, such as `postgres` or `1234`."""
    return len(value) <= _LONGEST_WORD and re.fullmatch(r"[a-z_-]+|[A-Z_]+|[\d.]+|.{0,5}", value) is not None


def remember_secrets(variables: Mapping[str, str]) -> None:
    """From now on, the secrets among these variables are masked like those of the environment."""
    _declared.update((name, str(value)) for name, value in variables.items() if _secrets_in(name, str(value)))


@lru_cache(maxsize=1024)
def _secrets_in(name: str, value: str) -> tuple[tuple[str, str], ...]:
    """Gives each secret in a variable, with its mask."""
    if is_secret(name, value):
        return ((value, f"[secret:{name}]"),)
    found = (match[1] for place in _PLACES for match in place.finditer(value))
    return tuple(
        (secret, _MASK)
        for secret in found
        if len(secret) >= _FEWEST_CHARACTERS and not _REFERENCE.fullmatch(secret)
    )


class Masker:
    """Masks the secrets that were known when it was made."""

    def __init__(self) -> None:
        variables = sorted({*os.environ.items(), *_declared})
        masks = dict(pair for name, value in variables for pair in _secrets_in(name, value))
        # The longest first, since one secret may hold another.
        self._masks = sorted(masks.items(), key=lambda pair: -len(pair[0]))

    def text(self, text: str, *, from_program: bool = False) -> str:
        """Masks a text. A password that is a plain word is masked anywhere only if it is `from_program`.

        Otherwise `PGPASSWORD=postgres` would hide a workload or a knob's value of that name.
        """
        for secret, mask in self._masks:
            if secret not in text:
                continue
            if not _is_plain(secret):
                text = text.replace(secret, mask)
            elif from_program:
                text = re.sub(rf"(?<![\w\[]){re.escape(secret)}(?![\w\]])", mask, text)
        if _PLACE_MARK.search(text):
            for place in _PLACES:
                text = place.sub(_masked_place, text)
        return text

    def record(self, value: Any) -> Any:
        if isinstance(value, str):
            masked_text = self.text(value)
            return value if masked_text == value else masked_text
        if isinstance(value, dict):
            return {name: self._entry(name, item) for name, item in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(self._word, [None, *value], value))
        return self.run(value) if isinstance(value, Run) else value

    def _entry(self, key: Any, value: Any) -> Any:
        if key == "env" and isinstance(value, dict):
            value = {
                name: f"[secret:{name}]" if is_secret(str(name), str(text)) else text
                for name, text in value.items()
            }
        return self.record(value)

    def _word(self, before: Any, value: Any) -> Any:
        """Masks an item of a list, which may be a command's argument."""
        value = self.record(value)
        follows_option = (
            isinstance(before, str) and isinstance(value, str) and _SECRET_OPTION.fullmatch(before)
        )
        return (
            _MASK
            if follows_option and not re.match("-", value) and not _REFERENCE.fullmatch(value)
            else value
        )

    def run(self, run: Run) -> Run:
        """Masks what the run's program printed. Its job and its configuration are what identify it."""
        if not (run.reason or run.output or run.doubts):
            return run
        reason = self.text(run.reason, from_program=True)
        output = self.text(run.output, from_program=True)
        doubts = tuple(replace(doubt, text=self.text(doubt.text, from_program=True)) for doubt in run.doubts)
        if (reason, output, doubts) == (run.reason, run.output, run.doubts):
            return run
        return replace(run, reason=reason, output=output, doubts=doubts)


def _masked_place(match: re.Match[str]) -> str:
    if _REFERENCE.fullmatch(match[1]) or match[1].lower() in ("bearer", "basic", "token"):
        return match[0]
    start = match.start(1) - match.start()
    return match[0][:start] + _MASK + match[0][start + len(match[1]) :]


def masked(value: T) -> T:
    """Masks the secrets in a text, a run, or dictionaries and lists of those."""
    return Masker().record(value)


class SecretInput(str):
    """An input that holds a secret. It is stored and shown masked, and only its program gets it as given."""

    given: str


def masked_input(value: Any) -> Any:
    if isinstance(value, SecretInput):
        return value
    given = revealed(value)
    if not isinstance(given, str) or masked(given) == given:
        return given
    hidden = SecretInput(masked(given))
    hidden.given = given
    return hidden


def inputs_to_run(inputs: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value.given if isinstance(value, SecretInput) else value for name, value in inputs.items()}
    check_revealed(given)
    return given


def revealed(value: Any) -> Any:
    """Puts back into a stored record those of its secrets that the environment holds."""
    if isinstance(value, dict):
        return {name: revealed(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(revealed, value))
    if isinstance(value, str) and _ANY_MASK.search(value):
        for name, given in os.environ.items():
            if is_secret(name, given):
                value = value.replace(f"[secret:{name}]", given)
            elif _secrets_in(name, given) and masked(given) != given:
                value = value.replace(masked(given), given)
    return value


def check_revealed(record: Any) -> None:
    """Refuses to run what came from the store without its secrets."""
    if mask := _ANY_MASK.search(repr(record)):
        remedy = f"set ${mask[1]}" if mask[1] else "give it again, or have the job read it from a variable"
        raise InputError(f"this job needs a secret, which was not stored; {remedy}")
