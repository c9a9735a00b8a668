"""The curves of a ramp: latency against throughput at each level of load, for the best and the baseline."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from autotune.core.curve import Curve
from autotune.core.errors import shorten
from autotune.core.values import format_value
from autotune.reports.labels import figure, first_match
from autotune.space.expressions import expression
from autotune.stats.capacity import medians
from autotune.stats.gauge import by_level
from autotune.stats.objective import comparison_sides
from autotune.stats.verdict import Verdict

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# What to draw where the objective does not say, the likeliest first.
_THROUGHPUTS = ("^tokens_per_second$", "per_sec|throughput|^[a-z]ps$|rate")
_LATENCIES = ("p99_ttft", "p9", "latency|_ms$|_us$", "^seconds$")
# In a terminal, a level this close to one that is shown adds nothing.
_DISTINCT = 1.15


@dataclass(frozen=True)
class Line:
    name: str
    curve: Curve
    # The medians at each level that gave metrics, the lowest first; and why each other level failed.
    metrics: dict[float, dict[str, float]]
    failures: dict[float, str]

    @classmethod
    def of(cls, name: str, curve: Curve) -> "Line":
        metrics = {}
        failures = {}
        for level, loads in by_level(curve.loads).items():
            if medians(loads):
                metrics[level] = medians(loads)
            if all(load.failure for load in loads):
                failures[level] = loads[-1].failure
        return cls(name, curve, metrics, failures)


@dataclass(frozen=True)
class Curves:
    knob: str
    throughput: str
    latency: str
    # On the latency.
    limit: float | None
    lines: list[Line]

    @classmethod
    def of(cls, verdict: Verdict) -> "Curves | None":
        """None for a verdict without a ramp."""
        best = verdict.curves.get("best")
        baseline = verdict.curves.get("baseline")
        baseline_name = verdict.baseline_name.removeprefix("the ")
        named = {"best" if verdict.best else "closest": best}
        named = {baseline_name: baseline} if best == baseline else named | {baseline_name: baseline}
        lines = [Line.of(name, curve) for name, curve in named.items() if curve]
        if not lines:
            return None
        knob = lines[0].curve.knob
        measured = [each for line in lines for each in line.metrics.values()]
        names = [name for name in measured[0] if name != knob and all(name in each for each in measured)]
        maximized = [
            goal.metric for goal in verdict.objective.goals if goal.maximize and goal.metric in names
        ]
        throughput = maximized[0] if maximized else first_match(_THROUGHPUTS, names, knob)
        names = [name for name in names if name != throughput]
        for sides in filter(None, map(comparison_sides, verdict.objective.limits)):
            bound = expression(sides[1])
            if sides[0] in names and bound.names <= verdict.job.inputs.keys():
                return cls(knob, throughput, sides[0], float(bound(verdict.job.inputs)), lines)
        limited = [name for name in names if name in verdict.objective.names]
        return cls(knob, throughput, first_match(_LATENCIES, limited or names, "seconds"), None, lines)

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The headings and rows, for a terminal."""
        rows: list[list[str]] = []
        for line in self.lines:
            rows += [[]] if rows else []
            for place, level in enumerate(_levels_to_show(line)):
                metrics = line.metrics.get(level, {})
                values = [figure(name, metrics[name]) if metrics else "" for name in self._axes]
                rows.append(
                    [line.name * (not place), format_value(level), *values, self._remark(line, level)]
                )
        return ["", self.knob, *self._axes, ""], rows

    @property
    def _axes(self) -> tuple[str, str]:
        return self.throughput, self.latency

    def _remark(self, line: Line, level: float) -> str:
        if level in line.failures:
            return shorten(line.failures[level], 60)
        if self.limit is not None and line.metrics[level][self.latency] > self.limit:
            return "over the limit"
        return "its level" if level == line.curve.level else ""

    def plot(self) -> "Figure":
        # Imported here, since the terminal needs no plotly.
        from autotune.reports.drawing import ACCENT, GREEN, GREY, RED, label, metric_axis, new_plot, points

        remark = f"The ring marks the chosen level of {self.knob}."
        made = new_plot("Latency against throughput", remark=remark, height=420)
        ring = {"symbol": "circle-open", "size": 18, "color": GREEN, "line": {"width": 3}}
        for line, colour in zip(self.lines, (ACCENT, GREY), strict=False):
            shown = {level: line.metrics[level] for level in _levels_to_show(line) if level in line.metrics}
            xs, ys = ([each[name] for each in shown.values()] for name in self._axes)
            texts = [
                "<br>".join(
                    [
                        label(f"{self.knob}={format_value(level)}"),
                        *(f"{label(name)}: {figure(name, each[name])}" for name in self._axes),
                    ]
                )
                for level, each in shown.items()
            ]
            style = {"mode": "lines+markers", "marker": {"color": colour, "size": 8}}
            made.add_trace(points(label(line.name), xs, ys, texts, **style))
            at = list(shown).index(line.curve.level)
            made.add_trace(points("chosen", [xs[at]], [ys[at]], [texts[at]], marker=ring, showlegend=False))
        xs, ys = ([value for trace in made.data for value in trace[axis]] for axis in "xy")
        if self.limit is not None:
            ys.append(self.limit)
            made.add_scatter(
                x=[0, 1],
                y=[self.limit, self.limit],
                xaxis="x2",
                mode="lines",
                line={"color": RED, "dash": "dash"},
                name=f"limit: {figure(self.latency, self.limit)}",
                hoverinfo="name",
            )
            made.update_layout(xaxis2={"overlaying": "x", "range": [0, 1], "visible": False})
        axes = {"xaxis": metric_axis(self.throughput, xs), "yaxis": metric_axis(self.latency, ys)}
        return made.update_layout(**axes, showlegend=True)


def curve_plot(verdict: Verdict) -> "Figure | None":
    curves = Curves.of(verdict)
    return curves.plot() if curves else None


def _levels_to_show(line: Line) -> list[float]:
    """The chosen level and the next above it, and the others that are not crowded round those."""
    levels = sorted({*line.metrics, *line.failures})
    chosen = levels.index(line.curve.level)
    shown = levels[chosen : chosen + 2]
    for level in levels:
        if all(max(level / other, other / level) > _DISTINCT for other in shown):
            shown.append(level)
    return sorted(shown)
