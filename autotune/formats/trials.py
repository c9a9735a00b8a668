"""Optuna's and Ray Tune's tables of trials, made ready to be read as tables of runs.

Both hold the tuner's own clock beside the user's metrics, and neither says whether more or less is better.
"""

import ast
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from autotune.core.errors import InputError, shorten
from autotune.core.values import format_count
from autotune.files.tables import DataTable
from autotune.formats import cells
from autotune.formats.recorded import ReadOptions, Recorded
from autotune.formats.vocabulary import is_throughput, is_time, more_is_better, never_ran

_OPTUNA_VALUE = re.compile(r"values?(_.+)?")
# One column for each `set_constraint`, or one with the list that a sampler's `constraints_func` gave.
_OPTUNA_CONSTRAINT = re.compile(r"system_attrs_constraints(:.*)?|constraints_.+", re.DOTALL)
_TUNE_ITERATION = "training_iteration"
_TUNE_CLOCK = "time_total_s"
_TUNE_BOOKKEEPING = re.compile(
    r"Unnamed: \d+|timestamp|checkpoint_dir_name|should_checkpoint|done|training_iteration|trial_id|date|pid|"
    r"time_(this_iter_s|total_s)|\w+_since_restore|(timesteps|episodes)_total|node_ip|logdir|warmup_time|"
    r"experiment_(id|tag)|__index_level_\d+__"
)


def is_optuna(table: DataTable) -> bool:
    names = table.columns
    return any(name.startswith("params_") for name in names) and any(map(_OPTUNA_VALUE.fullmatch, names))


def is_tune(table: DataTable) -> bool:
    return _TUNE_CLOCK in table.columns and any(name.startswith("config/") for name in table.columns)


def prepare_optuna(table: DataTable, recorded: Recorded) -> None:
    knobs = [name for name in table.columns if name.startswith("params_")]
    for name in knobs:
        cells.restore_integers(table, name)
    if "state" in table.columns:
        states = cells.texts(table, "state")
        recorded.skipped += table.keep([not never_ran(state) for state in states])
        _leave_out_unset(table, knobs, [state == "COMPLETE" for state in cells.texts(table, "state")])
    values = list(filter(_OPTUNA_VALUE.fullmatch, table.columns))
    attributes = [c for c in table.columns if c.startswith("user_attrs_") and cells.holds_numbers(table, c)]
    if not recorded.options.goal:
        recorded.options = _with_goal(recorded.options, values)
    _mark_infeasible(table, recorded.options)
    bookkeeping = [name for name in table.columns if name.startswith(("system_attrs_", "constraints_"))]
    _set_roles(table, recorded, knobs, values + attributes, ["duration", *bookkeeping])


def _mark_infeasible(table: DataTable, options: ReadOptions) -> None:
    """A trial with a constraint above 0 is never Optuna's best, so it is read as unsupported."""
    names = [
        name for name in table.columns if _OPTUNA_CONSTRAINT.fullmatch(name) and name not in options.ignore
    ]
    if not names:
        return
    states = list(cells.texts(table, "state")) if "state" in table.columns else [""] * len(table.lines)
    count = 0
    for name in names:
        for row, value in enumerate(cells.values(table, name)):
            if states[row] in ("COMPLETE", "") and _is_above_zero(value, f"{table.place(row)}: {name}"):
                states[row] = "unsupported"
                count += 1
    if count:
        table.columns["state"] = states
        table.warnings.append(f"{format_count(count, 'trial')} broke a constraint: read as unsupported")


def _is_above_zero(cell: Any, place: str) -> bool:
    if cells.is_empty(cell) or (isinstance(cell, str) and cells.is_missing(cell)):
        return False
    parts = re.split(r"[,\s]+", cell.strip("()[], ")) if isinstance(cell, str) else cell
    numbers = parts if isinstance(parts, list | tuple) else [parts]
    try:
        # NumPy's numbers are printed as `np.float64(1.5)`.
        texts = [str(number).rpartition("(")[2].rstrip(")") for number in numbers]
        return any(float(text) > 0 for text in texts if text)
    except ValueError:
        raise InputError(f"{place} must hold numbers, not {shorten(str(cell))!r}") from None


