"""`sweep`, `plan` and `tune`: the commands that run a job to tune it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autotune.cli.common import (
    INTERRUPTED,
    AddressOption,
    InputOption,
    JsonOption,
    LimitOption,
    MachineOption,
    MaximizeOption,
    MinimizeOption,
    SetOption,
    Target,
    parse_pairs,
    print_json,
)
from autotune.core.errors import InputError
from autotune.core.values import parse_duration, parse_value

if TYPE_CHECKING:
    from autotune.session.request import Request
    from autotune.session.result import Result

Budget = Annotated[
    int | None, typer.Option(metavar="N", help="The most configurations to measure. Default: 30.")
]
Time = Annotated[
    str | None, typer.Option("--time", metavar="5m", help="Return the best so far after this long.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="Seeds the search.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="Measure again what is already stored.")]
NoConfirm = Annotated[bool, typer.Option("--no-confirm", help="Skip the re-timing, and with it the verdict.")]


def _one_line(flag: str, metavar: str, what: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"With -k: {what}")


def sweep(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[JOB | -- COMMAND]", show_default=False)
    ] = None,
    inputs: InputOption = None,
    machine: MachineOption = None,
    budget: Budget = None,
    time: Time = None,
    seed: Seed = 0,
    address: AddressOption = None,
    exhaustive: Annotated[bool, typer.Option("--exhaustive", help="Measure every configuration.")] = False,
    fresh: Fresh = False,
    no_early_stop: Annotated[bool, typer.Option("--no-early-stop", help="Use the whole budget.")] = False,
    pack: Annotated[bool, typer.Option("--pack", help="Run CPU trials side by side on a node.")] = False,
    minimize: MinimizeOption = None,
    maximize: MaximizeOption = None,
    limits: LimitOption = None,
    knobs: Annotated[
        list[str] | None,
        typer.Option(
            "--knob", "-k", metavar="NAME=VALUES", help="A knob: 1,2,4 or 1..19 or 0..100:5 or 1..4096:log."
        ),
    ] = None,
    default: Annotated[list[str] | None, _one_line("--default", "KNOB=VALUE", "what you run today.")] = None,
    constraints: Annotated[
        list[str] | None, _one_line("--constraint", "EXPR", "a condition on the knobs.")
    ] = None,
    env: Annotated[
        list[str] | None, _one_line("--env", "NAME=TEMPLATE", "a variable for the command.")
    ] = None,
    build: Annotated[str | None, _one_line("--build", "COMMAND", "a build step.")] = None,
    metrics: Annotated[
        list[str] | None, _one_line("--metric", "NAME=REGEX", "a number in the output.")
    ] = None,
    verify: Annotated[
        str | None, _one_line("--verify", "REGEX", "output that must match the default's.")
    ] = None,
    timeout: Annotated[
        str | None, _one_line("--timeout", "30s", "the longest that one run may take.")
    ] = None,
    shell: Annotated[bool, typer.Option("--shell", help="With -k: run the command in a shell.")] = False,
    name: Annotated[
        str | None, _one_line("--name", "NAME", "the workload's name. Default: the program's.")
    ] = None,
    json_output: JsonOption = False,
) -> None:
    """Tune a job, confirm the winner and report it.

    JOB is a workload's name (see `tasks`), a spec file or a Python file. With no arguments, a small
    built-in job is tuned. Any command works without a spec file:

    \b
      autotune sweep -k level=1..19 -k threads=1,2 -- zstd -f -{level} -T{threads} big.log
    """
    from autotune.session.request import DEMO, Request
    from autotune.workloads.one_line import one_line_workload

    given = parse_pairs(inputs, "--input")
    spec_keys: dict[str, Any] = {
        "name": name,
        "default": parse_pairs(default, "--default"),
        "constraints": constraints,
        "env": parse_pairs(env, "--env"),
        "build": build,
        "metrics": {metric: {"regex": regex} for metric, regex in parse_pairs(metrics, "--metric").items()},
        "verify": verify and {"regex": verify},
        "timeout": timeout,
        "shell": shell,
    }
    if knobs:
        objective = {"minimize": minimize, "maximize": maximize, "limits": limits}
        spec_keys["objective"] = {key: value for key, value in objective.items() if value}
        spec_keys["inputs"] = {key: parse_value(value) for key, value in given.items()}
        request = Request(one_line_workload(arguments or [], parse_pairs(knobs, "-k"), spec_keys))
    elif misplaced := [key for key, value in spec_keys.items() if value]:
        raise InputError(
            f"--{misplaced[0].removesuffix('s')} is for a one-line sweep with -k; "
            f"put `{misplaced[0]}` in the spec file"
        )
    elif arguments and len(arguments) > 1:
        raise InputError(
            "give one JOB, or knobs for the command, like: sweep -k level=1..9 -- gzip -kf -{level} big.log"
        )
    else:
        request = (
            Request(arguments[0], given) if arguments else replace(DEMO, inputs={**DEMO.inputs, **given})
        )
    request = replace(
        request,
        machine=machine,
        budget=request.budget if budget is None and not exhaustive else budget,
        seconds=_seconds(time),
        seed=seed,
        exhaustive=exhaustive,
        fresh=fresh,
        early_stop=not no_early_stop,
        pack=pack,
        address=address,
        minimize=minimize,
        maximize=maximize,
        limits=tuple(limits or ()),
    )
    _run(request, json_output)


def plan(
    target: Target,
    inputs: InputOption = None,
    machine: MachineOption = None,
    budget: Budget = None,
    time: Time = None,
    seed: Seed = 0,
    address: AddressOption = None,
    fresh: Fresh = False,
    no_confirm: NoConfirm = False,
    json_output: JsonOption = False,
) -> None:
    """Run System 1's pick once, and step on only if needed."""
    from autotune.session.request import Request

    options: dict[str, Any] = {"budget": budget, "seconds": _seconds(time), "seed": seed, "address": address}
    given = parse_pairs(inputs, "--input")
    _run(Request(target, given, machine, "plan", fresh=fresh, confirm=not no_confirm, **options), json_output)


