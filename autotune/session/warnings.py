"""What a user should know before acting on a result."""

import math
import statistics
from collections.abc import Iterator, Sequence

from autotune.core.evidence import Evidence
from autotune.core.finding import Finding
from autotune.core.run import Run, Status
from autotune.core.values import format_count
from autotune.session.measuring import Measuring

# Idle machines show a few percent, from the sweep's own bookkeeping and from daemons.
_BUSY = 0.2
# Knobs seldom give more, while a program that prints its usage and leaves always does.
_TOO_GOOD = 20
_MOST_NAMED = 3


def warnings_of(measuring: Measuring, finding: Finding | None) -> list[str]:
    best = finding.best if finding else None
    evidence = list(measuring.observations)
    runs = [run for each in evidence for run in each.observations]
    found = [text for run in runs for text in run.warnings]
    found += [
        f"The node {node} was left out for a fault of its own: {reason}."
        for node, reason in measuring.runner.dismissed.items()
    ]
    if unmeasured := [run for run in measuring.unstored if not _ever_worked(run, evidence)]:
        found.append(
            f"{_some(measuring, unmeasured)} could not be measured: {unmeasured[0].reason}. "
            "That is a fault of the set-up and is not stored; mend it, and run the command again."
        )
    if cut_short := [each for each in measuring.open_questions() if each.status == Status.PRUNED]:
        found.append(
            f"{_some(measuring, cut_short)} could be better, but has only run until it was cut short."
        )
    if finding and measuring.reference.expected is None and _is_too_good(finding):
        found.append(
            f"The best is over {_TOO_GOOD} times better, and its output was not verified. Make sure that "
            "it does the work, and does not just exit with status 0; `verify` or `must_print` checks that."
        )
    found += [*_flakiness(measuring, best), *_busy(other_load(measuring)), *_lone_reference(evidence)]
    return list(dict.fromkeys(found))


def _is_too_good(finding: Finding) -> bool:
    gains = [finding.speedup.estimate] if finding.speedup else []
    for point in finding.frontier:
        gains += [
            each.speedup.estimate if each.speedup else math.inf
            for metric, each in point.against.items()
            if each.better and (each.speedup or point.run.metrics[metric] == 0)
        ]
    return max(gains, default=1) > _TOO_GOOD


def _ever_worked(run: Run, evidence: Sequence[Evidence]) -> bool:
    return any(each.worked and each.config == run.config for each in evidence)


def _some(measuring: Measuring, runs: Sequence[Run]) -> str:
    names = list(dict.fromkeys(measuring.describe(run.config) for run in runs))
    rest = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return "; ".join(names[:_MOST_NAMED]) + rest


def _flakiness(measuring: Measuring, best: Run | None) -> Iterator[str]:
    worked = [each for each in measuring.observations if each.worked]
    if excused := [run for each in worked if each.ok for run in each.failures]:
        starts = sum(len(each.observations) for each in worked if each.ok)
        own = sum(best is not None and run.config == best.config for run in excused)
        yield (
            f"The job is flaky: {len(excused)} of {starts} runs failed and worked when tried again"
            + (f", {own} of them with the best configuration" if own else "")
            + f". The last failure: {excused[-1].reason}."
        )
    for each in [each for each in worked if not each.ok][:_MOST_NAMED]:
        yield (
            f"{measuring.describe(each.config)} is flaky, and was ruled out: {len(each.failures)} of its "
            f"{format_count(len(each.observations), 'run')} gave {each.status} ({each.reason})."
        )


def other_load(measuring: Measuring) -> float:
    """The share of the job's cores that other processes took; 0 if it is as on an idle machine."""
    runs = (run for each in measuring.observations for run in each.observations)
    loads = [run.telemetry["other_load"] for run in runs if "other_load" in run.telemetry]
    return load if loads and (load := statistics.fmean(loads)) > _BUSY else 0.0


def _busy(load: float) -> Iterator[str]:
    if load:
        yield (
            f"The machine was busy: other processes took {load:.0%} of the cores that the job was timed on, "
            "which can change what is best. Sweep with --fresh when it is quiet."
        )


def _lone_reference(evidence: Sequence[Evidence]) -> Iterator[str]:
    statuses = [each.status for each in evidence]
    if statuses.count(Status.OK) == 1 and statuses.count(Status.WRONG_RESULT) > 1:
        yield (
            "Only one configuration matches the reference result. If the others are right, mend the default; "
            "if they differ by rounding, raise `verify.rtol`."
        )
