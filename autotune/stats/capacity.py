"""Turns the runs of a ramp into answers: each configuration with the level of load that was found for it."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from autotune.core.curve import RAMP, Curve, Leads, Load
from autotune.core.evidence import Evidence
from autotune.core.run import Run
from autotune.core.values import Config, key_of
from autotune.stats.gauge import Gauge, variables_of
from autotune.stats.objective import AnyRun, Objective
from autotune.stats.points import Point
from autotune.stats.survey import Survey
from autotune.stats.verdict import Verdict


def curve_of(run: Run) -> Curve | None:
    """The loads of all of a configuration's runs. Its level is the last run's, which knew them all."""
    runs = run.worked if isinstance(run, Evidence) else [run]
    curves = [each.curve for each in runs if each.curve]
    if not curves:
        return None
    return replace(curves[-1], loads=tuple(load for curve in curves for load in curve.loads))


def medians(loads: Sequence[Load]) -> dict[str, float]:
    names = dict.fromkeys(name for load in loads for name in load.metrics)
    return {
        name: statistics.median(load.metrics[name] for load in loads if name in load.metrics)
        for name in names
    }


def at_its_level(run: AnyRun) -> AnyRun:
    """The run with the level that was found in its configuration, and the metrics of that level."""
    curve = curve_of(run)
    if curve is None or run.config.get(curve.knob) != RAMP:
        return run
    loads = [load for load in curve.loads if load.level == curve.level and not load.failure]
    metrics = run.metrics | medians(loads) | {curve.knob: curve.level}
    return replace(run, config=run.config | {curve.knob: curve.level}, metrics=metrics)


def with_levels(verdict: Verdict, results: Sequence[Evidence]) -> Verdict:
    """Puts each level into the verdict's configurations, and adds the curves of the best and the baseline."""
    ramped = {
        (key_of(result.job.inputs), key_of(result.config)): result for result in results if curve_of(result)
    }
    if not ramped or verdict.scope == "table":
        return verdict

    def result_of(config: Config) -> Evidence | None:
        return ramped.get((key_of(verdict.job.inputs), key_of(config))) if verdict.scope == "input" else None

    def placed(config: Config) -> Config:
        """Over many inputs, the level is the lowest of theirs."""
        own = [at_its_level(each).config for each in ramped.values() if each.config == config]
        if not own:
            return config
        return {name: min(each[name] for each in own) if v == RAMP else v for name, v in config.items()}

    def moved(run: Run) -> Run:
        result = result_of(run.config)
        if result is None:
            return replace(run, config=placed(run.config))
        # The fresh runs of the pairs speak for it where they ran at that level.
        found = at_its_level(run)
        return found if found.config == placed(run.config) else at_its_level(result)

    def moved_point(point: Point) -> Point:
        rows = [replace(row, config=placed(row.config)) for row in point.rows]
        return replace(point, run=moved(point.run), ties=list(map(moved, point.ties)), rows=rows)

    drawn = {"best": verdict.best or verdict.closest, "baseline": verdict.baseline}
    found = {name: result_of(point.run.config) for name, point in drawn.items() if point}
    curves = {name: curve_of(result) for name, result in found.items() if result}
    return replace(
        verdict,
        points=list(map(moved_point, verdict.points)),
        baseline=verdict.baseline and moved_point(verdict.baseline),
        closest=verdict.closest and moved_point(verdict.closest),
        default=verdict.default and placed(verdict.default),
        rival=verdict.rival and placed(verdict.rival),
        rejected=[replace(each, config=placed(each.config)) for each in verdict.rejected],
        curves={name: curve for name, curve in curves.items() if curve},
    )


def chosen_again(result: Evidence, objective: Objective) -> Evidence:
    """Where its level was found for another objective, the best of its stored levels for this one."""
    curve = curve_of(result)
    if curve is None or not result.ok or curve.objective == objective.key:
        return result
    gauge = Gauge(objective, curve.knob, variables_of(result))
    levels = gauge.allowed(sorted({load.level for load in curve.loads if not load.failure}))
    loads = [load for load in curve.loads if load.level in levels]
    level = Survey(levels, gauge, loads, Leads()).best()
    metrics = result.metrics | medians([load for load in loads if load.level == level and not load.failure])
    curve = replace(curve, level=level, objective=objective.key)
    values: dict[str, Any] = {name: getattr(result, name) for name in Run.__dataclass_fields__}
    run = replace(Run(**values), metrics=metrics, curve=curve, samples=())
    return Evidence(**vars(run), observations=(run,))
