"""The word patterns of a masked question, which the classifier sees beside the encoder's vector."""

import itertools
from collections.abc import Collection, Sequence
from functools import lru_cache

from autotune.questions.text import PUNCTUATION, last_clause, singular, stem, word_set
from autotune.questions.wordings import wordings

_STRANGE = "$strange"
# The broad features carry over to new wordings best, so the classifier is led to lean on them.
_OUTLINE_WEIGHT = 3.0
_TELLING = word_set("X K T more less how what which you")
_ILL = word_set(
    "$slower $hurt $bad $loss $worst slow slows slowing lose loses suffer avoid regret mistake tank cost "
    "costs killer kill kills harmed slowed slowness worsening costing losing lost ages forever eternity "
    "struggle choke chokes thrash thrashing plummet collapse nosedive sacrifice setback brakes roof badly "
    "poorly poor horrible dreadful stupid foolish dumb"
)
# "Reduce the overhead" and "worth the cost" speak well of a change.
_RELIEF = word_set("$cut less fix solve cure relieve ease remove worth despite")
_WELL = word_set("$faster $help $improve $good $gain $best")
_OPENS_A_QUESTION = word_set("would will is are does do can could should what which how any")
_FAILING = word_set("$crash $crashing $failure $risky")
_TURNING = word_set("not never nothing away except unless neither nor hardly barely")
_IN_VAIN = word_set("$pointless nothing no not little zero waste wasting vain dead lost fail")
_SPARED = word_set("without no not avoid free from")
_ODDS_OF_REVERSAL = {"well": 0.02, "neither": 0.25, "ill": 5}
_UP = word_set("$raise more up higher rise grow extra add bigger larger highest most")
_DOWN = word_set("$cut less down fall kill smaller fewer lowest least fewest smallest shortest")


@lru_cache(maxsize=8192)
def _class_of(word: str) -> str:
    classes = wordings().classes
    vocabulary = wordings().vocabulary
    forms = (word, singular(word), stem(word), stem(word) + "e")
    known = next((form for form in forms if form in classes), None)
    if known:
        return classes[known]
    is_known = any(word in words for words in (vocabulary, _ILL, _UP, _DOWN))
    return word if is_known or not (word.isalpha() and word.islower()) else _STRANGE


def sense(masked: Sequence[str]) -> str:
    """Whether the question speaks of things going "well" or "ill" (less time, less speed), or "neither"."""
    clause = masked[last_clause(masked) :]
    # An opening remark ("it is too slow, ...") has no say, but the question before a list of sides has.
    stands_alone = _OPENS_A_QUESTION & set(clause[:2]) or {"X", "K"} & set(clause)
    classes = list(map(_class_of, clause if stands_alone and not {"or", "vs"} & set(clause) else masked))
    if "or" in classes and {"$good", "good", *_WELL} & set(classes) and "which" not in classes:
        return "well"
    ills = [at for at, word in enumerate(classes) if word in _ILL]
    if any(not _RELIEF & set(classes[max(0, at - 2) : at]) for at in ills):
        return "ill"
    for (here, first), (there, second) in itertools.combinations(enumerate(classes), 2):
        pair = {first, second}
        if first == "less" and there == here + 1 and second in {*_WELL, "fast", "efficient", "good", "well"}:
            return "ill"
        if there - here <= 3 and pair & (_UP | _DOWN) and pair & {"$time", "$speed"}:
            return "ill" if bool(pair & _UP) == ("$time" in pair) else "well"
    return "well" if _WELL & set(classes) else "neither"


def is_plain(masked: Sequence[str], known: Collection[str]) -> bool:
    """False if a word is unknown, or is one that the rules should have used up: either may turn the sense."""
    if {"K", "N"} <= set(masked):
        return False
    return not any(word in _TURNING or (_class_of(word) == _STRANGE and word not in known) for word in masked)


def leanings(masked: Sequence[str]) -> list[tuple[str, str, float]]:
    """Pairs of opposite intents, and how far the words themselves raise the odds of the second."""
    classes = set(map(_class_of, masked))
    failing = 5 if _FAILING & classes and not _SPARED & classes else 1
    odds = _ODDS_OF_REVERSAL[sense(masked)]
    return [
        ("helps", "hurts", odds),
        ("gain", "loss", odds),
        ("best", "worst", odds),
        ("works", "fails", failing),
        ("helps", "useless", 2 if _IN_VAIN & classes else 0.1),
    ]


def patterns(masked: Sequence[str], hidden: Collection[int] = ()) -> dict[str, float]:
    """Words, word classes, and short runs and distant pairs of them. `hidden` words count as unknown ones."""
    shown = ["unheard" if at in hidden and word.islower() else word for at, word in enumerate(masked)]
    words = ["<", *(word for word in shown if word not in PUNCTUATION), ">"]
    classes = list(map(_class_of, words))
    telling = [word for word in classes if (word[0] == "$" and word != _STRANGE) or word in _TELLING]
    shape = f"{min(words.count('X'), 2)} {'K' in words}"
    tone = sense(shown)
    details = [
        *words,
        *classes,
        *(" ".join(pair) for pair in itertools.pairwise(words)),
        *(" ".join(classes[at : at + size]) for size in (2, 3) for at in range(len(classes) - size + 1)),
        *(" .. ".join(pair) for pair in itertools.combinations(telling, 2)),
        f"strange {round(4 * classes.count(_STRANGE) / max(len(classes) - 2, 1))} {shape}",
        f"sense {tone} {classes[1]}",
        f"shape {shape} {classes[1]}",
    ]
    outlines = [
        f"sense {tone} {'X' in words}",
        f"shape {shape}",
        *(word for word in telling if word[0] == "$"),
    ]
    return dict.fromkeys(details, 1.0) | dict.fromkeys(outlines, _OUTLINE_WEIGHT)
