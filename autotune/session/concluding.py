"""Makes a session's whole verdict, whether or not its confirmation came to an end, and its table."""

from dataclasses import replace

from autotune.core.case import Case
from autotune.core.errors import AutotuneError
from autotune.core.run import Run
from autotune.session.confirm import Confirmation
from autotune.session.doubts import doubts_of
from autotune.session.judging import VerdictMaker
from autotune.session.measuring import Measuring
from autotune.session.ramps import ramp_doubts
from autotune.session.searching import OUT_OF_TIME
from autotune.session.strategies import Strategy
from autotune.stats.capacity import with_levels
from autotune.stats.panel import Panel
from autotune.stats.points import Point
from autotune.stats.rejections import problem_of
from autotune.stats.standings import Standings
from autotune.stats.unconfirmed import unconfirmed_verdict
from autotune.stats.verdict import SearchSummary, Verdict, tally_of
from autotune.store.sweep_record import Sweep


class Conclusion:
    def __init__(self, measuring: Measuring, panel: Panel, sweep: Sweep, strategy: Strategy) -> None:
        self._measuring = measuring
        self._panel = panel
        self._sweep = sweep
        self._strategy = strategy
        self._job = measuring.jobs[0]

    def verdict(self, confirmation: Confirmation | None, stop_reason: str) -> Verdict:
        verdict = None
        if confirmation:
            verdict = VerdictMaker(confirmation, search_lacked_time=stop_reason == OUT_OF_TIME).verdict()
        if verdict is None:
            verdict = self._best_so_far(confirmation)
        if verdict.provisional and confirmation and not confirmation.was_cut_short:
            # It ran to its end, and nothing was left standing.
            verdict = replace(verdict, kind="no_valid_config", points=(), provisional=False, rejected=())

        default = self._job.space.default
        verified, verification = self._measuring.verification(self._cases_of(verdict))
        search = self._search_summary(verdict, confirmation, stop_reason)
        verdict = with_levels(replace(verdict, default=default), self._measuring.results)
        verdict = replace(verdict, doubts=[*verdict.doubts, *ramp_doubts(self._job, verdict)])
        commands = []
        if verdict.scope == "input":
            commands = [self._job.launch_line(point.run.config) for point in verdict.points]
        verdict = replace(
            verdict,
            baseline_name="the default" if self._sweep.start in (None, default) else "the start",
            verified=verified,
            verification=verification,
            search=search,
            command=next(iter(commands), None),
            commands=commands,
        )
        return replace(verdict, doubts=doubts_of(self._measuring, verdict))

    def _cases_of(self, verdict: Verdict) -> list[Case]:
        cases = []
        for point in verdict.points:
            if verdict.scope == "input":
                cases.append(Case.of(point.run))
            elif point.rows:
                cases += [Case(row.inputs, row.config) for row in point.rows]
            else:
                cases += [Case.of(state.best) for state in self._measuring.visited if state.best]
        return cases

    def _best_so_far(self, confirmation: Confirmation | None) -> Verdict:
        measuring = self._measuring
        objective = measuring.objective
        sweep = self._sweep
        if sweep.scope == "input":
            state = measuring.first
            fallen = confirmation.rounds.fallen if confirmation else {}
            results = [each for each in state.observations if Case.of(each) not in fallen or not each.ok]
            verdict = unconfirmed_verdict(sweep.job, objective, results, sweep.start or state.default)
            # Without a reference, no result is known to be right.
            is_unverifiable = measuring.has_no_reference(state)
            return replace(verdict, kind="no_valid_config", points=()) if is_unverifiable else verdict

        points = self._settings_so_far() if sweep.scope == "one_config" else []
        if sweep.scope == "table" and any(state.best for state in measuring.visited):
            points = [Point(Run(sweep.job, {}))]
        defaults = [state.observations.of(state.default) for state in measuring.visited]
        failed = next((result for result in defaults if result and result.failed), None)
        return Verdict(
            sweep.job,
            objective,
            "undecided" if points else "no_valid_config",
            points,
            scope=sweep.scope,
            worst_case=sweep.worst_case,
            provisional=True,
            baseline=Point(failed) if failed else None,
            baseline_problem=problem_of(failed, objective) if failed else "",
        )

    def _settings_so_far(self) -> list[Point]:
        measuring = self._measuring
        if any(state.best is None for state in measuring.visited):
            return []
        config = None if measuring.objective.several else self._strategy.best()
        if config is not None:
            return [Point(Run(self._sweep.job, config))]
        results = [measuring.on(inputs).observations for inputs in self._panel.inputs]
        front = Standings(results, measuring.objective, self._panel).safest
        return [Point(self._panel.combined(entrant.results, entrant.config)) for entrant in front]

    def _search_summary(
        self, verdict: Verdict, confirmation: Confirmation | None, stop_reason: str
    ) -> SearchSummary:
        kept = [point.run.config for point in verdict.points]
        trimming = confirmation.trimming if confirmation else None
        undone = 0
        if confirmation and trimming and verdict.effects:
            winner = confirmation.candidate(kept[0])
            leaders = (leader for leader, trimmed in confirmation.trimmed.items() if trimmed == winner)
            undone = len(trimming.changes.of(next(leaders, winner)[0].config)) - len(verdict.effects)
        return SearchSummary(
            tally_of(self._measuring.results),
            reused_count=len(set(map(Case.of, self._measuring.earlier))),
            stop_reason=stop_reason,
            proxy=self._strategy.agreement(),
            likely_left=self._strategy.likely_left(kept) if kept and not verdict.provisional else None,
            trimmed_changes=undone,
            trimming_runs=trimming.ablations.runs if trimming else 0,
        )

    def table(self, verdict: Verdict, confirmation: Confirmation | None) -> str | None:
        """The dispatch table that ships the verdict, as the text of a `.json` file."""
        if verdict.scope != "table" or verdict.best is None:
            return None
        from autotune.tables.from_runs import Settled, table_from_runs

        measuring = self._measuring
        barren = [state.inputs for state in measuring.visited if state.best is None]
        settled = Settled.by(verdict, measuring.jobs, barren + (confirmation.barren if confirmation else []))
        runs = [run for result in measuring.results for run in result.observations]
        try:
            return table_from_runs(measuring.jobs, self._panel.weights, runs, settled).as_text(".json")
        except AutotuneError as error:
            # As when every configuration that worked on one input gave a wrong result on another.
            measuring.watcher.note(f"there is no table: {error}")
            return None
