"""Fleet: the cluster's machines, their queues, and why each task went where it did."""

from dataclasses import fields
from typing import Any

import gradio as gr
from markupsafe import Markup

from autotune.core.errors import shorten
from autotune.core.job import Machine
from autotune.core.values import format_config, format_seconds
from autotune.reports import markup

from . import links
from .machine import accelerators
from .page import Page, Updates, Values, View

TITLE = links.FLEET


def _machines(nodes: list[dict[str, Any]]) -> Markup:
    rows = (
        [
            node["name"],
            node["node"],
            node["cores"],
            f"{node['memory_gb']:g} GB",
            accelerators(Machine(**{item.name: node[item.name] for item in fields(Machine)})),
            f"{node['queued']} ({format_seconds(node['queue_seconds'])})" if node["queued"] else "empty",
        ]
        for node in nodes
    )
    return markup.table(["Machine", "Node", "Cores", "Memory", "Accelerators", "Queue"], rows)


def _remark(task: dict[str, Any]) -> object:
    if task["state"] in ("queued", "running") and not task["attended"]:
        return markup.join("waits for ", markup.code("autotune fleet --run"))
    seconds = task["metrics"].get("seconds")
    return shorten(task["reason"]) or (seconds and f"took {format_seconds(seconds)}")


def _tasks(tasks: list[dict[str, Any]]) -> Markup:
    rows = (
        [
            links.link(task["id"], TITLE, task=task["id"]),
            f"{task['workload']} {format_config(task['inputs'])}",
            task["machine"],
            markup.chips(task["config"] or {}),
            markup.badge(task["state"]),
            _remark(task),
        ]
        for task in reversed(tasks)
    )
    return markup.table(["Task", "Job", "Machine", "Configuration", "State", "Remark"], rows)


def _expected_time(offer: dict[str, Any]) -> Markup:
    if offer.get("assumed"):
        return markup.muted("unknown")
    return markup.estimated(offer["seconds"] and format_seconds(offer["seconds"]))


def _placement(task: dict[str, Any]) -> Markup:
    rows = (
        [
            offer["machine"],
            offer["node"],
            _expected_time(offer),
            offer["reason"] or markup.badge("chosen"),
        ]
        for offer in task["placement"]
    )
    table = markup.table(["Machine", "Node", "Expected time", "Why it lost"], rows)
    return markup.heading(f"Why task {task['id']} went to {task['machine']}") + table


def build(page: Page) -> None:
    # Empty means the latest.
    shown = page.selection("task")
    view = View(page, TITLE)
    with view.body:
        content = gr.HTML()
        refresh = gr.Button("Refresh", size="sm", elem_classes="at-fit")

    def draw(values: Values) -> Updates:
        status = page.service.fleet()
        sections = [markup.heading("Machines"), _machines(status["machines"]), markup.heading("Tasks")]
        if tasks := status["tasks"]:
            task = next((item for item in tasks if item["id"] == values[shown]), tasks[-1])
            sections += [_tasks(tasks), _placement(task)]
        else:
            advice = " runs a job on the machine where it would finish first."
            sections.append(markup.empty("No tasks yet", markup.code("autotune submit JOB") + advice))
        return {content: markup.join(*sections)}

    view.draw_with(draw, [content], inputs=[shown], follows=[refresh.click, page.milestone.change])
