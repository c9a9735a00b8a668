"""What the tabs share: when they are drawn, and how they show that there is nothing, or an error."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import gradio as gr
from markupsafe import Markup
from plotly.graph_objects import Figure
from pydantic import ValidationError

from autotune.core.errors import AutotuneError
from autotune.facility.audit import Actor
from autotune.reports import markup

from ..service import Service, actor
from .events import hidden_text, in_browser, listen
from .picker import Picker
from .refusals import Nothing, problem

Values = Mapping[Any, Any]
Updates = dict[Any, Any]

# Sends what a clicked element holds in its data- attributes to the handlers of `click`.
_SEND_CLICKS = """element.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-id]");
  // The second click of a double click could land on the next move's button.
  if (!button || event.detail > 1 || (button.dataset.confirm && !confirm(button.dataset.confirm))) return;
  trigger("click", { ...button.dataset });
});"""


def plot_or_hide(figure: Figure | None) -> Any:
    return gr.update(value=figure, visible=figure is not None)


def new_plot(*, wide: bool = False) -> gr.Plot:
    return gr.Plot(show_label=False, min_width=400, elem_classes=["at-wide"] * wide)


def keep_or_first(value: Any, choices: Sequence[str], but: str | None = None) -> tuple[Any, dict[str, Any]]:
    """A drop-down's value and its update. A valid value is not sent back: by then it may be old."""
    if value in choices:
        return value, gr.update(choices=list(choices))
    first = next((choice for choice in choices if choice != but), but)
    return first, gr.update(choices=list(choices), value=first)


def clickable_html() -> gr.HTML:
    return gr.HTML(js_on_load=_SEND_CLICKS)


def button(label: str, item: str, action: str = "", style: str = "", confirm: str = "") -> Markup:
    """For `clickable_html`. `confirm` is a question to ask first."""
    template = Markup(
        '<button class="at-button {}" data-id="{}" data-action="{}" data-confirm="{}">{}</button>'
    )
    return template.format(style, item, action, confirm, label)


@dataclass(frozen=True)
class Kept:
    """A component whose value stands in the address of its view."""

    tab: str
    key: str
    box: Any
    # A selection, such as a session, is empty unless the address has it. A control keeps its value.
    is_selection: bool


class Page:
    def __init__(self, service: Service, picker: Picker, name: gr.Textbox) -> None:
        self.service = service
        self.picker = picker
        self.name = name
        self.open_tab = hidden_text()
        # Changes whenever the audit log does.
        self.revision = hidden_text()
        # Changes when a sweep or an import begins or ends. Redrawing at each run would disturb the timings.
        self.milestone = hidden_text()
        # The query of the last link that was followed, as JSON.
        self.linked = hidden_text("{}")
        self.titles: list[str] = []
        self.kept: list[Kept] = []

    def selection(self, key: str) -> gr.Textbox:
        """Makes a hidden text that links set, for the view that is being built."""
        box = hidden_text()
        self.kept.append(Kept(self.titles[-1], key, box, is_selection=True))
        return box

    def keep_in_address(self, **controls: Any) -> None:
        """For the view that is being built."""
        self.kept += [Kept(self.titles[-1], key, box, is_selection=False) for key, box in controls.items()]

    def actor(self, values: Values, request: gr.Request) -> Actor:
        token_name = request.request.user if request.request else None
        return actor(
            token_name, None if token_name else str(values[self.name] or "").strip() or None, "console"
        )

    @contextmanager
    def tab(self, title: str) -> Iterator[None]:
        self.titles.append(title)
        with gr.Tab(title, id=title, render_children=True):
            yield

    def fill(
        self,
        triggers: Any,
        make: Callable[[Values], Markup],
        output: gr.HTML,
        inputs: Iterable[Any],
    ) -> None:
        """Shows what `make` gives for the chosen job, or its refusal."""

        def handle(values: Values) -> Markup:
            try:
                return make(values)
            except (AutotuneError, ValidationError) as error:
                return problem(error)

        listen(triggers, handle, [*self.picker.fields, *inputs], [output])

    def act(
        self,
        triggers: Any,
        action: Callable[..., Updates],
        message: gr.HTML,
        inputs: Iterable[Any] = (),
        outputs: Iterable[Any] = (),
    ) -> Any:
        """Calls `action(values, actor, clicked)`, and shows a refusal in `message`."""

        in_browser(self.open_tab.change, "() => ''", outputs=[message])

        def handle(values: Values, request: gr.Request, event: gr.EventData) -> Updates:
            clicked = event._data if isinstance(event._data, dict) else {}
            try:
                updates = action(values, self.actor(values, request), clicked)
            except (AutotuneError, ValidationError) as error:
                updates = {message: problem(error)}
            return {message: "", self.revision: str(time.time()), **updates}

        return listen(
            triggers, handle, [self.name, *inputs], [message, self.revision, *outputs], trigger_mode="once"
        )


class View:
    """A part of a tab, which gives way to a message when it cannot be drawn."""

    def __init__(self, page: Page, title: str) -> None:
        self._page = page
        self._title = title
        # Changes whenever it is to be drawn.
        self._request = hidden_text()
        self.message = gr.HTML(elem_classes="at-message")
        self.body = gr.Column(visible=False)

    def draw_with(
        self,
        draw: Callable[[Values], Updates],
        outputs: Iterable[Any],
        *,
        controls: Sequence[Any] = (),
        inputs: Iterable[Any] = (),
        follows: Sequence[Any] = (),
        of_job: bool = False,
    ) -> None:
        """Draws when the tab is opened and, while it is open, when the job, `controls` or `follows` change.

        All of those go through one listener, so a slow answer to an earlier state cannot come last.
        """
        page = self._page
        picker = self._page.picker

        def handle(values: Values) -> Updates:
            try:
                return {**draw(values), self.message: "", self.body: gr.update(visible=True)}
            except Nothing as nothing:
                message = markup.empty(*nothing.args)
            except (AutotuneError, ValidationError) as error:
                message = problem(error)
            return {self.message: message, self.body: gr.update(visible=False)}

        # A text field's `input` can come before its value. Others' `change` would also follow each draw.
        edits = (box.change if isinstance(box, gr.Textbox | gr.Number) else box.input for box in controls)
        triggers = [page.open_tab.change, page.linked.change, *follows, *edits]
        is_due = f"tab === {self._title!r}" + " && (workload ?? '') === settled" * of_job
        in_browser(
            [*triggers, *(picker.changes if of_job else ())],
            f"(tab, workload, settled, last) => {is_due} ? String(Math.random()) : last",
            [page.open_tab, picker.workload, picker.settled, self._request],
            [self._request],
        )
        if of_job:
            # Or the tab would open on the last job's results, and on a button that deletes that job's runs.
            hide = (
                f"(tab) => ({{__type__: 'update', ...(tab === {self._title!r} ? {{}} : {{visible: false}})}})"
            )
            in_browser(picker.changes, hide, [page.open_tab], [self.body])
        inputs = [*controls, *inputs, *(picker.fields if of_job else ())]
        listen(
            self._request.change,
            handle,
            [self._request, *inputs],
            [self.message, self.body, *controls, *outputs],
        )
