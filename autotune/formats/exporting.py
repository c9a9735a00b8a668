"""Writes recorded runs to a file that other tools, and `import`, can read."""

import gzip
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from autotune.core.errors import AutotuneError, InputError, unknown_name
from autotune.core.run import Run
from autotune.core.values import format_value
from autotune.files.output import FileKind, output_file
from autotune.formats.own_table import write_csv, write_parquet
from autotune.formats.t4 import write_t4
from autotune.formats.traces import MANIFEST_NAME, write_traces
from autotune.stats.objective import Objective
from autotune.store.store import Store

_WRITERS = {"csv": write_csv, "parquet": write_parquet, "t4": write_t4}
FORMATS = (*_WRITERS, "traces")
_SUFFIXES = {".csv": "csv", ".parquet": "parquet", ".pq": "parquet", ".json": "t4", ".t4": "t4"}
# A table that has been given a column of the user's own, at either end, no longer counts as an export.
_OWN_COLUMNS = rb"workload,machine,(?s:.*?),timestamp,run_id\r?\n"
_OWN_T4 = rb'\{"schema_version":[^\n]*"results":\[\n\{"timestamp":[^\n]*"autotune":\{'
_OPENING_BYTES = 1 << 20


def choose_format(path: Path, format: str | None) -> str:
    chosen = format.lower() if format else _SUFFIXES.get(Path(path.name.lower().removesuffix(".gz")).suffix)
    if chosen is None:
        raise InputError(
            f"the name {path} shows no format; end it in .csv, .parquet or .json, or give --format"
        )
    if chosen not in FORMATS:
        raise unknown_name("format", chosen, FORMATS)
    return chosen


def export_runs(
    runs: Iterable[Run],
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    objectives: Mapping[str, Objective] | None = None,
) -> int:
    """Writes the runs, and returns how many. With no `format`, the file's suffix decides.

    For the format `traces`, `path` is a folder or the manifest. `objectives` are by workload.
    """
    path = Path(path)
    runs = list(runs)
    format = choose_format(path, format)
    if format == "traces":
        return write_traces(runs, path if path.suffix.lower() == ".csv" else path / MANIFEST_NAME)
    packed = path.suffix.lower() == ".gz"
    if packed and format == "parquet":
        raise InputError("Parquet is compressed already; leave out .gz")
    goals = {run.job.workload: Objective() for run in runs} | dict(objectives or {})
    with output_file(path, FileKind("an export", _is_export)) as temporary:
        _WRITERS[format](runs, temporary, goals)
        if packed:
            _pack(temporary)
    return len(runs)


def _is_export(path: Path) -> bool:
    """Whether `export_runs` wrote this file, in any format."""
    with path.open("rb") as file:
        opening = file.read(_OPENING_BYTES)
    try:
        if opening.startswith(b"PAR1"):
            import pyarrow.parquet as pq

            opening = ",".join(pq.read_schema(path).names).encode() + b"\n"
        elif opening.startswith(b"\x1f\x8b"):
            with gzip.open(path) as packed:
                opening = packed.read(_OPENING_BYTES)
    except (OSError, ValueError, EOFError, zlib.error):
        return False
    return any(re.match(pattern, opening) for pattern in (_OWN_COLUMNS, _OWN_T4))


def _pack(path: Path) -> None:
    """Compresses the file in place, so that it keeps its mode."""
    with tempfile.TemporaryFile(dir=path.parent) as unpacked:
        with path.open("rb") as file:
            shutil.copyfileobj(file, unpacked)
        unpacked.seek(0)
        with path.open("wb") as output, gzip.GzipFile("", "wb", 6, output) as packed:
            shutil.copyfileobj(unpacked, packed)


def select_runs(
    store: Store, workload: str | None, inputs: Mapping[str, Any] | None = None, machine: str | None = None
) -> list[Run]:
    """The stored runs that match. Whatever is left out matches everything; input values may be text."""
    names = [record.name for record in store.workloads()] if workload is None else [workload]
    jobs = [count.job for name in names for count in store.jobs(name)]
    if not jobs:
        raise AutotuneError(f"{workload or 'the store'} has no recorded runs")
    if machine is not None:
        if machine not in (machines := sorted({job.machine for job in jobs})):
            raise unknown_name("machine", machine, machines)
        jobs = [job for job in jobs if job.machine == machine]
    for name, value in (inputs or {}).items():
        recorded = [job for job in jobs if name in job.inputs]
        if not recorded:
            raise unknown_name("input", name, sorted({known for job in jobs for known in job.inputs}))
        jobs = [job for job in recorded if job.has_input(name, value)]
        if not jobs:
            values = dict.fromkeys(format_value(job.inputs[name]) for job in recorded)
            raise unknown_name(f"value of {name}", value, values)
    return [run for name in names for run in store.runs(name, [job for job in jobs if job.workload == name])]
