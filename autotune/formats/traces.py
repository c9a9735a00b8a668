"""A manifest of LLM serving configurations, each with a file that holds its power trace."""

import csv
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, naming
from autotune.core.run import Run, Status
from autotune.core.values import INACTIVE, format_value
from autotune.files.csv_tables import read_table
from autotune.files.headings import normal_name, words_of
from autotune.files.output import FileKind, check_output, output_file, write_output
from autotune.files.tables import DataTable
from autotune.formats import cells
from autotune.formats.columns import is_bookkeeping
from autotune.formats.recorded import Recorded
from autotune.formats.vocabulary import MEASUREMENTS, unit_in, unit_seconds
from autotune.space.conditions import inferred_condition
from autotune.space.space import Space
from autotune.stats.objective import Objective

MANIFEST_NAME = "traces_summary.csv"
# Exported traces look just like recorded ones, so this hidden file lists those that an export may replace.
_WRITTEN_LIST = ".autotune-export"
_LIST_MARK = "These files were written by autotune export."
_LABEL = "model_label"
_FILE = "trace_file"
_COUNTS = ("num_gpus", "max_num_seqs")
_TRACE_HEADER = ("relative_time_s", "power_total_W")
_WATTS = {"mw": 1e-3, "kw": 1e3}
# As in Llama-3.1-70B, or Qwen3-30B-A3B with 3 billion parameters active.
_MODEL_SIZE = re.compile(
    r"(?<![\w.])(\d{1,4}(?:\.\d{1,3})?)B(?:-A(\d{1,4}(?:\.\d{1,3})?)B)?(?![a-z\d])", re.I
)

Trace = tuple[tuple[float, float], ...]


def is_manifest(table: DataTable) -> bool:
    return table.find(_FILE) is not None


def read_manifest(table: DataTable, recorded: Recorded) -> None:
    label_column = table.require(_LABEL)
    file_column = table.require(_FILE)
    others = [c for c in table.columns if c not in (label_column, file_column)]
    recorded.ignored_columns = list(filter(is_bookkeeping, others))
    recorded.ignored_columns += map(table.require, recorded.options.ignore)
    knobs = {
        normal_name(column): _knob_values(table, column)
        for column in others
        if column not in recorded.ignored_columns
    }
    if not knobs:
        raise InputError(f"a trace manifest needs knobs between {_LABEL} and {_FILE}, such as num_gpus")
    labels = [str(label) for label in cells.values(table, label_column)]
    workload = recorded.options.workload or recorded.file_stem
    configs = [
        {k: v[row] for k, v in knobs.items() if not cells.is_empty(v[row])} for row in range(len(labels))
    ]
    # A knob may be empty only where another knob switches it off.
    required = [knob for knob in knobs if inferred_condition(knob, configs) is None]
    missing = []
    for row, (label, name) in enumerate(zip(labels, cells.texts(table, file_column), strict=True)):
        empty = [knob for knob in required if knob not in configs[row]] if label else [_LABEL]
        if empty:
            raise InputError(f"{table.place(row)} has no {empty[0]}")
        if (path := recorded.beside(name)) is None:
            missing.append(name or f"(none named on {table.place(row)})")
            continue
        trace = _read_trace(path, recorded)
        job = recorded.job(workload, {_LABEL: label})
        recorded.add(job, configs[row], Status.OK, trace_metrics(trace), power_trace=trace)
    if missing:
        recorded.warnings.append(
            f"{len(missing)} of its {len(labels)} traces are missing, so those rows give only the space: "
            + ", ".join(missing)
        )
    recorded.describe(
        workload,
        Objective("joules"),
        space=Space.from_configs(configs).to_json(),
        implied_inputs={_LABEL: {label: _model_size(label) for label in labels}},
    )


def _knob_values(table: DataTable, column: str) -> list[Any]:
    if normal_name(column) in _COUNTS:
        return [int(count) if count.is_integer() else count for count in cells.numbers(table, column)]
    return cells.values(table, column)


def _model_size(label: str) -> dict[str, float]:
    if (size := _MODEL_SIZE.search(label)) is None:
        return {}
    return {"total_params_billions": float(size[1]), "activated_params_billions": float(size[2] or size[1])}


def _trace_column(table: DataTable, usual: str, words: set[str]) -> str:
    matches = [column for column in table.columns if words.intersection(words_of(column))]
    return table.find(usual) or (matches[0] if len(matches) == 1 else table.require(usual))


