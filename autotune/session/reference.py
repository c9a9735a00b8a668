"""What every run is held to: the default's result, and the way in which the default behaves.

Two runs of the default must agree on the result, since one could be wrong.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from autotune.core.behaviour import Behaviour
from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.run import Run, Status
from autotune.core.secrets import masked
from autotune.core.trial import Check, Outcome
from autotune.core.values import Config, key_of
from autotune.jobs.jobs import RunnableJob
from autotune.measure.behaviour.judge import Judge
from autotune.measure.results import difference, holds_nothing
from autotune.runners.blame import Attempt
from autotune.store.records import RunLog
from autotune.workloads.trials import Place, make_trial

_KIND = "references"
_BEHAVIOUR_KIND = "behaviours"
_MOST_STORED_LINES = 50
# A baseline file goes into git, so it keeps only the end of the output, where a result usually stands.
_LINES_IN_A_BASELINE = 5
_CLOCKED_METRICS = {"seconds", "cpu_seconds", "joules"}
# Two wrong results are outvoted. Nothing else can run without a reference, so crashes get a second round.
_MOST_RESULTS = 4
_MOST_CRASHES = 4


class Reference:
    def __init__(self, job: RunnableJob, log: RunLog, earlier: Sequence[Run]) -> None:
        self._job = job
        self._log = log
        spec = job.workload.spec
        self._name = f"{job.version}-{key_of(job.space.default)}"
        # Whether the spec's own function gives it.
        self.is_computed = bool(spec.verify and spec.verify.reference)
        stored = log.document(_KIND, self._name)
        # A stored one is agreed on once a second run has matched it.
        agreed = sum(run.ok for run in earlier) >= (2 if stored and not self.is_computed else 1)
        gives_result = spec.verify is not False and bool(spec.verify or spec.function)
        self.needed = gives_result and (stored is None or not agreed)
        # None while it is needed, and where the job gives nothing to compare.
        self.expected: Any = None if self.needed or holds_nothing(stored or None) else stored

        clocked = _CLOCKED_METRICS - spec.metrics.keys()
        self._judge = Judge(job.space.default, is_timed=bool(job.objective.names & clocked))
        self._has_saved_behaviour = False
        kept = log.document(_BEHAVIOUR_KIND, self._name) or {}
        if earlier and kept.get("default"):
            self._judge.earlier = [Behaviour(**kept["default"])]
        if kept.get("spoiler"):
            self._judge.spoiler = Behaviour(**kept["spoiler"])

    def checked(self, config: Config, outcome: Outcome) -> Outcome:
        """The outcome, held to the default's behaviour. Every outcome of the job must pass through here."""
        judge = self._judge
        spoiler = judge.spoiler
        outcome = judge.judged(config, outcome, by_output=self.expected is None and not self.needed)
        has_news = bool(judge.defaults) and not self._has_saved_behaviour
        if has_news or judge.spoiler is not spoiler:
            self._has_saved_behaviour = True
            default = judge.defaults[-1] if judge.defaults else None
            document = {"default": _to_json(default), "spoiler": _to_json(judge.spoiler)}
            self._log.save_document(_BEHAVIOUR_KIND, self._name, masked(document))
        return replace(outcome, doubts=(*outcome.doubts, *self._limits_without_a_unit(outcome)))

    def _limits_without_a_unit(self, outcome: Outcome) -> Iterator[Doubt]:
        for name in outcome.converted:
            for limit in self._job.objective.limits:
                words = re.findall(r"[\w.]+", limit)
                # A limit that is relative to the default's value holds in any unit.
                if name in words and f"default.{name}" not in words:
                    text = (
                        f"{name} is printed in more than one unit, so `{limit}` could be meant in either. "
                        f"Give the metric a `unit`, or a name that ends in one, such as {name}_ms"
                    )
                    yield Doubt(DoubtKind.UNIT_OF_LIMIT_UNKNOWN, text)

    def keep(self, result: Any) -> None:
        self.needed = False
        self.expected = result
        self._log.save_document(_KIND, self._name, result or {})

    def as_baseline(self, config: Config) -> dict[str, Any]:
        """What a baseline file keeps, so that later versions of the job can be held to today's."""
        kept: dict[str, Any] = {"result": self.expected}
        usual = self._judge.usual_behaviour(config)
        if usual:
            kept["behaviour"] = masked(
                {
                    "seconds": float(f"{usual.seconds:.3g}"),
                    "failed_steps": usual.failed_steps,
                    "left_running": usual.left_running,
                    "lines": list(usual.lines[-_LINES_IN_A_BASELINE:]),
                    "sizes": usual.sizes,
                }
            )
        return kept

    def hold_to(self, kept: Mapping[str, Any]) -> None:
        """Holds every run to what `as_baseline` gave, in place of the default's runs."""
        self.needed = False
        self.expected = kept.get("result")
        if kept.get("behaviour"):
            self._judge.baseline = Behaviour(**kept["behaviour"])

    def verification(self, config: Config) -> tuple[bool, str]:
        """Whether this configuration's output was verified, and one sentence on that for the user."""
        workload = self._job.workload
        if self.expected is not None:
            return True, "Output was verified against the reference."
        if workload.spec.verify is False:
            return False, "Output was not verified, since that is turned off."
        if workload.kind == "function" and self._job.objective.names.difference(
            workload.metric_names, workload.spec.knobs, workload.spec.inputs
        ):
            return False, "Output was not compared with the default's; the function's own metrics judge it."
        if workload.spec.verify or workload.kind == "function":
            return False, "Output was not verified: the default gives nothing to compare."
        if workload.kind == "server":
            return False, "The server's answers were not verified; `verify` says what must match."
        verified, sentence = self._judge.verification(config)
        return verified, masked(sentence)

    def _difference(self, result: Any, expected: Any) -> str | None:
        if result is None or expected is None:
            return None if result is expected else "only one of two runs gave a result"
        job = self._job
        trial = make_trial(job.workload, job.space.default, job.job.inputs, Place(job.machine, Path()))
        return difference(result, expected, trial.check or Check())

    def _agreed(self, attempts: Sequence[Attempt]) -> Attempt | None:
        worked = [attempt for attempt in attempts if attempt.run.ok]
        if worked and all(attempt.result is None for attempt in worked):
            return worked[0]
        return next((a for a, b in combinations(worked, 2) if not self._difference(b.result, a.result)), None)

    def is_settled_by(self, attempts: Sequence[Attempt]) -> bool:
        """Whether the default has run often enough, to agree or to show that it will not."""
        statuses = [attempt.run.status for attempt in attempts]
        results = statuses.count(Status.OK) + statuses.count(Status.WRONG_RESULT)
        hopeless = Status.UNSUPPORTED in statuses or (Status.TIMEOUT in statuses and not results)
        crashes = len(statuses) - results
        return (
            bool(self._agreed(attempts)) or hopeless or results >= _MOST_RESULTS or crashes >= _MOST_CRASHES
        )

    def judged(self, worked: Sequence[Attempt]) -> list[Attempt]:
        """Keeps the result that they agree on, and marks the others as wrong."""
        if agreed := self._agreed(worked):
            self.keep(agreed.result)

        def judge(attempt: Attempt) -> Attempt:
            other = agreed or next((other for other in worked if other is not attempt), attempt)
            if (problem := self._difference(attempt.result, other.result)) is None:
                return attempt
            reason = f"its result changes from run to run: {problem}"
            return replace(attempt, run=replace(attempt.run, status=Status.WRONG_RESULT, reason=reason))

        return list(map(judge, worked))


def _to_json(behaviour: Behaviour | None) -> dict[str, Any] | None:
    if behaviour is None:
        return None
    return asdict(replace(behaviour, lines=behaviour.lines[-_MOST_STORED_LINES:], named=()))
