"""A reply to one kind of question, and the phrases that replies share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from autotune.core.values import Config
from autotune.questions.changes import Unclear, difference
from autotune.questions.facts import Fact, JobFacts
from autotune.stats.objective import Objective

Source = Literal["measured", "predicted"]
UNCLEAR = "unclear"


@dataclass(frozen=True)
class Reply:
    answer: Any
    # The probability that the answer is right, if the question was read right.
    certainty: float
    understood: str
    evidence: str
    source: Source | None = None
    # The configuration that a choice stands for.
    config: Config | None = None
    to_measure: Sequence[Config] = ()


class Unanswered(Exception):
    """Carries the `unclear` reply to a question that was understood, but cannot be answered."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.evidence)
        self.reply = reply


@contextmanager
def restating(understood: str) -> Iterator[None]:
    """Keeps the restated question with an `Unclear` that arises while it is answered."""
    try:
        yield
    except Unclear as unclear:
        raise Unanswered(
            Reply(UNCLEAR, 0.0, understood, str(unclear), to_measure=unclear.to_measure)
        ) from None


def source_of(facts: Sequence[Fact]) -> Source:
    return "measured" if all(fact.measured for fact in facts) else "predicted"


def yes_or_no(chance_of_yes: float, negated: bool) -> tuple[str, float]:
    """Gives the likelier answer, and the chance that it is right."""
    return "yes" if (chance_of_yes >= 0.5) != negated else "no", max(chance_of_yes, 1 - chance_of_yes)


def comparative(objective: Objective, reverse: bool) -> str:
    if objective.metric == "seconds":
        return "slower" if reverse else "faster"
    return f"{'higher' if objective.maximize != reverse else 'lower'} in {objective.metric}"


def superlative(objective: Objective, reverse: bool) -> str:
    if objective.metric == "seconds":
        return "slowest" if reverse else "fastest"
    return f"{'highest' if objective.maximize != reverse else 'lowest'} in {objective.metric}"


def listing(evidence: JobFacts, facts: Sequence[Fact]) -> str:
    """Puts facts side by side, as in `4 ms with gpu=true, against 70 ms with gpu=false`."""
    configs = [fact.config for fact in facts]
    mixed = source_of(facts) == "predicted"
    shown = [
        f"{evidence.show(fact)}{' (measured)' if mixed and fact.measured else ''} "
        f"with {difference(fact.config, *configs)}"
        for fact in facts
    ]
    return shown[0] + (f", against {', '.join(shown[1:])}" if len(shown) > 1 else "")
