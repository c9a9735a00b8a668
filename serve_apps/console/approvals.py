"""Approvals: the moves that wait for a person, with their evidence."""

from typing import Any

import gradio as gr
from markupsafe import Markup

from autotune.core.values import format_config
from autotune.facility.audit import Actor
from autotune.facility.policy import ApprovalPolicy, Level
from autotune.facility.state import Approval, Session
from autotune.reports import markup
from autotune.reports.labels import clock, jobs_name

from . import links
from .estimates import estimate_tiles
from .page import Page, Updates, Values, View, button, clickable_html

TITLE = links.APPROVALS
_MOST_LISTED = 30


def _card(approval: Approval, asking: Session) -> Markup:
    evidence = approval.evidence
    session = links.link(approval.session, links.SESSIONS, session=approval.session)
    figures = {
        "Confidence": f"{evidence['confidence']:.0%}",
        **estimate_tiles(evidence["expected"], evidence["failure_risk"]),
        "Session": markup.join(session, f" by {asking.requested_by}"),
        "Expires (UTC)": clock(approval.expires),
    }
    return markup.card(
        markup.heading(markup.join(f"{jobs_name(asking.jobs)} ", markup.badge(approval.level))),
        markup.chips(approval.config),
        markup.tiles(figures),
        markup.bullets([f"it waits because {approval.reason}", *evidence["reasons"]]),
        button("Approve", approval.id, "approve", "at-primary"),
        button("Approve whole session", approval.id, "approve-session"),
        button("Reject", approval.id, "reject", "at-danger"),
    )


def _policy(policy: ApprovalPolicy) -> str:
    return (
        f"A move runs unasked from {policy.auto:.0%} confidence. "
        f"It needs confirming from {policy.confirm:.0%}, "
        "and is escalated below that or when the job is unfamiliar."
    )


def _history(decided: list[Approval]) -> Markup:
    rows = [
        [
            markup.unbroken(clock(a.decided or a.expires)),
            a.job,
            markup.chips(a.config),
            markup.badge(a.state),
            a.decided_by,
            a.note,
        ]
        for a in reversed(decided[-_MOST_LISTED:])
    ]
    headings = ["Time (UTC)", "Job", "Move", "Outcome", "By", "Note"]
    return markup.join(
        rows and markup.heading("Latest decisions") + markup.table(headings, rows, of=len(decided)),
        len(decided) > _MOST_LISTED and links.link("The audit log has the older ones", links.AUDIT),
    )


def build(page: Page) -> None:
    facility = page.service.facility
    message = gr.HTML(elem_classes="at-message")
    view = View(page, TITLE)
    with view.body:
        queue = clickable_html()
        note = gr.Textbox(label="Note for the audit log (optional)", max_lines=1, visible=False)
        history = gr.HTML()

    def draw(_: Values) -> Updates:
        approvals = facility.approvals()
        pending = sorted(
            (a for a in approvals if a.state == "pending"), key=lambda a: a.level != Level.ESCALATE
        )
        cards = (_card(approval, facility.session(approval.session)) for approval in pending)
        return {
            queue: markup.join(*cards)
            or markup.empty("No move is waiting", _policy(page.service.settings.policy)),
            note: gr.update(visible=bool(pending)),
            history: _history([approval for approval in approvals if approval.state != "pending"]),
        }

    def decide(values: Values, by: Actor, clicked: dict[str, Any]) -> Updates:
        action = clicked.get("action")
        approval = facility.decide(
            str(clicked.get("id")),
            action in ("approve", "approve-session"),
            by,
            whole_session=action == "approve-session",
            note=values[note] or "",
        )
        return {
            message: markup.notice(f"You {approval.state} {format_config(approval.config)}.", "good"),
            note: "",
        }

    view.draw_with(draw, [queue, note, history], follows=[page.revision.change])
    page.act(queue.click, decide, message, [note], [note])
