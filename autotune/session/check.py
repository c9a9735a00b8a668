"""Whether a job's stored answer is still current, correct and as fast as it was."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from autotune.core.case import Case
from autotune.core.doubts import Consequence
from autotune.core.run import Run
from autotune.core.values import Config, format_config, format_count, key_of
from autotune.jobs.jobs import RunnableJob
from autotune.jobs.staleness import changes_for_a_look_up
from autotune.session.beginning import changed_parts
from autotune.session.doubts import doubts_of, other_load
from autotune.session.job_state import BRIEF
from autotune.session.measuring import Measuring
from autotune.session.retiming import Retiming
from autotune.session.rounds import Candidate, Rounds
from autotune.stats.pairs import Comparison, Speedup
from autotune.stats.panel import Panel
from autotune.stats.points import Point
from autotune.store.sweep_record import Sweep
from autotune.store.sweeps import Sweeps
from autotune.store.upgrades.machines import changed_hardware
from autotune.workloads.sources import fingerprint_parts

CheckStatus = Literal["ok", "missing", "stale", "wrong", "slower", "undecided"]

# Two days' intervals can differ by a little more than either of them says.
_SLACK = 0.95
# However busy the machine, a winner must keep this share of its speed-up, and stay better than the default.
_LEFT_BY_LOAD = 0.5
# Each point of a frontier gets the first number of rounds. A loss has to last through the second.
_ROUNDS_OF_A_POINT = 2
_ROUNDS_OF_A_LOSS = 8


@dataclass(frozen=True)
class Checked:
    status: CheckStatus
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


def with_doubts(checked: Checked, measuring: Measuring) -> Checked:
    """Adds the doubts of its runs. One that would leave a sweep undecided keeps a check from passing."""
    doubts = doubts_of(measuring)
    spoiling = [doubt for doubt in doubts if doubt.consequence == Consequence.UNDECIDED]
    if spoiling and checked.status == "ok":
        checked = Checked("undecided", spoiling[0].text, checked.config)
    warnings = [doubt.text for doubt in doubts if doubt.text != checked.reason]
    return replace(checked, runner=measuring.runner.name, warnings=warnings)


def sweep_to_check(job: RunnableJob, *, any_inputs: bool) -> Sweep | None:
    """The latest sweep that decided on an answer for this job, also if that is stale by now.

    With `any_inputs`, a sweep over many counts although this job's inputs were not among them.
    """
    stored = Sweeps(job.store)
    for sweep in stored.of_workload(job.job.workload) if any_inputs else stored.of_job(job.job):
        best = sweep.decided and sweep.decided.best
        if not best or sweep.machine != job.job.machine:
            continue
        if sweep.scope == "input":
            is_about_it = sweep.covers(job.job)
        else:
            is_about_it = any_inputs or best.row_on(job.job.inputs) is not None
        if is_about_it:
            return sweep
    return None


def _points(sweep: Sweep) -> Sequence[Point]:
    assert sweep.verdict is not None
    return sweep.verdict.points


def _config_on(point: Point, job: RunnableJob) -> Config:
    row = point.row_on(job.job.inputs)
    return row.config if row else point.run.config


def staleness(jobs: Sequence[RunnableJob], sweep: Sweep | None) -> Checked | None:
    """What is wrong with the sweep's answer on these jobs that shows without running it."""
    first = jobs[0]
    if sweep is None:
        others = [count.job for count in first.store.jobs(first.job.workload) if count.job != first.job]
        machines = [other.machine for other in others if other.inputs == first.job.inputs]
        if machines and not first.observations():
            where = f"it was tuned on {', '.join(machines)}, and this is {first.job.machine}"
            return Checked("stale", f"the hardware changed: {where}")
        return Checked("missing", f"{first.job} has no confirmed best; run `autotune sweep` first")

    changed = changed_parts(sweep, fingerprint_parts(first.workload))
    if not changed and sweep.fingerprint != first.fingerprint:
        changed.append("its spec, sources or tools")
    changed += dict.fromkeys(change for job in jobs for change in changes_for_a_look_up(job, sweep))
    hardware = changed_hardware(sweep.hardware, first.machine, first.job.machine)
    changed += [f"the hardware ({key})" for key in hardware]
    if changed:
        return Checked(
            "stale", f"changed since the sweep: {', '.join(changed)}", _config_on(_points(sweep)[0], first)
        )
    for point in _points(sweep):
        for job in jobs:
            config = _config_on(point, job)
            if config not in job.space:
                return Checked("stale", f"the spec no longer allows {format_config(config)}", config)
    return None


