"""Tells a file's format from its content, and reads it. Nothing is stored."""

import logging
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, naming, shorten, unknown_name
from autotune.files import tables
from autotune.files.csv_tables import parse_csv
from autotune.files.json_files import BrokenJsonError, expect, parse_json, parse_json_lines
from autotune.files.text import CutShortError, read_start, read_text
from autotune.formats import (
    google_benchmark,
    hpc_ds1,
    hyperfine,
    kernel_tuner,
    ktt,
    ml_energy,
    own_table,
    run_table,
    t1,
    t4,
    traces,
    trials,
)
from autotune.formats.recorded import ReadOptions, Recorded
from autotune.formats.vocabulary import MEASUREMENTS

logger = logging.getLogger(__name__)

_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*[\[{\]])')
_JSON_LINES_START = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")
_TABLE = "table"
_OPTUNA = "Optuna trials"
_TUNE = "Ray Tune trials"
_TABLES = (_TABLE, _OPTUNA, _TUNE)
_HYPERFINE = "hyperfine results"
_GOOGLE_BENCHMARK = "Google Benchmark results"
_KTT = "KTT output"
_EXPORT = "autotune export"
_MANIFEST = "trace manifest"
# The key that gives each JSON format away.
_JSON_FORMATS = {
    "cache": ("Kernel Tuner cache", kernel_tuner.read_cache),
    "benchmarks": (_GOOGLE_BENCHMARK, google_benchmark.read_report),
    "Results": (_KTT, ktt.read_output),
    "results": ("T4 results", t4.read_t4),
    "ConfigurationSpace": ("T1 space", t1.read_t1),
    "configurations": ("ML.ENERGY task", ml_energy.read_task),
}
_WITH_PARAMETERS = (*_TABLES, _HYPERFINE, _GOOGLE_BENCHMARK)
# Each option's flag and the formats that use it. Others refuse it.
_COLUMN_OPTIONS = {
    "knobs": ("--knob", _WITH_PARAMETERS),
    "input_columns": ("--input with no value", _WITH_PARAMETERS),
    "metrics": ("--metric", _TABLES),
    "machine_column": ("--machine-column", _TABLES),
    "status_column": ("--status-column", _TABLES),
    "ok_status": ("--ok", (*_TABLES, _HYPERFINE)),
}
_OTHER_NAMES = {
    "time": "seconds",
    "real_time": "seconds",
    "TotalDuration": "seconds",
    "cpu_time": "cpu_seconds",
}
_MOST_WARNINGS = 10


def read_file(path: str | os.PathLike[str], **options: Any) -> Recorded:
    """The runs, workloads and machines in a file. `options` are the fields of `ReadOptions`."""
    recorded = Recorded(Path(path), ReadOptions(**options))
    with naming(recorded.path):
        _read(recorded)
        _check(recorded)
        _apply_goal(recorded)
    _warn_of_no_result(recorded)
    if (more := len(recorded.warnings) - _MOST_WARNINGS) > 0:
        recorded.warnings[_MOST_WARNINGS:] = [f"and {more:,} more warnings"]
    for warning in recorded.warnings:
        logger.warning("%s: %s", path, warning)
    return recorded


def _read(recorded: Recorded) -> None:
    if read_start(recorded.path, len(tables.PARQUET_MARK)) == tables.PARQUET_MARK:
        return _read_table(tables.read_parquet(recorded.path), recorded)
    try:
        text = read_text(recorded.path)
    except CutShortError as error:
        if (document := kernel_tuner.recover_cache(error.text, recorded)) is None:
            raise
        return _read_document(document, recorded)
    is_named_json = bool({".json", ".jsonl"}.intersection(recorded.path.suffixes))
    if not _JSON_START.match(text) and not is_named_json:
        if text.lstrip().startswith("<?xml"):
            raise InputError("XML is not read; have the tool write JSON or CSV")
        table = parse_csv(google_benchmark.as_plain_csv(text), MEASUREMENTS, recorded.options.decimal)
        return _read_table(table, recorded)
    if _JSON_LINES_START.match(text):
        return _read_objects(parse_json_lines(text, recorded.warnings), recorded)
    try:
        document = parse_json(text)
    except BrokenJsonError:
        if (document := kernel_tuner.recover_cache(text, recorded)) is None:
            raise
    del text
    return _read_document(document, recorded)


