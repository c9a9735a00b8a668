"""One tuning session: resume, search, confirm, report."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace

from autotune.core.errors import InputError
from autotune.core.evidence import Evidence, current_runs, summarise
from autotune.core.finding import Finding
from autotune.core.run import Run
from autotune.core.values import format_metric, key_of
from autotune.jobs.data_files import data_file_warnings, noting_data_files
from autotune.jobs.environment import environment_warnings, note_environment
from autotune.jobs.frontier import unconfirmed_frontier
from autotune.jobs.jobs import RunnableJob
from autotune.jobs.searches import note_stop
from autotune.jobs.standings import Standings
from autotune.jobs.verdicts import current_verdict, last_verdict, save_verdict, standing_finding
from autotune.runners.runner import Runner, RunnerLost
from autotune.runners.scheduler import OutOfTime
from autotune.runners.watcher import Watcher
from autotune.search.cutoff import is_time_alone
from autotune.session.confirm import Confirmation, Refused
from autotune.session.frontier import FrontierConfirmation
from autotune.session.measuring import Measuring
from autotune.session.request import Request
from autotune.session.result import Result
from autotune.session.searching import Search
from autotune.session.warnings import warnings_of
from autotune.space.space import MOST_LISTED

DEFAULT_BUDGET = 30
# An undecided duel may take this long, or half as long as the search did.
_LEAST_DUEL_SECONDS = 3.0


def resume(
    job: RunnableJob, runner: Runner, watcher: Watcher, *, fresh: bool = False, recall: bool = True
) -> Measuring:
    """Adds to the job's current series, or begins a new one. Without `recall`, only new runs are judged."""
    stored = current_runs(job.store.runs(job.job.workload, [job.job]), job.fingerprint)
    series, needed = stored[0].series if stored else 0, job.objective.names
    earlier = [run for run in stored if run.config in job.space and run.answers(needed)]
    # Where nothing ever worked, the user has since mended something that no fingerprint sees.
    if stored and (fresh or not any(run.ok for run in stored)):
        series, earlier = series + 1, []
    return Measuring(job, runner, job.store, watcher, earlier if recall else (), series)


