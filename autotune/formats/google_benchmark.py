"""Google Benchmark's JSON and CSV."""

import re
from collections import defaultdict
from typing import Any

from autotune.core.errors import InputError, naming
from autotune.core.run import Status
from autotune.core.units import SECONDS, time_unit
from autotune.files.json_files import expect
from autotune.files.tables import DataTable
from autotune.formats import cells
from autotune.formats.recorded import ReadOptions, Recorded, finite_numbers, is_finite
from autotune.formats.timings import (
    Timing,
    add_timings,
    check_named_settings,
    roles,
    setting_names,
    varying_names,
)
from autotune.formats.vocabulary import failure_named

_FAMILY = "benchmark"
_HEADER = re.compile(r"^name,iterations,real_time,.*", re.MULTILINE)
_ERROR_ROW_END = re.compile(r",,(true|false),.*$", re.MULTILINE)
_TEXTS = ("name", "time_unit", "label", "error_occurred", "error_message")
_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|cv|BigO|RMS)")
# Parts of a name that say how it was timed.
_METHOD = re.compile(r"(real|process|manual)_time|(min_time|min_warmup_time|iterations|repeats):.*")
_NOT_COUNTERS = {
    *("family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads"),
    *("iterations", "real_time", "cpu_time"),
}


def as_plain_csv(text: str) -> str:
    """Blanks what --benchmark_out puts above the header, and fills up the short rows of errors."""
    if (header := _HEADER.search(text, 0, 1 << 16)) is None:
        return text
    body = _ERROR_ROW_END.sub(lambda end: end[0] + "," * header[0].count(","), text[header.start() :])
    return "\n" * text.count("\n", 0, header.start()) + body


def is_report(document: dict[str, Any]) -> bool:
    """Whether it is Google Benchmark's. Other tools, such as pytest-benchmark, list `benchmarks` too."""
    rows = document["benchmarks"]
    if "context" in document or not isinstance(rows, list):
        return True
    return any(isinstance(row, dict) and "real_time" in row for row in rows)


def is_table(table: DataTable) -> bool:
    return table.columns.keys() >= {"name", "iterations", "real_time", "cpu_time", "time_unit"}


def read_table(table: DataTable, recorded: Recorded) -> None:
    columns = {
        name: (cells.texts if name in _TEXTS else cells.measurements)(table, name)
        for name in table.columns
        if name in _TEXTS or cells.holds_numbers(table, name)
    }
    rows: list[dict[str, Any]] = [
        dict(zip(columns, r, strict=True)) for r in zip(*columns.values(), strict=True)
    ]
    # A name may end in _mean by itself; an aggregate has its siblings.
    names = {row["name"] for row in rows}
    summarised = {match[1] for match in map(_AGGREGATE.fullmatch, names) if match and match[2] != "mean"}
    for row in rows:
        stem, _, suffix = row["name"].rpartition("_")
        if stem in summarised:
            row |= {"run_name": stem, "aggregate_name": suffix}
        outcome = row.get("error_occurred", "").lower()
        row |= {"error_occurred": outcome == "true", "skipped": outcome == "false" and row["real_time"] == ""}
    read_report({"benchmarks": rows}, recorded)


def read_report(document: dict[str, Any], recorded: Recorded) -> None:
    options = recorded.options
    context = expect(document.get("context", {}), dict, "context")
    families = defaultdict(list)
    # Those whose `threads` is the harness's own, and not an argument of that name.
    threaded = set()
    for name, row in _measured_rows(expect(document["benchmarks"], list, "benchmarks"), recorded):
        family, settings = _parse_name(name)
        with naming(name):
            families[family].append(_timing(row, settings))
        if settings.get("threads", "1") != "1" and row.get("threads") != 1:
            threaded.add(family)
    check_named_settings([_FAMILY, *setting_names(t for group in families.values() for t in group)], options)

    # Benchmarks that have no knob of their own can only be compared with each other.
    workloads: dict[str, list[Timing]] = defaultdict(list)
    for family, timings in families.items():
        knobs = _knobs(timings, options, is_threaded=family in threaded)
        pooled = not knobs or _FAMILY in options.knobs
        for timing in timings:
            timing.settings = ({_FAMILY: family} if pooled else {}) | timing.settings
        workloads[recorded.file_stem if pooled else family] += timings
    machine = str(context.get("host_name") or options.default_machine)
    for name, timings in workloads.items():
        names = setting_names(timings)
        for timing in timings if "threads" in names else ():
            timing.settings.setdefault("threads", "1")
        members = {timing.settings.get(_FAMILY, name) for timing in timings}
        is_threaded = bool(members & threaded)
        knobs = _knobs(timings, options, is_threaded=is_threaded)
        _check_arguments(name, knobs, timings, options)
        if is_threaded and not knobs and len(members) == 1 and "threads" not in options.input_columns:
            raise _threads_unclear(name)
        if is_threaded and "threads" in knobs and not options.goal:
            raise _threads_unclear(name)
        workload = recorded.workload_name(name, one_of_many=len(workloads) > 1)
        add_timings(timings, workload, machine, [_FAMILY] * (_FAMILY in names) + knobs, recorded)


