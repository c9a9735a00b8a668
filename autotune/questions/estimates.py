"""Questions about one configuration, or the whole job: how long, will it fail, what next, is this all."""

import math
from collections.abc import Sequence

from autotune.core.values import Config, format_config, key_of
from autotune.questions.changes import Unclear, applied, difference
from autotune.questions.comparisons import along, best_value, chance_of_leading, known_facts
from autotune.questions.facts import Fact, JobFacts, chance_above, log_ratio
from autotune.questions.reading import Reading
from autotune.questions.reply import (
    UNCLEAR,
    Reply,
    Source,
    listing,
    restating,
    source_of,
    superlative,
    yes_or_no,
)

_MOST_PREDICTED = 300
_MEASURED_RIVALS = 5
_SHOWN = 3
_SECONDS_IN = {"_ms": 1e-3, "_us": 1e-6}


def fails(reading: Reading, start: Config, evidence: JobFacts) -> Reply:
    configs = [applied(side, start, evidence.job.space) for side in reading.sides]
    subject = " or ".join(map(format_config, configs))
    understood = f"Will it {'run without failing' if reading.negated else 'fail'} with {subject}?"
    with restating(understood):
        facts = evidence.facts(configs)
    fact = max(facts, key=lambda fact: fact.failure_risk)
    if fact.measured:
        shown = f"it {fact.fault}" if fact.value is None else f"it ran, giving {evidence.show(fact)}"
    else:
        shown = f"the risk of failure is {fact.failure_risk:.0%}"
    return Reply(*yes_or_no(fact.failure_risk, reading.negated), understood, shown, source_of(facts))


def estimate(reading: Reading, start: Config, evidence: JobFacts) -> Reply:
    config = applied(reading.sides[0], start, evidence.job.space) if reading.sides else start
    metric = evidence.objective.metric
    limit = reading.limit
    unit = next((size for ending, size in _SECONDS_IN.items() if metric.endswith(ending)), 1)
    bound = limit.value / (unit if limit.in_seconds else 1) if limit else 0
    subject = f"{'the time' if metric == 'seconds' else metric} with {format_config(config)}"
    understood = f"What is {subject}?"
    if limit:
        side = "under" if limit.below != reading.negated else "over"
        understood = f"Is {subject} {side} {evidence.amount(bound)}?"
    with restating(understood):
        (fact,) = evidence.facts([config])
    shown = evidence.show(fact)
    source = source_of([fact])
    if fact.value is None or fact.failure_risk >= 0.5:
        return Reply(UNCLEAR, fact.failure_risk, understood, shown, source)
    if fact.interval:
        shown += f" (90% interval: {' to '.join(map(evidence.amount, fact.interval))})"
    if limit:
        over = chance_above(log_ratio(fact.value, bound), fact.error, 0)
        return Reply(*yes_or_no(over, limit.below != reading.negated), understood, shown, source)
    certainty = evidence.chance_of_being_close(fact.error) * (1 - fact.failure_risk)
    return Reply(float(f"{fact.value:.4g}"), certainty, understood, shown, source)


def familiar(reading: Reading, start: Config, evidence: JobFacts) -> Reply:
    understood = f"Is {evidence.job.job} {'unfamiliar' if reading.negated else 'familiar'}?"
    count = len(evidence.runs)
    measured = [f"{count} of its configurations {'has' if count == 1 else 'have'} been run"] if count else []
    if count and evidence.unmeasured == []:
        return Reply(*yes_or_no(1, reading.negated), understood, f"all {measured[0]}", "measured")
    known = evidence.pick.familiar
    similar = len(evidence.tuner.beliefs.history.sources)
    reasons = [f"{similar} similar {'job is' if similar == 1 else 'jobs are'} recorded"] if similar else []
    shown = "; ".join([*measured, *(reasons if known else evidence.tuner.beliefs.unfamiliarities())])
    source: Source | None = "measured" if count else "predicted" if known else None
    return Reply(*yes_or_no(known, reading.negated), understood, shown, source)


def _contenders(evidence: JobFacts) -> list[Config]:
    """Those that may be the best: the leading measured ones, and what System 1 expects most of."""
    configs = evidence.ranked[:_MEASURED_RIVALS]
    unmeasured = evidence.unmeasured
    if unmeasured == [] or (configs and not evidence.pick.familiar):
        return configs
    configs += [evidence.pick.config, *(other["config"] for other in evidence.pick.runners_up)]
    if unmeasured is not None and len(unmeasured) <= _MOST_PREDICTED:
        configs += unmeasured
    return list({key_of(config): config for config in configs}.values())


def _covered(evidence: JobFacts, facts: Sequence[Fact]) -> float:
    """The share of the space that is measured or predicted."""
    if source_of(facts) == "predicted" or evidence.unmeasured == [] or evidence.pick.familiar:
        return 1.0
    return (
        0.0
        if evidence.unmeasured is None
        else len(evidence.runs) / (len(evidence.runs) + len(evidence.unmeasured))
    )


