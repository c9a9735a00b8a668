"""Parts: Parquet files of runs, which never change once they are written.

Rows are sorted by job key. A part's name holds its first and last key and its footer lists its jobs, so
reading one job opens few files and decodes few rows.
"""

import hashlib
import itertools
import re
import zlib
from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from autotune.core.curve import Curve
from autotune.core.doubts import Doubt
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.core.values import Config
from autotune.store.files import FORMAT_VERSION, check_version, to_json_text
from autotune.store.records import JobCount
from autotune.store.tagged import from_tagged_text, tagged

SUFFIX = ".parquet"
MOST_ROWS = 32_768
_GROUP_ROWS = 2_048
_NAME = re.compile(r"([0-9a-f]{16})-([0-9a-f]{16})-(\d+)-[0-9a-f]+\.parquet")
_TEXT_FIELDS = ("id", "status", "reason", "output", "fingerprint", "origin", "phase", "node", "paid_by")
# JSON keeps the types and order of values that differ from one workload, or one run, to the next.
_JSON_FIELDS = ("metrics", "telemetry")
_RESULT_COLUMNS = [
    *("id", "inputs", "config", "status", "metrics", "telemetry"),
    *("fingerprint", "origin", "phase", "timestamp", "series", "reason"),
]
_RUN_COLUMNS = [*_RESULT_COLUMNS, "output", "node", "samples", "power_trace", "warnings", "paid_by", "curve"]
_STATUSES = {status.value: status for status in Status}


def part_name(runs: Sequence[Run]) -> str:
    """Names a part by its runs, so that a seal or an import that is done twice leaves one file."""
    digest = hashlib.sha256(to_json_text(sorted(run.id for run in runs)).encode()).hexdigest()[:24]
    return f"{runs[0].job.key}-{runs[-1].job.key}-{len(runs)}-{digest}{SUFFIX}"


def may_hold(name: str, keys: Collection[str] | None) -> bool:
    named = _NAME.fullmatch(name)
    if keys is None or named is None:
        return True
    first, last = named[1], named[2]
    return any(first <= key <= last for key in keys)


def row_count(name: str) -> int:
    named = _NAME.fullmatch(name)
    return int(named[3]) if named else 0


def _column(kind: Any, length: int, buffers: list[Any], children: list[Any] | None = None) -> Any:
    """Makes an Arrow array with no nulls. `pyarrow.array` would import pandas, which takes 0.25 s."""
    import pyarrow as pa

    return pa.Array.from_buffers(kind, length, [None, *map(pa.py_buffer, buffers)], children=children)


def _texts(values: Iterable[str]) -> Any:
    import pyarrow as pa

    encoded = [value.encode(errors="backslashreplace") for value in values]
    offsets = array("q", itertools.accumulate(map(len, encoded), initial=0))
    return _column(pa.large_string(), len(encoded), [offsets, b"".join(encoded)])


def _numbers(values: Sequence[Any], depth: int = 0) -> Any:
    """Makes a column of floats, or of lists of them that nest to this depth."""
    import pyarrow as pa

    if depth == 0:
        return _column(pa.float64(), len(values), [array("d", values)])
    items = _numbers([item for value in values for item in value], depth - 1)
    offsets = array("i", itertools.accumulate(map(len, values), initial=0))
    return _column(pa.list_(items.type), len(values), [offsets], [items])


def write_part(path: Path, runs: Sequence[Run]) -> None:
    """Writes runs of one workload, which are sorted by job key."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    groups = [list(group) for _, group in itertools.groupby(runs, key=lambda run: run.job.key)]
    jobs = {id(run.job): run.job for run in runs}
    inputs = {identity: to_json_text(tagged(job.inputs)) for identity, job in jobs.items()}
    table = pa.table(
        {
            "workload": _texts(run.job.workload for run in runs),
            "inputs": _texts(inputs[id(run.job)] for run in runs),
            "machine": _texts(run.job.machine for run in runs),
            "config": _texts(to_json_text(tagged(run.config)) for run in runs),
            **{name: _texts(to_json_text(getattr(run, name)) for run in runs) for name in _JSON_FIELDS},
            **{name: _texts(getattr(run, name) for run in runs) for name in _TEXT_FIELDS},
            "samples": _numbers([run.samples for run in runs], depth=1),
            "power_trace": _numbers([run.power_trace for run in runs], depth=2),
            "warnings": _texts(to_json_text([doubt.to_json() for doubt in run.doubts]) for run in runs),
            "curve": _texts(to_json_text(run.curve.to_json()) if run.curve else "" for run in runs),
            "series": _column(pa.int64(), len(runs), [array("q", (run.series for run in runs))]),
            "timestamp": _numbers([run.timestamp for run in runs]),
        }
    )
    index = to_json_text(
        {
            "workload": runs[0].job.workload,
            "jobs": [[g[0].job.key, tagged(g[0].job.inputs), g[0].job.machine, len(g)] for g in groups],
        }
    )
    footer = {"format": str(FORMAT_VERSION), "index": index, "index_crc32": str(zlib.crc32(index.encode()))}
    options = {"write_statistics": False, "write_page_checksum": True, "store_schema": False}
    with (
        path.open("wb") as file,
        pq.ParquetWriter(file, table.schema, compression="zstd", **options) as writer,
    ):
        writer.write_table(table, row_group_size=_GROUP_ROWS)
        writer.add_key_value_metadata(footer)


@lru_cache(maxsize=256)
def _read_index(index: bytes) -> dict[str, JobCount]:
    """Parses a footer's list of jobs. A server or a search asks for the same ones again and again."""
    listed = from_tagged_text(index)
    return {
        key: JobCount(Job(listed["workload"], inputs, machine), count)
        for key, inputs, machine, count in listed["jobs"]
    }


