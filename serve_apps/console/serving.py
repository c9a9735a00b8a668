"""Serving: the curves of a ramp, the frontier of two metrics under a limit, and power traces side by side."""

import json
import math
from dataclasses import replace
from typing import Any

import gradio as gr
from markupsafe import Markup

from autotune.core.errors import InputError
from autotune.core.values import format_config
from autotune.jobs.suggestions import portable_command
from autotune.reports import markup, plots
from autotune.reports.card import point_tiles, what_to_run
from autotune.reports.curves import curve_plot
from autotune.reports.results import Results
from autotune.reports.tradeoff import TradeOff, metrics_of, stated_limit
from autotune.stats.capacity import at_its_level
from autotune.stats.points import Point

from . import links
from .events import hidden_text
from .page import Page, Updates, Values, View, new_plot, plot_or_hide
from .refusals import Nothing, no_runs, problem, reworded_verdict
from .typed import value_of_metric

TITLE = links.SERVING
_TRACES_AT_FIRST = 6
_LIMIT = "Limit on it"
_HOW_TO_FILL = (
    "This view needs runs with several metrics, such as latency, throughput and energy. Sweep vllm or "
    "llama-server, or import an ML.ENERGY file under Results."
)


def _choice(results: Results, trade_off: TradeOff) -> Markup:
    objective = trade_off.objective
    chosen = trade_off.chosen(results.runs)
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
        what_to_run(run.config, portable_command(results.job, run.config)),
    )


def _swept(results: Results, trade_off: TradeOff) -> Results | None:
    """The job's results for what is asked, if a sweep has decided that."""
    if trade_off.objective.key != results.objective.key:
        results = Results(replace(results.job, objective=trade_off.objective))
    return None if results.verdict.provisional or results.verdict.best is None else results


class _Fields:
    """The two metrics and the limit. Each metric has its own limit, so that none is taken for another's."""

    def __init__(self, page: Page) -> None:
        self._linked = page.linked
        self.metric = gr.Dropdown([], label="Optimise", allow_custom_value=True)
        self.limited = gr.Dropdown([], label="Against", allow_custom_value=True)
        self.limit = gr.Textbox(label=_LIMIT, placeholder="none, or like 50", max_lines=1)
        # As JSON: the workload and the limited metric when it was last drawn, and each metric's limit.
        self.memory = hidden_text("[null, null, {}]")
        page.keep_in_address(metric=self.metric, against=self.limited, limit=self.limit)

    def settled(self, values: Values, results: Results, suggested: TradeOff) -> tuple[list[str], Updates]:
        """Gives the three texts, and the updates that show them."""
        names = metrics_of(results.runs)
        workload = results.job.job.workload
        last_workload, last_limited, limits = json.loads(values[self.memory])
        link = json.loads(values[self._linked])
        if link.get("tab") != TITLE or link.get("workload") != workload:
            link = {}
        metric = values[self.metric]
        limited = values[self.limited]
        if last_workload != workload:
            metric = link.get("metric")
            limited = link.get("against")
            last_limited = None
            limits = {}
        metric = metric if metric in names else suggested.metric
        limited = limited if limited in names else suggested.limited

        if limited == last_limited:
            limits[limited] = values[self.limit] or ""
        elif "limit" in link and link.get("against", suggested.limited) == limited:
            limits.setdefault(limited, link["limit"])
        stated = stated_limit(results.objective, limited)
        limit = limits.setdefault(limited, "" if stated is None else f"{stated:.12g}")

        # A value that stays is not sent back, since by then it may be old.
        updates: Updates = {self.memory: json.dumps([workload, limited, limits])}
        for box, value in ((self.metric, metric), (self.limited, limited)):
            updates[box] = gr.update(choices=names) | ({} if values[box] == value else {"value": value})
        if limit != (values[self.limit] or ""):
            updates[self.limit] = limit
        return [metric, limited, limit], updates


def build(page: Page) -> None:
    # The job that the traces were chosen for.
    traces_for = hidden_text()
    view = View(page, TITLE)
    with view.body:
        curve = new_plot()
        with gr.Row():
            fields = _Fields(page)
        choice = gr.HTML()
        frontier = new_plot()
        table = gr.HTML()
        traced = gr.Dropdown([], label="Power traces", multiselect=True, allow_custom_value=True)
        power = new_plot(wide=True)
    page.keep_in_address(traces=traced)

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
        results = Results(job)
        if not results.runs:
            raise no_runs(job, TITLE)
        if (suggested := TradeOff.suggested(results.runs, job.objective)) is None:
            raise Nothing(f"{job.job.workload} has no trade-off to show", _HOW_TO_FILL)
        (metric, limited, limit), updates = fields.settled(values, results, suggested)
        updates |= draw_traces(values, results)
        updates[curve] = plot_or_hide(curve_plot(results.verdict))
        try:
            trade_off = TradeOff(metric, limited, value_of_metric(limit, limited, _LIMIT), job.objective)
        except InputError as error:
            return {**updates, choice: problem(error), frontier: plot_or_hide(None), table: ""}
        swept = _swept(results, trade_off)
        if swept:
            card = swept.summary(f"For the {trade_off.objective}, of {job.job}", reworded_verdict)
            drawn = trade_off.plot(results.runs, swept.verdict.points[0].run)
        else:
            card = _choice(results, trade_off)
            drawn = trade_off.plot(results.runs)
        return {
            **updates,
            choice: card,
            frontier: plot_or_hide(drawn),
            table: markup.heading("The frontier of the stored runs") + trade_off.table(results),
        }

    view.draw_with(
        draw,
        [fields.memory, traces_for, curve, choice, frontier, table, power],
        controls=[fields.metric, fields.limited, fields.limit, traced],
        inputs=[fields.memory, traces_for, page.linked],
        follows=[page.milestone.change],
        of_job=True,
    )
