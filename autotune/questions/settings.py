"""Reads what a question does to each knob it names: "8 threads", "twice the ranks", "without the GPU"."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from autotune.questions.changes import Change, How, off_value, switch_values
from autotune.questions.modifiers import DESCRIPTORS, Modifier, modifiers_after, modifiers_before
from autotune.questions.names import Mention
from autotune.questions.text import PUNCTUATION, number_of, singular, word_at, word_set
from autotune.space.knobs import Choice
from autotune.space.space import Space

_BETWEEN_KNOB_AND_NUMBER = word_set(
    "= : of to at is was were be from set as equal equals up down back just only ("
)
_BETWEEN_NUMBER_AND_KNOB = word_set("more extra additional fewer less times as many the of for k %")
_BEFORE_A_LONE_NUMBER = word_set(
    "to from or vs than of , : = and use using with at would will is about try between over on by for / ( ? "
    "beat beats outperform compare does do are it be"
)
_AFTER_A_LONE_NUMBER = word_set("or vs to , / and")
_STEPS = ("notch", "step")
_RELATIVE = word_set("more extra additional fewer less by")
_AXES = {"wider": 0, "narrower": 0, "widen": 0, "taller": 1, "shorter": 1}
_UNITS = word_set("% times gb mb kb gib mib ghz mhz st nd rd th run question thing year day week")


@dataclass(frozen=True)
class Setting:
    """Some words of the question, and the change that they stand for."""

    start: int
    end: int
    change: Change
    # As in `Mention`: one knob, unless the words are ambiguous or name a setting that the job lacks.
    knobs: tuple[str, ...]
    # The words that name the knob or value.
    name: str
    # A switch is named and nothing is said of it, which usually means "on".
    implied: bool = False


def read_settings(
    words: Sequence[str], mentions: list[Mention], space: Space, hint: str = ""
) -> list[Setting]:
    """`hint` is the knob that a number belongs to when the words name none."""
    mentions = _merged(words, mentions)
    taken = {position for mention in mentions for position in range(mention.start, mention.end)}
    settings: list[Setting] = []
    bound: set[Mention] = set()
    for position, word in enumerate(words):
        if position in taken or number_of(word) is None or singular(word_at(words, position + 1)) in _STEPS:
            continue
        # A square "32x32 tile" is one value.
        if words[position + 1 : position + 3] == ["by", word] and all(len(m.knobs) < 2 for m in mentions):
            continue
        mention = _owner_beside(words, position, mentions, bound)
        if mention is not None:
            bound.add(mention)
            found = _numbered(words, position, mention, space, beside=True)
        else:
            mention = _owner_elsewhere(words, position, mentions, space, hint)
            found = _numbered(words, position, mention, space, beside=False) if mention else []
        settings += found
        taken.update(at for setting in found for at in range(setting.start, setting.end))
    for mention in mentions:
        if mention not in bound:
            settings += _unnumbered(words, mention, space, taken)
    return _tidied(words, sorted(settings, key=lambda setting: setting.start), space)


def _merged(words: Sequence[str], mentions: list[Mention]) -> list[Mention]:
    """Joins "MPI ranks" and "bf16 precision", takes in "thread count", and drops "I have 16 cores"."""
    merged: list[Mention] = []
    for mention in mentions:
        before = words[max(0, mention.start - 3) : mention.start]
        if singular(words[mention.end - 1]) == "core" and {"have", "has", "got"} & set(before):
            continue
        if words[mention.start : mention.end + 1] in (["rank", "these"], ["rank", "the"], ["rank", "them"]):
            continue
        # "threads per rank" names one knob.
        if before[-1:] in (["per"], ["each"]) and merged:
            continue
        last = merged[-1] if merged else None
        # A word that names none of the job's knobs may still be part of a name: "compression level".
        if last and last.end == mention.start and bool(last.knobs) != bool(mention.knobs):
            own, other = (last, mention) if last.knobs else (mention, last)
            if not other.values:
                merged[-1] = replace(own, start=last.start, end=mention.end)
                continue
        if last and last.knobs == mention.knobs and not (last.values and mention.values):
            between = set(words[last.end : mention.start])
            if not between or (mention.values and between <= {"=", "to", "of", ":", "set"}):
                merged[-1] = replace(last, end=mention.end, values=last.values or mention.values)
                continue
        merged.append(mention)
    starts = {mention.start for mention in merged}
    return [
        replace(m, end=m.end + 1) if word_at(words, m.end) in DESCRIPTORS and m.end not in starts else m
        for m in merged
    ]


def _owner_beside(
    words: Sequence[str], position: int, mentions: list[Mention], bound: set[Mention]
) -> Mention | None:
    """The knob of "threads to 8" or "8 threads"."""
    free = [mention for mention in mentions if mention not in bound and not mention.values]
    before = next((m for m in reversed(free) if m.end <= position), None)
    after = next((m for m in free if m.start > position), None)
    if before and not set(words[before.end : position]) <= _BETWEEN_KNOB_AND_NUMBER:
        before = None
    if after and not set(words[position + 1 : after.start]) <= _BETWEEN_NUMBER_AND_KNOB:
        after = None
    if after and words[position] in ("one", "single") and {"of", "for"} & set(words[position : after.start]):
        after = None
    if before and after:
        next_has_its_own = (
            number_of(word_at(words, after.end)) is not None or word_at(words, after.end) == "="
        )
        return before if next_has_its_own or "=" in words[before.end : position] else after
    if before and (
        singular(word_at(words, position + 1)) in _UNITS - {"%", "times", "run"}
        or (not before.knobs and position > before.end)
    ):
        return None
    return before or after


def _owner_elsewhere(
    words: Sequence[str], position: int, mentions: list[Mention], space: Space, hint: str
) -> Mention | None:
    """The knob of the 4 in "4 or 8 threads", and in "is 4 better?"."""
    before = word_at(words, position - 1)
    after = word_at(words, position + 1)
    relative = before in ("by", "times") or words[max(0, position - 2) : position] == ["factor", "of"]
    if singular(after) in _UNITS and not (before == "by" and after in ("%", "times")):
        return None
    if (
        not words[position][-1].isdigit()
        and not relative
        and not {before, after} & {"or", "vs", "than", "to", "from"}
    ):
        return None
    if not (before in _BEFORE_A_LONE_NUMBER or relative or after in _AFTER_A_LONE_NUMBER or position == 0):
        return None
    numeric = [
        m
        for m in mentions
        if not m.values and all(_takes_numbers(space, knob, words[position]) for knob in m.knobs)
    ]
    if numeric:
        return min(numeric, key=lambda mention: _distance(words, position, mention))
    if hint:
        return Mention(position, position, (hint,))
    if mentions or not ({"or", "vs", "than"} & set(words) or before in ("would", "about", "try")):
        return None
    numbers = [number_of(word) for word in words if word[-1].isdigit()]
    fitting = [name for name, knob in space.knobs.items() if all(number in knob for number in numbers)]
    fitting = [name for name in fitting if isinstance(space.knobs[name], Choice)] or fitting
    return Mention(position, position, tuple(fitting)) if fitting and numbers else None


def _takes_numbers(space: Space, name: str, word: str) -> bool:
    knob = space.knobs[name]
    return word in ("0", "1") if switch_values(knob) else knob.numeric


def _distance(words: Sequence[str], position: int, mention: Mention) -> float:
    """In words; but the list in "1, 2 or 4 threads" is no distance at all."""
    between = (
        words[position + 1 : mention.start] if position < mention.start else words[mention.end : position]
    )
    far = [word for word in between if word not in _AFTER_A_LONE_NUMBER and number_of(word) is None]
    return len(far) + len(between) / 100


def _numbered(
    words: Sequence[str], position: int, mention: Mention, space: Space, *, beside: bool
) -> list[Setting]:
    number = number_of(words[position]) or 0
    start = position
    end = position + 1
    if beside:
        start = min(start, mention.start)
        end = max(end, mention.end)
    name = " ".join(words[mention.start : mention.end]) or words[position]
    if pair := _pair(words, position, mention):
        return [Setting(start, end, Change(pair, How.SET, number), (pair,), name)]
    if word_at(words, position + 1) == "k":
        sizes = (number * 1024, number * 1000)
        number = next((n for n in sizes for k in mention.knobs if n in space.knobs[k]), number)
        end = max(end, position + 2)
    modifier = next(iter(modifiers_before(words, mention.start, set())), None)
    following = set(words[position + 1 : mention.start]) if beside else {word_at(words, position + 1)}
    falls = bool({"fewer", "less"} & following) or (modifier is not None and modifier.lowers)
    before = words[max(0, position - 2) : position]
    how = How.SET
    amount = number
    if number and (
        "times" in following
        or before[-1:] == ["times"]
        or (before == ["factor", "of"] and position > mention.end + 1)
    ):
        how = How.SCALE
        amount = 1 / number if falls else number
    elif word_at(words, position + 1) == "%" and not _RELATIVE & {*following, *before}:
        amount = number / 100
        end = max(end, position + 2)
    elif "%" in following:
        how = How.SCALE
        amount = 1 + (-number if falls else number) / 100
    elif (following & _RELATIVE and beside) or (before[-1:] == ["by"] and not beside):
        how = How.ADD
        amount = -number if falls else number
    elif beside and before[-1:] in (["add"], ["adding"], ["another"]):
        how = How.ADD
    fitting = tuple(knob for knob in mention.knobs if how is How.SET and amount in space.knobs[knob])
    knobs = fitting or mention.knobs
    return [Setting(start, end, Change(next(iter(knobs), ""), how, amount), knobs, name)]


def _pair(words: Sequence[str], position: int, mention: Mention) -> str | None:
    """The knob of either number in "64x4 blocks"."""
    if len(mention.knobs) < 2:
        return None
    if word_at(words, position + 1) == "by" and number_of(word_at(words, position + 2)) is not None:
        return mention.knobs[0]
    if word_at(words, position - 1) == "by" and number_of(word_at(words, position - 2)) is not None:
        return mention.knobs[1]
    return None


def _unnumbered(words: Sequence[str], mention: Mention, space: Space, taken: set[int]) -> list[Setting]:
    before = modifiers_before(words, mention.start, taken)
    after = modifiers_after(words, mention.end, taken)
    # In "cut the ranks in half" the words after say more than those before.
    chosen = after if after and not (before and after[0].how is How.SET and after[0].amount) else before
    if len(mention.knobs) > 1 and chosen and chosen[0].word in _AXES:
        mention = replace(mention, knobs=(mention.knobs[_AXES[chosen[0].word]],))
    chosen = [modifier for modifier in chosen if _change(modifier, mention, space)]
    name = " ".join(words[mention.start : mention.end])
    if not chosen:
        knob = next(iter(mention.knobs), "")
        switch = switch_values(space.knobs[knob]) if knob else None
        values = mention.values or (switch[1:] if switch else ())
        change = Change(knob, How.SET, values[0]) if values else Change(knob)
        return [Setting(mention.start, mention.end, change, mention.knobs, name, not mention.values)]
    changes = [found for modifier in chosen if (found := _change(modifier, mention, space))]
    start = min(mention.start, *(modifier.position for modifier in [*chosen, *before]))
    end = max(mention.end, *(modifier.position + 1 for modifier in chosen))
    if len(chosen) == 1:
        return [Setting(start, end, changes[0], mention.knobs, name)]
    # "more or fewer threads": the "or" stays between the two.
    middle = words.index("or", chosen[0].position)
    return [
        Setting(start, middle, changes[0], mention.knobs, name),
        Setting(middle + 1, end, changes[1], mention.knobs, name),
    ]


def _change(modifier: Modifier, mention: Mention, space: Space) -> Change | None:
    """What a modifier does to this mention; None if it makes no sense there."""
    if not mention.knobs:
        return Change("", How.STEP, 1)
    name = mention.knobs[0]
    knob = space.knobs[name]
    switch = switch_values(knob)
    turns_on = modifier.how is How.SET and modifier.amount
    if mention.values:
        if modifier.removes:
            return Change(name, How.AVOID, mention.values[0])
        return Change(name, How.SET, mention.values[0]) if turns_on else None
    if switch:
        return Change(name, How.SET, switch[not modifier.lowers])
    if modifier.how is not How.SET:
        return Change(name, modifier.how, modifier.amount)
    if off := off_value(knob):
        return None if turns_on else Change(name, How.SET, off[0])
    # "Removing threads" leaves some, and "without MPI" leaves one rank.
    how = How.STEP if modifier.word.startswith("remov") else How.EXTREME
    return None if turns_on else Change(name, how, -1)


def _tidied(words: Sequence[str], settings: list[Setting], space: Space) -> list[Setting]:
    tidy: list[Setting] = []
    for index, setting in enumerate(settings):
        last = tidy[-1] if tidy else None
        following = settings[index + 1] if index + 1 < len(settings) else None
        vague = setting.change.how in (How.ANY, How.STEP) or setting.implied
        if last and setting.start < last.end:
            setting = replace(setting, start=last.end, end=max(setting.end, last.end))
        if vague and following and following.knobs == setting.knobs and following.change.how is not How.ANY:
            # "raise the threads from 2", "cut threads by 4": the number says it all.
            gap = set(words[setting.end : following.start])
            if not gap & {"or", "vs", "than", "?"} and number_of(words[following.start]) is not None:
                if gap & {"by", "times", "factor"}:
                    settings[index + 1] = replace(following, start=setting.start)
                    continue
                if not gap - _BETWEEN_KNOB_AND_NUMBER - PUNCTUATION and following.change.how is How.SET:
                    continue
        if last and setting.change.how is How.ANY and last.change.how in (How.SCALE, How.STEP):
            # "double the ranks and the threads"
            gap = set(words[last.end : setting.start])
            if "and" in gap and gap <= {"and", "the"} and setting.knobs:
                setting = replace(setting, change=replace(last.change, knob=setting.change.knob))
        tidy.append(setting)
    return tidy + _by_pronoun(words, tidy, space)


def _by_pronoun(words: Sequence[str], settings: list[Setting], space: Space) -> list[Setting]:
    """The change in "I use 4 threads; would doubling that help?"."""
    if not settings or not settings[-1].knobs:
        return []
    last = settings[-1]
    for position in range(last.end + 1, len(words) + 1):
        word = word_at(words, position)
        if (
            word not in ("it", "that", "them", "help", "be")
            or not set(words[last.end : position]) & PUNCTUATION
        ):
            continue
        mention = Mention(position, position, last.knobs)
        found = _unnumbered(words, mention, space, set(range(last.end)))[0]
        if found.start < position and words[position - 1] not in (
            "not",
            "no",
            "with",
            "more" * (word == "it"),
        ):
            return [replace(found, name=last.name)]
    return []
