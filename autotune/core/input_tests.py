"""The questions that a dispatch table may ask about a job's inputs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from autotune.core.values import is_number


def is_whole(value: Any) -> bool:
    return is_number(value) and value % 1 == 0


@dataclass(frozen=True)
class Test:
    """Whether the product of the named inputs is at most `value`, a multiple of it, or equal to it."""

    kind: Literal["at_most", "multiple_of", "equals"]
    names: tuple[str, ...]
    value: Any = None

    def holds(self, inputs: Mapping[str, Any]) -> bool:
        if self.kind == "at_most":
            return bool(math.prod(inputs[name] for name in self.names) <= self.value)
        value = inputs[self.names[0]]
        return bool(value % self.value == 0 if self.kind == "multiple_of" else value == self.value)
