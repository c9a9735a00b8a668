"""Evaluation: how the models did on jobs that they had not seen, and how the search did in replays."""

import math
from datetime import UTC, datetime
from typing import Any

import gradio as gr
import plotly.graph_objects as go
from markupsafe import Markup

from autotune.core.values import format_count
from autotune.facility.audit import Actor
from autotune.learning.replay import last_replays
from autotune.reports import drawing, markup

from . import links
from .events import show_meanwhile
from .page import Page, Updates, Values, View, new_plot, plot_or_hide

TITLE = links.EVALUATION
_SYSTEMS = {"system1": "System 1", "system2": "System 2"}
_FIGURES = {
    "percent_of_best": ("Speed of its picks, against the best", "{:.1f}%"),
    "failing_picks": ("Picks that failed", "{:,}"),
    "auroc": ("AUROC of its confidence", "{:.2f}"),
    "states": ("States tried", "{:,}"),
    "best_move_percent": ("Best move chosen", "{:.1f}%"),
    "failing_moves": ("Moves that failed", "{:,}"),
    "calibration_error": ("Calibration error", "{:.3f}"),
}


def _when(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"


def _scores(evaluation: dict[str, Any] | None) -> Markup:
    if not evaluation or not any(map(evaluation.get, _SYSTEMS)):
        advice = "Retrain scores the models on jobs that are held out. It needs several jobs of one workload."
        return markup.empty("No held-out scores yet", advice)
    parts = [markup.hint(f"From {format_count(evaluation['jobs'], 'job')}, at {_when(evaluation['time'])}.")]
    for key, name in _SYSTEMS.items():
        if scores := evaluation.get(key):
            known = ((label, form, scores.get(figure)) for figure, (label, form) in _FIGURES.items())
            figures = {label: form.format(value) for label, form, value in known if value is not None}
            if key == "system1":
                basis = f"On {format_count(scores['jobs'], 'job')}, each predicted without its own runs."
            else:
                basis = f"On {format_count(evaluation['held_out_jobs'], 'held-out job')}."
            parts.append(markup.heading(name) + markup.hint(basis) + markup.tiles(figures))
    return markup.join(*parts)


def _reliability(evaluation: dict[str, Any] | None) -> go.Figure | None:
    lines = [
        go.Scatter(
            x=[item["confidence"] for item in bins],
            y=[item["accuracy"] for item in bins],
            hovertext=[f"{item['count']:,} decisions" for item in bins],
            name=name,
            mode="lines+markers",
            line_width=1,
            marker_size=[5 + 20 * math.sqrt(item["count"] / sum(b["count"] for b in bins)) for item in bins],
        )
        for key, name in _SYSTEMS.items()
        if (bins := ((evaluation or {}).get(key) or {}).get("reliability"))
    ]
    if not lines:
        return None
    ideal = go.Scatter(
        x=[0, 1], y=[0, 1], name="ideal", mode="lines", line={"color": drawing.GREY, "dash": "dot"}
    )
    axis = {"tickformat": ".0%", "range": [-0.04, 1.05]}
    return drawing.new_plot(
        "Reliability", *lines, ideal, remark="Larger points hold more decisions.", height=400
    ).update_layout(
        xaxis={"title_text": "stated confidence", **axis},
        yaxis={"title_text": "how often it was right", **axis},
    )


def _replay_name(replay: dict[str, Any]) -> str:
    spaces = replay["spaces"]
    return f"{spaces[0]['name'] if len(spaces) == 1 else f'{len(spaces)} spaces'}, {_when(replay['time'])}"


def _curves(replay: dict[str, Any]) -> go.Figure:
    lines = [
        go.Scatter(x=list(range(1, len(curve) + 1)), y=curve, name=drawing.label(name), mode="lines")
        for name, curve in replay["curves"].items()
    ]
    remark = f"{_replay_name(replay)}: mean of {format_count(replay['seeds'], 'seed')}"
    return drawing.new_plot("Replay", *lines, remark=remark, height=400).update_layout(
        xaxis_title_text="runs",
        yaxis={"title_text": "best found, against the best", "ticksuffix": "%"},
        showlegend=True,
    )


def build(page: Page) -> None:
    store = page.service.store
    view = View(page, TITLE)
    with view.body:
        scores = gr.HTML()
        retrain = gr.Button("Retrain", size="sm", elem_classes="at-fit")
        message = gr.HTML(elem_classes="at-message")
        reliability = new_plot()
        which = gr.Dropdown([], label="Replay", allow_custom_value=True)
        no_replay = gr.HTML(elem_classes="at-message")
        curves = new_plot()

    def draw(values: Values) -> Updates:
        from autotune.learning.learn import last_evaluation

        evaluation = last_evaluation(store)
        replays = {_replay_name(replay): replay for replay in reversed(last_replays(store))}
        name = values[which] if values[which] in replays else next(reversed(replays), None)
        advice = markup.join(
            markup.code("autotune replay FILE"), " compares search strategies on a recorded space."
        )
        return {
            scores: _scores(evaluation),
            reliability: plot_or_hide(_reliability(evaluation)),
            which: gr.update(choices=list(reversed(replays)), value=name, visible=len(replays) > 1),
            no_replay: "" if replays else markup.empty("No replays yet", advice),
            curves: plot_or_hide(_curves(replays[name]) if name else None),
        }

    def learn(_: Values, by: Actor, __: Any) -> Updates:
        page.service.learn(by)
        return {message: markup.notice("Retrained on everything recorded.", "good")}

    outputs = [scores, reliability, no_replay, curves]
    view.draw_with(draw, outputs, controls=[which], follows=[page.revision.change])
    show_meanwhile(retrain.click, message, "Retraining...")
    page.act(retrain.click, learn, message)
