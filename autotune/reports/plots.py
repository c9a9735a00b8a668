"""Plots of one job's runs, for the console and the report."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from autotune.core.errors import shorten
from autotune.core.run import Run
from autotune.core.values import INACTIVE, format_config, format_value, is_number, key_of
from autotune.reports.drawing import ACCENT, GREEN, GREY, RED, hover, label, metric_axis, new_plot, points
from autotune.reports.labels import figure, figures, metric_name
from autotune.stats.effects import Effect
from autotune.stats.objective import Objective

_WORST_TO_BEST = ("#f1f3fb", "#aab5ec", ACCENT, "#27337f")
_MOST_LABELLED_CELLS = 100
_MOST_TRACE_POINTS = 1_000
_TRACES_IN_A_ROW = 3


def progress(runs: Sequence[Run], objective: Objective) -> go.Figure:
    """Each configuration in the order measured, and the best so far."""
    metric = objective.metric
    measured = {number: run for number, run in enumerate(runs, 1) if objective.measured(run)}
    values = [run.metrics[metric] for run in measured.values()]
    leaders: dict[int, Run] = {}
    leader = None
    for number, run in measured.items():
        if objective.accepts(run) and (leader is None or objective.loss(run) < objective.loss(leader)):
            leader = leaders[number] = run
    if leader is not None:
        leaders[len(runs)] = leader
    made = new_plot(
        "Best so far",
        points(
            "measured",
            list(measured),
            values,
            [hover(run, metric) for run in measured.values()],
            marker={"color": GREY, "size": 8 if len(runs) < 300 else 3},
        ),
        points(
            "best so far",
            list(leaders),
            [run.metrics[metric] for run in leaders.values()],
            [hover(run, metric) for run in leaders.values()],
            mode="lines",
            line={"shape": "hv", "color": ACCENT, "width": 2.5},
        ),
    )
    if failed := {number: run for number, run in enumerate(runs, 1) if run.failed}:
        texts = [f"{hover(run)}<br>{run.status}" for run in failed.values()]
        marker = {"color": RED, "symbol": "x-thin", "line": {"width": 1.5, "color": RED}}
        made.add_trace(points("failed", list(failed), [0.97] * len(failed), texts, marker=marker, yaxis="y2"))
        made.update_layout(yaxis2={"overlaying": "y", "range": [0, 1], "visible": False})
    counting = {"title_text": "configurations measured", "dtick": 1 if len(runs) < 12 else None}
    return made.update_layout(xaxis=counting, yaxis=metric_axis(metric, values), showlegend=True)


def _value_of(run: Run, knob: str | None) -> Any:
    return "" if knob is None else run.config.get(knob, INACTIVE)


def _levels(runs: Sequence[Run], knob: str | None) -> list[str]:
    values = {format_value(value := _value_of(run, knob)): value for run in runs}
    return sorted(values, key=lambda text: (0, values[text]) if is_number(values[text]) else (1, text))


def heat_map(runs: Sequence[Run], objective: Objective, across: str, down: str | None) -> go.Figure:
    """The best result for each pair of two knobs' values, whatever the other knobs were."""
    cells: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        place = format_value(_value_of(run, across)), format_value(_value_of(run, down))
        cells.setdefault(place, []).append(run)
    winners = {place: ranked[0] for place, held in cells.items() if (ranked := objective.ranked(held))}
    losses = sorted({objective.loss(run) for run in winners.values()})
    # By rank, so that one very slow cell does not wash out the rest.
    shades = {loss: 1 - rank / max(1, len(losses) - 1) for rank, loss in enumerate(losses)}

    texts = figures(objective.metric, (run.metrics[objective.metric] for run in winners.values()))

    def cell(place: tuple[str, str]) -> tuple[float | None, str, str]:
        if run := winners.get(place):
            value = texts[run.metrics[objective.metric]]
            return shades[objective.loss(run)], value, hover(run, objective.metric)
        if place not in cells:
            return None, "", "not measured"
        held = cells[place]
        word = (
            "over limit"
            if any(r.ok for r in held)
            else "failed"
            if all(r.failed for r in held)
            else "stopped"
        )
        return None, word, word

    columns, rows = _levels(runs, across), _levels(runs, down)
    grid = [[cell((column, row)) for column in columns] for row in rows]
    shade, text, tips = ([[item[part] for item in line] for line in grid] for part in range(3))
    knobs = " and ".join(filter(None, (across, down)))
    made = new_plot(
        f"Best {metric_name(objective.metric)} by {knobs}",
        go.Heatmap(z=shade, zmin=0, zmax=1, hovertext=tips, hoverinfo="text", xgap=2, ygap=2),
        remark="Darker is better. A cell holds the best of its configurations.",
        height=min(max(130 + 24 * len(rows), 340 if down else 220), 700),
    )
    made.update_traces(colorscale=_WORST_TO_BEST, showscale=False)
    if len(columns) * len(rows) <= _MOST_LABELLED_CELLS:
        made.update_layout(annotations=_cell_labels(shade, text))
    for update, knob, levels in ((made.update_xaxes, across, columns), (made.update_yaxes, down, rows)):
        ticks = range(0, len(levels), math.ceil(len(levels) / 24) or 1)
        names = [label(shorten(levels[tick], 24)) for tick in ticks]
        update(title_text=label(knob or ""), tickvals=list(ticks), ticktext=names, showgrid=False)
    return made


