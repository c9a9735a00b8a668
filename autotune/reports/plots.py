"""Plots of a job's runs, for the console and the report. Plotly reads tags in labels: escape them."""

import html
import math
from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from autotune.core.errors import shorten
from autotune.core.objective import Objective
from autotune.core.run import Run
from autotune.core.values import format_config, format_metric, format_value, is_number
from autotune.reports.labels import metric_name

ACCENT, GREY, RED, GREEN = "#4f63d2", "#98a0b3", "#d73c3c", "#16965f"
COLOURS = (ACCENT, "#de8c0f", GREEN, RED, "#8e5bd0", "#1a9fb5", GREY, "#c2569b")
_GRID = "rgba(128,134,150,0.2)"
_WORST_TO_BEST = ("#f1f3fb", "#aab5ec", ACCENT, "#27337f")
_MOST_LABELLED_CELLS = 100
_MOST_TRACE_POINTS = 1_000
_TRACES_IN_A_ROW = 3


def label(text: object) -> str:
    return html.escape(shorten(format_value(text), 200), quote=False)


def figure(title: str, *traces: Any, base: go.Figure | None = None, height: int = 340) -> go.Figure:
    """An empty plot in the product's style, which suits light and dark pages."""
    made = (base or go.Figure(layout={"template": "none"})).add_traces(list(traces))
    made.update_layout(
        title={
            "text": label(title),
            "x": 0,
            "y": 1,
            "yanchor": "top",
            "pad": {"t": 14, "l": 14},
            "font": {"size": 15},
        },
        height=height,
        margin={"l": 76, "r": 24, "t": 72, "b": 60},
        font={"family": "Source Sans Pro, system-ui, sans-serif", "size": 13, "color": "#737b8d"},
        paper_bgcolor="rgba(0,0,0,0)",
        plot_bgcolor="rgba(0,0,0,0)",
        colorway=COLOURS,
        legend={"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        hovermode="closest",
        modebar={"remove": ["lasso", "select", "autoscale"], "bgcolor": "rgba(0,0,0,0)", "color": GREY},
    )
    axis: dict[str, Any] = {
        "gridcolor": _GRID,
        "zeroline": False,
        "automargin": True,
        "ticks": "",
        "ticklabelstandoff": 4,
    }
    axis["title"] = {"standoff": 10, "font": {"size": 13}}
    return made.update_xaxes(axis).update_yaxes(axis)


def _metric_axis(metric: str, values: Sequence[float]) -> dict[str, Any]:
    axis: dict[str, Any] = {"title_text": label(metric_name(metric))}
    low, high = min(values, default=0), max(values, default=0)
    if low <= 0 or high <= 20 * low:
        return axis | (
            {"tickformat": "~s", "ticksuffix": "s"} if metric == "seconds" else {"tickformat": ",~r"}
        )
    # Plotly's own ticks on a log axis lose their unit between the powers of ten.
    powers = range(math.floor(math.log10(low)), min(math.ceil(math.log10(high)), 307) + 1)
    ticks = [step * 10.0**power for power in powers for step in ((1, 2, 5) if len(powers) < 5 else (1,))]
    return axis | {"type": "log", "tickvals": ticks, "ticktext": [format_metric(metric, t) for t in ticks]}


def _hover(run: Run, *metrics: str) -> str:
    values = (f"{label(name)}: {format_metric(name, run.metrics[name])}" for name in metrics)
    return "<br>".join([label(format_config(run.config)), *values])


def _points(name: str, x: Sequence[Any], y: Sequence[Any], hover: Sequence[str], **style: Any) -> go.Scatter:
    return go.Scatter(x=x, y=y, name=name, hovertext=hover, hoverinfo="text", **{"mode": "markers", **style})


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
    made = figure(
        "Best so far",
        _points(
            "measured",
            list(measured),
            values,
            [_hover(run, metric) for run in measured.values()],
            marker={"color": GREY, "size": 8 if len(runs) < 300 else 3},
        ),
        _points(
            "best so far",
            list(leaders),
            [run.metrics[metric] for run in leaders.values()],
            [_hover(run, metric) for run in leaders.values()],
            mode="lines",
            line={"shape": "hv", "color": ACCENT, "width": 2.5},
        ),
    )
    if failed := {number: run for number, run in enumerate(runs, 1) if not run.ok}:
        hover = [f"{_hover(run)}<br>{run.status}" for run in failed.values()]
        marker = {"color": RED, "symbol": "x-thin", "line": {"width": 1.5, "color": RED}}
        made.add_trace(
            _points("failed", list(failed), [0.97] * len(failed), hover, marker=marker, yaxis="y2")
        )
        made.update_layout(yaxis2={"overlaying": "y", "range": [0, 1], "visible": False})
    counting = {"title_text": "configurations measured", "dtick": 1 if len(runs) < 12 else None}
    return made.update_layout(xaxis=counting, yaxis=_metric_axis(metric, values), showlegend=True)


def _levels(runs: Sequence[Run], knob: str | None) -> list[str]:
    if knob is None:
        return [""]
    values = {format_value(run.config[knob]): run.config[knob] for run in runs}
    return sorted(values, key=lambda text: (0, values[text]) if is_number(values[text]) else (1, text))


def heat_map(runs: Sequence[Run], objective: Objective, across: str, down: str | None) -> go.Figure:
    """The best result for each pair of two knobs' values, whatever the other knobs were."""
    runs = [run for run in runs if across in run.config and (down is None or down in run.config)]
    cells: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        place = format_value(run.config[across]), format_value(run.config[down]) if down else ""
        cells.setdefault(place, []).append(run)
    winners = {place: ranked[0] for place, held in cells.items() if (ranked := objective.ranked(held))}
    losses = sorted({objective.loss(run) for run in winners.values()})
    # By rank, so that one very slow cell does not wash out the rest.
    shades = {loss: 1 - rank / max(1, len(losses) - 1) for rank, loss in enumerate(losses)}

    def cell(place: tuple[str, str]) -> tuple[float | None, str, str]:
        if run := winners.get(place):
            value = format_metric(objective.metric, run.metrics[objective.metric])
            return shades[objective.loss(run)], value, _hover(run, objective.metric)
        if place not in cells:
            return None, "", "not measured"
        word = "over limit" if any(run.ok for run in cells[place]) else "failed"
        return None, word, word

    columns, rows = _levels(runs, across), _levels(runs, down)
    grid = [[cell((column, row)) for column in columns] for row in rows]
    shade, text, hover = ([[item[part] for item in line] for line in grid] for part in range(3))
    knobs = " and ".join(filter(None, (across, down)))
    made = figure(
        f"Best {metric_name(objective.metric)} by {knobs} (darker is better)",
        go.Heatmap(z=shade, zmin=0, zmax=1, hovertext=hover, hoverinfo="text", xgap=2, ygap=2),
    )
    made.update_traces(colorscale=_WORST_TO_BEST, showscale=False)
    if len(columns) * len(rows) <= _MOST_LABELLED_CELLS:
        made.update_layout(annotations=_cell_labels(shade, text))
    for update, knob, levels in ((made.update_xaxes, across, columns), (made.update_yaxes, down, rows)):
        ticks = range(0, len(levels), math.ceil(len(levels) / 16) or 1)
        names = [label(shorten(levels[tick], 24)) for tick in ticks]
        update(title_text=label(knob or ""), tickvals=list(ticks), ticktext=names, showgrid=False)
    return made.update_layout(margin_t=48)


def _cell_labels(shade: list[list[Any]], text: list[list[Any]]) -> list[dict[str, Any]]:
    def font(depth: float | None) -> dict[str, Any]:
        return {"size": 11, "color": RED if depth is None else "white" if depth > 0.45 else "#222"}

    return [
        {"x": x, "y": y, "text": words, "showarrow": False, "font": font(shade[y][x])}
        for y, line in enumerate(text)
        for x, words in enumerate(line)
        if words
    ]


def bars(
    title: str, values: Mapping[str, float], texts: Sequence[str], chosen: str | None = None
) -> go.Figure:
    """Horizontal bars, the first on top."""
    made = figure(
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
            marker_color=[ACCENT if chosen in (None, name) else GREY for name in values],
        ),
        height=max(340, 80 + 24 * len(values)),
    )
    names = [label(shorten(name, 40)) + " " for name in values]
    made.update_yaxes(
        tickvals=list(range(len(values))), ticktext=names, range=[len(values) - 0.5, -0.5], showgrid=False
    )
    return made.update_xaxes(visible=False).update_layout(margin={"t": 48, "r": 70, "b": 24})


