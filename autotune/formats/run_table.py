"""Any table with one run in each row."""

import unicodedata
from typing import Any

from autotune.core.errors import InputError, shorten
from autotune.core.run import Status
from autotune.core.units import SECONDS, time_unit
from autotune.core.values import Config, Inputs
from autotune.files.headings import normal_name
from autotune.files.tables import DataTable
from autotune.formats import cells, vocabulary
from autotune.formats.columns import Columns, check_nothing_mixed, find_columns
from autotune.formats.objectives import Candidates, check_same_winner, likely_objectives
from autotune.formats.recorded import Recorded, read_timestamp
from autotune.formats.unit_columns import move_units_into_cells
from autotune.space.conditions import inferred_condition
from autotune.stats.objective import Objective

# Values that some tools write as the time of a failure start here.
_FAILED_SECONDS = 1e9
_YES = ("true", "yes", "y", "1", "1.0")
_NO = ("false", "no", "n", "0", "0.0")
_WORKED_WHEN = {
    **dict.fromkeys(("ok", "success", "passed", "valid"), _YES),
    **dict.fromkeys(("failed", "exit_code", "returncode"), _NO),
}


def read_runs(table: DataTable, recorded: Recorded, *, is_plain: bool) -> None:
    """Adds a run for each row. A table that `is_plain` is of no known tool, and is checked more."""
    options = recorded.options
    move_units_into_cells(table, options)
    columns = find_columns(table, options)
    if is_plain:
        check_nothing_mixed(table, columns)
    if options.ok_status is not None and "status" not in columns.single:
        raise InputError("--ok is given, but no column is a status; name it with --status-column")
    recorded.ignored_columns = columns.ignored
    measured, timed_by = _read_metrics(table, columns, recorded)
    candidates = _objectives(table, timed_by, columns, recorded)
    objective = next(iter(candidates.values()))
    configs = _configs_of(table, columns.knobs, recorded)
    inputs = _inputs_of(table, columns.inputs)
    text = {role: cells.texts(table, column) for role, column in columns.single.items()}
    blank = [""] * len(table.lines)
    for role in ("machine", "workload"):
        if "" in text.get(role, ()):
            raise InputError(f"{table.place(text[role].index(''))} has no {columns.single[role]}")
        # macOS writes an accent apart from its letter, and one name must not become two.
        if role in text:
            text[role] = [unicodedata.normalize("NFC", name) for name in text[role]]
    several = len(set(text.get("workload", ()))) > 1

    for row, config in enumerate(configs):
        values = {name: column[row] for name, column in measured.items()}
        metrics = {name: value for name, value in values.items() if not isinstance(value, str)}
        word = text.get("status", blank)[row]
        reason = text.get("reason", blank)[row]
        try:
            status, reason = _outcome(word, reason, values[objective.metric], columns, recorded)
        except InputError as error:
            raise InputError(f"{table.place(row)}: {error}") from None
        if status == Status.OK and not metrics:
            recorded.warnings.append(
                f"{table.place(row)} says that it worked but has no result; it is left out"
            )
            continue
        if status is None:
            recorded.skipped += 1
            continue
        workload = recorded.workload_name(
            text.get("workload", blank)[row] or recorded.file_stem, one_of_many=several
        )
        job = recorded.job(workload, inputs[row], text.get("machine", blank)[row] or options.default_machine)
        when = read_timestamp(text["timestamp"][row]) if "timestamp" in text else None
        recorded.add(job, config, status, metrics, when, reason=reason)
    check_same_winner(candidates, recorded.runs)
    for workload in dict.fromkeys(run.job.workload for run in recorded.runs):
        recorded.describe(workload, objective)


def _values_of(table: DataTable, column: str) -> tuple[list[Any], list[int], bool]:
    """Its values, the rows that have none, and whether the others are text."""
    values = ["" if cells.is_empty(value) else value for value in cells.values(table, column)]
    is_text = any(isinstance(value, str) and not cells.is_missing(value) for value in values)
    # Among text, NA may be a value.
    lacks = cells.is_empty if is_text else cells.is_missing
    return (
        values,
        [row for row, value in enumerate(values) if isinstance(value, str) and lacks(value)],
        is_text,
    )


