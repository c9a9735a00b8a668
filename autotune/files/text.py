"""Reads text files as people save them: packed or not, in the usual encodings, with any line ends."""

import gzip
import logging
import os
import re
import stat
import zlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.limits import MOST_FILE_BYTES, MOST_UNPACKED_BYTES

logger = logging.getLogger(__name__)

_GZIP_MARK = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 20
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    b"\xfd7zXZ": "packed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "packed with zstd; unpack it, or use gzip",
    b"BZh91AY": "packed with bzip2; unpack it, or use gzip",
}
# A table has too few words to tell these from Windows-1252, which is far more common: `año` came as `ańo`.
_LIKE_WINDOWS_1252 = ("cp1250", "cp1257", "big5", "cp874", "tis-620")


class CutShortError(InputError):
    """A gzip file ends early. `text` is what could be unpacked."""

    text = ""


def read_text(path: str | os.PathLike[str], most_bytes: int | None = None) -> str:
    """The file's text, with `\\n` line ends and no byte-order mark. `most_bytes` lowers the size limits."""
    path = Path(path)
    start = read_start(path, len(_GZIP_MARK), most_bytes)
    try:
        if start == _GZIP_MARK:
            return _unpack(path, most_bytes or MOST_UNPACKED_BYTES)
        return _decode(path.read_bytes(), path)
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_start(path: Path, count: int, most_bytes: int | None = None) -> bytes:
    """The first bytes of a file, once it is known to be an ordinary one within the size limit."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
            raise InputError(f"{path} is {kind}; name a file")
        check_size(path, status.st_size, most_bytes or MOST_FILE_BYTES, "is")
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def check_size(path: Path, size: int, most_bytes: int, verb: str = "unpacks to") -> None:
    if size > most_bytes:
        raise InputError(f"{path} {verb} more than the limit of {most_bytes / 2**20:,.4g} MiB")


def _unpacked_chunks(path: Path) -> Iterator[bytes]:
    with gzip.open(path) as file:
        yield from iter(lambda: file.read1(_CHUNK_BYTES), b"")


def _unpack(path: Path, most_bytes: int) -> str:
    size = 0
    content = bytearray()
    try:
        # Measured before it is kept, so that a small file cannot fill the memory on its way to a refusal.
        for chunk in _unpacked_chunks(path):
            size += len(chunk)
            check_size(path, size, most_bytes)
    except EOFError:
        pass
    try:
        for chunk in _unpacked_chunks(path):
            content += chunk
    except EOFError:
        error = CutShortError(f"{path} is a gzip file that was cut short; copy it again")
        error.text = content.decode("utf-8-sig", errors="replace")
        raise error from None
    return _decode(content, path)


def _decode(content: bytes | bytearray, path: Path) -> str:
    for mark, advice in _OTHER_FORMATS.items():
        if content.startswith(mark):
            raise InputError(f"{path} is {advice}")
    encoding = _encoding_of(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not a text file; if it is, save it as UTF-8") from None
    if not encoding.lower().startswith("utf"):
        _note_code_page(path, encoding, _first_foreign_word(text))
    # A crash can leave zero bytes at the end, and old Windows tools end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").rstrip("\0\x1a")
    if "\0" in text[:4096]:
        raise InputError(f"{path} is not a text file; if it is, save it as UTF-8")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _first_foreign_word(text: str) -> str:
    found = re.search(r"[^\x00-\x7f]", text)
    if found is None:
        return ""
    around = text[max(0, found.start() - 20) : found.end() + 20]
    return next(word for word in re.split(r"[\x00-/:-@|]", around) if not word.isascii())


# Cached, since a command may read one file several times.
@lru_cache(maxsize=64)
def _note_code_page(path: Path, encoding: str, word: str) -> None:
    """Shows a word as it was read. A few letters fit several code pages, so only the user can check it."""
    logger.warning(
        "%s is not UTF-8, and its letters fit several code pages. It is read as %s, which gives %r; "
        "if that is wrong, save it as UTF-8",
        path,
        encoding,
        word,
    )


def _encoding_of(content: bytes | bytearray) -> str:
    # Nearly every command reads a spec in plain ASCII, and the library takes over 0.1 s to load.
    if content.isascii() and 0 not in content:
        return "utf-8"
    import chardet

    found = chardet.detect(
        content,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=_LIKE_WINDOWS_1252,
        prefer_superset=True,
        max_bytes=len(content),
    )
    return found["encoding"] or "utf-8"
