"""Jobs of one workload on one machine that differ in their inputs, as one search."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from autotune.core.errors import InputError
from autotune.core.input_rows import WEIGHT
from autotune.core.values import Inputs
from autotune.jobs.jobs import OpenJob
from autotune.space.expressions import expression
from autotune.space.knobs import Knob, Range, is_ramp, make_knob, with_condition
from autotune.space.space import Space
from autotune.workloads.workload import Workload

if TYPE_CHECKING:
    from autotune.search.inputs.table_tuner import TableTuner

_SIGNS = {"values": "in", "low": ">=", "high": "<="}


def joint_tuner(jobs: Sequence[OpenJob], weights: Sequence[float], **options: Any) -> "TableTuner":
    """Makes one tuner over the inputs of all these jobs. It knows no run yet, and stores none."""
    from autotune.search.inputs.table_tuner import TableTuner

    if WEIGHT in jobs[0].job.inputs:
        raise InputError(f"over many inputs, {WEIGHT!r} says how much each counts; rename that input")
    first = jobs[0]
    first_row = first.job.inputs | {WEIGHT: weights[0]}
    space = _joint_space(jobs)
    tuner = TableTuner(space, [first_row], None, first.job.machine, objective=first.objective, **options)
    # Stored runs may have more inputs than the constructor lets a search be given.
    for job, weight in zip(jobs[1:], weights[1:], strict=True):
        tuner.grid.input_number(job.job.inputs, weight)
    return tuner


def _joint_space(jobs: Sequence[OpenJob]) -> Space:
    """Makes one space for all the jobs.

    A knob whose values follow from the inputs gets those of every job, and a constraint for its bounds.
    """
    spaces = list({id(job.space): job.space for job in jobs}.values())
    first = spaces[0]
    workload = jobs[0].workload
    inputs = jobs[0].job.inputs
    for name in {name for text in first.constraints for name in expression(text).names} - inputs.keys():
        if any(space.constants.get(name) != first.constants.get(name) for space in spaces):
            raise InputError(
                f"the constraints read {name!r}, which differs from job to job; make it an input"
            )
    knobs = {
        name: with_condition(
            _union([space.knobs[name] for space in spaces]), first.conditions.stated.get(name)
        )
        for name in first.knobs
    }
    bounds = _bounds(workload, inputs) if workload else []
    return Space.from_json(
        first.to_json() | {"knobs": knobs, "constraints": [*first.constraints, *bounds], "default": {}}
    )


def _union(knobs: Sequence[Knob]) -> Knob:
    if ranges := [knob for knob in knobs if isinstance(knob, Range)]:
        return replace(ranges[0], low=min(r.low for r in ranges), high=max(r.high for r in ranges))
    return make_knob(value for knob in knobs for value in knob.values)


def _bounds(workload: Workload, inputs: Inputs) -> list[str]:
    """Restates as constraints the knobs' bounds and values that read an input."""
    found = []
    for name, description in workload.spec.knobs.items():
        if not isinstance(description, dict) or is_ramp(description):
            continue
        for key, text in description.items():
            if key not in _SIGNS or not isinstance(text, str) or not expression(text).names & inputs.keys():
                continue
            match key, expression(text).tree:
                case "values", ast.Call(ast.Name("doublings"), [low, high]):
                    least, most = f"({ast.unparse(low)})", f"({ast.unparse(high)})"
                    is_doubling = f"{name} >= {least} and log2({name} / {least}) % 1 == 0"
                    found.append(f"{name} == {most} or ({name} < {most} and {is_doubling})")
                case "values" | "low" | "high", _:
                    found.append(f"{name} {_SIGNS[key]} ({text})")
    return found
