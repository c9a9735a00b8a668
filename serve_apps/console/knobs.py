"""A form with one field for each knob of the chosen job."""

import json
from typing import Any

import gradio as gr
from markupsafe import Markup

from autotune.core.errors import InputError
from autotune.core.knobs import Choice, Knob
from autotune.core.space import Space
from autotune.core.values import Config, format_value
from autotune.reports import markup

from .events import hidden_text
from .page import Values

_MOST_LISTED = 200
# Keeps the form's values, as JSON, in the event that the hidden field copies.
_SEND_CHANGES = """element.addEventListener("change", (event) => {
  event.stopPropagation();
  const fields = [...element.querySelectorAll("[data-knob]")];
  const chosen = element.parentElement.closest(".at-knobs").querySelector("textarea, input:not([data-knob])");
  chosen.value = JSON.stringify(Object.fromEntries(fields.map((field) => [field.dataset.knob, field.value])));
  chosen.dispatchEvent(new Event("input", { bubbles: true }));
});"""


def _field(name: str, knob: Knob, value: Any) -> Markup:
    if isinstance(knob, Choice) and knob.size <= _MOST_LISTED:
        options = (
            Markup('<option value="{0}"{1}>{0}</option>').format(
                format_value(item), " selected" * (item == value)
            )
            for item in (sorted(knob.values) if knob.numeric else knob.values)
        )
        control = Markup('<select data-knob="{}">{}</select>').format(name, markup.join(*options))
    else:
        control = Markup('<input data-knob="{}" value="{}">').format(name, format_value(value))
    span = "" if isinstance(knob, Choice) else f" ({knob.low:g} to {knob.high:g})"
    return Markup("<label><span>{}{}</span>{}</label>").format(name, span, control)


class KnobForm:
    def __init__(self) -> None:
        with gr.Column(elem_classes="at-knobs"):
            self._form = gr.HTML(js_on_load=_SEND_CHANGES)
            self.chosen = hidden_text()
        self.outputs = [self._form, self.chosen]

    def showing(self, space: Space, config: Config) -> dict[Any, Any]:
        fields = (_field(name, knob, config[name]) for name, knob in space.knobs.items() if knob.size > 1)
        form = Markup('<div class="at-form">{}</div>').format(markup.join(*fields))
        return {self._form: form, self.chosen: json.dumps(config)}

    def config(self, values: Values) -> Config:
        try:
            return dict(json.loads(values[self.chosen] or "{}"))
        except (ValueError, TypeError):
            raise InputError("the configuration must be a JSON object") from None
