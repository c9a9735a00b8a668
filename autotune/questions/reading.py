"""Puts the rules and the classifier together: what exactly does this question ask of this job?"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from autotune.core.errors import InputError
from autotune.core.job import Job
from autotune.core.values import format_value, parse_value
from autotune.questions import synonyms
from autotune.questions.changes import Change, How, Unclear
from autotune.questions.features import is_plain
from autotune.questions.intents import Classifier
from autotune.questions.metrics import Metrics
from autotune.questions.names import Names
from autotune.questions.sentence import Limit, Sentence, parse
from autotune.questions.settings import Setting
from autotune.questions.sides import Link, Sides, means_staying, read_sides
from autotune.questions.strangers import stranger_in
from autotune.questions.text import bare_words, number_of, word_at, word_set
from autotune.stats.objective import Objective

# Each intent as what is asked, and whether its sense is reversed.
_ASKS = {
    "helps": ("better", False),
    "hurts": ("better", True),
    "useless": ("better", False),
    "matters": ("differs", False),
    "same": ("differs", False),
    "gain": ("ratio", False),
    "loss": ("ratio", True),
    "best": ("best", False),
    "worst": ("best", True),
    "next": ("next", False),
    "near": ("near", False),
    "room": ("near", False),
    "fails": ("fails", False),
    "works": ("fails", False),
    "estimate": ("estimate", False),
    "familiar": ("familiar", False),
    "new": ("familiar", False),
    "unknown": ("unknown", False),
}
# Their yes is the other's no.
_OPPOSITES = ("useless", "same", "room", "works", "new")
_KINDS = {
    "better": "change_helps",
    "differs": "change_helps",
    "choice": "compare",
    "ratio": "estimate",
    "best": "best_value",
    "next": "next_move",
    "near": "near_best",
    "fails": "will_fail",
}
_YES_OR_NO = ("better", "differs", "near", "fails", "familiar")
_TRUST_IN_ODD_WORDING = 0.85
GAINS = word_set("faster quicker better help helps")
LOSSES = word_set("slower worse hurt hurts")
_PLAIN_OPTIONS = GAINS | LOSSES | word_set("yes no unclear maybe true false same")


@dataclass(frozen=True)
class Reading:
    ask: str
    # Asks for the worse one: "slower?", "worst?".
    reverse: bool = False
    # Yes and no change places.
    negated: bool = False
    start: tuple[Change, ...] = ()
    sides: tuple[tuple[Change, ...], ...] = ()
    link: Link = Link.NONE
    # The knobs whose values are in question.
    knobs: tuple[str, ...] = ()
    # The caller's own text for each side.
    options: tuple[str, ...] = ()
    objective: Objective | None = None
    limit: Limit | None = None
    ratio: float | None = None
    # Why it cannot be answered, if that is plain from the words alone.
    problem: str = ""

    @property
    def kind(self) -> str:
        return "compare" if self.link is Link.THAN and self.ask != "ratio" else _KINDS.get(self.ask, self.ask)


def is_a_plain_option(option: str) -> bool:
    """Whether it is a verdict, like "yes" or "about the same", and no setting."""
    words = bare_words(option)
    return bool(words) and len(words) <= 4 and bool({words[0], words[-1]} & _PLAIN_OPTIONS)


class Reader:
    """Reads questions about one job."""

    def __init__(
        self, job: Job, names: Names, metrics: Metrics, classifier: Classifier, *, has_gpu: bool
    ) -> None:
        self._job = job
        self._names = names
        self._metrics = metrics
        self._classifier = classifier
        self._has_gpu = has_gpu
        texts = [job.workload, job.machine, *job.inputs, *map(format_value, job.inputs.values())]
        self._own_words = {word for text in texts for word in bare_words(text)}
        self._dictionary = classifier.encoder.dictionary | self._own_words

    def parse(self, text: str, hint: str = "") -> Sentence:
        return parse(text, self._names, self._dictionary, metrics=self._metrics.masks, hint=hint)

    def read(self, question: str, options: Sequence[str] = ()) -> tuple[Reading, float]:
        """The likeliest reading and its probability. Intents that come to the same reading add up."""
        sentence = self.parse(question)
        readings: dict[Reading, float] = {}
        for intent, probability in self._classifier.probabilities(sentence.masked).items():
            if probability > 0.002:
                reading = self._reading(intent, sentence, options)
                readings[reading] = readings.get(reading, 0) + probability
        reading = max(readings, key=readings.__getitem__)
        plain = is_plain(sentence.masked, self._own_words)
        return reading, readings[reading] * (1 if plain else _TRUST_IN_ODD_WORDING)

    def _reading(self, intent: str, sentence: Sentence, options: Sequence[str]) -> Reading:
        ask, reverse = _ASKS[intent]
        negated = (intent in _OPPOSITES) != sentence.negated
        if ask in ("unknown", "familiar") and not options:
            return Reading(ask, negated=negated and ask == "familiar")
        settings = [setting for setting in sentence.settings if not self._is_an_aside(setting, sentence, ask)]
        sides = read_sides(sentence.words, settings)
        try:
            given = self._option_sides(options, sides)
            if ask in ("unknown", "familiar") and not given:
                return Reading(ask, negated=negated and ask == "familiar")
            if given:
                said = (
                    [setting for side in sides.sides for setting in side] if sides.link is Link.NONE else []
                )
                named = {change.knob for side in given for change in side}
                sides = Sides(
                    sides.start + [s for s in said if s.change.knob not in named], [], Link.OR, sides.topics
                )
            reading = _shaped(Reading(ask, reverse, negated), sides, sentence)
            if given:
                reading = replace(reading, sides=given, options=tuple(options))
            ask = reading.ask
            self._check(sentence, settings, ask, has_options=bool(given))
            if ask == "fails":
                return reading
            objective = self._metrics.objective_of(sentence.other_words, wants_a_number=ask == "estimate")
            return replace(reading, objective=objective)
        except Unclear as unclear:
            return Reading("choice" if sides.link is Link.OR else ask, problem=str(unclear))

    def _is_an_aside(self, setting: Setting, sentence: Sentence, ask: str) -> bool:
        """Whether words that look like a setting only describe the job: "this kernel, on the GPU"."""
        if setting.knobs:
            return False
        words = set(setting.name.split())
        if words <= self._own_words or word_at(sentence.words, setting.start - 1) in ("this", "my", "our"):
            return True
        present = [*(synonyms.GPU if self._has_gpu else synonyms.CPU), "ram", "node"]
        is_hardware = setting.name in present or word_at(sentence.words, setting.end) == "memory"
        return is_hardware and (
            ask not in ("better", "best", "ratio") or any(s.knobs for s in sentence.settings)
        )

    def _check(self, sentence: Sentence, settings: list[Setting], ask: str, *, has_options: bool) -> None:
        """Refuses a question whose subject is not one of the job's knobs."""
        for name, value in self._inputs_named(sentence):
            if value != self._job.inputs[name]:
                raise Unclear(f"{name} is an input of the job; ask again with --input {name}={value}")
        for setting in settings:
            # "The best block size" can be answered for x and y together.
            if len(setting.knobs) > 1 and not (ask == "best" and setting.change.how is How.ANY):
                raise Unclear(f"{setting.name!r} could mean {' or '.join(setting.knobs)}; name one")
        unknown = [*sentence.strange_names, *(setting.name for setting in settings if not setting.knobs)]
        known = self._own_words | self._names.vocabulary
        if stranger := stranger_in(
            sentence.masked, known, strict=not (settings or has_options or ask == "next")
        ):
            unknown.append(stranger)
        knobs = self._names.space.knobs
        if unknown:
            raise Unclear(self._no_such_setting(unknown[0]))
        if not settings and not has_options and ask in ("better", "differs", "ratio"):
            raise Unclear(f"the question names none of this job's knobs: {', '.join(knobs)}")

    def _no_such_setting(self, name: str) -> str:
        knobs = self._names.space.knobs.items()
        listed = (
            f"{knob} ({', '.join(map(str, values.values))})"
            if not values.numeric and values.size <= 4 and all(isinstance(v, str) for v in values.values)
            else knob
            for knob, values in knobs
        )
        return f"this job has no knob or value {name!r} on this machine; its knobs are {', '.join(listed)}"

    def _inputs_named(self, sentence: Sentence) -> Iterator[tuple[str, float]]:
        """The 4096 of "at size 4096"."""
        text = " ".join(sentence.other_words)
        for name in self._job.inputs:
            pattern = rf"\b{' '.join(bare_words(name))} (?:(?:=|of|to|is|was|were) )?(\d\S*)( k\b| m\b)?"
            if (match := re.search(pattern, text)) and (number := number_of(match[1])):
                yield name, number * {" k": 1000, " m": 1_000_000}.get(match[2], 1)

    def _option_sides(self, options: Sequence[str], sides: Sides) -> tuple[tuple[Change, ...], ...]:
        """What each of the caller's options stands for; nothing if they are only verdicts."""
        named = [*sides.topics, *(setting for side in sides.sides for setting in side)]
        hints = [setting.knobs[0] for setting in named if len(setting.knobs) == 1]
        knobs = self._names.space.knobs
        verdicts = all(is_a_plain_option(option) and not self.parse(option).settings for option in options)
        if (verdicts and not {"true", "false"} >= {option.lower() for option in options}) or not options:
            return ()
        # Bare values, all of one knob: the one that the question names, or else the only one that fits.
        fitting = {name: values for name in knobs if (values := self._as_values(name, options))}
        chosen = [name for name in hints if name in fitting][:1] or list(fitting)
        if len(chosen) == 1:
            return tuple((change,) for change in fitting[chosen[0]])
        if verdicts:
            return ()
        if chosen:
            raise Unclear(f"the options could be values of {' or '.join(chosen)}; name the knob")
        return tuple(self._option_side(option, next(iter(hints), "")) for option in options)

    def _as_values(self, name: str, options: Sequence[str]) -> list[Change]:
        try:
            return [Change(name, How.SET, self._names.space.knobs[name].coerce(option)) for option in options]
        except InputError:
            return []

    def _option_side(self, option: str, hint: str) -> tuple[Change, ...]:
        if hint and option.lower() in ("on", "off"):
            option = f"{hint} {option}"
        sentence = self.parse(option, hint)
        settings = sentence.settings
        if not settings and (
            means_staying(sentence.words) or {"none", "neither", "no"} & set(sentence.words)
        ):
            return ()
        if not settings or any(len(setting.knobs) != 1 for setting in settings):
            raise Unclear(
                f"cannot read the option {option!r}: {self._no_such_setting(str(parse_value(option)))}"
            )
        valued = [setting.change for setting in settings if setting.change.how is not How.ANY]
        return tuple(valued or [settings[0].change])


