"""Holds the runs of one job to those of its default configuration."""

from collections.abc import Sequence
from dataclasses import replace

from autotune.core.behaviour import Behaviour
from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.run import Status
from autotune.core.trial import Outcome
from autotune.core.values import Config, describe_config, format_value, key_of
from autotune.measure.behaviour import leftovers
from autotune.measure.behaviour.likeness import always_written, lost_number, missing_work, prints_like
from autotune.measure.behaviour.steady import compare_output
from autotune.measure.failures import SHELL_SIGNAL_BASE

# For each configuration: its first run, and its latest ones.
_MOST_KEPT = 5
# A shell's statuses from here on are for a program that could not start, or that a signal ended.
_NEVER_AN_ANSWER = SHELL_SIGNAL_BASE - 2
# A command that returns as soon as this has done nothing but start its background job.
_AT_ONCE_SECONDS = 0.02
_ESCAPE = "--no-verify (`verify = false`) allows it"
_WAIT = "End the command with `wait`, or start a service in `setup`"


class Judge:
    """Sees each run once, in the order in which they end.

    A run that ends before any of the default's is let through, and is judged when it is timed again.
    """

    def __init__(self, default: Config, *, is_timed: bool) -> None:
        self._default = default
        self._is_timed = is_timed
        self._runs: dict[str, list[Behaviour]] = {}
        self._wrong: dict[str, str] = {}
        # Stand in for the default's runs until it has run, as in a sweep that goes on.
        self.earlier: Sequence[Behaviour] = ()
        # How an earlier version of the job behaved, by a baseline file. Every run is then held to that.
        self.baseline: Behaviour | None = None
        # The first run of the default in an earlier sweep, if that left its work done.
        self.spoiler: Behaviour | None = None
        # The runs that did work of which the default shows nothing; None once another was like the default.
        self._dissenters: dict[str, Behaviour] | None = {}

    @property
    def defaults(self) -> Sequence[Behaviour]:
        return self._runs.get(key_of(self._default)) or self.earlier

    def judged(self, config: Config, outcome: Outcome, *, by_output: bool) -> Outcome:
        """The outcome, as a wrong result or with a doubt if its behaviour calls for that."""
        runs = outcome.behaviours
        if outcome.status != Status.OK or not runs:
            return outcome
        is_default = key_of(config) == key_of(self._default)
        if doubt := self._leftovers(config, runs):
            return replace(outcome, doubts=(*outcome.doubts, doubt))
        problems = [_crash(run) or self._unlike_reference(config, run, by_output=by_output) for run in runs]
        # One odd repeat may be chance, as a stall or a helper that is slow to end; a failed step never is.
        failed = [problem for problem, run in zip(problems, runs, strict=True) if run.failed_steps]
        problem = problems[-1] if all(problems) else next(filter(None, failed), None)
        if problem:
            self._wrong[key_of(config)] = problem
            output = "\n".join(runs[-1].lines[-20:])
            return Outcome(Status.WRONG_RESULT, telemetry=outcome.telemetry, reason=problem, output=output)
        self._keep(config, runs)
        doubts = self._about_default() if is_default else self._against_default(config, runs[-1], by_output)
        if self._is_timed and leftovers.is_cold_start(runs[0], runs[1:]):
            doubts.append(leftovers.COLD_START)
        return replace(outcome, doubts=(*outcome.doubts, *doubts))

    def verification(self, config: Config) -> tuple[bool, str]:
        if problem := self._wrong.get(key_of(config)):
            return False, f"Output was not verified: {problem}."
        runs = self._runs.get(key_of(config))
        defaults = self._runs.get(key_of(self._default))
        if not runs or not defaults:
            return False, "Output was not verified: there is no run of the default to compare it with."
        return compare_output(runs, defaults)

    def usual_behaviour(self, config: Config) -> Behaviour | None:
        """One behaviour that allows whatever any of the configuration's latest runs did."""
        runs = self._runs.get(key_of(config))
        if not runs:
            return None
        return Behaviour(
            min(run.seconds for run in runs),
            {step: status for run in runs for step, status in run.failed_steps.items()},
            left_running=any(run.left_running for run in runs),
            lines=runs[-1].lines,
            sizes=always_written(runs),
        )

    def _keep(self, config: Config, runs: Sequence[Behaviour]) -> None:
        kept = self._runs.setdefault(key_of(config), [])
        kept += runs
        del kept[1 : 1 - _MOST_KEPT]

    def _leftovers(self, config: Config, runs: Sequence[Behaviour]) -> Doubt | None:
        first, *later = [*self._runs.get(key_of(config), []), *runs]
        is_default = key_of(config) == key_of(self._default)
        doubt = leftovers.work_left_done(first, later, is_timed=self._is_timed)
        if is_default and doubt:
            self.spoiler = first
        elif is_default and self.spoiler:
            doubt = leftovers.work_left_done(self.spoiler, [first, *later], is_timed=self._is_timed)
            self.spoiler = self.spoiler if doubt else None
        return doubt or leftovers.nothing_to_do(runs[-1])

    def _unlike_reference(self, config: Config, run: Behaviour, *, by_output: bool) -> str | None:
        if self.baseline:
            references: Sequence[Behaviour] = [self.baseline]
            whose = "the baseline"
        elif self.defaults and key_of(config) != key_of(self._default):
            references = self.defaults
            whose = "the default"
        else:
            return None
        for step, status in run.failed_steps.items():
            if not any(step in each.failed_steps for each in references):
                return f"`{step}` failed with exit status {status}, which it does not with {whose}"
        if run.left_running and not any(each.left_running for each in references):
            return f"it left processes running, whose work is not timed; {whose} leaves none"
        if not by_output:
            return None
        knob_values = [format_value(value) for value in config.values()]
        return lost_number(run, references, knob_values, whose) or missing_work(run, references, whose)

    def _about_default(self) -> list[Doubt]:
        """Doubts about what the default does, which every other run is then allowed to do."""
        doubts = []
        for step, status in self._always_failed().items():
            text = f"`{step}` ends with exit status {status} with the default, so that is taken as normal"
            doubts.append(Doubt(DoubtKind.HIDDEN_FAILURE, text))
        if all(run.left_running for run in self.defaults):
            doubts.append(self._about_stragglers())
        return doubts

    def _about_stragglers(self) -> Doubt:
        if self._is_timed and all(run.left_busy for run in self.defaults):
            text = f"the command leaves its work running, so that is not timed. {_WAIT}; {_ESCAPE}"
            return Doubt(DoubtKind.UNTIMED_WORK, text)
        if self._is_timed and all(run.seconds < _AT_ONCE_SECONDS for run in self.defaults):
            text = (
                f"the command left processes behind and returned at once, so its work may be theirs. {_WAIT}"
            )
            return Doubt(DoubtKind.WORK_MAY_BE_UNTIMED, text)
        text = "every run left processes behind. They are ended after it, and are not timed"
        return Doubt(DoubtKind.PROCESSES_LEFT, text)

    def _always_failed(self) -> dict[str, int]:
        return {
            step: status
            for step, status in self.defaults[-1].failed_steps.items()
            if all(step in run.failed_steps for run in self.defaults)
        }

    def _against_default(self, config: Config, run: Behaviour, by_output: bool) -> list[Doubt]:
        """Refuses the sweep if this run shows that it is the default which does not do the job."""
        if not self.defaults:
            return []
        other = describe_config(config, self._default)
        problem = None
        for step, status in self._always_failed().items():
            if step not in run.failed_steps:
                problem = f"`{step}` fails with exit status {status}, and works with {other}"
        if self._is_timed and not run.left_running and all(each.left_running for each in self.defaults):
            problem = f"it leaves processes running, whose work is not timed, and {other} leaves none"
        if by_output and not problem:
            problem = self._outvoted(config, run, other)
        if not problem:
            return []
        text = f"the default does not do the job: {problem}. Choose another with --default; {_ESCAPE}"
        return [Doubt(DoubtKind.BAD_DEFAULT, text)]

    def _outvoted(self, config: Config, run: Behaviour, name: str) -> str | None:
        """How the default skips the work, once two other configurations agree and none is like it."""
        default = max(self.defaults, key=lambda each: each.seconds)
        problem = missing_work(default, [run], name) if default.lines else None
        if problem is None or self._dissenters is None:
            self._dissenters = None
            return None
        others = [each for key, each in self._dissenters.items() if key != key_of(config)]
        self._dissenters[key_of(config)] = run
        agree = any(prints_like(run, each) or run.files & each.files for each in others)
        return problem if agree else None


def _crash(run: Behaviour) -> str | None:
    """Describes a step that could not start or that a signal ended. Even the default may not have one."""
    for step, status in run.failed_steps.items():
        if _NEVER_AN_ANSWER <= status < SHELL_SIGNAL_BASE + 32:
            return f"`{step}` failed with exit status {status}; if that is harmless, add `|| true` to it"
    return None
