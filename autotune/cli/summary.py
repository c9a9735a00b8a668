"""Prints what a session found."""

import shlex
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from autotune.cli.common import print_output_end, print_table, say
from autotune.core.evidence import Evidence
from autotune.core.run import USAGE_METRICS, Run
from autotune.core.values import (
    Config,
    describe_config,
    format_config,
    format_metric,
    format_value,
    is_long,
    key_of,
)
from autotune.reports.curves import Curves
from autotune.reports.effect_words import EFFECT_HEADINGS, EFFECTS_TITLE, effect_cells, effects_in_a_sentence
from autotune.reports.frontier_words import against_baseline
from autotune.reports.verdict_words import conclusion, remarks, search_words, verification
from autotune.space.expressions import OF_DEFAULT
from autotune.stats.capacity import at_its_level
from autotune.stats.objective import Objective
from autotune.stats.points import Point
from autotune.stats.verdict import Verdict

if TYPE_CHECKING:
    from autotune.session.result import Result
    from autotune.tables.rule import DispatchRule

_OTHER_ROWS = 4
_INPUT_ROWS = 30
_MOST_KNOB_COLUMNS = 8
_MOST_METRIC_COLUMNS = 4
_LEAST_SPREAD = 0.005


def shown_metrics(runs: Sequence[Run], objective: Objective) -> list[str]:
    """Those that the objective reads; and the others, if they are few."""
    # A ramp's level is both a knob and a metric.
    measured = dict.fromkeys(
        name for run in runs for name in run.metrics if run.config.get(name) != run.metrics[name]
    )
    needed = [*objective.metrics, *sorted(objective.names.difference(objective.metrics) & measured.keys())]
    others = (name for name in measured if name not in USAGE_METRICS and not name.startswith(OF_DEFAULT))
    everything = list(dict.fromkeys([*needed, *others]))
    return everything if len(everything) <= _MOST_METRIC_COLUMNS else needed


def print_runs(runs: Sequence[Run], metrics: Sequence[str], notes: Sequence[str]) -> None:
    knobs, configs = config_columns(runs, None)
    rows = [
        [*config, *_values(run, metrics), remark]
        for run, config, remark in zip(runs, configs, notes, strict=True)
    ]
    print_table([*knobs, *metrics, ""], rows)


def _knobs_of(runs: Sequence[Run]) -> list[str]:
    """A knob that the first runs lack comes after the one that it follows in its own configuration."""
    knobs: list[str] = []
    for run in runs:
        for before, name in pairwise([None, *run.config]):
            if name is not None and name not in knobs:
                knobs.insert(0 if before is None else knobs.index(before) + 1, name)
    return knobs


def config_columns(runs: Sequence[Run], default: Config | None) -> tuple[list[str], list[list[str]]]:
    knobs = _knobs_of(runs)
    if default is not None and is_long(default):
        return ["changes from the default"], [[describe_config(run.config, default)] for run in runs]
    if len(knobs) > _MOST_KNOB_COLUMNS:
        knobs = [name for name in knobs if len({key_of(run.config.get(name)) for run in runs}) > 1] or knobs
    configs = [{name: run.config.get(name, "") for name in knobs} for run in runs]
    if len(knobs) > _MOST_KNOB_COLUMNS:
        return ["configuration"], [[format_config(config)] for config in configs]
    return knobs, [list(map(format_value, config.values())) for config in configs]


def _values(run: Run, metrics: Sequence[str]) -> list[str]:
    return [format_metric(metric, run.metrics[metric]) if metric in run.metrics else "" for metric in metrics]


def print_failure(result: "Result") -> None:
    """On standard error, so that it shows with --json too."""
    baseline = result.baseline
    if baseline is None or not baseline.failed:
        return
    what = f"{result.answer.baseline_name} ({format_config(baseline.config)})"
    if result.sweep.scope != "input":
        what += f", on {format_config(baseline.job.inputs)},"
    say(
        f"\n{what.replace('the', 'The', 1)} itself failed, {baseline.status}: {baseline.reason}",
        style="red",
        stderr=True,
    )
    if baseline.output:
        print_output_end("Its output", baseline.output)


def print_result(result: "Result") -> None:
    verdict = result.answer
    say()
    if verdict.frontier:
        print_frontier(verdict)
        say()
    elif verdict.rows:
        _print_rows(verdict)
    elif verdict.best and verdict.scope == "input":
        _print_leaders(verdict, verdict.best, list(map(at_its_level, result.runs)))
        say()
    if curves := Curves.of(verdict):
        print_table(*curves.table())
        say()
    can_go_on = verdict.best is not None and verdict.provisional and not result.sweep.finished
    say(conclusion(verdict) + " Run the command again to go on." * can_go_on, style="bold")
    for remark in remarks(verdict):
        say(remark)
    print_effects(verdict)
    say(search_words(verdict))
    for rule in result.table.rules.values() if result.table else ():
        if rule.forecast:
            say(forecast_words(rule))
    print_cautions(verdict)
    if result.table:
        say(f"\n  autotune table {shlex.quote(result.sweep.workload)} -o table.py", style="cyan")
    elif verdict.frontier:
        print_commands(verdict.commands)
    elif verdict.command:
        say(f"\n  {verdict.command}", style="cyan")


def print_effects(verdict: Verdict) -> None:
    """Says nothing where the conclusion has said it all: of a job's only knob."""
    if not verdict.effects or len(verdict.points[0].run.config) == 1:
        return
    sentence = effects_in_a_sentence(verdict)
    if sentence:
        say(sentence)
        return
    say(f"\n{EFFECTS_TITLE}")
    print_table(list(EFFECT_HEADINGS), map(effect_cells, verdict.effects))
    say()


