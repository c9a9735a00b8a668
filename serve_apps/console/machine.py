"""Machine: the server's hardware, its settings and its store."""

import gradio as gr
import psutil
from markupsafe import Markup

from autotune import __version__
from autotune.core.errors import shorten
from autotune.core.job import Machine
from autotune.core.values import format_seconds
from autotune.jobs.listing import list_workloads
from autotune.jobs.names import known_names
from autotune.measure.machine import this_machine
from autotune.reports import markup

from ..settings import Settings
from . import links
from .page import Page, Updates, Values, View

TITLE = links.MACHINE
# Each costs a read of its runs. The sidebar offers them all.
_MOST_RECORDED = 20


def accelerators(machine: Machine) -> str:
    counts = {machine.gpu_model or "GPU": machine.gpus, "Neuron core": machine.neuron_cores}
    return ", ".join(f"{count} x {kind}" for kind, count in counts.items() if count) or "none"


def _hardware(machine: Machine) -> Markup:
    figures = {
        "Processor": machine.cpu_model,
        "Cores": machine.cores,
        "Memory": f"{machine.memory_gb:g} GB",
        "Accelerators": accelerators(machine),
        "Instance type": machine.instance_type,
        "Load, last minute": f"{psutil.getloadavg()[0]:.1f}",
    }
    return markup.heading(f"This machine: {machine.name}") + markup.tiles(figures)


def _server(settings: Settings) -> Markup:
    policy = settings.policy
    figures = {
        "Version": __version__,
        "Access": "named tokens" if settings.tokens else "this machine only",
        "Moves run unasked from": f"{policy.auto:.0%}",
        "Escalated below": f"{policy.confirm:.0%}",
        "Approvals expire after": format_seconds(policy.expiry_seconds),
        "Predictor replicas": settings.replicas,
    }
    return markup.heading("Server") + markup.tiles(figures)


def build(page: Page) -> None:
    view = View(page, TITLE)
    with view.body:
        content = gr.HTML()

    def draw(_: Values) -> Updates:
        store = page.service.store
        rows = (
            [
                item["name"],
                item["description"],
                item["kind"],
                shorten(", ".join(item["knobs"]), 60),
                f"{item['runs']:,}",
            ]
            for item in sorted(
                list_workloads(store, latest=_MOST_RECORDED), key=lambda item: not item["runs"]
            )
        )
        workloads = markup.table(
            ["Workload", "Description", "Kind", "Knobs", "Runs"], rows, of=len(known_names(store))
        )
        sections = (
            _hardware(this_machine()),
            _server(page.service.settings),
            markup.heading("Workloads"),
            workloads,
        )
        return {content: markup.join(*sections)}

    view.draw_with(draw, [content], follows=[page.milestone.change])
