"""A form with one field for each knob of the chosen job."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import gradio as gr

from autotune.core.errors import InputError
from autotune.core.values import Config, format_value
from autotune.jobs.jobs import OpenJob
from autotune.space.knobs import Choice, Knob

from .page import Updates, Values

_MOST_LISTED = 200


def _field(name: str, knob: Knob, config: Config) -> dict[str, Any]:
    """An inactive knob has no value."""
    options = None
    if isinstance(knob, Choice) and knob.size <= _MOST_LISTED:
        options = list(map(format_value, sorted(knob.values) if knob.numeric else knob.values))
    return {
        "name": name,
        "span": "" if isinstance(knob, Choice) else f" ({knob.low:g} to {knob.high:g})",
        "options": options,
        "value": format_value(config[name]) if name in config else None,
    }


class KnobForm:
    """`box` holds what is shown, and nothing else is sent. See knobs.js."""

    def __init__(self) -> None:
        self.box = gr.HTML(
            json.dumps({"job": None, "fields": []}),
            html_template='<div class="at-form"></div>',
            js_on_load=Path(__file__).with_name("knobs.js").read_text(),
        )

    def _given(self, values: Values, job: OpenJob) -> Config | None:
        """The active knobs' values, as text; None while the form is another job's."""
        try:
            state = json.loads(values[self.box])
            shown = {field["name"]: field["value"] for field in state["fields"] if field["value"] is not None}
            return shown if state["job"] == job.job.key else None
        except (ValueError, TypeError, KeyError):
            raise InputError("the knobs could not be read; reload the page") from None

    def settled(self, values: Values, job: OpenJob, first: Config) -> tuple[Config, Updates]:
        """What the form holds, starting from `first`; and its update, where the active knobs have changed."""
        given = self._given(values, job)
        config = first if given is None else _active(job, given)
        knobs = {
            name: knob
            for name, knob in job.space.knobs.items()
            if knob.size > 1 or name in job.space.optional
        }
        if given is not None and given.keys() == knobs.keys() & config.keys():
            return config, {}
        fields = [_field(name, knob, config) for name, knob in knobs.items()]
        return config, {self.box: json.dumps({"job": job.job.key, "fields": fields})}


def _active(job: OpenJob, given: Config) -> Config:
    """A value that is not valid stays as typed, so that whoever uses it says what is wrong."""
    valid = {}
    for name in given.keys() & job.space.knobs.keys():
        with suppress(InputError):
            valid[name] = job.space.knobs[name].coerce(given[name])
    active = job.space.active(
        {name: job.space.defaults[name] for name in job.space.knobs if name in given} | valid
    )
    return {name: value if name in valid else given.get(name, value) for name, value in active.items()}
