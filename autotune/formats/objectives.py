"""Chooses the objective of a table that was given none. It refuses where the choice picks the winner."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from autotune.core.errors import InputError
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.units import Unit
from autotune.core.values import key_of
from autotune.formats import vocabulary
from autotune.stats.objective import Objective

# Two columns that state one result are rounded apart by less than this share.
_ROUNDING = 0.01

# Each under the name of its column.
Candidates = dict[str, Objective]


def likely_objectives(units: Mapping[str, Unit | None], timed_by: str | None) -> Candidates:
    """Lists what the table may have been made to improve, the likeliest first. `units` has every metric."""
    known = {}
    for name, unit in units.items():
        maximize = vocabulary.more_is_better(name, unit)
        if name == timed_by:
            known[name] = Objective()
        elif maximize is not None and not vocabulary.is_spread(name):
            known[name] = Objective(name, maximize)
    if timed_by and vocabulary.is_whole_time(timed_by):
        # A time is the measure only if every row did the same work, which a throughput may belie.
        rates = {name: goal for name, goal in known.items() if vocabulary.is_throughput(name, units[name])}
        return {timed_by: Objective()} | rates
    if not known:
        raise InputError(f"say what is best, with --minimize or --maximize and one of: {', '.join(units)}")
    return known


def check_same_winner(candidates: Candidates, runs: Sequence[Run]) -> None:
    """Refuses unless the first candidate's winner is also the best by each of the others, in every job."""
    (chosen_name, chosen), *others = candidates.items()
    chosen_losses = _losses(chosen, runs) if others else {}
    for name, other in others:
        for job, losses in _losses(other, runs).items():
            ours = chosen_losses.get(job, {})
            winner = min(ours, key=ours.__getitem__, default="")
            least = min(losses.values())
            if losses.get(winner, least) > least + _ROUNDING * abs(least):
                raise InputError(
                    f"{chosen_name!r} and {name!r} name different winners; "
                    f"give {_option(chosen_name, chosen)} or {_option(name, other)}"
                )


def _option(name: str, objective: Objective) -> str:
    return f"--{'maximize' if objective.maximize else 'minimize'} {name!r}"


def _losses(objective: Objective, runs: Sequence[Run]) -> dict[Job, dict[str, float]]:
    """Gives each job's median for each configuration, signed so that less is better."""
    sign = -1 if objective.maximize else 1
    return {
        job: {key: sign * median for key, median in medians.items()}
        for job, medians in medians_by_job(runs, objective.metric).items()
    }


def medians_by_job(runs: Iterable[Run], metric: str) -> dict[Job, dict[str, float]]:
    """Gives each job's median of the metric for each configuration, over the runs that worked."""
    values: dict[Job, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        if run.ok and metric in run.metrics:
            values[run.job][key_of(run.config)].append(run.metrics[metric])
    return {job: {key: statistics.median(v) for key, v in found.items()} for job, found in values.items()}
