"""Errors that users see as one message, without a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import PurePath

_MOST_NAMES_LISTED = 12


class AutotuneError(Exception):
    """The work could not be done, or gave no valid result."""

    exit_status = 1


class InputError(AutotuneError, ValueError):
    """Something that the user wrote is wrong."""

    exit_status = 2


def unknown_name(kind: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, pointing at the nearest that is."""
    names = [str(item) for item in known]
    written = shorten(str(name))
    if not names:
        return InputError(f"unknown {kind} {written!r}; there are none")
    nearest = max(names, key=lambda n: difflib.SequenceMatcher(None, written.lower(), n.lower()).ratio())
    listed = ", ".join(names[:_MOST_NAMES_LISTED]) + (", ..." if len(names) > _MOST_NAMES_LISTED else "")
    return InputError(f"unknown {kind} {written!r}; did you mean {nearest!r}? (known: {listed})")


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Puts the file or key that was being read in front of an error, unless that names the file already."""
    try:
        yield
    except InputError as error:
        if isinstance(place, PurePath) and str(error).startswith((f"{place} ", f"cannot read {place}:")):
            raise
        raise InputError(f"{place}: {error}") from None
    except MemoryError:
        raise InputError(f"{place} does not fit in memory; split it") from None


def shorten(text: str, most: int = 120) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."
