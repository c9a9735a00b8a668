"""Tells a file's format from its content, and reads it. Nothing is stored."""

import logging
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, naming, shorten, unknown_name
from autotune.files.text import CutShortError, read_start, read_text
from autotune.formats import (
    hpc_ds1,
    kernel_tuner,
    ml_energy,
    own_table,
    run_table,
    t1,
    t4,
    tables,
    traces,
)
from autotune.formats.csv_tables import parse_csv
from autotune.formats.json_files import BrokenJsonError, expect, parse_json, parse_json_lines
from autotune.formats.recorded import ReadOptions, Recorded

logger = logging.getLogger(__name__)

_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*[\[{\]])')
_JSON_LINES_START = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")
# The key that gives each JSON format away.
_JSON_FORMATS = {
    "cache": ("Kernel Tuner cache", kernel_tuner.read_cache),
    "results": ("T4 results", t4.read_t4),
    "ConfigurationSpace": ("T1 space", t1.read_t1),
    "configurations": ("ML.ENERGY task", ml_energy.read_task),
}
_TABLE = "table"
_TABLE_OPTIONS = {
    "knobs": "--knob",
    "input_columns": "--input with no value",
    "metrics": "--metric",
    "machine_column": "--machine-column",
    "status_column": "--status-column",
    "ok_status": "--ok",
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
    if not _JSON_START.match(text) and not (text.strip() and ".json" in recorded.path.suffixes):
        return _read_table(parse_csv(text, recorded.options.decimal), recorded)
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
    for key, (name, read) in _JSON_FORMATS.items():
        if key in document:
            recorded.format = name
            return read(document, recorded)
    if document.keys() >= hpc_ds1.REQUIRED_KEYS or recorded.path.suffix == ".jsonl":
        return _read_objects({1: document}, recorded)
    known = ", ".join(name for name, _ in _JSON_FORMATS.values())
    raise InputError(f"this JSON is none of: {known}, HPC-DS1 measurements, or a list of runs")


def _read_objects(rows: dict[int, dict[str, Any]], recorded: Recorded) -> None:
    if any(row.keys() >= hpc_ds1.REQUIRED_KEYS for row in rows.values()):
        recorded.format = "HPC-DS1 measurements"
        hpc_ds1.read_ds1(rows, recorded)
    else:
        _read_table(tables.table_of_objects(rows), recorded)


def _read_table(table: tables.Table, recorded: Recorded) -> None:
    if not table.lines:
        raise InputError("it holds no runs")
    if own_table.is_own_table(table):
        recorded.format = "autotune export"
        own_table.read_own_table(table, recorded)
    elif traces.is_manifest(table):
        recorded.format = "trace manifest"
        traces.read_manifest(table, recorded)
    else:
        recorded.format = _TABLE
        run_table.read_runs(table, recorded)
    recorded.warnings += table.warnings


def _check(recorded: Recorded) -> None:
    options = recorded.options
    if recorded.format != _TABLE:
        for name, flag in _TABLE_OPTIONS.items():
            if getattr(options, name):
                raise InputError(f"{flag} is for plain tables, and this file's format is {recorded.format}")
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
    """A table's reader has applied --minimize or --maximize already, since it bears on the columns."""
    goal = recorded.options.goal
    if not goal or recorded.format == _TABLE:
        return
    metrics = dict.fromkeys(name for run in recorded.runs for name in run.metrics)
    if goal == "time" and goal not in metrics:
        goal = "seconds"
    if metrics and goal not in metrics:
        raise unknown_name("metric", goal, metrics)
    recorded.workloads = [
        replace(
            record, objective=replace(record.objective, metric=goal, maximize=bool(recorded.options.maximize))
        )
        for record in recorded.workloads
    ]
