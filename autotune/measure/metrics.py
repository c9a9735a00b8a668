"""Finds a run's metrics in what it printed or wrote."""

import glob
import json
import math
import os
import re
import statistics
import time
from array import array
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from autotune.core.errors import shorten
from autotune.core.run import Status
from autotune.core.trial import Command, MetricRule, Outcome, Trial, TrialFailed
from autotune.core.units import unit_named
from autotune.measure import logs
from autotune.measure.units import convert, read_quantity

_MOST_JSON_BYTES = 256 << 20
# Some file systems keep times only to a second or two.
_COARSEST_MTIME_NS = 2 * 10**9
_MOST_UNIT_CHARACTERS = 40
_MOST_NUMBER_CHARACTERS = 40
_WHOLE_NUMBER = re.compile(r"(?<![\w.])-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?(?!\.?\d)")
_NAME_OF_TIME = re.compile(r"(.*_)?(seconds|secs?|s|ms|us|ns|time|runtime|latency|elapsed|duration|took)")
_NAME_OF_SIZE = re.compile(r"bytes|(.*_)?size")
_PICKS: dict[str, Callable[[Sequence[float]], float]] = {
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "sum": math.fsum,
}


class OutputFiles:
    """Tells the files that a run wrote from those that an earlier one left. Make it before the run."""

    def __init__(self, folder: Path, patterns: Iterable[str | None] = ()) -> None:
        self._folder = folder
        self._before = {
            path: _aged(path) for pattern in patterns if pattern for path in self._matching(pattern)
        }

    def _matching(self, pattern: str) -> list[Path]:
        exact = self._folder / pattern
        names = [pattern] if exact.exists() else glob.glob(pattern, root_dir=self._folder, recursive=True)
        return [self._folder / name for name in names if (self._folder / name).is_file()]

    def newest(self, pattern: str) -> Path:
        written = [path for path in self._matching(pattern) if self._before.get(path) != _stamp(path)]
        if not written:
            advice = "; remove the earlier run's with --prepare" if self._matching(pattern) else ""
            raise TrialFailed(Status.WRONG_RESULT, f"it did not write {pattern}{advice}")
        return max(written, key=_stamp)


