"""One sweep from start to end: begin, search, confirm, and store its record."""

import time
from collections.abc import Sequence
from dataclasses import replace

from autotune.core.case import Case
from autotune.core.run import Run
from autotune.core.values import format_metric
from autotune.jobs.jobs import RunnableJob
from autotune.jobs.staleness import DataFiles
from autotune.runners.runner import Runner, RunnerLost
from autotune.runners.time_limit import OutOfTime, TimeLimit
from autotune.runners.watcher import Watcher
from autotune.search.cutoff import is_time_alone
from autotune.session.beginning import Beginnings, disagreement
from autotune.session.concluding import Conclusion
from autotune.session.confirm import MOST_COMPARED, Confirmation
from autotune.session.guesses import guessed_cases, with_room_for
from autotune.session.measuring import Measuring
from autotune.session.proxies import Proxy
from autotune.session.request import Request
from autotune.session.result import Result
from autotune.session.searching import OUT_OF_TIME, Search, budget_of
from autotune.session.strategies import Move, OneInput, Strategy
from autotune.stats.capacity import at_its_level
from autotune.stats.panel import Panel
from autotune.store.sweep_record import Sweep
from autotune.store.sweeps import Sweeps

_INTERRUPTED = "interrupted"


class _JobChanged(Exception):
    """The job no longer behaves as it did in the runs of the sweep that was to go on."""


def run_sweep(
    jobs: Sequence[RunnableJob],
    weights: Sequence[float],
    request: Request,
    runner: Runner,
    watcher: Watcher,
    limit: TimeLimit,
    proxy: RunnableJob | None = None,
) -> Result:
    """There is a job and a weight for each input. A plain sweep has one of each."""
    panel = Panel([job.job.inputs for job in jobs], weights, request.worst_case)
    beginnings = Beginnings(jobs, panel, request, runner.name)
    stored = Sweeps(jobs[0].store)

    def session(sweep: Sweep, earlier: Sequence[Run]) -> Session:
        if proxy and proxy.job.inputs not in sweep.proxies:
            sweep = replace(sweep, proxies=[*sweep.proxies, proxy.job.inputs])
        measuring = Measuring(
            jobs,
            runner,
            jobs[0].store,
            watcher,
            earlier,
            series=sweep.series,
            paid_by=sweep.id,
            limit=limit,
            proxy=Proxy.of(proxy, sweep) if proxy else None,
        )
        return Session(measuring, panel, request, sweep, beginnings.sweeps)

    unfinished = beginnings.unfinished()
    sweep = beginnings.anew()
    earlier: list[Run] = []
    changes = beginnings.changes() if unfinished or request.resume else []
    if changes:
        watcher.note(f"starting anew, since this has changed after the stored runs: {', '.join(changes)}")
    elif unfinished:
        going_on, runs = beginnings.going_on(unfinished)
        with stored.running(going_on) as is_ours:
            try:
                if is_ours and runs:
                    watcher.note(f"going on with the unfinished sweep {going_on.id}; --fresh starts anew")
                    return session(going_on, runs).run(is_going_on=True)
            except _JobChanged as change:
                watcher.note(f"starting anew, since {change} no longer behaves as in the stored runs")
    elif request.resume:
        resumed, earlier = beginnings.resuming()
        sweep = resumed if earlier else sweep
    with stored.running(sweep):
        return session(sweep, earlier).run()


