"""What a sweep over many inputs is asked to do, beyond what any sweep is."""

from dataclasses import dataclass

from autotune.core.values import Inputs


@dataclass(frozen=True)
class ManyInputs:
    rows: list[Inputs]
    weights: list[float]
    one_config: bool = False
    worst_case: bool = False
