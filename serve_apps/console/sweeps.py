"""Sweeps: the list of what was run and when. `sweep_page` draws one of them, or two side by side."""

from typing import Any

import gradio as gr
from markupsafe import Markup

from autotune.api.history import result_of
from autotune.core.values import format_count
from autotune.facility.audit import Actor
from autotune.reports import markup
from autotune.reports.labels import jobs_name
from autotune.store.store import Store
from autotune.store.sweep_record import Sweep
from autotune.store.sweeps import Sweeps

from . import links, sweep_page
from .page import Page, Updates, Values, View, clickable_html, new_plot, plot_or_hide
from .refusals import Nothing

TITLE = links.SWEEPS
_ON_A_PAGE = 25


def _mentions(sweep: Sweep, words: str) -> bool:
    kind = sweep.verdict.kind.replace("_", " ") if sweep.verdict else ""
    shown = [sweep.id, sweep_page.started(sweep), *sweep.jobs, sweep.objective, sweep.mode, kind]
    text = " ".join(map(str, shown)).lower()
    return all(word in text for word in words.lower().split())


def _row(sweep: Sweep, store: Store, first: Sweep | None) -> list[object]:
    if first is None:
        comparing = links.link("Compare", TITLE, sweep=sweep.id, compare=sweep_page.CHOOSE)
    else:
        comparing = links.link("Compare with this", TITLE, sweep=first.id, compare=sweep.id)
    return [
        links.link(sweep.id, TITLE, sweep=sweep.id),
        markup.unbroken(sweep_page.started(sweep)),
        jobs_name(sweep.jobs),
        sweep.objective,
        sweep_page.state_badge(sweep, store),
        sweep_page.gain(sweep),
        markup.unbroken(comparing),
    ]


def _listing(store: Store, words: str, number: str, first: Sweep | None) -> Markup:
    """One page of the sweeps that mention the words. With `first`, it offers them to compare it with."""
    sweeps = Sweeps(store).all()
    if not sweeps:
        start = links.link("Start a session", links.SESSIONS)
        advice = markup.join(start, ", or run ", markup.code("autotune sweep"), ". Imported runs are under ")
        raise Nothing("No sweeps yet", markup.join(advice, links.link("Results", links.RESULTS), "."))
    found = [sweep for sweep in sweeps if _mentions(sweep, words) and not (first and sweep.id == first.id)]
    last_page = max(0, (len(found) - 1) // _ON_A_PAGE) + 1
    page = min(max(int(number), 1), last_page) if number.isdecimal() and len(number) < 10 else 1
    shown = found[(page - 1) * _ON_A_PAGE : page * _ON_A_PAGE]

    def turn(label: str, to: int) -> Markup:
        choosing = {"sweep": first.id, "compare": sweep_page.CHOOSE} if first else {}
        return links.link(label, TITLE, None, style="at-button", page=to, **choosing)

    title = f"{format_count(len(found), 'sweep')}, newest first"
    if first:
        title = f"Choose a sweep to compare with {first.id}, of {jobs_name(first.jobs)}"
    headings = ["Sweep", "Started (UTC)", "Job", "Objective", "Verdict", "Gain", ""]
    table = markup.table(headings, (_row(sweep, store, first) for sweep in shown), scrolls=False)
    return markup.join(
        markup.heading(title),
        table if shown else markup.empty("No such sweep"),
        last_page > 1 and markup.hint(f"Page {page:,} of {last_page:,}"),
        page > 1 and turn("Newer", page - 1),
        page < last_page and turn("Older", page + 1),
    )


def build(page: Page) -> None:
    store = page.service.store
    shown = page.selection("sweep")
    other = page.selection("compare")
    number = page.selection("page")
    message = gr.HTML(elem_classes="at-message")
    view = View(page, TITLE)
    with view.body:
        words = gr.Textbox(label="Find sweeps", placeholder="a workload, an input, a date", max_lines=1)
        content = clickable_html()
        with gr.Row():
            figures = [new_plot() for _ in range(sweep_page.MOST_PLOTS)]
        runs = gr.HTML()
    page.keep_in_address(containing=words)

    def draw(values: Values) -> Updates:
        updates: Updates = {runs: "", words: gr.update(visible=False)}
        updates |= {plot: plot_or_hide(None) for plot in figures}
        sweep = Sweeps(store).get(values[shown]) if values[shown] else None
        if sweep and not any(map(page.picker.matcher(values), sweep.jobs)):
            # Another job has been chosen since.
            sweep = None
            updates |= {shown: "", other: ""}
        if sweep is None or values[other] == sweep_page.CHOOSE:
            listing = _listing(store, values[words] or "", values[number], sweep)
            return updates | {content: listing, words: gr.update(visible=True)}
        if values[other]:
            return updates | {
                content: sweep_page.side_by_side(sweep, Sweeps(store).get(values[other]), store)
            }
        result = result_of(sweep, store)
        updates |= dict(zip(figures, map(plot_or_hide, sweep_page.plots_of(result)), strict=False))
        return updates | {content: sweep_page.summary(result, store), runs: sweep_page.table_of(result)}

    def delete(_: Values, by: Actor, clicked: dict[str, Any]) -> Updates:
        removed = page.service.delete_sweep(str(clicked.get("id")), by)
        done = f"Deleted the sweep {clicked.get('id')} and its {format_count(removed, 'run')}."
        return {shown: "", message: markup.notice(done, "good")}

    view.draw_with(
        draw,
        [content, runs, shown, other, *figures],
        controls=[words],
        inputs=[shown, other, number],
        follows=[shown.change, page.milestone.change],
        of_job=True,
    )
    page.act(content.click, delete, message, outputs=[shown])
