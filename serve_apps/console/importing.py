"""The form that imports files. They go to /v1/import, so that Gradio's own file routes can stay closed."""

import json
from pathlib import Path
from typing import Any

import gradio as gr
from markupsafe import Markup

from autotune.core.job import Job
from autotune.reports import markup

from .page import Page, Updates, Values
from .refusals import reworded

# By the names of the route's options: the label, and an example or what holds without it.
_USUAL = {
    "workload": ("As workload", "named by the file"),
    "machine": ("On machine", "named by the file"),
    "unit": ("Unit of its times", "s, ms, us, ns, min or h"),
    "minimize": ("Metric to minimise", "its time"),
    "maximize": ("Metric to maximise", ""),
}
_FOR_TABLES = {
    "input": ("Job inputs", "size=2048, or a column"),
    "knob": ("Knob columns", "tile, threads"),
    "metric": ("Metric columns", "joules, bytes"),
    "ignore": ("Ignored columns", "date, comment"),
    "machine_column": ("Machine column", "host"),
    "status_column": ("Status column", "outcome"),
    "ok": ("Status that means ok", "passed"),
    "decimal": ("Decimal mark", ". or ,"),
}
_REPLACE = "Replace earlier imports"
_ATTACHED = "Files that they refer to"
_LABELS = {name: label for name, (label, _) in (_USUAL | _FOR_TABLES).items()} | {"replace": _REPLACE}
_FORM = Markup("""<form class="at-card">
<h3 class="at-heading">Import runs</h3>
<p class="at-hint">Any files that <code class="at-code">autotune import</code> reads, up to 64 MiB in all.
A manifest refers to its power traces, and HPC-DS1 measurements to a hardware.json.</p>
<div class="at-form at-files">
<label><span>Files</span><input type="file" name="file" multiple required></label>
<label><span>{attached}</span><input type="file" name="attached" multiple></label>
</div>
<div class="at-form">{usual}</div>
<details><summary>Inputs and columns</summary><div class="at-form">{for_tables}</div></details>
<button class="at-button at-primary">Import</button>
<label class="at-check"><input type="checkbox" name="replace" value="true">
{replace} of these workloads and machines</label>
<div class="at-notice" role="status" hidden></div>
</form>""")


def _fields(fields: dict[str, tuple[str, str]]) -> Markup:
    template = Markup('<label><span>{1}</span><input name="{0}" placeholder="{2}"></label>')
    return markup.join(*(template.format(name, *texts) for name, texts in fields.items()))


def _report(answer: dict[str, Any]) -> Markup:
    outcome = f"Imported {answer['added']:,} new runs of {', '.join(answer['workloads'])}."
    outcome += f" {answer['already_stored']:,} were there already." if answer["already_stored"] else ""
    outcome += f" {answer['removed']:,} earlier ones were deleted." if answer["removed"] else ""
    notices = [markup.notice(outcome, "good" if answer["added"] or answer["already_stored"] else "warn")]
    for file in answer["files"]:
        kinds = ("machines", "inputs", "knobs", "metrics", "ignored_columns")
        found = (f"{kind.replace('_', ' ')} {', '.join(file[kind])}" for kind in kinds if file[kind])
        notices.append(markup.hint(f"{file['path']} ({file['format']}): {'; '.join(found)}."))
        for warning in file["warnings"]:
            if "traces are missing" in warning:
                warning = f"{warning.partition(':')[0]}. Import it again, with them under “{_ATTACHED}”."
            notices.append(markup.notice(f"{file['path']}: {reworded(warning, _LABELS)}", "warn"))
    return markup.join(*notices)


def build(page: Page, message: gr.HTML) -> None:
    """A success is told in `message`, above the job that it brought."""
    form = gr.HTML(
        _FORM.format(
            attached=_ATTACHED, replace=_REPLACE, usual=_fields(_USUAL), for_tables=_fields(_FOR_TABLES)
        ),
        js_on_load=Path(__file__).with_name("upload.js").read_text(),
    )
    refusal = gr.HTML(elem_classes="at-message")

    def answered(_: Values, __: Any, sent: dict[str, Any]) -> Updates:
        answer = json.loads(sent["answer"])
        if "error" in answer:
            return {refusal: markup.notice(reworded(answer["error"], _LABELS), "bad")}
        job = answer["job"]
        names = list(answer["workloads"])
        chosen = page.picker.show(Job(**job)) if job else page.picker.choose(names[0] if names else None)
        return {**chosen, message: _report(answer), refusal: ""}

    page.act(form.upload, answered, message, outputs=[*page.picker.outputs, refusal])
