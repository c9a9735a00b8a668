"""Serving: the curves of a ramp, the frontier of two metrics under a limit, and power traces side by side."""

import math
from dataclasses import replace
from typing import Any

import gradio as gr
from markupsafe import Markup

from autotune.core.errors import InputError
from autotune.core.values import format_config
from autotune.jobs.answers import swept_objectives
from autotune.reports import markup, plots
from autotune.reports.card import point_tiles, what_to_run
from autotune.reports.commands import shell_command
from autotune.reports.curves import curve_plot
from autotune.reports.results import Results
from autotune.reports.tradeoff import TradeOff, metrics_of
from autotune.stats.capacity import at_its_level
from autotune.stats.points import Point

from .events import hidden_text
from .page import Page, Updates, Values, View, new_plot, plot_or_hide
from .refusals import Nothing, no_runs, problem

TITLE = "Serving"
_TRACES_AT_FIRST = 6
_HOW_TO_FILL = (
    "This tab needs runs with several metrics, such as latency, throughput and energy. Sweep vllm or "
    "llama-server, or import an ML.ENERGY file on the Results tab, and choose it on the left."
)


def _choice(results: Results, trade_off: TradeOff) -> Markup:
    objective, chosen = trade_off.objective, trade_off.chosen(results.runs)
    closest = objective.closest(results.runs)
    if (run := chosen or (closest and results.like(closest))) is None:
        return Markup("")
    run = at_its_level(run)
    metrics = trade_off.both.metrics
    return markup.card(
        markup.heading(f"For the {objective}"),
        markup.hint(f"{results.job.job}. It is chosen from the stored runs, and was not re-timed for this."),
        not chosen
        and markup.notice("No recorded configuration meets the limit. This one is closest.", "warn"),
        markup.chips(run.config),
        point_tiles({"": Point.of(run, metrics)}, metrics),
        what_to_run(run.config, shell_command(results.job, run.config)),
    )


def _limit(text: str | None) -> float | None:
    try:
        limit = float(text) if text and text.strip() else None
    except ValueError:
        limit = math.nan
    if limit is not None and not math.isfinite(limit):
        raise InputError("“Limit on it” must be a number, like 50.")
    return limit


def build(page: Page) -> None:
    # The workload that the metrics and the limit were chosen for, and the job that the traces were.
    limit_for, traces_for = hidden_text(), hidden_text()
    view = View(page, TITLE)
    with view.body:
        curve = new_plot()
        with gr.Row():
            metric = gr.Dropdown([], label="Optimise", allow_custom_value=True)
            limited = gr.Dropdown([], label="Against", allow_custom_value=True)
            limit = gr.Textbox(label="Limit on it", placeholder="none, or like 50", max_lines=1)
        choice = gr.HTML()
        frontier = new_plot()
        table = gr.HTML()
        traced = gr.Dropdown([], label="Power traces", multiselect=True, allow_custom_value=True)
        power = new_plot(wide=True)

    def draw_traces(values: Values, results: Results) -> Updates:
        traces = {format_config(run.config): run for run in results.runs if run.power_trace}
        chosen = [name for name in values[traced] or () if name in traces]
        if not chosen and values[traces_for] != results.job.job.key:
            chosen = list(traces)[:: math.ceil(len(traces) / _TRACES_AT_FIRST) or 1]
        change: dict[str, Any] = {} if chosen == values[traced] else {"value": chosen}
        drawn = plots.power_traces([traces[name] for name in chosen], len(traces)) if chosen else None
        return {
            traces_for: results.job.job.key,
            traced: gr.update(choices=list(traces), visible=bool(traces), **change),
            power: plot_or_hide(drawn),
        }

    def draw(values: Values) -> Updates:
        job = page.picker.open(values)
        results = Results(job := replace(job, objective=swept_objectives(job)[0]))
        if not results.runs:
            raise no_runs(job, TITLE)
        if (suggested := TradeOff.suggested(results.runs, job.objective)) is None:
            raise Nothing(f"{job.job.workload} has no trade-off to show", _HOW_TO_FILL)
        names, updates = metrics_of(results.runs), draw_traces(values, results)
        updates[curve] = plot_or_hide(curve_plot(results.verdict))
        shown = {metric: values[metric], limited: values[limited], limit: values[limit]}
        if values[limit_for] != job.job.workload or not {shown[metric], shown[limited]} <= set(names):
            stated = "" if suggested.limit is None else f"{suggested.limit:.12g}"
            shown = {metric: suggested.metric, limited: suggested.limited, limit: stated}
            updates |= {limit: stated, limit_for: job.job.workload}
        for box in (metric, limited):
            updates[box] = gr.update(
                choices=names, **({} if values[box] == shown[box] else {"value": shown[box]})
            )
        try:
            trade_off = TradeOff(shown[metric], shown[limited], _limit(shown[limit]), job.objective)
        except InputError as error:
            return {**updates, choice: problem(error), frontier: plot_or_hide(None), table: ""}
        return {
            **updates,
            choice: _choice(results, trade_off),
            frontier: plot_or_hide(trade_off.plot(results.runs)),
            table: markup.heading("The frontier's points") + trade_off.table(results),
        }

    notes = [limit_for, traces_for]
    view.draw_with(
        draw,
        [*notes, curve, choice, frontier, table, power],
        controls=[metric, limited, limit, traced],
        inputs=notes,
        follows=[page.milestone.change],
        of_job=True,
    )
