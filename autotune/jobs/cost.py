"""Which machine runs a job best, or does the most of it for a dollar."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from autotune.core.errors import AutotuneError, InputError
from autotune.core.job import Machine
from autotune.core.run import Run
from autotune.jobs.answers import best_run
from autotune.jobs.jobs import OpenJob, open_job
from autotune.stats.objective import Objective

_SECONDS_AN_HOUR = 3600


@dataclass(frozen=True)
class Ranked:
    """A machine's best run. `per_dollar` is a maximised metric per hourly dollar, or else runs per dollar."""

    run: Run
    price: float | None = None
    per_dollar: float | None = None

    def to_json(self) -> dict[str, Any]:
        run = self.run
        cost = {"usd_per_hour": self.price, "per_dollar": self.per_dollar}
        return {"machine": run.job.machine, "config": run.config, "metrics": run.metrics, **cost}


def price_of(name: str, machine: Machine | None, prices: Mapping[str, float]) -> float | None:
    """Finds a machine's price by its name or its instance type, in any letter case."""
    folded = {key.lower(): price for key, price in prices.items()}
    return folded.get(name.lower(), folded.get(machine.instance_type) if machine else None)


def rank_machines(
    job: OpenJob, objective: Objective, prices: Mapping[str, float] | None = None
) -> list[Ranked]:
    """Each machine with a valid run of the job, best first; with prices, those without one come last."""
    objective.require_one("a ranking of machines")
    if prices is not None and not objective.maximize and objective.metric != "seconds":
        raise InputError("work per dollar needs a rate to --maximize, or seconds to --minimize")
    runs = []
    for count in job.store.jobs(job.job.workload):
        if count.job.inputs == job.job.inputs:
            there = replace(job, job=count.job)
            if job.workload is not None:
                there = open_job(job.workload, job.job.inputs, count.job.machine, store=job.store)
            with contextlib.suppress(AutotuneError):
                runs.append(best_run(replace(there, objective=objective)))
    if not runs:
        # Says why there is none.
        runs.append(best_run(replace(job, objective=objective)))
    ranking = [Ranked(run) for run in sorted(runs, key=objective.loss)]
    if prices is None:
        return ranking
    for index, entry in enumerate(ranking):
        name = entry.run.job.machine
        value = entry.run.metrics[objective.metric]
        if price := price_of(name, job.store.machine(name), prices):
            ranking[index] = Ranked(
                entry.run, price, (value if objective.maximize else _SECONDS_AN_HOUR / value) / price
            )
    if all(entry.price is None for entry in ranking):
        raise InputError(
            f"the price table has none of these machines: {', '.join(run.job.machine for run in runs[:12])}"
        )
    return sorted(ranking, key=lambda entry: -(entry.per_dollar or 0))
