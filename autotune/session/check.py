"""Whether a job's stored best is still current, correct and as fast as it was."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from typing import Any, Literal

from autotune.core.finding import Point, Speedup
from autotune.core.run import Run
from autotune.core.values import Config, format_config, format_count
from autotune.jobs.jobs import RunnableJob
from autotune.jobs.trade_offs import TradeOffs
from autotune.jobs.verdicts import StoredVerdict, current_verdict, last_verdict
from autotune.measure.machine import changed_hardware
from autotune.session.confirm import Confirmation
from autotune.session.frontier import Rounds
from autotune.session.measuring import BRIEF, Measuring
from autotune.session.warnings import other_load
from autotune.workloads.sources import fingerprint_parts

_ALLOWANCE_SECONDS = 30.0
# Two days' intervals can differ by a little more than either of them says.
_SLACK = 0.95
# However busy the machine, a winner must keep this share of its speed-up, and stay better than the default.
_LEFT_BY_LOAD = 0.5
_MOST_ROUNDS = 8


@dataclass(frozen=True)
class Checked:
    status: Literal["ok", "missing", "stale", "wrong", "slower"]
    reason: str
    config: Config | None = None
    # Against the baseline: now, and when it was tuned.
    speedup: Speedup | None = None
    stored_speedup: Speedup | None = None
    # None when nothing had to run.
    runner: str | None = None
    verified: bool = False
    warnings: Sequence[str] = ()

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.status == "ok", **asdict(self)}


def _verdict(job: RunnableJob) -> StoredVerdict | None:
    """The one for the spec's own objective; else the last, which may be for one given on the command line."""
    return current_verdict(job, job.objective) or last_verdict(job)


def as_tuned(job: RunnableJob) -> RunnableJob:
    """With its verdict's objective, so that the runs measure what that reads."""
    return replace(job, objective=stored.objective) if (stored := _verdict(job)) else job


def staleness(job: RunnableJob) -> Checked | None:
    """What is wrong with the stored best that shows without running it."""
    stored = _verdict(job)
    if stored is None or stored.finding.best is None:
        others = [count.job for count in job.store.jobs(job.job.workload) if count.job != job.job]
        if stored is None and (
            machines := [other.machine for other in others if other.inputs == job.job.inputs]
        ):
            return Checked(
                "stale",
                f"the hardware changed: it was tuned on {', '.join(machines)}, and this is {job.job.machine}",
            )
        return Checked("missing", f"{job.job} has no confirmed best; run `autotune sweep` first")
    config, parts = stored.finding.best.config, fingerprint_parts(job.workload)
    changed = [name for name in {**stored.parts, **parts} if stored.parts.get(name) != parts.get(name)]
    changed += [
        f"the hardware ({key})" for key in changed_hardware(stored.machine, job.machine, job.job.machine)
    ]
    if changed:
        return Checked("stale", f"changed since the sweep: {', '.join(changed)}", config)
    for each in (config, *(point.run.config for point in stored.finding.frontier)):
        if each not in job.space:
            return Checked("stale", f"the spec no longer allows {format_config(each)}", each)
    return None


def recheck(job: RunnableJob, measuring: Measuring) -> Checked:
    """For a job that is not stale: runs its best again, against the baseline that it once beat."""
    stored = _verdict(job)
    assert stored is not None and stored.finding.best is not None
    config, before = stored.finding.best.config, stored.finding.baseline
    if measuring.reference.needed:
        runs = measuring.establish_reference(BRIEF)
        if measuring.reference.needed:
            return _fallen(next(run for run in reversed(runs) if not run.ok), config, stored)
    baseline = before.config if before and before.ok and before.config in job.space else None
    if stored.finding.frontier:
        return _recheck_frontier(stored, config, baseline, measuring)
    confirmation = Confirmation(measuring, job.space, stored.objective, _ALLOWANCE_SECONDS)
    finding = confirmation.duel(config, None if baseline == config else baseline)
    if finding is None:
        assert confirmation.failure is not None
        return _fallen(confirmation.failure, config, stored)
    now, then = finding.speedup, stored.finding.speedup
    if now is None or then is None:
        return Checked("ok", f"{format_config(config)} is current, and {_works(measuring)}", config)
    return _compared(config, now, then, other_load(measuring))


def _works(measuring: Measuring) -> str:
    return "runs" if measuring.reference.expected is None else "correct"


def _compared(config: Config, now: Speedup, then: Speedup, load: float, metric: str = "") -> Checked:
    reason = (
        f"{format_config(config)} is {now.estimate:.2f}x the default{metric and f' in {metric}'} "
        f"(95% interval {now.low:.2f} to {now.high:.2f}), and was {then.estimate:.2f}x"
    )
    lost = now.high < then.low * _SLACK
    # Load does not slow all configurations alike. It explains no loss in a metric that does not vary.
    excusable = now.low < now.high and (now.low > 1 or then.low <= 1)
    if lost and excusable and now.high >= then.low * _SLACK * max(1 - load, _LEFT_BY_LOAD):
        lost, reason = False, f"{reason}; the load on the machine can explain that"
    return Checked("slower" if lost else "ok", reason, config, now, then)


def _recheck_frontier(
    stored: StoredVerdict, best: Config, baseline: Config | None, measuring: Measuring
) -> Checked:
    """Any of its points may be the one in use. A loss has to last through several rounds."""
    rounds, points = Rounds(measuring, stored.objective), stored.finding.frontier
    doubted, faults = list(points), []
    while doubted and rounds.count < _MOST_ROUNDS:
        rounds.run([*(point.run.config for point in doubted), *([] if baseline is None else [baseline])])
        if failed := [
            *chain(*rounds.failures.values()),
            *(each for each in measuring.observations if not each.ok),
        ]:
            return _fallen(failed[0], best, stored)
        if rounds.count > 1:
            found, load = rounds.trade_offs(), other_load(measuring)
            faults = [(p, fault) for p in doubted if (fault := _fault_of(p, found, baseline, stored, load))]
            doubted = [point for point, _ in faults]
    reason = f"the frontier of {format_count(len(points), 'point')} is current, and {_works(measuring)}"
    return faults[0][1] if faults else Checked("ok", reason, best)


def _fault_of(
    point: Point, found: TradeOffs, baseline: Config | None, stored: StoredVerdict, load: float
) -> Checked | None:
    config = point.run.config
    now, before = found.of(config), None if baseline is None else found.of(baseline)
    assert now is not None
    if not stored.objective.accepts(now.evidence):
        return _fallen(now.evidence, config, stored)
    for axis in found.axes:
        then = point.against[axis.metric].speedup if axis.metric in point.against else None
        if before and then and (speedup := axis.compare(now, before).speedup):
            checked = _compared(config, speedup, then, load, axis.metric)
            if checked.status != "ok":
                return checked
    return None


def _fallen(run: Run, config: Config, stored: StoredVerdict) -> Checked:
    which = "the best" if run.config == config else "the default"
    if any(point.run.config == run.config for point in stored.finding.frontier):
        which = "a point of the frontier"
    if run.ok:
        broken = " and ".join(stored.objective.broken_limits(run))
        return Checked("slower", f"{which} ({format_config(run.config)}) now breaks {broken}", config)
    return Checked(
        "wrong", f"{which} ({format_config(run.config)}) now fails, {run.status}: {run.reason}", config
    )
