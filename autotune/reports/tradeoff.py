"""Two metrics against each other under a limit, such as a model server's energy and latency."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from markupsafe import Markup
from plotly.graph_objects import Figure

from autotune.core.run import USAGE_METRICS, Run
from autotune.formats.vocabulary import more_is_better
from autotune.jobs.suggestions import portable_command
from autotune.reports import plots
from autotune.reports.card import MOST_POINTS, frontier_table
from autotune.reports.labels import first_match
from autotune.reports.results import Results
from autotune.space.expressions import expression
from autotune.stats.objective import AnyRun, Objective, comparison_sides
from autotune.stats.points import Point

# What to show first, when the objective does not say.
_COSTS = (r"(energy|joules)_per_token", "throughput|per_sec", "joules", "^seconds$")
_LATENCIES = (r"median_itl", r"itl|tpot|ttft|latency", "^seconds$", "watts")


def metrics_of(runs: Sequence[Run]) -> list[str]:
    return sorted({name for run in runs if run.ok for name in run.metrics})


def _direction(metric: str, stated: Objective) -> bool:
    return next(
        (goal.maximize for goal in stated.goals if goal.metric == metric), bool(more_is_better(metric))
    )


def stated_limit(stated: Objective, metric: str) -> float | None:
    """The number that the objective bounds the metric by, on the side where it is worse."""
    for smaller, larger in filter(None, map(comparison_sides, stated.limits)):
        name, bound = (larger, smaller) if _direction(metric, stated) else (smaller, larger)
        if name == metric:
            with suppress(ValueError):
                return float(bound)
    return None


@dataclass(frozen=True)
class TradeOff:
    metric: str
    limited: str
    limit: float | None
    # The job's own objective, which says which way its metric is better.
    stated: Objective

    @classmethod
    def suggested(cls, runs: Sequence[Run], stated: Objective) -> "TradeOff | None":
        """The objective against its first limit, or else the likeliest pair; None without two metrics."""
        names = metrics_of(runs)
        if len(names) < 2:
            return None
        if stated.several and {*stated.metrics} <= {*names}:
            return cls(stated.metric, stated.metrics[1], None, stated)
        names.sort(key=lambda name: name in USAGE_METRICS)
        says_little = stated.metric not in names or (stated.metric == "seconds" and not stated.limits)
        metric = first_match(_COSTS, names, names[0]) if says_little else stated.metric
        names.remove(metric)
        limited = (name for limit in stated.limits for name in sorted(expression(limit).names))
        for name in limited:
            bound = stated_limit(stated, name)
            if name in names and bound is not None:
                return cls(metric, name, bound, stated)
        return cls(metric, first_match(_LATENCIES, names, names[0]), None, stated)

    @property
    def is_incidental(self) -> bool:
        return self.limited in USAGE_METRICS and self.limit is None

    @property
    def against(self) -> Objective:
        return Objective(self.limited, _direction(self.limited, self.stated))

    @property
    def objective(self) -> Objective:
        """Keeps the job's own limits on other metrics."""
        limits = [text for text in self.stated.limits if self.limited not in expression(text).names]
        if self.limit is not None:
            limits.append(f"{self.limited} {'>=' if self.against.maximize else '<='} {self.limit:.12g}")
        return Objective(self.metric, _direction(self.metric, self.stated), tuple(limits))

    @property
    def both(self) -> Objective:
        """Without limits, which do not cut the frontier."""
        first = Objective(self.metric, self.objective.maximize)
        return first if self.limited == self.metric else Objective.of([first, self.against])

    def chosen(self, runs: Sequence[AnyRun]) -> AnyRun | None:
        return next(iter(replace(self.both, limits=self.objective.limits).ranked(runs)), None)

    def plot(self, runs: Sequence[Run], answer: Run | None = None) -> Figure:
        """It marks a sweep's `answer`, or else the best of the runs."""
        if answer is None or not self.both.measured(answer):
            answer = self.chosen(runs)
        front = self.both.frontier(runs)
        return plots.frontier(runs, front, self.both, answer, self.limit)

    def table(self, results: Results) -> Markup:
        points = [Point.of(run, self.both.metrics) for run in self.both.frontier(results.runs)]
        commands = [portable_command(results.job, point.run.config) for point in points[:MOST_POINTS]]
        return frontier_table(points, commands, replace(self.both, limits=self.objective.limits))