class Recheck:
    """Runs a current answer again on the `measuring`'s inputs, against the baseline that it beat."""

    def __init__(self, sweep: Sweep, measuring: Measuring) -> None:
        assert sweep.verdict is not None
        self._verdict = sweep.verdict
        self._measuring = measuring
        jobs = measuring.jobs
        weights = dict(zip(map(key_of, sweep.inputs), sweep.weights, strict=True))
        inputs = [job.job.inputs for job in jobs]
        panel = Panel(inputs, [weights[key_of(each)] for each in inputs], sweep.worst_case)
        self._candidates = {
            tuple(Case(job.job.inputs, _config_on(point, job)) for job in jobs): point
            for point in _points(sweep)
        }
        self._best = next(iter(self._candidates))
        self._retiming = Retiming(measuring)
        self._rounds = Rounds(self._retiming, panel, tuple(map(self._baseline_on, jobs, self._best)), {})

    def _baseline_on(self, job: RunnableJob, best: Case) -> Case:
        """Where the baseline did not work, the best is compared with nothing."""
        baseline = self._verdict.baseline
        row = self._verdict.points[0].row_on(job.job.inputs)
        if row:
            return Case(row.inputs, job.space.default) if row.baseline else best
        has_worked = baseline and baseline.run.ok and baseline.run.config in job.space
        return Case(job.job.inputs, baseline.run.config) if baseline and has_worked else best

    def run(self) -> Checked:
        measuring = self._measuring
        rounds = self._rounds
        cases = dict.fromkeys(case for each in (rounds.baseline, *self._candidates) for case in each)
        for case in cases:
            state = measuring.on(case.inputs)
            if not measuring.establish_reference(state, BRIEF):
                return self._fallen(next(result for result in state.observations if not result.ok))
            if measuring.result(case) is None:
                self._retiming.run(case, "checking")

        rounds.run(list(self._candidates), fewest_of_others=_ROUNDS_OF_A_POINT)
        doubted = [each for each in self._candidates if self._compared(each).status != "ok"]
        rounds.run(doubted, fewest=_ROUNDS_OF_A_LOSS, fewest_of_others=_ROUNDS_OF_A_LOSS)
        for case in cases:
            result = rounds.fallen.get(case) or measuring.result(case)
            assert result is not None
            is_an_answer = any(case in candidate for candidate in self._candidates)
            if not result.ok or (is_an_answer and not measuring.objective.accepts(result)):
                return self._fallen(result)

        checked = list(map(self._compared, self._candidates))
        verified = measuring.verification([case for each in self._candidates for case in each])[0]
        found = next((each for each in checked if each.status != "ok"), checked[0])
        if found.status == "ok" and (len(checked) > 1 or found.speedup is None):
            name = self._name(self._best) if len(checked) == 1 else f"the frontier of {len(checked)} points"
            found = replace(found, reason=f"{name} is current, and {'correct' if verified else 'runs'}")
        return replace(found, verified=verified)

    def _config(self, candidate: Candidate) -> Config | None:
        """None for a table over several inputs."""
        is_table = self._verdict.scope == "table" and len(candidate) > 1
        return None if is_table else candidate[0].config

    def _name(self, candidate: Candidate) -> str:
        config = self._config(candidate)
        name = "the table" if config is None else format_config(config)
        return f"{name}, over {format_count(len(candidate), 'input')}," if len(candidate) > 1 else name

    def _then(self, candidate: Candidate) -> dict[str, Comparison]:
        point = self._candidates[candidate]
        row = point.row_on(candidate[0].inputs) if len(candidate) == 1 else None
        against = dict((row or point).against)
        if not (against or row) and candidate == self._best and self._verdict.speedup:
            return {self._verdict.objective.metric: Comparison(True, False, self._verdict.speedup)}
        return against

    def _compared(self, candidate: Candidate) -> Checked:
        """By the first metric in which it has lost; else by the objective's first."""
        found = []
        then = self._then(candidate)
        now = self._rounds.against(candidate) if self._rounds.stands(candidate) else {}
        for metric, comparison in now.items():
            stored = then[metric].speedup if metric in then else None
            if comparison.speedup and stored:
                in_metric = f" in {metric}" if len(now) > 1 else ""
                found.append(self._in_one_metric(candidate, comparison.speedup, stored, in_metric))
        found.sort(key=lambda checked: checked.status == "ok")
        return found[0] if found else Checked("ok", "", self._config(candidate))

    def _in_one_metric(self, candidate: Candidate, now: Speedup, then: Speedup, in_metric: str) -> Checked:
        reason = (
            f"{self._name(candidate)} is {now.estimate:.2f}x the default{in_metric} "
            f"(95% interval {now.low:.2f} to {now.high:.2f}), and was {then.estimate:.2f}x"
        )
        has_lost = now.high < then.low * _SLACK
        # Load does not slow all configurations alike. It explains no loss in a metric that does not vary.
        is_excusable = now.low < now.high and (now.low > 1 or then.low <= 1)
        left_by_load = max(1 - other_load(self._measuring), _LEFT_BY_LOAD)
        if has_lost and is_excusable and now.high >= then.low * _SLACK * left_by_load:
            has_lost = False
            reason += "; the load on the machine can explain that"
        return Checked("slower" if has_lost else "ok", reason, self._config(candidate), now, then)

    def _fallen(self, run: Run) -> Checked:
        which = "the default"
        if any(Case.of(run) in candidate for candidate in self._candidates):
            which = "a point of the frontier" if self._verdict.frontier else "the best"
        where = f" on {format_config(run.job.inputs)}" if len(self._best) > 1 else ""
        name = f"{which} ({format_config(run.config)}){where}"
        if run.ok:
            broken = " and ".join(self._measuring.objective.broken_limits(run))
            return Checked("slower", f"{name} now breaks {broken}", self._config(self._best))
        return Checked("wrong", f"{name} now fails, {run.status}: {run.reason}", self._config(self._best))
