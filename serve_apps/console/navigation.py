"""The two rows at the top: what the user is doing, and the views that have something for that."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import gradio as gr
from pydantic import ValidationError

from autotune.core.errors import AutotuneError
from autotune.jobs.jobs import OpenJob
from autotune.reports.machines import other_machines
from autotune.reports.tradeoff import TradeOff

from . import links
from .events import hidden_text, in_browser, listen
from .page import Page, Values

GROUPS = {
    "Sweeps": [links.SWEEPS],
    "Results": [links.RESULTS, links.SERVING, links.DISPATCH, links.COMPARE],
    "Run": [links.SESSIONS, links.APPROVALS, links.FLEET],
    "Predict": [links.PLAYGROUND, links.EXPLORER, links.EVALUATION],
    "Server": [links.AUDIT, links.MACHINE],
}
_STATE = f"""(open, offered, waiting) => JSON.stringify({{
  open,
  waiting: Number(waiting),
  groups: {json.dumps(GROUPS)},
  offered: JSON.parse(offered),
}})"""


def _has_trade_off(job: OpenJob) -> bool:
    runs = job.runs()
    trade_off = TradeOff.suggested(runs, job.objective)
    if trade_off is None:
        return False
    return job.objective.several or not trade_off.is_incidental or any(run.power_trace for run in runs)


def _offered(job: OpenJob | None) -> str:
    """Whether the job has something for each of the views that not every job has, as JSON."""
    if job is None:
        return json.dumps(dict.fromkeys([links.SERVING, links.DISPATCH, links.COMPARE], False))
    here = [count for count in job.store.jobs(job.job.workload) if count.job.machine == job.job.machine]
    has_runs = any(count.job == job.job for count in here)
    offered = {
        links.SERVING: has_runs and _has_trade_off(job),
        links.DISPATCH: len(here) > 1,
        links.COMPARE: has_runs and bool(other_machines(job)),
    }
    return json.dumps(offered)


class Navigation:
    """`bar` fires `submit`, with a `query`, when a link is clicked or the browser goes back."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self.bar = gr.HTML(
            "",
            html_template='<nav class="at-nav" aria-label="Views"></nav>',
            js_on_load=Path(__file__).with_name("navigation.js").read_text(),
        )
        # How many moves wait for a person.
        self.waiting = hidden_text("0")
        offered = hidden_text(_offered(None))
        shown = [page.open_tab, offered, self.waiting]
        in_browser([box.change for box in shown], _STATE, shown, [self.bar])
        listen([page.milestone.change, *page.picker.changes], self._look, page.picker.fields, [offered])

    def _look(self, values: Values) -> Any:
        # The open view says what is wrong with a job.
        with suppress(AutotuneError, ValidationError):
            return _offered(self._page.picker.open(values))
        return _offered(None)