@dataclass(frozen=True)
class Part:
    """An open part. Its methods take the keys of the jobs that are wanted, or None for all."""

    parquet: Any
    # By key, in the order of the rows.
    jobs: dict[str, JobCount]

    def ids(self, keys: Collection[str] | None) -> list[str]:
        return [name for _, rows in self._rows(keys, ["id"]) for name in rows.column("id").to_pylist()]

    def runs(self, keys: Collection[str] | None) -> list[Run]:
        return [run for job, rows in self._rows(keys, _RUN_COLUMNS) for run in self._decode(job, rows)]

    def results(self, keys: Collection[str] | None, configs: dict[str, Config]) -> list[Run]:
        """Runs without their bulky fields. `configs` holds the configurations parsed so far, to share."""
        return [
            run for job, rows in self._rows(keys, _RESULT_COLUMNS) for run in self._decode(job, rows, configs)
        ]

    def _rows(self, keys: Collection[str] | None, columns: list[str]) -> Iterator[tuple[Job, Any]]:
        """Each wanted job, with its rows."""
        spans = []
        start = 0
        for key, held in self.jobs.items():
            if keys is None or key in keys:
                spans.append((held.job, start, held.runs))
            start += held.runs
        if not spans:
            return
        size = self.parquet.metadata.row_group(0).num_rows
        groups = sorted(
            {g for _, start, count in spans for g in range(start // size, (start + count - 1) // size + 1)}
        )
        # A column that an older part lacks is left out, so its field keeps its default.
        table = self.parquet.read_row_groups(groups, columns, use_threads=False)
        places = {group: place for place, group in enumerate(groups)}
        for job, start, count in spans:
            rows = table.slice(places[start // size] * size + start % size, count)
            if rows.num_rows != count:
                raise ValueError("rows are missing")
            yield job, rows

    def _decode(self, job: Job, rows: Any, configs: dict[str, Config] | None = None) -> list[Run]:
        columns = rows.to_pydict()
        inputs = columns.pop("inputs")
        texts = columns["config"]
        jobs = {text: replace(job, inputs=from_tagged_text(text)) for text in set(inputs)}
        if configs is not None:
            new = list(set(texts).difference(configs))
            configs.update(zip(new, _parse_all(new), strict=True))
        columns["job"] = [jobs[text] for text in inputs]
        columns["config"] = _parse_all(texts) if configs is None else [configs[text] for text in texts]
        columns["status"] = [_STATUSES[status] for status in columns["status"]]
        for name in ("metrics", "telemetry"):
            columns[name] = _parse_all(columns[name])
        if "samples" in columns:
            columns["samples"] = map(tuple, columns["samples"])
            columns["power_trace"] = [tuple(map(tuple, trace)) for trace in columns["power_trace"]]
        if "curve" in columns:
            columns["curve"] = [
                Curve.from_json(from_tagged_text(text)) if text else None for text in columns["curve"]
            ]
        if "warnings" in columns:
            stored = _parse_all(columns.pop("warnings"))
            columns["doubts"] = [tuple(map(Doubt.from_json, doubts)) for doubts in stored]
        return [Run(**dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]


def _parse_all(texts: list[str]) -> list[Any]:
    return from_tagged_text(f"[{','.join(texts)}]")


class DamagedPartError(Exception):
    pass


@contextmanager
def open_part(path: Path) -> Iterator[Part]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        try:
            parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            footer = parquet.metadata.metadata
            check_version(int(footer[b"format"]), path)
            if zlib.crc32(footer[b"index"]) != int(footer[b"index_crc32"]):
                raise ValueError("its list of jobs fails its checksum")
            yield Part(parquet, _read_index(footer[b"index"]))
        except (pa.ArrowException, OSError, ValueError, LookupError, TypeError, ArithmeticError) as error:
            if getattr(error, "errno", None):
                raise
            raise DamagedPartError(" ".join(str(error).split())) from error