def near(reading: Reading, start: Config, evidence: JobFacts) -> Reply:
    share = (reading.ratio or 1.05) - 1
    scope = f" {' and '.join(reading.knobs)}" if reading.knobs else ""
    distance = f"more than {share:.0%} from" if reading.negated else f"within {share:.0%} of"
    understood = f"Is {format_config(start)} {distance} the best{scope}?"
    with restating(understood):
        rivals = along(reading.knobs, start, evidence) if reading.knobs else _contenders(evidence)
        (own,) = evidence.facts([start])
        facts = evidence.in_order(known_facts([start, *(c for c in rivals if c != start)], evidence))
        others = [fact for fact in facts if fact.config != start and fact.usable]
        margin = math.log(reading.ratio) if reading.ratio else None
        chance = evidence.chance_unbeaten(own, others, margin)
        covered = len(facts) / len(rivals) if reading.knobs else _covered(evidence, facts)
        if chance >= 0.5 and covered < 0.5:
            raise Unclear(
                f"nothing measured beats it, but only {len(evidence.runs)} configurations were measured, "
                "and the job is too unfamiliar to predict the rest",
                [config for config in rivals if not evidence.is_measured(config)] or [{}],
            )
    shown = listing(evidence, [own, *others[:1]])
    if others:
        shown += ", the best" + (" other" if evidence.lead(own, others[0]) > 0 else "")
    answer, certainty = yes_or_no(chance, reading.negated)
    # One measured run that beats it settles the question; that none does is a claim about them all.
    used = facts if chance >= 0.5 else [own, *others[:1]]
    return Reply(answer, certainty * (covered if chance >= 0.5 else 1), understood, shown, source_of(used))


def best(reading: Reading, start: Config, evidence: JobFacts) -> Reply:
    if reading.knobs:
        return best_value(reading, start, evidence)
    fixed = {change.knob: start[change.knob] for change in reading.start}
    given = f" with {format_config(fixed)}" if fixed else ""
    understood = f"Which configuration is {superlative(evidence.objective, reading.reverse)}{given}?"
    with restating(understood):
        if fixed or reading.reverse:
            ranked = evidence.ranked[::-1] if reading.reverse else evidence.ranked
            configs = [config for config in ranked if fixed.items() <= config.items()][:_MEASURED_RIVALS]
            if not configs or (evidence.unmeasured and evidence.pick.familiar):
                unmeasured = [c for c in evidence.unmeasured or [start] if fixed.items() <= c.items()]
                configs += unmeasured[:: 1 + len(unmeasured) // (10 * _MOST_PREDICTED)]
        else:
            configs = _contenders(evidence)
        facts = [fact for fact in evidence.to_recommend(evidence.facts(configs)) if fact.usable]
        if not facts:
            raise Unclear("no configuration is known to give a valid run", [{}])
    if reading.reverse:
        facts.reverse()
    shown = listing(evidence, facts[:_SHOWN])
    covered = _covered(evidence, facts)
    if covered < 1:
        shown += f"; that is among the {len(evidence.runs)} measured so far"
    certainty = chance_of_leading(evidence, facts, reverse=reading.reverse) * max(covered, 0.5)
    source = source_of(facts[:1])
    return Reply(format_config(facts[0].config), certainty, understood, shown, source, facts[0].config)


def next_move(reading: Reading, start: Config, evidence: JobFacts) -> Reply:
    space = evidence.job.space
    start = applied(reading.sides[0], start, space)
    understood = f"What single change should come after {format_config(start)}?"
    with restating(understood):
        facts = known_facts([start, *space.neighbours(start)], evidence)
        (own,) = evidence.facts([start])
    moves = [fact for fact in evidence.in_order(facts) if fact.config != start and fact.usable]
    if moves and (gains := evidence.odds(moves[0], own).better) >= 0.5:
        certainty = min(gains, chance_of_leading(evidence, moves))
        shown = listing(evidence, [moves[0], own])
        move = moves[0].config
        return Reply(difference(move, start), certainty, understood, shown, source_of(facts), move)
    if len(facts) <= len(space.neighbours(start)):
        move = evidence.tuner.decide(start).config
        shown = "no measured step helps, and the job is too unfamiliar to predict the others"
        return Reply(UNCLEAR, 0.0, understood, shown, to_measure=[move])
    shown = f"{listing(evidence, [own, *moves[:1]])}; no single step is a clear gain"
    leader = evidence.facts(evidence.ranked[:1])
    if leader and evidence.odds(leader[0], own).better > 0.5:
        shown += f", but {difference(leader[0].config, start)} was measured at {evidence.show(leader[0])}"
    return Reply(
        "stop", chance_of_leading(evidence, [own, *moves]), understood, shown, source_of(facts), start
    )