def _read_trace(path: Path, recorded: Recorded) -> Trace:
    with naming(path):
        table = read_table(path, MEASUREMENTS, recorded.options.decimal)
        time_column = _trace_column(table, _TRACE_HEADER[0], {"time", "seconds"})
        power_column = _trace_column(table, _TRACE_HEADER[1], {"power", "watts"})
        seconds_each = unit_seconds(unit_in(time_column) or "s")
        watts_each = _WATTS.get(re.split(r"[\W_]+", power_column.lower().strip(")]"))[-1], 1.0)
        times = [time * seconds_each for time in cells.numbers(table, time_column)]
        watts = [power * watts_each for power in cells.numbers(table, power_column)]
        if len(times) < 2 or times[0] == times[-1]:
            raise InputError("a trace needs readings at two or more times")
        for row, (before, time) in enumerate(itertools.pairwise(times), 1):
            if time < before:
                raise InputError(f"{table.place(row)}: the time goes backwards")
        if min(watts) < 0:
            raise InputError(f"{table.place(watts.index(min(watts)))}: the power is negative")
    recorded.warnings += [f"the trace {path.name}: {warning}" for warning in table.warnings]
    return tuple(zip(times, watts, strict=True))


def trace_metrics(trace: Trace) -> dict[str, float]:
    seconds = trace[-1][0] - trace[0][0]
    joules = sum((t1 - t0) * (w0 + w1) / 2 for (t0, w0), (t1, w1) in itertools.pairwise(trace))
    peak = max(watts for _, watts in trace)
    return {"seconds": seconds, "joules": joules, "mean_watts": joules / seconds, "peak_watts": peak}


def _label(run: Run) -> str:
    inputs = run.job.inputs
    named = next((inputs[name] for name in (_LABEL, "model_id", "model") if name in inputs), run.job.workload)
    return format_value(named)


def write_traces(runs: Sequence[Run], manifest: Path) -> int:
    """Writes the manifest, with the traces in a folder beside it. Returns how many runs have one."""
    traced = [run for run in runs if run.ok and run.power_trace]
    if not traced:
        raise InputError("none of these runs has a power trace; export them as CSV, Parquet or T4")
    if len({(run.job.machine, run.job.workload) for run in traced}) > 1:
        raise InputError("a trace manifest holds one workload on one machine; name a job and give --machine")
    if len({run.job for run in traced}) > len({_label(run) for run in traced}):
        raise InputError(
            "a trace manifest tells jobs apart only by model; choose the other inputs with --input"
        )
    knobs = list(dict.fromkeys(knob for run in traced for knob in run.config))
    rows: list[list[Any]] = [[_LABEL, *knobs, _FILE]]
    repeats: dict[str, int] = {}
    files: dict[str, Sequence[Sequence[Any]]] = {}
    for run in traced:
        words = [_label(run), *(f"{k}_{format_value(run.config[k])}" for k in knobs if k in run.config)]
        stem = re.sub(r"[^\w.-]+", "-", "_".join(words), flags=re.ASCII).lstrip(".-")[:200]
        count = repeats[stem.lower()] = repeats.get(stem.lower(), 0) + 1
        name = f"traces/{stem}{f'~{count}' if count > 1 else ''}.csv"
        files[name] = [_TRACE_HEADER, *run.power_trace]
        rows.append([_label(run), *(run.config.get(knob, INACTIVE) for knob in knobs), name])
    _write_files(manifest.parent, files | {manifest.name: rows})
    return len(traced)


def _write_files(folder: Path, files: dict[str, Sequence[Sequence[Any]]]) -> None:
    """Writes the rows of each named file, or nothing if that would replace a file of the user's."""
    listing = folder / _WRITTEN_LIST
    written = listing.read_text(encoding="utf-8").splitlines()[1:] if listing.is_file() else []
    ours = {folder / name for name in written}
    kind = FileKind("an export", ours.__contains__)
    for name in files:
        check_output(folder / name, kind)
    lines = [_LIST_MARK, *sorted({*written, *files})]
    write_output(listing, FileKind.opening_with("a list", _LIST_MARK), "\n".join(lines) + "\n")
    for name, rows in files.items():
        with output_file(folder / name, kind) as draft, draft.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(
                ["" if value is INACTIVE else cells.to_cell(value) for value in row] for row in rows
            )
