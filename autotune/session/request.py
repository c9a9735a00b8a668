"""What a user asks a tuning session to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from autotune.core.errors import InputError, unknown_name
from autotune.core.ray_address import inherited_address
from autotune.stats.objective import MetricNames
from autotune.stats.verdict import Scope
from autotune.workloads.catalog import Target

RUNNERS = ("auto", "local", "ray", "tune")


@dataclass(frozen=True)
class Request:
    target: Target
    inputs: Mapping[str, Any] = field(default_factory=dict)
    machine: str | None = None
    mode: Literal["sweep", "plan", "tune"] = "sweep"
    # Where `tune` starts; knobs that are left out keep their default.
    start: Mapping[str, Any] = field(default_factory=dict)
    # To propose before any other, unless they are measured: what a person approved before a restart.
    first: Sequence[Mapping[str, Any]] = ()
    # The user's own guesses, which run right after the default. Knobs that are left out keep their default.
    tries: Sequence[Mapping[str, Any]] = ()
    # The most distinct configurations to measure, and the most seconds to take.
    budget: int | None = None
    seconds: float | None = None
    seed: int = 0
    exhaustive: bool = False
    # Leave the job's earlier runs out; or count those of its last sweep as measured.
    fresh: bool = False
    resume: bool = False
    # To tune over many inputs: each has values for the `inputs`, and may have a weight.
    rows: Sequence[Mapping[str, Any]] = ()
    one_config: bool = False
    worst_case: bool = False
    # The inputs of a cheap stand-in, in place of the spec's. Empty for none, and None for the spec's.
    proxy: Mapping[str, Any] | None = None
    # In place of the spec's objective.
    minimize: MetricNames = None
    maximize: MetricNames = None
    limits: tuple[str, ...] = ()
    early_stop: bool = True
    confirm: bool = True
    # Undo those of the winner's changes that do not help, and measure what the others give.
    trim: bool = True
    # Run as many CPU trials side by side as fit a node, although they disturb each other.
    pack: bool = False
    address: str | None = None
    runner: str = "auto"
    # False for a request from the network, whose target is never a path and whose inputs are never free text.
    trusted: bool = True

    def __post_init__(self) -> None:
        if self.budget is not None and (not isinstance(self.budget, int) or self.budget < 1):
            raise InputError(f"the budget must be a whole number of at least 1, not {self.budget!r}")
        if not isinstance(self.seed, int) or self.seed < 0:
            raise InputError(f"the seed must be a whole number of at least 0, not {self.seed!r}")
        if self.fresh and self.resume:
            raise InputError("--fresh leaves the stored runs out, and --resume counts them; give only one")
        if self.worst_case and not self.one_config:
            raise InputError("--worst-case is a way to judge --one-config; give both")
        if self.one_config and not self.rows:
            raise InputError("--one-config is for several inputs; give them with --inputs FILE, or repeat -i")
        if self.rows and self.mode != "sweep":
            raise InputError(f"`{self.mode}` takes one input; `sweep` tunes over many")
        if not isinstance(self.proxy, Mapping | None):
            raise InputError(
                f"a proxy is a dict of inputs, such as {{'file': 'small.log'}}, not {self.proxy!r}"
            )
        if self.runner not in RUNNERS:
            raise unknown_name("runner", self.runner, RUNNERS)
        if self.runner == "local" and self.address is not None:
            raise InputError("--runner local uses this machine alone; leave it out, or leave out --address")
        if self.runner != "local" and self.address is None:
            object.__setattr__(self, "address", inherited_address())

    @property
    def scope(self) -> Scope:
        if not self.rows:
            return "input"
        return "one_config" if self.one_config else "table"

    @property
    def trims(self) -> bool:
        """`plan` and `tune` promise few runs, and `tune` has tried each of its changes alone."""
        return self.trim and self.mode == "sweep"

    def refuse_tune_runner(self) -> None:
        """For every command but `sweep`."""
        if self.runner == "tune":
            raise InputError("--runner tune is for `sweep` only; use local or ray")


# What `sweep` tunes when it is given no job.
DEMO = Request("gemm", {"size": 768}, budget=12)
