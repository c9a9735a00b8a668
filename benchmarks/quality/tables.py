"""The measured databases, compilers, encoders and servers, as their folder's index lists them."""

import csv
import gzip
from dataclasses import dataclass
from functools import cache, cached_property

from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.core.values import parse_value
from autotune.learning.replay_spaces import RecordedSpace
from autotune.stats.objective import Objective

from .common import data_file

SECOND = "second"


@dataclass(frozen=True, eq=False)
class Table:
    file: str
    system: str
    uses: list[str]
    maximize: bool

    @property
    def objective(self) -> Objective:
        """What is minimised is a time, and its unit makes no difference."""
        return Objective("rate", maximize=True) if self.maximize else Objective("seconds")

    @cached_property
    def recorded(self) -> RecordedSpace:
        """A system is a workload, and each of its tables a machine. An empty cell is an inactive knob."""
        job, value_of, runs = Job(self.system, {}, self.file.removesuffix(".csv.gz")), cache(parse_value), []
        with gzip.open(data_file("systems") / self.file, "rt", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                results = {self.objective.metric: row.pop("objective"), SECOND: row.pop("objective2", "")}
                config = {name: value_of(text) for name, text in row.items() if text}
                if results[self.objective.metric]:
                    runs.append(Run(job, config, metrics={k: float(v) for k, v in results.items() if v}))
                else:
                    runs.append(Run(job, config, Status.CRASHED))
        return RecordedSpace(runs, self.objective)


@cache
def _index() -> list[Table]:
    with data_file("systems/index.csv").open(encoding="utf-8") as file:
        return [
            Table(row["file"], row["system"], row["use"].split(), row["direction"] == "max")
            for row in csv.DictReader(file)
        ]


def tables(use: str) -> list[Table]:
    return [table for table in _index() if use in table.uses]
