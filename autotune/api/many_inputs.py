"""A sweep over many inputs: reads them, picks the runner, and runs the session."""

import os
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autotune.api.sessions import job_and_runner, job_maker
from autotune.core.errors import InputError, naming
from autotune.core.input_rows import WEIGHT, combined_rows, limited_rows, weighted_rows
from autotune.core.job import Machine
from autotune.core.values import format_config, key_of, parse_value
from autotune.jobs.jobs import RunnableJob, job_on, remember
from autotune.jobs.names import find_workload
from autotune.jobs.resources import largest_need, objection
from autotune.runners.watcher import Watcher
from autotune.session.many.request import ManyInputs
from autotune.session.request import Request
from autotune.store.store import Store
from autotune.workloads import templates
from autotune.workloads.workload import Workload

if TYPE_CHECKING:
    from autotune.session.many.result import JointResult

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


def run_joint_session(
    request: Request,
    rows: Sequence[Mapping[str, Any]],
    watcher: Watcher | None = None,
    *,
    one_config: bool = False,
    worst_case: bool = False,
) -> "JointResult":
    from autotune.session.many.session import JointSession

    if worst_case and not one_config:
        raise InputError("--worst-case is a way to judge --one-config; give both")
    began, watcher = time.monotonic(), watcher or Watcher()
    workload = find_workload(request.target, Store(), trusted=request.trusted)
    workload.objective.changed(request.minimize, request.maximize, ()).require_one("a sweep over many inputs")
    many = ManyInputs(*weighted_rows(_resolved(workload, rows, request.trusted)), one_config, worst_case)
    _check_shared_steps(workload, many)
    first_on = job_maker(replace(request, target=workload, inputs=many.rows[0]))
    made: dict[tuple[Machine, int], list[RunnableJob]] = {}

    def largest_on(machine: Machine, nodes: int) -> RunnableJob:
        if (machine, nodes) not in made:
            first = first_on(machine, nodes)
            made[machine, nodes] = [_for_inputs(first, inputs) for inputs in many.rows]
        return _largest(made[machine, nodes])

    with job_and_runner(request, largest_on, watcher) as (largest, runner):
        named = remember(largest)
        jobs = [
            replace(job, workload=named.workload, job=replace(job.job, workload=named.job.workload))
            for job in made[largest.machine, largest.nodes]
        ]
        return JointSession(jobs, many, request, runner, watcher, began).run()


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


def _check_shared_steps(workload: Workload, many: ManyInputs) -> None:
    varying = {name for name in many.rows[0] if len({key_of(row[name]) for row in many.rows}) > 1}
    for key, template in workload.templates():
        if key in ("setup", "teardown") and (read := templates.names_in(template) & varying):
            raise InputError(
                f"`{key}` runs once for all inputs, so it cannot read {{{min(read)}}}; move that to `prepare`"
            )


def _for_inputs(first: RunnableJob, inputs: dict[str, Any]) -> RunnableJob:
    with naming(format_config(inputs)):
        job = job_on(first.workload, inputs, first.machine, first.store, first.job.machine, first.nodes)
    return replace(job, objective=first.objective)


def _largest(jobs: Sequence[RunnableJob]) -> RunnableJob:
    """The one that the runner is sized for; or one that does not fit, so that the machine is refused."""
    if unfit := next(filter(objection, jobs), None):
        return unfit
    found = [largest_need(job) for job in jobs]
    needs = [(n.nodes, n.gpus, n.neuron_cores, n.cpus or jobs[0].machine.cores, alone) for n, alone in found]
    if (most := tuple(map(max, zip(*needs, strict=True)))) not in needs:
        raise InputError("these inputs need different kinds of resources; sweep those of each kind apart")
    return jobs[needs.index(most)]
