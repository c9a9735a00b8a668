"""Follows a job's [progress] in its output while it runs."""

import contextlib
import re
import time
from dataclasses import replace
from pathlib import Path

from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.pace import Pace
from autotune.core.run import Status
from autotune.core.trial import Outcome, TrialFailed
from autotune.core.units import unit_named
from autotune.core.values import format_seconds
from autotune.measure import logs
from autotune.measure.metrics import quantity_in

WAIT_SECONDS = 0.1
# Stopping a run sooner saves too little to be worth a bound in place of its result.
_LEAST_SECONDS = 1.0
_MOST_BYTES_AT_ONCE = 1 << 20
# They travel with every later trial.
_MOST_VALUES = 20_000


class ProgressReader:
    """Reads a run's progress from its log. Make it when the run starts. Without a `regex` it does nothing."""

    def __init__(self, regex: str | None, pace: Pace | None, log: Path) -> None:
        self._pattern = re.compile(regex, re.MULTILINE) if regex else None
        self._pace = pace
        self._log = log
        self._began = time.monotonic()
        self._position = 0
        self._values: list[float] = []

    def _read(self) -> bool:
        """Reads the new whole lines, and says if there were any. A carriage return ends a line too."""
        if self._pattern is None or len(self._values) >= _MOST_VALUES:
            return False
        with self._log.open("rb") as file:
            file.seek(self._position)
            block = file.read(_MOST_BYTES_AT_ONCE)
        if (end := max(block.rfind(b"\n"), block.rfind(b"\r")) + 1) or len(block) < _MOST_BYTES_AT_ONCE:
            block = block[:end]
        self._position += len(block)
        for match in self._pattern.finditer(logs.as_text(block)):
            # A bar shows `?` or `nan` before its first step.
            with contextlib.suppress(ValueError):
                number, printed = quantity_in(match)
                self._values.append(number * (unit.size if (unit := unit_named(printed)) else 1))
        return bool(block)

    def failure(self) -> TrialFailed | None:
        """The run as pruned, once it cannot win."""
        pace = self._pace
        seconds = time.monotonic() - self._began
        if pace is None or seconds < _LEAST_SECONDS or not self._read():
            return None
        if (behind := pace.hopelessly_behind(self._values, seconds)) is None:
            return None
        reason = f"cut short after {format_seconds(seconds)}: its {pace.metric} was {behind:.3g} times worse"
        failure = TrialFailed(Status.PRUNED, f"{reason} than the best so far", logs.tail(self._log))
        failure.outcome = replace(failure.outcome, metrics=pace.bound(behind))
        return failure

    def added_to(self, outcome: Outcome) -> Outcome:
        """The outcome of a run that has ended, with all the progress that it printed."""
        while self._read():
            pass
        if self._pattern and not self._values:
            warning = f"progress.regex {self._pattern.pattern!r} matches no number on a line of the output"
            return replace(outcome, doubts=(*outcome.doubts, Doubt(DoubtKind.SPEC_PROBLEM, warning)))
        return replace(outcome, progress=tuple(self._values))
