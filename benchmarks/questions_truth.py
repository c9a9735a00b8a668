"""The right answer to a labelled question, worked out from a job's recorded runs alone.

A meaning is a verb, then settings; `/` parts one configuration from the next. A setting is `knob=value`,
`knob*factor`, or `knob+` and `knob-` for the next value up and down.

    helps, hurts, nothelps A [/ B]   A against B, or against the starting configuration
    beats, loses A / B               the same, worded as a comparison
    pick, pickworst A / B ...        which of them
    best KNOB [A], best *            the best value with the rest held, or the best configuration
    next, near [A], room             the best single step; is it within 5% of the best; is it not
    fails [A], works [A]
    time [A], gain A [/ B]           seconds, and how many times better; right within 25%
    under, over SECONDS [A]
    familiar, new, unclear

Two runs differ if they are further apart than 5% and than their repeats' spread. "unclear" is right only
where they do not, or where the question is about nothing that the job has.
"""

import math
import re
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from autotune.core.run import Run
from autotune.core.values import Config, key_of, parse_value
from autotune.space.space import Space
from autotune.stats.objective import Objective

# Takes the answer and the configuration that came with it.
Check = Callable[[Any, Config | None], bool]

KINDS = {
    "change_helps": "helps hurts nothelps",
    "compare": "beats loses pick pickworst",
    "best_value": "best",
    "next_move": "next",
    "near_best": "near room",
    "will_fail": "fails works",
    "estimate": "time gain under over",
    "familiar": "familiar new",
    "unknown": "unclear",
}
_TOLERANCE = 1.25


class DoesNotApply(Exception):
    """The question makes no sense from this start, or its runs were not recorded."""


def kind_of(meaning: str) -> str:
    return next(kind for kind, verbs in KINDS.items() if meaning.split()[0] in verbs.split())


def _is(expected: Any) -> Check:
    return lambda answer, _: answer == expected


def _yes_if(condition: bool) -> Check:
    return _is("yes" if condition else "no")


def _close_to(value: float) -> Check:
    return lambda answer, _: isinstance(answer, float) and 1 / _TOLERANCE <= answer / value <= _TOLERANCE


def _one_of(runs: Sequence[Run]) -> Check:
    return lambda answer, config: answer != "unclear" and any(run.config == config for run in runs)


def _spread(run: Run) -> float:
    if len(run.samples) < 3:
        return 0.03
    middle = statistics.median(run.samples)
    return 1.4826 * statistics.median(abs(sample / middle - 1) for sample in run.samples)


class Table:
    """Every recorded run of one job."""

    def __init__(self, runs: Sequence[Run], objective: Objective, *, familiar: bool = True) -> None:
        self.runs = {key_of(run.config): run for run in runs}
        self.space = Space.from_configs(run.config for run in runs)
        self._objective, self._familiar = objective, familiar
        self._best = objective.ranked(runs)[0]

    def _run(self, settings: str, start: Config) -> Run:
        config = dict(start)
        for setting in settings.split():
            name, sign, text = re.split(r"([=*+-])", setting, maxsplit=1)
            values = sorted(self.space.knobs[name].values)
            if sign in "+-":
                ahead = (
                    [v for v in values if v > start[name]]
                    if sign == "+"
                    else [v for v in values[::-1] if v < start[name]]
                )
                config[name] = next(iter(ahead), None)
            else:
                config[name] = parse_value(text) if sign == "=" else start[name] * float(text)
        if key_of(config) not in self.runs:
            raise DoesNotApply
        return self.runs[key_of(config)]

    def _lead(self, a: Run, b: Run) -> float:
        if not (a.ok and b.ok):
            return math.inf * (a.ok - b.ok) if a.ok != b.ok else 0
        lead = math.log(b.metrics[self._objective.metric] / a.metrics[self._objective.metric])
        return -lead if self._objective.maximize else lead

    def _beats(self, a: Run, b: Run) -> bool:
        return self._lead(a, b) > max(math.log(1.05), math.hypot(_spread(a), _spread(b)))

    def _unbeaten(self, runs: Sequence[Run]) -> list[Run]:
        """Those that the best of them does not clearly beat."""
        ranked = self._objective.ranked(runs)
        if not ranked:
            raise DoesNotApply
        return [run for run in ranked if not self._beats(ranked[0], run)]

    def check(self, meaning: str, start: Config) -> Check:
        verb, _, rest = meaning.partition(" ")
        if verb == "unclear":
            return _is("unclear")
        if verb in ("familiar", "new"):
            return _yes_if(self._familiar == (verb == "familiar"))
        if verb == "best":
            return self._best_value(*rest.partition(" ")[::2], start)
        if verb in ("under", "over"):
            bound, _, rest = rest.partition(" ")
        runs = [self._run(settings, start) for settings in rest.split("/")]
        if verb in ("fails", "works"):
            return _yes_if(runs[0].ok == (verb == "works"))
        if not self._run("", start).ok:
            raise DoesNotApply
        if verb in ("time", "under", "over"):
            if not runs[0].ok:
                return _is("unclear")
            seconds = runs[0].metrics["seconds"]
            return (
                _close_to(seconds)
                if verb == "time"
                else _yes_if((seconds < float(bound)) == (verb == "under"))
            )
        if verb in ("near", "room"):
            return _yes_if(self._beats(self._best, runs[0]) == (verb == "room"))
        if verb == "next":
            return self._next(runs[0])
        return self._comparison(verb, runs if len(runs) > 1 else [*runs, self._run("", start)])

    def _best_value(self, knob: str, settings: str, start: Config) -> Check:
        if knob == "*":
            return _one_of(self._unbeaten(list(self.runs.values())))
        held = {name: value for name, value in self._run(settings, start).config.items() if name != knob}
        runs = [run for run in self.runs.values() if held.items() <= run.config.items()]
        if len(runs) < 2:
            raise DoesNotApply
        values = [run.config[knob] for run in self._unbeaten(runs)]
        return lambda answer, _: answer in values

    def _next(self, own: Run) -> Check:
        steps = self._unbeaten(
            [own, *(self._run("", config) for config in self.space.neighbours(own.config))]
        )
        # Where no step is a clear gain, only stopping is right.
        return _is("stop") if own in steps else _one_of(steps)

    def _comparison(self, verb: str, runs: list[Run]) -> Check:
        if len({run.id for run in runs}) < len(runs) or not any(run.ok for run in runs):
            raise DoesNotApply
        a, b = runs[:2]
        if verb == "gain":
            return _close_to(math.exp(self._lead(a, b))) if a.ok and b.ok else _is("unclear")
        leaders = self._unbeaten(runs)
        if len(leaders) == len(runs):
            return _is("unclear")
        if verb == "pick":
            return _one_of(leaders)
        if verb == "pickworst":
            return _one_of([run for run in runs if not any(self._beats(run, other) for other in runs)])
        return _yes_if(self._beats(a, b) == (verb in ("helps", "beats")))
