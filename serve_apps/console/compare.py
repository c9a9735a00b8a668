"""Compare: the chosen job on two machines, side by side."""

import gradio as gr

from autotune.reports import machines, markup
from autotune.reports.results import Results
from autotune.reports.verdict_words import conclusion

from . import links
from .page import Page, Updates, Values, View, keep_or_first, new_plot, plot_or_hide
from .refusals import Nothing, no_runs, reworded_verdict

TITLE = links.COMPARE


def build(page: Page) -> None:
    view = View(page, TITLE)
    with view.body:
        against = gr.Dropdown([], label="Against machine", allow_custom_value=True)
        transfer = gr.HTML()
        cards = gr.HTML()
        with gr.Row():
            agreement = new_plot()
            ranking = new_plot()
    page.keep_in_address(against=against)

    def draw(values: Values) -> Updates:
        job = page.picker.open(values)
        here = Results(job)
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
        bests = (each.summary(f"Best on {each.job.job.machine}", reworded_verdict) for each in pair)
        return {
            against: update,
            transfer: machines.transfer_table(pair),
            cards: markup.side_by_side(markup.join(*bests)),
            agreement: plot_or_hide(machines.agreement_plot(*pair)),
            ranking: machines.ranking_plot([here, *others.values()], [job.job.machine, name], len(names) + 1),
        }

    outputs = [transfer, cards, agreement, ranking]
    view.draw_with(draw, outputs, controls=[against], follows=[page.milestone.change], of_job=True)
