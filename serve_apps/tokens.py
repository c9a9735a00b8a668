"""Named tokens, from a TOML file of `name = "token"` lines."""

import base64
import hashlib
import logging
import re
import time
import tomllib
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.limits import MOST_SPEC_BYTES
from autotune.facility.audit import Actor
from autotune.files.text import read_text

_TOKEN = re.compile(r"[!-~]{16,512}")
_REREAD_SECONDS = 1.0

log = logging.getLogger(__name__)


def _digest(token: str) -> bytes:
    # Looking up a digest takes a time that tells nothing about the token.
    return hashlib.sha256(token.encode()).digest()


def read_tokens(path: Path) -> dict[bytes, str]:
    """Names, by their token's digest."""
    text = read_text(path, MOST_SPEC_BYTES)
    try:
        table = tomllib.loads(text)
    except ValueError as error:
        raise InputError(f'{path}: write each line as name = "token" ({error})') from None
    names: dict[bytes, str] = {}
    for name, token in table.items():
        if isinstance(token, dict):
            raise InputError(f'{path}: write each line as name = "token", and quote a name that has a dot')
        if not isinstance(token, str) or not _TOKEN.fullmatch(token):
            raise InputError(
                f"{path}: the token of {name!r} must be 16 to 512 ASCII characters, without spaces"
            )
        if names.setdefault(_digest(token), Actor(name, "api").name) != name:
            raise InputError(f"{path}: {names[_digest(token)]!r} and {name!r} have the same token")
    if not names:
        raise InputError(f'{path} has no tokens; write each line as name = "token"')
    return names


class Tokens:
    """Follows the file, so that a token is added or revoked without a restart."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._names = read_tokens(path)
        self._read_at = time.monotonic()

    def name_for(self, authorization: str) -> str | None:
        """Programs send `Bearer TOKEN`; browsers send the token as the password of Basic authentication."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() == "basic":
            try:
                token = base64.b64decode(token).decode().partition(":")[2]
            except ValueError:
                return None
        elif scheme.lower() != "bearer":
            return None
        return self._current().get(_digest(token.strip()))

    def _current(self) -> dict[bytes, str]:
        if time.monotonic() - self._read_at > _REREAD_SECONDS:
            try:
                self._names = read_tokens(self._path)
            except InputError as error:
                if self._names:
                    log.warning("refusing every token: %s", error)
                self._names = {}
            self._read_at = time.monotonic()
        return self._names
