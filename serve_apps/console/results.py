"""Results: a job's card, plots and runs, and files in and out."""

from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

import gradio as gr
from markupsafe import Markup

from autotune.core.job import Job
from autotune.core.values import format_value
from autotune.facility.audit import Actor
from autotune.jobs.answers import sweeps_of, swept_objectives
from autotune.jobs.jobs import OpenJob
from autotune.reports import markup
from autotune.reports.results import Results

from . import importing, links
from .events import hidden_text
from .page import Page, Updates, Values, View, button, clickable_html, keep_or_first, new_plot, plot_or_hide
from .refusals import no_runs, reworded_verdict

TITLE = links.RESULTS


def _files(results: Results) -> Markup:
    job = results.job.job
    inputs = [f"{name}={format_value(value)}" for name, value in job.inputs.items()]
    query = urlencode(
        {"workload": job.workload, "machine": job.machine, "input": inputs, "exact": "true"}, doseq=True
    )
    downloads = (
        markup.download(f"Download {name}", f"/v1/export?{query}&format={name.lower()}")
        for name in ("CSV", "Parquet", "T4")
    )
    imported = any(run.origin == "imported" for each in results.runs for run in each.observations)
    question = f"Delete every imported run of {job.workload} on {job.machine}, whatever its inputs?"
    delete = button("Delete imported runs", job.workload, job.machine, "at-danger", confirm=question)
    return markup.join(*downloads, imported and delete)


def _sweep_link(job: OpenJob) -> Markup:
    latest = next((sweep for sweep in sweeps_of(job) if sweep.objective.key == job.objective.key), None)
    if latest is None:
        return Markup("")
    link = links.link(latest.id, links.SWEEPS, job.job, sweep=latest.id)
    return markup.hint(markup.join("The latest sweep for this objective is ", link, "."))


class ObjectiveChoice:
    """Chooses among the objectives that the job was tuned for. It shows only where there are several."""

    def __init__(self) -> None:
        self.box = gr.Dropdown([], label="Tuned for", allow_custom_value=True, visible=False)
        # The latest objective when it was last drawn. While the box holds that one, it follows the latest.
        self.latest = hidden_text()

    def apply(self, values: Values, job: OpenJob) -> tuple[OpenJob, Updates]:
        objectives = {str(each): each for each in swept_objectives(job)}
        latest = next(iter(objectives))
        chosen = values[self.box]
        is_outdated = chosen == values[self.latest] != latest
        name, update = keep_or_first(None if is_outdated else chosen, list(objectives))
        updates = {self.box: update | {"visible": len(objectives) > 1}, self.latest: latest}
        return replace(job, objective=objectives[name]), updates


def build(page: Page) -> None:
    message = gr.HTML(elem_classes="at-message")
    view = View(page, TITLE)
    with view.body:
        objective = ObjectiveChoice()
        summary = gr.HTML()
        frontier = new_plot()
        with gr.Row():
            progress = new_plot()
            importance = new_plot()
        with gr.Row():
            across = gr.Dropdown([], label="Heat map: across", allow_custom_value=True)
            down = gr.Dropdown([], label="Heat map: down", allow_custom_value=True)
        heat_map = new_plot(wide=True)
        runs = clickable_html()
    page.keep_in_address(objective=objective.box, across=across, down=down)
    importing.build(page, message)

    def draw(values: Values) -> Updates:
        job, chosen = objective.apply(values, page.picker.open(values))
        results = Results(job)
        if not results.runs:
            raise no_runs(job, TITLE)
        first, first_update = keep_or_first(values[across], results.knobs)
        second, second_update = keep_or_first(values[down], results.knobs, but=first)
        return {
            **chosen,
            summary: results.summary(reword=reworded_verdict) + _sweep_link(job),
            frontier: plot_or_hide(results.frontier_plot()),
            progress: results.progress(),
            importance: plot_or_hide(results.effects_plot()),
            across: first_update | {"visible": len(results.knobs) > 1},
            down: second_update | {"visible": len(results.knobs) > 1},
            heat_map: results.heat_map(first, second),
            runs: results.table() + _files(results),
        }

    def delete(_: Values, by: Actor, clicked: dict[str, Any]) -> Updates:
        job = Job(str(clicked.get("id")), {}, str(clicked.get("action")))
        removed = page.service.delete_imported(job.workload, {}, job.machine, by)
        return {message: markup.notice(f"Deleted {removed:,} imported runs of {job}.", "good")}

    controls = [objective.box, across, down]
    outputs = [summary, frontier, progress, importance, heat_map, runs, objective.latest]
    view.draw_with(
        draw,
        outputs,
        controls=controls,
        inputs=[objective.latest],
        follows=[page.milestone.change],
        of_job=True,
    )
    page.act(runs.click, delete, message)