def _read_document(document: Any, recorded: Recorded) -> None:
    if isinstance(document, list):
        rows = {number: expect(row, dict, f"item {number}") for number, row in enumerate(document, 1)}
        return _read_objects(rows, recorded)
    expect(document, dict, "its JSON")
    if hyperfine.is_export(document):
        recorded.format = _HYPERFINE
        return hyperfine.read_export(document, recorded)
    if "benchmarks" in document and not google_benchmark.is_report(document):
        return _read_document(document["benchmarks"], recorded)
    if "results" in document and not t4.is_t4(document):
        return _read_document(document["results"], recorded)
    for key, (name, read) in _JSON_FORMATS.items():
        if key in document:
            recorded.format = name
            return read(document, recorded)
    if document.keys() >= hpc_ds1.REQUIRED_KEYS or recorded.path.suffix == ".jsonl":
        return _read_objects({1: document}, recorded)
    known = ", ".join(name for name, _ in _JSON_FORMATS.values())
    raise InputError(f"this JSON is none of: {known}, {_HYPERFINE}, HPC-DS1 measurements, or a list of runs")


def _read_objects(rows: dict[int, dict[str, Any]], recorded: Recorded) -> None:
    if any(row.keys() >= hpc_ds1.REQUIRED_KEYS for row in rows.values()):
        recorded.format = "HPC-DS1 measurements"
        hpc_ds1.read_ds1(rows, recorded)
    else:
        _read_table(tables.table_of_objects(rows), recorded)


def _read_table(table: tables.DataTable, recorded: Recorded) -> None:
    if not table.lines:
        raise InputError("it holds no runs")
    options = recorded.options
    recorded.has_text_cells = not table.typed
    # Whoever says what its columns are wants it read as a plain table.
    names_columns = options.metrics or any(map(table.find, (*options.knobs, *options.ignore)))
    if own_table.is_own_table(table):
        recorded.format = _EXPORT
        own_table.read_own_table(table, recorded)
    elif traces.is_manifest(table):
        recorded.format = _MANIFEST
        traces.read_manifest(table, recorded)
    elif google_benchmark.is_table(table) and not names_columns:
        recorded.format = _GOOGLE_BENCHMARK
        google_benchmark.read_table(table, recorded)
    elif hyperfine.is_table(table) and not (names_columns or options.goal or options.unit):
        recorded.format = _HYPERFINE
        hyperfine.read_table(table, recorded)
    else:
        recorded.format = _OPTUNA if trials.is_optuna(table) else _TUNE if trials.is_tune(table) else _TABLE
        if recorded.format != _TABLE:
            (trials.prepare_optuna if recorded.format == _OPTUNA else trials.prepare_tune)(table, recorded)
        if not table.lines:
            raise InputError("none of its trials has finished")
        run_table.read_runs(table, recorded, is_plain=recorded.format == _TABLE)
    recorded.warnings += table.warnings


def _check(recorded: Recorded) -> None:
    options = recorded.options
    for name, (flag, formats) in _COLUMN_OPTIONS.items():
        if getattr(options, name) and recorded.format not in formats:
            raise InputError(f"{flag} is for plain tables, and this file's format is {recorded.format}")
    # These may be meant for another file of the same command.
    unused = {
        "--unit": options.unit
        and recorded.format not in (*_TABLES, _KTT, "Kernel Tuner cache", "T4 results"),
        "--ignore": options.ignore and recorded.format not in (*_WITH_PARAMETERS, _MANIFEST),
        "--decimal": options.decimal and not recorded.has_text_cells,
        "--machine": options.machine and not recorded.runs,
        "--input": options.inputs and not recorded.runs,
    }
    recorded.warnings[:0] = [
        f"{flag} has no effect on this file ({recorded.format})" for flag, given in unused.items() if given
    ]
    if both := [name for name in options.inputs if recorded.runs and name in recorded.runs[0].config]:
        raise InputError(f"{both[0]!r} is one of its knobs; to make it an input, give --input with no value")
    if not recorded.runs and not any(record.space for record in recorded.workloads):
        raise InputError("it holds no runs")
    if options.machine and len(recorded.machines_named) > 1:
        first, second, *_ = recorded.machines_named
        raise InputError(
            f"it names several machines ({first}, {second}), which --machine would mix; drop that"
        )


def _warn_of_no_result(recorded: Recorded) -> None:
    objectives = {record.name: record.objective for record in recorded.workloads}
    if recorded.runs and not any(objectives[run.job.workload].measured(run) for run in recorded.runs):
        first = recorded.runs[0]
        cause = f"; the first failed with: {shorten(first.reason)}" if first.reason else ""
        recorded.warnings.insert(
            0, f"no run worked and gave {objectives[first.job.workload].metric!r}{cause}"
        )


def _apply_goal(recorded: Recorded) -> None:
    """Applies --minimize or --maximize. A table's reader has done so already, to find its columns."""
    goal = recorded.options.goal
    if not goal or recorded.format in _TABLES:
        return
    metrics = dict.fromkeys(name for run in recorded.runs for name in run.metrics)
    if goal not in metrics:
        goal = _OTHER_NAMES.get(goal, goal)
    if metrics and goal not in metrics:
        raise unknown_name("metric", goal, metrics)
    recorded.workloads = [
        replace(
            record, objective=replace(record.objective, metric=goal, maximize=bool(recorded.options.maximize))
        )
        for record in recorded.workloads
    ]
