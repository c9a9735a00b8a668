"""Serving: the frontier of two metrics with a limit drawn in, and power traces side by side."""

import math
from dataclasses import replace

import gradio as gr
from markupsafe import Markup

from autotune.core.errors import InputError
from autotune.core.run import Run
from autotune.core.values import format_config, format_metric
from autotune.jobs.jobs import OpenJob
from autotune.reports import markup, plots
from autotune.reports.labels import metric_name
from autotune.reports.results import runs_table
from autotune.reports.tradeoff import TradeOff, metrics_of

from .events import hidden_text
from .page import Nothing, Page, Updates, Values, View, new_plot, plot_or_hide

TITLE = "Serving"
_TRACES_AT_FIRST = 6
_MOST_TRACES = 12
_HOW_TO_FILL = (
    "This tab needs runs with several metrics, such as latency, throughput and energy. Sweep vllm or "
    "llama-server, or import an ML.ENERGY file on the Results tab, and choose it on the left."
)


def _choice(job: OpenJob, runs: list[Run], trade_off: TradeOff) -> Markup:
    objective = trade_off.objective
    ranked = objective.ranked(runs)
    run = ranked[0] if ranked else objective.closest(runs)
    if run is None:
        return Markup("")
    names = [name for name in (trade_off.metric, trade_off.limited) if name in run.metrics]
    line = job.launch_line(run.config)
    return markup.card(
        markup.heading(f"For the {objective}"),
        markup.hint(job.job),
        not ranked
        and markup.notice("No recorded configuration meets the limit. This one is closest.", "warn"),
        markup.chips(run.config),
        markup.tiles({metric_name(name): format_metric(name, run.metrics[name]) for name in names}),
        line and markup.code(line),
    )


def _limit(text: str | None) -> float | None:
    try:
        limit = float(text) if text and text.strip() else None
    except ValueError:
        limit = math.nan
    if limit is not None and not math.isfinite(limit):
        raise InputError("the limit must be a number, like 50")
    return limit


def build(page: Page) -> None:
    # The job that the controls were set up for.
    set_up_for = hidden_text()
    view = View(page, TITLE)
    with view.body:
        with gr.Row():
            metric = gr.Dropdown([], label="Optimise", allow_custom_value=True)
            limited = gr.Dropdown([], label="Against", allow_custom_value=True)
            limit = gr.Textbox(label="Limit on it", placeholder="none, or like 50", max_lines=1)
        choice = gr.HTML()
        frontier = new_plot()
        table = gr.HTML()
        traced = gr.Dropdown([], label="Power traces", multiselect=True, allow_custom_value=True)
        power = new_plot()

    def draw(values: Values) -> Updates:
        job = page.picker.open(values)
        runs = job.runs()
        trade_off, names = TradeOff.suggested(runs, job.objective), metrics_of(runs)
        if trade_off is None:
            raise Nothing(
                f"{job.job.workload} has no trade-off to show",
                _HOW_TO_FILL,
            )
        traces = {format_config(run.config): run for run in runs if run.power_trace}
        if values[set_up_for] == job.job.key and {values[metric], values[limited]} <= set(names):
            chosen = [name for name in values[traced] or () if name in traces][:_MOST_TRACES]
            trade_off = replace(trade_off, metric=values[metric], limited=values[limited], limit=None)
            controls = {}
        else:
            chosen = list(traces)[:: math.ceil(len(traces) / _TRACES_AT_FIRST) or 1]
            controls = {
                set_up_for: job.job.key,
                metric: gr.update(choices=names, value=trade_off.metric),
                limited: gr.update(choices=names, value=trade_off.limited),
                limit: "" if trade_off.limit is None else f"{trade_off.limit:g}",
                traced: gr.update(choices=list(traces), value=chosen, visible=bool(traces)),
            }
        try:
            trade_off = trade_off if controls else replace(trade_off, limit=_limit(values[limit]))
        except InputError as error:
            return {choice: markup.notice(error, "bad")}
        front = sorted(trade_off.frontier(runs), key=trade_off.against.loss)
        shown = list(dict.fromkeys([trade_off.metric, trade_off.limited]))
        return {
            **controls,
            choice: _choice(job, runs, trade_off),
            frontier: trade_off.plot(runs),
            table: markup.join(
                markup.heading("The frontier"),
                runs_table(front, trade_off.objective, shown),
                not traces and markup.hint("These runs have no power traces."),
            ),
            power: plot_or_hide(plots.power_traces([traces[name] for name in chosen]) if chosen else None),
        }

    settings = [set_up_for, metric, limited, limit, traced]
    follows = [metric.input, limited.input, limit.change, traced.input, page.milestone.change]
    view.draw_with(
        draw, [*settings, choice, frontier, table, power], inputs=settings, follows=follows, of_job=True
    )