def _knobs(timings: list[Timing], options: ReadOptions, *, is_threaded: bool) -> list[str]:
    """Lists the knobs. The harness's threads each run the whole benchmark, so their number is an input."""
    names = [name for name in setting_names(timings) if name != _FAMILY]
    knobs, _ = roles(names, timings, options, has_other_knob=True)
    return [name for name in knobs if name != "threads" or not is_threaded or name in options.knobs]


def _threads_unclear(name: str) -> InputError:
    # Releases also differ in whether they divide that time by the number of threads.
    return InputError(
        f"the time of {name} is for one thread, and does not show which number of threads is best; "
        "give --input threads, or --knob threads with --maximize COUNTER or --minimize seconds"
    )


def _check_arguments(name: str, knobs: list[str], timings: list[Timing], options: ReadOptions) -> None:
    if options.knobs or options.input_columns:
        return
    for argument in varying_names(timings):
        is_number = all(timing.settings.get(argument, "0").lstrip("-").isdecimal() for timing in timings)
        if argument in knobs and re.fullmatch(r"arg\d+", argument) and is_number:
            raise InputError(
                f"an argument of {name} has no name; "
                f"give --input {argument} if it is a problem size, or else --knob for each knob"
            )


def _measured_rows(rows: list[Any], recorded: Recorded) -> list[tuple[str, dict[str, Any]]]:
    """Each repetition; or the median or else the mean, where only aggregates were reported."""
    by_name: dict[str, dict[str, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for number, row in enumerate(rows, 1):
        name = expect(row, dict, f"benchmark {number}").get("run_name") or row.get("name")
        if row.get("skipped"):
            recorded.skipped += 1
        else:
            name = expect(name, str, f"the name of benchmark {number}")
            by_name[name][str(row.get("aggregate_name") or "")].append(row)
    measured = []
    left_out: dict[str, None] = {}
    for name, kinds in by_name.items():
        chosen = next((kind for kind in ("", "median", "mean") if kind in kinds), None)
        measured += [(name, row) for row in kinds.pop(chosen)] if chosen is not None else []
        left_out |= dict.fromkeys(f"{kind} rows" for kind in kinds)
    recorded.ignored_columns += [*left_out, *["label"] * any(row.get("label") for row in rows)]
    return measured


def _parse_name(name: str) -> tuple[str, dict[str, str]]:
    """`BM_sort<int>/64/tile:8/real_time` is BM_sort, with template=int, arg0=64 and tile=8."""
    family, *parts = name.split("/")
    settings = {}
    if templated := re.fullmatch(r"([^<]+)<(.*)>", family):
        family, settings["template"] = templated.groups()
    unnamed = 0
    for part in parts:
        if _METHOD.fullmatch(part):
            continue
        if named := re.fullmatch(r"([^:]+):([^:].*)", part):
            settings[named[1]] = named[2]
        else:
            settings[f"arg{unnamed}"] = part
            unnamed += 1
    return family, settings


def _timing(row: dict[str, Any], settings: dict[str, str]) -> Timing:
    if row.get("error_occurred"):
        reason = str(row.get("error_message") or "it reported an error")
        return Timing(settings, {}, failure_named(reason), {"reason": reason})
    if not is_finite(row.get("real_time")):
        raise InputError("its real_time is not a number")
    if row["real_time"] <= 0:
        reason = "its time is 0, so the compiler has optimised its work away"
        return Timing(settings, {}, Status.WRONG_RESULT, {"reason": reason})
    unit = time_unit(expect(row.get("time_unit"), str, "time_unit"))
    times = finite_numbers({"seconds": row["real_time"], "cpu_seconds": row.get("cpu_time")})
    counters = finite_numbers({name: value for name, value in row.items() if name not in _NOT_COUNTERS})
    metrics = {name: unit.convert(time, SECONDS) for name, time in times.items()}
    return Timing(
        settings, metrics | {name: count for name, count in counters.items() if name not in metrics}
    )
