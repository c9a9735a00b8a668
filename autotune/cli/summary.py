"""Prints what a session found."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from autotune.cli.common import print_table, say
from autotune.core.evidence import Evidence
from autotune.core.finding import Point
from autotune.core.run import USAGE_METRICS, Run
from autotune.core.values import (
    Config,
    describe_config,
    format_config,
    format_metric,
    format_seconds,
    format_value,
    is_long,
    key_of,
)
from autotune.reports.frontier_words import against_baseline
from autotune.reports.outcome import Outcome, verification
from autotune.stats.objective import Objective

if TYPE_CHECKING:
    from autotune.session.result import Result

_OTHER_ROWS = 4
_OUTPUT_LINES = 20
_MOST_KNOB_COLUMNS = 8
_MOST_METRIC_COLUMNS = 4
_LEAST_IMPORTANCE, _LEAST_SPREAD = 0.05, 0.005


def shown_metrics(runs: Sequence[Run], objective: Objective) -> list[str]:
    """Those that the objective reads; and the others, if they are few."""
    measured = dict.fromkeys(name for run in runs for name in run.metrics)
    needed = [*objective.metrics, *sorted(objective.names.difference(objective.metrics) & measured.keys())]
    everything = list(dict.fromkeys([*needed, *(name for name in measured if name not in USAGE_METRICS)]))
    return everything if len(everything) <= _MOST_METRIC_COLUMNS else needed


def print_runs(runs: Sequence[Run], metrics: Sequence[str], remarks: Sequence[str]) -> None:
    knobs, configs = config_columns(runs, None)
    rows = [
        [*config, *_values(run, metrics), remark]
        for run, config, remark in zip(runs, configs, remarks, strict=True)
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
    what = f"{result.baseline_name} ({format_config(baseline.config)})"
    say(
        f"\n{what.replace('the', 'The', 1)} itself failed, {baseline.status}: {baseline.reason}",
        style="red",
        stderr=True,
    )
    if baseline.output:
        say("Its output ends:", stderr=True)
        say(textwrap.indent("\n".join(baseline.output.splitlines()[-_OUTPUT_LINES:]), "    "), stderr=True)


def print_result(result: "Result") -> None:
    say()
    if result.frontier:
        print_frontier(result.frontier, result.objective, result.baseline, result.default)
        say()
    elif result.best is not None:
        _print_leaders(result, result.best)
        say()
    outcome = Outcome.of(result)
    can_go_on = result.best is not None and not result.confirmed
    say(outcome.conclusion() + " Run the command again to go on." * can_go_on, style="bold")
    say(outcome.search)
    shares = sorted(result.importance.items(), key=lambda item: -item[1])
    if mattered := [f"{knob} {share:.0%}" for knob, share in shares if share >= _LEAST_IMPORTANCE]:
        say(f"Knobs that mattered: {', '.join(mattered)}.")
    if runs := result.pays_off_after:
        say(
            f"The {format_seconds(result.seconds_spent)} of trial runs pay for themselves "
            f"after {runs:,} run{'s' * (runs != 1)} of the job."
        )
    print_cautions(result.verified if result.best else None, result.warnings)
    if result.frontier:
        print_commands(result.commands)
    elif result.command:
        say(f"\n  {result.command}", style="cyan")


def print_cautions(verified: bool | None, warnings: Sequence[str]) -> None:
    if verified is not None:
        say(verification(verified))
    for warning in warnings:
        say(f"warning: {warning}", style="yellow")


def _print_leaders(result: "Result", best: Evidence) -> None:
    """The rows that the verdict rests on come first. The others ran at other times, and do not compare."""
    objective, baseline = result.objective, result.baseline
    head, labels = {key_of(best.config): best}, {key_of(best.config): ["best"]}
    if baseline is not None and objective.measured(baseline):
        head.setdefault(key_of(baseline.config), baseline)
        labels.setdefault(key_of(baseline.config), []).append(result.baseline_name.removeprefix("the "))
    others = [run for run in objective.ranked(result.runs) if key_of(run.config) not in head][:_OTHER_ROWS]
    runs = [*head.values(), *others]
    metrics, (knobs, configs) = shown_metrics(runs, objective), config_columns(runs, result.default)
    rows: list[list[object]] = []
    for run, config in zip(runs, configs, strict=True):
        value, *rest = _values(run, metrics)
        remarks = [*labels.get(key_of(run.config), [])]
        if remarks and run.phase == "confirm":
            remarks.append("re-timed")
        elif run is next(iter(others), None) and result.verdict == "better" and result.pairs:
            rows.append([])
            remarks.append("from the search, not from the pairs")
        if run.sample_count == 1:
            remarks.append("one sample")
        spread = "" if (share := run.spread(objective.metric)) is None else f"{share:.1%}"
        rows.append([*config, value, spread, run.sample_count, *rest, ", ".join(remarks)])
    print_table([*knobs, metrics[0], "spread", "samples", *metrics[1:], ""], rows)


def print_frontier(
    points: Sequence[Point], objective: Objective, baseline: Run | None, default: Config
) -> None:
    """A row for each point, with its ties below it; and one for the default, if it is not among them."""
    labelled: list[tuple[int | str, Run, Point | None, str]] = []
    for number, point in enumerate(points, 1):
        mixed = not point.confirmed and any(each.confirmed for each in points)
        labelled.append((number, point.run, point, "not confirmed" * mixed))
        labelled += [("", tie, None, f"not measurably better than {number}") for tie in point.ties]
    if baseline and objective.measured(baseline) and all(run.config != default for _, run, *_ in labelled):
        labelled.append(("", baseline, None, "" if objective.accepts(baseline) else "breaks a limit"))
    runs = [run for _, run, *_ in labelled]
    (knobs, configs), limited = config_columns(runs, default), objective.names & runs[0].metrics.keys()
    others, compared = sorted(limited.difference(objective.metrics)), any(point.against for point in points)
    rows = []
    for (place, run, own, remark), config in zip(labelled, configs, strict=True):
        row = [place, *config]
        for metric, value in zip(objective.metrics, _values(run, objective.metrics), strict=True):
            spread = own and own.spread[metric]
            row += [f"{value} ±{spread:.0%}" if spread and spread >= _LEAST_SPREAD else value]
            row += [against_baseline(own, objective, metric) if own else ""] * compared
        remarks = filter(None, ("default" * (run.config == default), remark))
        rows.append([*row, *_values(run, others), own.samples if own else "", ", ".join(remarks)])
    headings = [name for metric in objective.metrics for name in (metric, *["vs default"] * compared)]
    print_table(["", *knobs, *headings, *others, "samples", ""], rows)


def print_commands(commands: Sequence[str | None]) -> None:
    """Numbered like the points."""
    if any(commands):
        say()
        for number, command in enumerate(commands, 1):
            say(f"{number:>3}  {command}", style="cyan")
