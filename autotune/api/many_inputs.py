"""The inputs of a sweep over many: reads them, checks them, and makes a job of each."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, naming
from autotune.core.input_rows import WEIGHT, combined_rows, limited_rows, weighted_rows
from autotune.core.values import Inputs, format_config, key_of, parse_value
from autotune.jobs.jobs import RunnableJob
from autotune.jobs.names import find_workload
from autotune.jobs.resources import largest_need, objection
from autotune.session.request import Request
from autotune.store.store import Store
from autotune.workloads import templates
from autotune.workloads.workload import Workload

# A file, or the rows themselves.
InputTable = str | os.PathLike[str] | Iterable[Mapping[str, Any]]


def input_rows(
    table: InputTable | None, values: Mapping[str, Sequence[Any]], names: Collection[str] | None
) -> list[dict[str, Any]]:
    """Each row of the table, with each combination of the `values`. `names` are the job's inputs."""
    if isinstance(table, str | os.PathLike):
        from autotune.formats.input_tables import read_inputs

        table = read_inputs(Path(table), names)
    rows = [{}] if table is None else limited_rows(table)
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise InputError(
            "give the inputs as a dict, a file, or a list of dicts, like [{'n': 64}, {'n': 512}]"
        )
    if both := [name for name in values if any(name in row for row in rows)]:
        raise InputError(f"{both[0]!r} is given both by --input and in the table of inputs; keep one")
    return combined_rows(rows, values)


def typical_inputs(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """What declares a one-line command's inputs. An input takes its type from its default, so the widest."""
    columns: dict[str, list[Any]] = {}
    for name, value in (item for row in rows for item in row.items() if item[0] != WEIGHT):
        columns.setdefault(name, []).append(value)

    def width(value: Any) -> tuple[bool, bool]:
        value = parse_value(value) if isinstance(value, str) else value
        return isinstance(value, str), isinstance(value, float)

    return {name: max(column, key=width) for name, column in columns.items()}


def resolved(request: Request) -> tuple[Request, list[Inputs], list[float]]:
    """The request for its first row; the distinct rows, as the job takes them; and their weights.

    A request without rows stays as it is, and has the weight of its one job.
    """
    if not request.rows:
        return request, [], [1.0]
    workload = find_workload(request.target, Store(), trusted=request.trusted)
    rows, weights = checked_rows(workload, request.rows, trusted=request.trusted)
    return replace(request, target=workload, inputs=rows[0]), rows, weights


def checked_rows(
    workload: Workload, given: Sequence[Mapping[str, Any]], *, trusted: bool
) -> tuple[list[Inputs], list[float]]:
    rows, weights = weighted_rows(_resolved(workload, given, trusted))
    check_shared_steps(workload, rows)
    return rows, weights


def _resolved(workload: Workload, rows: Sequence[Mapping[str, Any]], trusted: bool) -> list[dict[str, Any]]:
    if WEIGHT in workload.spec.inputs:
        raise InputError(f"over many inputs, {WEIGHT!r} says how much each counts; rename that input")
    resolved = []
    for number, row in enumerate(map(dict, rows), 1):
        weight = row.pop(WEIGHT, 1)
        with naming(f"row {number} of the inputs"):
            inputs = workload.resolve_inputs(row, trusted=trusted)
        resolved.append(inputs | {WEIGHT: parse_value(weight) if isinstance(weight, str) else weight})
    return resolved


def check_shared_steps(workload: Workload, rows: Sequence[Inputs]) -> None:
    varying = {name for name in rows[0] if len({key_of(row[name]) for row in rows}) > 1}
    for key, template in workload.templates():
        if key in ("setup", "teardown") and (read := templates.names_in(template) & varying):
            raise InputError(
                f"`{key}` runs once for all inputs, so it cannot read {{{min(read)}}}; move that to `prepare`"
            )


def for_inputs(first: RunnableJob, rows: Sequence[Inputs]) -> list[RunnableJob]:
    """A job like the first for each row. With no rows, the first alone."""
    jobs = []
    for inputs in rows:
        with naming(format_config(inputs)):
            jobs.append(first.with_inputs(inputs))
    return jobs or [first]


def largest(jobs: Sequence[RunnableJob]) -> RunnableJob:
    """The one that the runner is sized for; or one that does not fit, so that the machine is refused."""
    if len(jobs) == 1:
        return jobs[0]
    if unfit := next(filter(objection, jobs), None):
        return unfit
    found = [largest_need(job) for job in jobs]
    needs = [(n.nodes, n.gpus, n.neuron_cores, n.cpus or jobs[0].machine.cores, alone) for n, alone in found]
    if (most := tuple(map(max, zip(*needs, strict=True)))) not in needs:
        raise InputError("these inputs need different kinds of resources; sweep those of each kind apart")
    return jobs[needs.index(most)]
