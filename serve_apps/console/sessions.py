"""Sessions: start one, watch it, cancel it."""

from typing import Any

import gradio as gr
from markupsafe import Markup
from plotly.graph_objects import Figure

from autotune.core.run import Run, Status
from autotune.core.values import format_config
from autotune.facility.audit import Actor
from autotune.facility.state import Session
from autotune.reports import markup, plots
from autotune.reports.card import verdict_parts
from autotune.reports.labels import clock, figure, metric_name

from .events import hidden_text
from .page import Page, Updates, Values, View, button, clickable_html, new_plot, plot_or_hide
from .refusals import Nothing, reworded
from .session_form import SessionForm

TITLE = "Sessions"
_MOST_LISTED = 50


def _runs(session: Session) -> list[Run]:
    return [
        Run(session.job, run["config"], Status(run["status"]), run["metrics"]) for run in list(session.runs)
    ]


def _status(session: Session) -> Markup:
    if session.error:
        return markup.notice(reworded(session.error), "bad")
    if approval := session.open_approval:
        return markup.notice(f"Waiting on the Approvals tab: {format_config(approval.config)}", "warn")
    texts = {
        "expired": "Nobody decided its last move in time. Its runs are kept.",
        "cancelled": f"Cancelled by {session.cancelled_by}. Its runs are kept.",
    }
    idle = "This session measured no new configuration."
    if session.runs:
        idle += " What it shows was stored before; “Measure afresh” starts over."
    return markup.join(
        session.state in texts and markup.notice(texts[session.state]),
        session.ending and not session.measured and markup.notice(idle, "warn"),
    )


def session_card(session: Session) -> Markup:
    objective, verdict, runs = session.objective, session.verdict, _runs(session)
    leader = None if verdict else next(iter(objective.ranked(runs)), None)
    figures = {
        f"Best {metric_name(objective.metric)} so far": leader
        and figure(objective.metric, leader.metrics[objective.metric]),
        "Measured": f"{session.measured} of at most {session.budget}" if session.budget else session.measured,
        "Stored before": len(runs) - session.measured or None,
        "Started by": session.requested_by,
        "Approved as a whole by": session.approved_by,
    }
    return markup.card(
        markup.heading(markup.join(f"{session.job} ", markup.badge(session.state))),
        _status(session),
        verdict and verdict_parts(verdict),
        leader and markup.chips(leader.config),
        markup.tiles(figures),
        not session.ending and button("Cancel session", session.id, "cancel", "at-danger"),
    )


def _plot(session: Session) -> Figure | None:
    objective, verdict, runs = session.objective, session.verdict, _runs(session)
    if not objective.several:
        return plots.progress(runs, objective) if runs else None
    front = [point.run for point in verdict.frontier] if verdict else objective.frontier(runs)
    return plots.frontier(runs, front, objective) if front else None


def _listing(sessions: list[Session]) -> Markup:
    rows = (
        [
            button(session.id, session.id, "show", "at-link"),
            session.job,
            session.options.mode,
            markup.badge(session.state),
            session.measured,
            session.requested_by,
            markup.unbroken(clock(session.requested)),
        ]
        for session in reversed(sessions[-_MOST_LISTED:])
    )
    headings = ["Session", "Job", "Mode", "State", "Measured", "By", "Requested (UTC)"]
    return markup.heading("Latest sessions") + markup.table(headings, rows, of=len(sessions))


def build(page: Page) -> None:
    service = page.service
    form = SessionForm(page, TITLE)
    message = gr.HTML(elem_classes="at-message")
    # Empty means the latest.
    shown = hidden_text()
    view = View(page, TITLE)
    with view.body:
        details = clickable_html()
        curve = new_plot()
        listing = clickable_html()

    def draw(values: Values) -> Updates:
        if not (sessions := service.facility.sessions()):
            raise Nothing("No sessions yet", "Choose a job on the left, then press Start session.")
        session = next((item for item in sessions if item.id == values[shown]), sessions[-1])
        return {
            details: session_card(session),
            curve: plot_or_hide(_plot(session)),
            listing: _listing(sessions),
        }

    def begin(values: Values, by: Actor, _: Any) -> Updates:
        return {shown: service.start_session(form.request(values), by).id}

    def click(_: Values, by: Actor, clicked: dict[str, Any]) -> Updates:
        if clicked.get("action") == "cancel":
            service.facility.cancel(str(clicked.get("id")), by)
        return {shown: str(clicked.get("id"))}

    view.draw_with(draw, [details, curve, listing], inputs=[shown], follows=[page.revision.change])
    page.act(form.start.click, begin, message, form.fields, [shown])
    page.act([details.click, listing.click], click, message, outputs=[shown])
