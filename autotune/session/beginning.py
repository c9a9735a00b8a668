"""Decides whether a request begins a new sweep, goes on with an unfinished one, or resumes stored runs."""

import math
import time
import uuid
from collections.abc import Sequence
from dataclasses import replace

from autotune.core.case import Case
from autotune.core.decision import Decision
from autotune.core.evidence import Evidence, current_runs
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import key_of
from autotune.jobs.jobs import RunnableJob
from autotune.jobs.staleness import changes_for_a_run, variable_digests
from autotune.session.job_state import BRIEF
from autotune.session.measuring import Measuring
from autotune.session.request import Request
from autotune.stats.gains import LEAST_REAL
from autotune.stats.noise import Noise, loss_function, noise_of
from autotune.stats.objective import Objective
from autotune.stats.panel import Panel
from autotune.store.sweep_record import Sweep
from autotune.store.sweeps import Sweeps
from autotune.workloads.sources import fingerprint_parts

_OPTIONS_KEPT = ("budget", "seconds", "seed", "exhaustive", "fresh", "resume")
# A run disagrees with the stored ones if it differs by more than another day can explain, and by more than
# this many standard deviations. For wall time, also by more than starting a process varies.
_DRIFT = math.log(1.25)
_DEVIATIONS = 4
_START_UP_SECONDS = 0.01
# One run that agrees is enough, since the others may have stalled.
_TRIES = 3


class Beginnings:
    """The ways in which a request can begin. Each gives a sweep, and the runs that count as measured."""

    def __init__(self, jobs: Sequence[RunnableJob], panel: Panel, request: Request, runner: str) -> None:
        self._jobs = jobs
        self._request = request
        first = jobs[0]
        self._stored: dict[Job, list[Run]] = {}
        for run in first.store.runs(first.job.workload, [job.job for job in jobs]):
            self._stored.setdefault(run.job, []).append(run)
        # The earlier sweeps on these jobs, newest first.
        self.sweeps = list(Sweeps(first.store).of_job(first.job))
        self._asked = Sweep(
            "",
            first.job.workload,
            first.job.machine,
            list(panel.inputs),
            list(panel.weights),
            first.objective,
            first.workload.objective.key,
            scope=request.scope,
            worst_case=request.worst_case,
            mode=request.mode,
            start=first.space.complete(request.start) if request.mode == "tune" else None,
            options={name: getattr(request, name) for name in _OPTIONS_KEPT},
            fingerprint=first.fingerprint,
            parts=fingerprint_parts(first.workload),
            variables=variable_digests(first.workload),
            hardware=first.machine.to_json(),
            runner=runner,
        )
        runs = (run for own in self._stored.values() for run in own)
        series = [run.series for run in runs if run.fingerprint == first.fingerprint]
        series += [sweep.series for sweep in self.sweeps if sweep.fingerprint == first.fingerprint]
        self._last_series = max(series, default=-1)

    def anew(self) -> Sweep:
        return self._new(self._last_series + 1)

    def _new(self, series: int) -> Sweep:
        return replace(self._asked, id=uuid.uuid4().hex[:8], started=time.time(), series=series)

    def unfinished(self) -> Sweep | None:
        """The last sweep on these jobs, if it was asked the same and did not finish."""
        last = next(iter(self.sweeps), None)
        if last is None or last.finished or self._request.fresh:
            return None
        return last if _question(last) == _question(self._asked) else None

    def going_on(self, sweep: Sweep) -> tuple[Sweep, list[Run]]:
        has_resumed = sweep.options.get("resume", False)
        runs = [run for run in self._current_runs() if has_resumed or run.series == sweep.series]
        options = self._asked.options | {"resume": has_resumed}
        return replace(sweep, options=options, runner=self._asked.runner), runs

    def resuming(self) -> tuple[Sweep, list[Run]]:
        sweep = self._new(self._last_series)
        if self.sweeps:
            # The stored runs are about the files as they were then.
            sweep = replace(sweep, data_files=self.sweeps[0].data_files)
        return sweep, self._current_runs()

    def changes(self) -> list[str]:
        """What has changed since the last sweep on these jobs."""
        if not self.sweeps:
            return []
        last = self.sweeps[0]
        return changed_parts(last, self._asked.parts) + changes_for_a_run(self._jobs[0].workload, last)

    def _current_runs(self) -> list[Run]:
        """Empty if none of them worked: the user has then mended something that no fingerprint sees."""
        runs = [
            run
            for job in self._jobs
            for run in current_runs(self._stored.get(job.job, ()), job.fingerprint)
            if run.config in job.space and run.answers(job.objective.names)
        ]
        return runs if any(run.ok for run in runs) else []


def differing_names(one: dict[str, str], other: dict[str, str]) -> list[str]:
    return sorted({name for name, _ in one.items() ^ other.items()})


def changed_parts(sweep: Sweep, parts: dict[str, str]) -> list[str]:
    """The names of the fingerprint's parts that differ from the sweep's. Empty if either is not known."""
    return differing_names(sweep.parts, parts) if sweep.parts and parts else []


def _question(sweep: Sweep) -> str:
    asked = [sweep.inputs, sweep.weights, sweep.scope, sweep.worst_case, sweep.mode, sweep.start]
    return key_of([*asked, sweep.objective.key])


def disagreement(measuring: Measuring) -> str:
    """Times the default and the leader again. Names the one that no longer behaves as it did, if any."""
    state = next((state for state in measuring.visited if state.best), measuring.visited[0])
    stored = {"the default": state.observations.of(state.default), "the leader": state.best}
    if stored["the default"] == stored["the leader"]:
        del stored["the leader"]
    noise = {goal.metric: noise_of(state.observations, goal) for goal in measuring.objective.goals}
    for name, result in stored.items():
        if result is None or not measuring.objective.measured(result):
            continue
        if not measuring.approved(
            Decision(result.config, 1.0, True, ["it shows whether the job has changed"])
        ):
            continue
        if not measuring.establish_reference(state, BRIEF):
            return "the default"
        runs = (measuring.measure(Case.of(result)) for _ in range(_TRIES))
        if not any(_agrees(run, result, measuring.objective, noise) for run in runs):
            return name
    return ""


def _agrees(run: Run, stored: Evidence, objective: Objective, noise: dict[str, Noise]) -> bool:
    if not objective.measured(run):
        return False
    for metric in objective.metrics:
        now = run.metrics[metric]
        then = stored.metrics[metric]
        if metric == "seconds" and abs(now - then) < _START_UP_SECONDS:
            continue
        loss_of = loss_function([now, then], maximize=False)
        is_exact = noise[metric].is_exact and metric != "seconds"
        tolerance = LEAST_REAL if is_exact else max(_DRIFT, _DEVIATIONS * noise[metric].deviation)
        if abs(loss_of(now) - loss_of(then)) > tolerance:
            return False
    return True
