"""Finds the configurations that constraints allow, however rare they are, by branch and prune.

A box gives each knob a stretch of its values. Interval arithmetic shows whether a rule fails all over a box,
which is then dropped, or holds all over it; otherwise the box is halved. Work is counted in boxes, not in
seconds, so that a space gives the same answer on every machine. Solutions give inactive knobs a value too.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from autotune.core.spelling import is_number
from autotune.core.values import Config
from autotune.space import intervals
from autotune.space.knobs import Choice, Knob, Range
from autotune.space.rules import Rule

# The first and last index of each knob's values; for a continuous knob, the least and greatest value.
Box = dict[str, tuple[Any, Any]]

# Each takes a few seconds at worst.
_BOXES_TO_LIST = 100_000
_BOXES_TO_DRAW = 60_000
# Each solution that is drawn earns this much more work: about what a walk over ten knobs takes.
_BOXES_PER_SAMPLE = 40
# A dive that took a wrong turn early is given up, so that another can start.
_BOXES_PER_KNOB_OF_A_DIVE = 200
# The work spent walking on from each dive, as a multiple of what that dive took.
_WALK_PER_DIVE = 8
_PROBES = 300
_SHRINKS = 12
_MOST_FACTORED = 10**12


class _Axis:
    """A knob's values in a row, in rising order if they are numbers."""

    def __init__(self, knob: Knob) -> None:
        self.knob = knob
        self.continuous = knob.size == math.inf
        self.numeric = isinstance(knob, Range) or all(map(is_number, knob.values))
        self.at: Callable[[Any], Any]
        if isinstance(knob, Choice):
            self.at = (sorted(knob.values) if self.numeric else knob.values).__getitem__
        else:
            self.at = float if self.continuous else knob.at_step
        self.whole = (
            (knob.low, knob.high) if isinstance(knob, Range) and self.continuous else (0, knob.size - 1)
        )

    def span(self, low: Any, high: Any) -> intervals.Span:
        return (
            intervals.span_of(self.at(low), self.at(high)) if self.numeric or low == high else intervals.ANY
        )

    def halves(self, low: Any, high: Any) -> list[tuple[Any, Any]]:
        if not self.continuous:
            return [(low, (low + high) // 2), ((low + high) // 2 + 1, high)]
        middle = self._between(low, high, 0.5)
        return [(low, middle), (middle, high)] if low < middle < high else [(low, low), (high, high)]

    def _between(self, low: float, high: float, share: float) -> float:
        is_log = isinstance(self.knob, Range) and self.knob.log
        return low * (high / low) ** share if is_log else low + (high - low) * share

    def draw(self, low: Any, high: Any, rng: random.Random) -> Any:
        if not self.continuous:
            return rng.randint(low, high)
        # Short numbers make a command that is fit to paste, and sums of them can be exact.
        value = self._between(low, high, rng.random())
        rounded = (float(f"{value:.{digits}g}") for digits in range(4, 18))
        return next((short for short in rounded if low <= short <= high), low)


class Group:
    """Knobs that rules tie to each other and to no others."""

    def __init__(self, knobs: Mapping[str, Knob], rules: Sequence[Rule], most_listed: int) -> None:
        self._rules = list(rules)
        self._most_listed = most_listed
        self._axes = {name: _Axis(knob) for name, knob in _narrowed_to_divisors(knobs, rules).items()}
        self._whole: Box = {name: axis.whole for name, axis in self._axes.items()}
        self._constants = {name: value for rule in rules for name, value in rule.constants.items()}
        self._constant_spans = {name: intervals.span_of(v, v) for name, v in self._constants.items()}
        self._verdicts: dict[tuple[Any, ...], intervals.Span] = {}
        self._found: list[Config] = []
        self._boxes = 0

    def _open_rules(self, box: Box, rules: list[Rule]) -> list[Rule] | None:
        """The rules that may or may not hold in the box; None if one cannot hold there."""
        self._boxes += 1
        if len(self._verdicts) > _BOXES_TO_DRAW:
            self._verdicts.clear()
        still_open = []
        for rule in rules:
            key = (rule, *[box[name] for name in rule.knobs])
            verdict = self._verdicts.get(key) or self._verdicts.setdefault(key, self._verdict(rule, box))
            if verdict == intervals.FALSE:
                return None
            if verdict != intervals.TRUE:
                still_open.append(rule)
        return still_open

    def _verdict(self, rule: Rule, box: Box) -> intervals.Span:
        spans = dict(self._constant_spans)
        values = dict(self._constants)
        for name in rule.knobs:
            low, high = box[name]
            spans[name] = self._axes[name].span(low, high)
            if low == high:
                values[name] = self._axes[name].at(low)
        return rule.verdict(spans, values)

    def _config(self, places: Mapping[str, Any]) -> Config | None:
        """The configuration at these places, if the rules allow it. Bounds do not see a division by zero."""
        config = {name: self._axes[name].at(place) for name, place in places.items()}
        return config if all(rule.holds(config) for rule in self._rules) else None

    def _draw(self, box: Box, rng: random.Random) -> dict[str, Any]:
        return {name: self._axes[name].draw(*ends, rng) for name, ends in box.items()}

    @cached_property
    def listed(self) -> list[Config] | None:
        """Every solution; None if there are too many, or if they took too long to find."""
        size = math.prod(float(axis.knob.size) for axis in self._axes.values())
        rng = random.Random(0)
        if size > self._most_listed:
            hits = sum(self._config(self._draw(self._whole, rng)) is not None for _ in range(_PROBES))
            if hits > 2 and size * hits / _PROBES > 2 * self._most_listed:
                return None
        stack = [(self._whole, self._rules)]
        last = self._boxes + _BOXES_TO_LIST
        while stack:
            box, rules = stack.pop()
            if (open_rules := self._open_rules(box, rules)) is None:
                continue
            if self._boxes > last:
                return None
            if wide := [name for rule in open_rules for name in rule.knobs if box[name][0] != box[name][1]]:
                if size == math.inf and self._boxes > last - _BOXES_TO_LIST + _PROBES * len(box):
                    return None
                name = self._to_halve(box, wide)
                stack += [({**box, name: half}, open_rules) for half in self._axes[name].halves(*box[name])]
            elif size == math.inf or not self._collect(box):
                return None
        return self._found

    def _to_halve(self, box: Box, names: list[str]) -> str:
        """The knob to split next: one of texts, which gives no bounds until it is settled, or the widest."""

        def urgency(name: str) -> float:
            axis, (low, high) = self._axes[name], box[name]
            return (high - low) / (abs(low) + abs(high) + 1) if axis.numeric else math.inf

        return max(names, key=urgency)

    def _collect(self, box: Box) -> bool:
        if len(self._found) + math.prod(high - low + 1 for low, high in box.values()) > self._most_listed:
            return False
        rows = itertools.product(*(range(low, high + 1) for low, high in box.values()))
        self._found += filter(None, (self._config(dict(zip(box, row, strict=True))) for row in rows))
        return True

    def samples(self, rng: random.Random) -> Iterator[Config]:
        """Solutions, spread over all there are. It ends when no more can be found."""
        while self.listed:
            yield rng.choice(self.listed)
        if self.listed is not None:
            return
        places = None
        roams = False
        shaving = False
        last = self._boxes + _BOXES_TO_DRAW
        next_dive = 0
        while self._boxes < last:
            # Dives favour corners and edges. A walk evens that out, but never leaves its own island.
            if places is None or not roams or self._boxes > next_dive:
                before = self._boxes
                places = self._dive(rng, shaving)
                next_dive = self._boxes + _WALK_PER_DIVE * (self._boxes - before)
            if places is None:
                shaving = not shaving
                continue
            roams = self._walk(places, rng)
            # Where each sample needs a dive of its own, shaving costs too much to keep on.
            shaving = shaving and roams
            if config := self._config(places):
                last += _BOXES_PER_SAMPLE
                yield config
        while self._found:
            yield rng.choice(self._found)

    def _dive(self, rng: random.Random, shaving: bool) -> dict[str, Any] | None:
        """Settles the knobs in a random order: each at a random value, or else within one of its halves."""
        order = rng.sample(list(self._axes), len(self._axes))
        stack = [(self._whole, self._rules)]
        last = self._boxes + _BOXES_PER_KNOB_OF_A_DIVE * len(order)
        last += shaving * _BOXES_PER_KNOB_OF_A_DIVE * len(order) ** 2 // 2
        while stack and self._boxes < last:
            box, rules = stack.pop()
            if (open_rules := self._open_rules(box, rules)) is None:
                continue
            box = self._shaved(box, open_rules, last) if shaving else box
            name = next((name for name in order if box[name][0] != box[name][1]), None)
            if name is None or not open_rules:
                return self._draw(box, rng)
            place = self._axes[name].draw(*box[name], rng)
            parts = [*rng.sample(self._axes[name].halves(*box[name]), 2), (place, place)]
            stack += [({**box, name: part}, open_rules) for part in parts]
        return None

    def _shaved(self, box: Box, rules: list[Rule], last: int) -> Box:
        """The box without the ends that the rules refute. Slow, but it carries a bound along `a < b < c`."""
        before = None
        while box != before and self._boxes < last:
            before = box
            for name, side in itertools.product(box, (0, 1)):
                ends = list(box[name])
                part = box[name]
                if (
                    ends[0] == ends[1]
                    or self._open_rules({**box, name: (ends[side],) * 2}, rules) is not None
                ):
                    continue
                for _ in range(_SHRINKS):
                    if part[0] == part[1]:
                        break
                    halves = self._axes[name].halves(*part)
                    part = halves[side]
                    if self._open_rules({**box, name: part}, rules) is None:
                        part = halves[1 - side]
                        ends[side] = part[side]
                box = {**box, name: (ends[0], ends[1])}
        return box

    def _walk(self, places: dict[str, Any], rng: random.Random) -> bool:
        """One round of slice sampling, which tends to an even spread. Returns whether any knob moved."""
        box = {name: (place, place) for name, place in places.items()}
        moved = False
        for count, name in enumerate(rng.sample(list(places), len(places))):
            if count == 2 and not moved:
                break
            (low, high), here = self._whole[name], places[name]
            for _ in range(_SHRINKS):
                place = self._axes[name].draw(low, high, rng)
                if self._open_rules({**box, name: (place, place)}, self._rules) == []:
                    places[name], box[name], moved = place, (place, place), moved or place != here
                    break
                low, high = (place, high) if place < here else (low, place)
        return moved


def _narrowed_to_divisors(knobs: Mapping[str, Knob], rules: Sequence[Rule]) -> dict[str, Knob]:
    """Narrows each knob that must divide a number to its divisors, since bounds cannot see that."""
    narrowed = dict(knobs)
    whole = {
        name
        for name, knob in knobs.items()
        if (knob.whole if isinstance(knob, Range) else all(type(value) is int for value in knob.values))
    }
    for name, number in (pair for rule in rules for pair in rule.multiples(whole)):
        if number <= _MOST_FACTORED:
            small = [divisor for divisor in range(1, math.isqrt(number) + 1) if number % divisor == 0]
            divisors = {sign * d for low in small for d in (low, number // low) for sign in (1, -1)}
            # Without a divisor it keeps one value, which the rule refutes unless the knob is inactive.
            kept = tuple(d for d in divisors if d in narrowed[name])
            narrowed[name] = Choice(kept or (narrowed[name].first,))
    return narrowed


def groups_of(knobs: Mapping[str, Knob], rules: Sequence[Rule], most_listed: int) -> list[Group]:
    """The knobs that rules read, in groups that can be solved apart."""
    tied: list[set[str]] = []
    for names in (set(rule.knobs) for rule in rules if rule.knobs):
        joined = names.union(*(other for other in tied if other & names))
        tied = [*(other for other in tied if not other & names), joined]
    return [
        Group(
            {name: knob for name, knob in knobs.items() if name in names},
            [rule for rule in rules if names.intersection(rule.knobs)],
            most_listed,
        )
        for names in tied
    ]
