"""Takes a question apart by rule: its settings, limits and negation, and what is left for the classifier."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from autotune.core.units import UNIT_SECONDS
from autotune.questions import modifiers
from autotune.questions.changes import How
from autotune.questions.idioms import plainly
from autotune.questions.names import Mention, Names
from autotune.questions.settings import Setting, read_settings
from autotune.questions.text import (
    PUNCTUATION,
    corrected,
    last_clause,
    number_of,
    singular,
    split,
    word_at,
    word_set,
)
from autotune.questions.wordings import wordings

_BELOW = word_set("under below within inside less faster quicker most sub < in beat")
_ABOVE = word_set("over above more longer slower least exceed exceeds beyond >")
_COMPARATIVES = word_set("faster slower quicker better worse speedup fast slow longer")
# What "not" may deny, by word class and by word.
_PREDICATES = word_set(
    "$faster $slower $help $hurt $improve $raise $cut $good $bad $best $crash $work $safe $risky $near "
    "$familiar $new $seen $matter $gain speed slow worth run know close good done finish beat recognize "
    "take"
)
_BEFORE_A_PREDICATE = word_set(
    "be been any really actually even going to make it this the a much get go yet X ever"
)


@dataclass(frozen=True)
class Limit:
    """The "under 2 seconds" of a question. Without a unit, it is in the metric's own."""

    value: float
    below: bool
    in_seconds: bool


@dataclass(frozen=True)
class Sentence:
    words: list[str]
    settings: list[Setting]
    # X stands for a setting, K for a knob without a value, T for a limit and N for any other number.
    masked: tuple[str, ...]
    negated: bool
    limit: Limit | None
    # The ratio in "within 10%" or "twice as fast".
    ratio: float | None
    # Names like `chunk_size` that are no knob of this job.
    strange_names: list[str]

    @property
    def other_words(self) -> list[str]:
        """The words, with a blank for each that is part of one of the job's settings."""
        taken = {at for setting in self.settings if setting.knobs for at in range(setting.start, setting.end)}
        return ["" if at in taken else word for at, word in enumerate(self.words)]


def parse(
    text: str,
    names: Names,
    dictionary: Collection[str] | None = None,
    *,
    metrics: dict[tuple[str, ...], str] | None = None,
    hint: str = "",
) -> Sentence:
    """With a `dictionary` of real words, typos are corrected. `metrics` maps phrases to a plain word."""
    words, tied = split(plainly(text))
    if dictionary is not None:
        of_metrics = {word for phrase in metrics or () for word in phrase}
        vocabularies = [
            names.vocabulary | of_metrics,
            wordings().vocabulary,
            modifiers.VOCABULARY,
            UNIT_SECONDS,
        ]
        words = [corrected(word, vocabularies, dictionary) for word in words]
    mentions = names.find(words)
    # Spans that are read as something other than a setting, with the word that masks each.
    spans = {
        (start, end): mask
        for start, end, mask in _metric_spans(words, metrics or {})
        if not any(m.knobs and m.start <= start and end <= m.end for m in mentions)
    }
    mentions = [m for m in mentions if not any(start < m.end and m.start < end for start, end in spans)]
    strange = list(_strange_names(tied, mentions, spans))
    mentions = [m for m in mentions if not any(start < m.end and m.start < end for start, end in strange)]
    mentions = sorted([*mentions, *(Mention(*span, ()) for span in strange)], key=lambda m: m.start)
    limit = _limit(words, mentions, spans)
    ratio = _ratio(words, spans)
    hidden = {position for start, end in spans for position in range(start, end)}
    visible = ["_" if position in hidden else word for position, word in enumerate(words)]
    settings = read_settings(visible, mentions, names.space, hint)
    spans |= {(s.start, s.end): "K" if s.change.how is How.ANY else "X" for s in settings if s.end > s.start}
    masked = _masked(words, spans)
    negation = _negation(masked)
    kept = [word for position, word in enumerate(masked) if position != negation]
    while kept and kept[-1] in PUNCTUATION:
        kept.pop()
    strange_names = ["_".join(words[start:end]) for start, end in strange]
    return Sentence(words, settings, tuple(kept), negation is not None, limit, ratio, strange_names)


