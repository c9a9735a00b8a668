"""The sidebar: which job the tabs show, and who is looking."""

import shlex
from collections.abc import Mapping
from typing import Any

import gradio as gr

from autotune.core.errors import AutotuneError, InputError
from autotune.core.values import format_value
from autotune.jobs.jobs import OpenJob
from autotune.jobs.names import find_workload, known_names
from autotune.measure.machine import this_machine
from autotune.reports import markup
from autotune.session.request import DEMO

from ..schemas import JobBody
from ..service import Service
from .events import hidden_text, listen

_MOST_CHOICES = 200


def pairs_text(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={shlex.quote(format_value(value))}" for name, value in values.items())


def parse_pairs(text: str | None) -> dict[str, str]:
    try:
        words = shlex.split(text or "")
    except ValueError as error:
        raise InputError(f"inputs: {str(error).lower()}") from None
    if not all("=" in word for word in words):
        raise InputError("write each input as NAME=VALUE, like size=2048")
    return dict(word.split("=", 1) for word in words)


class Picker:
    """Its choices are suggestions: the server checks whatever is sent, as it does for the API."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self.workload = gr.Dropdown([], label="Workload", allow_custom_value=True)
        self.inputs = gr.Dropdown(
            [], label="Inputs", info="Choose, or type NAME=VALUE", allow_custom_value=True
        )
        self.machine = gr.Dropdown([], label="Machine", allow_custom_value=True)
        self.about = gr.HTML()
        # Changes once the inputs and the machine have followed the workload.
        self.settled = hidden_text()
        self.fields = [self.workload, self.inputs, self.machine]
        self.outputs = [*self.fields, self.about, self.settled]
        self.changes = [self.settled.change, self.inputs.change, self.machine.change]
        listen(self.workload.change, self._follow, [self.workload, self.settled], self.outputs)

    def job(self, values: Mapping[Any, Any]) -> dict[str, Any]:
        """The fields of a JobBody."""
        inputs, machine = parse_pairs(values[self.inputs]), values[self.machine] or None
        return {"workload": values[self.workload] or "", "inputs": inputs, "machine": machine}

    def open(self, values: Mapping[Any, Any]) -> OpenJob:
        return self._service.open(JobBody(**self.job(values)))

    def _follow(self, values: Mapping[Any, Any]) -> Any:
        name = str(values[self.workload] or "")
        return gr.skip() if name == values[self.settled] else self.choose(name)

    def choose(
        self, name: str | None = None, inputs: Mapping[str, Any] | None = None, machine: str | None = None
    ) -> dict[Any, Any]:
        """Shows a job of this workload: the fullest, unless the inputs and the machine are given."""
        store = self._service.store
        recorded = {record.name: store.jobs(record.name) for record in store.workloads()}
        totals = {known: sum(count.runs for count in recorded.get(known, ())) for known in known_names(store)}
        names = sorted(totals, key=lambda known: not totals[known])
        if name is None:
            name, inputs, machine = self._first_choice(totals)
        here = this_machine().name
        jobs = [c.job for c in sorted(recorded.get(name, ()), key=lambda c: (c.job.machine != here, -c.runs))]
        description, declared = self._declared(name)
        listed = [*([inputs] if inputs is not None else []), *(job.inputs for job in jobs), *declared]
        texts = list(dict.fromkeys(map(pairs_text, listed)))[:_MOST_CHOICES]
        machines = list(dict.fromkeys(filter(None, [machine, *(job.machine for job in jobs), here])))
        return {
            self.workload: gr.update(choices=names, value=name),
            self.inputs: gr.update(
                choices=sorted(texts, key=lambda text: (len(text), text)),
                value=[*texts, ""][0],
                visible=any(texts),
            ),
            self.machine: gr.update(choices=machines, value=machines[0]),
            self.about: markup.hint(description),
            self.settled: name,
        }

    def _first_choice(self, totals: Mapping[str, int]) -> tuple[str, Mapping[str, Any] | None, str | None]:
        for session in self._service.facility.sessions()[-1:]:
            if session.job.workload in totals:
                return session.job.workload, session.job.inputs, session.job.machine
        if any(totals.values()):
            return max(totals, key=totals.__getitem__), None, None
        return str(DEMO.target), DEMO.inputs, None

    def _declared(self, name: str) -> tuple[str, list[dict[str, Any]]]:
        """The spec's description, and its default and example inputs."""
        try:
            spec = find_workload(name, self._service.store, trusted=False).spec
        except AutotuneError:
            return "Known only from its recorded runs." if self._service.store.workload(name) else "", []
        defaults = {key: item.default for key, item in spec.inputs.items()}
        examples = [{**defaults, key: value} for key, item in spec.inputs.items() for value in item.examples]
        return spec.description, [defaults, *examples]
