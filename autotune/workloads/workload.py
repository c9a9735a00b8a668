"""A workload: a checked spec, and what follows from it for given inputs on a given machine."""

import ast
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from autotune.bundled import ROOT
from autotune.core.curve import RAMP
from autotune.core.errors import InputError, naming, unknown_name
from autotune.core.job import Machine
from autotune.core.limits import MOST_RESOURCE, MOST_SPEC_BYTES
from autotune.core.run import USAGE_METRICS
from autotune.core.secrets import masked_input, remember_secrets
from autotune.core.trial import Resources
from autotune.core.values import INACTIVE, Config, Inputs
from autotune.files.text import read_text
from autotune.space.expressions import ReadsInactive, expression
from autotune.space.knobs import condition_of, is_ramp, make_ramp
from autotune.space.space import Space
from autotune.stats.objective import Objective
from autotune.workloads import templates
from autotune.workloads.checks import check_files, check_names
from autotune.workloads.inputs import checked_input
from autotune.workloads.loads import check_ramp, check_slo, is_of_the_load, readers_of
from autotune.workloads.schema import Input
from autotune.workloads.servers import SERVER_METRICS, server_templates
from autotune.workloads.spec import Spec, parse_spec, read_spec_table
from autotune.workloads.templates import Flags, flag_text

POWER_METRICS = ("joules", "mean_watts", "peak_watts")
FLAGS_ON = "flags_on"


