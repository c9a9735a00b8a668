"""Times, metrics and jobs in words."""

import re
from collections import Counter
from collections.abc import Iterable

from autotune.core.job import Job
from autotune.core.units import SECONDS, unit_of_name
from autotune.core.values import format_metric, format_value

# Values that agree to seven digits or so are the same to any reader.
_MOST_EXTRA_DIGITS = 3


def clock(time: str | None) -> str:
    return time[:19].replace("T", " ") if time else ""


def metric_name(metric: str) -> str:
    """Seconds are shown in whatever unit suits them."""
    return "time" if metric == "seconds" else metric


def is_seconds(metric: str) -> bool:
    return unit_of_name(metric) == SECONDS


def figure(metric: str, value: float) -> str:
    return figures(metric, [value])[value]


def figures(metric: str, values: Iterable[float]) -> dict[float, str]:
    """The text of each value. Those that would read the same get more digits."""
    name, alike = "seconds" if is_seconds(metric) else metric, set(values)
    texts: dict[float, str] = {}
    for extra_digits in range(_MOST_EXTRA_DIGITS + 1):
        texts |= {value: format_metric(name, value, extra_digits) for value in alike}
        counts = Counter(texts.values())
        alike = {value for value in alike if counts[texts[value]] > 1}
    return texts


def file_stem(job: Job) -> str:
    """Its key tells apart jobs whose names differ only in what a file name cannot hold."""
    words = "-".join(map(format_value, [job.workload, *job.inputs.values(), job.machine]))
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', words).strip('-')[:100]}-{job.key[:6]}".lstrip("-")