def importance(shares: Mapping[str, float]) -> go.Figure:
    ordered = dict(sorted(shares.items(), key=lambda item: -item[1]))
    return bars("Knob importance", ordered, [f"{share:.0%}" for share in ordered.values()])


def machines(best: Mapping[str, Run], objective: Objective, chosen: str) -> go.Figure:
    ordered = sorted(best, key=lambda name: objective.loss(best[name]))
    values = {name: best[name].metrics[objective.metric] for name in ordered}
    texts = [format_metric(objective.metric, value) for value in values.values()]
    return bars(f"Best {metric_name(objective.metric)} on each machine", values, texts, chosen)


def frontier(
    runs: Sequence[Run], front: Sequence[Run], objective: Objective, against: Objective, limit: float | None
) -> go.Figure:
    """The trade-off between two metrics. `limit` bounds the second, and is among `objective`'s limits."""
    x, y = against.metric, objective.metric
    runs = [run for run in runs if objective.measured(run) and against.measured(run)]

    def points(name: str, some: Sequence[Run], **style: Any) -> go.Scatter:
        xs, ys = ([run.metrics[metric] for run in some] for metric in (x, y))
        return _points(name, xs, ys, [_hover(run, x, y) for run in some], **style)

    ring = {"symbol": "circle-open", "size": 18, "color": GREEN, "line": {"width": 3}}
    made = figure(
        f"{metric_name(y)} against {metric_name(x)}",
        points("measured", runs, marker={"color": GREY, "size": 8}),
        points(
            "frontier",
            sorted(front, key=against.loss),
            mode="lines+markers",
            marker={"color": ACCENT, "size": 8},
        ),
        points("chosen", objective.ranked(runs)[:1], marker=ring),
        height=420,
    )
    xs = [run.metrics[x] for run in runs]
    if limit is not None:
        xs.append(limit)
        edge = {"color": RED, "dash": "dash"}
        name = f"limit: {format_metric(x, limit)}"
        made.add_scatter(
            x=[limit, limit], y=[0, 1], yaxis="y2", mode="lines", line=edge, name=name, hoverinfo="name"
        )
        made.update_layout(yaxis2={"overlaying": "y", "range": [0, 1], "visible": False})
    return made.update_layout(
        xaxis=_metric_axis(x, xs), yaxis=_metric_axis(y, [run.metrics[y] for run in runs])
    )


