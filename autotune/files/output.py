"""Writes the files that users ask for: tables, exports, reports, plots and baselines.

A slip of the hand must not cost a user a file. So an existing file is replaced only if it is empty or of the
kind that is being written, and what the user set up around it stays: links, mode and owner.
"""

import fcntl
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from autotune.core.errors import AutotuneError, InputError

_OPENING_BYTES = 4096


@dataclass(frozen=True)
class FileKind:
    """A kind of file that autotune writes, and how to tell it from a file of the user's."""

    # With its article, as in "a table".
    name: str
    recognises: Callable[[Path], bool]

    @classmethod
    def opening_with(cls, name: str, pattern: str) -> "FileKind":
        """The kind whose files begin with a match of this regular expression."""

        def recognises(path: Path) -> bool:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return re.match(pattern, file.read(_OPENING_BYTES)) is not None

        return cls(name, recognises)


def check_output(path: Path, kind: FileKind) -> None:
    """Refuses a path that `output_file` would refuse. Call it before work that takes long."""
    with _explaining_failure(path):
        if not path.exists():
            return
        if not path.is_file():
            raise InputError(f"{path} is not an ordinary file; name a file to write")
        if path.stat().st_size and not kind.recognises(path):
            raise InputError(
                f"{path} is not {kind.name} that autotune wrote; choose another name, or delete it"
            )
        if not os.access(path, os.W_OK):
            raise InputError(f"{path} is read-only; choose another name, or make it writable")


@contextmanager
def output_file(path: Path, kind: FileKind) -> Iterator[Path]:
    """Gives an empty draft to write to, which becomes the file at `path` if the block ends without an error.

    Other writers to that folder wait until then, so the block may read the old file and add to it.
    Blocks must not be nested.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    check_output(path, kind)
    with _explaining_failure(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(target.parent):
            # Again, since another writer may have come first.
            check_output(path, kind)
            try:
                # The new content of a private file is private from the start.
                draft.touch(mode=0o600 if target.exists() else 0o666, exist_ok=False)
                yield draft
                _put_in_place(draft, target)
            finally:
                draft.unlink(missing_ok=True)


def write_output(path: Path, kind: FileKind, text: str) -> None:
    """Writes the text as UTF-8, by the rules of `output_file`."""
    with output_file(path, kind) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")


def _put_in_place(draft: Path, target: Path) -> None:
    """Renames the draft, so that a crash leaves the old file or the new, unless that would lose something."""
    if target.exists():
        old = target.stat()
        with suppress(OSError):
            os.chown(draft, old.st_uid, old.st_gid)
        new = draft.stat()
        if old.st_nlink > 1 or (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
            shutil.copyfile(draft, target)
            return
        # This takes access control lists along with the mode, but also the old time, which `make` reads.
        shutil.copystat(target, draft)
        os.utime(draft)
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    draft.replace(target)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Locks the folder itself, since a lock file would be left among the user's files."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems have no such locks. A file is still replaced in one step there.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        # A child that was forked meanwhile would otherwise keep the lock.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


@contextmanager
def _explaining_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AutotuneError(f"cannot write {path}: {error.strerror or error}") from error