def tune(
    target: Target,
    start: SetOption = None,
    inputs: InputOption = None,
    machine: MachineOption = None,
    budget: Budget = None,
    time: Time = None,
    seed: Seed = 0,
    address: AddressOption = None,
    fresh: Fresh = False,
    no_confirm: NoConfirm = False,
    json_output: JsonOption = False,
) -> None:
    """Improve a configuration one change at a time (System 2)."""
    from autotune.session.request import Request

    options: dict[str, Any] = {"budget": budget, "seconds": _seconds(time), "seed": seed, "address": address}
    given, config = parse_pairs(inputs, "--input"), parse_pairs(start, "--set")
    _run(
        Request(target, given, machine, "tune", config, fresh=fresh, confirm=not no_confirm, **options),
        json_output,
    )


def _seconds(time: str | None) -> float | None:
    return None if time is None else parse_duration(time)


def _run(request: "Request", json_output: bool) -> None:
    from autotune.api.sessions import run_session
    from autotune.cli.progress import Progress

    try:
        with Progress() as progress:
            result = run_session(request, progress)
    except KeyboardInterrupt:
        # Ray was starting or stopping, so there is no session to report on.
        if json_output:
            nothing = {"best": None, "verdict": "no_valid_config", "speedup": None}
            print_json({**nothing, "runs": [], "interrupted": True})
        raise
    finish(result, json_output)


def finish(result: "Result", json_output: bool, extra: dict[str, Any] | None = None) -> None:
    """Prints a session's result, and exits with its status."""
    from autotune.cli.summary import print_failure, print_result

    print_failure(result)
    if json_output:
        print_json(result.to_json() | (extra or {}))
    else:
        print_result(result)
    raise typer.Exit(INTERRUPTED if result.interrupted else 0 if result.best else 1)


def add_commands(app: typer.Typer) -> None:
    for command in (sweep, plan, tune):
        app.command()(command)
