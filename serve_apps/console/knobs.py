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
from .typed import number_in

_MOST_LISTED = 200


def _field(name: str, knob: Knob, config: Config) -> dict[str, Any]:
    """An inactive knob has no value."""
    options = None
    if isinstance(knob, Choice) and knob.size <= _MOST_LISTED:
        options = list(map(format_value, sorted(knob.values) if knob.numeric else knob.values))
    value = format_value(config[name]) if name in config else None
    if options is not None and value is not None and value not in options:
        # It was chosen for other inputs. It stays, and whoever uses it says that it does not fit.
        options.append(value)
    return {
        "name": name,
        "span": "" if isinstance(knob, Choice) else f" ({knob.low:g} to {knob.high:g})",
        "options": options,
        "value": value,
    }


class KnobForm:
    """The form, which knobs.js draws. `box` holds its whole state as JSON."""

    def __init__(self) -> None:
        self.box = gr.HTML(
            json.dumps({"workload": None, "edited": False, "fields": []}),
            html_template='<div class="at-form"></div>',
            js_on_load=Path(__file__).with_name("knobs.js").read_text(),
        )

    def settled(self, values: Values, job: OpenJob, first: Config) -> tuple[Config, Updates]:
        """Gives the form's configuration, and its update if it has to change.

        It follows `first` until a person edits it. From then on it stays, for any job of that workload.
        """
        try:
            shown = json.loads(values[self.box])
            is_edited = shown["workload"] == job.job.workload and bool(shown["edited"])
            given = {field["name"]: field["value"] for field in shown["fields"] if field["value"] is not None}
        except (ValueError, TypeError, KeyError):
            raise InputError("the knobs could not be read; reload the page") from None
        config = _active(job, given) if is_edited else first
        unfit = _unfit(job, config) if is_edited else set()
        fields = [
            _field(name, knob, config)
            for name, knob in job.space.knobs.items()
            if knob.size > 1 or name in job.space.optional or name in unfit
        ]
        state = {"workload": job.job.workload, "edited": is_edited, "fields": fields}
        return config, {} if state == shown else {self.box: json.dumps(state)}


def _unfit(job: OpenJob, config: Config) -> set[str]:
    """The knobs whose values this job does not have."""
    knobs = job.space.knobs
    return {name for name in config.keys() & knobs.keys() if _coerced(knobs[name], config[name]) is None}


def _coerced(knob: Knob, value: Any) -> Any:
    """None if the knob has no such value."""
    for reading in (value, number_in(str(value))):
        with suppress(InputError):
            return None if reading is None else knob.coerce(reading)
    return None


def _active(job: OpenJob, given: Config) -> Config:
    """A value that is not valid stays as typed, so that whoever uses it says what is wrong."""
    valid = {}
    for name in given.keys() & job.space.knobs.keys():
        value = _coerced(job.space.knobs[name], given[name])
        if value is not None:
            valid[name] = value
    active = job.space.active(
        {name: job.space.defaults[name] for name in job.space.knobs if name in given} | valid
    )
    return {name: value if name in valid else given.get(name, value) for name, value in active.items()}
