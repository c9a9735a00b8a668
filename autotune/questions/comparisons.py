"""Questions that weigh configurations against each other: does it help, by how much, which of these."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from autotune.core.values import INACTIVE, Config, format_config, key_of
from autotune.questions.changes import (
    Change,
    How,
    Unclear,
    applied,
    difference,
    nearest_valid,
    switch_values,
    value_in,
    values_to_try,
    with_values,
)
from autotune.questions.facts import Fact, JobFacts
from autotune.questions.reading import Reading
from autotune.questions.reply import (
    UNCLEAR,
    Reply,
    comparative,
    listing,
    restating,
    source_of,
    superlative,
    yes_or_no,
)

_MOST_RIVALS_SHOWN = 4
_MOST_VALUES_WEIGHED = 200
_RELATIVE = (How.STEP, How.SCALE, How.ADD)


def _at_its_best(config: Config, start: Config, named: Collection[str], evidence: JobFacts) -> Config:
    """Knobs that a change switched on, and that were not asked about, take their best measured values."""
    kept = {name: value for name, value in config.items() if name in start or name in named}
    alike = (other for other in evidence.ranked if other | kept == other)
    return config if kept == config else next(alike, config)


def along(knobs: Sequence[str], config: Config, evidence: JobFacts) -> list[Config]:
    """The valid configurations that differ from this one only in these knobs."""
    space = evidence.job.space
    found = [config]
    for name in knobs:
        measured = [run[name] for run in evidence.ranked[:_MOST_VALUES_WEIGHED] if name in run]
        values = {
            key_of(v): v
            for v in [*values_to_try(space.knobs[name], value_in(config, name, space)), *measured]
        }
        found = [other | {name: value} for other in found[:_MOST_VALUES_WEIGHED] for value in values.values()]
    found = [with_values(config, {name: other[name] for name in knobs}, space) for other in found]
    valid = list(filter(space.allows, found))
    if len(valid) <= 1:
        # The other knobs pin this one, or switch it off, so they must give way.
        valid = [
            c for other in found[:_MOST_VALUES_WEIGHED] if (c := nearest_valid(other, knobs, space))
        ] or valid
    return [_at_its_best(other, config, knobs, evidence) for other in valid]


def known_facts(configs: Sequence[Config], evidence: JobFacts) -> list[Fact]:
    """Facts on them all; for an unfamiliar job, on the measured ones if there are enough to choose from."""
    measured = list(filter(evidence.is_measured, configs))
    if 2 <= len(measured) < len(configs) and not evidence.pick.familiar:
        return evidence.facts(measured)
    return evidence.facts(configs)


def _config_of(side: Sequence[Change], start: Config, evidence: JobFacts) -> Config:
    if len(side) == 1 and side[0].how is How.ANY:
        others = [config for config in along([side[0].knob], start, evidence) if config != start]
        if not others:
            raise Unclear(f"{side[0].knob} has no other value here")
        return evidence.in_order(known_facts(others, evidence))[0].config
    named = [change.knob for change in side]
    return _at_its_best(applied(side, start, evidence.job.space), start, named, evidence)


def _pair(reading: Reading, start: Config, evidence: JobFacts) -> tuple[Config, Config]:
    """The configuration that is asked about, and the one that it is held against."""
    space = evidence.job.space
    # "Would a higher omega help?", asked while it is inactive, is not about switching it on.
    if len(reading.sides) == 1 and (
        idle := [c for c in reading.sides[0] if c.how in _RELATIVE and c.knob not in start]
    ):
        start = applied([Change(change.knob) for change in idle], start, space)
    subject = _config_of(reading.sides[0], start, evidence)
    rival = _config_of(reading.sides[1], start, evidence) if len(reading.sides) > 1 else start
    if subject != rival:
        return subject, rival
    # "Does the GPU help?", asked while it is in use.
    undone = [Change(c.knob, How.AVOID, subject[c.knob]) for c in reading.sides[0]]
    has_an_opposite = (
        not space.knobs[change.knob].numeric or switch_values(space.knobs[change.knob]) for change in undone
    )
    if len(reading.sides) == 1 and all(has_an_opposite):
        return subject, applied(undone, subject, space)
    present = format_config({change.knob: subject[change.knob] for change in undone})
    raise Unclear(f"that changes nothing: the configuration already has {present}")


def _rest(*configs: Config) -> str:
    shared = {
        name: value for name, value in configs[0].items() if all((name, value) in c.items() for c in configs)
    }
    return f" (with {format_config(shared)})" if shared else ""


def _require_one_that_runs(evidence: JobFacts, facts: Sequence[Fact]) -> None:
    if not any(fact.usable for fact in facts):
        shown = listing(evidence, facts[:_MOST_RIVALS_SHOWN])
        raise Unclear(f"none of them gives a valid run ({source_of(facts)}: {shown})")


def _within_noise(evidence: JobFacts, a: Fact, b: Fact) -> str:
    gap = math.expm1(abs(evidence.lead(a, b)))
    margin = math.expm1(evidence.margin(a, b))
    if gap > margin:
        return "; too uncertain to call"
    return f"; a difference of {gap:.0%} is within noise (up to {margin:.0%} counts as none)"


def _track_record(evidence: JobFacts, a: Fact, b: Fact) -> str:
    pairs = [pair for _, pair in evidence.precedents([a, b])]
    if len(pairs) < 2:
        return ""
    wins = sum(evidence.lead(x, y) > evidence.margin(x, y) for x, y in pairs)
    losses = sum(evidence.lead(y, x) > evidence.margin(x, y) for x, y in pairs)
    subject = difference(a.config, b.config)
    return f"; {subject} won in {wins} of {len(pairs)} similar jobs, and lost in {losses}"


def better(reading: Reading, start: Config, evidence: JobFacts) -> Reply:
    subject, rival = _pair(reading, start, evidence)
    sense = comparative(evidence.objective, reading.reverse)
    by = f"at least {reading.ratio:g} times " if reading.ratio else ""
    understood = (
        f"Is {difference(subject, rival)} {'no ' * reading.negated}{by}{sense} than "
        f"{difference(rival, subject)}{_rest(subject, rival)}?"
    )
    with restating(understood):
        a, b = facts = evidence.facts([subject, rival])
        _require_one_that_runs(evidence, facts)
    odds = evidence.odds(a, b, math.log(reading.ratio) if reading.ratio else None)
    yes, no = (odds.worse, odds.better) if reading.reverse else (odds.better, odds.worse)
    shown = listing(evidence, facts)
    source = source_of(facts)
    if reading.ratio:
        return Reply(*yes_or_no(yes, reading.negated), understood, shown, source)
    if max(yes, no) < odds.same:
        shown += _within_noise(evidence, a, b) + _track_record(evidence, a, b)
        return Reply(UNCLEAR, odds.same, understood, shown, source, to_measure=[subject, rival])
    if a.usable and b.usable:
        lead = evidence.lead(a, b)
        shown += f" ({math.exp(abs(lead)):.3g} times {comparative(evidence.objective, lead < 0)})"
        shown += _track_record(evidence, a, b)
    return Reply("yes" if (yes > no) != reading.negated else "no", max(yes, no), understood, shown, source)


def differs(reading: Reading, start: Config, evidence: JobFacts) -> Reply:
    side = reading.sides[0]
    is_a_topic = len(reading.sides) == 1 and side[0].how is How.ANY
    configs = along([side[0].knob], start, evidence) if is_a_topic else _pair(reading, start, evidence)
    subject = side[0].knob if is_a_topic else " against ".join(difference(c, *configs) for c in configs)
    understood = f"Does {subject} make {'no' if reading.negated else 'a'} difference{_rest(*configs)}?"
    with restating(understood):
        facts = evidence.in_order(known_facts(configs, evidence))
        _require_one_that_runs(evidence, facts)
    ends = [facts[0], facts[-1]]
    answer = yes_or_no(1 - evidence.odds(facts[0], facts[-1]).same, reading.negated)
    return Reply(*answer, understood, listing(evidence, ends), source_of(facts))


def ratio(reading: Reading, start: Config, evidence: JobFacts) -> Reply:
    subject, rival = _pair(reading, start, evidence)
    understood = (
        f"How many times {comparative(evidence.objective, reading.reverse)} is {difference(subject, rival)} "
        f"than {difference(rival, subject)}{_rest(subject, rival)}?"
    )
    with restating(understood):
        a, b = facts = evidence.facts([subject, rival])
        if not (a.usable and b.usable):
            raise Unclear(f"there is no ratio ({source_of(facts)}: {listing(evidence, facts)})")
    factor = math.exp(evidence.lead(b, a) if reading.reverse else evidence.lead(a, b))
    certainty = evidence.chance_of_being_close(evidence.lead_error(a, b))
    return Reply(float(f"{factor:.3g}"), certainty, understood, listing(evidence, facts), source_of(facts))


def chance_of_leading(evidence: JobFacts, ordered: Sequence[Fact], *, reverse: bool = False) -> float:
    """That no rival clearly beats the first; with `reverse`, that the next is not clearly worse."""
    if reverse:
        return 1 - evidence.odds(ordered[0], ordered[1]).better if len(ordered) > 1 else 1.0
    return evidence.chance_unbeaten(ordered[0], ordered[1:])


def choice(reading: Reading, start: Config, evidence: JobFacts) -> Reply:
    configs = [_config_of(side, start, evidence) for side in reading.sides]
    distinct = list({key_of(config): config for config in configs}.values())
    if len(distinct) < 2 <= len(configs):
        raise Unclear(f"the options come to the same configuration, {format_config(configs[0])}")
    understood = (
        f"Which is {comparative(evidence.objective, reading.reverse)}: "
        f"{' or '.join(difference(config, *distinct) for config in distinct)}{_rest(*distinct)}?"
    )
    with restating(understood):
        facts = evidence.in_order(evidence.facts(distinct))
        _require_one_that_runs(evidence, facts)
    if reading.reverse:
        facts.reverse()
    shown = listing(evidence, facts)
    source = source_of(facts)
    odds = evidence.odds(facts[0], facts[-1])
    if len(facts) > 1 and odds.same > max(odds.better, odds.worse):
        shown += _within_noise(evidence, facts[0], facts[-1])
        return Reply(UNCLEAR, odds.same, understood, shown, source, to_measure=distinct)
    certainty = chance_of_leading(evidence, facts, reverse=reading.reverse)
    if len(facts) > 1:
        certainty = min(certainty, max(odds.better, odds.worse))
    index = configs.index(facts[0].config)
    answer = reading.options[index] if reading.options else _label(reading, index, configs, evidence)
    return Reply(answer, certainty, understood, shown, source, facts[0].config)


def _label(reading: Reading, index: int, configs: Sequence[Config], evidence: JobFacts) -> Any:
    """A value if the sides are values of one knob, and else the winning side's settings."""
    config = configs[index]
    knobs = {change.knob for side in reading.sides for change in side}
    if len(knobs) == 1:
        (name,) = knobs
        switch = switch_values(evidence.job.space.knobs[name])
        if switch and name.lower().removeprefix("use_") in ("gpu", "cuda"):
            return "gpu" if config.get(name) == switch[1] else "cpu"
        return config.get(name, str(INACTIVE))
    return format_config({change.knob: config[change.knob] for change in reading.sides[index]} or config)


def best_value(reading: Reading, start: Config, evidence: JobFacts) -> Reply:
    knobs = reading.knobs
    configs = along(knobs, start, evidence)
    sense = superlative(evidence.objective, reading.reverse)
    understood = f"Which value of {' and '.join(knobs)} is {sense}{_rest(*configs)}?"
    with restating(understood):
        facts = evidence.to_recommend(known_facts(configs, evidence))
        _require_one_that_runs(evidence, facts)
    if reading.reverse:
        facts.reverse()
    chosen = facts[0].config
    shown = listing(evidence, facts[: 1 + _MOST_RIVALS_SHOWN])
    certainty = chance_of_leading(evidence, facts, reverse=reading.reverse) * len(facts) / len(configs)
    if len(facts) > 1 and evidence.odds(facts[0], facts[1]).same > 0.5:
        shown += "; the first two are within noise of each other"
    unknown = [config for config in configs if all(config != fact.config for fact in facts)]
    if unknown:
        shown += f"; {len(unknown)} more not measured"
    answer = chosen[knobs[0]] if len(knobs) == 1 else format_config({name: chosen[name] for name in knobs})
    return Reply(answer, certainty, understood, shown, source_of(facts), chosen, unknown)