def print_cautions(verdict: Verdict) -> None:
    if verification(verdict):
        say(verification(verdict))
    for warning in verdict.warnings:
        say(f"warning: {warning}", style="yellow")


def forecast_words(rule: "DispatchRule") -> str:
    """Says what speed to expect of one machine's table on inputs that were not measured."""
    forecast = rule.forecast
    if forecast is None:
        has_a_choice = len(rule.entries) > 1
        return "Too few inputs were measured to estimate its speed on others." if has_a_choice else ""
    return (
        f"On unseen inputs, expect {forecast.table:.1%} of the best speed; the best single "
        f"setting gives {forecast.single_setting:.1%} (from {forecast.inputs} held-out inputs)."
    )


def _print_leaders(verdict: Verdict, best: Point, results: Sequence[Evidence]) -> None:
    """The rows that the verdict rests on come first. The others ran at other times, and do not compare."""
    objective = verdict.objective
    labels = {key_of(best.run.config): ["best"]}
    head = {key_of(best.run.config): best}
    baseline = verdict.baseline
    if baseline is not None and objective.measured(baseline.run):
        head.setdefault(key_of(baseline.run.config), baseline)
        labels.setdefault(key_of(baseline.run.config), []).append(verdict.baseline_name.removeprefix("the "))
    behind = [run for run in objective.ranked(results) if key_of(run.config) not in head][:_OTHER_ROWS]
    points = [*head.values(), *(Point.of(run, objective.metrics) for run in behind)]
    runs = [point.run for point in points]
    metrics = shown_metrics(runs, objective)
    knobs, configs = config_columns(runs, verdict.default)
    rows: list[list[object]] = []
    for place, (point, config) in enumerate(zip(points, configs, strict=True)):
        value, *rest = _values(point.run, metrics)
        notes = [*labels.get(key_of(point.run.config), [])]
        if notes and not verdict.provisional and point.samples > 1:
            notes.append("re-timed")
        elif place == len(head) and verdict.kind == "better" and verdict.pairs:
            rows.append([])
            notes.append("from the search, not from the pairs")
        if point.samples == 1:
            notes.append("one sample")
        spread = point.spread.get(objective.metric)
        rows.append(
            [
                *config,
                value,
                "" if spread is None else f"{spread:.1%}",
                point.samples,
                *rest,
                ", ".join(notes),
            ]
        )
    print_table([*knobs, metrics[0], "spread", "samples", *metrics[1:], ""], rows)


def _print_rows(verdict: Verdict) -> None:
    """A row for each input that was timed. Of very many, the first and those that got slower."""
    metric = verdict.objective.metric
    first = verdict.rows[0].inputs
    varying = [name for name in first if any(row.inputs[name] != first[name] for row in verdict.rows)]
    shown = [row for place, row in enumerate(verdict.rows) if place < _INPUT_ROWS or row.slower]
    lines = []
    for row in shown:
        speedup = row.speedup
        lines.append(
            [
                format_config({name: row.inputs[name] for name in varying or first}),
                describe_config(row.config, verdict.default),
                format_metric(metric, row.metrics[metric]),
                format_metric(metric, row.baseline[metric]) if row.baseline else "",
                f"{speedup.estimate:.2f}x ({speedup.low:.2f} to {speedup.high:.2f})" if speedup else "",
                f"the default {row.baseline_problem}" if row.baseline_problem else "slower" * row.slower,
            ]
        )
    print_table(["input", "configuration", metric, "default", "speed-up", ""], lines)
    left_out = len(verdict.rows) - len(shown)
    say(f"and {left_out} more; --json has them all\n" if left_out else "")


def print_frontier(verdict: Verdict) -> None:
    """A row for each point, with its ties below it; and one for the default, if it is not among them."""
    objective = verdict.objective
    default = verdict.default
    labelled: list[tuple[int | str, Run, Point | None, str]] = []
    for number, point in enumerate(verdict.points, 1):
        labelled.append((number, point.run, point, ""))
        labelled += [("", tie, None, f"not measurably better than {number}") for tie in point.ties]
    baseline = verdict.baseline.run if verdict.baseline else None
    if baseline and objective.measured(baseline) and all(run.config != default for _, run, *_ in labelled):
        labelled.append(("", baseline, None, verdict.baseline_problem))
    runs = [run for _, run, *_ in labelled]
    knobs, configs = config_columns(runs, default)
    others = sorted((objective.names & runs[0].metrics.keys()).difference(objective.metrics))
    is_compared = any(point.against for point in verdict.points)
    rows = []
    for (place, run, own, remark), config in zip(labelled, configs, strict=True):
        row = [place, *config]
        for metric, value in zip(objective.metrics, _values(run, objective.metrics), strict=True):
            spread = own and own.spread.get(metric)
            row += [f"{value} ±{spread:.0%}" if spread and spread >= _LEAST_SPREAD else value]
            row += [against_baseline(own, objective, metric) if own else ""] * is_compared
        notes = filter(None, ("default" * (run.config == default), remark))
        rows.append([*row, *_values(run, others), (own and own.samples) or "", ", ".join(notes)])
    headings = [name for metric in objective.metrics for name in (metric, *["vs default"] * is_compared)]
    print_table(["", *knobs, *headings, *others, "samples", ""], rows)


def print_commands(commands: Sequence[str | None]) -> None:
    """Numbered like the points."""
    if any(commands):
        say()
        for number, command in enumerate(commands, 1):
            say(f"{number:>3}  {command}", style="cyan")
