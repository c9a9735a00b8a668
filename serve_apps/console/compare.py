"""Compare: the chosen job on two machines, side by side."""

from dataclasses import replace

import gradio as gr

from autotune.jobs.answers import swept_objectives
from autotune.reports import machines, markup
from autotune.reports.results import Results
from autotune.reports.verdict_words import conclusion

from .page import Page, Updates, Values, View, keep_or_first, new_plot, plot_or_hide
from .refusals import Nothing, no_runs

TITLE = "Compare"


def build(page: Page) -> None:
    view = View(page, TITLE)
    with view.body:
        against = gr.Dropdown([], label="Against machine", allow_custom_value=True)
        transfer = gr.HTML()
        cards = gr.HTML(elem_classes="at-side-by-side")
        with gr.Row():
            agreement, ranking = new_plot(), new_plot()

    def draw(values: Values) -> Updates:
        job = page.picker.open(values)
        here = Results(job := replace(job, objective=swept_objectives(job)[0]))
        if not here.runs:
            raise no_runs(job, TITLE)
        if not here.verdict.best:
            raise Nothing(f"{job.job} has no best to compare", conclusion(here.verdict))
        names = machines.other_machines(job)
        listed = sorted(names, key=lambda name: name != values[against])[: machines.MOST_MACHINES]
        if not (others := {each.job.job.machine: each for each in machines.results_on(job, listed)}):
            advice = (
                "Tune it on another kind of machine that shares this store, or import its runs from there."
            )
            raise Nothing(
                f"No other machine has a valid, current run of {job.job.workload} with these inputs", advice
            )
        name, update = keep_or_first(values[against], [*others, *sorted({*names} - {*listed})])
        pair = [here, others[name]]
        return {
            against: update,
            transfer: machines.transfer_table(pair),
            cards: markup.join(*(each.summary(f"Best on {each.job.job.machine}") for each in pair)),
            agreement: plot_or_hide(machines.agreement_plot(*pair)),
            ranking: machines.ranking_plot([here, *others.values()], [job.job.machine, name], len(names) + 1),
        }

    outputs = [transfer, cards, agreement, ranking]
    view.draw_with(draw, outputs, controls=[against], follows=[page.milestone.change], of_job=True)
