"""How alike two jobs of one workload are, from their inputs and machines alone.

Notation:
    values      each recorded job's numeric inputs (jobs, inputs); logs: the same on a log scale
    distance    a recorded job counts exp(-distance) as much as the job itself would
    level       a job's overall score, such as its log seconds at its fast configurations
"""

import difflib
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from autotune.core.job import Job, Machine
from autotune.core.values import format_value, is_number, key_of
from autotune.models.algebra import Factor
from autotune.models.encoding import is_round
from autotune.models.file_sizes import is_size, size_name

# Distances: a recorded job counts exp(-distance) as much as the job itself would.
_PER_LOG_INPUT = 2.5
_OTHER_ROUNDNESS = 1.0
_OTHER_NAME = 1.0
_OTHER_MACHINE = 1.5
_UNLIKE_MACHINE = 2.0

# Standard deviations of a job's overall level, on a log scale, by what differs.
_SLOPE = 1.0
# Most programs take about twice as long for twice the bytes.
_SLOPE_OF_BYTES = 0.3
_CURVE = 0.3
_MACHINE = 0.7
# For a name that comes with numbers, such as a file's size, and for one of which nothing else is known.
_DESCRIBED_NAME = 0.4
_BARE_NAME = 2.0
_REPEAT = 0.05


def _log(value: float) -> float:
    return math.log(value) if value > 0 else math.asinh(value) - 1


@lru_cache(maxsize=4096)
def _name_likeness(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one.lower()[:80], other.lower()[:80]).ratio()


def _unlikeness(one: str, other: str, machines: Mapping[str, Machine]) -> float:
    """From 0 to about 1. Machines of one family tend to have like names, which may be all that is known."""
    by_name = 1 - _name_likeness(one, other)
    if one not in machines or other not in machines:
        return by_name
    a = machines[one]
    b = machines[other]
    cores = abs(math.log2(max(a.cores, 1) / max(b.cores, 1)))
    return by_name + (a.devices != b.devices) + min(cores / 4, 1)


