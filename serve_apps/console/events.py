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
    """The handler gets its inputs' values as one dict by component, and returns its updates likewise."""
    defaults = {
        # Plain requests, so that a slow handler holds up nobody else's.
        "queue": False,
        "trigger_mode": "always_last",
        "show_progress": "hidden",
        "api_visibility": "undocumented",
    }
    return gr.on(triggers, handler, set(inputs) or None, list(dict.fromkeys(outputs)), **(defaults | options))


def in_browser(triggers: Any, script: str, inputs: Iterable[Any] = (), outputs: Iterable[Any] = ()) -> Any:
    return gr.on(triggers, None, list(inputs), list(outputs), js=script, trigger_mode="multiple")


def show_meanwhile(triggers: Any, output: gr.HTML, text: str) -> None:
    """Until a slow handler of the event replaces it. Call this first: Gradio runs handlers in turn."""
    in_browser(triggers, f"() => {json.dumps(markup.notice(text))}", outputs=[output])


def hidden_text(value: str = "") -> gr.Textbox:
    """State that is kept in the browser. Gradio's own `visible="hidden"` is lost when a parent is shown."""
    return gr.Textbox(value, container=False, elem_classes="at-hidden")
