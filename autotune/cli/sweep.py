"""`sweep`, `plan` and `tune`: the commands that run a job to tune it."""

from dataclasses import replace
from pathlib import Path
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
    RunnerOption,
    SetOption,
    Target,
    parse_pairs,
    parse_repeated,
    print_json,
    say,
)
from autotune.core.errors import InputError
from autotune.core.values import parse_duration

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
Fresh = Annotated[bool, typer.Option("--fresh", help="Leave this job's earlier runs out of the search.")]
Resume = Annotated[
    bool, typer.Option("--resume", help="Count the stored runs as measured, as to raise the budget.")
]
NoConfirm = Annotated[bool, typer.Option("--no-confirm", help="Skip the re-timing, and with it the verdict.")]
_ONE_LINE = "For a command with -k, in place of a spec file"


def _one_line(flag: str, metavar: str, what: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=what, rich_help_panel=_ONE_LINE)


def sweep(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[JOB | -- COMMAND]", show_default=False)
    ] = None,
    inputs: InputOption = None,
    input_table: Annotated[
        Path | None,
        typer.Option(
            "--inputs",
            metavar="FILE",
            help="Tune over many inputs: the rows of a CSV or JSON table. So does repeating -i.",
        ),
    ] = None,
    one_config: Annotated[
        bool, typer.Option("--one-config", help="Seek one setting for all those inputs, not a table.")
    ] = False,
    worst_case: Annotated[
        bool,
        typer.Option(
            "--worst-case", help="Judge that setting by its worst input, not by the geometric mean."
        ),
    ] = False,
    proxy: Annotated[
        list[str] | None,
        typer.Option(
            "--proxy",
            metavar="INPUT=VALUE",
            help="A cheap input to search on. The answer is for the real one.",
        ),
    ] = None,
    machine: MachineOption = None,
    budget: Budget = None,
    time: Time = None,
    seed: Seed = 0,
    address: AddressOption = None,
    runner: RunnerOption = "auto",
    exhaustive: Annotated[bool, typer.Option("--exhaustive", help="Measure every configuration.")] = False,
    fresh: Fresh = False,
    resume: Resume = False,
    no_early_stop: Annotated[bool, typer.Option("--no-early-stop", help="Use the whole budget.")] = False,
    tries: Annotated[
        list[str] | None,
        typer.Option("--try", metavar="'KNOB=VALUE ...'", help="A guess of your own, which runs first."),
    ] = None,
    no_trim: Annotated[
        bool, typer.Option("--no-trim", help="Keep all the winner's changes, and measure no effects.")
    ] = False,
    pack: Annotated[bool, typer.Option("--pack", help="Run CPU trials side by side on a node.")] = False,
    minimize: MinimizeOption = None,
    maximize: MaximizeOption = None,
    limits: LimitOption = None,
    knobs: Annotated[
        list[str] | None,
        typer.Option(
            "--knob",
            "-k",
            metavar="NAME=VALUES",
            help="A knob: 1,2,4 or 1..19 or 0..100:5 or 1..4096:log.",
            rich_help_panel=_ONE_LINE,
        ),
    ] = None,
    default: Annotated[list[str] | None, _one_line("--default", "KNOB=VALUE", "What you run today.")] = None,
    constraints: Annotated[
        list[str] | None, _one_line("--constraint", "EXPR", "A condition on the knobs.")
    ] = None,
    env: Annotated[
        list[str] | None, _one_line("--env", "NAME=TEMPLATE", "A variable for the command.")
    ] = None,
    build: Annotated[str | None, _one_line("--build", "COMMAND", "A build step.")] = None,
    prepare: Annotated[
        str | None, _one_line("--prepare", "COMMAND", "Run untimed before each repeat.")
    ] = None,
    stdin: Annotated[str | None, _one_line("--stdin", "FILE", "Feed this to each repeat.")] = None,
    ok_exit: Annotated[str | None, _one_line("--ok-exit", "0,1", "The exit codes that mean success.")] = None,
    metrics: Annotated[
        list[str] | None, _one_line("--metric", "NAME=REGEX", "A number in the output.")
    ] = None,
    verify: Annotated[
        str | None, _one_line("--verify", "REGEX", "Output that must match the default's.")
    ] = None,
    no_verify: Annotated[
        bool, _one_line("--no-verify", "", "Do not hold runs to the default's behaviour.")
    ] = False,
    timeout: Annotated[
        str | None, _one_line("--timeout", "30s", "The longest that one run may take.")
    ] = None,
    cpus: Annotated[int | None, _one_line("--cpus", "N", "The cores that a trial gets.")] = None,
    gpus: Annotated[int | None, _one_line("--gpus", "N", "The GPUs that a trial gets.")] = None,
    neuron_cores: Annotated[int | None, _one_line("--neuron-cores", "N", "Its Neuron cores.")] = None,
    shell: Annotated[bool, _one_line("--shell", "", "Run the command in a shell.")] = False,
    name: Annotated[
        str | None, _one_line("--name", "NAME", "The workload's name. Default: the program's.")
    ] = None,
    json_output: JsonOption = False,
) -> None:
    """Tune a job, confirm the winner and report it.

    JOB is a workload's name (see `tasks`), a spec file or a Python file. With no arguments, a small
    built-in job is tuned. Any command works without a spec file:

    \b
      autotune sweep -k level=1..19 -k threads=1,2 -- zstd -qf -{level} -T{threads} big.log
    """
    from autotune.api.sweeping import many_inputs, sweep_request
    from autotune.session.guesses import parse_guess

    if verify and no_verify:
        raise InputError("give --verify or --no-verify, not both")
    spec_keys: dict[str, Any] = {
        "name": name,
        "default": parse_pairs(default, "--default"),
        "constraints": constraints,
        "env": parse_pairs(env, "--env"),
        "build": build,
        "prepare": prepare,
        "stdin": stdin,
        "ok_exit": ok_exit,
        "metrics": parse_pairs(metrics, "--metric"),
        "verify": False if no_verify else verify,
        "timeout": timeout,
        "shell": shell,
        "resources": {"cpus": cpus, "gpus": gpus, "neuron_cores": neuron_cores},
    }
    objective = {"minimize": minimize, "maximize": maximize, "limits": tuple(limits or ())}
    values, typed = parse_repeated(inputs, "--input"), parse_pairs(knobs, "-k")
    given = {name: each[0] for name, each in values.items()}
    rows: list[dict[str, Any]] = []
    if input_table or one_config or worst_case or any(len(each) > 1 for each in values.values()):
        given, rows = many_inputs(None if typed else arguments, input_table, values)
    request = replace(
        sweep_request(arguments or None, given, typed, spec_keys, objective, budget, exhaustive),
        machine=machine,
        seconds=_seconds(time),
        seed=seed,
        fresh=fresh,
        resume=resume,
        rows=rows,
        one_config=one_config,
        worst_case=worst_case,
        proxy=parse_pairs(proxy, "--proxy") if proxy else None,
        early_stop=not no_early_stop,
        trim=not no_trim,
        tries=list(map(parse_guess, tries or ())),
        pack=pack,
        address=address,
        runner=runner,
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
    runner: RunnerOption = "auto",
    fresh: Fresh = False,
    resume: Resume = False,
    no_confirm: NoConfirm = False,
    minimize: MinimizeOption = None,
    maximize: MaximizeOption = None,
    limits: LimitOption = None,
    json_output: JsonOption = False,
) -> None:
    """Run the predicted best once, and search on only if it is in doubt."""
    from autotune.session.request import Request

    request = Request(
        target,
        parse_pairs(inputs, "--input"),
        machine,
        mode="plan",
        budget=budget,
        seconds=_seconds(time),
        seed=seed,
        fresh=fresh,
        resume=resume,
        address=address,
        runner=runner,
        confirm=not no_confirm,
        minimize=minimize,
        maximize=maximize,
        limits=tuple(limits or ()),
    )
    _run(request, json_output)