def _no_value(table: DataTable, row: int, column: str) -> InputError:
    return InputError(f"{table.place(row)} has no {column!r}; fill it in, or give --ignore {column}")


def _rows(table: DataTable, columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    if not columns:
        return [{}] * len(table.lines)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _inputs_of(table: DataTable, columns: dict[str, str]) -> list[Inputs]:
    read = {}
    for name, column in columns.items():
        read[name], gaps, is_text = _values_of(table, column)
        if gaps and not is_text:
            raise _no_value(table, gaps[0], column)
    return _rows(table, read)


def _configs_of(table: DataTable, columns: dict[str, str], recorded: Recorded) -> list[Config]:
    """Reads each row's configuration.

    An empty cell is an inactive knob. But among text that no other knob switches off, it is the empty text.
    """
    for column in columns.values():
        cells.restore_integers(table, column)
    read = {name: _values_of(table, column) for name, column in columns.items()}
    configs = _rows(table, {name: values for name, (values, _, _) in read.items()})
    gaps = {name: rows for name, (_, rows, _) in read.items() if rows}
    for name, rows in gaps.items():
        for row in rows:
            del configs[row][name]
    for name, rows in gaps.items():
        _, _, is_text = read[name]
        if len(rows) < len(configs) and inferred_condition(name, configs) is None and name == columns[name]:
            if is_text:
                for row in rows:
                    configs[row][name] = ""
            elif len(rows) == 1:
                raise _no_value(table, rows[0], columns[name])
            elif name not in recorded.options.knobs:
                # A spreadsheet leaves a cell empty where it is merged with the one above.
                raise InputError(
                    f"{len(rows)} rows have no {name!r}, first {table.place(rows[0])}, and no other knob "
                    "shows why; fill them in or, if it is inactive there, give --knob for each knob"
                )
    if not all(configs) and columns:
        raise _no_value(table, configs.index({}), next(iter(columns.values())))
    return (
        [{name: config[name] for name in columns if name in config} for config in configs]
        if gaps
        else configs
    )


def _may_be_the_time(table: DataTable, name: str, column: str) -> bool:
    """Whether a column of times can be the result. One that never varies may be a setting of the harness."""
    if vocabulary.is_whole_time(name) or len(table.lines) == 1:
        return True
    return (
        cells.varies(table, column)
        and not vocabulary.is_spread(name)
        and vocabulary.more_is_better(name) is False
    )


def _time_metric(table: DataTable, columns: Columns, recorded: Recorded) -> str | None:
    """The metric that becomes `seconds`."""
    options = recorded.options
    times = [
        name
        for name, column in columns.metrics.items()
        if name == options.minimize or _may_be_the_time(table, name, column)
        if vocabulary.is_time(name)
    ]
    if not times and options.minimize in columns.metrics:
        unit = cells.stated_unit(table, columns.metrics[options.minimize])
        times = [options.minimize] if unit and unit.dimension == SECONDS.dimension else []
    whole = [name for name in times if vocabulary.is_whole_time(name)]
    if options.minimize in (whole or times) or (
        options.unit and not whole and options.minimize in columns.metrics
    ):
        return "seconds" if "seconds" in times else options.minimize
    if "seconds" in times:
        return "seconds"
    if len(whole or times) > 1 and not options.goal:
        first, second, *_ = whole or times
        raise InputError(
            f"both {first!r} and {second!r} may be the time to minimise; give --minimize with one"
        )
    return (whole or times)[0] if len(whole or times) == 1 else None


def _read_metrics(
    table: DataTable, columns: Columns, recorded: Recorded
) -> tuple[dict[str, list[float | str]], str | None]:
    """Gives each metric's column of values, and the name of the metric that became `seconds`."""
    timed_by = _time_metric(table, columns, recorded)
    stated = recorded.options.unit
    measured = {}
    if timed_by is not None:
        column = columns.metrics[timed_by]
        unit = vocabulary.unit_in(column)
        if unit and stated and vocabulary.unit_seconds(unit) != vocabulary.unit_seconds(stated):
            raise InputError(f"--unit is {stated}, but the column is named {column!r}")
        in_cells = cells.stated_unit(table, column)
        if not stated and (unknown := vocabulary.unknown_unit_in(column)):
            raise InputError(
                f"{unknown!r} in the column {column!r} is no unit of time; give --unit, or --ignore"
            )
        if in_cells and in_cells.dimension == SECONDS.dimension and not (stated or unit):
            times = cells.measurements(table, column)
        else:
            times = cells.measurements(table, column, time_unit(stated or unit or "s"))
        if stated and in_cells:
            recorded.warnings.append(
                f"cells of {column!r} that state a unit keep it; --unit is for the others"
            )
        if not (unit or stated or in_cells):
            recorded.unit_assumed = True
            recorded.warnings.append(
                f"the column {column!r} names no unit and is read as seconds; "
                "if that is wrong, import it again with --unit and --replace"
            )
        measured["seconds"] = [t if isinstance(t, str) or 0 < t < _FAILED_SECONDS else "" for t in times]
    elif stated:
        raise InputError("--unit is given, but no column is a time; name it with --minimize")
    is_timed = timed_by is not None and vocabulary.is_whole_time(timed_by)
    named = (timed_by, recorded.options.goal, *recorded.options.metrics)
    for name, column in list(columns.metrics.items()):
        # A limit such as `latency_ms <= 50` needs the metric under its own name too.
        if name == timed_by and (is_timed or stated):
            continue
        try:
            measured[name] = cells.measurements(table, column)
        except InputError as error:
            if not is_timed or name in named or vocabulary.is_throughput(name):
                raise
            # Such as a speed-up whose first cell says `baseline`. It decides nothing.
            recorded.warnings.append(f"{error}, so that column is left out")
            columns.ignored.append(columns.metrics.pop(name))
    return measured, timed_by


def _objectives(table: DataTable, timed_by: str | None, columns: Columns, recorded: Recorded) -> Candidates:
    options = recorded.options
    if not options.goal:
        varying = {name: column for name, column in columns.metrics.items() if cells.varies(table, column)}
        timing = {timed_by: columns.metrics[timed_by]} if timed_by else {}
        metrics = varying | timing if varying else columns.metrics
        units = {name: cells.stated_unit(table, column) for name, column in metrics.items()}
        return likely_objectives(units, timed_by)
    if options.goal == "seconds" and timed_by is None:
        raise InputError("no one column is the time; give --minimize with the column's name")
    goal = next((name for name in columns.metrics if normal_name(name) == normal_name(options.goal)), "")
    return {goal: Objective("seconds" if goal in (timed_by, "") else goal, bool(options.maximize))}


def _outcome(
    word: str,
    reason: str,
    result: float | str,
    columns: Columns,
    recorded: Recorded,
) -> tuple[Status | None, str]:
    """A row's status, None if it was never run, and the reason for a failure."""
    if vocabulary.never_ran(word) or (isinstance(result, str) and vocabulary.never_ran(result)):
        return None, ""
    worked = _says_worked(word, columns, recorded) if word else None
    if worked is False:
        named = vocabulary.failure_named(word)
        return (vocabulary.failure_named(reason) if named == Status.CRASHED else named), reason or word
    if isinstance(result, str) and (result or not worked):
        why = reason or result or word or "it has no result"
        return vocabulary.failure_named(why), why
    if word and worked is None:
        raise InputError(
            f"the status {shorten(word)!r} is unknown; give --ok with the status of the runs that worked"
        )
    return Status.OK, ""


def _says_worked(word: str, columns: Columns, recorded: Recorded) -> bool | None:
    word = word.lower()
    if recorded.options.ok_status is not None:
        return word == recorded.options.ok_status.lower()
    if (status := vocabulary.status_named(word)) is not None:
        return status == Status.OK
    good = _WORKED_WHEN.get(normal_name(columns.single["status"]))
    if good is not None:
        return word in good
    return {"true": True, "false": False}.get(word)