Spans = dict[tuple[int, int], str]


def _metric_spans(
    words: Sequence[str], metrics: dict[tuple[str, ...], str]
) -> Iterator[tuple[int, int, str]]:
    plain = tuple(map(singular, words))
    end = 0
    for start in range(len(words)):
        found = [phrase for phrase in metrics if plain[start : start + len(phrase)] == phrase]
        if found and start >= end:
            phrase = max(found, key=len)
            end = start + len(phrase)
            yield start, end, metrics[phrase]


def _strange_names(tied: set[int], mentions: list[Mention], spans: Spans) -> Iterator[tuple[int, int]]:
    known = [*((m.start, m.end) for m in mentions if m.knobs), *spans]
    covered = {position for start, end in known for position in range(start, end)}
    for start in sorted(position - 1 for position in tied if position - 1 not in tied):
        end = start + 1
        while end in tied:
            end += 1
        if not covered >= set(range(start, end)):
            yield start, end


def _limit(words: Sequence[str], mentions: list[Mention], spans: Spans) -> Limit | None:
    for position, word in enumerate(words):
        number = 1 if word in ("a", "an") else number_of(word)
        following = word_at(words, position + 1)
        unit = UNIT_SECONDS.get(following) or UNIT_SECONDS.get(singular(following))
        if number is None or any(m.start <= position + 1 < m.end for m in mentions):
            continue
        before = words[max(0, position - 3) : position]
        if before[-2:] == ["half", "a"] or before[-1:] == ["half"]:
            number /= 2
        cue = next((w for w in reversed(before) if w in _BELOW | _ABOVE), None)
        # "over 500 gflops" and "gflops above 500"
        of_a_metric = any(start == position + 1 or 0 <= position - end <= 3 for start, end in spans)
        if cue and (unit or (of_a_metric and word[-1].isdigit() and cue != "in" and following != "%")):
            spans[position, position + 1 + bool(unit)] = "T"
            return Limit(number * (unit or 1), (cue in _BELOW) != ("no" in before), bool(unit))
    return None


def _ratio(words: Sequence[str], spans: Spans) -> float | None:
    for position, word in enumerate(words):
        number = number_of(word)
        unit = word_at(words, position + 1)
        ahead = set(words[position + 1 : position + 4])
        if word == "twice" and unit == "as" and ahead & _COMPARATIVES:
            return 2
        if number is None or number <= 0:
            continue
        if unit in ("%", "percent") and (word_at(words, position - 1) == "within" or ahead & _COMPARATIVES):
            spans[position, position + 1] = "N"
            return 1 + number / 100
        if unit == "times" and word_at(words, position + 2 + ("as" in ahead)) in _COMPARATIVES and number > 1:
            spans[position, position + 1] = "N"
            return number
    return None


def _masked(words: Sequence[str], spans: Spans) -> list[str]:
    masked = [re.sub(r"^-?[\d.]+$", "N", word) for word in words]
    for (start, end), mask in spans.items():
        masked[start:end] = [mask, *[""] * (end - start - 1)]
    return [word for word in masked if word]


def _negation(masked: Sequence[str]) -> int | None:
    """Where the "not" of "so it won't crash?" is. One in an aside, or about the speaker, does not count."""
    classes = wordings().classes
    for position in range(last_clause(masked), len(masked)):
        if masked[position] not in ("not", "never", "no") or word_at(masked, position - 1) in ("or", "why"):
            continue
        if word_at(masked, position - 2) in ("i", "we"):
            continue
        following = next((word for word in masked[position + 1 :] if word not in _BEFORE_A_PREDICATE), "")
        allowed = ("$faster", "$slower", "$help") if masked[position] == "no" else _PREDICATES
        if following in allowed or classes.get(following) in allowed:
            return position
    return None