def tune(
    target: Target,
    start: SetOption = None,
    inputs: InputOption = None,
    machine: MachineOption = None,
    budget: Budget = None,
    time: Time = None,
    seed: Seed = 0,
    address: AddressOption = None,
    runner: RunnerOption = "auto",
    fresh: Fresh = False,
    resume: Resume = False,
    no_confirm: NoConfirm = False,
    minimize: MinimizeOption = None,
    maximize: MaximizeOption = None,
    limits: LimitOption = None,
    json_output: JsonOption = False,
) -> None:
    """Improve a configuration one change at a time."""
    from autotune.session.request import Request

    request = Request(
        target,
        parse_pairs(inputs, "--input"),
        machine,
        mode="tune",
        start=parse_pairs(start, "--set"),
        budget=budget,
        seconds=_seconds(time),
        seed=seed,
        fresh=fresh,
        resume=resume,
        address=address,
        runner=runner,
        confirm=not no_confirm,
        minimize=minimize,
        maximize=maximize,
        limits=tuple(limits or ()),
    )
    _run(request, json_output)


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
            nothing = {"best": None, "verdict": "no_valid_config", "speedup": None, "verified": False}
            print_json({**nothing, "frontier": [], "runs": [], "warnings": [], "interrupted": True})
        raise
    finish(result, json_output)


def finish(result: "Result", json_output: bool, extra: dict[str, Any] | None = None) -> None:
    """Prints a session's result, and exits with its status."""
    from autotune.cli.summary import print_failure, print_result

    print_failure(result)
    if json_output:
        for warning in result.warnings:
            say(f"warning: {warning}", style="yellow", stderr=True)
        print_json(result.to_json() | (extra or {}))
    else:
        print_result(result)
    raise typer.Exit(INTERRUPTED if result.interrupted else 0 if result.answer.best else 1)


def add_commands(app: typer.Typer) -> None:
    for command in (sweep, plan, tune):
        app.command()(command)
