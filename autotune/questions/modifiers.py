"""The words around a knob's name that say how it changes: more, halve, without, off."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from autotune.questions.changes import How
from autotune.questions.text import PUNCTUATION, stem, word_at, word_set
from autotune.questions.wordings import wordings

# They follow a name and add nothing: "thread count".
DESCRIPTORS = word_set(
    "count counts number value setting knob parameter param size level direction dimension axis"
)

# The amount of SET is on or off.
_MEANINGS: list[tuple[How, Any, str]] = [
    (
        How.STEP,
        1,
        "more increase raise bump higher larger bigger greater wider taller add extra additional another up "
        "upping upped boost grow crank enlarge widen large big high expand",
    ),
    (
        How.STEP,
        -1,
        "fewer less reduce lower decrease smaller narrower drop dropping dropped cut cutting shrink down "
        "trim trimming small low lessen reduction",
    ),
    (How.SCALE, 2, "double twice"),
    (How.SCALE, 3, "triple"),
    (How.SCALE, 4, "quadruple"),
    (How.SCALE, 0.5, "halve half"),
    (How.SCALE, 0.25, "quarter"),
    (How.EXTREME, 1, "max maximum maximize all every highest largest biggest"),
    (How.EXTREME, -1, "min minimum minimize fewest lowest smallest"),
    (
        How.SET,
        False,
        "without no not non disable deactivate off stop stopping remove skip skipping avoid ditch rid false "
        "abandon forget sans lose omit omitting quit forgo eliminate exclude",
    ),
    (How.SET, True, "enable activate true on with"),
]
_BY_STEM = {stem(word): (how, amount) for how, amount, words in _MEANINGS for word in words.split()}
VOCABULARY = frozenset(word for _, _, words in _MEANINGS for word in words.split())

_SKIPPED_BEFORE = word_set(
    "the my our your a an of number num count amount as many much both out its available value some few"
)
# Only a negation reaches over these: "not using the GPU", but "takes less using the GPU".
_SKIPPED_BY_NEGATION = word_set(
    "use using used run running it this on onto in with to offload offloading move moving switch switching "
    "put putting enable enabling turn turning bother bothering involve involving rely relying train "
    "training"
)
_PARTING = re.compile(
    r"\b(giv(e|ing) up( on)?|away from|do(ing)? away with|clear of|(get|getting|move|moving) out of)$"
)
_SKIPPED_AFTER = word_set("is are was were be being gets get got turned switched set to = : in by it a ,")
_MEASURES = word_set("large big high wide tall many")
_PARTICLES = word_set("on off up down back true false half")
# The particle after one of these belongs to the verb: "slow it down", "better off".
_PHRASAL = {
    "up": word_set("speed speeds speeding sped blow blows end ends mess screw hold"),
    "down": word_set("slow slows slowing slowed bog drag drags break go goes bring time runtime"),
    "off": word_set("pay pays paying better worse far"),
}


@dataclass(frozen=True)
class Modifier:
    position: int
    word: str
    how: How
    amount: Any

    @property
    def lowers(self) -> bool:
        return self.amount < 1

    @property
    def removes(self) -> bool:
        return (self.how is How.SET and not self.amount) or self.word.startswith("drop")


def _modifier_at(words: Sequence[str], position: int, taken: Collection[int]) -> Modifier | None:
    word = word_at(words, position)
    if position in taken or stem(word) not in _BY_STEM:
        return None
    if _PHRASAL.get(word, frozenset()) & set(words[max(0, position - 3) : position]):
        return None
    if word in ("not", "no") and word_at(words, position - 1) in ("why", "or"):
        return (
            Modifier(position, word, How.SET, False)
            if words[position - 1 : position + 1] == ["or", "no"]
            else None
        )
    return Modifier(position, word, *_BY_STEM[stem(word)])


def modifiers_before(words: Sequence[str], start: int, taken: Collection[int]) -> list[Modifier]:
    """None, one, or the two of "more or fewer threads"."""
    position = start - 1
    while word_at(words, position) in _SKIPPED_BEFORE:
        position -= 1
    # A word of the user's own may describe the knob: "more dataloader workers".
    adjective = word_at(words, position)
    if position == start - 1 and adjective.isalpha() and stem(adjective) not in _BY_STEM:
        position -= adjective not in wordings().vocabulary and position not in taken
    # "cut back on threads"
    if words[max(0, position - 1) : position + 1] in (["back", "on"], ["down", "on"], ["back", "off"]):
        return [Modifier(max(0, position - 2), "back", How.STEP, -1)]
    if word_at(words, position) == "back":
        return [Modifier(max(0, position - 1), "back", How.STEP, -1)]
    if parting := _PARTING.search(" ".join(words[: position + 1])):
        return [Modifier(position - parting[0].count(" "), "without", How.SET, False)]
    found = _modifier_at(words, position, taken)
    if found is None or found.word in ("on", "with"):
        further = position
        while word_at(words, further) in _SKIPPED_BY_NEGATION:
            further -= 1
        negation = _modifier_at(words, further, taken)
        # In "will it not run on the GPU?" the negation is the question's own.
        of_the_verb = word_at(words, further + 1) == "run" and word_at(words, further - 1) not in (
            "i",
            "we",
            "do",
            "to",
        )
        if negation and negation.removes and negation.how is How.SET and not of_the_verb:
            return [negation]
        if found is None or word_at(words, position - 1) != "or":
            return []
    other = _modifier_at(words, position - 2, taken) if word_at(words, position - 1) == "or" else None
    if other is None and found.word in ("on", "with"):
        return []
    return [other, found] if other else [found]


def modifiers_after(words: Sequence[str], end: int, taken: Collection[int]) -> list[Modifier]:
    """None, one, or the two of "padding on or off"."""
    position = end
    while word_at(words, position) in _SKIPPED_AFTER:
        position += 1
    word = word_at(words, position)
    following = word_at(words, position + 1)
    if word == "out" and {"leave", "leaving", "take", "taking"} & set(words[max(0, end - 5) : end]):
        return [Modifier(position, word, How.SET, False)]
    if word == "not" and following in ("used", "enabled", "on", "involved", "active"):
        return [Modifier(position + 1, word, How.SET, False)]
    if word in ("twice", "half") and following == "as" and word_at(words, position + 2) in _MEASURES:
        return [Modifier(position + 2, word, *_BY_STEM[stem(word)])]
    if word == "back" and following != "to" and {"dial", "scale", "cut"} & set(map(stem, words[:end])):
        return [Modifier(position, word, How.STEP, -1)]
    found = _modifier_at(words, position, taken)
    if found is None:
        return []
    if following == "or" and (other := _modifier_at(words, position + 2, taken)):
        return [found, other]
    ends_a_clause = following in PUNCTUATION or following in ("", "help", "be", "and")
    # Else it is the verb of "does the GPU lower the time?", or belongs to the next knob.
    is_a_state = word in _PARTICLES or word.endswith("ed") or (word.endswith("er") and ends_a_clause)
    if not is_a_state or "," in words[end:position] or (word == "on" and not ends_a_clause):
        return []
    if word == "half" and not {"in", "by", "to"} & set(words[end:position]):
        return []
    return [found]
