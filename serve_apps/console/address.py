"""Keeps what the page shows in its address, and shows what an address names."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import gradio as gr

from autotune.core.errors import AutotuneError
from autotune.core.job import Job
from autotune.store.sweeps import Sweeps

from . import links
from .events import in_browser, listen
from .page import Page, Updates

# A control is in the address once a person has set it, so that a plain link stays short.
_WRITE = """(tab, workload, inputs, machine, settled, ...values) => {
  if (!tab || workload !== settled) return;
  const address = new URL(location);
  const query = address.searchParams;
  for (const key of [...query.keys()]) if (!key.startsWith("__")) query.delete(key);
  for (const [key, value] of Object.entries({ tab, workload, inputs, machine })) query.set(key, value ?? "");
  KEPT.forEach(([view, key, isSelection], index) => {
    const value = values[index] ?? "";
    const isSet = isSelection ? value !== "" : window.atChosen.has(`${view} ${key}`);
    if (view === tab && isSet) query.set(key, Array.isArray(value) ? JSON.stringify(value) : value);
  });
  history.replaceState(null, "", address);
  document.title = `${tab}: ${workload} - autotune`;
}"""
_AFTER_A_LINK = """(linked, ...values) => {
  const query = JSON.parse(linked);
  for (const key of Object.keys(query)) window.atChosen.add(`${query.tab} ${key}`);
  (WRITE)(...values);
}"""
_AFTER_AN_EDIT = """(...values) => {
  window.atChosen.add(CONTROL);
  (WRITE)(...values);
}"""


def _control_value(box: Any, text: str) -> Any:
    if isinstance(box, gr.Checkbox):
        return text == "true"
    if isinstance(box, gr.Dropdown) and box.multiselect:
        with suppress(ValueError, TypeError):
            return list(map(str, json.loads(text)))
        return []
    return text


class Address:
    """Ties the page to its address. Make it last, when every view has said what it keeps there."""

    def __init__(self, page: Page, blocks: gr.Blocks, tabs: gr.Tabs, bar: gr.HTML) -> None:
        self._page = page
        self._tabs = tabs
        picker = page.picker
        boxes = [kept.box for kept in page.kept]
        self.outputs = [*picker.outputs, tabs, page.open_tab, page.linked, *boxes]
        listen(blocks.load, self._arrive, outputs=self.outputs)
        listen(bar.submit, self._follow, outputs=self.outputs)

        keys = json.dumps([[kept.tab, kept.key, kept.is_selection] for kept in page.kept])
        write = _WRITE.replace("KEPT", keys)
        read: list[Any] = [page.open_tab, *picker.fields, picker.settled, *boxes]
        in_browser([box.change for box in read], write, read)
        in_browser(page.linked.change, _AFTER_A_LINK.replace("WRITE", write), [page.linked, *read])
        for kept in page.kept:
            if not kept.is_selection:
                script = _AFTER_AN_EDIT.replace("CONTROL", json.dumps(f"{kept.tab} {kept.key}"))
                # A text field has no `input` event for what is pasted into it.
                edited = kept.box.change if isinstance(kept.box, gr.Textbox) else kept.box.input
                in_browser(edited, script.replace("WRITE", write), read)

    def _arrive(self, request: gr.Request) -> Updates:
        query = dict(request.query_params)
        updates = self.go_to(query)
        if self._page.picker.settled not in updates:
            updates |= self._page.picker.choose(None, query.get("inputs"), query.get("machine"))
        return updates

    def _follow(self, event: gr.EventData) -> Updates:
        return self.go_to(dict(parse_qsl(str(event.query).removeprefix("?"), keep_blank_values=True)))

    def go_to(self, query: Mapping[str, str]) -> Updates:
        """Gives the updates that show an address. The chosen job stays unless the address names one."""
        page = self._page
        tab = self._tab_of(query)
        updates: Updates = {
            self._tabs: gr.Tabs(selected=tab),
            page.open_tab: tab,
            page.linked: json.dumps({**query, "tab": tab}),
        }
        for kept in page.kept:
            if kept.tab == tab and kept.is_selection:
                updates[kept.box] = query.get(kept.key, "")
            elif kept.tab == tab and kept.key in query:
                updates[kept.box] = _control_value(kept.box, query[kept.key])
        job = self._job_named_by_id(query, tab)
        if job is not None:
            updates |= page.picker.show(job)
        elif query.get("workload"):
            updates |= page.picker.choose(
                query["workload"], query.get("inputs"), query.get("machine") or None
            )
        return updates

    def _tab_of(self, query: Mapping[str, str]) -> str:
        titles = {title.lower(): title for title in self._page.titles}
        if query.get("tab", "").lower() in titles:
            return titles[query["tab"].lower()]
        if "session" in query:
            return links.SESSIONS
        return links.PLAYGROUND if "workload" in query and "sweep" not in query else links.SWEEPS

    def _job_named_by_id(self, query: Mapping[str, str], tab: str) -> Job | None:
        """The job of the sweep or session in the address. Over many inputs, the one named, or the first."""
        service = self._page.service
        jobs: list[Job] = []
        # The view says that there is no such id.
        with suppress(AutotuneError):
            if tab == links.SWEEPS and query.get("sweep"):
                jobs = Sweeps(service.store).get(query["sweep"]).jobs
            elif tab == links.SESSIONS and query.get("session"):
                jobs = service.facility.session(query["session"]).jobs
        named = [job for job in jobs if links.pairs_text(job.inputs) == query.get("inputs")]
        return next(iter(named or jobs), None)