class Session:
    """Runs one sweep. `earlier_sweeps` are those on the same jobs, newest first."""

    def __init__(
        self,
        measuring: Measuring,
        panel: Panel,
        request: Request,
        sweep: Sweep,
        earlier_sweeps: Sequence[Sweep],
    ) -> None:
        self._measuring = measuring
        self._panel = panel
        self._request = request
        self._sweep = sweep
        self._earlier_sweeps = earlier_sweeps
        self._job = measuring.jobs[0]
        self._guesses = guessed_cases(measuring.jobs, request)
        self._budget = with_room_for(
            self._guesses, budget_of(measuring.jobs, request), measuring.jobs, request
        )
        self._data_files = DataFiles(measuring.jobs)
        self._known_data_files = sweep.data_files
        self._is_stored = False
        self._strategy = _strategy(measuring, panel, request)
        for run in measuring.earlier:
            self._strategy.observe(run)
        self._search = Search(
            measuring, request, self._strategy, self._budget, self._spent(), self._openings()
        )
        measuring.subscribe(self._store_at_first_run)

    def _spent(self) -> int:
        """How much of the budget the runs that count as measured took, if they were for this objective."""
        if self._request.mode != "sweep":
            return 0
        key = self._job.objective.key
        payers = {"", key, *(sweep.id for sweep in self._earlier_sweeps if sweep.objective.key == key)}
        paid = {
            Case.of(run) for run in self._measuring.earlier if run.phase == "search" and run.paid_by in payers
        }
        open_questions = (result for state in self._measuring.visited for result in state.open_questions())
        return len(paid.difference(map(Case.of, open_questions)))

    def _openings(self) -> list[Move]:
        inputs = self._job.job.inputs
        reason = "it was proposed before the session was interrupted"
        moves = [Move.because(Case(inputs, dict(config)), reason, 0.0) for config in self._request.first]
        moves += [Move.because(case, "it is a guess given with --try", 0.0) for case in self._guesses]
        if self._request.fresh or self._request.mode != "sweep":
            return moves
        # A user who sweeps again wants to know whether the last answer still holds.
        alike = (
            sweep for sweep in self._earlier_sweeps if sweep.objective.metrics == self._job.objective.metrics
        )
        last = next((sweep.decided for sweep in alike if sweep.decided), None)
        cases = []
        for point in last.points if last else ():
            cases += [Case(row.inputs, row.config) for row in point.rows] or [Case(inputs, point.run.config)]
        cases = [Case(case.inputs, self._job.unplaced(case.config)) for case in cases]
        known = [case for case in cases if case.inputs in self._panel.inputs]
        most = min(MOST_COMPARED, max(1, self._budget // 3))
        return moves + [
            Move.because(case, "it was the answer of the last sweep", 0.0) for case in known[:most]
        ]

    def run(self, *, is_going_on: bool = False) -> Result:
        measuring = self._measuring
        conclusion = Conclusion(measuring, self._panel, self._sweep, self._strategy)
        confirmation = None
        stop_reason = _INTERRUPTED
        interrupted = False
        try:
            self._announce()
            stop_reason = self._run_search(is_going_on=is_going_on)
            self._sweep = replace(self._sweep, search_stop=stop_reason)
            if self._request.confirm and any(map(self._job.objective.measured, measuring.results)):
                self._store()
                confirmation = Confirmation(
                    measuring, self._panel, self._sweep.scope, self._sweep.start, trim=self._request.trims
                )
                confirmation.run(self._strategy.finalists(self._search.can_pay))
        except KeyboardInterrupt:
            interrupted = True
            confirmation = None
            stop_reason = _INTERRUPTED
        except RunnerLost as error:
            raise RunnerLost(f"{error}. {self._progress()}") from None
        finally:
            measuring.abandon()
            self._store()
            self._job.store.seal()

        verdict = conclusion.verdict(confirmation, stop_reason)
        lacked_time = (
            confirmation.was_cut_short if confirmation else stop_reason == OUT_OF_TIME and not verdict.best
        )
        self._sweep = replace(
            self._sweep,
            verdict=verdict,
            table=conclusion.table(verdict, confirmation),
            finished=not interrupted and (verdict.confirmed or not lacked_time),
        )
        self._store()
        return Result(
            self._sweep, list(map(at_its_level, measuring.results)), _reused(measuring), interrupted
        )

    def _announce(self) -> None:
        measuring = self._measuring
        measuring.watcher.started(measuring.jobs, self._budget)
        progress = self._job.workload.spec.progress
        if progress and not (measuring.first.follows_progress or is_time_alone(self._job.objective)):
            measuring.watcher.note(
                f"[progress] stops no run, since {progress.metric} is not the one objective"
            )
        for result in measuring.results:
            measuring.watcher.measured(result, True)

    def _run_search(self, *, is_going_on: bool) -> str:
        """Gives the reason why it stopped."""
        if is_going_on:
            try:
                changed = disagreement(self._measuring)
            except OutOfTime:
                self._measuring.abandon()
                return OUT_OF_TIME
            if changed:
                raise _JobChanged(changed)
            # Under a time limit the search would never end, and the sweep would never be confirmed.
            has_new_guess = not all(map(self._measuring.result, self._guesses))
            must_search = has_new_guess or self._measuring.has_no_rival
            if self._sweep.search_stop and self._request.seconds and not must_search:
                return self._sweep.search_stop
        return self._search.run()

    def _store_at_first_run(self, _: Run) -> None:
        """So that the same command can go on after a kill."""
        if not self._is_stored:
            self._store()

    def _store(self) -> None:
        """A sweep that has no run leaves no record."""
        measuring = self._measuring
        runs = sum(len(result.observations) for result in measuring.results)
        if runs > len(measuring.unstored):
            files = self._known_data_files | self._data_files.read_only()
            self._sweep = replace(self._sweep, ended=time.time(), data_files=files)
            Sweeps(self._job.store).save(self._sweep)
            self._is_stored = True

    def _progress(self) -> str:
        stored = "The runs so far are stored; the same command resumes"
        best = self._measuring.first.best
        if best is None or self._sweep.scope != "input":
            return stored
        metric = self._job.objective.metric
        figure = format_metric(metric, best.metrics[metric])
        return (
            f"The best so far, unconfirmed, is {self._measuring.describe(best.config)} ({figure}). {stored}"
        )


def _strategy(measuring: Measuring, panel: Panel, request: Request) -> Strategy:
    jobs = measuring.jobs
    # The models take longer to import than a small job takes to run.
    if len(jobs) == 1:
        listed = jobs[0].space.listed
        if listed is not None and len(listed) == 1:
            return Strategy()
        if measuring.proxy:
            from autotune.session.proxy_strategy import WithAProxy

            return WithAProxy(measuring, measuring.proxy, request)
        return OneInput(jobs[0], request)
    from autotune.session.input_strategies import ForATable, ForOneConfig, ForOneFrontier

    if not request.one_config:
        return ForATable(measuring, panel, request)
    kind = ForOneFrontier if measuring.objective.several else ForOneConfig
    return kind(measuring, panel, request)


def _reused(measuring: Measuring) -> frozenset[str]:
    """The ids of the results that this command's search did not have to measure."""
    old = {run.id for run in measuring.earlier}
    return frozenset(
        result.id
        for result in measuring.results
        if result.observations[0].id in old
        and all(r.id in old for r in result.observations if r.phase == "search")
    )
