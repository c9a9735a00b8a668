"""Prints a sweep over many inputs, and a dispatch table."""

from collections import Counter
from typing import TYPE_CHECKING

from autotune.cli.common import print_table, say
from autotune.core.run import Run
from autotune.core.values import Config, Inputs, format_config, format_count, format_metric, key_of
from autotune.jobs.jobs import OpenJob
from autotune.runners.watcher import Watcher
from autotune.space.space import MOST_LISTED

if TYPE_CHECKING:
    from autotune.session.many.result import JointResult
    from autotune.tables.table import Table

_ROWS_SHOWN = 30


class JointProgress(Watcher):
    def __init__(self) -> None:
        self._pairs: set[str] = set()
        self._retiming = False

    def started(self, job: OpenJob, budget: int) -> None:
        self._objective, self._of = job.objective, f"/{budget}" if budget < MOST_LISTED else ""
        say(f"{job.job.workload} on {job.job.machine}: {job.objective}", style="bold", stderr=True)

    def running(self, config: Config, confirming: bool) -> None:
        if confirming and not self._retiming:
            self._retiming = True
            self.note("re-timing the finalists")

    def measured(self, run: Run, reused: bool) -> None:
        is_new = (pair := key_of([run.job.inputs, run.config])) not in self._pairs
        self._pairs.add(pair)
        if reused or not (is_new or run.failed):
            return
        metric, place = self._objective.metric, f"{len(self._pairs)}{self._of}" if is_new else "again"
        value = format_metric(metric, run.metrics[metric]) if self._objective.measured(run) else run.status
        line = f"{place:>9}  {value:>10}  {format_config(run.job.inputs)}: {format_config(run.config)}"
        say(line + f"  ({run.reason})" * run.failed, style=None if run.ok else "yellow", stderr=True)

    def note(self, message: str) -> None:
        say(message, style="dim", stderr=True)


def forecasts(table: "Table") -> list[str]:
    lines = []
    for machine, rule in table.rules.items():
        about = f"{machine}: {format_count(len(rule.entries), 'configuration')}"
        if (forecast := rule.forecast) is None:
            lines.append(f"{about}. Too few inputs were measured to estimate its speed on others.")
        else:
            lines.append(
                f"{about}. On unseen inputs, expect {forecast.table:.1%} of the best speed; the best single "
                f"setting gives {forecast.single_setting:.1%} (from {forecast.inputs} held-out inputs)."
            )
    return lines


def print_joint_result(result: "JointResult") -> None:
    say()
    _print_inputs(result)
    say(_verdict(result), style="bold")
    if slower := sum(row.slower for row in result.finding.rows):
        say(f"It is worse than the default on {format_count(slower, 'input')}.", style="yellow")
    counts = [f"{len(result.reused)} reused"] * bool(result.reused)
    counts += [f"{n} {status}" for status, n in Counter(r.status for r in result.runs if not r.ok).items()]
    visited, detail = len({run.job for run in result.runs}), f" ({', '.join(counts)})" if counts else ""
    say(
        f"Measured {format_count(len(result.runs), 'combination')} of input and configuration{detail} "
        f"on {visited} of {format_count(len(result.many.rows), 'input')}; stopped: {result.stop_reason}."
    )
    if result.verified:
        say("Output was verified against each input's reference.")
    elif result.verdict != "no_valid_config":
        say("No output was verified, so a wrong result would not have been noticed; `verify` compares it.")
    for line in forecasts(result.table) if result.table else ():
        say(line)
    for warning in result.warnings:
        say(f"warning: {warning}", style="yellow")
    if result.table:
        say(f"\n  autotune table {result.workload} -o table.py", style="cyan")


def _print_inputs(result: "JointResult") -> None:
    found, metric, first = result.finding.rows, result.objective.metric, result.many.rows[0]
    varying = [name for name in first if any(row[name] != first[name] for row in result.many.rows)] or [
        *first
    ]

    def label(inputs: Inputs) -> str:
        return format_config({name: inputs[name] for name in varying})

    rows = [
        [
            label(row.inputs),
            format_config(row.config or {}),
            format_metric(metric, row.metrics[metric]) if row.metrics else "",
            format_metric(metric, row.baseline[metric]) if row.baseline else "fails",
            f"{s.estimate:.2f}x ({s.low:.2f} to {s.high:.2f})" if (s := row.speedup) else "",
            "slower" * row.slower,
        ]
        for place, row in enumerate(found)
        if place < _ROWS_SHOWN or row.slower
    ]
    if rows:
        print_table(["input", "configuration", metric, "default", "speed-up", ""], rows)
        say(f"and {len(found) - len(rows)} more; --json has them all\n" if len(found) > len(rows) else "")


def _verdict(result: "JointResult") -> str:
    finding, speedup = result.finding, result.speedup
    what = format_config(result.config) if result.config else "The table"
    if finding.verdict == "no_valid_config":
        return f"No configuration gave a valid result{' on every input' * result.many.one_config}."
    if not finding.confirmed:
        return f"{what} is the best so far, and is not confirmed. Run the command again to go on."
    over = format_count(len(finding.rows), "input")
    how = f"on the worst of {over}" if result.many.worst_case else f"in the geometric mean of {over}"
    interval = (
        speedup and f"95% interval {speedup.low:.2f} to {speedup.high:.2f}, from {finding.rounds} rounds"
    )
    if finding.verdict == "no_difference":
        rival = f" The closest: {speedup.estimate:.2f}x {how} ({interval})." if speedup else ""
        return f"No difference: nothing was measurably better than the default, so keep it.{rival}"
    if any(row.baseline is None for row in finding.rows):
        rest = f" Elsewhere: {speedup.estimate:.2f}x ({interval})." if speedup else ""
        return f"{what} works on inputs where the default does not.{rest}"
    if speedup is None:
        return f"{what} is better than the default, over {over}."
    better = "faster" if result.objective.metric == "seconds" else f"better in {result.objective.metric}"
    return f"{what} is {speedup.estimate:.2f}x {better} than the default, {how} ({interval})."
