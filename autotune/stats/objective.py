"""What "best" means."""

import ast
import operator
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from autotune.core.errors import InputError, unknown_name
from autotune.core.evidence import Evidence, summarise
from autotune.core.run import Run
from autotune.core.values import INACTIVE, Config, digest_of, key_of
from autotune.space.expressions import OF_DEFAULT, expression

AnyRun = TypeVar("AnyRun", bound=Run)
MetricNames = str | list[str] | tuple[str, ...] | None

# One run over a limit may be an outlier. Two that are also this share of the runs are not.
_LEAST_BREAKS = 2
_SHARE_OF_BREAKS = 0.25


@dataclass(frozen=True)
class Objective:
    """A metric to minimise or maximise, among the runs whose metrics and knobs meet every limit.

    `Objective.of` joins several into one, whose `metric` and `maximize` are those of the first.
    """

    metric: str = "seconds"
    maximize: bool = False
    # Conditions such as "seconds <= 2". A list, or a single one, is taken too.
    limits: tuple[str, ...] = ()
    # (metric, maximize) of each goal after the first.
    others: tuple[tuple[str, bool], ...] = field(default=(), kw_only=True)
    # The knobs that may be inactive. A limit that one leaves open is met; one that lacks a metric is not.
    optional: frozenset[str] = field(default=frozenset(), kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.metric, str) or not self.metric.strip():
            raise InputError(f"an objective needs the name of a metric, like 'seconds', not {self.metric!r}")
        if not isinstance(self.maximize, bool):
            raise InputError(f"maximize must be True or False, not {self.maximize!r}")
        given: Any = self.limits
        limits = (
            tuple(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else (given,)
        )
        for limit in limits:
            if not isinstance(limit, str):
                raise InputError(f"a limit is text, like 'seconds <= 2', not {limit!r}")
            expression(limit)
        object.__setattr__(self, "limits", limits)
        if twice := [name for name in self.metrics if self.metrics.count(name) > 1]:
            raise InputError(f"{twice[0]} is named as an objective twice; name each metric once")

    @classmethod
    def of(cls, given: "Objective | Sequence[Objective]") -> "Objective":
        """All of them as one, with their limits pooled."""
        if isinstance(given, Objective):
            return given
        if not (isinstance(given, Sequence) and given and all(isinstance(each, Objective) for each in given)):
            raise InputError(
                f"the objective must be one Objective, like Objective('seconds'), or a list, not {given!r}"
            )
        first, *others = [(goal.metric, goal.maximize) for each in given for goal in each.goals]
        limits = dict.fromkeys(limit for each in given for limit in each.limits)
        return cls(*first, tuple(limits), others=tuple(others))

    @cached_property
    def goals(self) -> tuple["Objective", ...]:
        """An objective of one metric for each of its metrics, each with all the limits."""
        if not self.others:
            return (self,)
        return tuple(
            Objective(*goal, self.limits, optional=self.optional)
            for goal in ((self.metric, self.maximize), *self.others)
        )

    @property
    def metrics(self) -> list[str]:
        return [self.metric, *(metric for metric, _ in self.others)]

    @property
    def several(self) -> bool:
        return bool(self.others)

    @property
    def key(self) -> str:
        """The same in any order of the limits, and however they are spaced."""
        limits = sorted({ast.unparse(expression(limit).tree) for limit in self.limits})
        return digest_of([self.metric, self.maximize, limits, *map(list, self.others)])

    @property
    def names(self) -> set[str]:
        """Every metric or knob that it reads."""
        in_limits = (name for limit in self.limits for name in expression(limit).names)
        return {*self.metrics, *(name.removeprefix(OF_DEFAULT) for name in in_limits)}

    @cached_property
    def of_default(self) -> frozenset[str]:
        """The metrics of the default that its limits read, as in `bytes <= 1.05 * default.bytes`."""
        names = (name for limit in self.limits for name in expression(limit).names)
        return frozenset(name.removeprefix(OF_DEFAULT) for name in names if name.startswith(OF_DEFAULT))

    def beside(self, run: AnyRun, default: Run | None) -> AnyRun:
        """The run, with those metrics of the default among its own. So it alone shows if it meets a limit."""
        if not (self.of_default and run.ok and default and default.ok):
            return run
        known = {
            OF_DEFAULT + name: default.metrics[name] for name in self.of_default & default.metrics.keys()
        }
        return replace(run, metrics=run.metrics | known)

    def beside_default(self, runs: Sequence[Run], default: Config) -> list[Run]:
        """One job's runs, each `beside` what those of the default among them add up to."""
        if not self.of_default:
            return list(runs)
        key = key_of(default)
        own = [run for run in runs if run.ok and key_of(run.config) == key]
        result = summarise(own) if own else None
        return [self.beside(run, run if key_of(run.config) == key else result) for run in runs]

    def check_names(self, metrics: Collection[str], others: Collection[str] = ()) -> None:
        for metric in self.metrics:
            if metric not in metrics:
                raise unknown_name("metric", metric, metrics)
        for limit in self.limits:
            expression(limit).check_names(
                [*metrics, *others, *(OF_DEFAULT + name for name in metrics if self.of_default)]
            )
            if _is_a_number(expression(limit).tree, others):
                raise InputError(f"the limit {limit!r} compares nothing; write it like '{self.metric} <= 2'")

    def changed(self, minimize: MetricNames, maximize: MetricNames, limits: Iterable[str]) -> "Objective":
        """With what the user gave in place of its own metrics, or of its own limits."""
        goals = [
            Objective(name, upwards)
            for upwards, names in ((False, minimize), (True, maximize))
            if names
            for name in (names if isinstance(names, list | tuple) else [names])
        ]
        return replace(
            Objective.of(goals or self), limits=tuple(limits) or self.limits, optional=self.optional
        )

    def require_one(self, what: str) -> None:
        if self.several:
            first, second, *_ = self.goals
            raise InputError(
                f"{what} needs one objective, not {len(self.goals)} ({', '.join(self.metrics)}). Keep one, "
                f"and limit the rest, as in --{'maximize' if first.maximize else 'minimize'} {first.metric} "
                f"--limit '{second.metric} {'>=' if second.maximize else '<='} N'"
            )

    def loss(self, run: Run) -> float:
        """In the first metric. Lower is better."""
        return -run.metrics[self.metric] if self.maximize else run.metrics[self.metric]

    def losses(self, run: Run) -> tuple[float, ...]:
        return tuple(goal.loss(run) for goal in self.goals)

    def measured(self, run: Run) -> bool:
        return run.ok and all(metric in run.metrics for metric in self.metrics)

    def _variables(self, run: Run) -> dict[str, Any]:
        return {**dict.fromkeys(self.optional, INACTIVE), **run.job.inputs, **run.config, **run.metrics}

    def broken_limits(self, run: Run) -> list[str]:
        """The limits that it does not meet. A limit on a metric that the run lacks counts as broken.

        Several runs of a configuration break a limit if their median does, or if too many of them do.
        """
        broken = self._broken_by(run)
        worked = run.worked if self.limits and isinstance(run, Evidence) and run.origin == "measured" else []
        if len(worked) < _LEAST_BREAKS:
            return broken
        counts = Counter(limit for each in worked for limit in self._broken_by(each))
        too_many = max(_LEAST_BREAKS, _SHARE_OF_BREAKS * len(worked))
        limits = (expression(limit).text for limit in self.limits)
        return [limit for limit in limits if limit in broken or counts[limit] >= too_many]

    def _broken_by(self, run: Run) -> list[str]:
        if not self.limits:
            return []
        values = self._variables(run)
        limits = map(expression, self.limits)
        return [limit.text for limit in limits if not (limit.names <= values.keys() and limit.holds(values))]

    def is_at_a_limit(self, result: Evidence) -> bool:
        """Whether just one of its runs broke a limit, and they are too few to write that one off."""
        worked = result.worked
        breaks = sum(bool(self._broken_by(run)) for run in worked)
        return breaks == 1 and 1 < len(worked) < _LEAST_BREAKS / _SHARE_OF_BREAKS

    def accepts(self, run: Run) -> bool:
        return self.measured(run) and not self.broken_limits(run)

    def ranked(self, runs: Iterable[AnyRun]) -> list[AnyRun]:
        """The runs that worked and met the limits, best first. Later metrics only break ties."""
        return sorted(filter(self.accepts, runs), key=self.losses)

    def frontier(self, runs: Iterable[AnyRun]) -> list[AnyRun]:
        """Of `ranked`, those that no other matches or beats in every metric. Of equal ones, the first."""
        kept: list[tuple[tuple[float, ...], AnyRun]] = []
        for run in self.ranked(runs):
            losses = self.losses(run)
            if not any(all(map(operator.le, earlier, losses)) for earlier, _ in reversed(kept)):
                kept.append((losses, run))
        return [run for _, run in kept]

    def closest(self, runs: Iterable[Run]) -> Run | None:
        """The run that worked and missed the limits by least."""
        return min(
            filter(self.measured, runs), key=lambda run: (self.excess(run), self.loss(run)), default=None
        )

    def excess(self, run: Run) -> float:
        """By how much it misses the limits, relative to them."""
        return sum(_relative_excess(limit, self._variables(run)) for limit in self.broken_limits(run))

    def __str__(self) -> str:
        limits = f" with {' and '.join(self.limits)}" if self.limits else ""
        goals = (f"{'most' if goal.maximize else 'least'} {goal.metric}" for goal in self.goals)
        return " and ".join(goals) + limits

    def to_json(self) -> dict[str, Any]:
        goals = [{"metric": goal.metric, "maximize": goal.maximize} for goal in self.goals]
        return {**goals[0], "limits": list(self.limits)} | ({"goals": goals} if self.several else {})

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Objective":
        others = tuple((goal["metric"], goal["maximize"]) for goal in data.get("goals", ())[1:])
        return cls(data["metric"], data["maximize"], tuple(data["limits"]), others=others)


def _is_a_number(tree: ast.AST, switches: Collection[str]) -> bool:
    """Whether a limit, or a part of it, is a quantity and not a condition. Any but 0 would count as met."""
    if isinstance(tree, ast.BoolOp):
        return any(_is_a_number(part, switches) for part in tree.values)
    if isinstance(tree, ast.UnaryOp):
        return not isinstance(tree.op, ast.Not)
    if isinstance(tree, ast.Name):
        return tree.id not in switches
    if isinstance(tree, ast.Constant):
        return not isinstance(tree.value, bool)
    return isinstance(tree, ast.BinOp | ast.Call | ast.Attribute)


def comparison_sides(limit: str) -> tuple[str, str] | None:
    """The (smaller, larger) sides of a limit such as `a <= b` or `b > a`; None for any other form."""
    tree = expression(limit).tree
    if not isinstance(tree, ast.Compare) or len(tree.ops) != 1:
        return None
    left, right = ast.unparse(tree.left), ast.unparse(tree.comparators[0])
    if isinstance(tree.ops[0], ast.Lt | ast.LtE):
        return left, right
    return (right, left) if isinstance(tree.ops[0], ast.Gt | ast.GtE) else None


def _relative_excess(limit: str, values: Mapping[str, Any]) -> float:
    sides = comparison_sides(limit)
    if sides is None or not expression(limit).names <= values.keys():
        return 1.0
    smaller, larger = (expression(side)(values) for side in sides)
    return (smaller - larger) / (max(abs(smaller), abs(larger)) or 1)
