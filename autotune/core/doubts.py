"""Reasons to doubt a run or a result. Each has a kind, and the kind decides what follows."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto


class Consequence(Enum):
    # No run of the job can be trusted. The sweep stops, and the doubt's text names the remedy.
    REFUSED_SWEEP = auto()
    # The runs are sound, but they do not settle which configuration is best.
    UNDECIDED = auto()
    # It cannot make the answer wrong, or nobody could know whether it does.
    NOTE = auto()


class DoubtKind(StrEnum):
    """Runs are stored with these values, so a kind is never renamed."""

    # Raised while one trial is measured.
    PROCESSES_LEFT = auto()
    HIDDEN_FAILURE = auto()
    WORK_LEFT_DONE = auto()
    UNTIMED_WORK = auto()
    WORK_MAY_BE_UNTIMED = auto()
    BAD_DEFAULT = auto()
    ENDLESS_PATTERN = auto()
    COLD_START = auto()
    STATE_KEPT = auto()
    NOTHING_VERIFIED = auto()
    UNIT_CHANGED = auto()
    UNIT_OF_LIMIT_UNKNOWN = auto()
    METRIC_MISSING = auto()
    SPEC_PROBLEM = auto()
    SLOW_LOAD = auto()
    SLOW_LOAD_HIDES_GAIN = auto()

    # Raised by a sweep, from all its runs.
    NOISE_HIDES_GAIN = auto()
    NOISE_HIDES_RIVAL = auto()
    FAILURES_HIDE_GAIN = auto()
    NO_RIVAL_MEASURED = auto()
    NOTHING_VALID_ON_AN_INPUT = auto()
    NOT_MEASURED = auto()
    UNVERIFIED_GAIN = auto()
    LONE_REFERENCE = auto()
    WRONG_ON_AN_INPUT = auto()
    FLAKY = auto()
    BUSY_MACHINE = auto()
    NODE_LEFT_OUT = auto()
    HIGHEST_LEVEL = auto()

    # A text that came without a kind, as from an imported file.
    OTHER = auto()


# Every kind that is not listed here is a note.
_CONSEQUENCES = {
    DoubtKind.WORK_LEFT_DONE: Consequence.REFUSED_SWEEP,
    DoubtKind.UNTIMED_WORK: Consequence.REFUSED_SWEEP,
    DoubtKind.UNIT_OF_LIMIT_UNKNOWN: Consequence.REFUSED_SWEEP,
    DoubtKind.METRIC_MISSING: Consequence.REFUSED_SWEEP,
    DoubtKind.BAD_DEFAULT: Consequence.REFUSED_SWEEP,
    DoubtKind.ENDLESS_PATTERN: Consequence.REFUSED_SWEEP,
    DoubtKind.WORK_MAY_BE_UNTIMED: Consequence.UNDECIDED,
    DoubtKind.SLOW_LOAD_HIDES_GAIN: Consequence.UNDECIDED,
    DoubtKind.NO_RIVAL_MEASURED: Consequence.UNDECIDED,
    DoubtKind.NOISE_HIDES_GAIN: Consequence.UNDECIDED,
    DoubtKind.FAILURES_HIDE_GAIN: Consequence.UNDECIDED,
}


@dataclass(frozen=True)
class Doubt:
    kind: DoubtKind
    # In words for the user.
    text: str

    @property
    def consequence(self) -> Consequence:
        return _CONSEQUENCES.get(self.kind, Consequence.NOTE)

    def to_json(self) -> str | list[str]:
        if self.kind == DoubtKind.OTHER:
            return self.text
        return [str(self.kind), self.text]

    @classmethod
    def from_json(cls, data: str | list[str]) -> "Doubt":
        """Reads `[kind, text]`, or a text alone."""
        if isinstance(data, str):
            return cls(DoubtKind.OTHER, data)
        kind, text = data
        return cls(DoubtKind(kind), text)
