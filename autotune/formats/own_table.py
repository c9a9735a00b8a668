"""The table that `export` writes as CSV or Parquet, and that imports again without loss of meaning."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, unknown_name
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.core.spelling import Spelled, unspelled
from autotune.core.values import plain
from autotune.files.tables import JSON_COLUMN, SPELLINGS, DataTable
from autotune.formats import cells
from autotune.formats.recorded import (
    Recorded,
    is_finite,
    provenance,
    read_timestamp,
    scaled_samples,
    write_timestamp,
)
from autotune.space.expressions import expression
from autotune.stats.objective import Objective
from autotune.store.files import to_json_text
from autotune.store.tagged import tagged

_REQUIRED = ("workload", "machine", "status", "run_id")
_TEXT_COLUMNS = (
    *_REQUIRED,
    "objective",
    "reason",
    "fingerprint",
    "origin",
    "phase",
    "node",
    "timestamp",
    "paid_by",
)
_LIST_COLUMNS = ("samples", "limits", "run_warnings")
_SERIES = "run_series"
_ABSENT: Any = object()


def is_own_table(table: DataTable) -> bool:
    return (
        all(map(table.find, _REQUIRED))
        and any(name.startswith("config/") for name in table.columns)
        and (table.find("objective") or table.find("phase")) is not None
    )


def _metric_column(name: str) -> str:
    """Metrics go by their own names, except one that would be taken for another column, or for a formula."""
    plain_name = name.isidentifier() and name.lower().strip("_") not in (
        *_TEXT_COLUMNS,
        *_LIST_COLUMNS,
        _SERIES,
    )
    return name if plain_name else f"metric/{name}"


def _columns(runs: Sequence[Run], objectives: Mapping[str, Objective]) -> dict[str, list[Any]]:
    def spread(prefix: str, rows: list[Mapping[str, Any]]) -> dict[str, list[Any]]:
        names = dict.fromkeys(name for row in rows for name in row)
        return {
            f"{prefix}/{name}" if prefix else _metric_column(name): [
                plain(row.get(name, _ABSENT)) for row in rows
            ]
            for name in names
        }

    goals = {
        name: "; ".join(f"{'maximize' if goal.maximize else 'minimize'} {goal.metric}" for goal in each.goals)
        for name, each in objectives.items()
    }
    return {
        "workload": [run.job.workload for run in runs],
        "machine": [run.job.machine for run in runs],
        **spread("input", [run.job.inputs for run in runs]),
        **spread("config", [run.config for run in runs]),
        "status": [str(run.status) for run in runs],
        **spread("", [run.metrics for run in runs]),
        **spread("telemetry", [run.telemetry for run in runs]),
        "samples": [list(run.samples) or _ABSENT for run in runs],
        "objective": [goals[run.job.workload] for run in runs],
        "limits": [list(objectives[run.job.workload].limits) or _ABSENT for run in runs],
        **{
            name: [getattr(run, name) or _ABSENT for run in runs]
            for name in ("reason", "fingerprint", "origin", "phase", "node", "paid_by")
        },
        "run_warnings": [list(run.warnings) or _ABSENT for run in runs],
        _SERIES: [run.series for run in runs],
        "timestamp": [write_timestamp(run.timestamp) for run in runs],
        "run_id": [run.id for run in runs],
    }


def write_csv(runs: Sequence[Run], path: Path, objectives: Mapping[str, Objective]) -> None:
    columns = _columns(runs, objectives)
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(cells.to_heading, columns))
        for row in zip(*columns.values(), strict=True):
            writer.writerow("" if value is _ABSENT else cells.to_cell(value) for value in row)


def write_parquet(runs: Sequence[Run], path: Path, objectives: Mapping[str, Objective]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    fields, arrays = [], []
    for name, values in _columns(runs, objectives).items():
        present = [value for value in values if value is not _ABSENT]
        kinds = {type(unspelled(value)) for value in present}
        spellings = " ".join(dict.fromkeys(str(value) for value in present if isinstance(value, Spelled)))
        native = (
            name in _LIST_COLUMNS
            or kinds in (set(), {bool}, {float})
            or (kinds == {int} and all(abs(value) < 2**63 for value in present))
            or (kinds == {str} and all(value == value.encode(errors="replace").decode() for value in present))
        )
        encode = unspelled if native else lambda value: to_json_text(tagged(value))
        arrays.append(pa.array([None if value is _ABSENT else encode(value) for value in values]))
        metadata = JSON_COLUMN if not native else {SPELLINGS: spellings.encode()} if spellings else None
        fields.append(pa.field(name.encode(errors="replace"), arrays[-1].type, metadata=metadata))
    with path.open("wb") as file:
        table = pa.Table.from_arrays(arrays, schema=pa.schema(fields))
        pq.write_table(table, file, compression="zstd", write_page_checksum=True)


def _gather(table: DataTable, columns: dict[str, str], *, numeric: bool) -> list[dict[str, Any]]:
    """For each row, the named values that it has."""
    rows: list[dict[str, Any]] = [{} for _ in table.lines]
    for name, column in columns.items():
        as_numbers = numeric and column not in table.encoded
        values = (
            cells.measurements(table, column) if as_numbers else cells.values(table, column, exported=True)
        )
        for row, cell, value in zip(rows, table.columns[column], values, strict=True):
            absent = cell is None if table.typed else cell == ""
            if not absent and (not numeric or is_finite(value)):
                row[name] = value
    return rows


def read_own_table(table: DataTable, recorded: Recorded) -> None:
    fixed = {
        name: column for name in (*_TEXT_COLUMNS, *_LIST_COLUMNS, _SERIES) if (column := table.find(name))
    }
    groups: dict[str, dict[str, str]] = {"input": {}, "config": {}, "metric": {}, "telemetry": {}}
    for column in table.columns:
        prefix, _, name = column.partition("/")
        if prefix.lower() in groups and name:
            groups[prefix.lower()][name] = column
        elif column.isidentifier() and column not in fixed.values() and cells.holds_numbers(table, column):
            groups["metric"][column] = column
        elif column not in fixed.values():
            recorded.ignored_columns.append(column)
    rows = {
        kind: _gather(table, group, numeric=kind in ("metric", "telemetry")) for kind, group in groups.items()
    }
    lists = _gather(
        table, {name: fixed[name] for name in (*_LIST_COLUMNS, _SERIES) if name in fixed}, numeric=False
    )
    text = {
        name: cells.texts(table, fixed[name], exported=True) if name in fixed else [""] * len(table.lines)
        for name in _TEXT_COLUMNS
    }
    several = len(set(text["workload"])) > 1
    objectives: dict[str, Objective] = {}
    for row, extras in enumerate(lists):
        cell = {name: column[row] for name, column in text.items()}
        if cell["status"].lower() not in tuple(Status):
            raise InputError(f"{table.place(row)}: {unknown_name('status', cell['status'], Status)}")
        if not cell["workload"]:
            raise InputError(f"{table.place(row)} has no workload")
        written = Job(cell["workload"], rows["input"][row], cell["machine"])
        workload = recorded.workload_name(written.workload, one_of_many=several)
        job = recorded.job(workload, written.inputs, written.machine)
        recorded.add(
            job,
            rows["config"][row],
            Status(cell["status"].lower()),
            rows["metric"][row],
            read_timestamp(cell["timestamp"]),
            samples=scaled_samples(extras.get("samples")),
            telemetry=rows["telemetry"][row],
            reason=cell["reason"],
            **provenance({**cell, "warnings": extras.get("run_warnings"), "series": extras.get(_SERIES)}),
            **recorded.exported_id(cell["run_id"], job, written),
        )
        if workload not in objectives:
            objectives[workload] = _objective(cell["objective"], extras.get("limits"))
    for workload, objective in objectives.items():
        recorded.describe(workload, objective)


def _objective(goal: str, limits: Any) -> Objective:
    parts = re.split(r"; (?=m(?:in|ax)imize )", (goal or "minimize seconds").replace("\xa0", " "), flags=re.I)
    goals = [(direction.lower(), metric) for direction, _, metric in (part.partition(" ") for part in parts)]
    if any(direction not in ("minimize", "maximize") or not metric for direction, metric in goals):
        raise InputError(f"the objective {goal!r} should read like 'minimize seconds'")
    written = tuple(map(str, limits)) if isinstance(limits, list) else ()
    for limit in written:
        expression(limit)
    return Objective.of([Objective(metric, direction == "maximize", written) for direction, metric in goals])
