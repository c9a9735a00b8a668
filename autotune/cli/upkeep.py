"""`setup` and `check`."""

from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.common import (
    AddressOption,
    InputOption,
    JsonOption,
    MachineOption,
    RunnerOption,
    Target,
    parse_pairs,
    print_json,
    say,
)
from autotune.core.errors import InputError
from autotune.core.values import format_config, format_seconds

# The exit status of a check that could neither show a slowdown nor rule one out.
_TOO_NOISY = 3


def setup(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[BUILT-IN]...", help="Default: all ten.")
    ] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Two small sizes of each, in a few minutes.")
    ] = False,
    machine: MachineOption = None,
    address: AddressOption = None,
    json_output: JsonOption = False,
) -> None:
    """Give this machine a history by measuring the built-in jobs. Resumable."""
    from autotune.api.upkeep import run_setup, setup_requests
    from autotune.cli.progress import Notes
    from autotune.learning.learn import learn
    from autotune.store.store import Store

    requests, jobs = setup_requests(names or (), quick=quick, machine=machine), []
    for number, result in enumerate(run_setup(requests, address, Notes()), 1):
        best, report = result.best, result.to_json()
        found = (
            f"{format_seconds(best.metrics['seconds'])} with {format_config(best.config)}"
            if best
            else "nothing valid"
        )
        counts = f"{len(result.runs) - len(result.reused)} measured, {len(result.reused)} reused"
        say(f"{number:>3}/{len(requests)}  {result.job}: {found} ({counts})", stderr=True)
        jobs.append({key: report[key] for key in ("job", "best", "runs")})
    learned = learn(Store())
    if json_output:
        print_json({"jobs": jobs, "learned": learned})
    else:
        say(f"Measured {len(jobs)} jobs and learned from them. `autotune predict` now picks for any size.")


def check(
    target: Target,
    inputs: InputOption = None,
    machine: MachineOption = None,
    address: AddressOption = None,
    runner: RunnerOption = "auto",
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Compare with this file, not the store: fail if slower or wrong."),
    ] = None,
    update: Annotated[bool, typer.Option("--update", help="Measure the best, and write that file.")] = False,
    json_output: JsonOption = False,
) -> None:
    """For CI: exit 1 if the best is now stale, wrong or slower."""
    from autotune.api import upkeep
    from autotune.cli.progress import Notes
    from autotune.session.request import Request

    request = Request(target, parse_pairs(inputs, "--input"), machine, address=address, runner=runner)
    if baseline:
        checked = upkeep.check_baseline(request, baseline, Notes(), update=update)
    elif update:
        raise InputError("--update writes a baseline; name it with --baseline FILE")
    else:
        checked = upkeep.check(request, Notes())
    for warning in checked.warnings:
        say(f"warning: {warning}", style="yellow", stderr=True)
    passed = checked.status == "ok"
    say(f"{checked.status}: {checked.reason}", style="green" if passed else "red", stderr=json_output)
    if json_output:
        print_json(checked.to_json())
    raise typer.Exit(0 if passed else _TOO_NOISY if checked.status == "undecided" else 1)


def add_commands(app: typer.Typer) -> None:
    for command in (setup, check):
        app.command()(command)
