"""A proxy: the inputs of a cheap stand-in for a costly job, and what a search found out about it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from autotune.core.errors import InputError, unknown_name
from autotune.core.values import Inputs, format_config, format_count, key_of, plain


def proxy_inputs(real: Inputs, proxy: Mapping[str, Any]) -> Inputs:
    """All the inputs of the proxy. Those that it does not name are as for the real job."""
    if not isinstance(proxy, Mapping):
        raise InputError(f"a proxy is a dict of inputs, such as {{'file': 'small.log'}}, not {proxy!r}")
    if not real:
        raise InputError("a proxy gives other values to a job's inputs, and this job has none")
    for name in proxy:
        if name not in real:
            raise unknown_name("input for the proxy", name, real)
    inputs = real | {name: plain(value) for name, value in proxy.items()}
    if key_of(inputs) == key_of(real):
        raise InputError(f"the proxy must differ from the real input, {format_config(real)}")
    return inputs


@dataclass(frozen=True)
class Agreement:
    """How well a proxy agreed with the real input."""

    inputs: Inputs
    # How many configurations ran on the proxy, and how many of them have a result on both inputs.
    runs: int
    pairs: int
    # The probability that what gains on the proxy gains about as much on the real input.
    trust: float
    # Of the logarithms of those results; None with fewer than three.
    correlation: float | None
    # What a run on the proxy costs, as a share of the same on the real input; None until that is known.
    relative_cost: float | None
    # Why the search no longer uses the proxy; empty while it does.
    reason: str = ""

    @property
    def dropped(self) -> bool:
        return bool(self.reason)

    def __str__(self) -> str:
        subject = f"The proxy ({format_config(self.inputs)})"
        runs = format_count(self.runs, "configuration")
        if self.dropped:
            return f"{subject} was dropped after {runs}: {self.reason}."
        cost = "" if self.relative_cost is None else f", each at {self.relative_cost:.1%} of the cost"
        if self.pairs < 2:
            return f"{subject} ran {runs}{cost}. Too few ran on both inputs to tell how well they agree."
        correlation = "" if self.correlation is None else f" (correlation {self.correlation:.2f})"
        # No handful of runs makes anything certain.
        chance = f"the chance that the two agree at {min(self.trust, 0.99):.0%}{correlation}"
        return f"{subject} ran {runs}{cost}. The {self.pairs} that ran on both inputs put {chance}."

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"dropped": self.dropped}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Agreement":
        return cls(**{name: value for name, value in data.items() if name != "dropped"})
