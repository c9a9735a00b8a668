"""How the console calls the server."""

import json
from collections.abc import Callable, Iterable
from typing import Any

import gradio as gr

from autotune.reports import markup


def listen(
    triggers: Any,
    handler: Callable[..., Any],
    inputs: Iterable[Any] = (),
    outputs: Iterable[Any] = (),
    **options: Any,
) -> Any:
    """Calls a handler on the server. It gets the inputs' values, and returns its updates, by component."""
    defaults = {
        # Plain requests, so that a slow handler holds up nobody else's.
        "queue": False,
        "trigger_mode": "always_last",
        "show_progress": "hidden",
        # Even hidden, progress is sent to every output so far on each request, which slows the page down.
        "show_progress_on": [],
        "api_visibility": "undocumented",
    }
    return gr.on(triggers, handler, set(inputs) or None, list(dict.fromkeys(outputs)), **(defaults | options))


def in_browser(triggers: Any, script: str, inputs: Iterable[Any] = (), outputs: Iterable[Any] = ()) -> Any:
    return gr.on(triggers, None, list(inputs), list(outputs), js=script, trigger_mode="multiple")


def show_meanwhile(triggers: Any, output: gr.HTML, text: str) -> None:
    """Shows a text until a slow handler replaces it. Call this first, since Gradio runs handlers in turn."""
    in_browser(triggers, f"() => {json.dumps(markup.notice(text))}", outputs=[output])


def hidden_text(value: str = "") -> gr.Textbox:
    """State that is kept in the browser. Gradio's own `visible="hidden"` is lost when a parent is shown."""
    return gr.Textbox(value, container=False, elem_classes="at-hidden")
