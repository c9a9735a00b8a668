"""Dispatch: which configuration serves which inputs on the chosen machine, and the table as a file."""

import shlex
from urllib.parse import urlencode

import gradio as gr

from autotune.core.errors import InputError
from autotune.reports import markup
from autotune.reports.dispatch import DispatchMap, file_name
from autotune.tables.table import MOST_CONFIGS, SUFFIXES

from ..api import MOST_TABLE_CONFIGS
from . import links
from .events import hidden_text, in_browser, show_meanwhile
from .page import Page, Updates, Values, View, keep_or_first, new_plot, plot_or_hide
from .refusals import Nothing, no_runs
from .typed import number_in

TITLE = links.DISPATCH
# Fitting a table to more inputs takes many seconds of a machine that may be timing runs, so it is asked for.
_MOST_INPUTS_UNASKED = 200


def build(page: Page) -> None:
    # The workload whose table was asked for.
    asked = hidden_text()
    view = View(page, TITLE)
    with view.body:
        summary = gr.HTML()
        fit = gr.Button("Fit the table", variant="primary", elem_classes="at-fit", visible=False)
        with gr.Row():
            most = gr.Textbox(str(MOST_CONFIGS), label="Most configurations in it", max_lines=1)
            across = gr.Dropdown([], label="Map: across", allow_custom_value=True)
            up = gr.Dropdown([], label="Map: up", allow_custom_value=True)
        picture = new_plot()
        details = gr.HTML()
    page.keep_in_address(most=most, across=across, up=up)

    def without_table(text: object, offer: bool = False) -> Updates:
        hidden = dict.fromkeys([across, up, picture], gr.update(visible=False))
        return {**hidden, summary: text, details: "", fit: gr.update(visible=offer)}

    def draw(values: Values) -> Updates:
        job = page.picker.open(values)
        workload = job.job.workload
        machine = job.job.machine
        limit = number_in(values[most] or "")
        inputs = [count.job.inputs for count in job.store.jobs(workload) if count.job.machine == machine]
        if not inputs:
            raise no_runs(job, TITLE)
        if len(inputs) < 2:
            advice = markup.join(
                "A dispatch table picks a configuration for each input. Tune other inputs too, as ",
                markup.code("autotune sweep JOB --inputs FILE"),
                " does.",
            )
            raise Nothing(f"{workload} has runs of only one input on {machine}", advice)
        heading = markup.heading(f"Dispatch table of {workload} on {machine}, over all inputs")
        if not (isinstance(limit, int) and 1 <= limit <= MOST_TABLE_CONFIGS):
            complaint = f"“{most.label}” must be from 1 to {MOST_TABLE_CONFIGS}."
            return without_table(markup.notice(complaint, "bad"))
        if len(inputs) > _MOST_INPUTS_UNASKED and values[asked] != workload:
            return without_table(heading + markup.hint(f"{len(inputs):,} inputs take a while to fit."), True)
        try:
            table = page.service.table(workload, {}, machine, limit)
        except InputError as error:
            # Its advice names options of the command line, for which this view has no fields.
            advice = markup.join(
                f"It goes by the objective of the workload's latest sweep, and {error}. ",
                markup.code(f"autotune table {shlex.quote(workload)}"),
                " takes another objective.",
            )
            raise Nothing(f"No table of {workload} can be shown here", advice) from None
        drawn = DispatchMap(table, inputs)
        first, first_update = keep_or_first(values[across], drawn.axes)
        second, second_update = keep_or_first(values[up], drawn.axes, but=first)
        query = urlencode({"workload": workload, "machine": machine, "most_configs": limit})
        downloads = (
            markup.download(f"Download {end}", f"/v1/table?{query}&format={end[1:]}", file_name(job.job, end))
            for end in SUFFIXES
        )
        return {
            summary: markup.join(heading, drawn.summary(), *downloads),
            fit: gr.update(visible=False),
            across: first_update | {"visible": len(drawn.axes) > 1},
            up: second_update | {"visible": len(drawn.axes) > 1},
            picture: plot_or_hide(drawn.plot(first, second)),
            details: drawn.details(),
        }

    show_meanwhile(fit.click, summary, "Fitting the table...")
    in_browser(fit.click, "(name) => name", [page.picker.workload], [asked])
    view.draw_with(
        draw,
        [summary, fit, picture, details],
        controls=[most, across, up],
        inputs=[asked],
        follows=[asked.change, page.milestone.change],
        of_job=True,
    )