@dataclass(frozen=True)
class Workload:
    spec: Spec
    # Paths are relative to it, and commands run in it.
    folder: Path
    # Where it came from, for messages.
    origin: str
    # What `catalog.reload` needs to load it again; None for a function that lives in one process.
    source: dict[str, Any] | None = None
    # A function that has no file to be loaded from.
    pickled: bytes = field(default=b"", repr=False)

    @classmethod
    def from_table(cls, table: Mapping[str, Any], folder: Path, origin: str, **rest: Any) -> "Workload":
        with naming(origin):
            workload = cls(parse_spec(table), folder, origin, **rest)
            workload._check()
        remember_secrets(workload.spec.env)
        return workload

    def _check(self) -> None:
        spec = self.spec
        check_names(spec, dict(self.templates()), self.varying)
        check_files(spec, self.file_templates)
        check_slo(spec, [*spec.knobs, *spec.inputs, *spec.derived])
        check_ramp(spec, self._readers, self._measured_metrics)
        with naming("objective"):
            if "goodput" in self.objective.names and spec.server and "goodput" not in self.metric_names:
                raise InputError(
                    "goodput needs limits on each request, like slo = { ttft_ms = 200 } in [load]"
                )
            self.check_objective(self.objective)

    def check_objective(self, objective: Objective) -> None:
        """Refuses unknown names. A user's function may report any metric, so its first run checks those."""
        others = [*self.spec.knobs, *self.spec.inputs, *(["nodes"] if self.spec.ranks else [])]
        is_open = self.spec.function and not self.folder.is_relative_to(ROOT / "search_spaces")
        own = objective.names.difference(others) if is_open else ()
        objective.check_names([*self.metric_names, *own], others)

    @classmethod
    def from_file(cls, path: Path) -> "Workload":
        with naming(path):
            table = read_spec_table(path)
        absolute = path.resolve()
        return cls.from_table(table, absolute.parent, str(path), source={"file": str(absolute)})

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def kind(self) -> str:
        return "function" if self.spec.function else "server" if self.spec.server else "command"

    @property
    def metric_names(self) -> list[str]:
        return self._measured_metrics + ([self.ramp] if self.ramp else [])

    @property
    def _measured_metrics(self) -> list[str]:
        of_a_server = SERVER_METRICS if self.spec.server else ()
        goodput = ["goodput"] if self.spec.load and self.spec.load.slo else []
        return ["seconds", *self.spec.metrics, *of_a_server, *goodput, *USAGE_METRICS, *POWER_METRICS]

    @cached_property
    def ramp(self) -> str | None:
        """The knob that is a level of load."""
        return next((name for name, knob in self.spec.knobs.items() if is_ramp(knob)), None)

    def levels(self, inputs: Inputs, machine: Machine) -> tuple[float, ...]:
        """The levels of its ramp, in rising order."""
        description = self.spec.knobs[self.ramp or ""]
        return make_ramp(_with_expressions_evaluated(description, {**machine.variables, **inputs})).levels

    @cached_property
    def _readers(self) -> dict[str, set[str]]:
        return readers_of(self.spec, dict(self.templates()), self.file_templates)

    @cached_property
    def read_by_the_load(self) -> set[str]:
        return set().union(*(names for key, names in self._readers.items() if key.startswith("load.")))

    @cached_property
    def load_knobs(self) -> set[str]:
        """The ordinary knobs that can change without a new start of the server."""
        spec = self.spec
        # The built-in load's rules read the server's log, which would hold the earlier loads too.
        reads_the_log = spec.metrics or spec.must_print or spec.must_not_print
        if spec.load is None or spec.prepare or (reads_the_log and not spec.load.command):
            return set()
        others = set().union(*(names for key, names in self._readers.items() if not is_of_the_load(key)))
        return (spec.knobs.keys() & self.read_by_the_load) - others - {self.ramp}

    @property
    def objective(self) -> Objective:
        stated = self.spec.objective
        return Objective().changed(stated.minimize, stated.maximize, stated.limits)

    @cached_property
    def flags(self) -> dict[str, str]:
        """The text of each knob that is a flag."""
        tables = {name: table for name, table in self.spec.knobs.items() if isinstance(table, dict)}
        return {name: table["flag"] for name, table in tables.items() if "flag" in table}

    @cached_property
    def conditional(self) -> set[str]:
        """The knobs that may be inactive, and the derived names that read them."""
        names = {name for name, knob in self.spec.knobs.items() if condition_of(knob) is not None}
        for name, text in self.spec.derived.items():
            names |= {name} if expression(text).names & names else set()
        return names

    @property
    def varying(self) -> set[str]:
        """The placeholders that follow from the configuration."""
        return {*self.spec.knobs, *self.spec.derived, *([FLAGS_ON] if self.flags else [])}

    @property
    def default_inputs(self) -> Inputs:
        """Each input's default; None for one that must be given."""
        return {name: masked_input(item.default) for name, item in self.spec.inputs.items()}

    def resolve_inputs(
        self,
        given: Mapping[str, Any] | None = None,
        *,
        trusted: bool = True,
        recorded: Callable[[str], Collection[Any]] = lambda name: (),
    ) -> Inputs:
        """Every input, checked. An untrusted caller may give only text that the spec names.

        A caller that runs nothing may also allow the values that are `recorded` for an input.
        """
        declared = dict(self.spec.inputs)
        inputs = self.default_inputs
        spans_nodes = self.spec.ranks is not None and "nodes" not in declared
        if spans_nodes:
            declared["nodes"] = Input(default=1, low=1)
        for name, value in (given or {}).items():
            if name not in declared:
                raise unknown_name(f"input of {self.name}", name, declared)
            with naming(f"input {name!r}"):
                known = partial(recorded, name)
                inputs[name] = masked_input(
                    checked_input(declared[name], value, trusted=trusted, recorded=known)
                )
        for name, value in inputs.items():
            if value is None:
                about = f" ({declared[name].help})" if declared[name].help else ""
                raise InputError(f"{self.name} needs --input {name}=VALUE{about}")
        if spans_nodes and inputs.get("nodes") == 1:
            del inputs["nodes"]
        return inputs

    def space(self, inputs: Inputs, machine: Machine) -> Space:
        """Every configuration that the spec allows, whether or not the machine has the means for it."""
        constants = {**machine.variables, **inputs}
        with naming(self.origin):
            knobs = {}
            for name, description in self.spec.knobs.items():
                with naming(f"knobs.{name}"):
                    knobs[name] = _with_expressions_evaluated(description, constants)
                    if is_ramp(description):
                        knobs[name] = make_ramp(knobs[name])
                    elif isinstance(description, dict) and isinstance(description.get("when"), str):
                        knobs[name]["when"] = self._expanded(description["when"])
            constraints = map(self._expanded, self.spec.constraints)
            space = Space(knobs, constraints, default=self.spec.default, constants=constants)
            space.complete({})
        return space

    def states(self, resource: str) -> bool:
        """Whether [resources] has this key, be it with 0."""
        return resource in self.spec.resources.model_fields_set

    def resource_limits(
        self, machine: Machine, nodes: int | None = None, inputs: Inputs | None = None
    ) -> list[str]:
        """Constraints that hold where so many of these machines have the cores, devices and memory."""
        needs = self.spec.resources
        ceilings: list[tuple[str | None, float]] = [
            (needs.cpus, machine.cores),
            (needs.gpus, machine.gpus),
            (needs.neuron_cores, machine.neuron_cores),
        ]
        if nodes is not None:
            ceilings.append((needs.nodes, nodes))
        if machine.memory_gb:
            ceilings.append((needs.memory_gb, machine.memory_gb))
        rules = [f"({self._expanded(need)}) <= {most}" for need, most in ceilings if need not in (None, "0")]
        if needs.neuron_cores != "0" and needs.fp64 != "false":
            rules.append(f"not (({self._expanded(needs.neuron_cores)}) and ({self._expanded(needs.fp64)}))")
        if self.spec.ranks and needs.neuron_cores != "0" and machine.instance_type.startswith("trn1"):
            spanned = self._expanded(needs.nodes or str((inputs or {}).get("nodes", 1)))
            world = f"({self._expanded(needs.neuron_cores)}) * ({spanned})"
            # The only sizes whose collectives the Neuron runtime loads on Trn1.
            rules.append(f"{world} in [1, 2, 8, 16] or {world} % 32 == 0")
        return rules

    def variables(self, config: Config, inputs: Inputs, machine: Machine) -> dict[str, Any]:
        """What expressions may read. A name that is derived from an inactive knob is inactive too."""
        variables = {**machine.variables, **inputs, **dict.fromkeys(self.conditional, INACTIVE), **config}
        if self.ramp and config.get(self.ramp) == RAMP:
            variables[self.ramp] = self.levels(inputs, machine)[0]
        for name, text in self.spec.derived.items():
            variables[name] = value_or(INACTIVE, text, variables)
        return variables

    def placeholders(self, config: Config, inputs: Inputs, machine: Machine) -> dict[str, Any]:
        """The variables as templates read them: a flag stands for its text."""
        flags = {
            name: Flags.of(config[name], flag_text(text, config[name])) if name in config else Flags.of(0, "")
            for name, text in self.flags.items()
        }
        together = Flags.of(sum(flags.values()), " ".join(filter(None, map(str, flags.values()))))
        return ({FLAGS_ON: together} if flags else {}) | self.variables(config, inputs, machine) | flags

    def resources(self, config: Config, inputs: Inputs, machine: Machine) -> Resources:
        variables = self.variables(config, inputs, machine)
        needs = self.spec.resources

        def amount(key: str, text: str, least: float) -> float:
            with naming(f"{self.origin}: resources.{key}"):
                value = value_or(least, text, variables)
                if not isinstance(value, int | float) or not least <= value <= MOST_RESOURCE:
                    raise InputError(
                        f"{text!r} gives {value!r}; it must be a number from {least} to {MOST_RESOURCE:,}"
                    )
            return value

        spanned = inputs.get("nodes", 1) if self.spec.ranks else 1
        return Resources(
            cpus=None if needs.cpus is None else max(1, math.ceil(amount("cpus", needs.cpus, 0))),
            gpus=math.ceil(amount("gpus", needs.gpus, 0)),
            neuron_cores=math.ceil(amount("neuron_cores", needs.neuron_cores, 0)),
            nodes=int(amount("nodes", needs.nodes or str(spanned), 1)),
            memory_gb=amount("memory_gb", needs.memory_gb, 0),
            fp64=bool(amount("fp64", needs.fp64, 0)),
        )

    def knobs_behind_resources(self) -> list[str]:
        read = [expression(self._expanded(text)).names for _, text in self.spec.resources if text is not None]
        return [name for name in self.spec.knobs if any(name in names for names in read)]

    def _expanded(self, text: Any) -> str:
        """An expression with each derived name written out, so that a Space can evaluate it alone."""
        for name in reversed(self.spec.derived):
            if name in expression(text).names:
                text = ast.unparse(_Substitute(name, self.spec.derived[name]).visit(ast.parse(text.strip())))
        return str(text)

    @cached_property
    def file_templates(self) -> dict[str, str]:
        """The text of each of [files], by the name that it is written under."""
        with naming("files"):
            return {
                name: read_text(self.folder / path, MOST_SPEC_BYTES) for name, path in self.spec.files.items()
            }

    def templates(self) -> Iterator[tuple[str, templates.Template]]:
        """Every text that is filled in, with its key."""
        spec = self.spec
        verify = self.spec.verify
        found: dict[str, templates.Template | None] = {"run": spec.run, "build": spec.build}
        found |= {"prepare": spec.prepare, "stdin": spec.stdin}
        found |= {f"env.{name}": text for name, text in spec.env.items()}
        found |= {f"metrics.{name}.file": metric.file for name, metric in spec.metrics.items()}
        found |= {"verify.file": verify.file, "verify.command": verify.command} if verify else {}
        found |= {"setup": spec.setup, "teardown": spec.teardown}
        found |= server_templates(spec, self.file_templates.values())
        return ((key, text) for key, text in found.items() if text is not None)


def value_or(otherwise: Any, text: str, variables: Mapping[str, Any]) -> Any:
    """An expression's value, unless that depends on an inactive knob."""
    try:
        return expression(text)(variables)
    except ReadsInactive:
        return otherwise


class _Substitute(ast.NodeTransformer):
    def __init__(self, name: str, text: str) -> None:
        self._name = name
        self._tree = expression(text).tree

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._tree if node.id == self._name else node


def _with_expressions_evaluated(description: Any, constants: Mapping[str, Any]) -> Any:
    """A knob's table, with the expressions in its `low`, `high`, `step` or `values` worked out."""
    if not isinstance(description, dict):
        return description
    return {
        key: expression(item)(constants) if isinstance(item, str) and key not in ("when", "flag") else item
        for key, item in description.items()
    }
