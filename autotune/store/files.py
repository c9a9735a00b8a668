"""Writing files so that a crash leaves the old content or the new, and reading versioned JSON."""

import json
import logging
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from autotune.core.errors import AutotuneError
from autotune.core.values import digest_of, plain
from autotune.store.tagged import from_tagged_text, tagged

FORMAT_VERSION = 1

logger = logging.getLogger(__name__)


class StoreError(AutotuneError):
    """The store cannot be read or written."""


class NewerFormatError(StoreError):
    """A later release wrote this file."""


def check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} has store format {version}; this release reads up to {FORMAT_VERSION}; upgrade autotune"
        )


@lru_cache(maxsize=1024)
def warn_once(message: str) -> None:
    logger.warning("%s", message)


def _jsonable(value: Any) -> Any:
    return repr(value) if plain(value) is value else plain(value)


to_json_text = json.JSONEncoder(separators=(",", ":"), default=_jsonable).encode


def file_name(name: str) -> str:
    """A readable file name that is safe and distinct for any name, also where letter case is ignored."""
    return f"{re.sub(r'[^A-Za-z0-9_]+', '-', name).strip('-')[:40]}-{digest_of(name)[:8]}".lstrip("-")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(
            f"cannot write {path}: {error.strerror or error}. What was stored is safe."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a temporary path, whose content then takes the place of `path` in one step."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            sync(temporary)
            temporary.replace(path)
            sync(path.parent)
        finally:
            temporary.unlink(missing_ok=True)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_document(path: Path, content: Any) -> None:
    with replacing(path) as temporary:
        temporary.write_text(to_json_text({"format": FORMAT_VERSION, "content": tagged(content)}))


def create_document(path: Path, content: Any) -> None:
    """Like `write_document`, but one that another process has written meanwhile is kept."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    write_document(draft, content)
    with writing(path):
        # The link fails if the name is taken, and on file systems that have no hard links.
        with suppress(OSError):
            os.link(draft, path)
        if not path.exists():
            draft.replace(path)
        draft.unlink(missing_ok=True)


def read_document(path: Path) -> Any:
    """What `write_document` wrote, or None when there is no such file."""
    try:
        document = from_tagged_text(path.read_bytes())
        check_version(document["format"], path)
        return document["content"]
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise StoreError(f"cannot read {path}: {error}. Restore or delete that file.") from error
