"""Ask and tell across processes: the trials that were handed out are kept in the store."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from filelock import FileLock

from autotune.core.errors import InputError, shorten
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import Config, key_of
from autotune.jobs.answers import check_current, sweeps_of
from autotune.jobs.jobs import OpenJob, RunnableJob, remember
from autotune.jobs.names import workload_to_open
from autotune.jobs.projects import stored_name
from autotune.jobs.staleness import Stale
from autotune.search.told import read_told
from autotune.stats.objective import Objective
from autotune.store.files import writing
from autotune.store.store import Store
from autotune.workloads.catalog import Target

_KIND = "suggestions"
# A result that comes after its trial expired is still taken, for this long.
_KEPT_SECONDS = 30 * 86400


@contextmanager
def _handed_out(store: Store, workload: str) -> Iterator[dict[str, dict[str, Any]]]:
    """Locks the open trials, and gives them by id. Changes are saved unless the block raises."""
    lock = store.document_path(_KIND, workload).with_suffix(".lock")
    with writing(lock):
        lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        stored = store.document(_KIND, workload) or {}
        trials = {id: trial for id, trial in stored.items() if trial["expires"] + _KEPT_SECONDS > time.time()}
        yield trials
        store.save_document(_KIND, workload, trials)


def portable_command(job: OpenJob, config: Config, *, beside_others: bool = False) -> str | None:
    """A shell command that works from any folder. None for a function, or a job known only from its runs."""
    if job.workload is None or job.workload.spec.run is None:
        return None
    return job.launch_line(config, from_anywhere=True, beside_others=beside_others)


def _command_of(job: OpenJob, config: Config) -> str | None:
    return portable_command(job, config, beside_others=True) or job.launch_line(config)


def suggest(job: OpenJob, count: int, expiry: float, seed: int = 0) -> list[dict[str, Any]]:
    """Configurations that are neither measured nor handed out; fewer than `count` when no more are left."""
    if count < 1:
        raise InputError(f"-n must be at least 1, not {count}")
    job = remember(job) if isinstance(job, RunnableJob) else job
    about: dict[str, Any] = {"job": job.job.to_json(), "fingerprint": job.fingerprint}
    with _handed_out(job.store, job.job.workload) as trials:
        runs = job.observations()
        series = runs[0].series if runs else 0
        try:
            check_current(job, sweeps_of(job), runs)
        except Stale:
            runs = []
            series += 1
        tuner = job.tuner(seed, fresh=not runs)
        found = []
        for trial in trials.values():
            is_ours = all(key_of(trial[name]) == key_of(value) for name, value in about.items())
            if is_ours and trial["expires"] > time.time() and trial["config"] in job.space:
                tuner.reserve(trial["config"])
        known = [*tuner.pending, *(run.config for run in runs)]
        # The default is what any gain is measured from.
        if job.workload and job.space.default not in known:
            found.append(job.space.default)
            tuner.reserve(job.space.default)
        while len(found) < count and (config := tuner.ask()) is not None:
            found.append(config)
        about |= {"objective": job.objective.to_json(), "series": series}
        about["optional"] = sorted(job.space.optional)
        new = {uuid.uuid4().hex[:12]: config for config in found}
        trials |= {
            id: about | {"config": config, "expires": time.time() + expiry} for id, config in new.items()
        }
        return [
            {"id": id, "config": config, "command": _command_of(job, config)} for id, config in new.items()
        ]


def tell(target: Target, id: str, values: Sequence[float] | None, metrics: Mapping[str, float]) -> Run:
    """Records a trial's value for each objective; None is a failure."""
    store = Store()
    workload = workload_to_open(target, store)
    name = workload.name if workload else stored_name(str(target), store)
    with _handed_out(store, name) as trials:
        if (trial := trials.pop(id, None)) is None:
            raise InputError(
                f"{name} has no open trial {shorten(id)!r}: it was told already, or never suggested"
            )
        objective = Objective.from_json(trial["objective"])
        job = Job(**trial["job"])
        names = objective.metrics
        if values is not None and not (
            len(values) <= len(names) and metrics.keys() >= {*names[len(values) :]}
        ):
            raise InputError(f"give one VALUE for each objective, in this order: {' '.join(names)}")
        # A later objective may be given as a metric.
        told = None if values is None else [*values, *(metrics[name] for name in names[len(values) :])]
        status, measured = read_told(objective, told, None if values is None else metrics)
        if values is not None:
            # A script tells a failure outright, so an odd number is a mistake in the script.
            if not measured.keys() >= {*names, *metrics} or measured.get("seconds", 1) <= 0:
                raise InputError("values must be finite, and seconds above 0; tell a failure with --failed")
            known = {*measured, *trial["config"], *trial.get("optional", ()), *job.inputs}
            if lacking := sorted(objective.names - known):
                raise InputError(f"the objective's limits read {lacking[0]}; add --metric {lacking[0]}=VALUE")
        reason = "told as failed" if values is None else ""
        kept = {"fingerprint": trial["fingerprint"], "series": trial["series"], "paid_by": objective.key}
        run = Run(job, trial["config"], status, measured, reason=reason, **kept)
        store.add(run)
        return run
