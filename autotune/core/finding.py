"""What a confirmation found."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from autotune.core.run import Run

Verdict = Literal["better", "no_difference", "no_valid_config"]


@dataclass(frozen=True)
class Speedup:
    """How many times better than the baseline, with its 95% interval."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    # With the medians of the re-timed runs, where there are any.
    best: Run | None
    baseline: Run | None = None
    speedup: Speedup | None = None
    pairs: int = 0
    # False when the time ran out first, so that `best` is only the best so far.
    confirmed: bool = True
    # The ids of the runs that `best` and `baseline` sum up.
    timed: Sequence[str] = ()
    # Whether any output was compared; None where release 0.1 did not say.
    verified: bool | None = None
    warnings: Sequence[str] = ()

    def to_json(self) -> dict[str, Any]:
        runs = {"best": self.best, "baseline": self.baseline}
        plain = {name: run and run.to_json() for name, run in runs.items()}
        return vars(self) | plain | {"speedup": self.speedup and asdict(self.speedup)}
