"""The sidebar: which job the views show."""

import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import gradio as gr
from pydantic import ValidationError

from autotune.core.errors import AutotuneError, InputError
from autotune.core.job import Job
from autotune.jobs.jobs import OpenJob
from autotune.jobs.names import find_workload, known_names
from autotune.measure.machine import this_machine
from autotune.reports import markup
from autotune.session.request import DEMO

from ..schemas import JobBody
from ..service import Service
from .events import hidden_text, listen
from .links import pairs_text

_MOST_CHOICES = 200


def parse_pairs(text: str | None) -> dict[str, str]:
    try:
        words = shlex.split(text or "")
    except ValueError as error:
        raise InputError(f"--input: {str(error).lower()}") from None
    if not all("=" in word for word in words):
        raise InputError("write each of the --input as NAME=VALUE, like size=2048")
    if len(pairs := dict(word.split("=", 1) for word in words)) < len(words):
        raise InputError("--input names one input twice")
    return pairs


class Picker:
    """The fields that choose a job. The server checks whatever they send, as it does for the API."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self.workload = gr.Dropdown([], label="Workload", allow_custom_value=True)
        self.inputs = gr.Dropdown([], label="Inputs", allow_custom_value=True)
        self.machine = gr.Dropdown([], label="Machine", allow_custom_value=True)
        self.about = gr.HTML()
        # The workload that the inputs and the machine belong to.
        self.settled = hidden_text()
        self.fields = [self.workload, self.inputs, self.machine]
        self.outputs = [*self.fields, self.about, self.settled]
        self.changes = [self.settled.change, *(field.change for field in self.fields)]
        listen(self.workload.change, self._follow, [self.workload, self.settled], self.outputs)

    def job(self, values: Mapping[Any, Any]) -> dict[str, Any]:
        """The fields of a JobBody."""
        inputs = parse_pairs(values[self.inputs])
        machine = values[self.machine] or None
        return {"workload": values[self.workload] or "", "inputs": inputs, "machine": machine}

    def open(self, values: Mapping[Any, Any]) -> OpenJob:
        return self._service.open(JobBody(**self.job(values)))

    def matcher(self, values: Mapping[Any, Any]) -> Callable[[Job], bool]:
        """Gives a test for whether a job is the chosen one. It works even if the spec cannot be read."""
        chosen = {(values[self.workload], values[self.inputs] or "", values[self.machine])}
        with suppress(AutotuneError, ValidationError):
            opened = self.open(values).job
            chosen.add((opened.workload, pairs_text(opened.inputs), opened.machine))
        return lambda job: (job.workload, pairs_text(job.inputs), job.machine) in chosen

    def _follow(self, values: Mapping[Any, Any]) -> Any:
        if (name := str(values[self.workload] or "")) == values[self.settled]:
            return gr.skip()
        # The workload is left as it is: by now it may be another.
        return {box: update for box, update in self.choose(name).items() if box is not self.workload}

    def show(self, job: Job) -> dict[Any, Any]:
        return self.choose(job.workload, pairs_text(job.inputs), job.machine)

    def choose(
        self, name: str | None, inputs: str | None = None, machine: str | None = None
    ) -> dict[Any, Any]:
        """Gives the updates that choose a job.

        With no name, it is the workload that was used last. Inputs or a machine that are not given are those
        of the workload's job with the most runs.
        """
        if not name:
            return self.show(job) if (job := self._first_job()) else self.choose(self._recorded_names()[0])
        jobs = self._jobs(name)
        (description, declared) = self._declared(name)
        fitting = [job for job in jobs if machine in (None, job.machine)]
        # An address that names a machine is a whole one, so it may be of a job that has no inputs.
        if inputs is None and machine is not None and any(not job.inputs for job in fitting):
            inputs = ""
        if inputs is None:
            inputs = pairs_text(next(iter([*(job.inputs for job in fitting[:1] or jobs[:1]), *declared]), {}))
        if machine is None:
            ran_on = (job.machine for job in jobs if pairs_text(job.inputs) == inputs)
            machine = next(ran_on, jobs[0].machine if jobs else this_machine().name)
        chosen = {self.workload: name, self.inputs: inputs, self.machine: machine}
        updates = {
            box: update | {"value": chosen[box]} for box, update in self._choices(jobs, declared).items()
        }
        updates[self.inputs]["visible"] = bool(inputs or declared or any(job.inputs for job in jobs))
        return {**updates, self.about: markup.hint(description), self.settled: name}

    def refresh(self, values: Mapping[Any, Any]) -> Any:
        """Offers what has been recorded since. What is chosen stays."""
        if not (name := values[self.settled]):
            return gr.skip()
        return self._choices(self._jobs(name), self._declared(name)[1])

    def _choices(self, jobs: list[Job], declared: list[dict[str, Any]]) -> dict[Any, Any]:
        listed = [*filter(None, declared), *(job.inputs for job in jobs[:_MOST_CHOICES])]
        texts = sorted(set(map(pairs_text, listed)), key=lambda text: (len(text), text))
        offered = (
            "Choose" if len(jobs) <= _MOST_CHOICES else f"Choose from {len(texts)} of {len(jobs):,} jobs"
        )
        names = dict.fromkeys([*self._recorded_names(), *known_names(self._service.store)])
        machines = dict.fromkeys([*(job.machine for job in jobs), this_machine().name])
        return {
            self.workload: gr.update(choices=list(names)),
            self.inputs: gr.update(choices=texts, info=f"{offered}, or type NAME=VALUE"),
            self.machine: gr.update(choices=list(machines)),
        }

    def _jobs(self, name: str) -> list[Job]:
        """This machine's first, then the fullest."""
        here = this_machine().name
        counts = self._service.store.jobs(name)
        return [c.job for c in sorted(counts, key=lambda c: (c.job.machine != here, -c.runs))]

    def _recorded_names(self) -> list[str]:
        """The one that gained runs last comes first."""
        store = self._service.store
        return sorted((record.name for record in store.workloads()), key=store.last_change, reverse=True)

    def _first_job(self) -> Job | None:
        """The last session's, unless another workload has gained runs since."""
        names = self._recorded_names()
        for session in self._service.facility.sessions()[-1:]:
            if not session.ending or names[:1] == [session.job.workload]:
                return session.job
        return None if names else Job(str(DEMO.target), dict(DEMO.inputs), this_machine().name)

    def _declared(self, name: str) -> tuple[str, list[dict[str, Any]]]:
        """The spec's description, and its default and example inputs if it has any."""
        try:
            spec = find_workload(name, self._service.store, trusted=False).spec
        except AutotuneError:
            return "Known only from its recorded runs." if self._service.store.workload(name) else "", []
        defaults = {key: item.default for key, item in spec.inputs.items()}
        examples = [{**defaults, key: value} for key, item in spec.inputs.items() for value in item.examples]
        # An input that must be given has no value to offer.
        rows = [defaults, *examples] if spec.inputs else []
        return spec.description, [{k: v for k, v in row.items() if v is not None} for row in rows]
