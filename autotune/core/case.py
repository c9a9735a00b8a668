"""One configuration on one input."""

from dataclasses import dataclass
from functools import cached_property

from autotune.core.run import Run
from autotune.core.values import Config, Inputs, key_of


@dataclass(frozen=True, eq=False)
class Case:
    """What a trial runs. Two cases are equal if their values are spelled alike, so 1 is not True."""

    inputs: Inputs
    config: Config

    @classmethod
    def of(cls, run: Run) -> "Case":
        return cls(run.job.inputs, run.config)

    @cached_property
    def key(self) -> str:
        return key_of([self.inputs, self.config])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)
