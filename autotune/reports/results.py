"""What is stored for one job, as the card, plots and table that the console and the report show."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from markupsafe import Markup
from plotly.graph_objects import Figure

from autotune.core.errors import shorten
from autotune.core.evidence import Evidence, by_config, summarise
from autotune.core.finding import Finding, Point
from autotune.core.run import USAGE_METRICS, Run, Status
from autotune.core.values import INACTIVE, Config, format_value, key_of
from autotune.jobs.best import confirmed_finding, unconfirmed_best
from autotune.jobs.data_files import data_file_warnings
from autotune.jobs.frontier import recorded_frontier
from autotune.jobs.jobs import OpenJob
from autotune.jobs.searches import Stop, stops
from autotune.jobs.verdicts import last_verdict
from autotune.reports import markup, plots
from autotune.reports.card import outcome_parts
from autotune.reports.commands import with_commands
from autotune.reports.labels import figures, metric_name
from autotune.reports.outcome import Outcome, point_of, tally_of
from autotune.stats.objective import Objective

_MOST_ROWS = 200
_MOST_METRIC_COLUMNS = 5


def swept_objectives(job: OpenJob) -> list[Objective]:
    """Those that it was tuned for, the latest first; or else its own."""
    verdict = last_verdict(job)
    # Release 0.1 noted only the last.
    last = [verdict.objective] if verdict and verdict.fingerprint == job.fingerprint else []
    return list({each.key: each for each in [*stops(job), *last]}.values()) or [job.objective]


class Results:
    """For the job's objective."""

    def __init__(self, job: OpenJob) -> None:
        self.job, self.objective = job, job.objective
        self.runs = by_config(job.observations())
        self.ranked = job.objective.ranked(self.runs)
        self._by_key = {key_of(run.config): run for run in self.runs}

    def like(self, run: Run) -> Evidence | None:
        """This job's result for the same configuration."""
        return self._by_key.get(key_of(run.config))

    @cached_property
    def importance(self) -> dict[str, float]:
        """Each knob's share of the variation; empty while too little is measured to tell."""
        return self.job.tuner().importance() if len(self.ranked) > 2 else {}

    @cached_property
    def knobs(self) -> list[str]:
        """The knobs, those that were varied and matter most first."""

        def weight(knob: str) -> tuple[bool, float]:
            return len({key_of(run.config.get(knob)) for run in self.runs}) > 1, self.importance.get(knob, 0)

        return sorted(self.job.space.knobs, key=weight, reverse=True)

    @cached_property
    def outcome(self) -> Outcome:
        job, objective = self.job, self.objective
        stop = next((stop for each, stop in stops(job).items() if each.key == objective.key), Stop())
        outcome = Outcome(
            job.job,
            objective,
            default=job.space.default if job.workload else None,
            tally=tally_of(self.runs),
            stop_reason=stop.reason,
            likely_left=stop.likely_left,
            imported=all(run.origin == "imported" for run in self.runs),
            warnings=data_file_warnings(job),
        )
        finding = (recorded_frontier if objective.several else confirmed_finding)(job, objective, self.runs)
        found = self._found(outcome, finding) if finding and finding.best else self._unconfirmed(outcome)
        return with_commands(found, job)

    def _found(self, outcome: Outcome, finding: Finding) -> Outcome:
        def point(run: Run) -> Point:
            """Only the sum of its runs was stored with the finding."""
            own = known.observations if (known := self.like(run)) else ()
            timed = tuple(each for each in own if each.id in finding.timed)
            return Point.of(replace(summarise([run]), observations=timed or own), self.objective.metrics)

        started_elsewhere = finding.baseline and finding.baseline.config != self.job.space.default
        return replace(
            outcome,
            verdict=finding.verdict,
            confirmed=finding.confirmed,
            best=point(finding.best) if finding.best else None,
            baseline=point(finding.baseline) if finding.baseline else None,
            baseline_name="the start" if started_elsewhere else "the default",
            frontier=finding.frontier,
            speedup=finding.speedup,
            pairs=finding.pairs,
            verified=finding.verified,
            warnings=[*finding.warnings, *outcome.warnings],
        )

    def _unconfirmed(self, outcome: Outcome) -> Outcome:
        objective = self.objective
        if (best := unconfirmed_best(self.runs, objective)) is None:
            closest = objective.closest(self.runs)
            return replace(
                outcome, verdict="no_valid_config", closest=point_of(closest, []) if closest else None
            )
        name, baseline = "the default", self._by_key.get(key_of(outcome.default))
        if baseline is None:
            name, baseline = "the median configuration", self.ranked[len(self.ranked) // 2]
        return replace(
            outcome,
            best=point_of(best, objective.metrics),
            baseline=Point.of(baseline, objective.metrics),
            baseline_name=name,
            warnings=[*best.warnings, *outcome.warnings],
        )

    def summary(self, title: str = "") -> Markup:
        return markup.card(markup.heading(title or f"Best for {self.job.job}"), outcome_parts(self.outcome))

    def progress(self) -> Figure:
        return plots.progress(self.runs, self.objective)

    def heat_map(self, across: str | None = None, down: str | None = None) -> Figure:
        if across not in self.knobs:
            across, down = [*self.knobs, None][:2]
        return plots.heat_map(self.runs, self.objective, across or "", None if down == across else down)

    def importance_plot(self) -> Figure | None:
        return (
            plots.importance(self.importance)
            if any(self.importance.values()) and len(self.knobs) > 1
            else None
        )

    def frontier_plot(self) -> Figure | None:
        """Of the first two objectives, where there are several."""
        if not (front := [point.run for point in self.outcome.frontier]):
            return None
        return plots.frontier(self.runs, front, self.objective)

    def table(self) -> Markup:
        accepted = {run.id for run in self.ranked}
        runs = [*self.ranked, *(run for run in self.runs if run.id not in accepted)]
        return markup.join(
            markup.heading("Configurations, best first"),
            markup.hint(
                "Each figure is the median of all of a configuration's runs, and the spread is their "
                "relative standard deviation. Runs from different times compare less surely than pairs do."
            ),
            _runs_table(runs, self.objective, [point.run.config for point in self.outcome.points]),
        )


def _runs_table(runs: Sequence[Evidence], objective: Objective, chosen: Sequence[Config]) -> Markup:
    """With the objective's metrics, and a few more."""
    shown = runs[:_MOST_ROWS]
    knobs = list(dict.fromkeys(knob for run in shown for knob in run.config))
    recorded = dict.fromkeys([*objective.metrics, *(name for run in shown for name in run.metrics)])
    wanted = [name for name in recorded if name in objective.names]
    wanted += [name for name in recorded if name not in (*wanted, *USAGE_METRICS)]
    first, *others = metrics = wanted[: max(_MOST_METRIC_COLUMNS, len(objective.names))]
    texts = {m: figures(m, (run.metrics[m] for run in shown if m in run.metrics)) for m in metrics}

    def value(run: Run, metric: str) -> Markup | None:
        if metric not in run.metrics:
            return None
        return markup.unbroken(
            "stopped at " * (run.status == Status.PRUNED) + texts[metric][run.metrics[metric]]
        )

    def row(run: Evidence) -> list[object]:
        broken, spread = objective.broken_limits(run) if run.ok else [], run.spread(first)
        return [
            markup.badge("over_limit" if broken else "chosen" if run.config in chosen else run.status),
            value(run, first),
            None if spread is None else f"{spread:.1%}",
            run.sample_count or None,
            *(format_value(run.config[k]) if k in run.config else markup.muted(INACTIVE) for k in knobs),
            *(value(run, metric) for metric in others),
            f"breaks {broken[0]}" if broken else shorten(run.reason),
        ]

    headings = ["status", metric_name(first), "spread", "samples", *knobs, *map(metric_name, others), "why"]
    return markup.table(headings, map(row, shown), of=len(runs))