def _cell_labels(shade: list[list[Any]], text: list[list[Any]]) -> list[dict[str, Any]]:
    def font(depth: float | None) -> dict[str, Any]:
        return {
            "size": 11 if len(text[0]) < 13 else 10,
            "color": RED if depth is None else "white" if depth > 0.45 else "#222",
        }

    return [
        {"x": x, "y": y, "text": words, "showarrow": False, "font": font(shade[y][x])}
        for y, line in enumerate(text)
        for x, words in enumerate(line)
        if words
    ]


def bars(
    title: str, remark: str, values: Mapping[str, float], texts: Sequence[str], chosen: Collection[str] = ()
) -> go.Figure:
    """Horizontal bars, the first on top."""
    made = new_plot(
        title,
        go.Bar(
            x=list(values.values()),
            y=list(range(len(values))),
            orientation="h",
            text=[label(text) for text in texts],
            textposition="outside",
            cliponaxis=False,
            hoverinfo="skip",
            width=min(0.7, 0.14 * len(values)),
            marker_color=[GREY if chosen and name not in chosen else ACCENT for name in values],
        ),
        remark=remark,
        height=max(340, 80 + 24 * len(values)),
    )
    names = [label(shorten(name, 40)) + " " for name in values]
    made.update_yaxes(
        tickvals=list(range(len(values))), ticktext=names, range=[len(values) - 0.5, -0.5], showgrid=False
    )
    return made.update_xaxes(visible=False).update_layout(margin={"r": 70, "b": 24})


def importance(shares: Mapping[str, float]) -> go.Figure:
    ordered = dict(sorted(shares.items(), key=lambda item: -item[1]))
    return bars(
        "Knob importance, estimated",
        "A model's estimate from the imported runs, not a measurement",
        ordered,
        [f"{share:.0%}" for share in ordered.values()],
    )


def effects(measured: Sequence[Effect]) -> go.Figure | None:
    """Each change's speed-up, with its interval. None if none has a figure."""
    speedups = {f"{e.knob}={format_value(e.value)}": e.speedup for e in measured if e.speedup}
    if not speedups:
        return None
    shown = list(speedups.values())
    made = new_plot(
        "What each change gives",
        points(
            "speed-up",
            [each.estimate for each in shown],
            list(range(len(shown))),
            [f"{each.estimate:.2f}x ({each.low:.2f} to {each.high:.2f})" for each in shown],
            mode="markers+text",
            text=[f"{each.estimate:.2f}x" for each in shown],
            textposition="top center",
            cliponaxis=False,
            marker={"size": 10, "color": [ACCENT if e.helps else GREY for e in measured if e.speedup]},
            error_x={
                "array": [each.high - each.estimate for each in shown],
                "arrayminus": [each.estimate - each.low for each in shown],
                "color": GREY,
            },
        ),
        remark="Measured by undoing it alone, with its 95% interval",
        height=max(340, 120 + 40 * len(shown)),
    )
    names = [label(shorten(name, 40)) + " " for name in speedups]
    made.update_yaxes(tickvals=list(range(len(shown))), ticktext=names, range=[len(shown) - 0.5, -0.7])
    made.add_vline(1, line={"color": GREY, "dash": "dash", "width": 1})
    low = min(1, *(each.low for each in shown))
    high = max(1.01, *(each.high for each in shown))
    margin = (high - low) / 12
    return made.update_xaxes(title_text="speed-up", ticksuffix="x", range=[low - margin, high + margin])


