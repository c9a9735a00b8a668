"""Finds where a question names one of a job's knobs or values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from autotune.core.errors import InputError
from autotune.core.values import is_number
from autotune.questions import synonyms
from autotune.questions.changes import bits_of, switch_values
from autotune.questions.text import bare_words, number_of, singular, stem, word_at, word_set
from autotune.space.knobs import Choice, Knob
from autotune.space.space import Space

Phrase = tuple[str, ...]

# They may stand between the parts of a name: "block size in the x direction".
_INSIDE_A_NAME = word_set("in the of along for on =")
# A name that is one of these everyday words needs its context to count.
_EVERYDAY = word_set(
    "a b c d e f g h i j k l m n o p q r s t u v w x y z it is on off no yes none all any best fast faster "
    "fastest slow better good high low max min more less default auto true false one two single double half "
    "full small medium large big time run job work next first last new old safe speed normal in out to or "
    "and long short quick stop check error change try use"
)
_NEAR = 3


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    # Several when the words fit each equally well; none for a setting that this job lacks.
    knobs: tuple[str, ...]
    # Empty when only the knob is named.
    values: tuple[Any, ...] = ()


@dataclass(frozen=True)
class _Part:
    own: str
    others: tuple[Phrase, ...] = ()
    telling: bool = True

    def length_at(self, words: Sequence[str], start: int) -> int:
        lengths = [
            len(phrase)
            for phrase in self.others
            if tuple(map(singular, words[start : start + len(phrase)])) == phrase
        ]
        return max([int(stem(words[start]) == self.own), *lengths])


@dataclass(frozen=True)
class _Name:
    parts: tuple[_Part, ...]
    knob: str | None
    values: tuple[Any, ...] = ()
    needs_context: bool = False

    def match(self, words: Sequence[str], start: int) -> tuple[int, tuple[float, ...]] | None:
        """Where the name ends and how well it fits. Its parts may come in any order, and some not at all."""
        left = list(self.parts)
        position = start
        end = start
        exact = 0
        matched = 0
        while left and position < len(words) and position - end <= 2:
            part = max(left, key=lambda part: part.length_at(words, position))
            if length := part.length_at(words, position):
                left.remove(part)
                exact += stem(words[position]) == part.own
                matched += length
                position = end = position + length
            elif end > start and words[position] in _INSIDE_A_NAME:
                position += 1
            else:
                break
        telling, missed = (sum(part.telling for part in parts) for parts in (self.parts, left))
        if end == start or (left and (not telling or missed * 2 > telling or missed == telling)):
            return None
        return end, (matched, self.knob is not None, -missed, exact, not left)


def _phrase(text: str) -> Phrase:
    return tuple(map(singular, bare_words(text)))


def _whole(text: str, knob: str | None, values: tuple[Any, ...] = ()) -> _Name:
    return _Name((_Part("", (_phrase(text),)),), knob, values)


def _in_parts(text: str, knob: str, values: tuple[Any, ...] = ()) -> _Name:
    words = bare_words(text)
    telling = {word for word in words if word not in synonyms.FILLERS and number_of(word) is None}
    telling = telling - synonyms.GENERIC - _EVERYDAY or telling - _EVERYDAY
    parts = (_Part(stem(word), () if values else _synonyms_of(word), word in telling) for word in words)
    return _Name(tuple(parts), knob, values, len(words) == 1 and words[0] in _EVERYDAY)


def _synonyms_of(word: str) -> tuple[Phrase, ...]:
    groups = [group for group in synonyms.NAME_PARTS if singular(word) in group]
    return tuple(_phrase(other) for group in groups for other in group)


def _names_of_knob(name: str, knob: Knob) -> Iterator[_Name]:
    yield _in_parts(name, name)
    if len(bare_words(name)) > 1:
        yield _whole("".join(bare_words(name)), name)
    # "tp" for tensor_parallel_size.
    spelled_out = "~" + " ".join(word for word in _phrase(name) if word not in ("size", "use", "num"))
    for group in synonyms.NAME_PARTS:
        if " " in spelled_out and spelled_out in group:
            yield _whole(group[0], name)
    switch = switch_values(knob)
    if switch and {"gpu", "cuda"} & set(bare_words(name)):
        yield from (_whole(word, name, (switch[0],)) for word in synonyms.CPU)
        yield from (_whole(word, name) for word in synonyms.DEVICE)
    if not isinstance(knob, Choice):
        return
    texts = [value for value in knob.values if isinstance(value, str) and bare_words(value)]
    if any(map(bits_of, texts)):
        yield _whole("precision", name)
    if any(re.match(r"-O\w", value) for value in texts):
        yield from (_whole(" ".join(phrase), name) for phrase in _synonyms_of("flag"))
    for value in texts:
        yield from _names_of_value(name, value, has_fp16=bool({"fp16", "float16", "half"} & set(texts)))


def _names_of_value(knob: str, value: str, *, has_fp16: bool) -> Iterator[_Name]:
    yield _in_parts(value, knob, (value,))
    # People say "fast math" for -ffast-math.
    if (spoken := re.sub(r"(?<!\S)-f(?=[a-z]{3})", "", value)) != value:
        yield _in_parts(spoken, knob, (value,))
    plain = value.lower().removeprefix("torch.").removesuffix(":0")
    plain = {"half": "fp16", "single": "fp32", "float": "fp32", "double": "fp64"}.get(plain, plain)
    others = [other for group in synonyms.VALUES if plain in group for other in group]
    if "fp16" in others or ("bf16" in others and not has_fp16):
        others += synonyms.HALF_PRECISION
    yield from (_whole(other, knob, (value,)) for other in others)


def _names_of_aliases(space: Space, aliases: Mapping[str, Sequence[str]]) -> Iterator[_Name]:
    for key, phrases in aliases.items():
        knob, equals, text = (part.strip() for part in key.partition("="))
        try:
            values = (space.knobs[knob].coerce(text),) if equals else ()
        except (InputError, KeyError):
            # The value exists only on another machine.
            yield from (_whole(phrase, None) for phrase in phrases)
        else:
            # As exact as the knob's own name, so that it wins over a common synonym.
            for phrase in filter(None, map(_phrase, phrases)):
                own = stem(phrase[0]) if len(phrase) == 1 else ""
                yield _Name((_Part(own, (phrase,)),), knob, values)


class Names:
    """Every way to name the knobs and values of one space."""

    def __init__(self, space: Space, aliases: Mapping[str, Sequence[str]] | None = None) -> None:
        self.space = space
        values = [*synonyms.HALF_PRECISION, *(word for group in synonyms.VALUES for word in group)]
        names = [
            *_names_of_aliases(space, aliases or {}),
            *(name for item in space.knobs.items() for name in _names_of_knob(*item)),
            *(_whole(word, None) for word in synonyms.OTHER_SETTINGS),
            *(_whole(word, None, (word,)) for word in values),
        ]
        self.vocabulary = {word for text in space.knobs for word in bare_words(text)}
        self._by_first_word: dict[str, list[_Name]] = {}
        for name in names:
            phrases = [phrase for part in name.parts for phrase in (*part.others, (part.own,)) if phrase]
            self.vocabulary.update(word for part in name.parts for phrase in part.others for word in phrase)
            self.vocabulary.update(word for value in name.values for word in bare_words(str(value)))
            for first in {key for phrase in phrases for key in (phrase[0], stem(phrase[0]))}:
                self._by_first_word.setdefault(first, []).append(name)

    def find(self, words: Sequence[str]) -> list[Mention]:
        found: list[Mention] = []
        doubtful: list[Mention] = []
        position = 0
        while position < len(words):
            match = self._best_at(words, position)
            if match is None:
                position += 1
                continue
            mention, needs_context = match
            (doubtful if needs_context else found).append(mention)
            position = mention.end
        found += [m for m in doubtful if not m.values and _stands_as_a_knob(words, m)]
        doubtful = [m for m in doubtful if m.values] + list(self._short_precisions(words, found + doubtful))
        for _ in range(2):
            found += [m for m in doubtful if m not in found and _beside_its_knob(words, m, found + doubtful)]
        return sorted(found, key=lambda mention: mention.start)

    def _best_at(self, words: Sequence[str], start: int) -> tuple[Mention, bool] | None:
        names = self._by_first_word.get(stem(words[start]), [])
        matches = [(name, *match) for name in names if (match := name.match(words, start))]
        if not matches:
            return None
        top = max(fit for _, _, fit in matches)
        best = [(name, end) for name, end, fit in matches if fit == top]
        first, end = best[0]
        knobs = tuple(dict.fromkeys(name.knob for name, _ in best if name.knob is not None))
        # A knob with a single value is never what an ambiguous name means.
        knobs = tuple(knob for knob in knobs if self.space.knobs[knob].size > 1) or knobs
        values = next((name.values for name, _ in best if name.knob in knobs[:1]), first.values)
        return Mention(start, end, knobs, values), first.needs_context

    def _short_precisions(self, words: Sequence[str], taken: list[Mention]) -> Iterator[Mention]:
        """The "half" of "half or single precision"."""
        for position, word in enumerate(words):
            if word not in synonyms.SHORT_FOR_PRECISION or any(m.start <= position < m.end for m in taken):
                continue
            for name, knob in self.space.knobs.items():
                values = knob.values if isinstance(knob, Choice) and not knob.numeric else ()
                fitting = [v for v in values if bits_of(v) == synonyms.SHORT_FOR_PRECISION[word]]
                if fitting and word_at(words, position + 1) in ("or", "vs", "to", ",", "?", ""):
                    yield Mention(position, position + 1, (name,), (fitting[0],))


def _stands_as_a_knob(words: Sequence[str], mention: Mention) -> bool:
    before = word_at(words, mention.start - 1)
    after = word_at(words, mention.end)
    if after == "=" or (is_number(number_of(after)) and after[-1:].isdigit()):
        return True
    cues = ("best", "optimal", "of", "for", "set", "larger", "bigger", "smaller", "higher", "lower", "double")
    is_a_letter = len(words[mention.start]) == 1 and words[mention.start] not in "ai"
    return is_a_letter or (before in cues and after in ("", "?", "to", "be", "help", "from"))


def _beside_its_knob(words: Sequence[str], value: Mention, others: list[Mention]) -> bool:
    for other in others:
        if other.knobs != value.knobs or other == value:
            continue
        follows = other.end <= value.start
        between = words[other.end : value.start] if follows else words[value.end : other.start]
        if other.values and between and set(between) <= {"or", "vs", ",", "to", "than"}:
            return True
        if (
            not other.values
            and len(between) < _NEAR
            and set(between) <= {"=", "to", ":", "from", "of", "set"}
        ):
            # "the best mode" asks for a value; it does not name one.
            return follows or words[value.start] not in ("best", "fastest", "better", "faster", "good")
    return False
