"""What hyperfine writes with --export-json or --export-csv. Its times are always in seconds."""

import re
import statistics
from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

from autotune.core.errors import InputError, naming
from autotune.core.run import Status
from autotune.core.values import format_value, key_of, parse_value
from autotune.files.json_files import expect
from autotune.files.tables import DataTable
from autotune.formats import cells
from autotune.formats.recorded import Recorded, finite_numbers, is_finite, scaled_samples
from autotune.formats.timings import Timing, add_timings, check_named_settings, roles, setting_names

_COMMAND = "command"
_STATISTICS = ("mean", "median", "min", "max", "user", "system")
_PARAMETER = "parameter_"


def is_export(document: dict[str, Any]) -> bool:
    results = document.get("results")
    first = results[0] if isinstance(results, list) and results else None
    return isinstance(first, dict) and first.keys() >= {_COMMAND, "mean"}


def is_table(table: DataTable) -> bool:
    return table.columns.keys() >= {_COMMAND, *_STATISTICS}


def read_table(table: DataTable, recorded: Recorded) -> None:
    numbers = {name: cells.numbers(table, name) for name in _STATISTICS}
    parameters = {c.removeprefix(_PARAMETER): cells.texts(table, c) for c in table.columns if _PARAMETER in c}
    results = [
        {
            _COMMAND: command,
            "parameters": {name: column[row] for name, column in parameters.items()},
            **{name: column[row] for name, column in numbers.items()},
        }
        for row, command in enumerate(cells.texts(table, _COMMAND))
    ]
    recorded.warnings.append(
        "it has no exit codes, so every run is taken to have worked; the JSON export has"
    )
    read_export({"results": results}, recorded)


def read_export(document: dict[str, Any], recorded: Recorded) -> None:
    timings = []
    commands = []
    for number, result in enumerate(document["results"], 1):
        with naming(f"result {number}"):
            timings.append(_timing(expect(result, dict, "it"), recorded.options.ok_status or "0"))
            commands.append(expect(result.get(_COMMAND), str, _COMMAND))
    _add_memory(timings, document["results"], recorded)
    names = setting_names(timings)
    check_named_settings([*names, _COMMAND], recorded.options)
    templates = _templates(timings, commands)
    # One command whose label varies in some other way is still one command.
    several = len({key_of(timing.settings) for timing in timings}) < len(timings) and len(set(templates)) > 1
    knobs, _ = roles(names, timings, recorded.options, has_other_knob=several)
    if several or not knobs:
        knobs.append(_COMMAND)
        for timing, template in zip(timings, templates, strict=True):
            timing.settings[_COMMAND] = template
    knobs = [name for name in knobs if name not in recorded.options.ignore]
    workload = recorded.options.workload or recorded.file_stem
    add_timings(timings, workload, recorded.options.default_machine, knobs, recorded)


def _timing(result: dict[str, Any], ok_code: str) -> Timing:
    parameters = expect(result.get("parameters", {}), dict, "parameters")
    settings = {name: format_value(value) for name, value in parameters.items()}
    codes = expect(result.get("exit_codes", []), list, "exit_codes")
    if bad := [code for code in codes if parse_value(str(code)) != parse_value(ok_code)]:
        ending = "a signal" if bad[0] is None else f"exit status {bad[0]}"
        reason = f"{len(bad)} of {len(codes)} runs ended with {ending}"
        return Timing(settings, {}, Status.CRASHED, {"reason": reason})
    samples = scaled_samples(result.get("times"))
    seconds: Any = statistics.median(samples) if samples else result.get("median", result.get("mean"))
    if not is_finite(seconds):
        raise InputError("it has no time")
    if seconds <= 0:
        raise InputError(
            "its time is 0, which is below what hyperfine resolves; measure it with --shell=none"
        )
    metrics = {"seconds": float(seconds)} | finite_numbers({name: result.get(name) for name in _STATISTICS})
    return Timing(settings, metrics, details={"samples": samples})


def _add_memory(timings: list[Timing], results: list[dict[str, Any]], recorded: Recorded) -> None:
    """Adds each command's peak memory, if the file shows it.

    hyperfine reports the peak of all its commands so far, which is a command's own only where it rose.
    """
    peaks = [max(scaled_samples(result.get("memory_usage_byte"), 2**-30), default=0) for result in results]
    steps = [later - earlier for earlier, later in pairwise(peaks)]
    # Where a peak falls, this is a release that measures each command alone.
    if any(peaks) and min(steps, default=1) == 0:
        recorded.warnings.append(
            "its memory is the peak of all commands so far, and is left out; run hyperfine once for each"
        )
        return
    for timing, peak in zip(timings, peaks, strict=True):
        if peak and timing.metrics:
            timing.metrics["peak_memory_gb"] = peak


def _templates(timings: list[Timing], commands: list[str]) -> list[str]:
    """Each command with `{name}` for its parameters, which hyperfine has filled in.

    Every set of parameters is run with each command in turn, so its nth row is of the nth command.
    """
    turns: Counter[str] = Counter()
    rows_by_turn = defaultdict(list)
    for row, timing in enumerate(timings):
        turns[key_of(timing.settings)] += 1
        rows_by_turn[turns[key_of(timing.settings)]].append(row)
    templates = list(commands)
    for rows in rows_by_turn.values():
        # A value may also occur in a command by chance, which the one with the fewest placeholders avoids.
        guesses = (_with_placeholders(commands[row], timings[row].settings) for row in rows)
        template = min(guesses, key=lambda guess: guess.count("{"))
        for row in rows:
            templates[row] = template
    return templates


def _with_placeholders(command: str, settings: dict[str, str]) -> str:
    names = {value: name for name, value in settings.items() if value}
    pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(pattern, lambda match: f"{{{names[match[0]]}}}", command) if names else command
