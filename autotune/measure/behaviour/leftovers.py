"""Notices a command whose runs are changed by what earlier runs left behind."""

import re
from collections.abc import Sequence

from autotune.core.behaviour import Behaviour
from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.errors import shorten
from autotune.core.values import format_seconds
from autotune.measure.behaviour.likeness import prints_like

# Beyond what noise does to a run. Cold caches and stalls do as much, so this alone proves nothing.
_FAR_FACTOR = 3.0
_FAR_SECONDS = 0.05
_STALL_SECONDS = 0.25
# About what it takes to start a program and leave.
_IDLE_SECONDS = 0.03
_IDLE_FACTOR = 30.0
# Work that was done before the sweep began shows only where the tool says so.
_NOTHING_TO_DO = re.compile(r"g?make\S*: (.* is up to date|Nothing to be done)|ninja: no work to do")
_CHANGING_FOLDER = re.compile(r"(g?make\S*|ninja): (Entering|Leaving) directory")

COLD_START = Doubt(
    DoubtKind.COLD_START,
    "a first run was far slower than its repeats, as with cold caches, so the times are those of warm runs. "
    "To time it cold, reset the caches with --prepare",
)


def refusal(evidence: str, *, can_be_timed: bool = True) -> Doubt:
    text = (
        f"each run changes the work of the next: {evidence}. "
        "Reset that before each run with --prepare (`prepare` in a spec)"
    )
    if can_be_timed:
        text += ". If you mean to time it so, add --no-verify (`verify = false`)"
    return Doubt(DoubtKind.WORK_LEFT_DONE, text)


def _far_slower(seconds: float, than: float, margin: float = _FAR_SECONDS) -> bool:
    return seconds > max(than * _FAR_FACTOR, than + margin)


def is_cold_start(first: Behaviour, later: Sequence[Behaviour]) -> bool:
    return bool(later) and _far_slower(first.seconds, max(run.seconds for run in later), _STALL_SECONDS)


def work_left_done(first: Behaviour, later: Sequence[Behaviour], *, is_timed: bool) -> Doubt | None:
    """Compares a configuration's first run with its later ones. `is_timed`: the objective is wall time."""
    if not later:
        return None
    slowest = max(run.seconds for run in later)
    times = (
        f"a first run took {format_seconds(first.seconds)} and the next {format_seconds(later[0].seconds)}"
    )
    is_faster = _far_slower(first.seconds, slowest)
    prints_otherwise = all(_prints_otherwise(run, first) for run in later)
    written_once = first.files.difference(*(run.files for run in later))
    # Runs that go on writing may only name their files anew.
    if written_once and all(len(run.files) < len(first.files) for run in later):
        name = max(sorted(written_once), key=first.sizes.__getitem__)
        still_writes = any(run.files for run in later)
        if (is_faster or prints_otherwise) and (not still_writes or _are_idle(first, later)):
            return refusal(f"{times}, and only the first wrote {name}")
    if is_faster and prints_otherwise and later[0].lines:
        return refusal(f"{times}, which printed {shorten(later[0].lines[-1], 60)!r}")
    if is_timed and len(later) > 1 and _are_idle(first, later):
        return refusal(times)
    if is_timed and _keeps_growing(first, later):
        return refusal(f"{times}, while they wrote more and more")
    return None


def _prints_otherwise(run: Behaviour, first: Behaviour) -> bool:
    """Whether its output lacks the first run's result, or counts 0 of what the first one did."""
    if not first.lines:
        return bool(run.lines)
    zero = re.compile(r"(?<![\w.:])0(?![\w.:])")
    counts_nothing = any(map(zero.search, run.lines)) and not any(map(zero.search, first.lines))
    return counts_nothing or not prints_like(run, first)


def _are_idle(first: Behaviour, later: Sequence[Behaviour]) -> bool:
    slowest = max(run.seconds for run in later)
    return slowest < _IDLE_SECONDS and first.seconds > max(_STALL_SECONDS, slowest * _IDLE_FACTOR)


def _keeps_growing(first: Behaviour, later: Sequence[Behaviour]) -> bool:
    seconds = [run.seconds for run in later]
    sizes = [sum(run.sizes.values()) for run in (first, *later)]
    grow = seconds == sorted(seconds) and sizes == sorted(set(sizes))
    return len(later) > 1 and grow and _far_slower(seconds[-1], first.seconds, _STALL_SECONDS)


def nothing_to_do(run: Behaviour) -> Doubt | None:
    """Refuses a run in which make or ninja says only that its work is done."""
    lines = [line for line in run.lines if not _CHANGING_FOLDER.match(line)]
    if lines and all(map(_NOTHING_TO_DO.match, lines)) and not run.files and run.seconds < 1:
        return refusal(f"it printed {shorten(lines[0], 60)!r}")
    return None