def frontier(
    runs: Sequence[Run],
    front: Sequence[Run],
    objective: Objective,
    chosen: Run | None = None,
    limit: float | None = None,
) -> go.Figure:
    """The trade-off between the objective's first two metrics. `limit` bounds the second."""
    # The two are one where a metric is drawn against itself.
    y, x = (objective.metrics * 2)[:2]
    runs = [run for run in runs if objective.measured(run)]

    def trace(name: str, some: Sequence[Run], **style: Any) -> go.Scatter:
        xs, ys = ([run.metrics[metric] for run in some] for metric in (x, y))
        return points(name, xs, ys, [hover(run, x, y) for run in some], **style)

    on_it = {key_of(run.config) for run in front}
    ring = {"symbol": "circle-open", "size": 18, "color": GREEN, "line": {"width": 3}}
    made = new_plot(
        "The frontier",
        trace(
            "measured",
            [run for run in runs if key_of(run.config) not in on_it],
            marker={"color": GREY, "size": 8},
        ),
        trace(
            "frontier",
            sorted(front, key=lambda run: run.metrics[x]),
            # With a third metric, the points do not lie on a line in these two.
            mode="markers" if len(objective.metrics) > 2 else "lines+markers",
            marker={"color": ACCENT, "size": 8},
        ),
        trace("chosen", [chosen] if chosen else [], marker=ring),
        remark="No configuration beats a point on it in every metric.",
        height=420,
    )
    xs, ys = ([run.metrics[metric] for run in (*runs, *front)] for metric in (x, y))
    if limit is not None:
        xs.append(limit)
        edge = {"color": RED, "dash": "dash"}
        name = f"limit: {figure(x, limit)}"
        made.add_scatter(
            x=[limit, limit], y=[0, 1], yaxis="y2", mode="lines", line=edge, name=name, hoverinfo="name"
        )
        made.update_layout(yaxis2={"overlaying": "y", "range": [0, 1], "visible": False})
    return made.update_layout(xaxis=metric_axis(x, xs), yaxis=metric_axis(y, ys))


def power_traces(runs: Sequence[Run], of: int = 0) -> go.Figure:
    """One panel for each run, all on the same scales. `of` is how many runs have a trace."""
    columns = min(len(runs), _TRACES_IN_A_ROW)
    rows = math.ceil(len(runs) / columns)
    titles = [label(shorten(format_config(run.config), 44)) for run in runs]
    panels = make_subplots(
        rows,
        columns,
        shared_xaxes="all",
        shared_yaxes="all",
        subplot_titles=titles,
        horizontal_spacing=0.03,
        vertical_spacing=0.3 / rows,
    )
    for index, run in enumerate(runs):
        seconds, watts = zip(*_thinned(run.power_trace), strict=True)
        line = go.Scatter(
            x=[time - seconds[0] for time in seconds],
            y=watts,
            mode="lines",
            line={"width": 1.3},
            fill="tozeroy",
            hoverinfo="x+y",
        )
        panels.add_trace(line, index // columns + 1, index % columns + 1)
    remark = f"{len(runs)} of {max(of, len(runs))} traces, on the same scales"
    made = new_plot(
        "Power", remark=remark, base=panels.update_layout(template="none"), height=110 + 240 * rows
    )
    made.update_annotations(font_size=12).update_xaxes(ticksuffix=" s", showticklabels=True).update_yaxes(
        ticksuffix=" W"
    )
    return made.update_layout(showlegend=False, margin_t=88)


def _thinned(trace: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Few enough points to draw, with every peak and dip kept."""
    stride = math.ceil(2 * len(trace) / _MOST_TRACE_POINTS)
    spans = (trace[start : start + stride] for start in range(0, len(trace), stride))
    return sorted({pick(span, key=lambda point: point[1]) for span in spans for pick in (min, max)})
