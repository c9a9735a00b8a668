"""Fills a workload's templates in, to run a trial on this node."""

import math
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from autotune.core.curve import RAMP, Leads
from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.errors import InputError, shorten
from autotune.core.job import Machine
from autotune.core.secrets import check_revealed, inputs_to_run
from autotune.core.trial import Build, Check, Command, Function, MetricRule, RampPlan, Server, Site, Trial
from autotune.core.values import INACTIVE, Config, Inputs, digest_of, format_value
from autotune.space.expressions import expression
from autotune.stats.objective import Objective
from autotune.workloads import config_files, shell_steps, templates
from autotune.workloads.schema import Metric
from autotune.workloads.servers import server_program
from autotune.workloads.shell_syntax import script_index
from autotune.workloads.templates import PLACE_NAMES, Template
from autotune.workloads.unused import without_effect
from autotune.workloads.workload import Workload, value_or

# Variables that build tools read by convention.
_BUILD_VARIABLE = re.compile(r"\w*FLAGS|CC|CXX|FC|CMAKE_\w+|CARGO_\w+")
_THREAD_COUNTS = (
    *("OMP_THREAD_LIMIT", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("NUMEXPR_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
)


@dataclass(frozen=True)
class Place:
    """Where a trial runs."""

    machine: Machine
    # A folder of this runner's own, for builds and scratch files.
    work: Path
    # A free port on the first of the trial's hosts, and which of them this is.
    port: int = 0
    hosts: tuple[str, ...] = ("127.0.0.1",)
    host_index: int = 0
    import_paths: tuple[str, ...] = ()
    # The folder of the spec's `setup`, if it has one.
    work_dir: Path | None = None


def make_trial(
    workload: Workload, config: Config, inputs: Inputs, place: Place, *, reference: bool = False
) -> Trial:
    """The trial of a configuration. With `reference`, it computes the spec's `verify.reference` instead."""
    spec = workload.spec
    scratch = place.work / "trial"
    inputs = _with_secrets(workload, inputs)
    variables = workload.placeholders(config, inputs, place.machine)
    values = _place_values(place) | variables
    build = _build(workload, values, place.work) if spec.build else None
    values.setdefault("build_dir", str(Path(build.stamp_file).parent if build else place.work))
    memory_limit = value_or(0, spec.resources.memory_limit_gb, variables)

    command = partial(_command, workload, values)
    program: Any
    if spec.function:
        program = _function(workload, config, inputs, place, variables, reference)
    elif spec.server:
        program = server_program(spec, values, command, workload.folder)
    else:
        program = _reporting(command(spec.run or ""), workload, values, place.work / "failed-steps")
    return Trial(
        program,
        folder=str(workload.folder),
        scratch=str(scratch),
        # Python holds back what it prints to a file, so its progress would come too late.
        env=({"PYTHONUNBUFFERED": "1"} if spec.progress else {}) | run_env(workload, values),
        build=build,
        files={name: config_files.filled(text, values) for name, text in workload.file_templates.items()},
        prepare=untimed_argv(workload, spec.prepare, values),
        check=_check(workload, values),
        compares=spec.verify is not False,
        knob_values=tuple(
            format_value(variables[name])
            for name in [*config, *spec.derived]
            if variables[name] is not INACTIVE
        ),
        memory_limit_gb=_number("resources.memory_limit_gb", memory_limit),
        timeout=spec.timeout,
        repeats=spec.repeats,
        doubts=tuple(Doubt(DoubtKind.SPEC_PROBLEM, text) for text in without_effect(workload)),
    )


def _number(key: str, value: Any, least: int = 0) -> float:
    """Checks what the expression under a key of the spec gave."""
    if not isinstance(value, int | float) or not least <= value < 1e300:
        raise InputError(f"{key} must be a number of at least {least}, not {shorten(repr(value))}")
    return float(value)


def _local_ranks(workload: Workload, values: Mapping[str, Any]) -> int:
    return int(_number("ranks", value_or(1, workload.spec.ranks or "1", values), least=1))


def _place_values(place: Place) -> dict[str, Any]:
    values = host_values(place.hosts, place.port, str(place.work / "hostfile"))
    values |= {"python": sys.executable, "trial_dir": str(place.work / "trial")}
    return values | {"work_dir": str(place.work_dir or place.work)}


def _command(workload: Workload, values: Mapping[str, Any], template: Template) -> Command:
    spec = workload.spec
    return Command(
        argv_of(workload, template, values),
        {name: _rule(name, metric, values) for name, metric in spec.metrics.items()},
        tuple(spec.must_print),
        tuple(spec.must_not_print),
        stdin_of(workload, values),
        tuple(spec.ok_exit),
        spec.progress.regex if spec.progress else None,
    )


def with_ramp(
    trial: Trial,
    workload: Workload,
    config: Config,
    inputs: Inputs,
    place: Place,
    objective: Objective,
    leads: Leads,
) -> Trial:
    """Gives the trial of a workload with a ramp its load at every level that it may try."""
    knob = workload.ramp
    if knob is None or not isinstance(trial.program, Server):
        return trial
    build_dir = str(Path(trial.build.stamp_file).parent if trial.build else place.work)
    given = _with_secrets(workload, inputs)
    loads = {}
    for level in workload.levels(inputs, place.machine) if config[knob] == RAMP else [config[knob]]:
        values = _place_values(place) | {"build_dir": build_dir}
        values |= workload.placeholders(config | {knob: level}, given, place.machine)
        server = server_program(workload.spec, values, partial(_command, workload, values), workload.folder)
        loads[level] = (server.load, server.load_command)
    plan = RampPlan(knob, loads, objective, inputs | config | leads.of_default, leads)
    return replace(trial, program=replace(trial.program, ramp=plan))


def _reporting(command: Command, workload: Workload, values: Mapping[str, Any], report_file: Path) -> Command:
    """The command, changed so that a shell text in it reports the steps that fail."""
    spec = workload.spec
    template = spec.run or ""
    words = ["sh", "-c", templates.as_text(template)] if spec.shell else templates.split(template)
    index = 2 if spec.shell else templates.script_in(words)
    # Behind `docker run` or `ssh`, a shell could not reach the file.
    if spec.verify is False or index is None or templates.script_in([words[0], "-c", ":"]) is None:
        return command
    text, steps = shell_steps.with_reports(templates.without_inactive(words[index], values))
    filled_index = script_index(list(command.argv))
    if not steps or filled_index is None:
        return command
    argv = list(command.argv)
    argv[filled_index] = shell_steps.reporting_function(str(report_file)) + templates.to_script(text, values)
    return replace(command, argv=tuple(argv), steps=steps, report_file=str(report_file))


def make_site(workload: Workload, inputs: Inputs, machine: Machine, work_dir: Path) -> Site:
    spec = workload.spec
    values = {"work_dir": str(work_dir), "python": sys.executable, **machine.variables}
    values |= _with_secrets(workload, inputs)
    env = {
        name: templates.fill(text, values)
        for name, text in spec.env.items()
        if not (templates.names_in(text) - values.keys()) & {*workload.varying, *PLACE_NAMES}
    }
    setup, teardown = (untimed_argv(workload, command, values) for command in (spec.setup, spec.teardown))
    return Site(setup, teardown, str(workload.folder), env, spec.timeout, workload.name)


def _with_secrets(workload: Workload, inputs: Inputs) -> Inputs:
    check_revealed(workload.source)
    return inputs_to_run(inputs)


def _rule(name: str, metric: Metric, values: Mapping[str, Any]) -> MetricRule:
    """How to read a metric. A name such as `seconds` or `latency_ms` states a unit, if it has no `scale`."""
    ending = name.rpartition("_")[2]
    named = ending if ending in ("seconds", "ms", "us", "ns") and metric.scale == 1 else None
    file = metric.file and templates.fill(metric.file, values)
    return MetricRule(metric.regex, file, metric.json_path, metric.pick, metric.scale, metric.unit or named)


def host_values(hosts: tuple[str, ...], port: int, hostfile: str) -> dict[str, Any]:
    return {
        "hosts": ",".join(hosts),
        "head": hosts[0],
        "nodes": len(hosts),
        "port": port,
        "hostfile": hostfile,
    }


def argv_of(workload: Workload, template: Template, values: Mapping[str, Any]) -> tuple[str, ...]:
    if workload.spec.shell:
        return ("/bin/sh", "-c", templates.to_script(template, values))
    return tuple(templates.to_argv(template, values))


def untimed_argv(workload: Workload, template: Template | None, values: Mapping[str, Any]) -> tuple[str, ...]:
    """The arguments of `prepare`, `setup` or `teardown`. Text gets a shell, which `rm -f *.o` needs."""
    if template and isinstance(template, str):
        return ("/bin/sh", "-c", templates.to_script(template, values))
    return argv_of(workload, template, values) if template else ()


def stdin_of(workload: Workload, values: Mapping[str, Any]) -> str | None:
    return workload.spec.stdin and os.path.expanduser(templates.fill(workload.spec.stdin, values))


def run_env(workload: Workload, values: Mapping[str, Any]) -> dict[str, str]:
    """The run's variables. Thread counts are set only where the spec tunes them: vLLM chooses its own."""
    spec = workload.spec
    cpus = workload.spec.resources.cpus
    env = templates.filled_env(spec.env, values)
    if cpus and (spec.function or expression(cpus).names & workload.varying):
        threads = math.ceil(value_or(1, cpus, values)) // _local_ranks(workload, values)
        env.setdefault("OMP_NUM_THREADS", str(max(1, threads)))
    if count := env.get("OMP_NUM_THREADS"):
        # Left as a shell set them, these would hide the knob's effect.
        env |= {name: count for name in _THREAD_COUNTS if name in os.environ and name not in env}
    return env


def build_env(workload: Workload, values: Mapping[str, Any]) -> dict[str, str]:
    """The build's variables. It lacks those that only the run reads, so that they cause no rebuild."""
    spec = workload.spec
    varying = {*workload.varying, "build_dir", "trial_dir", "port"}
    shown = {
        name: text
        for name, text in spec.env.items()
        if not templates.names_in(text) & varying
        or _BUILD_VARIABLE.fullmatch(name)
        or re.search(rf"\b{re.escape(name)}\b", str(spec.build))
    }
    return templates.filled_env(shown, values)


def _build(workload: Workload, values: Mapping[str, Any], work: Path) -> Build:
    template = workload.spec.build or ""
    unplaced = {**values, "build_dir": ""}
    key = digest_of([argv_of(workload, template, unplaced), build_env(workload, unplaced)])
    # A build that writes into the spec's folder overwrites the one before it.
    folder = work / "builds" / ("in-place" if builds_in_place(workload) else key)
    placed = {**values, "build_dir": str(folder)}
    argv = argv_of(workload, template, placed)
    if workload.spec.shell and workload.spec.verify is not False:
        text = templates.without_inactive(templates.as_text(template), placed)
        start, text = shell_steps.failing_with_its_pipes(text)
        argv = ("/bin/sh", "-c", start + templates.to_script(text, placed))
    return Build(argv, build_env(workload, placed), key, str(folder / ".built"))


def builds_in_place(workload: Workload) -> bool:
    return bool(workload.spec.build) and "build_dir" not in templates.names_in(workload.spec.build or "")


def builds_apart(workload: Workload) -> bool:
    """Whether its builds differ, and name no folder to write in but their own."""
    read = templates.names_in([str(workload.spec.build), *workload.spec.env.values()])
    is_own = not builds_in_place(workload) and not read & {"trial_dir", "work_dir"}
    return is_own and bool(read & workload.varying)


def writes_in_its_folder(workload: Workload) -> bool:
    """Whether the files that are built, prepared or read after a run have one path in every trial."""
    files = [text for key, text in workload.templates() if key.endswith(".file")]
    if workload.spec.prepare:
        files.append(str(workload.spec.prepare))
    return builds_in_place(workload) or any(
        not templates.names_in(text) & {"trial_dir", "build_dir", "work_dir"} for text in files
    )


def _check(workload: Workload, values: Mapping[str, Any]) -> Check | None:
    verify = workload.spec.verify
    if verify is False:
        return None
    if verify is None:
        return Check() if workload.spec.function else None
    return Check(
        verify.regex,
        verify.file and templates.fill(verify.file, values),
        argv_of(workload, verify.command, values) if verify.command else (),
        None if verify.rtol is None else _number("verify.rtol", expression(verify.rtol)(values)),
        _number("verify.atol", expression(verify.atol)(values)),
    )


def _function(
    workload: Workload,
    config: Config,
    inputs: Inputs,
    place: Place,
    variables: Mapping[str, Any],
    reference: bool,
) -> Function:
    spec = workload.spec
    paths = (str(workload.folder), *place.import_paths)
    if reference and spec.verify and spec.verify.reference:
        return Function(spec.verify.reference, config, inputs, import_paths=paths, is_reference=True)
    local = _local_ranks(workload, variables)
    return Function(
        spec.function or "",
        config,
        inputs,
        workload.pickled,
        paths,
        ranks=local * len(place.hosts),
        local_ranks=tuple(range(local * place.host_index, local * (place.host_index + 1))),
        rendezvous=(place.hosts[0], place.port) if len(place.hosts) > 1 else None,
        address=place.hosts[place.host_index] if len(place.hosts) > 1 else "127.0.0.1",
        warmup_seconds=spec.warmup,
    )
