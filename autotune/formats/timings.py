"""What benchmark harnesses have in common: timings whose settings are text, each a knob or an input."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from autotune.core.errors import InputError, unknown_name
from autotune.core.run import Status
from autotune.files.tables import DataTable
from autotune.formats import cells
from autotune.formats.columns import likely_inputs
from autotune.formats.recorded import ReadOptions, Recorded


@dataclass
class Timing:
    settings: dict[str, str]
    metrics: dict[str, float]
    status: Status = Status.OK
    details: dict[str, Any] = field(default_factory=dict)


def setting_names(timings: Iterable[Timing]) -> list[str]:
    return list(dict.fromkeys(name for timing in timings for name in timing.settings))


def check_named_settings(names: list[str], options: ReadOptions) -> None:
    for name in (*options.knobs, *options.input_columns, *options.ignore):
        if name not in names:
            raise unknown_name("parameter", name, names)


def varying_names(timings: Sequence[Timing]) -> list[str]:
    names = setting_names(timings)
    return [name for name in names if len({timing.settings.get(name) for timing in timings}) > 1]


def roles(
    names: list[str], timings: Sequence[Timing], options: ReadOptions, *, has_other_knob: bool
) -> tuple[list[str], list[str]]:
    """The knobs and the inputs among the settings. With --knob, all the rest are inputs."""
    names = [name for name in names if name not in options.ignore]
    if options.knobs:
        inputs = [name for name in names if name not in options.knobs]
    else:
        inputs = list(options.input_columns) or likely_inputs(names, varying_names(timings), has_other_knob)
    return [name for name in names if name not in inputs], [name for name in names if name in inputs]


def add_timings(
    timings: Sequence[Timing], workload: str, machine: str, knobs: list[str], recorded: Recorded
) -> None:
    """Adds a run for each timing. A setting that is neither among `knobs` nor ignored is an input."""
    if not knobs:
        raise InputError("none of its parameters is left to be a knob; give --knob with one")
    names = [name for name in setting_names(timings) if name not in recorded.options.ignore]
    columns = {name: [timing.settings.get(name, "") for timing in timings] for name in names}
    table = DataTable(columns, list(range(1, len(timings) + 1)), typed=False, literal=True)
    values = {name: cells.values(table, name) for name in names}
    for row, timing in enumerate(timings):
        inputs = {name: values[name][row] for name in names if name not in knobs}
        config = {name: values[name][row] for name in knobs}
        job = recorded.job(workload, inputs, machine)
        recorded.add(job, config, timing.status, timing.metrics, **timing.details)
    recorded.warnings += table.warnings
    recorded.ignored_columns = list(dict.fromkeys([*recorded.ignored_columns, *recorded.options.ignore]))
    recorded.describe(workload)
