"""Which metric a question is about: the job's objective, unless it names another."""

from collections.abc import Collection, Sequence

from autotune.questions import synonyms
from autotune.questions.changes import Unclear
from autotune.questions.text import bare_words, singular, word_set
from autotune.stats.objective import Objective

_ABOUT_TIME = word_set("long longer runtime duration second ms minute eta time")
_ABOUT_SPEED = word_set("faster slower quicker fastest slowest quickest speed speedup")
# People say these of any job, and mean its speed.
_LOOSE = ("latency", "throughput")
# These belong to questions about failure as well, so the classifier must see them.
_MEMORY = word_set("memory mem vram rss")


def _phrase(text: str) -> tuple[str, ...]:
    return tuple(map(singular, bare_words(text)))


class Metrics:
    def __init__(self, objective: Objective, recorded: Collection[str]) -> None:
        self._objective = objective
        self._names = list(dict.fromkeys([objective.metric, *recorded]))
        # The metric that each phrase means; None for one that this job does not measure.
        self._meanings: dict[tuple[str, ...], str | None] = {}
        for group in synonyms.METRICS:
            phrases = [_phrase(text) for text in group]
            for phrase in phrases:
                # A metric with this very word in its name comes before one with a synonym.
                found = self._having([phrase]) or self._having(phrases)
                if found or group[0] not in _LOOSE:
                    self._meanings[phrase] = found
        self._meanings |= {_phrase(name): name for name in self._names if name != "seconds" and _phrase(name)}

    def _having(self, phrases: Sequence[tuple[str, ...]]) -> str | None:
        return next(
            (name for name in self._names if any(set(p) <= set(_phrase(name)) for p in phrases)), None
        )

    def _higher_is_better(self, name: str) -> bool:
        if name == self._objective.metric:
            return self._objective.maximize
        words = _phrase(name)
        return bool(synonyms.HIGHER_IS_BETTER & set(words)) or words[-2:] in (("per", "second"), ("per", "s"))

    @property
    def masks(self) -> dict[tuple[str, ...], str]:
        """Each metric's name as "time" or "speed", from which the classifier knows which way is better."""
        return {
            phrase: "speed" if name and self._higher_is_better(name) else "time"
            for phrase, name in self._meanings.items()
            if name or not (phrase[0] in _MEMORY or phrase[0].endswith(("er", "est")))
        }

    def objective_of(self, words: Sequence[str], *, wants_a_number: bool) -> Objective:
        plain = tuple(map(singular, words))
        named = [p for p in self._meanings if any(plain[at : at + len(p)] == p for at in range(len(plain)))]
        name: str | None = self._objective.metric
        if _ABOUT_SPEED & set(plain):
            # "Is trading accuracy for speed worth it?" is about speed.
            named = [phrase for phrase in named if self._meanings[phrase]]
        if named:
            phrase = max(named, key=len)
            if (name := self._meanings[phrase]) is None:
                raise Unclear(
                    f"this job has no metric for {' '.join(phrase)!r}; it has {', '.join(self._names)}"
                )
        elif "seconds" in self._names:
            is_a_rate = self._objective.maximize and synonyms.HIGHER_IS_BETTER & set(
                _phrase(self._objective.metric)
            )
            if (wants_a_number and _ABOUT_TIME & set(plain)) or (
                not is_a_rate and (_ABOUT_TIME | _ABOUT_SPEED) & set(plain) and not self._is_a_time()
            ):
                name = "seconds"
        assert name is not None
        return Objective(name, self._higher_is_better(name), self._objective.limits)

    def _is_a_time(self) -> bool:
        return bool({"time", "ms", "us", "second", "latency"} & set(_phrase(self._objective.metric)))
