"""Kernel Tuner's cache files."""

import json
import re
from typing import Any

from autotune.core.errors import InputError, shorten
from autotune.core.run import Status
from autotune.core.units import Unit
from autotune.files.json_files import expect, parse_json
from autotune.formats.recorded import (
    UNKNOWN_MACHINE,
    Recorded,
    finite_numbers,
    is_finite,
    read_timestamp,
    refuse_quoted_number,
    scaled_samples,
)
from autotune.formats.vocabulary import failure_named, more_is_better, unit_seconds
from autotune.stats.objective import Objective

_OVERHEADS = ("compile_time", "benchmark_time", "verification_time", "framework_time", "strategy_time")
_ERRORS = ("ErrorConfig", "InvalidConfig", "CompilationFailedConfig", "RuntimeFailedConfig")
# Old releases wrote 1e20 as the time of a failure.
_FAILED_TIME = 1e20
_CACHE_START = re.compile(r'"cache"\s*:\s*\{')
_ENTRY_START = re.compile(r'[\s,]*("(?:[^"\\]|\\.)*")\s*:\s*')


def recover_cache(text: str, recorded: Recorded) -> dict[str, Any] | None:
    """The header and complete entries of a cache that was never closed; None if this is no cache."""
    start = _CACHE_START.search(text)
    if start is None or "tune_params" not in text[: start.start()]:
        return None
    document = expect(parse_json(text[: start.end()] + "}}"), dict, "the cache's header")
    entries = {}
    position = start.end()
    decoder = json.JSONDecoder()
    while entry := _ENTRY_START.match(text, position):
        try:
            entries[entry[1]], position = decoder.raw_decode(text, entry.end())
        except (ValueError, RecursionError):
            break
    # Each entry is a flat object, so one that closes after this point shows damage rather than an early end.
    if "}" in text[position:].lstrip("}, \n"):
        line = text.count("\n", 0, position) + 2
        raise InputError(f"the entry at about line {line} is not valid JSON; mend or delete it")
    recorded.warnings.append(f"the cache was cut short; its {len(entries):,} complete entries are read")
    return {**document, "cache": entries}


def read_cache(document: dict[str, Any], recorded: Recorded) -> None:
    options = recorded.options
    knobs = document.get("tune_params_keys") or list(expect(document.get("tune_params"), dict, "tune_params"))
    knobs = [
        expect(name, str, "a name in tune_params_keys") for name in expect(knobs, list, "tune_params_keys")
    ]
    workload = options.workload or str(document.get("kernel_name") or recorded.file_stem)
    job = recorded.job(workload, {}, str(document.get("device_name") or UNKNOWN_MACHINE))
    scale = unit_seconds(options.unit or "ms")
    not_metrics = {*knobs, *_OVERHEADS, "time", "timestamp"}
    goal = objective_name(document.get("objective"))

    for key, entry in expect(document["cache"], dict, "cache").items():
        expect(entry, dict, f"the entry {shorten(key)}")
        if missing := [name for name in knobs if name not in entry]:
            raise InputError(f"the entry {shorten(key)} has no value for {missing[0]!r}")
        for name in ("time", goal):
            refuse_quoted_number(entry.get(name), f"the {name} of the entry {shorten(key)}")
        metrics = finite_numbers({name: value for name, value in entry.items() if name not in not_metrics})
        if is_finite(entry.get("time")):
            metrics = {"seconds": entry["time"] * scale, **metrics}
        reason = _failure(entry, goal)
        cost = sum(entry[name] for name in _OVERHEADS if is_finite(entry.get(name))) * scale
        recorded.add(
            job,
            {name: entry[name] for name in knobs},
            failure_named(reason) if reason else Status.OK,
            metrics,
            read_timestamp(entry.get("timestamp")),
            samples=scaled_samples(entry.get("times"), scale),
            telemetry={"cost_seconds": cost} if cost > 0 else {},
            reason=reason,
        )
    if "problem_size" in document:
        size = document["problem_size"]
        recorded.subject = f"problem size {shorten(json.dumps(size if isinstance(size, list) else [size]))}"
    recorded.describe(workload, named_objective(goal, recorded))


def _failure(entry: dict[str, Any], goal: str) -> str:
    """Why the entry failed; empty if it worked."""
    for name in ("__error__", "time", goal):
        if isinstance(entry.get(name), str):
            return entry[name] or "failed"
    if "time" in entry and not (is_finite(entry["time"]) and 0 < entry["time"] < _FAILED_TIME):
        return f"its time is {shorten(str(entry['time']))}"
    if not is_finite(entry.get(goal)) and "time" not in entry:
        return next((value for value in entry.values() if value in _ERRORS), f"it has no {goal}")
    return ""


def objective_name(written: Any) -> str:
    """The first objective that a file names."""
    first = written[0] if isinstance(written, list) and written else written
    return first.strip() if isinstance(first, str) and first else "time"


def named_objective(name: str, recorded: Recorded, unit: Unit | None = None) -> Objective:
    """Works out the direction of an objective, which Kernel Tuner's and T4 files only name."""
    maximize = more_is_better(name, unit)
    if maximize is None and not recorded.options.goal:
        raise InputError(
            f"it does not say whether more {name!r} is better; give --minimize or --maximize with that name"
        )
    return Objective("seconds" if name.lower() == "time" else name, bool(maximize))
