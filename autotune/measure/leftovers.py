"""Notices a command whose runs are changed by what earlier runs left behind, or that leave work undone."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import replace

from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.run import Status
from autotune.core.trial import Command, Outcome, Trial

# Beyond what a stall or loading the program from disk costs on a busy machine.
_FAR_FACTOR = 3.0
_FAR_SECONDS = 0.05
# Trials that are minutes apart differ more than repeats do.
_FAR_FACTOR_BETWEEN_TRIALS = 5.0
_NOTHING_TO_DO = re.compile(r"^g?make\S*: (.* is up to date|Nothing to be done)|^ninja: no work to do", re.M)
_COMPLAINT = re.compile(
    r"^usage:|(?<=: )(invalid \w+|(unrecognized|unknown) option|(command )?not found$)|segmentation fault"
    r"|^traceback \(most recent call last\)",
    re.IGNORECASE | re.MULTILINE,
)
_ADVICE = "Reset that before each run with --prepare (`prepare` in a spec), unless you mean to time it so"


def _far_slower(seconds: float, than: float, factor: float = _FAR_FACTOR) -> bool:
    return seconds > max(than * factor, than + _FAR_SECONDS)


def _wording(output: str) -> list[str]:
    """Without what differs between like runs: the order of lines, and numbers other than a count of 0."""
    masked = re.sub(
        r"(?<![\w.:])0(?![\w.:])|(\d[\d.:,]*( ?[^\W\d]{1,3}\b)?)", lambda m: "#" if m[1] else "0", output
    )
    return sorted(masked.split("\n"))


def unlike_first_run(trial: Trial, runs: Sequence[Outcome]) -> tuple[str, ...]:
    """A warning, when the first of a trial's runs stands apart from the others."""
    first, *later = runs
    if later:
        typical = statistics.median(run.samples[0] for run in later)
        if _far_slower(first.samples[0], typical):
            return (
                f"a first run was far slower than its repeats: it may leave work done for them. {_ADVICE}",
            )
        if len(later) > 1 and _far_slower(min(run.samples[0] for run in later), first.samples[0]):
            return (f"a first run was far faster than its repeats: it may leave them more to do. {_ADVICE}",)
        printed, *again = (_wording(run.output) for run in runs)
        # One repeat cannot show that the rest of its output is steady.
        differs = printed != again[0] if len(again) > 1 else _size(printed) != _size(again[0])
        if differs and all(lines == again[0] for lines in again):
            return (f"a first run printed other output than its repeats: it may leave work done. {_ADVICE}",)
    if not trial.prepare and all(_NOTHING_TO_DO.match(run.output) for run in runs):
        return (f"the command found its work already done by an earlier run. {_ADVICE}",)
    return ()


def unfinished_work(output: str, *, left_running: bool) -> tuple[Doubt, ...]:
    """Warnings for a run that exited with success, but may not have done its work."""
    found = []
    if left_running:
        text = "a run left processes behind, and their work is not timed; wait for them"
        found.append(Doubt(DoubtKind.PROCESSES_LEFT, text))
    if complaint := _COMPLAINT.search(output):
        text = (
            f"a run exited with success but printed {complaint[0].lower()!r}. A pipeline or a script can "
            "hide a failure; `must_not_print` or `verify` catches it"
        )
        found.append(Doubt(DoubtKind.HIDDEN_FAILURE, text))
    return tuple(found)


def _size(lines: list[str]) -> int:
    return sum(map(bool, lines))


class FirstTimes:
    """For the keeper. A slow command runs once in a trial, so only its next trial shows work left done."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = {}

    def checked(self, trial: Trial, outcome: Outcome) -> Outcome:
        if outcome.status != Status.OK or not isinstance(trial.program, Command):
            return outcome
        seconds = statistics.median(outcome.samples)
        key = repr((trial.folder, trial.program, trial.prepare, trial.knob_values))
        if not _far_slower(self._seconds.setdefault(key, seconds), seconds, _FAR_FACTOR_BETWEEN_TRIALS):
            return outcome
        warning = (
            "a configuration was far faster when it was timed again: "
            f"an earlier run may have left work done for all that followed. {_ADVICE}"
        )
        return replace(outcome, doubts=(*outcome.doubts, Doubt(DoubtKind.WORK_LEFT_DONE, warning)))