def prepare_tune(table: DataTable, recorded: Recorded) -> None:
    options = recorded.options
    knobs = [name for name in table.columns if name.startswith("config/")]
    if "trial_id" in table.columns:
        trials = cells.texts(table, "trial_id")
        last = {trial: row for row, trial in enumerate(trials)}
        if earlier := table.keep([not trial or last[trial] == row for row, trial in enumerate(trials)]):
            table.warnings.append(
                f"each trial's last report is read, and {earlier} earlier ones are left out"
            )
    unread = list(filter(_TUNE_BOOKKEEPING.fullmatch, table.columns))
    others = [name for name in table.columns if name not in (*knobs, *unread, "hostname")]
    metrics = [name for name in others if cells.holds_numbers(table, name) and not name.startswith("input/")]
    metrics = [
        name for name in metrics if name not in (*options.ignore, *options.input_columns, *options.knobs)
    ]
    if not options.goal:
        recorded.options = _with_goal(options, metrics or [_TUNE_CLOCK])
    if "hostname" in table.columns and not options.machine_column and "hostname" not in options.ignore:
        hosts = set(cells.texts(table, "hostname"))
        goal = recorded.options.goal or ""
        if len(hosts - {""}) > 1 and (is_time(goal) or is_throughput(goal)):
            raise InputError(
                f"its trials ran on several hosts, which may differ in {goal!r}; "
                "give --ignore hostname if they are alike, or else --machine-column hostname"
            )
        if len(hosts) > 1 or "" in hosts:
            unread.append("hostname")
    if (
        _TUNE_ITERATION in table.columns
        and _TUNE_ITERATION not in options.ignore
        and not table.find("status")
    ):
        _mark_stopped(table, knobs)
    _set_roles(table, recorded, knobs, metrics, unread)


def _with_goal(options: ReadOptions, metrics: list[str]) -> ReadOptions:
    if len(metrics) > 1 or (maximize := more_is_better(metrics[0])) is None:
        raise InputError(
            f"it does not say what was best; give --minimize or --maximize with one of: {', '.join(metrics)}"
        )
    return replace(options, maximize=metrics[0]) if maximize else replace(options, minimize=metrics[0])


def _leave_out_unset(table: DataTable, knobs: list[str], complete: list[bool]) -> None:
    """Drops the trials that ended before they had asked for all their parameters."""
    empty = [
        list(map(cells.is_empty, table.columns[name])) for name in knobs if cells.holds_numbers(table, name)
    ]
    needed = [column for column in empty if not any(map(min, column, complete))]
    if count := table.keep([not any(column[row] for column in needed) for row in range(len(complete))]):
        table.warnings.append(f"{format_count(count, 'trial')} that ended with parameters unset: left out")


def _mark_stopped(table: DataTable, knobs: list[str]) -> None:
    """Marks as pruned the trials that reported fewer times, since Tune's table has no status."""
    counts = cells.measurements(table, _TUNE_ITERATION)
    most = max((count for count in counts if not isinstance(count, str)), default=0)
    stopped = [not isinstance(count, str) and count < most for count in counts]
    if any(stopped) and not any(cells.values(table, name) == counts for name in knobs):
        table.columns["status"] = ["pruned" if early else "" for early in stopped]
        table.warnings.append(
            f"{format_count(sum(stopped), 'trial')} with fewer than {most:g} iterations: taken for pruned; "
            f"if they had finished, give --ignore {_TUNE_ITERATION}"
        )


def _set_roles(
    table: DataTable, recorded: Recorded, knobs: list[str], metrics: list[str], unread: list[str]
) -> None:
    """Names the metrics and the ignored columns in the options. What the user has named keeps its role."""
    options = recorded.options
    given = (*options.knobs, *options.input_columns, *options.metrics, *options.ignore, options.goal)
    named = {table.find(name) for name in (*given, options.machine_column, options.status_column) if name}
    if options.goal == "seconds" and not table.find("seconds"):
        named |= {"duration", _TUNE_CLOCK}
    recorded.options = replace(
        options,
        metrics=(*options.metrics, *(name for name in metrics if name not in named)),
        ignore=(*options.ignore, *(name for name in unread if name in table.columns and name not in named)),
    )
    for name in knobs:
        table.columns[name] = list(map(_python_value, table.columns[name]))


def _python_value(cell: Any) -> Any:
    """Parses a tuple or a list, which pandas writes as Python prints it."""
    if isinstance(cell, str) and cell[:1] in ("(", "[") and len(cell) < 1_000:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            if isinstance(value := ast.literal_eval(cell), list | tuple):
                return value
    return cell
