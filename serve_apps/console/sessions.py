"""Sessions: start one for the chosen job, watch it, cancel it."""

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
from autotune.reports.labels import clock, figure, jobs_name, metric_name

from . import links
from .page import Page, Updates, Values, View, button, clickable_html, new_plot, plot_or_hide
from .refusals import Nothing, reworded, reworded_verdict
from .session_form import SessionForm

TITLE = links.SESSIONS
_MOST_LISTED = 50


def _comparable_runs(session: Session) -> list[Run]:
    """Empty for a session over many inputs, since their runs cannot be ranked together."""
    runs = [] if session.options.rows else list(session.runs)
    return [Run(session.job, run["config"], Status(run["status"]), run["metrics"]) for run in runs]


def _status(session: Session) -> Markup:
    if session.error:
        return markup.notice(reworded(session.error), "bad")
    approval = session.open_approval
    if approval:
        waiting = links.link("Waiting for approval", links.APPROVALS)
        return markup.notice(markup.join(waiting, f": {format_config(approval.config)}"), "warn")
    texts = {
        "expired": "Nobody decided its last move in time. Its runs are kept.",
        "cancelled": f"Cancelled by {session.cancelled_by}. Its runs are kept.",
    }
    idle = "This session measured no new configuration."
    if session.runs:
        idle += " It counted those that were stored before."
    return markup.join(
        session.state in texts and markup.notice(texts[session.state]),
        session.ending and not session.measured and markup.notice(idle, "warn"),
    )


def session_card(session: Session) -> Markup:
    objective = session.objective
    verdict = None if session.error else session.verdict
    leader = None if verdict else next(iter(objective.ranked(_comparable_runs(session))), None)
    best_so_far = leader and figure(objective.metric, leader.metrics[objective.metric])
    figures = {
        f"Best {metric_name(objective.metric)} so far": best_so_far
        and markup.remarked(best_so_far, "not confirmed"),
        "Measured": f"{session.measured} of at most {session.budget}" if session.budget else session.measured,
        "Stored before": len(session.runs) - session.measured or None,
        "Started by": session.requested_by,
        "Approved as a whole by": session.approved_by,
    }
    sweep = (session.result or {}).get("sweep") if session.runs else None
    return markup.card(
        markup.heading(markup.join(f"{jobs_name(session.jobs)} ", markup.badge(session.state))),
        markup.hint(f"Session {session.id}, for the {objective}."),
        _status(session),
        *(markup.hint(f"Note: {reworded(note)}.") for note in session.notes),
        verdict and verdict_parts(reworded_verdict(verdict)),
        leader and markup.chips(leader.config),
        markup.tiles(figures),
        not session.ending and button("Cancel session", session.id, "cancel", "at-danger"),
        sweep and links.link("Its sweep", links.SWEEPS, style="at-button", sweep=sweep),
        links.link("Its audit entries", links.AUDIT, style="at-button", containing=session.id),
    )


def _plot(session: Session) -> Figure | None:
    objective = session.objective
    runs = _comparable_runs(session)
    if not any(map(objective.measured, runs)):
        return None
    if not objective.several:
        return plots.progress(runs, objective)
    verdict = session.verdict
    front = [point.run for point in verdict.frontier] if verdict else objective.frontier(runs)
    return plots.frontier(runs, front, objective) if front else None


def _listing(title: str, sessions: list[Session]) -> Markup:
    if not sessions:
        return Markup("")
    rows = (
        [
            links.link(session.id, TITLE, session=session.id),
            jobs_name(session.jobs),
            session.options.mode,
            markup.badge(session.state),
            session.measured,
            session.requested_by,
            markup.unbroken(clock(session.requested)),
        ]
        for session in reversed(sessions[-_MOST_LISTED:])
    )
    headings = ["Session", "Job", "Mode", "State", "Measured", "By", "Requested (UTC)"]
    older = links.link("The audit log has the older ones", links.AUDIT, containing="session_requested")
    return markup.join(
        markup.heading(title),
        markup.table(headings, rows, of=len(sessions)),
        len(sessions) > _MOST_LISTED and older,
    )


def build(page: Page) -> None:
    service = page.service
    form = SessionForm(page, TITLE)
    message = gr.HTML(elem_classes="at-message")
    # Empty means the job's latest.
    shown = page.selection("session")
    view = View(page, TITLE)
    with view.body:
        details = clickable_html()
        curve = new_plot()
        listing = gr.HTML()

    def draw(values: Values) -> Updates:
        linked = service.facility.session(values[shown]) if values[shown] else None
        sessions = service.facility.sessions()
        if not sessions:
            raise Nothing("No sessions yet", "Choose a job, then press Start session.")
        is_chosen = page.picker.matcher(values)
        own = [session for session in sessions if any(map(is_chosen, session.jobs))]
        own_ids = {session.id for session in own}
        others = [session for session in sessions if session.id not in own_ids]
        updates: Updates = {listing: _listing("This job's sessions", own) + _listing("Other jobs'", others)}
        if linked and linked.id not in own_ids:
            # Another job has been chosen since.
            linked = None
            updates[shown] = ""
        session = linked or (own[-1] if own else None)
        if session is None:
            return updates | {details: markup.empty("This job has no session yet"), curve: plot_or_hide(None)}
        return updates | {details: session_card(session), curve: plot_or_hide(_plot(session))}

    def begin(values: Values, by: Actor, _: Any) -> Updates:
        session = service.start_session(form.request(values), by)
        is_chosen = any(map(page.picker.matcher(values), session.jobs))
        return {shown: session.id, **({} if is_chosen else page.picker.show(session.job))}

    def cancel(_: Values, by: Actor, clicked: dict[str, Any]) -> Updates:
        service.facility.cancel(str(clicked.get("id")), by)
        return {}

    view.draw_with(
        draw, [details, curve, listing, shown], inputs=[shown], follows=[page.revision.change], of_job=True
    )
    page.act(form.start.click, begin, message, form.fields, [shown, *page.picker.outputs])
    page.act(details.click, cancel, message)
