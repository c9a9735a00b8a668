"""Applies the loads of a ramp to one server, and gives the outcome of the level that it chooses."""

from collections.abc import Sequence
from dataclasses import replace

from autotune.core.curve import Curve, Load
from autotune.core.run import Status
from autotune.core.trial import Outcome, RampPlan, Server, Trial, TrialFailed
from autotune.core.values import format_value
from autotune.measure.server.service import Service
from autotune.measure.units import in_units
from autotune.stats.gauge import Gauge
from autotune.stats.ramp import Ramping

# A load that takes this many times as long as any lower level's, and longer than `stall_timeout`, is stuck.
_STUCK = 10
_NEAR = 1.25
_FALLS_BEHIND = "the server falls behind this rate, and its queue grows"


def find_level(service: Service, trial: Trial, server: Server, plan: RampPlan) -> Outcome:
    ramping = Ramping(list(plan.levels), Gauge(plan.objective, plan.knob, plan.variables), plan.leads)
    units: dict[str, str] = {}
    outcomes: list[Outcome] = []
    while (level := ramping.next_level()) is not None:
        if trial.needs_memory and outcomes and ramping.loads[-1].level > level:
            # The peak of a higher level would count against this one.
            service.stop()
        # A server that cannot start fails at every level, so this ends the ramp.
        service.ensure_started()
        load, command = plan.levels[level]
        patience = _patience(ramping.loads, level, server, trial.repeats or 1)
        outcome = _attempt(service, trial, replace(server, load=load, load_command=command), patience)
        outcome = in_units(outcome, units)
        if outcome.metrics:
            outcome = replace(outcome, metrics={plan.knob: level, **outcome.metrics})
        outcomes.append(outcome)
        ramping.loads.append(Load(level, outcome.metrics, outcome.reason))

    chosen = ramping.chosen
    outcome = next(each for each, load in zip(outcomes, ramping.loads, strict=True) if load is chosen)
    if chosen.failure:
        reason = f"at {plan.knob}={format_value(chosen.level)}: {outcome.reason}"
        raise TrialFailed(outcome.status, reason, outcome.output)
    curve = Curve(plan.knob, tuple(ramping.loads), chosen.level, plan.objective.key)
    # If the generator gave out just above this level, that is what set it.
    near = (
        each for each, load in zip(outcomes, ramping.loads, strict=True) if load.level <= _NEAR * chosen.level
    )
    doubts = dict.fromkeys(doubt for each in (outcome, *near) for doubt in each.doubts)
    return service.verified(replace(outcome, curve=curve, doubts=tuple(doubts)), trial)


def _patience(loads: Sequence[Load], level: float, server: Server, repeats: int) -> float | None:
    """The seconds after which a load tool is stuck. The built-in load tells a stall by itself."""
    lower = [load.metrics["seconds"] for load in loads if load.metrics and load.level < level]
    if not (lower and server.load_command):
        return None
    return max(_STUCK * repeats * max(lower), float(server.settings["stall_timeout"]))


def _attempt(service: Service, trial: Trial, server: Server, patience: float | None) -> Outcome:
    """Applies one load. Its failure is an outcome like any other, unless the set-up is to blame."""
    try:
        outcome = service.load(trial, server, patience)
    except TrialFailed as failure:
        if failure.outcome.setup_fault:
            raise
        return failure.outcome
    if outcome.telemetry.get("falls_behind"):
        return replace(outcome, status=Status.TIMEOUT, reason=_FALLS_BEHIND)
    return outcome
