"""Prints what a session found."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from autotune.cli.common import print_table, say
from autotune.core.objective import Objective
from autotune.core.run import Run
from autotune.core.values import (
    format_config,
    format_count,
    format_metric,
    format_seconds,
    format_value,
    key_of,
)

if TYPE_CHECKING:
    from autotune.session.result import Result

_ROWS = 5
_OUTPUT_LINES = 20
_MOST_KNOB_COLUMNS = 8
_MOST_METRIC_COLUMNS = 4
_LEAST_IMPORTANCE = 0.05


def shown_metrics(runs: Sequence[Run], objective: Objective) -> list[str]:
    """Those that the objective reads; and the others, if they are few."""
    measured = dict.fromkeys(name for run in runs for name in run.metrics)
    needed = [objective.metric, *sorted((objective.names - {objective.metric}) & measured.keys())]
    everything = list(dict.fromkeys([*needed, *measured]))
    return everything if len(everything) <= _MOST_METRIC_COLUMNS else needed


def print_runs(runs: Sequence[Run], metrics: Sequence[str], remarks: Sequence[str]) -> None:
    knobs = list(dict.fromkeys(name for run in runs for name in run.config))
    varying = [name for name in knobs if len({key_of(run.config.get(name)) for run in runs}) > 1]
    if len(knobs) > _MOST_KNOB_COLUMNS:
        knobs = varying or knobs
    as_columns = len(knobs) <= _MOST_KNOB_COLUMNS
    rows = []
    for run, remark in zip(runs, remarks, strict=True):
        config = {name: run.config.get(name, "") for name in knobs}
        cells = [*map(format_value, config.values())] if as_columns else [format_config(config)]
        rows.append(
            [*cells, *(format_metric(m, run.metrics[m]) if m in run.metrics else "" for m in metrics), remark]
        )
    print_table([*(knobs if as_columns else ["configuration"]), *metrics, ""], rows)


def print_failure(result: "Result") -> None:
    """On standard error, so that it shows with --json too."""
    baseline = result.baseline
    if baseline is None or baseline.ok:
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
    if result.best is not None:
        _print_leaders(result, result.best)
        say()
    say(_verdict(result), style="bold")
    failures = Counter(str(run.status) for run in result.runs if not run.ok)
    counts = [f"{len(result.reused)} reused"] if result.reused else []
    counts += [f"{count} {status}" for status, count in failures.items()]
    tried = format_count(len(result.runs), "configuration") + (f" ({', '.join(counts)})" if counts else "")
    reason = result.stop_reason.rstrip(".")
    say(f"Measured {tried}; {'' if reason.startswith('stopped') else 'stopped: '}{reason}.")
    shares = sorted(result.importance.items(), key=lambda item: -item[1])
    if mattered := [f"{knob} {share:.0%}" for knob, share in shares if share >= _LEAST_IMPORTANCE]:
        say(f"Knobs that mattered: {', '.join(mattered)}.")
    if runs := result.pays_off_after:
        say(
            f"The {format_seconds(result.seconds_spent)} of trial runs pay for themselves "
            f"after {runs:,} run{'s' * (runs != 1)} of the job."
        )
    if result.command:
        say(f"\n  {result.command}", style="cyan")


def _print_leaders(result: "Result", best: Run) -> None:
    objective = result.objective
    leaders = {key_of(best.config): best}
    for run in objective.ranked(result.runs)[:_ROWS]:
        leaders.setdefault(key_of(run.config), run)
    labels = {key_of(best.config): ["best"]}
    if result.baseline is not None and result.baseline.ok:
        key = key_of(result.baseline.config)
        leaders[key] = result.baseline
        labels.setdefault(key, []).append(result.baseline_name.removeprefix("the "))
    runs = list(leaders.values())
    remarks = [
        ", ".join([*labels.get(key, []), *(["re-timed"] if run.phase == "confirm" and key in labels else [])])
        for key, run in leaders.items()
    ]
    print_runs(runs, shown_metrics(runs, objective), remarks)


def _verdict(result: "Result") -> str:
    best, baseline, speedup, name = result.best, result.baseline, result.speedup, result.baseline_name
    if best is None:
        if (closest := result.closest) is None:
            return "No configuration gave a valid result."
        read = sorted(result.objective.names & closest.metrics.keys())
        values = ", ".join(f"{metric} {format_metric(metric, closest.metrics[metric])}" for metric in read)
        limits = " and ".join(result.objective.limits)
        return f"No configuration meets {limits}. The closest is {format_config(closest.config)}: {values}."
    if not result.confirmed:
        return f"Best so far, not confirmed: {format_config(best.config)}. Run the command again to go on."
    interval = (
        f"95% interval {speedup.low:.2f} to {speedup.high:.2f}, from {result.pairs} interleaved pairs"
        if speedup
        else ""
    )
    if result.verdict == "no_difference":
        closest_rival = f" Its closest rival: {speedup.estimate:.2f}x ({interval})." if speedup else ""
        return f"No difference: nothing was measurably better than {name}, so keep it.{closest_rival}"
    if baseline is None or not baseline.ok:
        return f"Best: {format_config(best.config)}. There is no speed-up to give, because {name} fails."
    if broken := result.objective.broken_limits(baseline):
        return f"Best: {format_config(best.config)}. {name.capitalize()} breaks {' and '.join(broken)}."
    if speedup is None:
        return f"Better than {name}, over {result.pairs} interleaved pairs."
    better = "faster" if result.objective.metric == "seconds" else f"better in {result.objective.metric}"
    return f"{speedup.estimate:.2f}x {better} than {name} ({interval})."
