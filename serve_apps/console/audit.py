"""Audit: who asked for, decided and ran what."""

import gradio as gr

from autotune.facility.wording import describe
from autotune.reports import markup
from autotune.reports.labels import clock

from .page import Page, Updates, Values, View
from .refusals import Nothing

TITLE = "Audit"
_MOST_LISTED = 300
_FOOTNOTE = markup.hint(
    f"The latest {_MOST_LISTED} at most, newest first. "
    + markup.code("autotune audit --json")
    + " adds the evidence."
)


def build(page: Page) -> None:
    view = View(page, TITLE)
    with view.body:
        with_runs = gr.Checkbox(True, label="Include runs, and moves that ran unasked", container=False)
        entries = gr.HTML()

    def draw(values: Values) -> Updates:
        latest = page.service.facility.audit(_MOST_LISTED, runs=values[with_runs])
        if not latest and values[with_runs]:
            raise Nothing(
                "The audit log is empty", "Every session, decision, run and upload is recorded here."
            )
        rows = (
            [
                markup.unbroken(clock(entry["time"])),
                entry["by"],
                entry["via"],
                markup.badge(entry["event"]),
                entry.get("session"),
                describe(entry),
            ]
            for entry in reversed(latest)
        )
        table = markup.table(["Time (UTC)", "By", "Via", "Event", "Session", "Details"], rows)
        return {entries: table + _FOOTNOTE}

    view.draw_with(draw, [entries], controls=[with_runs], follows=[page.revision.change])