def _changes(settings: Sequence[Setting]) -> tuple[Change, ...]:
    return tuple(setting.change for setting in settings)


def _shaped(reading: Reading, sides: Sides, sentence: Sentence) -> Reading:
    """Lets the question's structure settle what the classifier cannot see."""
    ask = reading.ask
    start = _changes(sides.start)
    groups = tuple(map(_changes, sides.sides))
    topics = tuple(dict.fromkeys(_changes(sides.topics)))
    knobs = tuple(dict.fromkeys(knob for topic in sides.topics for knob in topic.knobs))
    said = groups[0] if groups else ()
    if sentence.limit and ask in ("estimate", "fails", "better", "near") and sides.link is not Link.OR:
        return Reading("estimate", negated=sentence.negated, start=start + said, limit=sentence.limit)
    if sides.link is Link.OR and ask not in ("differs", "ratio"):
        if ask == "fails" and "which" not in sentence.words and sides.sides:
            return Reading(ask, negated=reading.negated, start=start, sides=groups)
        reverse = reading.reverse or (ask == "fails" and not reading.negated)
        return Reading("choice", reverse, start=start, sides=groups, link=Link.OR)
    if ask in ("best", "near") and len(groups) == 2:
        ask = "better"
    if ask in ("better", "differs", "ratio"):
        if not groups and topics:
            groups = (topics[:1],)
        elif topics and len(groups) == 1 and not {change.knob for change in said} & set(knobs):
            # "On the GPU, do threads matter?"
            start = start + said
            groups = (topics[:1],)
        link = Link.THAN if sides.link is Link.OR else sides.link
        return replace(reading, ask=ask, start=start, sides=groups, link=link, ratio=sentence.ratio)
    negated = reading.negated and ask in _YES_OR_NO
    if ask == "best" and sentence.words[0] in ("is", "are") and {c.knob for c in said} & set(knobs):
        # "Is 32 the best tile?"
        return Reading("near", negated=reading.negated, start=start + said, knobs=knobs)
    if ask == "best":
        if not knobs:
            knobs = tuple(
                s.change.knob for side in sides.sides for s in side if s.implied and _is_asked(s, sentence)
            )
        start = tuple(change for change in start + said if change.knob not in knobs)
        return Reading(ask, reading.reverse, start=start, knobs=knobs)
    if ask == "near":
        loosely = {"near", "close", "within", "far", "with", "on", "overall"} & set(sentence.words)
        knobs = knobs or ((said[0].knob,) if len(said) == 1 and not loosely else ())
        return Reading(ask, negated=negated, start=start + said, knobs=knobs, ratio=sentence.ratio)
    if ask == "next" and knobs:
        return Reading("best", start=start + said, knobs=knobs)
    if ask == "fails":
        return Reading(ask, negated=negated, start=start, sides=(said,))
    return Reading(ask, start=start, sides=(said,))


def _is_asked(setting: Setting, sentence: Sentence) -> bool:
    """Tells "best value for use_cache" from "best settings with use_cache"."""
    before = [word for word in sentence.words[: setting.start] if word not in ("the", "a")]
    return word_at(before, len(before) - 1) not in ("on", "with", "using")
