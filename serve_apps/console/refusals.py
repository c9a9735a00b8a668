"""Refusals in the words of the screen, which has fields where the command line has options."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from markupsafe import Markup
from pydantic import ValidationError

from autotune.core.errors import AutotuneError
from autotune.jobs.jobs import OpenJob
from autotune.reports import markup
from autotune.stats.verdict import Verdict

from . import links

# Each field's label, by its name in a request. That is also its option's name on the command line.
LABELS = {
    "workload": "Workload",
    "input": "Inputs",
    "inputs": "Many inputs",
    "machine": "Machine",
    "question": "Question",
    "budget": "Most configurations",
    "time": "Time limit",
    "minimize": "Minimise",
    "maximize": "Maximise",
    "limit": "Limits",
    "limits": "Limits",
    "fresh": "Leave them out",
    "resume": "Count them as measured",
    "one_config": "One setting for all",
    "worst_case": "One setting, judged by its worst input",
}
_COMPLAINTS = {
    "string_too_short": "is empty",
    "string_too_long": "may have at most {max_length:,} characters",
    "too_long": "may have at most {max_length:,} entries",
    "greater_than_equal": "must be at least {ge:,}",
    "less_than_equal": "must be at most {le:,}",
    "int_type": "must be a whole number",
}
_MOST_OFFERED = 12


class Nothing(Exception):
    """A tab has nothing to show. The arguments are those of `markup.empty`."""


def reworded(text: str, labels: Mapping[str, str] = LABELS) -> str:
    def field(option: re.Match[str]) -> str:
        label = labels.get(option[1].replace("-", "_"))
        return f"“{label}”" if label else option[0]

    return re.sub(r"(?<![\w'\"=-])--([a-z][a-z-]*)", field, text)


def reworded_verdict(verdict: Verdict) -> Verdict:
    """Its warnings name the form's fields, where the form has one for an option."""
    return replace(verdict, doubts=[replace(doubt, text=reworded(doubt.text)) for doubt in verdict.doubts])


def _complaint(error: Any) -> str:
    name = str(error["loc"][0]) if error["loc"] else "The request"
    if name == "inputs" and "rows" not in error["loc"]:
        name = "input"
    words = _COMPLAINTS.get(error["type"], "cannot have this value").format(**error.get("ctx", {}))
    return f"“{LABELS.get(name, name)}” {words}."


def problem(error: AutotuneError | ValidationError) -> Markup:
    text = _complaint(error.errors()[0]) if isinstance(error, ValidationError) else reworded(str(error))
    return markup.notice(text, "bad")


def no_runs(job: OpenJob, tab: str) -> Nothing:
    """Says why, and leads to the jobs that do have runs."""
    recorded = [count.job for count in job.store.jobs(job.job.workload)]
    if job.job in recorded:
        advice = "Its spec, sources or tools have changed since. Start a session to measure it again."
        return Nothing(f"The runs of {job.job} are stale", advice)
    title = f"Nothing is recorded for {job.job}"
    if others := [other for other in recorded if other.inputs == job.job.inputs]:
        lead = "It ran on another machine: "
        names = [other.machine for other in others]
    elif others := sorted(recorded, key=lambda other: other.machine != job.job.machine):
        lead = "It ran with other inputs: "
        names = list(map(str, others[:_MOST_OFFERED]))
    else:
        start = links.link("Start a session", links.SESSIONS)
        return Nothing(
            title, markup.join(start, " for it, or ", links.link("import a file", links.RESULTS), ".")
        )
    offered = (
        links.link(name, tab, other) for other, name in zip(others[:_MOST_OFFERED], names, strict=False)
    )
    rest = len(others) - _MOST_OFFERED
    return Nothing(title, markup.join(lead, Markup(", ").join(offered), rest > 0 and f", and {rest:,} more"))
