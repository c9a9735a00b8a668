"""One configuration, made ready to run, and what came of it. `workloads` writes it; `measure` runs it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from autotune.core.behaviour import Behaviour
from autotune.core.curve import Curve, Leads
from autotune.core.doubts import Doubt
from autotune.core.pace import Pace
from autotune.core.run import Status
from autotune.core.values import Config, Inputs

Pick = Literal["last", "first", "min", "max", "mean", "median", "sum"]

_LEAST_OWN_SECONDS = 3.0
# The system's timers refuse much longer waits, which a `timeout` that is meant as "never" would ask for.
LONGEST_WAIT_SECONDS = 1e6


@dataclass(frozen=True)
class Resources:
    """What a trial needs on each of its nodes. No `cpus` means every core of the node."""

    cpus: int | None = None
    gpus: int = 0
    neuron_cores: int = 0
    nodes: int = 1
    memory_gb: float = 0.0
    fp64: bool = False


@dataclass(frozen=True)
class MetricRule:
    """Where a number is found: by `regex` in the output or in `file`, or at a `json` path in `file`."""

    regex: str | None = None
    file: str | None = None
    json: str | None = None
    pick: Pick = "last"
    scale: float = 1.0
    # What a printed unit is converted to; None keeps the unit that is printed.
    unit: str | None = None


@dataclass(frozen=True)
class Check:
    """What is taken from a run to compare with the reference, and how close it must be."""

    regex: str | None = None
    file: str | None = None
    command: tuple[str, ...] = ()
    # None: whole numbers must be equal, and others agree to 1e-5.
    rtol: float | None = None
    atol: float = 0.0


@dataclass(frozen=True)
class Step:
    """A command of a shell text whose exit status the shell drops."""

    text: str
    # It stands ahead of a pipe. Otherwise another command follows it.
    is_piped: bool
    # Its status 1 is an answer, as that of `grep` is.
    is_predicate: bool


@dataclass(frozen=True)
class Command:
    """A program that is timed from start to exit."""

    argv: tuple[str, ...]
    metrics: dict[str, MetricRule] = field(default_factory=dict)
    # Patterns that the output of a run that worked must, and must not, hold.
    must_print: tuple[str, ...] = ()
    must_not_print: tuple[str, ...] = ()
    # The file that it reads as its standard input, and the exit codes that count as success.
    stdin: str | None = None
    ok_exit: tuple[int, ...] = (0,)
    # The pattern of the values that it reports while it runs.
    progress: str | None = None
    # Each of these that fails adds its index and its exit status to `report_file`, on a line.
    steps: tuple[Step, ...] = ()
    report_file: str = ""


@dataclass(frozen=True)
class Function:
    """`function(config, inputs)`, which sets up and returns the call that is timed."""

    # `file.py:name` or `package.module:name`; or else the function itself, by cloudpickle.
    target: str
    config: Config
    inputs: Inputs
    pickled: bytes = b""
    import_paths: tuple[str, ...] = ()
    # The target is `reference(inputs)`, which is called once for its result.
    is_reference: bool = False
    # The `torch.distributed` processes on all nodes, which of them start here, and where they meet.
    ranks: int = 1
    local_ranks: tuple[int, ...] = (0,)
    rendezvous: tuple[str, int] | None = None
    # This node's, as the others reach it.
    address: str = "127.0.0.1"
    # What the first call may take on top of the cut-off, for compiling and filling caches.
    warmup_seconds: float = 60.0


@dataclass(frozen=True)
class RampPlan:
    """How to find a server's level of load."""

    knob: str
    # The `load` and `load_command` of the Server at each level, the lowest first.
    levels: dict[float, tuple[dict[str, Any], Command | None]]
    # The sweep's Objective, and the inputs and knobs that its limits may read.
    objective: Any
    variables: dict[str, Any]
    leads: Leads


@dataclass(frozen=True)
class Server:
    """A program that is started, loaded with requests and stopped."""

    argv: tuple[str, ...]
    port: int
    # The spec's [server] and [load] tables, filled in.
    settings: dict[str, Any]
    load: dict[str, Any]
    # The user's own load tool, in place of the built-in one.
    load_command: Command | None = None
    ramp: RampPlan | None = None
    # A folder. If it is given, the server stays up after its load, for further trials that are left there.
    mailbox: str = ""


@dataclass(frozen=True)
class Build:
    argv: tuple[str, ...]
    env: dict[str, str]
    # Its products are still there when `stamp_file` holds `key`.
    key: str
    stamp_file: str


@dataclass(frozen=True)
class Site:
    """What runs once before a node's trials, and once after them."""

    setup: tuple[str, ...]
    teardown: tuple[str, ...]
    folder: str
    env: dict[str, str]
    timeout: float
    # The workload's name, and the process that runs the sweep if it is on this host.
    name: str = ""
    driver: int | None = None