class JobTable:
    """A workload's recorded jobs, as numbers. `sizes` are those of their files, by job key and input."""

    def __init__(
        self,
        jobs: Sequence[Job],
        implied: Mapping[str, Mapping[str, Mapping[str, Any]]],
        machines: Mapping[str, Machine],
        sizes: Mapping[str, Mapping[str, int]] | None = None,
    ) -> None:
        self._file_sizes = sizes or {}
        self.jobs = jobs
        self.machines = machines
        self._implied = implied
        described = [self.inputs_of(job) for job in jobs]
        names = sorted({name for inputs in described for name in inputs})
        self.numbers = [n for n in names if all(is_number(inputs.get(n, 0)) for inputs in described)]
        self.names = [name for name in names if name not in self.numbers]
        self.values = np.array([self._values(job) for job in jobs]).reshape(len(jobs), len(self.numbers))
        self._logs = np.vectorize(_log, otypes=[float])(self.values)
        self._labels = np.array([self._label(job) for job in jobs], dtype=object).reshape(len(jobs), -1)
        self.machine_names, self._machine_of = np.unique([job.machine for job in jobs], return_inverse=True)
        # A whole size that is a power of two often takes another path through a library.
        self._sizes = np.array([name in jobs[0].inputs for name in self.numbers], dtype=bool)

    def inputs_of(self, job: Job) -> dict[str, Any]:
        """With those that follow from them, such as the size of a model or a file."""
        sizes = self._file_sizes.get(job.key, {})
        implied: dict[str, Any] = {size_name(name): size for name, size in sizes.items()}
        for name, value in job.inputs.items():
            implied |= self._implied.get(name, {}).get(format_value(value), {})
        return implied | job.inputs

    def _values(self, job: Job) -> list[float]:
        inputs = self.inputs_of(job)
        return [float(inputs[name]) if is_number(inputs.get(name)) else math.nan for name in self.numbers]

    def _label(self, job: Job) -> list[str]:
        return [key_of(job.inputs.get(name)) for name in self.names]

    def _name_std(self, job: Job) -> float:
        """How far a job's named inputs may set its level apart from what its numbers suggest."""
        known = self.inputs_of(job)
        described = any(name in known for name in self.numbers if name not in self.jobs[0].inputs)
        return _DESCRIBED_NAME if described else _BARE_NAME

    def has_seen(self, name: str, value: Any) -> bool:
        return name in self.names and bool((self._labels[:, self.names.index(name)] == key_of(value)).any())

    def distances(self, job: Job) -> np.ndarray:
        values = np.array(self._values(job))
        gaps = np.abs(self._logs - [_log(value) for value in values])
        gaps = np.where(np.isnan(gaps), 0.5 * (np.isnan(self._logs) != np.isnan(values)), gaps)
        distances = _PER_LOG_INPUT * np.sqrt((gaps**2).sum(axis=1))
        distances += _OTHER_ROUNDNESS * ((is_round(self.values) != is_round(values)) & self._sizes).any(
            axis=1
        )
        distances += _OTHER_NAME * (self._labels != np.array(self._label(job), dtype=object)).sum(axis=1)
        by_machine = [
            0.0
            if name == job.machine
            else _OTHER_MACHINE + _UNLIKE_MACHINE * _unlikeness(job.machine, name, self.machines)
            for name in map(str, self.machine_names)
        ]
        return distances + np.array(by_machine)[self._machine_of]

    def features(self, job: Job) -> tuple[float, ...]:
        """For a tree model; -1 where something is not known."""
        values = self._values(job)
        machine = self.machines.get(job.machine)
        hardware = [machine.cores, machine.gpus, machine.neuron_cores] if machine else [-1] * 3
        features = [*map(_log, values), *is_round(np.array(values))[self._sizes], *hardware]
        return tuple(float(each) if math.isfinite(each) else -1.0 for each in features)

    def level(self, job: Job, others: Sequence[Job], levels: np.ndarray, slope: float) -> tuple[float, float]:
        """The mean and standard deviation of `job`'s level, such as its log seconds, from those of `others`.

        It is a small Gaussian process over jobs: a power law in each input, whose exponents sum to about
        `slope` until the data says otherwise, and an offset for each machine and named input.
        """
        jobs = [*others, job]
        logs = np.array([[_log(value) for value in self._values(each)] for each in jobs])
        known = np.maximum((~np.isnan(logs)).sum(axis=0), 1)
        logs = np.nan_to_num(logs - np.nansum(logs, axis=0) / known)
        machines = np.array([each.machine for each in jobs])
        labels = np.array([repr(self._label(each)) for each in jobs])
        same_machine = machines[:, None] == machines
        curve = np.exp(-np.abs(logs[:, None] - logs).sum(axis=2) / 3)
        slope_stds = np.array([_SLOPE_OF_BYTES if is_size(name) else _SLOPE for name in self.numbers])
        name_stds = np.array([self._name_std(each) for each in jobs])
        covariance = 100 + (logs * slope_stds**2) @ logs.T + _CURVE**2 * curve * (1 + same_machine) / 2
        covariance += _MACHINE**2 * same_machine + np.outer(name_stds, name_stds) * (
            labels[:, None] == labels
        )
        covariance += _REPEAT**2 * np.eye(len(jobs))
        varies = np.ptp(logs, axis=0) > 0
        expected = slope * logs.sum(axis=1) / max(varies.sum(), 1)
        expected += (levels - expected[:-1]).mean()
        residuals = levels - expected[:-1]
        weights, solved = Factor(covariance[:-1, :-1]).solve(np.c_[covariance[:-1, -1], residuals]).T
        variance = covariance[-1, -1] - weights @ covariance[:-1, -1]
        reduced_chi_square = (residuals @ solved + 2) / (len(others) + 1)
        return float(expected[-1] + weights @ residuals), math.sqrt(
            max(variance * reduced_chi_square, _REPEAT**2)
        )
