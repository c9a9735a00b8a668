"""Reads what a program printed, however much and whatever bytes, in bounded memory."""

import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.run import Status
from autotune.core.trial import TrialFailed
from autotune.core.values import format_seconds

_BLOCK_BYTES = 4 << 20
# A match may span this much text across the edge of a block.
_OVERLAP_CHARACTERS = 1 << 16
_TAIL_BYTES = 4000
_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[()][0-9A-Z])")


def log_path(scratch: str) -> Path:
    """Where a trial's output goes: beside its scratch folder, which is emptied between repeats."""
    return Path(scratch).with_name("output.log")


def answer_path(scratch: str) -> Path:
    """Where a trial's process leaves its Outcome for the keeper."""
    return Path(scratch).with_name("answer")


def as_text(content: bytes) -> str:
    text = content.decode(errors="replace").removeprefix("\ufeff")
    return _ESCAPE_SEQUENCE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def tail(log: Path) -> str:
    try:
        with log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return as_text(file.read(_TAIL_BYTES)).strip()
    except OSError:
        return ""


class _OutOfTime(Exception):
    """Its argument, if it has one, is the pattern that was being matched."""


@contextmanager
def patterns_limited(seconds: float) -> Iterator[None]:
    """Fails the trial if the block takes longer. For the main thread: only a signal can stop a match."""

    def interrupt(*_: object) -> None:
        raise _OutOfTime

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    except _OutOfTime as error:
        what = f"the pattern '{error.args[0]}'" if error.args else "reading the metrics"
        text = (
            f"{what} did not get through the output within {format_seconds(seconds)}. A repeat inside a "
            "repeat, as in (a+)+, can take for ever; simplify it, or raise `timeout`"
        )
        failure = TrialFailed(Status.TIMEOUT, text)
        failure.outcome = replace(failure.outcome, doubts=(Doubt(DoubtKind.ENDLESS_PATTERN, text),))
        raise failure from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def matches(pattern: str, log: Path) -> Iterator[re.Match[str]]:
    """Every match, in order, with `^` and `$` at each line and colour codes removed."""
    try:
        yield from _matches(pattern, log)
    except _OutOfTime:
        raise _OutOfTime(pattern) from None


def _matches(pattern: str, log: Path) -> Iterator[re.Match[str]]:
    compiled = re.compile(pattern, re.MULTILINE)
    text = ""
    position = 0
    with log.open("rb") as file:
        while True:
            block = file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES)
            text += as_text(block)
            is_last = not file.peek(1)
            # Matches that start in the overlap are found with the next block, when they are whole.
            settled = len(text) + 1 if is_last else max(0, len(text) - _OVERLAP_CHARACTERS)
            for match in compiled.finditer(text, position):
                if match.start() >= settled:
                    break
                position = match.end()
                yield match
            if is_last:
                return
            # One character more is kept, for `^` and `\b` to look back at.
            cut = max(0, settled - 1)
            text = text[cut:]
            position = max(position, settled) - cut