def _stamp(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size, status.st_ino


def _aged(path: Path) -> tuple[int, int, int]:
    """Dates a file back, so that writing it again is sure to show, and gives its new stamp.

    An old file moves by a microsecond, since gzip and zstd give what they write the date of its source.
    """
    status = path.stat()
    earlier = min(status.st_mtime_ns - 1000, time.time_ns() - _COARSEST_MTIME_NS)
    # Only its owner may.
    with suppress(OSError):
        os.utime(path, ns=(status.st_atime_ns, earlier))
    return _stamp(path)


def read_metrics(command: Command, log: Path, folder: Path, files: OutputFiles | None = None) -> Outcome:
    """The metrics and units of a run that exited well; raises TrialFailed if its output shows a failure."""
    try:
        for pattern in command.must_not_print:
            if found := next(logs.matches(pattern, log), None):
                raise TrialFailed(Status.CRASHED, f"it printed {shorten(found[0].strip())!r}")
        for pattern in command.must_print:
            if not next(logs.matches(pattern, log), None):
                raise TrialFailed(Status.CRASHED, f"it ended without printing {pattern!r}")
        files = files or OutputFiles(folder)
        read = {
            name: _read(name, rule, files.newest(rule.file) if rule.file else log)
            for name, rule in command.metrics.items()
        }
        return Outcome(
            metrics={name: value for name, (value, _) in read.items()},
            units={name: unit for name, (_, unit) in read.items()},
        )
    except TrialFailed as failure:
        raise TrialFailed(failure.outcome.status, failure.outcome.reason, logs.tail(log)) from None


def check_possible(read: Outcome, trial: Trial, log: Path) -> None:
    """Raises TrialFailed for a time or a size that no work gives, as when a failed launch prints 0 or -1."""
    for name in trial.judged_metrics if trial.compares else ():
        value = read.metrics.get(name)
        if value is None or value > 0 or (value == 0 and name not in trial.minimized_metrics):
            continue
        unit = unit_named(read.units.get(name, ""))
        is_time = (unit and unit.dimension == "seconds") or _NAME_OF_TIME.fullmatch(name)
        if is_time or _NAME_OF_SIZE.fullmatch(name):
            reason = f"it gave {name} = {value:g}, as a run that did no work does (--no-verify allows it)"
            raise TrialFailed(Status.WRONG_RESULT, reason, logs.tail(log))


def _read(name: str, rule: MetricRule, path: Path) -> tuple[float, str]:
    values = array("d")
    unit = rule.unit
    try:
        if rule.regex is None:
            found: Iterable[Any] = _at_path(_read_json(path), (rule.json or "").split("."))
        else:
            found = logs.matches(rule.regex, path)
        if rule.pick in ("first", "last"):
            found = _end_of(found, rule.pick)
        for number, printed in map(quantity_in, found):
            unit = printed if unit is None and number else unit
            # A bare number is taken to be in the unit that the spec states.
            values.append(convert(number, printed or rule.unit or "", unit or ""))
        if not values:
            raise ValueError(
                f"{rule.regex or rule.json!r} matches nothing in {path.name if rule.file else 'the output'}"
            )
    except (ValueError, OverflowError, RecursionError) as error:
        raise TrialFailed(Status.WRONG_RESULT, f"no value for the metric {name}: {error}") from None
    return _PICKS[rule.pick](values) * rule.scale, unit or ""


def _end_of(items: Iterable[Any], end: str) -> list[Any]:
    kept: list[Any] = []
    for item in items:
        kept = [item]
        if end == "first":
            break
    return kept


def quantity_in(found: Any) -> tuple[float, str]:
    """The number and unit in a JSON value, or in a match: its first group that took part, or all of it."""
    unit = ""
    if isinstance(found, re.Match):
        group = next((n for n, text in enumerate(found.groups(), 1) if text is not None), 0)
        start, end = _span_of_number(found, group)
        found, unit = read_quantity(found.string[start:end], found.string[end : end + _MOST_UNIT_CHARACTERS])
    elif isinstance(found, str):
        found, unit = read_quantity(found)
    if isinstance(found, bool) or not isinstance(found, int | float) or not math.isfinite(found):
        raise ValueError(f"{shorten(repr(found))} is not a finite number")
    return float(found), unit


def _span_of_number(match: re.Match[str], group: int) -> tuple[int, int]:
    """The group's span, widened where it catches only a part of a number, as `[0-9.]+` does of 9.1e-05."""
    start, end = match.span(group)
    window = (max(0, start - _MOST_NUMBER_CHARACTERS), end + _MOST_NUMBER_CHARACTERS)
    for number in _WHOLE_NUMBER.finditer(match.string, *window):
        if number.start() <= start < number.end():
            left_out = match.string[number.start() : start]
            # A pattern that spells the sign or the point out means to leave it out.
            is_meant = start > match.start() and (left_out == "-" or left_out.endswith("."))
            return (start, end) if is_meant else (number.start(), max(end, number.end()))
    return start, end


def _read_json(path: Path) -> Any:
    """One JSON value; or the last line that holds one, as in a log or a file of JSON lines."""
    if path.stat().st_size > _MOST_JSON_BYTES:
        raise ValueError(f"{path.name} is larger than {_MOST_JSON_BYTES >> 20} MiB")
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        lines = _end_of(logs.matches(r"^[ \t]*\{.*\}[ \t]*$", path), "last")
    if not lines:
        raise ValueError(f"{path.name} holds no JSON")
    return json.loads(lines[0][0])


def _at_path(value: Any, keys: list[str]) -> list[Any]:
    """The values at a dotted path. A key may itself hold dots, such as `p99.9`; `*` is every item."""
    if not keys:
        return value if isinstance(value, list) else [value]
    if keys[0] == "*" and isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return [found for item in items for found in _at_path(item, keys[1:])]
    if (
        isinstance(value, list)
        and re.fullmatch(r"-?\d+", keys[0])
        and -len(value) <= int(keys[0]) < len(value)
    ):
        return _at_path(value[int(keys[0])], keys[1:])
    for length in range(len(keys), 0, -1):
        if isinstance(value, dict) and (key := ".".join(keys[:length])) in value:
            return _at_path(value[key], keys[length:])
    return []
