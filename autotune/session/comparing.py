"""Compares rivals with a base, in the same interleaved rounds that confirm a sweep. Nothing is stored."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from autotune.core.case import Case
from autotune.core.doubts import Consequence
from autotune.core.errors import AutotuneError
from autotune.core.evidence import Evidence
from autotune.core.run import Status
from autotune.jobs.jobs import RunnableJob
from autotune.measure.behaviour.steady import difference_named
from autotune.runners.sides import SIDE, SidesRunner
from autotune.runners.time_limit import OutOfTime, TimeLimit
from autotune.runners.watcher import Watcher
from autotune.session.doubts import other_load
from autotune.session.job_state import BRIEF
from autotune.session.measuring import Measuring
from autotune.session.retiming import Retiming
from autotune.session.rounds import Candidate, Rounds
from autotune.space.space import Space
from autotune.stats.objective import Objective
from autotune.stats.pairs import Speedup, smallest_visible
from autotune.stats.panel import Panel
from autotune.stats.points import Point
from autotune.stats.rivalry import LOOKS, USUAL_PAIRS, GateKind, RivalKind, Rivalry
from autotune.store.memory import MemoryLog

# Without a time limit, it goes past the usual number of pairs for no longer than this.
_PATIENCE_SECONDS = 600
# A rival is to blame for its crashes once chance would give it so many of them less often than this.
_TOO_UNLIKELY = 0.001
# Less unlikely than this, they are not looked into.
_SUSPICIOUS = 0.15


@dataclass(frozen=True)
class Rival:
    """How one side did against the base."""

    name: str
    kind: RivalKind
    # Its figures, if it worked.
    point: Point | None = None
    speedup: Speedup | None = None
    pairs: int = 0
    # About the smallest difference that the pairs would have shown, as a share.
    detectable: float | None = None
    gate: GateKind | None = None
    # Why it is `worse` whatever its speed, in words that follow its name; and the end of what it printed.
    problem: str = ""
    output: str = ""
    # Whether its output was compared with the base's and is equal, and a sentence on that.
    verified: bool = False
    verification: str = ""
    outputs_differ: bool = False

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "verdict": self.kind,
            **_figures(self.point),
            "speedup": self.speedup and asdict(self.speedup),
            "pairs": self.pairs,
            "detectable": self.detectable,
            "gate": self.gate,
            "problem": self.problem,
            "verified": self.verified,
            "outputs_differ": self.outputs_differ,
            "verification": self.verification,
        }


def _figures(point: Point | None) -> dict[str, Any]:
    if point is None:
        return {"metrics": {}, "spread": {}, "samples": 0}
    return {"metrics": point.run.metrics, "spread": dict(point.spread), "samples": point.samples}


@dataclass(frozen=True)
class Compared:
    base_name: str
    base: Point | None
    rivals: Sequence[Rival]
    objective: Objective
    machine: str
    # The slowdown beyond which the gate fails, as a share; None without a gate.
    tolerance: float | None = None
    warnings: Sequence[str] = ()
    interrupted: bool = False

    @property
    def exit_status(self) -> int:
        if any(rival.problem or rival.gate == "failed" for rival in self.rivals):
            return 1
        return 3 if any(rival.gate == "undecided" for rival in self.rivals) else 0

    def to_json(self) -> dict[str, Any]:
        """The verdict and the speed-up at the top are those of the rival that did worst."""
        order = ("worse", "undecided", "no_difference", "better")
        worst = min(self.rivals, key=lambda rival: order.index(rival.kind))
        differences = [f"{each.name}: {each.verification}" for each in self.rivals if each.outputs_differ]
        return {
            "verdict": worst.kind,
            "speedup": worst.speedup and asdict(worst.speedup),
            "ok": self.exit_status == 0 and not self.interrupted,
            "base": {"name": self.base_name, **_figures(self.base)},
            "rivals": [rival.to_json() for rival in self.rivals],
            "objective": self.objective.to_json(),
            "fail_if_slower": self.tolerance,
            "machine": self.machine,
            "warnings": [*differences, *self.warnings],
            "interrupted": self.interrupted,
        }


def compare_sides(
    base: RunnableJob, runner: SidesRunner, watcher: Watcher, limit: TimeLimit, tolerance: float | None = None
) -> Compared:
    """`base` is the job of the runner's first side. Its spec says how all the sides are verified."""
    knobs = {name: [value] for name, value in runner.sides[0].config.items()}
    space = Space({**knobs, SIDE: list(range(len(runner.sides)))})
    measuring = Measuring([replace(base, space=space)], runner, MemoryLog(), watcher, limit=limit)
    rounds = _SideRounds(measuring, runner, tolerance)
    interrupted = False
    try:
        rounds.run_all()
    except OutOfTime:
        pass
    except KeyboardInterrupt:
        interrupted = True
    finally:
        measuring.abandon()
    return Compared(
        runner.sides[0].name,
        rounds.figures(rounds.baseline),
        [rounds.rival(candidate) for candidate in rounds.rivals],
        measuring.objective,
        base.machine.name,
        tolerance,
        rounds.warnings(),
        interrupted,
    )


