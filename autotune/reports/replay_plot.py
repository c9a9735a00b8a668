"""Draws a replay's curves."""

import html
from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go


def replay_figure(curves: Mapping[str, Sequence[float]], title: str = "") -> go.Figure:
    figure = go.Figure(
        [
            go.Scatter(x=list(range(1, len(curve) + 1)), y=list(curve), name=name, hovertemplate="%{y:.1f}%")
            for name, curve in curves.items()
        ]
    )
    figure.update_traces(mode="lines" if any(len(curve) > 1 for curve in curves.values()) else "markers")
    return figure.update_layout(
        title=html.escape(title, quote=False),
        template="plotly_white",
        hovermode="x unified",
        xaxis_title="runs",
        yaxis={"title": "best found, as a percent of the best recorded", "ticksuffix": "%"},
        legend={"x": 0.98, "y": 0.04, "xanchor": "right", "yanchor": "bottom"},
    )


def replay_page(result: Mapping[str, Any]) -> str:
    """One HTML file that needs no network."""
    spaces = result["spaces"]
    subject = spaces[0]["name"] if len(spaces) == 1 else f"Mean of {len(spaces)} recorded spaces"
    figure = replay_figure(result["curves"], f"{subject}: {result['objective']}")
    return figure.to_html(include_plotlyjs=True, config={"displaylogo": False})
