"""Makes a file's runs agree with those that they join: in how values are typed, and in their units."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from autotune.core.errors import InputError
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import format_metric, format_value, key_of
from autotune.formats.objectives import medians_by_job
from autotune.formats.recorded import Recorded

# The nearest two units, seconds and minutes, are 60 apart, and no noise comes near that.
_ANOTHER_UNIT = 40
# Other configurations can be far slower, so only the step from seconds to milliseconds shows.
_ANOTHER_UNIT_UNPAIRED = 300


def adopt_known_values(file: Recorded, known: list[Run]) -> None:
    """Gives the file's values the types of the known runs', so that its "8" becomes their 8."""
    inputs = _twins({run.job for run in file.runs}, {run.job for run in known}, "inputs")
    knobs = _twins(file.runs, known, "config")

    def adopted(values: Mapping[str, Any], twins: dict[tuple[str, str], Any]) -> dict[str, Any]:
        return {name: twins.get((name, repr(value)), value) for name, value in values.items()}

    if inputs or knobs:
        jobs = {job: replace(job, inputs=adopted(job.inputs, inputs)) for job in {r.job for r in file.runs}}
        file.runs = [replace(run, job=jobs[run.job], config=adopted(run.config, knobs)) for run in file.runs]


def _twins(new: Iterable[Any], known: Iterable[Any], field: str) -> dict[tuple[str, str], Any]:
    """For each new value that prints like one known value but is not it, that value."""

    def by_text(holders: Iterable[Any]) -> dict[tuple[str, str], list[Any]]:
        values = {(name, repr(v)): v for holder in holders for name, v in getattr(holder, field).items()}
        found = defaultdict(list)
        for (name, _), value in values.items():
            found[name, format_value(value)].append(value)
        return found

    theirs = by_text(known)
    return {
        (name, repr(ours[0])): theirs[name, text][0]
        for (name, text), ours in (by_text(new) if theirs else {}).items()
        if len(ours) == 1 == len(theirs[name, text]) and key_of(ours[0]) != key_of(theirs[name, text][0])
    }


def check_same_unit(file: Recorded, known: list[Run]) -> None:
    """Refuses a file whose results seem to be in another unit than the known runs'."""
    if not known:
        return
    ids = {run.id for run in known}
    fresh = [run for run in file.runs if run.id not in ids]
    for metric in sorted({"seconds", *(record.objective.metric for record in file.workloads)}):
        earlier = _medians(known, metric)
        for job, new in _medians(fresh, metric).items():
            if old := earlier.get(job):
                shared = new.keys() & old.keys()
                ours, theirs = (statistics.median(side[key] for key in shared or side) for side in (new, old))
                if max(ours / theirs, theirs / ours) < (_ANOTHER_UNIT if shared else _ANOTHER_UNIT_UNPAIRED):
                    continue
                problem = (
                    f"its {metric} for {job} is about {format_metric(metric, ours)}, where earlier runs have "
                    f"{format_metric(metric, theirs)}, so one of them may be in another unit"
                )
                if shared or file.unit_assumed:
                    raise InputError(
                        f"{file.path}: {problem}; give --unit, --replace the earlier runs, "
                        "or import it under another --workload"
                    )
                file.warn(problem)


def _medians(runs: list[Run], metric: str) -> dict[Job, dict[str, float]]:
    """Leaves out values of 0 and less, which have no ratio."""
    return medians_by_job((run for run in runs if run.metrics.get(metric, 0) > 0), metric)
