"""Tells whether a run is plainly not the same work as the runs of another configuration.

Output differs for many good reasons, and ruling out the true best is a wrong answer too. So other output
alone never counts: the run must also have ended far sooner, and show nothing of the others' result.
"""

import re
from collections.abc import Collection, Sequence

from autotune.core.behaviour import Behaviour
from autotune.core.errors import shorten
from autotune.core.values import format_seconds

# A run that does not do the job costs little more than the program's start.
_FAR_SOONER = 5.0
_SOONER_WITH_HELP = 1.2
# Times that differ by less than this differ by chance.
_LEAST_SECONDS = 0.02
# No setting of a compressor or a compiler shrinks a file so far.
_FAR_SMALLER = 1000
_NUMBER = re.compile(r"(?<![\w.])[+-]?\d+(?:[.,:]\d+)*(?:[eE][+-]?\d+)?")
_NOT_FINITE = re.compile(r"(?<![\w./-])[+-]?(nan|inf|infinity)(?![\w/-]|\.\w)", re.IGNORECASE)
# A rate is rightly infinite when the clock saw no time pass.
_RATE = re.compile(r"/s|\bper\b|speed|rate", re.IGNORECASE)
# As a synopsis writes its arguments: [-v], --level, a|b and <file>.
_SYNOPSIS = re.compile(r"\[--?\w|^\s+--?[a-z]|[a-z]\|[a-z]| <[a-z]+>", re.IGNORECASE)


def wording(line: str) -> str:
    """The line with `#` for each number."""
    return " ".join(_NUMBER.sub("#", line).split())


def _terms(line: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|#", wording(line).lower())


def _are_counterparts(line: str, other: str) -> bool:
    """Whether two lines report the same thing, perhaps with other values."""
    terms = _terms(line)
    others = _terms(other)
    if not terms or not others or terms == others:
        return terms == others
    if terms[0] == others[0] != "#":
        return True
    shared = set(terms) & set(others)
    return shared != {"#"} and 2 * len(shared) >= max(len(set(terms)), len(set(others)))


def _result_line(lines: Sequence[str]) -> str:
    """The line that most likely holds the result: the last with a number, or else the last."""
    return next((line for line in reversed(lines) if _NUMBER.search(line)), lines[-1])


def prints_like(run: Behaviour, reference: Behaviour) -> bool:
    """Whether the run shows anything of the reference's result. A shared banner is not enough."""
    if not run.lines or not reference.lines:
        return False
    result = _result_line(reference.lines)
    if any(_are_counterparts(line, result) for line in run.lines):
        return True
    wordings = set(map(wording, reference.lines))
    last = run.lines[-1]
    if _NUMBER.search(last) and wording(last) in wordings:
        return True
    if 2 * len(wordings & set(map(wording, run.lines))) > len(wordings):
        return True
    # The same result may be given in another format.
    values = {number for number in re.findall(r"\d+(?:\.\d+)?", result) if len(number) > 1}
    return bool(values) and values <= set(re.findall(r"\d+(?:\.\d+)?", " ".join(run.lines)))


def always_written(references: Sequence[Behaviour]) -> dict[str, int]:
    """The least size of each file that all of them wrote."""
    names = set.intersection(*(set(reference.sizes) for reference in references))
    return {name: min(reference.sizes[name] for reference in references) for name in sorted(names)}


def _is_like_in_size(size: int | None, expected: int) -> bool:
    return size is not None and size * _FAR_SMALLER >= expected


def _looks_like_help(run: Behaviour) -> bool:
    return any(_SYNOPSIS.search(line) for line in run.lines)


def missing_work(run: Behaviour, references: Sequence[Behaviour], whose: str) -> str | None:
    """How the run shows that it left without doing the job; None if it does not. `whose` made the others."""
    usual_seconds = min(reference.seconds for reference in references)
    reference = references[-1]
    written = always_written(references)
    has_result = bool(written or reference.lines)
    shows_help = _looks_like_help(run) and not _looks_like_help(reference)
    factor = _SOONER_WITH_HELP if shows_help and has_result else _FAR_SOONER
    if usual_seconds < max(run.seconds * factor, run.seconds + _LEAST_SECONDS):
        return None
    ended = (
        f"it ended after {format_seconds(run.seconds)}, where {whose} takes {format_seconds(usual_seconds)}"
    )
    printed = f"printed {shorten(run.lines[0], 60)!r}" if run.lines else "printed nothing"
    sizes = run.sizes.values()
    if written and any(_is_like_in_size(size, max(written.values())) for size in sizes):
        return None
    named = [name for name in written if name in run.named and written[name]]
    # Beside a printed result, a file may be only a log or a cache. Beside a mere "done", it is the result.
    prints_result = any(map(_NUMBER.search, reference.lines))
    needs_file = bool(named) or (any(written.values()) and not prints_result)
    if not needs_file and any(prints_like(run, each) for each in references):
        return None
    if written:
        name = named[0] if named else max(written, key=written.__getitem__)
        return f"{ended}, {printed}, and wrote nothing like {name}"
    if reference.lines:
        return f"{ended}, and {printed} and nothing like {shorten(_result_line(reference.lines), 60)!r}"
    return f"{ended}, and {printed}" if shows_help else None


def lost_number(
    run: Behaviour, references: Sequence[Behaviour], knob_values: Collection[str], whose: str
) -> str | None:
    """How the run ends on NaN or infinity where the references print a number; None if it does not."""
    if not any(map(_NOT_FINITE.search, run.lines)):
        return None
    own = _last_of_each_wording(run.lines)
    usual = [_last_of_each_wording(reference.lines) for reference in references]
    for key, line in own.items():
        words = {word.lower() for word in _NOT_FINITE.findall(line)} - set(map(str.lower, knob_values))
        if not words or ("nan" not in words and _RATE.search(line)):
            continue
        if all(key in lines and not _NOT_FINITE.search(lines[key]) for lines in usual):
            return f"it printed {shorten(line, 60)!r}, where {whose} prints {shorten(usual[-1][key], 60)!r}"
    return None


def _last_of_each_wording(lines: Sequence[str]) -> dict[str, str]:
    """The last line of each wording, so that a value which is NaN for only a few steps does not count."""
    return {wording(_NOT_FINITE.sub("0", line)): line for line in lines}
