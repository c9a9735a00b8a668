"""`autotune.sweep`, and the request that it and the command line make of their options."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from autotune.api.many_inputs import InputTable, input_rows, typical_inputs
from autotune.api.sessions import run_session
from autotune.core.errors import InputError
from autotune.core.values import parse_duration, parse_value
from autotune.jobs.names import find_workload
from autotune.session.guesses import parse_guess
from autotune.session.request import DEMO, Request
from autotune.session.result import Result
from autotune.stats.objective import MetricNames
from autotune.store.store import Store
from autotune.workloads.catalog import Target
from autotune.workloads.one_line import one_line_workload
from autotune.workloads.workload import Workload


def sweep(
    target: Target | Sequence[str] | None = None,
    inputs: Mapping[str, Any] | InputTable | None = None,
    *,
    one_config: bool = False,
    worst_case: bool = False,
    proxy: Mapping[str, Any] | None = None,
    budget: int | None = None,
    time: str | float | None = None,
    seed: int = 0,
    machine: str | None = None,
    address: str | None = None,
    runner: str = "auto",
    exhaustive: bool = False,
    fresh: bool = False,
    resume: bool = False,
    early_stop: bool = True,
    trim: bool = True,
    tries: Iterable[Mapping[str, Any] | str] = (),
    pack: bool = False,
    minimize: MetricNames = None,
    maximize: MetricNames = None,
    limits: Iterable[str] = (),
    knobs: Mapping[str, Any] | None = None,
    default: Mapping[str, Any] | None = None,
    constraints: Iterable[str] = (),
    env: Mapping[str, str] | None = None,
    build: str | None = None,
    prepare: str | None = None,
    stdin: str | None = None,
    ok_exit: Iterable[int] | str | None = None,
    metrics: Mapping[str, str] | None = None,
    verify: str | Literal[False] | None = None,
    timeout: str | float | None = None,
    cpus: int | None = None,
    gpus: int | None = None,
    neuron_cores: int | None = None,
    shell: bool = False,
    name: str | None = None,
) -> Result:
    """Tunes a workload's name, a spec file or a registered function, and confirms the winner.

    The options are those of `autotune sweep`. With `knobs`, the target is a command, and the options after
    it apply. Ctrl-C raises KeyboardInterrupt; what was measured is stored, and the same call goes on.
    With a list of dicts or a file as `inputs`, it tunes over them all, and the result has a `table`.
    With several metrics to minimize or maximize, the result has a `frontier`.
    """
    objective: dict[str, Any] = {"minimize": minimize, "maximize": maximize, "limits": tuple(_listed(limits))}
    spec_keys = {
        "name": name,
        "default": dict(default or {}),
        "constraints": _listed(constraints),
        "env": dict(env or {}),
        "build": build,
        "prepare": prepare,
        "stdin": stdin and str(stdin),
        "ok_exit": list(ok_exit)
        if isinstance(ok_exit, Iterable) and not isinstance(ok_exit, str)
        else ok_exit,
        "metrics": metrics,
        "verify": verify,
        "timeout": timeout,
        "shell": shell,
        "resources": {"cpus": cpus, "gpus": gpus, "neuron_cores": neuron_cores},
    }
    rows: list[dict[str, Any]] = []
    if one_config or worst_case or not isinstance(inputs, Mapping | None):
        table = [inputs] if isinstance(inputs, Mapping) else inputs
        inputs, rows = many_inputs(None if knobs else target, table, {})
    request = sweep_request(target, inputs or {}, knobs or {}, spec_keys, objective, budget, exhaustive)
    seconds = None if time is None else parse_duration(time)
    request = replace(
        request,
        rows=rows,
        one_config=one_config,
        worst_case=worst_case,
        proxy=proxy,
        seconds=seconds,
        seed=seed,
        fresh=fresh,
        resume=resume,
        early_stop=early_stop,
        trim=trim,
        tries=list(map(parse_guess, [tries] if isinstance(tries, Mapping | str) else tries)),
        machine=machine,
        address=address,
        runner=runner,
        pack=pack,
    )
    result = run_session(request)
    if result.interrupted:
        raise KeyboardInterrupt
    return result


def many_inputs(
    target: Target | Sequence[str] | None, table: InputTable | None, values: Mapping[str, Sequence[Any]]
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Inputs that stand for them all in the request, and the rows. A one-line command has no `target`."""
    if isinstance(target, Sequence) and not isinstance(target, str):
        target = target[0] if len(target) == 1 else None
    rows = input_rows(table, values, None if target is None else find_workload(target, Store()).spec.inputs)
    if not any(rows):
        raise InputError("--one-config is for several inputs; give them with --inputs FILE, or repeat -i")
    return typical_inputs(rows), rows


def _listed(texts: Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def sweep_request(
    target: Target | Sequence[str] | None,
    inputs: Mapping[str, Any],
    knobs: Mapping[str, Any],
    spec_keys: Mapping[str, Any],
    objective: Mapping[str, Any],
    budget: int | None,
    exhaustive: bool,
) -> Request:
    """With `knobs`, the target is a command, and `spec_keys` are the options that describe it further."""
    stated = {name: count for name, count in spec_keys["resources"].items() if count is not None}
    spec_keys = {**spec_keys, "resources": stated}
    if knobs:
        request = Request(_command_workload(target, inputs, knobs, spec_keys, objective))
    elif misplaced := [key for key, value in spec_keys.items() if value or (key, value) == ("verify", False)]:
        flags = {"constraints": "constraint", "metrics": "metric", "resources": next(iter(stated), "")}
        flags["verify"] = "verify" if spec_keys["verify"] else "no-verify"
        flag = flags.get(misplaced[0], misplaced[0]).replace("_", "-")
        raise InputError(f"--{flag} is for a one-line sweep with -k; put `{misplaced[0]}` in the spec file")
    elif isinstance(target, Sequence) and not isinstance(target, str):
        if len(target) != 1:
            raise InputError(
                "give one JOB, or knobs for the command, like: "
                "sweep -k level=1..9 -- gzip -kf -{level} big.log"
            )
        request = Request(target[0], inputs)
    else:
        request = (
            replace(DEMO, inputs={**DEMO.inputs, **inputs}) if target is None else Request(target, inputs)
        )
    budget = request.budget if budget is None and not exhaustive else budget
    return replace(request, budget=budget, exhaustive=exhaustive, **objective)


def _command_workload(
    command: Any,
    inputs: Mapping[str, Any],
    knobs: Mapping[str, Any],
    spec_keys: Mapping[str, Any],
    objective: Mapping[str, Any],
) -> Workload:
    if isinstance(command, str):
        command = [command] if spec_keys["shell"] else shlex.split(command)
    if not isinstance(command, Sequence | None):
        raise InputError("with `knobs`, give a command, like ['gzip', '-kf', '-{level}', 'big.log']")
    metrics, verify = spec_keys["metrics"] or {}, spec_keys["verify"]
    keys = {
        **spec_keys,
        "metrics": {metric: {"regex": regex} for metric, regex in metrics.items()},
        "verify": verify and {"regex": verify},
        "objective": {key: value for key, value in objective.items() if value},
        "inputs": {name: parse_value(v) if isinstance(v, str) else v for name, v in inputs.items()},
    }
    return one_line_workload(list(map(str, command or ())), knobs, keys)
