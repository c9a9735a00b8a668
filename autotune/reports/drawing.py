"""The style that all plots share. Plotly reads tags in labels: pass text through `label`."""

import html
import math
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from autotune.core.errors import shorten
from autotune.core.run import Run
from autotune.core.values import format_config, format_value
from autotune.reports.labels import figure, is_seconds, metric_name, unit_symbol

ACCENT, GREY, RED, GREEN = "#4f63d2", "#98a0b3", "#d73c3c", "#16965f"
# As many as a dispatch table has configurations by default.
COLOURS = [ACCENT, "#de8c0f", GREEN, RED, "#8e5bd0", "#1a9fb5"]
COLOURS += [GREY, "#c2569b", "#8c6d31", "#9bb820", "#f08fa8", "#7fb8f0"]
_GRID = "rgba(128,134,150,0.2)"
# Readable on white and on near black; the style sheet replaces it with the page's own.
_TEXT = "#737b8d"


def label(text: object) -> str:
    return html.escape(shorten(format_value(text), 200), quote=False)


def new_plot(
    title: str, *traces: Any, remark: str = "", base: go.Figure | None = None, height: int = 340
) -> go.Figure:
    """An empty plot in the product's style, which suits light and dark pages."""
    made = (base or go.Figure(layout={"template": "none"})).add_traces(list(traces))
    made.update_layout(
        title={
            "text": label(title) + f'<br><span style="font-size:12px">{label(remark)}</span>',
            "x": 0,
            "y": 1,
            "yanchor": "top",
            "pad": {"t": 24, "l": 14},
            "font": {"size": 15},
        },
        height=height,
        margin={"l": 76, "r": 24, "t": 64 if remark else 48, "b": 60},
        font={"family": "Source Sans Pro, system-ui, sans-serif", "size": 13, "color": _TEXT},
        paper_bgcolor="rgba(0,0,0,0)",
        plot_bgcolor="rgba(0,0,0,0)",
        colorway=COLOURS,
        # Below, where it can wrap without covering the title.
        legend={"orientation": "h", "x": 0, "y": 0, "yref": "container", "yanchor": "bottom"},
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


def metric_axis(metric: str, values: Sequence[float]) -> dict[str, Any]:
    axis: dict[str, Any] = {"title_text": label(metric_name(metric))}
    low, high = min(values, default=0), max(values, default=0)
    if low <= 0 or high <= 20 * low:
        # Plotly pads a range on both sides, even where that gives a negative time.
        axis["rangemode"] = "nonnegative" if low >= 0 else "normal"
        if is_seconds(metric):
            # Prefixes suit `500ms`, but nobody reads `1.2ks`.
            return axis | {"tickformat": "~s" if high < 900 else ",~r", "ticksuffix": "s"}
        return axis | {"tickformat": ",~r", "ticksuffix": f" {unit_symbol(metric)}".rstrip()}
    # Plotly's own ticks on a log axis lose their unit between the powers of ten.
    powers = range(math.floor(math.log10(low)), min(math.ceil(math.log10(high)), 307) + 1)
    ticks = [step * 10.0**power for power in powers for step in ((1, 2, 5) if len(powers) < 5 else (1,))]
    return axis | {"type": "log", "tickvals": ticks, "ticktext": [figure(metric, t) for t in ticks]}


def hover(run: Run, *metrics: str) -> str:
    values = (f"{label(metric_name(name))}: {figure(name, run.metrics[name])}" for name in metrics)
    return "<br>".join([label(format_config(run.config)), *values])


def points(name: str, x: Sequence[Any], y: Sequence[Any], texts: Sequence[str], **style: Any) -> go.Scatter:
    return go.Scatter(x=x, y=y, name=name, hovertext=texts, hoverinfo="text", **{"mode": "markers", **style})
