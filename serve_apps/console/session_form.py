"""The form that asks for a session of the chosen job."""

import json
import shlex
from typing import Any

import gradio as gr
from markupsafe import Markup

from autotune.core.errors import InputError
from autotune.core.values import format_value
from autotune.jobs.jobs import OpenJob
from autotune.reports import markup

from ..schemas import SessionBody
from .events import hidden_text
from .knobs import KnobForm
from .page import Page, Updates, Values, View
from .picker import parse_pairs
from .refusals import LABELS, Nothing
from .typed import limits_in, whole_number

_MODES = [
    ("Sweep: search the space", "sweep"),
    ("Plan: pick, then step", "plan"),
    ("Tune: step by step", "tune"),
]
_EARLIER_RUNS = [
    ("Let them guide the search", "guide"),
    (LABELS["resume"], "resume"),
    (LABELS["fresh"], "fresh"),
]
_ABOUT_EARLIER_RUNS = (
    "A session measures anew, unless it counts them. If the job's last sweep did not finish and was asked "
    "the same, the session goes on with that one, unless it leaves them out."
)
_SOUGHT = [
    ("A table, with a setting for each", "table"),
    (LABELS["one_config"], "one_config"),
    (LABELS["worst_case"], "worst_case"),
]


def _line(name: str, placeholder: str, value: str = "") -> gr.Textbox:
    return gr.Textbox(value, label=LABELS[name], placeholder=placeholder, max_lines=1)


def _only_from_the_command_line(job: OpenJob) -> Markup | None:
    """Says how to sweep a job whose inputs may be read here, but may not be run from here."""
    assert job.workload is not None
    try:
        job.workload.resolve_inputs(job.job.inputs, trusted=False)
    except InputError:
        words = ["autotune", "sweep", job.job.workload]
        for name, value in job.job.inputs.items():
            words += ["-i", f"{name}={format_value(value)}"]
        why = (
            "A session takes a text input only if the spec lists it under `choices` or `examples`, since "
            "it becomes part of a command. List this one there, or sweep it from the command line."
        )
        return markup.notice(why, "warn") + markup.copyable("Command", shlex.join(words))
    return None


class SessionForm:
    def __init__(self, page: Page, title: str) -> None:
        self._picker = page.picker
        # The workload and the objective that the fields were last filled with, as JSON.
        self._filled = hidden_text("[null, null]")
        view = View(page, title)
        with view.body:
            self._caution = gr.HTML(elem_classes="at-message")
            with gr.Row():
                self._mode = gr.Dropdown(_MODES, value="sweep", label="Mode", filterable=False, min_width=220)
                self._budget = _line("budget", "the usual number", "20")
                self._time = _line("time", "none, or like 5m")
            with gr.Row():
                self._minimize, self._maximize = (
                    gr.Dropdown([], label=LABELS[name], multiselect=True, allow_custom_value=True)
                    for name in ("minimize", "maximize")
                )
                self._limits = _line("limits", "like seconds <= 2; bytes < 1e6")
            with gr.Column(visible=False) as self._start_from:
                gr.HTML(markup.hint("Start from this configuration:"))
                self._knobs = KnobForm()
            with gr.Accordion("Earlier runs, and many inputs", open=False):
                self._earlier = gr.Radio(
                    _EARLIER_RUNS, value="guide", label="This job's earlier runs", info=_ABOUT_EARLIER_RUNS
                )
                self._rows = gr.Textbox(
                    label=LABELS["inputs"],
                    info="One on each line. An input that a line leaves out is as in the chosen job.",
                    placeholder="size=512\nsize=2048 weight=3",
                    lines=3,
                )
                self._sought = gr.Radio(_SOUGHT, value="table", label="Over many inputs, find")
            with gr.Row(elem_classes="at-actions"):
                self.start = gr.Button("Start session", variant="primary", scale=0)
                self._approved = gr.Checkbox(
                    label="Approve the whole session, so that no move waits", container=False
                )
        self._objective = [self._minimize, self._maximize, self._limits]
        self.fields: list[Any] = [*page.picker.fields, *self._objective, self._mode, self._budget, self._time]
        self.fields += [self._knobs.box, self._approved, self._earlier, self._rows, self._sought]
        view.draw_with(
            self._draw,
            [self._filled, self._caution, self._start_from, *self._objective],
            controls=[self._mode, self._knobs.box],
            inputs=[self._filled, *self._objective],
            follows=[page.milestone.change],
            of_job=True,
        )

    def _draw(self, values: Values) -> Updates:
        job = self._picker.open(values)
        if job.workload is None:
            advice = "It is known only from its recorded runs. Choose a workload that has a spec."
            raise Nothing(f"{job.job.workload} cannot be run here", advice)
        _, updates = self._knobs.settled(values, job, job.space.default)
        updates[self._start_from] = gr.update(visible=values[self._mode] == "tune")
        updates[self._caution] = _only_from_the_command_line(job) or ""
        return updates | self._fill_objective(values, job)

    def _fill_objective(self, values: Values, job: OpenJob) -> Updates:
        """With that of the job's latest sweep, unless a person has entered another for this workload."""
        assert job.workload is not None
        goals = job.objective.goals
        minimize = [goal.metric for goal in goals if not goal.maximize]
        maximize = [goal.metric for goal in goals if goal.maximize]
        limits = "; ".join(job.objective.limits)
        workload, filled = json.loads(values[self._filled])
        shown = [values[self._minimize] or [], values[self._maximize] or [], values[self._limits] or ""]
        if workload == job.job.workload and (shown != filled or shown == [minimize, maximize, limits]):
            return {}
        metrics = list(job.workload.metric_names)
        return {
            self._filled: json.dumps([job.job.workload, [minimize, maximize, limits]]),
            self._minimize: gr.update(choices=metrics, value=minimize),
            self._maximize: gr.update(choices=metrics, value=maximize),
            self._limits: limits,
        }

    def _asked_objective(self, values: Values, job: OpenJob) -> dict[str, Any]:
        objective = {
            "minimize": values[self._minimize] or [],
            "maximize": values[self._maximize] or [],
            "limits": limits_in(values[self._limits]),
        }
        # In a request, nothing stands for the workload's own, which is not what an empty field shows.
        if not (objective["minimize"] or objective["maximize"]):
            raise InputError("name a metric under --minimize or --maximize")
        own = job.workload.objective.limits if job.workload else ()
        if own and not objective["limits"]:
            raise InputError(f"--limit cannot be empty: {job.job.workload} has {'; '.join(own)}")
        return objective

    def _asked_job(self, values: Values) -> dict[str, Any]:
        job = self._picker.job(values)
        lines = [line for line in (values[self._rows] or "").splitlines() if line.strip()]
        if not lines:
            return job
        try:
            rows = [job["inputs"] | parse_pairs(line) for line in lines]
        except InputError as error:
            raise InputError(str(error).replace("--input", "--inputs")) from None
        sought = values[self._sought]
        return job | {"inputs": rows, "one_config": sought != "table", "worst_case": sought == "worst_case"}

    def request(self, values: Values) -> SessionBody:
        job = self._picker.open(values)
        start, _ = self._knobs.settled(values, job, job.space.default)
        return SessionBody(
            **self._asked_job(values),
            **self._asked_objective(values, job),
            mode=values[self._mode],
            budget=whole_number(values[self._budget], LABELS["budget"]),
            time=(values[self._time] or "").strip() or None,
            config=start if values[self._mode] == "tune" else {},
            approved=values[self._approved],
            fresh=values[self._earlier] == "fresh",
            resume=values[self._earlier] == "resume",
        )
