"""Groups a question's settings into its starting point and the sides that it weighs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from autotune.questions.changes import How
from autotune.questions.settings import Setting
from autotune.questions.text import word_set

_JOINING = word_set(
    "and with plus + x by , on in at the a an using each per of for both also together use / times"
)
_PREPOSITIONS = word_set("on with at for using given assuming in when while keeping under")
_ARTICLES = word_set("the a an my our just only")
_THAN = word_set(
    "than before ahead beat beats outperform outperforms outrun over against compared relative > <"
)
_YES_OR_NO = word_set("is are does do would will can could")
_OR = word_set("or vs")
_PRESENT = word_set("currently now already today presently moment")
_STAYING = word_set("stay stick keep leave current stop nothing unchanged")


class Link(Enum):
    NONE = auto()
    # "A or B?" wants a choice.
    OR = auto()
    # "Is A faster than B?" and "Should I use A instead of B?" want yes or no.
    THAN = auto()
    INSTEAD = auto()


@dataclass
class Sides:
    # What holds before any side is applied: "on the GPU, ...", "from 2 threads ...".
    start: list[Setting] = field(default_factory=list)
    sides: list[list[Setting]] = field(default_factory=list)
    link: Link = Link.NONE
    # Knobs that are named without a value.
    topics: list[Setting] = field(default_factory=list)


@dataclass
class _Run:
    """Settings that are said in one breath, with the words before and after them."""

    settings: list[Setting]
    before: list[str]
    after: list[str] = field(default_factory=list)

    @property
    def knobs(self) -> set[str]:
        return {setting.change.knob for setting in self.settings}


def means_staying(words: Sequence[str]) -> bool:
    return bool(_STAYING & set(words))


def read_sides(words: Sequence[str], settings: list[Setting]) -> Sides:
    valued = [setting for setting in settings if setting.change.how is not How.ANY]
    result = Sides(topics=[setting for setting in settings if setting.change.how is How.ANY])
    if not valued and len({topic.change.knob for topic in result.topics}) > 1 and _OR & set(words):
        # "threads or ranks?"
        valued = result.topics
        result.topics = []
    runs = _runs(words, valued)
    for run in list(runs):
        if len(runs) > 1 and _is_the_start(run, runs):
            result.start += run.settings
            runs.remove(run)
    if not runs:
        return result
    result.link = _link(runs)
    if result.link is Link.NONE:
        result.sides = [[setting for run in runs for setting in run.settings]]
        after = runs[-1].after
        if "or" in after and means_staying(after[after.index("or") :]):
            result.sides = [*result.sides, []]
            result.link = Link.OR
        return result
    if _opens_with_the_rival(runs[0]):
        runs.reverse()
    result.start += _shared(words, runs)
    result.sides = [run.settings for run in runs]
    return result


def _runs(words: Sequence[str], settings: list[Setting]) -> list[_Run]:
    runs: list[_Run] = []
    end = 0
    is_a_list = bool(_OR & set(words))
    between_two = len(settings) == 2 and bool({"between", "compare"} & set(words))
    for setting in settings:
        gap = list(words[end : setting.start])
        last = runs[-1] if runs else None
        joined = last is not None and set(gap) <= _JOINING and setting.change.knob not in last.knobs
        if last and "," in gap:
            # A comma ends "on the GPU, ...", and parts "A, B or C" unless the sides are like "A, B or A, B".
            repeats = sum(other.change.knob == setting.change.knob for other in settings) > 1
            opening = len(runs) == 1 and _preposition(last.before) and len(last.before) <= 2
            joined = joined and not opening and (not is_a_list or (repeats and len(settings) > 3))
        if last and joined and not (between_two and {"and", "with"} & set(gap)):
            last.settings.append(setting)
        else:
            if last:
                last.after = gap
            runs.append(_Run([setting], gap))
        end = setting.end
    if runs:
        runs[-1].after = list(words[end:])
    return runs


def _preposition(before: Sequence[str]) -> str:
    word = next((word for word in reversed(before) if word not in _ARTICLES), "")
    return word if word in _PREPOSITIONS else ""


def _parts_sides(gap: Sequence[str]) -> bool:
    return bool((_THAN | _OR | {"instead", "rather"}) & set(gap))


def _opens_with_the_rival(run: _Run) -> bool:
    return bool({"instead", "compared", "rather", "relative"} & set(run.before[-4:]))


def _is_the_start(run: _Run, runs: list[_Run]) -> bool:
    first = run is runs[0]
    last = run is runs[-1]
    lead = [word for word in run.before if word not in _ARTICLES][-4:]
    if "from" in lead[-2:] and not {"benefit", "gain", "get", "speedup"} & set(lead):
        return True
    if (not first and _parts_sides(run.before)) or (not last and _parts_sides(run.after)):
        return False
    if _opens_with_the_rival(run):
        return False
    spoken = " ".join(run.before)
    if not last and (_PRESENT & {*lead, *run.after[:3]} or "i am" in spoken or "we are" in spoken):
        return True
    if any(run.knobs & other.knobs for other in runs if other is not run):
        # "4 to 8 threads", "replace fp32 with bf16", "I use 4 threads, would 8 help?"
        swapped = bool({"replace", "replacing", "swap", "swapping"} & set(lead))
        asked_later = bool({"would", "will", "should", "is", "does", "what", "how"} & set(run.after))
        return first and "compare" not in lead and ("to" in run.after[-2:] or swapped or asked_later)
    if (not first and set(run.before) <= _JOINING) or (not last and run.after == ["and"]):
        return False
    others_are_plain = any(not _preposition(other.before) for other in runs if other is not run)
    opens = first and len(run.before) <= 2
    is_a_condition = bool({"when", "while", "given", "assuming", "keeping"} & set(lead))
    return is_a_condition or (bool(_preposition(run.before)) and (others_are_plain or opens))


def _link(runs: list[_Run]) -> Link:
    if len(runs) < 2:
        return Link.NONE
    between = {word for run in runs[1:] for word in run.before}
    if {"instead", "rather"} & (between | set(runs[0].before[-4:])) and "or" not in between:
        return Link.INSTEAD
    compares = bool({"compare", "between", "which"} & set(runs[0].before))
    if "or" in between or compares or len(runs) > 2:
        return Link.OR
    # "Is A faster vs B?"
    if _THAN & between or _opens_with_the_rival(runs[0]) or ("vs" in between and runs[1].before[0] != "vs"):
        return Link.THAN
    if "vs" in between:
        return Link.OR
    if not runs[0].knobs & runs[1].knobs:
        return Link.NONE
    # "Does A trail B?" wants yes or no, whatever its verb.
    opening = set(runs[0].before)
    is_closed = _YES_OR_NO & opening and not {"how", "what"} & opening
    return Link.THAN if is_closed and between - _JOINING else Link.OR


def _shared(words: Sequence[str], runs: list[_Run]) -> list[Setting]:
    """Takes "on the GPU" out of "fp32 or bf16 on the GPU": it holds for both."""
    if not set.intersection(*(run.knobs for run in runs)):
        return []
    shared = []
    for run in runs:
        for setting in list(run.settings):
            preposition = _preposition(words[: setting.start])
            alone = sum(setting.change.knob in other.knobs for other in runs) == 1
            if alone and preposition and (run is runs[-1] or preposition != "with"):
                shared.append(setting)
                run.settings.remove(setting)
    return shared
