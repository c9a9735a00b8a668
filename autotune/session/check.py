"""Whether a job's stored best is still current, correct and as fast as it was."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from autotune.core.finding import Speedup
from autotune.core.run import Run
from autotune.core.values import Config, format_config
from autotune.jobs.jobs import RunnableJob
from autotune.jobs.verdicts import StoredVerdict, current_verdict, last_verdict
from autotune.measure.machine import changed_hardware
from autotune.session.confirm import Confirmation
from autotune.session.measuring import BRIEF, Measuring
from autotune.workloads.sources import fingerprint_parts

_ALLOWANCE_SECONDS = 30.0
# Two days' intervals can differ by a little more than either of them says.
_SLACK = 0.95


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
    if config not in job.space:
        return Checked("stale", f"the spec no longer allows {format_config(config)}", config)
    return None


def recheck(job: RunnableJob, measuring: Measuring) -> Checked:
    """For a job that is not stale: runs its best again, against the baseline that it once beat."""
    stored = _verdict(job)
    assert stored is not None and stored.finding.best is not None
    config, before = stored.finding.best.config, stored.finding.baseline
    confirmation = Confirmation(measuring, job.space, stored.objective, _ALLOWANCE_SECONDS)
    if measuring.reference.needed:
        runs = measuring.establish_reference(BRIEF)
        if measuring.reference.needed:
            return _fallen(next(run for run in reversed(runs) if not run.ok), config, stored)
    baseline = (
        before.config
        if before and before.ok and before.config != config and before.config in job.space
        else None
    )
    finding = confirmation.duel(config, baseline)
    if finding is None:
        assert confirmation.failure is not None
        return _fallen(confirmation.failure, config, stored)
    now, then = finding.speedup, stored.finding.speedup
    if now is None or then is None:
        works = "runs" if measuring.reference.expected is None else "correct"
        return Checked("ok", f"{format_config(config)} is current, and {works}", config)
    comparison = (
        f"{format_config(config)} is {now.estimate:.2f}x the default "
        f"(95% interval {now.low:.2f} to {now.high:.2f}), and was {then.estimate:.2f}x"
    )
    return Checked("slower" if now.high < then.low * _SLACK else "ok", comparison, config, now, then)


def _fallen(run: Run, config: Config, stored: StoredVerdict) -> Checked:
    which = "the best" if run.config == config else "the default"
    if run.ok:
        broken = " and ".join(stored.objective.broken_limits(run))
        return Checked("slower", f"{which} ({format_config(run.config)}) now breaks {broken}", config)
    return Checked(
        "wrong", f"{which} ({format_config(run.config)}) now fails, {run.status}: {run.reason}", config
    )
