"""Results: a job's runs and plots, and files in and out."""

import time
from pathlib import Path
from urllib.parse import urlencode

import gradio as gr
from markupsafe import Markup

from autotune.core.job import Job
from autotune.core.values import format_value
from autotune.reports import markup
from autotune.reports.results import Results

from .events import listen
from .page import Nothing, Page, Updates, Values, View, new_plot, plot_or_hide

TITLE = "Results"
# The file goes to /v1/import, so that Gradio's own file routes can stay closed.
_UPLOAD_FORM = Markup("""<form class="at-card">
<h3 class="at-heading">Import runs</h3>
<p class="at-hint">Any file that <code class="at-code">autotune import</code> reads, up to 64 MiB.</p>
<div class="at-form">
<label><span>File</span><input type="file" name="file" required></label>
<label><span>As workload</span><input name="workload" placeholder="named by the file"></label>
<label><span>On machine</span><input name="machine" placeholder="named by the file"></label>
<button class="at-button at-primary">Import</button>
</div>
<div class="at-notice" role="status" hidden></div>
</form>""")


def _downloads(job: Job) -> Markup:
    inputs = [f"{name}={format_value(value)}" for name, value in job.inputs.items()]
    query = urlencode({"workload": job.workload, "machine": job.machine, "input": inputs}, doseq=True)
    link = Markup('<a class="at-button" href="/v1/export?{}&amp;format={}" download>Download {}</a>')
    return markup.join(*(link.format(query, name.lower(), name) for name in ("CSV", "Parquet", "T4")))


def build(page: Page) -> None:
    picker = page.picker
    view = View(page, TITLE)
    with view.body:
        summary = gr.HTML()
        with gr.Row():
            across = gr.Dropdown([], label="Heat map: across", allow_custom_value=True)
            down = gr.Dropdown([], label="Heat map: down", allow_custom_value=True)
        heat_map = new_plot()
        with gr.Row():
            progress, importance, machines = new_plot(), new_plot(), new_plot()
        runs = gr.HTML()
    upload = gr.HTML(_UPLOAD_FORM, js_on_load=Path(__file__).with_name("upload.js").read_text())

    def draw(values: Values) -> Updates:
        results = Results(picker.open(values))
        if not results.runs:
            advice = "Start a session for it on the Sessions tab, or import a file below."
            raise Nothing(f"Nothing is recorded for {results.job.job}", advice)
        knobs = results.knobs
        first, second = (values[box] if values[box] in knobs else None for box in (across, down))
        if first is None:
            first, second = [*knobs, None][:2]
        return {
            summary: results.summary(),
            across: gr.update(choices=knobs, value=first),
            down: gr.update(choices=knobs, value=second),
            heat_map: results.heat_map(first, second),
            progress: results.progress(),
            importance: plot_or_hide(results.importance_plot()),
            machines: plot_or_hide(results.machines_plot()),
            runs: markup.heading("Runs, best first") + results.table() + _downloads(results.job.job),
        }

    def show_import(event: gr.EventData) -> Updates:
        return {**picker.choose(str(event.workload)), page.milestone: str(time.time())}

    outputs = [summary, across, down, heat_map, progress, importance, machines, runs]
    follows = [across.input, down.input, page.milestone.change]
    view.draw_with(draw, outputs, inputs=[across, down], follows=follows, of_job=True)
    listen(upload.upload, show_import, outputs=[*picker.outputs, page.milestone])
