"""Times, metrics and jobs in words."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from autotune.core.job import Job
from autotune.core.units import SECONDS, unit_named, unit_of_name
from autotune.core.values import format_metric, format_value

# Values that agree to seven digits or so are the same to any reader.
_MOST_EXTRA_DIGITS = 3
_SYMBOLS = ["ms", "us", "ns", "J", "mJ", "kJ", "Wh", "kWh", "W", "kW", "J/token", "tokens/s", "requests/s"]
_SYMBOLS += ["B", "kB", "MB", "GB", "KiB", "MiB", "GiB", "MB/s", "GB/s", "GFLOP/s", "TFLOP/s"]


def clock(time: str | None) -> str:
    return time[:19].replace("T", " ") if time else ""


def jobs_name(jobs: Sequence[Job]) -> str:
    """Names the jobs of a sweep, which differ only in their inputs."""
    first = jobs[0]
    return str(first) if len(jobs) == 1 else f"{first.workload} ({len(jobs):,} inputs) on {first.machine}"


def metric_name(metric: str) -> str:
    """Seconds are shown in whatever unit suits them."""
    return "time" if metric == "seconds" else metric


def is_seconds(metric: str) -> bool:
    return unit_of_name(metric) == SECONDS


def times(ratio: float) -> str:
    """A ratio such as `1.25x`, with enough digits that a real difference does not read as `1.00x`."""
    digits = next((digits for digits in (2, 3, 4) if round(ratio, digits) != 1), 2)
    return f"{ratio:.{digits}f}x"


def unit_symbol(metric: str) -> str:
    """The unit that the metric's name ends with, such as `ms` or `J`. Empty if it is not a usual one."""
    unit = unit_of_name(metric)
    return next((symbol for symbol in _SYMBOLS if unit and unit_named(symbol) == unit), "")


def figure(metric: str, value: float) -> str:
    return figures(metric, [value])[value]


def figures(metric: str, values: Iterable[float]) -> dict[float, str]:
    """The text of each value, with its unit. Those that would read the same get more digits."""
    name, alike = "seconds" if is_seconds(metric) else metric, set(values)
    texts: dict[float, str] = {}
    for extra_digits in range(_MOST_EXTRA_DIGITS + 1):
        texts |= {value: format_metric(name, value, extra_digits) for value in alike}
        counts = Counter(texts.values())
        alike = {value for value in alike if counts[texts[value]] > 1}
    unit = unit_symbol(metric)
    return {value: f"{text} {unit}".rstrip() for value, text in texts.items()}


def file_stem(job: Job) -> str:
    """Its key tells apart jobs whose names differ only in what a file name cannot hold."""
    words = "-".join(map(format_value, [job.workload, *job.inputs.values(), job.machine]))
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', words).strip('-')[:100]}-{job.key[:6]}".lstrip("-")


def first_match(patterns: Sequence[str], names: Sequence[str], otherwise: str) -> str:
    """Chooses the metric to show: the first name that fits the earliest pattern."""
    return next((name for pattern in patterns for name in names if re.search(pattern, name)), otherwise)
