"""Expands the patterns in training/ into training questions."""

import random
import re
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from autotune.questions.text import bare_words

_INNERMOST_CHOICE = re.compile(r"\(([^()]*)\)")
_REFERENCE = re.compile(r"\$([A-Za-z]+)")
_SHARE_WITH_CHATTER = 0.15
_USUAL_EXAMPLES = 14
OFF_TOPIC = "unknown"


class Wordings:
    def __init__(self, text: str) -> None:
        self.choices: dict[str, str] = {}
        self.patterns: dict[str, list[str]] = {}
        patterns: list[str] = []
        for line in text.splitlines():
            if definition := re.fullmatch(r"\$(\w+) = (.*)", line):
                self.choices[definition[1]] = definition[2]
            elif line.startswith("["):
                patterns = self.patterns.setdefault(line.strip("[]"), [])
            elif line and not line.startswith("#"):
                patterns.append(line)

    @cached_property
    def classes(self) -> dict[str, str]:
        """The class of each word that has one: `quicker` is a `$faster`."""
        found: dict[str, str] = {}
        for name, choice in self.choices.items():
            for word in choice.split("|") if name.islower() else ():
                if word.isalpha():
                    found.setdefault(word, f"${name}")
        return found

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """The words that questions about a job use, other than the names of its knobs."""
        texts = [text for name, text in self.choices.items() if name != "FOREIGN"]
        texts += [text for intent, texts in self.patterns.items() if intent != OFF_TOPIC for text in texts]
        return frozenset(bare_words(_REFERENCE.sub(" ", " ".join(texts)).replace("|", " ")))

    def examples(self, seed: int) -> Iterator[tuple[str, str]]:
        """(question, intent), the same ones for a seed. A pattern with more choices gives more."""
        dealer = _Dealer(self.choices, seed)
        for intent, patterns in self.patterns.items():
            for pattern in patterns:
                widest = max((found.count("|") for found in _INNERMOST_CHOICE.findall(pattern)), default=0)
                variety = min(2 + pattern.count("|") + 3 * pattern.count("$"), _USUAL_EXAMPLES)
                for _ in range(max(widest + 1, variety)):
                    yield dealer.expanded(dealer.with_chatter(pattern)), intent


class _Dealer:
    """Deals each choice's alternatives like cards, so that all are seen before any repeats."""

    def __init__(self, choices: dict[str, str], seed: int) -> None:
        self._choices = choices
        self._rng = random.Random(seed)
        self._decks: dict[str, list[str]] = {}

    def with_chatter(self, pattern: str) -> str:
        opening, closing = (self._rng.random() < _SHARE_WITH_CHATTER for _ in range(2))
        return "$OPENING " * opening + pattern + " $CLOSING" * closing

    def expanded(self, pattern: str) -> str:
        while "(" in pattern or "$" in pattern:
            while "(" in pattern:
                pattern = _INNERMOST_CHOICE.sub(lambda match: self._deal(match[1]), pattern)
            pattern = _REFERENCE.sub(lambda match: f"({self._choices[match[1]]})", pattern)
        return " ".join(pattern.split())

    def _deal(self, choice: str) -> str:
        if not self._decks.get(choice):
            self._decks[choice] = choice.split("|")
            self._rng.shuffle(self._decks[choice])
        return self._decks[choice].pop()


@cache
def wordings() -> Wordings:
    files = sorted(Path(__file__).with_name("training").glob("*.txt"))
    return Wordings("\n".join(file.read_text(encoding="utf-8") for file in files))
