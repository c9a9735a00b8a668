"""Addresses within the console. A click on one changes the page without loading it again."""

import shlex
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup

from autotune.core.job import Job
from autotune.core.values import format_value

# Each view's name, which is also the `tab` of its address.
SWEEPS = "Sweeps"
RESULTS = "Results"
SERVING = "Serving"
DISPATCH = "Dispatch"
COMPARE = "Compare"
SESSIONS = "Sessions"
APPROVALS = "Approvals"
FLEET = "Fleet"
PLAYGROUND = "Playground"
EXPLORER = "Model explorer"
EVALUATION = "Evaluation"
AUDIT = "Audit"
MACHINE = "Machine"


def pairs_text(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={shlex.quote(format_value(value))}" for name, value in values.items())


def link(
    label: object, tab: str, job: Job | None = None, *, style: str = "at-link", **more: object
) -> Markup:
    """A link to a view. With no job, the chosen one stays."""
    query: dict[str, object] = {"tab": tab}
    if job is not None:
        query |= {"workload": job.workload, "inputs": pairs_text(job.inputs), "machine": job.machine}
    query |= {key: value for key, value in more.items() if value not in (None, "")}
    return Markup('<a class="{}" href="?{}">{}</a>').format(style, urlencode(query), label)
