"""Sessions: start one, watch it, cancel it."""

from typing import Any

import gradio as gr
from markupsafe import Markup

from autotune.core.run import Run, Status
from autotune.core.values import format_config, format_metric
from autotune.facility.audit import Actor
from autotune.facility.state import Session
from autotune.reports import markup, plots
from autotune.reports.assurance import assurance
from autotune.reports.labels import clock, metric_name

from ..schemas import SessionBody
from .events import hidden_text
from .page import Nothing, Page, Updates, Values, View, button, clickable_html, new_plot, plot_or_hide
from .picker import parse_pairs

TITLE = "Sessions"
_MOST_LISTED = 50
_MODES = [
    ("Sweep: search the space", "sweep"),
    ("Plan: pick, then step", "plan"),
    ("Tune: step by step", "tune"),
]


def _runs(session: Session) -> list[Run]:
    return [
        Run(session.job, run["config"], Status(run["status"]), run["metrics"]) for run in list(session.runs)
    ]


def _status(session: Session) -> Markup:
    if session.error:
        return markup.notice(session.error, "bad")
    if session.state == "done" and session.result:
        command = session.result["command"]
        return markup.join(assurance(session.result), command and markup.code(command))
    if approval := session.open_approval:
        return markup.notice(f"Waiting on the Approvals tab: {format_config(approval.config)}", "warn")
    texts = {
        "expired": "Nobody decided its last move in time. Its runs are kept.",
        "cancelled": f"Cancelled by {session.cancelled_by}. Its runs are kept.",
    }
    return markup.notice(texts[session.state]) if session.state in texts else Markup("")


def _details(session: Session, runs: list[Run]) -> Markup:
    metric, leaders = session.objective.metric, session.objective.ranked(runs)
    best = (session.result or {}).get("best") or (leaders and vars(leaders[0]))
    measured = sum(not run["reused"] for run in list(session.runs))
    figures = {
        "Measured": f"{measured} of at most {session.budget}" if session.budget else measured,
        "Stored before": len(runs) - measured or None,
        f"Best {metric_name(metric)}": format_metric(metric, best["metrics"][metric]) if best else None,
        "Started by": session.requested_by,
        "Approved as a whole by": session.approved_by,
    }
    return markup.card(
        markup.heading(markup.join(f"{session.job} ", markup.badge(session.state))),
        best and markup.chips(best["config"]),
        markup.tiles(figures),
        _status(session),
        not session.ending and button("Cancel session", session.id, "cancel", "at-danger"),
    )


def _listing(sessions: list[Session]) -> Markup:
    rows = (
        [
            button(session.id, session.id, "show", "at-link"),
            session.job,
            session.options.mode,
            markup.badge(session.state),
            len(session.runs),
            session.requested_by,
            markup.unbroken(clock(session.requested)),
        ]
        for session in reversed(sessions[-_MOST_LISTED:])
    )
    headings = ["Session", "Job", "Mode", "State", "Measured", "By", "Requested (UTC)"]
    return markup.heading("Latest sessions") + markup.table(headings, rows)


def build(page: Page) -> None:
    service, picker = page.service, page.picker
    with gr.Row():
        mode = gr.Dropdown(_MODES, value="sweep", label="Mode", filterable=False, scale=3, min_width=220)
        budget = gr.Number(20, label="Most configurations", precision=0, scale=2, min_width=120)
        limit = gr.Textbox(
            label="Time limit", placeholder="none, or like 5m", max_lines=1, scale=2, min_width=120
        )
        start = gr.Textbox(
            label="Start from (Tune)", placeholder="the default, or KNOB=VALUE", max_lines=1, scale=3
        )
    with gr.Row(elem_classes="at-actions"):
        begin = gr.Button("Start session", variant="primary", scale=0)
        approved = gr.Checkbox(label="Approve the whole session, so that no move waits", container=False)
    message = gr.HTML(elem_classes="at-message")
    # Empty means the latest.
    shown = hidden_text()
    view = View(page, TITLE)
    with view.body:
        with gr.Row():
            with gr.Column(min_width=400):
                details = clickable_html()
            curve = new_plot()
        listing = clickable_html()

    def draw(values: Values) -> Updates:
        if not (sessions := service.facility.sessions()):
            raise Nothing("No sessions yet", "Choose a job on the left, then press Start session.")
        session = next((item for item in sessions if item.id == values[shown]), sessions[-1])
        runs = _runs(session)
        return {
            details: _details(session, runs),
            curve: plot_or_hide(plots.progress(runs, session.objective) if runs else None),
            listing: _listing(sessions),
        }

    def begin_session(values: Values, by: Actor, _: Any) -> Updates:
        asked = SessionBody(
            **picker.job(values),
            mode=values[mode],
            budget=values[budget],
            time=values[limit] or None,
            config=parse_pairs(values[start]),
            approved=values[approved],
        )
        return {shown: service.start_session(asked, by).id}

    def click(_: Values, by: Actor, clicked: dict[str, Any]) -> Updates:
        if clicked.get("action") == "cancel":
            service.facility.cancel(str(clicked.get("id")), by)
        return {shown: str(clicked.get("id"))}

    view.draw_with(draw, [details, curve, listing], inputs=[shown], follows=[page.revision.change])
    page.act(
        begin.click, begin_session, message, [*picker.fields, mode, budget, limit, start, approved], [shown]
    )
    page.act([details.click, listing.click], click, message, outputs=[shown])