def power_traces(runs: Sequence[Run]) -> go.Figure:
    """One panel for each run, on one scale of watts."""
    columns = min(len(runs), _TRACES_IN_A_ROW)
    rows = math.ceil(len(runs) / columns)
    titles = [label(shorten(format_config(run.config), 44)) for run in runs]
    panels = make_subplots(
        rows,
        columns,
        shared_yaxes="all",
        subplot_titles=titles,
        horizontal_spacing=0.03,
        vertical_spacing=0.3 / rows,
    )
    for index, run in enumerate(runs):
        seconds, watts = zip(*_thinned(run.power_trace), strict=True)
        line = go.Scatter(
            x=seconds, y=watts, mode="lines", line={"width": 1.3}, fill="tozeroy", hoverinfo="x+y"
        )
        panels.add_trace(line, index // columns + 1, index % columns + 1)
    made = figure("Power", base=panels.update_layout(template="none"), height=90 + 240 * rows)
    made.update_annotations(font_size=12).update_xaxes(ticksuffix=" s").update_yaxes(ticksuffix=" W")
    return made.update_layout(showlegend=False)


def _thinned(trace: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Few enough points to draw, with every peak and dip kept."""
    stride = math.ceil(2 * len(trace) / _MOST_TRACE_POINTS)
    spans = (trace[start : start + stride] for start in range(0, len(trace), stride))
    return sorted({pick(span, key=lambda point: point[1]) for span in spans for pick in (min, max)})
