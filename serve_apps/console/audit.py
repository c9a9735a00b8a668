"""Audit: who asked for, decided and ran what."""

import gradio as gr
from markupsafe import Markup

from autotune.core.job import Job
from autotune.facility.audit import Entry
from autotune.facility.wording import describe
from autotune.reports import markup
from autotune.reports.labels import clock

from . import links
from .events import in_browser
from .page import Page, Updates, Values, View
from .refusals import Nothing, reworded

TITLE = links.AUDIT
_ON_A_PAGE = 100
# When a person changes the filter, and not when a link does.
_BACK_TO_THE_NEWEST = "(before) => (document.activeElement.matches('input') ? '' : before)"
_FOOTNOTE = markup.hint("Newest first. `autotune audit --json` adds the evidence for each move.")


def _table(entries: list[Entry]) -> Markup:
    rows = (
        [
            markup.unbroken(clock(entry["time"])),
            entry["by"],
            entry["via"],
            markup.badge(entry["event"]),
            "session" in entry and links.link(entry["session"], links.SESSIONS, session=entry["session"]),
            "job" in entry and Job(**entry["job"]).workload,
            describe(entry) if entry["by"] != "autotune" else reworded(describe(entry)),
        ]
        for entry in reversed(entries)
    )
    headings = ["Time (UTC)", "By", "Via", "Event", "Session", "Workload", "Details"]
    return markup.table(headings, ([cell or None for cell in row] for row in rows), scrolls=False)


def build(page: Page) -> None:
    facility = page.service.facility
    # The number of the entry that the page begins below. Empty means the newest.
    before = page.selection("before")
    view = View(page, TITLE)
    with view.body:
        words = gr.Textbox(label="Find entries", placeholder="a name, a session, approved", max_lines=1)
        with_runs = gr.Checkbox(False, label="Include runs, and moves that ran unasked", container=False)
        entries = gr.HTML()
    page.keep_in_address(containing=words, runs=with_runs)
    in_browser([words.change, with_runs.change], _BACK_TO_THE_NEWEST, [before], [before])

    def draw(values: Values) -> Updates:
        if not facility.revision:
            raise Nothing(
                "The audit log is empty", "Every session, decision, run and upload is recorded here."
            )
        below = int(values[before]) if values[before].isdecimal() and len(values[before]) < 19 else None
        found = facility.audit(
            _ON_A_PAGE + 1, runs=values[with_runs], before=below, containing=values[words] or ""
        )
        shown = found[-_ON_A_PAGE:]
        return {
            entries: markup.join(
                _table(shown) + _FOOTNOTE if shown else markup.empty("No such entry"),
                below is not None and links.link("Newest", TITLE, style="at-button"),
                len(found) > _ON_A_PAGE
                and links.link("Older", TITLE, style="at-button", before=shown[0]["number"]),
            )
        }

    view.draw_with(
        draw,
        [entries],
        controls=[words, with_runs],
        inputs=[before],
        follows=[before.change, page.revision.change],
    )
