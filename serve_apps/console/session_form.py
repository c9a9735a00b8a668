"""The form that asks for a session of the chosen job."""

from typing import Any

import gradio as gr

from autotune.core.errors import InputError
from autotune.reports import markup

from ..schemas import SessionBody
from .events import hidden_text
from .knobs import KnobForm
from .page import Page, Updates, Values, View
from .refusals import LABELS, Nothing

_MODES = [
    ("Sweep: search the space", "sweep"),
    ("Plan: pick, then step", "plan"),
    ("Tune: step by step", "tune"),
]


def _line(name: str, placeholder: str) -> gr.Textbox:
    return gr.Textbox(label=LABELS[name], placeholder=placeholder, max_lines=1)


class SessionForm:
    def __init__(self, page: Page, title: str) -> None:
        self._picker = page.picker
        # The workload whose objective the fields were filled from.
        self._filled_for = hidden_text()
        view = View(page, title)
        with view.body:
            with gr.Row():
                self._mode = gr.Dropdown(_MODES, value="sweep", label="Mode", filterable=False, min_width=220)
                self._budget = gr.Number(20, label=LABELS["budget"])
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
            with gr.Row(elem_classes="at-actions"):
                self.start = gr.Button("Start session", variant="primary", scale=0)
                self._approved = gr.Checkbox(
                    label="Approve the whole session, so that no move waits", container=False, scale=2
                )
                self._fresh = gr.Checkbox(label=LABELS["fresh"], container=False)
        objective = [self._minimize, self._maximize, self._limits]
        self.fields: list[Any] = [*page.picker.fields, *objective, self._mode, self._budget, self._time]
        self.fields += [self._knobs.box, self._approved, self._fresh]
        view.draw_with(
            self._draw,
            [self._filled_for, self._start_from, *objective],
            controls=[self._mode, self._knobs.box],
            inputs=[self._filled_for],
            of_job=True,
        )

    def _draw(self, values: Values) -> Updates:
        job = self._picker.open(values)
        if job.workload is None:
            advice = "It is known only from its recorded runs. Choose a workload with a spec on the left."
            raise Nothing(f"{job.job.workload} cannot be run here", advice)
        _, updates = self._knobs.settled(values, job, job.space.default)
        updates[self._start_from] = gr.update(visible=values[self._mode] == "tune")
        if values[self._filled_for] != job.job.workload:
            updates |= {self._filled_for: job.job.workload, self._limits: "; ".join(job.objective.limits)}
            for box, upwards in ((self._minimize, False), (self._maximize, True)):
                own = [goal.metric for goal in job.objective.goals if goal.maximize == upwards]
                updates[box] = gr.update(choices=list(job.workload.metric_names), value=own)
        return updates

    def request(self, values: Values) -> SessionBody:
        job, budget = self._picker.open(values), values[self._budget]
        objective: dict[str, Any] = {
            "minimize": values[self._minimize] or [],
            "maximize": values[self._maximize] or [],
            "limits": [text.strip() for text in (values[self._limits] or "").split(";") if text.strip()],
        }
        # In a request, nothing stands for the workload's own, which is not what an empty field shows.
        if not (objective["minimize"] or objective["maximize"]):
            raise InputError("name a metric under --minimize or --maximize")
        if job.objective.limits and not objective["limits"]:
            raise InputError(
                f"--limit cannot be empty: {job.job.workload} has {'; '.join(job.objective.limits)}"
            )
        start, _ = self._knobs.settled(values, job, job.space.default)
        return SessionBody(
            **self._picker.job(values),
            **objective,
            mode=values[self._mode],
            budget=int(budget) if isinstance(budget, float) and budget.is_integer() else budget,
            time=(values[self._time] or "").strip() or None,
            config=start if values[self._mode] == "tune" else {},
            approved=values[self._approved],
            fresh=values[self._fresh],
        )
