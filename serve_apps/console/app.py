"""Puts the console together, and mounts it at /ui."""

from pathlib import Path
from typing import Any

import gradio as gr
from fastapi import FastAPI, Request
from markupsafe import Markup
from starlette.responses import RedirectResponse, Response

from autotune.facility.audit import Actor
from autotune.models.history import stamp
from autotune.reports import markup
from autotune.session.request import DEMO
from autotune.store.sweeps import Sweeps

from ..schemas import SessionBody
from ..service import Service
from . import (
    approvals,
    audit,
    compare,
    dispatch,
    evaluation,
    explorer,
    fleet,
    machine,
    playground,
    results,
    serving,
    sessions,
    sweeps,
)
from .address import Address
from .events import in_browser, listen
from .navigation import Navigation
from .page import Page, Updates, Values
from .picker import Picker

_VIEWS = [sweeps, results, serving, dispatch, compare, sessions, approvals, fleet]
_VIEWS += [playground, explorer, evaluation, audit, machine]
_POLL_SECONDS = 1.0
# On a narrow screen the sidebar would cover what a link leads to.
_UNCOVER = "() => ({ __type__: 'update', open: innerWidth > 768 })"
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32">'
    '<rect width="32" height="32" rx="7" fill="#4f63d2"/>'
    '<path d="M7 11h18M7 21h18" stroke="#fff" stroke-width="2" stroke-linecap="round"/>'
    '<circle cx="20" cy="11" r="3.5" fill="#fff"/><circle cx="12" cy="21" r="3.5" fill="#fff"/></svg>'
)
_BRAND = Markup(f'<div class="at-brand">{_ICON}<h1>autotune</h1></div>')
_WELCOME = markup.heading("Welcome. Nothing is recorded yet.") + markup.hint(
    "The demo tunes a small built-in job on this server in about a minute, and shows its result."
)


def _theme() -> gr.themes.Base:
    # Served from here, not from a CDN. Of Gradio's copies, only these two weights have every letter.
    text, code = (
        gr.themes.LocalFont(name, weights=(400, 700)) for name in ("Source Sans Pro", "IBM Plex Mono")
    )
    fonts: dict[str, Any] = {"font": (text, "system-ui", "sans-serif"), "font_mono": (code, "monospace")}
    return gr.themes.Default(primary_hue="indigo", neutral_hue="slate", **fonts).set(
        button_primary_background_fill="#4f63d2",
        button_primary_border_color="#4f63d2",
        button_large_text_size="*text_md",
        color_accent="#4f63d2",
    )


def _build(service: Service) -> gr.Blocks:
    with gr.Blocks(title="autotune", analytics_enabled=False, fill_width=True) as blocks:
        with gr.Sidebar(width=270) as sidebar:
            gr.HTML(_BRAND)
            picker = Picker(service)
            name = gr.Textbox(label="Your name", info="For the audit log", max_lines=1, elem_id="at-name")
        page = Page(service, picker, name)
        navigation = Navigation(page)
        with gr.Row(visible=False, elem_classes="at-welcome") as welcome:
            gr.HTML(_WELCOME)
            demo = gr.Button("Run the demo sweep", variant="primary", scale=0, min_width=230)
        message = gr.HTML(elem_classes="at-message")
        with gr.Tabs(elem_id="at-panels") as tabs:
            for view in _VIEWS:
                with page.tab(view.TITLE):
                    view.build(page)
        address = Address(page, blocks, tabs, navigation.bar)
        in_browser(blocks.load, _UNCOVER, outputs=[sidebar])
        _start_demo_on_click(page, demo, message, address)
        _keep_name(blocks, name)
        _keep_current(page, blocks, navigation, welcome)
    return blocks


def _start_demo_on_click(page: Page, demo: gr.Button, message: gr.HTML, address: Address) -> None:
    def start(_: Values, by: Actor, __: Any) -> Updates:
        asked = SessionBody(
            workload=str(DEMO.target), inputs=dict(DEMO.inputs), budget=DEMO.budget, approved=True
        )
        return address.go_to({"session": page.service.start_session(asked, by).id})

    page.act(demo.click, start, message, outputs=address.outputs)


def _keep_name(blocks: gr.Blocks, name: gr.Textbox) -> None:
    """It is the token's name, or else what was last typed in this browser."""

    def signed_in(request: gr.Request) -> Any:
        token_name = request.request and request.request.user
        if not token_name:
            return gr.skip()
        return gr.update(value=token_name, label="Signed in as", info="", interactive=False)

    listen(blocks.load, signed_in, outputs=[name])
    in_browser(blocks.load, "(name) => name || localStorage.autotuneName || ''", [name], [name])
    in_browser(name.change, "(name) => { localStorage.autotuneName = name }", [name])


def _keep_current(page: Page, blocks: gr.Blocks, navigation: Navigation, welcome: gr.Row) -> None:
    facility = page.service.facility
    store = page.service.store
    picker = page.picker

    def poll(values: Values) -> Any:
        revision = str(facility.revision)
        milestone = f"{store.last_change()} {Sweeps(store).last_change()} {stamp(store.home / 'plugins')}"
        if (revision, milestone) == (values[page.revision], values[page.milestone]):
            return gr.skip()
        return {
            page.revision: revision,
            page.milestone: milestone,
            navigation.waiting: str(len(facility.approvals("pending"))),
            welcome: gr.update(visible=not (store.last_change() or facility.open_sessions())),
        }

    listen(
        [blocks.load, gr.Timer(_POLL_SECONDS).tick],
        poll,
        [page.revision, page.milestone],
        [page.revision, page.milestone, navigation.waiting, welcome],
        trigger_mode="once",
    )
    # Also after `settled`, so that the last answer is never about the workload before.
    listen([page.milestone.change, picker.settled.change], picker.refresh, [picker.settled], picker.fields)


def mount_console(app: FastAPI, service: Service) -> FastAPI:
    @app.get("/", include_in_schema=False)
    @app.get("/ui", include_in_schema=False)
    async def lead_to_console(request: Request) -> Response:
        return RedirectResponse(f"/ui/?{request.url.query}".removesuffix("?"))

    @app.get("/favicon.ico", include_in_schema=False)
    async def icon() -> Response:
        return Response(_ICON, media_type="image/svg+xml")

    # Gradio's page always asks for it.
    @app.get("/manifest.json", include_in_schema=False)
    async def manifest() -> dict[str, str]:
        return {"name": "autotune", "start_url": "/ui/"}

    blocks = _build(service)
    scripts = (markup.SCRIPT, Path(__file__).with_name("page.js"))
    # No event uses Gradio's queue, whose thousand polls a second would disturb timed runs.
    blocks._queue.sleep_when_free = blocks._queue.progress_update_sleep_when_free = 60
    return gr.mount_gradio_app(
        app,
        blocks,
        path="/ui",
        theme=_theme(),
        css_paths=[markup.STYLE_SHEET, Path(__file__).with_name("console.css")],
        head="".join(f"<script>{file.read_text()}</script>" for file in scripts),
        footer_links=[],
        **dict.fromkeys(("ssr_mode", "run_history", "enable_monitoring", "mcp_server", "pwa"), False),
    )
