"""Jobs whose configurations were all recorded, so that a search can be scored without running anything."""

import logging
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from autotune.core.errors import InputError
from autotune.core.evidence import by_config
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import Config, is_number, key_of
from autotune.formats.reading import read_file
from autotune.formats.recorded import UNKNOWN_MACHINE, Recorded
from autotune.space.expressions import OF_DEFAULT
from autotune.space.space import Space
from autotune.stats.objective import Objective

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class RecordedSpace:
    """One job's runs, one for each configuration. At least one of them meets the objective."""

    runs: Sequence[Run]
    objective: Objective = field(default_factory=Objective)

    @property
    def job(self) -> Job:
        return self.runs[0].job

    @cached_property
    def space(self) -> Space:
        """In order of the knobs' values: a file that lists its best run first must not give that away."""
        configs = [run.config for run in self.runs]
        names = dict.fromkeys(name for config in configs for name in config)
        return Space.from_configs(
            sorted(configs, key=lambda config: [_order(config.get(name)) for name in names])
        )

    @cached_property
    def _by_config(self) -> dict[str, Run]:
        return {key_of(run.config): run for run in self.runs}

    def run_of(self, config: Config) -> Run | None:
        """None for a configuration outside the space."""
        return self._by_config.get(key_of(config))

    @cached_property
    def percents(self) -> dict[str, float]:
        """Each configuration's percent of the best, by `key_of`; 0 for one that fails or breaks a limit."""
        accepted = {key: run for key, run in self._by_config.items() if self.objective.accepts(run)}
        values = np.array([run.metrics[self.objective.metric] for run in accepted.values()], dtype=float)
        if values.min() > 0:
            shares = values / values.max() if self.objective.maximize else values.min() / values
        else:
            # Ratios mean nothing across zero; the way from the worst to the best does.
            best = values.max() if self.objective.maximize else values.min()
            shares = 1 - abs(values - best) / (np.ptp(values) or 1)
        return dict.fromkeys(self._by_config, 0.0) | dict(zip(accepted, (100 * shares).tolist(), strict=True))

    def curve(self, tried: Iterable[Config], budget: int) -> np.ndarray:
        """The percent of the best found after 1, 2, ... `budget` distinct configurations."""
        found = [self.percents[key] for key in dict.fromkeys(map(key_of, tried))][:budget]
        return np.maximum.accumulate(found + [0.0] * (budget - len(found)))


def _order(value: Any) -> tuple[float, str]:
    return (value, "") if is_number(value) else (math.inf, repr(value))


def history_for(held_out: RecordedSpace, spaces: Iterable[RecordedSpace]) -> list[RecordedSpace]:
    """The other jobs of the same workload, less any that is the held-out one under another name."""
    return [
        other
        for other in spaces
        if other.job.workload == held_out.job.workload
        and other.job != held_out.job
        and not _same_measurements(other, held_out)
    ]


def _same_measurements(one: RecordedSpace, other: RecordedSpace) -> bool:
    shared = [key for key, percent in one.percents.items() if percent and other.percents.get(key)]
    values = [
        [space._by_config[key].metrics[space.objective.metric] for key in shared] for space in (one, other)
    ]
    return len(shared) > 1 and np.allclose(values[0], values[1], rtol=1e-4, atol=0)


def read_spaces(paths: Iterable[Path], limits: Sequence[str] = (), **options: Any) -> list[RecordedSpace]:
    """Every job in the files that has something to search for. `options` are those of `read_file`."""
    files = [read_file(path, **options) for path in {path.resolve(): path for path in paths}.values()]
    spaces = []
    left_out = []
    for job, (objective, runs) in _jobs_in(files).items():
        runs, knobs = list(by_config(runs)), {name for run in runs for name in run.config}
        objective = replace(objective, limits=(*objective.limits, *limits), optional=frozenset(knobs))
        if metrics := {name for run in runs for name in run.metrics}:
            objective.check_names([*metrics, objective.metric], [*knobs, *job.inputs])
            _check_default_is_known(objective, metrics, job)
        if len(runs) < 2:
            left_out.append(f"{job} has only one configuration")
        elif not any(map(objective.accepts, runs)):
            left_out.append(f"{job} has no valid run for {objective}")
        else:
            spaces.append(RecordedSpace(runs, objective))
    more = f" (and {len(left_out) - 1} more such jobs)" if len(left_out) > 1 else ""
    if not spaces:
        raise InputError(f"nothing to replay: {left_out[0] if left_out else 'no file holds runs'}{more}")
    if left_out:
        log.warning("left out: %s%s", left_out[0], more)
    return spaces


def _check_default_is_known(objective: Objective, metrics: Collection[str], job: Job) -> None:
    """Refuses a limit that reads the default's metrics, unless the runs carry those, as a sweep's do."""
    for name in sorted(objective.of_default):
        if OF_DEFAULT + name not in metrics:
            raise InputError(
                f"a limit reads {OF_DEFAULT}{name}, but the runs of {job} do not say what the default gave; "
                "write the number in its place"
            )


def _jobs_in(files: Sequence[Recorded]) -> dict[Job, tuple[Objective, list[Run]]]:
    """Groups the files' runs by job, each with its objective.

    Files that each hold one workload, with the same knobs, count as the same workload. Their own names for
    it often differ, because a table's workload is named after its file.
    """
    jobs: dict[Job, tuple[Objective, list[Run]]] = {}
    first_names: dict[tuple[frozenset[str], Objective], str] = {}
    origins: dict[Job, tuple[Job, str]] = {}
    for file in files:
        if not file.runs:
            log.warning("left out: %s holds no runs", file.path)
        objectives = {record.name: record.objective for record in file.workloads}
        by_job: dict[Job, list[Run]] = {}
        for run in file.runs:
            by_job.setdefault(run.job, []).append(run)
        for stated, runs in by_job.items():
            job = stated
            objective = objectives.get(stated.workload, Objective())
            if len(objectives) == 1:
                kind = frozenset(runs[0].config), objective
                job = replace(job, workload=first_names.setdefault(kind, job.workload))
            if job.machine == UNKNOWN_MACHINE:
                job = replace(job, machine=str(file.path))
            if origins.setdefault(job, (stated, file.subject)) != (stated, file.subject):
                job = replace(job, machine=f"{job.machine} ({file.path})")
            jobs.setdefault(job, (objective, []))[1].extend(
                runs if job == stated else (replace(run, job=job) for run in runs)
            )
    return jobs
