"""Tables that measured the same configurations on several inputs, releases or machines."""

import csv
import gzip
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import parse_value
from autotune.learning.replay_spaces import RecordedSpace

from .common import data_file

_PREFIX = "objective@"


@dataclass(frozen=True, eq=False)
class Variants:
    """One program, with a recorded space for each column of its table."""

    name: str
    spaces: list[RecordedSpace]


def _job(folder: str, program: str, column: str) -> Job:
    if folder == "by-machine":
        return Job(program, {}, column)
    return Job(program, {folder.removeprefix("by-"): column}, "recorded")


def _read(path: Path) -> Variants:
    program = path.name.removesuffix(".csv.gz")
    with gzip.open(path, "rt", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    columns = [name for name in rows[0] if name.startswith(_PREFIX)]
    value_of = cache(parse_value)
    configs = [{name: value_of(text) for name, text in row.items() if name not in columns} for row in rows]
    spaces = []
    for column in columns:
        job = _job(path.parent.name, program, column.removeprefix(_PREFIX))
        runs = [
            Run(job, config, metrics={"seconds": float(row[column])})
            for config, row in zip(configs, rows, strict=True)
        ]
        spaces.append(RecordedSpace(runs))
    return Variants(program, spaces)


@cache
def variants(folder: str) -> list[Variants]:
    """Every table of `by-input`, `by-release` or `by-machine`."""
    return [_read(path) for path in sorted(data_file(folder).glob("*.csv.gz"))]