@dataclass(frozen=True)
class Trial:
    program: Command | Function | Server
    folder: str
    # Emptied before every repeat.
    scratch: str
    env: dict[str, str] = field(default_factory=dict)
    build: Build | None = None
    # Those of the next trials, which run beside its own on these cores; and how many cores builds may have.
    builds_ahead: tuple[Build, ...] = ()
    build_cores: tuple[int, ...] = ()
    build_width: int = 1
    # Written into the scratch folder whenever it is emptied, by name.
    files: dict[str, str] = field(default_factory=dict)
    # Runs untimed before each repeat of a command, and before a server starts.
    prepare: tuple[str, ...] = ()
    check: Check | None = None
    # As text. A missing file that one of them names is the configuration's fault, not the set-up's.
    knob_values: tuple[str, ...] = ()
    # The reference's `Outcome.result`; None while the reference itself is being measured.
    expected: Any = None
    # False under `verify = false`: no run is then ruled out or refused for how it behaves.
    compares: bool = True
    # Files and folders that others write while it runs: our home, and where the sweep's own output goes.
    foreign_paths: tuple[str, ...] = ()
    # Other trials run in its folder at the same time.
    shares_folder: bool = False
    # Its keeper has run no trial before it.
    is_first: bool = False
    # The metrics that the objective reads, and those of them that it minimizes.
    judged_metrics: tuple[str, ...] = ()
    minimized_metrics: tuple[str, ...] = ()
    # The cores to pin to, and the accelerators that it holds.
    cores: tuple[int, ...] = ()
    gpu_ids: tuple[str, ...] = ()
    neuron_ids: tuple[str, ...] = ()
    # The GPUs in sight of a job that does not say whether it uses any.
    unreserved_gpu_ids: tuple[str, ...] = ()
    # The objective reads energy, so a run too brief for the meters is repeated under them.
    needs_energy: bool = False
    # The objective reads memory, so it is watched closely, at some cost to the timing.
    needs_memory: bool = False
    memory_limit_gb: float = 0.0
    # For each of the build and the repeats.
    timeout: float = 3600.0
    # A fixed number of timed repeats; else they go on until the median is steady or the allowance is used.
    repeats: int | None = None
    allowance: float = 1.0
    # The best time so far: a run far slower is not repeated.
    best_seconds: float | None = None
    # A repeat that takes longer is stopped, and the trial is pruned.
    cutoff: float | None = None
    # So is a first repeat whose progress falls far behind this.
    pace: Pace | None = None
    # About the spec; its Outcome carries them.
    doubts: tuple[Doubt, ...] = ()

    @property
    def own_timeout(self) -> float:
        """The limit on our own work on a run, such as verifying it, which a tiny `timeout` must spare."""
        return min(max(self.timeout, _LEAST_OWN_SECONDS), LONGEST_WAIT_SECONDS)


@dataclass(frozen=True)
class Outcome:
    """What came of a trial. The fields that a Run has too mean the same there."""

    status: Status = Status.OK
    metrics: dict[str, float] = field(default_factory=dict)
    samples: tuple[float, ...] = ()
    telemetry: dict[str, float] = field(default_factory=dict)
    reason: str = ""
    output: str = ""
    power_trace: tuple[tuple[float, float], ...] = ()
    curve: Curve | None = None
    doubts: tuple[Doubt, ...] = ()
    # A JSON summary of what the run computed, to compare with the reference's; None if there is nothing.
    result: Any = None
    # What each repeat of a command did, to compare with the default's.
    behaviours: tuple[Behaviour, ...] = ()
    # It failed for something that no knob sets, such as a missing file or a full disk.
    setup_fault: bool = False
    # The repeats that worked before one crashed, which are an observation of their own.
    worked: "Outcome | None" = None
    # The unit of each metric that was read from output, or "". `measure.units.in_units` makes them agree.
    units: dict[str, str] = field(default_factory=dict)
    # The metrics that were printed in another unit than they now have.
    converted: tuple[str, ...] = ()
    # What it reported while it ran.
    progress: tuple[float, ...] = ()
    # How many builds like its own are worth running at once; 0 if it built nothing.
    builds_at_once: int = 0


class TrialFailed(Exception):
    """Ends a measurement with a failed Outcome."""

    def __init__(self, status: Status, reason: str, output: str = "") -> None:
        super().__init__(reason)
        self.outcome = Outcome(status, reason=reason, output=output)


class SetupFault(TrialFailed):
    """The node or the set-up is to blame, and not the configuration."""

    def __init__(self, reason: str, output: str = "") -> None:
        super().__init__(Status.CRASHED, f"set-up fault: {reason}", output)
        self.outcome = replace(self.outcome, setup_fault=True)
