"""The audit log: one JSON line for each thing that was asked, decided or run. Nothing is ever rewritten."""

import getpass
import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from autotune.core.errors import InputError
from autotune.core.secrets import masked
from autotune.store.files import FORMAT_VERSION, StoreError, check_version, sync, writing

Entry = dict[str, Any]

MOST_NAME_CHARACTERS = 64
_LOCK_SECONDS = 30
_BLOCK_BYTES = 1 << 16

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Actor:
    """Who acts, and through what."""

    name: str
    via: Literal["api", "console", "cli", "server"]

    def __post_init__(self) -> None:
        if not (self.name.strip() and len(self.name) <= MOST_NAME_CHARACTERS and self.name.isprintable()):
            raise InputError(f"a name must be 1 to {MOST_NAME_CHARACTERS} printable characters")

    @classmethod
    def at_terminal(cls, name: str | None = None) -> "Actor":
        try:
            return cls(getpass.getuser() if name is None else name, "cli")
        except (KeyError, OSError):
            return cls(f"uid {os.getuid()}", "cli")


SERVER = Actor("autotune", "server")


class AuditLog:
    """The log's file. Any number of processes may read it, and they take turns to append."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def locked(self) -> Iterator[None]:
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                held = FileLock(self.path.with_suffix(".lock")).acquire(_LOCK_SECONDS, poll_interval=0.005)
            except Timeout:
                raise StoreError(f"another process has kept {self.path} locked; try again") from None
        with held:
            self._drop_torn_line()
            yield

    def _drop_torn_line(self) -> None:
        """Cuts off an unfinished last line. Its writer died, and told nobody that it had succeeded."""
        with writing(self.path), self.path.open("a+b") as file:
            if not file.tell():
                sync(self.path.parent)
            elif os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
                file.truncate(file.tell() - len(next(self._lines_backwards())))

    def append(self, entry: Entry) -> None:
        """Call it while `locked`. The entry is on disk, with its secrets masked, when this returns."""
        with writing(self.path), self.path.open("a") as file:
            file.write(json.dumps({"format": FORMAT_VERSION, **masked(entry)}, default=repr) + "\n")
            file.flush()
            os.fsync(file.fileno())

    def read_from(self, offset: int) -> Iterator[tuple[Entry | None, int]]:
        """Each whole line from this byte on (None if it is damaged), with the offset of the next."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            file.seek(offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                offset += len(line)
                yield self._parse(line), offset

    def newest_first(self) -> Iterator[Entry]:
        if self.path.exists():
            lines = self._lines_backwards()
            next(lines)  # Empty, or still being written.
            yield from filter(None, map(self._parse, lines))

    def _lines_backwards(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            position = file.seek(0, os.SEEK_END)
            start = b""
            while position:
                size = min(position, _BLOCK_BYTES)
                position = file.seek(position - size)
                start, *whole = (file.read(size) + start).split(b"\n")
                yield from reversed(whole)
            yield start

    def _parse(self, line: bytes) -> Entry | None:
        if not line.strip():
            return None
        try:
            entry = json.loads(line)
            check_version(entry.pop("format"), self.path)
            return entry
        except (ValueError, KeyError, TypeError, AttributeError):
            log.warning("skipped a damaged line of %s", self.path)
            return None
