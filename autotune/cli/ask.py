"""`ask`: a free-text question about a job."""

from typing import Annotated

import typer

from autotune.cli.common import (
    InputOption,
    JsonOption,
    MachineOption,
    SetOption,
    Target,
    parse_pairs,
    print_json,
    say,
)
from autotune.core.values import format_value


def ask(
    target: Target,
    question: Annotated[
        list[str], typer.Argument(metavar="QUESTION...", help='Such as "would more threads help?"')
    ],
    inputs: InputOption = None,
    machine: MachineOption = None,
    values: SetOption = None,
    options: Annotated[
        list[str] | None,
        typer.Option("--option", metavar="TEXT", help="An answer to choose from; repeat it."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Answer a question from recorded runs, or else from predictions. Runs nothing.

    The question starts from the default configuration, changed by any --set.
    """
    from autotune.jobs.jobs import open_job
    from autotune.questions import answer

    job = open_job(target, parse_pairs(inputs, "--input"), machine)
    result = answer.ask(job, " ".join(question), parse_pairs(values, "--set"), options or ())
    if as_json:
        print_json(result.to_json())
        return
    confidence = f" (confidence {result.confidence:.0%})" if result.confidence else ""
    say(f"{format_value(result.answer)}{confidence}", style="bold")
    if result.understood:
        say(f"understood as: {result.understood}")
    say(result.evidence)
    if result.command:
        say(f"to measure it: {result.command}")


def add_commands(app: typer.Typer) -> None:
    app.command()(ask)
