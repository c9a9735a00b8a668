"""What was measured for one job, as the figures, plots and table that the console and the report show."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from markupsafe import Markup
from plotly.graph_objects import Figure

from autotune.core.errors import InputError, shorten
from autotune.core.job import Job
from autotune.core.objective import Objective
from autotune.core.run import USAGE_METRICS, Run, Status
from autotune.core.values import format_metric, format_value, key_of
from autotune.jobs.best import best_run, confirmed_finding
from autotune.jobs.jobs import OpenJob, open_job
from autotune.reports import markup, plots
from autotune.reports.assurance import assurance
from autotune.reports.labels import metric_name

_MOST_ROWS = 200
_MOST_METRIC_COLUMNS = 5
_MOST_MACHINES = 32


class Results:
    def __init__(self, job: OpenJob) -> None:
        self.job, self.objective = job, job.objective
        self.runs = job.runs()
        self.ranked = job.objective.ranked(self.runs)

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

    def summary(self) -> Markup:
        metric, failed = self.objective.metric, sum(run.failed for run in self.runs)
        counts = {"Configurations measured": f"{len(self.runs):,}", "Failed": f"{failed:,}"}
        if not self.ranked:
            problem = markup.notice(f"No run is valid for the objective: {self.objective}.", "warn")
            return markup.join(problem, markup.tiles(counts))
        best, default = best_run(self.job), self._default_run()
        finding = confirmed_finding(self.job, self.objective, self.runs)
        line = self.job.launch_line(best.config)
        figures = {
            f"Best {metric_name(metric)}": format_metric(metric, best.metrics[metric]),
            "The default": default and format_metric(metric, default.metrics[metric]),
            "Limits": " and ".join(self.objective.limits),
        }
        return markup.card(
            markup.heading(f"Best for {self.job.job}"),
            markup.chips(best.config),
            markup.tiles({**figures, **counts}),
            assurance(finding.to_json()) if finding else markup.hint("Not confirmed by re-timing."),
            line and markup.code(line),
        )

    def _default_run(self) -> Run | None:
        if self.job.workload is None:
            return None
        default = self.job.space.default
        return next(
            (run for run in self.runs if run.config == default and self.objective.measured(run)), None
        )

    def progress(self) -> Figure:
        return plots.progress(self.runs, self.objective)

    def heat_map(self, across: str | None = None, down: str | None = None) -> Figure:
        if across not in self.knobs:
            across, down = [*self.knobs, None][:2]
        return plots.heat_map(self.runs, self.objective, across or "", None if down == across else down)

    def importance_plot(self) -> Figure | None:
        return plots.importance(self.importance) if any(self.importance.values()) else None

    def machines_plot(self) -> Figure | None:
        """None unless the same inputs were measured on another machine too."""
        job = self.job.job
        others = [count.job for count in self.job.store.jobs(job.workload) if count.job.inputs == job.inputs]
        best = {
            other.machine: ranked[0]
            for other in others[:_MOST_MACHINES]
            if (ranked := self.objective.ranked(self._runs_of(other)))
        }
        return plots.machines(best, self.objective, job.machine) if len(best) > 1 else None

    def _runs_of(self, other: Job) -> list[Run]:
        if other == self.job.job:
            return self.runs
        if self.job.workload is None:
            return replace(self.job, job=other).runs()
        try:
            # That machine's means give it a space of its own.
            return open_job(self.job.workload, other.inputs, other.machine, store=self.job.store).runs()
        except InputError:
            return []

    def table(self) -> Markup:
        accepted = {run.id for run in self.ranked}
        return runs_table(
            [*self.ranked, *(run for run in self.runs if run.id not in accepted)], self.objective
        )


def _value(run: Run, metric: str) -> str:
    text = format_metric(metric, run.metrics[metric])
    return f"stopped at {text}" if run.status == Status.PRUNED else text


def runs_table(runs: Sequence[Run], objective: Objective, metrics: Sequence[str] = ()) -> Markup:
    """The first of `runs`, with these metrics, or else the objective's and a few more."""
    shown = runs[:_MOST_ROWS]
    knobs = list(dict.fromkeys(knob for run in shown for knob in run.config))
    if not metrics:
        recorded = dict.fromkeys(name for run in shown for name in run.metrics)
        recorded = {name: None for name in recorded if name in objective.names or name not in USAGE_METRICS}
        wanted = sorted(recorded, key=lambda name: (name != objective.metric, name not in objective.names))
        metrics = wanted[:_MOST_METRIC_COLUMNS]

    def row(run: Run) -> list[object]:
        broken = objective.broken_limits(run) if run.ok else []
        return [
            *(format_value(run.config.get(knob, "")) for knob in knobs),
            *(markup.unbroken(_value(run, m)) if m in run.metrics else "" for m in metrics),
            markup.join(
                markup.badge("over_limit" if broken else run.status),
                f" breaks {broken[0]}" if broken else f" {shorten(run.reason)}",
            ),
        ]

    rest = len(runs) > len(shown) and markup.hint(f"The first {len(shown)} of {len(runs):,} are shown.")
    return markup.join(markup.table([*knobs, *map(metric_name, metrics), "status"], map(row, shown)), rest)
