"""Keeps a study's trials in the store, as one series of its job."""

import math
from collections.abc import Sequence
from dataclasses import replace

from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from autotune.core.evidence import by_config, current_runs, series_to_join
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.core.values import Config
from autotune.optuna.parameters import config_of
from autotune.stats.objective import Objective
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store

METRIC = "value"


def first_objective(study: Study) -> Objective:
    return Objective(METRIC, study.directions[0] == StudyDirection.MAXIMIZE)


def stored_best(study: Study, job: Job) -> Config:
    """The best of the job's last study; empty without one."""
    runs = current_runs(Store().results(job.workload, [job]), "")
    ranked = first_objective(study).ranked(by_config(runs))
    return ranked[0].config if ranked else {}


def store_trial(
    study: Study, job: Job, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
) -> None:
    store = Store()
    objective = first_objective(study)
    record = store.workload(job.workload)
    if record is None:
        store.add_workload(WorkloadRecord(job.workload, objective))
    elif record.source is None and record.objective != objective:
        store.save_workload(replace(record, objective=objective))

    run = Run(job, config_of(trial.params), Status.CRASHED, series=_series_of(study, job, store))
    if state == TrialState.PRUNED:
        run = replace(run, status=Status.PRUNED)
    elif state == TrialState.COMPLETE and values and all(map(math.isfinite, values)):
        names = [METRIC, *(f"{METRIC}{number}" for number in range(2, len(values) + 1))]
        run = replace(run, status=Status.OK, metrics=dict(zip(names, values, strict=True)))
        broken = [f"{name} is {value:g}" for name, value in trial.constraints.items() if value > 0]
        if broken:
            # A limit of the objective could be replaced with `--limit`. This holds for every look-up.
            run = replace(run, status=Status.UNSUPPORTED, reason=f"the constraint {broken[0]}, above 0")
    store.add(run)


def _series_of(study: Study, job: Job, store: Store) -> int:
    """Gives the study's series. The study keeps it, so that all its workers share it, now and later."""
    name = f"autotune:series:{job.key}"
    storage = study._storage
    if name not in storage.get_study_system_attrs(study._study_id):
        series = series_to_join(store.results(job.workload, [job]), "", fresh=True)
        # Another worker may have stored this study's first run meanwhile. It has then set the attribute.
        if name not in storage.get_study_system_attrs(study._study_id):
            storage.set_study_system_attr(study._study_id, name, series)
    return int(storage.get_study_system_attrs(study._study_id)[name])
