"""Model explorer: what each part of the models contributed to one decision."""

from typing import Any

import gradio as gr
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.subplots import make_subplots

from autotune.core.decision import Decision
from autotune.core.errors import InputError, shorten
from autotune.core.job import Job
from autotune.core.values import Config, format_config
from autotune.facility.wording import expectation
from autotune.jobs.answers import prediction
from autotune.reports import drawing, markup

from . import links
from .knobs import KnobForm
from .page import Page, Updates, Values, View, new_plot, plot_or_hide
from .refusals import problem

TITLE = links.EXPLORER
_MOST_JOBS = 20
_MOST_MOVES = 16


def _grounds(pick: Decision, config: Config, measured: int) -> Markup:
    outweighed = (
        f"The ensemble and the jobs below know only other jobs. This job's own {measured:,} measured "
        "configurations outweigh them, so they may prefer another."
    )
    return markup.card(
        markup.heading("Why System 1 picks this"),
        markup.chips(pick.config),
        markup.bullets(
            [
                *pick.reasons,
                *(f"the model's estimate is {text}" for text in [expectation(pick.expected)] if text),
            ]
        ),
        measured and markup.hint(outweighed),
        config != pick.config and markup.notice("What follows is about your configuration, not the pick."),
    )


def _members(members: list[dict[str, Any]], config: Config) -> Markup:
    if not members:
        return markup.empty(
            "The ensemble has nothing to go on", "Its members learn from this workload's other jobs."
        )
    rows = (
        [number, markup.bar(member["relative_speed"]), markup.changes(member["pick"], config, "nothing")]
        for number, member in enumerate(members, 1)
    )
    return markup.table(
        ["Member", "Its estimate of this configuration's speed, against the best", "Its own pick differs in"],
        rows,
    )


def _speed_there(job: dict[str, Any]) -> Markup:
    if job["measured"]:
        return markup.bar(job["relative_speed"])
    return markup.remarked(markup.estimated(f"{job['relative_speed']:.0%}"), "not run there")


def _jobs(jobs: list[dict[str, Any]], config: Config) -> Markup:
    if not jobs:
        return markup.empty(
            "No other job is recorded", "Tune other inputs or machines, or import their runs."
        )
    rows = (
        [
            Job(job["workload"], job["inputs"], job["machine"]),
            f"{job['runs']:,}",
            markup.bar(job["weight"]),
            _speed_there(job),
            markup.changes(job["best"], config, "nothing") if job["best"] else markup.muted("none is valid"),
        ]
        for job in sorted(jobs, key=lambda job: -job["weight"])[:_MOST_JOBS]
    )
    return markup.table(
        ["Job", "Runs", "Weight", "This configuration's speed there", "The best run there differs in"],
        rows,
        of=len(jobs),
    )


def _layers(model: dict[str, Any], config: Config) -> go.Figure:
    """One panel for each layer: a row for each move, and a column for each unit."""
    changes = (
        {k: v for k, v in option.items() if config.get(k) != v} for option in model["options"][:_MOST_MOVES]
    )
    moves = [drawing.label(shorten(format_config(change), 32) or "stop") for change in changes]
    layers = model["layers"]
    panels = make_subplots(
        cols=len(layers),
        shared_yaxes=True,
        horizontal_spacing=0.015,
        subplot_titles=[drawing.label(layer["name"]) for layer in layers],
        column_widths=[len(layer["activations"][0]) + 6 for layer in layers],
    )
    for column, layer in enumerate(layers, 1):
        rows = layer["activations"][:_MOST_MOVES]
        units = model["inputs"] if column == 1 and len(model["inputs"]) == len(rows[0]) else None
        shades = [[0, drawing.RED], [0.5, "#f4f5f9"], [1, drawing.ACCENT]]
        heat = go.Heatmap(
            z=rows, x=units, y=moves, zmid=0, colorscale=shades, showscale=False, xgap=1, ygap=1
        )
        panels.add_trace(heat.update(hovertemplate="%{y}<br>%{x}: %{z:.3f}<extra></extra>"), 1, column)
    remark = f"{len(moves)} of {len(model['options'])} moves. Blue is positive, red negative."
    made = drawing.new_plot(
        "Activations for each move",
        remark=remark,
        base=panels.update_layout(template="none"),
        height=120 + 26 * len(moves),
    )
    made.update_annotations(font_size=12).update_xaxes(visible=False)
    return made.update_yaxes(autorange="reversed", showgrid=False).update_layout(margin={"t": 88, "b": 24})


def build(page: Page) -> None:
    view = View(page, TITLE)
    with view.body:
        grounds = gr.HTML()
        gr.HTML(markup.hint("How the models see one configuration of this job. It starts as the pick."))
        knobs = KnobForm()
        parts = gr.HTML()
        layers = new_plot(wide=True)

    def draw(values: Values) -> Updates:
        job = page.picker.open(values)
        tuner = job.tuner()
        pick = prediction(job)
        config, form = knobs.settled(values, job, pick.config)
        try:
            config = job.space.complete(config)
        except InputError as error:
            return {**form, parts: problem(error), layers: plot_or_hide(None)}
        explanation = tuner.explain(config)
        model = explanation["step_model"]
        sections = markup.join(
            markup.heading("System 1's ensemble"),
            _members(explanation["members"], config),
            markup.heading("Recorded jobs"),
            _jobs(explanation["jobs"], config),
            markup.heading("The step model's layers"),
            not model
            and markup.empty(
                "The step model is not trained",
                "Retrain, under Evaluation, keeps one only if it does better on held-out jobs.",
            ),
        )
        return {
            **form,
            grounds: _grounds(pick, config, len(tuner.runs)),
            parts: sections,
            layers: plot_or_hide(_layers(model, config) if model else None),
        }

    view.draw_with(
        draw, [grounds, parts, layers], controls=[knobs.box], follows=[page.milestone.change], of_job=True
    )