class Session:
    """`began` is when the request's time limit started, by `time.monotonic`."""

    def __init__(
        self, job: RunnableJob, request: Request, runner: Runner, watcher: Watcher, began: float
    ) -> None:
        self._job, self._request, self._runner, self._watcher = job, request, runner, watcher
        self._baseline, self._budget = job.space.complete(request.start), _budget(job, request)
        self._measuring = resume(job, runner, watcher, fresh=request.fresh)
        self._measuring.dispatch.deadline = began + (request.seconds or math.inf)
        self._earlier = [run for each in self._measuring.observations for run in each.observations]
        self._tuner = policy = None
        # The models take longer to import than a small job takes to run.
        if job.space.listed is None or len(job.space.listed) > 1:
            from autotune.search.policies import make_policy

            # The tuner would count stored runs as measured that this objective has to run again.
            fresh = not self._earlier or not all(
                run.answers(job.objective.names) for run in job.observations()
            )
            self._tuner = job.tuner(request.seed, fresh=fresh, noisy=True)
            for run in self._earlier if fresh else ():
                self._tuner.observe(run)
            start = self._baseline if request.mode == "tune" else None
            early_stop = request.early_stop and not request.exhaustive
            by_cost = request.seconds is not None
            policy = make_policy(
                request.mode, self._tuner, start=start, early_stop=early_stop, by_cost=by_cost
            )
        self._search = Search(
            job, request, self._measuring, self._tuner, policy, self._budget, self._budget_spent()
        )

    def _budget_spent(self) -> int:
        """What earlier sweeps for this objective paid for."""
        job = self._job
        if self._request.mode != "sweep":
            return 0
        payers = {job.objective.key}
        if last_verdict(job) is None or current_verdict(job, job.objective):
            # Release 0.1 did not record who paid.
            payers.add("")
        paid = {
            key_of(run.config) for run in self._earlier if run.phase == "search" and run.paid_by in payers
        }
        return len(paid - {key_of(each.config) for each in self._measuring.open_questions()})

    def run(self) -> Result:
        self._watcher.started(self._job, self._budget)
        progress, objective = self._job.workload.spec.progress, self._job.objective
        if progress and not (self._measuring.follows_progress or is_time_alone(objective)):
            self._watcher.note(f"[progress] stops no run, since {progress.metric} is not the one objective")
        for evidence in self._measuring.observations:
            self._watcher.measured(evidence, True)
        if not self._earlier:
            note_environment(self._job)
        finding, interrupted, left = None, False, None
        try:
            with nullcontext() if self._earlier else noting_data_files(self._job):
                reason = self._search.run()
            note_stop(self._job, reason)
            finding = (
                standing_finding(self._job, self._measuring.observations, self._baseline) or self._confirm()
            )
            if (left := self._likely_left(finding)) is not None:
                note_stop(self._job, reason, left)
        except KeyboardInterrupt:
            interrupted, reason = True, "interrupted"
            note_stop(self._job, reason)
        except RunnerLost as error:
            raise RunnerLost(f"{error}. {self._progress()}") from None
        finally:
            self._measuring.dispatch.abandon()
            self._job.store.seal()
        return replace(self._result(finding or self._unconfirmed(), reason, interrupted), likely_left=left)

    def _likely_left(self, finding: Finding | None) -> float | None:
        if not (self._tuner and finding and finding.best) or self._request.mode != "sweep":
            return None
        from autotune.search.stopping import likely_left

        kept = [point.run.config for point in finding.frontier] or [finding.best.config]
        return likely_left(self._tuner.beliefs, kept)

    def _progress(self) -> str:
        stored = "The runs so far are stored; the same command resumes"
        if (best := self._unconfirmed().best) is None:
            return stored
        metric = self._job.objective.metric
        figure = format_metric(metric, best.metrics[metric])
        config = self._measuring.describe(best.config)
        return f"The best so far, unconfirmed, is {config} ({figure}). {stored}"

    def _confirm(self) -> Finding | None:
        job, measuring = self._job, self._measuring
        if not self._request.confirm or measuring.reference.needed:
            return None
        if not any(map(job.objective.measured, measuring.observations)):
            return None
        allowance = max(_LEAST_DUEL_SECONDS, measuring.seconds_spent / 2)
        confirmation = (
            FrontierConfirmation(measuring, job.objective, allowance)
            if job.objective.several
            else Confirmation(measuring, job.space, job.objective, allowance)
        )
        try:
            finding = confirmation.run(self._baseline)
        except (OutOfTime, Refused):
            return None
        warnings = [*finding.warnings, *warnings_of(measuring, finding)]
        finding = replace(finding, verified=measuring.reference.expected is not None, warnings=warnings)
        if finding.confirmed:
            save_verdict(job, finding, measuring.observations)
        return finding

    def _unconfirmed(self) -> Finding:
        observations, objective = self._measuring.observations, self._job.objective
        points = unconfirmed_frontier(observations, objective) if objective.several else []
        leader = points[0].run if points else Standings(observations, objective).safest
        if leader is None or self._measuring.reference.needed:
            return Finding("no_valid_config", None)
        return Finding("no_difference", leader, confirmed=False, frontier=points)

    def _result(self, finding: Finding, stop_reason: str, interrupted: bool) -> Result:
        job, measuring = self._job, self._measuring
        runs, old = list(measuring.observations), {run.id for run in self._earlier}
        changes = [*data_file_warnings(job), *environment_warnings(job)]
        warnings = [*finding.warnings, *changes, *warnings_of(measuring, finding)]
        explained = finding.verdict == "better" and not job.objective.several
        importance = self._tuner.importance() if self._tuner and explained else {}
        return Result(
            job=job.job,
            objective=job.objective,
            runner=self._runner.name,
            verdict=finding.verdict,
            best=_as_evidence(finding.best),
            baseline=_as_evidence(finding.baseline) or measuring.observations.of(self._baseline),
            baseline_name="the default" if self._baseline == job.space.default else "the start",
            default=job.space.default,
            speedup=finding.speedup,
            runs=runs,
            reused=frozenset(each.id for each in runs if _is_reused(each.observations, old)),
            pairs=finding.pairs,
            confirmed=finding.confirmed,
            verified=measuring.reference.expected is not None,
            warnings=list(dict.fromkeys(warnings)),
            interrupted=interrupted,
            stop_reason=stop_reason,
            command=job.launch_line(finding.best.config) if finding.best else None,
            frontier=finding.frontier,
            commands=[job.launch_line(point.run.config) for point in finding.frontier],
            importance=importance,
            closest=None if finding.best else job.objective.closest(runs),
            seconds_spent=sum(
                r.telemetry.get("cost_seconds", 0.0) for each in runs for r in each.observations
            ),
        )


def _as_evidence(run: Run | None) -> Evidence | None:
    return run if run is None or isinstance(run, Evidence) else summarise([run])


def _is_reused(runs: Sequence[Run], old: set[str]) -> bool:
    return all(run.id in old for run in runs if run.phase == "search") and runs[0].id in old


def _budget(job: RunnableJob, request: Request) -> int:
    listed = job.space.listed
    if request.exhaustive and listed is None:
        raise InputError(
            f"--exhaustive needs a space of at most {MOST_LISTED:,} configurations; give a --budget instead"
        )
    # A time limit alone means "use that time".
    most = request.budget or (MOST_LISTED if request.exhaustive or request.seconds else DEFAULT_BUDGET)
    return most if listed is None else min(most, len(listed))
