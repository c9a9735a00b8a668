"""What is stored for one job, as the card, plots and table that the console and the report show."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from markupsafe import Markup
from plotly.graph_objects import Figure

from autotune.core.errors import shorten
from autotune.core.evidence import Evidence, by_config
from autotune.core.run import USAGE_METRICS, Run, Status
from autotune.core.units import unit_of_name
from autotune.core.values import INACTIVE, Config, format_value, key_of
from autotune.jobs.answers import verdict_of
from autotune.jobs.jobs import OpenJob
from autotune.jobs.staleness import Stale
from autotune.reports import markup, plots
from autotune.reports.card import verdict_parts
from autotune.reports.commands import with_commands
from autotune.reports.labels import figures, metric_name
from autotune.stats.capacity import at_its_level
from autotune.stats.objective import Objective
from autotune.stats.points import Point
from autotune.stats.verdict import Verdict

_MOST_ROWS = 200
_MOST_METRIC_COLUMNS = 5


class Results:
    """For the job's objective."""

    def __init__(self, job: OpenJob) -> None:
        self.job = job
        self.objective = job.objective
        self._observations = job.observations()
        self.runs = list(map(at_its_level, by_config(self._observations)))
        # Why there is no answer, if the runs are stale.
        self._staleness = ""
        self.ranked = job.objective.ranked(self.runs)
        self._by_key = {key_of(run.config): run for run in self.runs}

    def like(self, run: Run) -> Evidence | None:
        """This job's result for the same configuration."""
        return self._by_key.get(key_of(run.config))

    @cached_property
    def importance(self) -> dict[str, float]:
        """Each knob's estimated share of the variation. Only for imported runs, which have no effects."""
        if len(self.ranked) < 3 or any(run.origin != "imported" for run in self.runs):
            return {}
        return self.job.tuner().importance()

    @cached_property
    def knobs(self) -> list[str]:
        """The knobs, those that were varied and matter most first."""
        effects = {each.knob: each.speedup.estimate for each in self.verdict.effects if each.speedup}

        def weight(knob: str) -> tuple[bool, float]:
            is_varied = len({key_of(run.config.get(knob)) for run in self.runs}) > 1
            return is_varied, (effects or self.importance).get(knob, 0)

        return sorted(self.job.space.knobs, key=weight, reverse=True)

    @cached_property
    def verdict(self) -> Verdict:
        try:
            verdict = verdict_of(self.job, self._observations)
        except Stale as error:
            self._staleness = str(error)
            return Verdict(self.job.job, self.objective, "undecided", provisional=True)
        if verdict.provisional and verdict.best and verdict.baseline is None:
            # Imported runs need not hold the default, and a figure means little with nothing beside it.
            median = Point.of(self.ranked[len(self.ranked) // 2], self.objective.metrics)
            verdict = replace(
                verdict, baseline=median, baseline_name="the median configuration", baseline_problem=""
            )
        return with_commands(verdict, self.job)

    def summary(self, title: str = "", reword: Callable[[Verdict], Verdict] = lambda same: same) -> Markup:
        parts = verdict_parts(reword(self.verdict)) + stated_units(self.job)
        if self._staleness:
            parts = markup.notice(f"There is no current answer: {self._staleness}.", "warn")
        return markup.card(markup.heading(title or f"Best for {self.job.job}"), parts)

    def progress(self) -> Figure:
        return plots.progress(self.runs, self.objective)

    def heat_map(self, across: str | None = None, down: str | None = None) -> Figure:
        if across not in self.knobs:
            across, down = [*self.knobs, None][:2]
        return plots.heat_map(self.runs, self.objective, across or "", None if down == across else down)

    def effects_plot(self) -> Figure | None:
        """The measured effects; or for imported runs, the estimated importance, if it holds up."""
        if len(self.knobs) < 2:
            return None
        return plots.importance(self.importance) if self.importance else plots.effects(self.verdict.effects)

    def frontier_plot(self) -> Figure | None:
        """Of the first two objectives, where there are several."""
        if not (front := [point.run for point in self.verdict.frontier]):
            return None
        return plots.frontier(self.runs, front, self.objective)

    def table(self) -> Markup:
        return runs_table(self.runs, self.verdict)


def stated_units(job: OpenJob) -> Markup:
    """Gives the units that only the spec states. Those that a metric's name has stand beside its figures."""
    metrics = job.workload.spec.metrics if job.workload else {}
    units = [
        f"{name} is in {each.unit}" for name, each in metrics.items() if each.unit and not unit_of_name(name)
    ]
    return markup.hint(f"Units: {', '.join(units)}.") if units else Markup("")


def runs_table(runs: Sequence[Evidence], verdict: Verdict) -> Markup:
    """Lists the configurations, best first, and marks those that the verdict chose."""
    ranked = verdict.objective.ranked(runs)
    accepted = {run.id for run in ranked}
    ordered = [*ranked, *(run for run in runs if run.id not in accepted)]
    return markup.join(
        markup.heading("Configurations, best first"),
        markup.hint(
            "Each figure is the median of all of a configuration's runs, and the spread is their "
            "relative standard deviation. Runs from different times compare less surely than pairs do."
        ),
        _runs_table(ordered, verdict.objective, [point.run.config for point in verdict.points]),
    )


def _runs_table(runs: Sequence[Evidence], objective: Objective, chosen: Sequence[Config]) -> Markup:
    """With the objective's metrics, and a few more."""
    shown = runs[:_MOST_ROWS]
    knobs = list(dict.fromkeys(knob for run in shown for knob in run.config))
    recorded = dict.fromkeys([*objective.metrics, *(name for run in shown for name in run.metrics)])
    wanted = [name for name in recorded if name in objective.names]
    wanted += [name for name in recorded if name not in (*wanted, *knobs, *USAGE_METRICS)]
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