def _place(candidate: Candidate) -> int:
    return int(candidate[0].config[SIDE])


def _of_the_base(text: str) -> str:
    """Runs are judged as a sweep's are, whose words call the base the default."""
    return text.replace("the default", "the base")


class _SideRounds(Rounds):
    """Rounds that go on until each rival's standing is clear, be it better or worse."""

    stage = "timing against the base"

    def __init__(self, measuring: Measuring, runner: SidesRunner, tolerance: float | None) -> None:
        state = measuring.first
        places = range(len(runner.sides))
        base, *self.rivals = ((Case(state.inputs, state.default | {SIDE: place}),) for place in places)
        super().__init__(Retiming(measuring), Panel.of_one(state.inputs), base, {})
        self._runner = runner
        self._tolerance = None if tolerance is None else math.log1p(tolerance)
        self._patience = TimeLimit(_PATIENCE_SECONDS if measuring.limit.seconds == math.inf else None)
        # The rivals that need no more rounds.
        self._settled: set[Candidate] = set()

    def run_all(self) -> None:
        """Each side's first run builds it and warms it up, and is in no pair."""
        measuring = self._measuring
        measuring.establish_reference(measuring.first, BRIEF)
        for (case,) in (self.baseline, *self.rivals):
            if measuring.result(case) is None:
                self._retiming.run(case, "building and warming up")
            self._check_base()
        self.run(self.rivals)
        self._check_base()

    def _check_base(self) -> None:
        result = self._measuring.result(self.baseline[0])
        assert result is not None
        if not self._objective.measured(result) or self._measuring.first.reference.needed:
            problem = self._failure(result) if result.failed else "gives no result to compare with"
            raise AutotuneError(f"the base, {self._runner.sides[0].name}, {problem}\n{result.output}".strip())

    def _failure(self, result: Evidence) -> str:
        reason = _of_the_base(result.reason)
        if result.status == Status.WRONG_RESULT:
            return f"gives a wrong result: {reason}"
        return f"does not build: {reason}" if result.status == Status.BUILD_FAILED else f"fails: {reason}"

    def _rivalries(self, candidate: Candidate) -> list[Rivalry]:
        """One for each metric of the objective."""
        pairs = self.rounds_of(candidate)
        return [Rivalry(each, pairs, self._tolerance) for each in self.against(candidate).values()]

    def _needs_a_round(self, candidate: Candidate, fewest: int, is_beaten: bool) -> bool:
        [case] = candidate
        if candidate in self._settled or not self._is_paired(case, self.baseline[0]):
            return False
        done = self.rounds_of(candidate)
        if (
            not self.stands(candidate)
            or done >= LOOKS[-1]
            or (done >= USUAL_PAIRS and self._patience.left < 0)
        ):
            return False
        if done not in LOOKS:
            return True
        may_crash_more = (
            _TOO_UNLIKELY < self._chance_of_crashes(candidate) < _SUSPICIOUS and done < USUAL_PAIRS
        )
        if may_crash_more or any(each.needs_more for each in self._rivalries(candidate)):
            return True
        self._settled.add(candidate)
        return False

    def _chance_of_crashes(self, candidate: Candidate) -> float:
        """That so many of its own and the base's crashes would be its own, if the two were alike."""
        own = self._runner.crashes[_place(candidate)]
        total = own + self._runner.crashes[0]
        return sum(math.comb(total, count) for count in range(own, total + 1)) / 2**total

    def figures(self, candidate: Candidate) -> Point | None:
        result = self._measuring.result(candidate[0])
        if result is None or not self._objective.measured(result):
            return None
        return Point.of(self._summary(candidate[0]), self._objective.metrics)

    def _problem(self, candidate: Candidate) -> str:
        [case] = candidate
        result = self._measuring.result(case)
        if result is None:
            return ""
        if result.failed:
            return self._failure(result)
        if not self.stands(candidate):
            broken = self._objective.broken_limits(self.fallen.get(case, result))
            return f"breaks {' and '.join(broken)}" if broken else "fails now and then"
        if self._chance_of_crashes(candidate) <= _TOO_UNLIKELY:
            crashes = self._runner.crashes
            return f"crashed in {crashes[_place(candidate)]} starts, and the base in {crashes[0]}"
        return ""

    def rival(self, candidate: Candidate) -> Rival:
        has_gate = self._tolerance is not None
        rival = Rival(self._runner.sides[_place(candidate)].name, "undecided", self.figures(candidate))
        result = self._measuring.result(candidate[0])
        problem = self._problem(candidate)
        if result and problem:
            gate: GateKind | None = "failed" if has_gate else None
            return replace(rival, kind="worse", gate=gate, problem=problem, output=result.output)
        rivalries = self._rivalries(candidate) if result else []
        if not rivalries or self._is_spoiled(candidate):
            return replace(rival, gate="undecided" if has_gate else None)

        first = rivalries[0]
        gates = {each.gate(is_last=True) for each in rivalries} if has_gate else set()
        worst_first: Sequence[GateKind] = ("failed", "undecided", "passed")
        verified, verification = self._measuring.verification(candidate)
        difference = difference_named(verification)
        if difference:
            verification = f"The outputs differ: {difference}. With `verify`, a wrong result fails."
        return replace(
            rival,
            outputs_differ=bool(difference),
            kind=first.kind,
            speedup=first.comparison.speedup,
            pairs=first.pairs,
            detectable=math.expm1(min(smallest_visible(first.comparison, max(first.pairs, 2)), 10)),
            gate=next((kind for kind in worst_first if kind in gates), None),
            verified=verified,
            verification=_of_the_base(verification).replace("`verify`", "--verify"),
        )

    def _is_spoiled(self, candidate: Candidate) -> bool:
        """Whether what was timed may not have been the work."""
        results = filter(None, map(self._measuring.result, (*candidate, *self.baseline)))
        return any(doubt.consequence == Consequence.UNDECIDED for each in results for doubt in each.doubts)

    def warnings(self) -> list[str]:
        texts = [_of_the_base(doubt.text) for result in self._measuring.results for doubt in result.doubts]
        for place, count in self._runner.crashes.items():
            result = self._measuring.result([self.baseline, *self.rivals][place][0])
            if count and result and result.ok:
                name = self._runner.sides[place].name
                texts.append(f"{name} is flaky: {count} of its starts crashed, and were made again.")
        load = other_load(self._measuring)
        if load:
            texts.append(f"The machine was busy: other processes took {load:.0%} of the cores.")
        return list(dict.fromkeys(texts))
