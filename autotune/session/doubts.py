"""The doubts that a session's runs raise as a whole. `core.doubts` says what follows from each kind."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace

from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.evidence import Evidence
from autotune.core.run import Run, Status
from autotune.core.values import format_config, format_count, key_of
from autotune.session.job_state import JobState
from autotune.session.measuring import Measuring
from autotune.stats.verdict import Verdict

# Idle machines show a few percent, from the sweep's own bookkeeping and from daemons.
_BUSY = 0.2
# Knobs seldom give more, while a program that skips its work often does.
_TOO_GOOD = 20
_MOST_NAMED = 3


def doubts_of(measuring: Measuring, verdict: Verdict | None = None) -> list[Doubt]:
    """Over many inputs, a kind of doubt is apt to hold on them all, so only its first input is named."""
    found = list(verdict.doubts) if verdict else []
    is_over_many = len(measuring.jobs) > 1
    for state in measuring.visited:
        named = {doubt.kind for doubt in found} if is_over_many else set()
        for doubt in _on_one_input(measuring, state):
            if doubt.kind not in named:
                where = f"On {format_config(state.inputs)}: " if is_over_many else ""
                found.append(replace(doubt, text=where + doubt.text))
    for node, reason in measuring.runner.dismissed.items():
        found.append(
            Doubt(DoubtKind.NODE_LEFT_OUT, f"The node {node} was left out for a fault of its own: {reason}.")
        )
    found += _unmeasured(measuring)
    found += _busy(measuring)
    if is_over_many:
        found += _across_inputs(measuring)
    if verdict and not verdict.verified and _largest_gain(verdict) > _TOO_GOOD:
        text = (
            f"The best is over {_TOO_GOOD} times better, and its output was not verified. Make sure that "
            "it does the work; `verify` or `must_print` checks that."
        )
        found.append(Doubt(DoubtKind.UNVERIFIED_GAIN, text))
    return list(dict.fromkeys(found))


def _on_one_input(measuring: Measuring, state: JobState) -> Iterator[Doubt]:
    results = list(state.observations)
    yield from (doubt for result in results for run in result.observations for doubt in run.doubts)
    cut_short = [result for result in state.open_questions() if result.status == Status.PRUNED]
    if cut_short:
        text = f"{_some(measuring, cut_short)} could be better, but has only run until it was cut short."
        yield Doubt(DoubtKind.NOT_MEASURED, text)
    yield from _flakiness(measuring, results, state.best)
    statuses = [result.status for result in results]
    if statuses.count(Status.OK) == 1 and statuses.count(Status.WRONG_RESULT) > 1:
        text = (
            "Only one configuration matches the reference result. If the others are right, mend the default; "
            "if they differ by rounding, raise `verify.rtol`."
        )
        yield Doubt(DoubtKind.LONE_REFERENCE, text)


def _across_inputs(measuring: Measuring) -> Iterator[Doubt]:
    barren = [state for state in measuring.visited if state.best is None]
    if barren and len(barren) < len(measuring.visited):
        text = (
            f"Nothing gave a valid result on {format_count(len(barren), 'input')}, such as "
            f"{format_config(barren[0].inputs)}, so there is no answer there."
        )
        default = barren[0].observations.of(barren[0].default)
        if default and default.failed:
            text += f" The default gave {default.status}: {default.reason}."
        yield Doubt(DoubtKind.NOTHING_VALID_ON_AN_INPUT, text)
    wrong = next((result for result in measuring.results if result.status == Status.WRONG_RESULT), None)
    if wrong:
        text = (
            f"{measuring.describe(wrong.config)} gave a wrong result on {format_config(wrong.job.inputs)}. "
            "What does so on any input is used on none."
        )
        yield Doubt(DoubtKind.WRONG_ON_AN_INPUT, text)


def _unmeasured(measuring: Measuring) -> Iterator[Doubt]:
    worked = {key_of(result.config) for result in measuring.results if result.worked}
    runs = [run for run in measuring.unstored if key_of(run.config) not in worked]
    if runs:
        text = (
            f"{_some(measuring, runs)} could not be measured: {runs[0].reason}. "
            "That is a fault of the set-up and is not stored; mend it, and run the command again."
        )
        yield Doubt(DoubtKind.NOT_MEASURED, text)


def _largest_gain(verdict: Verdict) -> float:
    gains = [1.0]
    for point in verdict.points:
        for against in (point.against, *(row.against for row in point.rows)):
            for metric, found in against.items():
                if found.better and found.speedup:
                    gains.append(found.speedup.estimate)
                elif found.better and point.run.metrics.get(metric) == 0:
                    gains.append(float("inf"))
    return max(gains)


def _some(measuring: Measuring, runs: Sequence[Run]) -> str:
    names = list(dict.fromkeys(measuring.describe(run.config) for run in runs))
    rest = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return "; ".join(names[:_MOST_NAMED]) + rest


def _flakiness(measuring: Measuring, results: Sequence[Evidence], best: Run | None) -> Iterator[Doubt]:
    worked = [result for result in results if result.worked]
    excused = [run for result in worked if result.ok for run in result.failures]
    if excused:
        starts = sum(len(result.observations) for result in worked if result.ok)
        own = sum(best is not None and run.config == best.config for run in excused)
        text = (
            f"The job is flaky: {len(excused)} of {starts} runs failed and worked when tried again"
            + (f", {own} of them with the best configuration" if own else "")
            + f". The last failure: {excused[-1].reason}."
        )
        yield Doubt(DoubtKind.FLAKY, text)
    for result in [result for result in worked if not result.ok][:_MOST_NAMED]:
        text = (
            f"{measuring.describe(result.config)} is flaky, and was ruled out: {len(result.failures)} of its "
            f"{format_count(len(result.observations), 'run')} gave {result.status} ({result.reason})."
        )
        yield Doubt(DoubtKind.FLAKY, text)


def other_load(measuring: Measuring) -> float:
    """The share of the job's cores that other processes took; 0 if it is as on an idle machine."""
    runs = (run for result in measuring.results for run in result.observations)
    loads = [run.telemetry["other_load"] for run in runs if "other_load" in run.telemetry]
    load = statistics.fmean(loads or [0.0])
    return load if load > _BUSY else 0.0


def _busy(measuring: Measuring) -> Iterator[Doubt]:
    load = other_load(measuring)
    # Load cannot change a metric that never varied, such as a size.
    names = measuring.objective.names
    varies = any(len(set(result.values(name))) > 1 for result in measuring.results for name in names)
    if load and (varies or "seconds" in names):
        text = (
            f"The machine was busy: other processes took {load:.0%} of the cores that the job was timed on, "
            "which can change what is best. Sweep again when it is quiet."
        )
        yield Doubt(DoubtKind.BUSY_MACHINE, text)
