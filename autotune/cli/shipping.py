"""`table`, which hands a result over; and `suggest` and `tell`, for scripts that run the trials."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.common import (
    InputOption,
    JsonOption,
    LimitOption,
    MachineOption,
    MaximizeOption,
    MinimizeOption,
    Target,
    parse_pairs,
    print_json,
    print_table,
    say,
)
from autotune.core.errors import InputError
from autotune.core.spelling import parse_number
from autotune.core.values import format_config, parse_duration


def table(
    target: Target,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="A .json, .py or .h file to write.")
    ] = None,
    most_configs: Annotated[
        int, typer.Option(metavar="N", help="The most configurations for each machine.")
    ] = 12,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", "-i", metavar="NAME=VALUE", help="Use only the runs with this input."),
    ] = None,
    machines: Annotated[
        list[str] | None,
        typer.Option("--machine", metavar="NAME", help="May be repeated. Default: all, this one first."),
    ] = None,
    minimize: MinimizeOption = None,
    maximize: MaximizeOption = None,
    limits: LimitOption = None,
    json_output: JsonOption = False,
) -> None:
    """Write a dispatch table, which picks a configuration for any input. Runs nothing."""
    from autotune.cli.summary import forecast_words
    from autotune.tables.stored import stored_table
    from autotune.tables.table import check_suffix

    if output:
        check_suffix(output.suffix.lower())
    made = stored_table(
        target,
        parse_pairs(inputs, "--input"),
        machines or (),
        most_configs=most_configs,
        objective=lambda own: own.changed(minimize, maximize, limits or ()),
    )
    if output:
        made.save(output)
    if json_output:
        about = {
            machine: {
                "configs": [e.config for e in rule.entries],
                "forecast": rule.forecast and asdict(rule.forecast),
            }
            for machine, rule in made.rules.items()
        }
        print_json({"workload": made.workload, "file": output, "inputs": made.inputs, "machines": about})
        return
    for machine, rule in made.rules.items():
        say(f"For {machine}:", style="bold")
        rows = [
            [format_config(entry.config), "; ".join(entry.requires), "fallback" * (place == 0)]
            for place, entry in enumerate(rule.entries)
        ]
        print_table(["configuration", "requires" * any(row[1] for row in rows), ""], rows)
        if forecast_words(rule):
            say(forecast_words(rule))
    say(f"Wrote {output}." if output else "Nothing was written; -o FILE writes it as .json, .py or .h.")


def suggest(
    target: Target,
    count: Annotated[int, typer.Option("-n", metavar="N", help="How many trials.")] = 1,
    inputs: InputOption = None,
    machine: MachineOption = None,
    expiry: Annotated[
        str, typer.Option(metavar="24h", help="A trial that is not told by then is offered again.")
    ] = "24h",
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the search.")] = 0,
    json_output: JsonOption = False,
) -> None:
    """Hand out trials for a script to run. Each line has an id, a tab and a command."""
    from autotune.jobs import suggestions
    from autotune.jobs.jobs import open_job

    job = open_job(target, parse_pairs(inputs, "--input"), machine)
    trials = suggestions.suggest(job, count, parse_duration(expiry), seed)
    if len(trials) < count:
        say("No other configuration is left that is neither measured nor handed out.", stderr=True)
    if json_output:
        print_json(trials)
        return
    for trial in trials:
        print(trial["id"], trial["command"] or format_config(trial["config"]), sep="\t")


def tell(
    target: Target,
    id: Annotated[str, typer.Argument(metavar="ID", help="As `suggest` gave it.")],
    values: Annotated[
        list[str] | None,
        typer.Argument(metavar="[VALUE]...", help="One for each objective; by default, seconds."),
    ] = None,
    failed: Annotated[bool, typer.Option("--failed", help="The trial gave no result.")] = False,
    metrics: Annotated[
        list[str] | None, typer.Option("--metric", metavar="NAME=VALUE", help="Another metric of the trial.")
    ] = None,
    json_output: JsonOption = False,
) -> None:
    """Record the result of a trial that `suggest` handed out."""
    from autotune.jobs import suggestions

    if not values and not failed:
        raise InputError("give the trial's VALUE, or --failed")
    others = {name: _number(text) for name, text in parse_pairs(metrics, "--metric").items()}
    run = suggestions.tell(target, id, None if failed else list(map(_number, values or ())), others)
    if json_output:
        print_json({"id": id, "config": run.config, "status": run.status, "metrics": run.metrics})
    else:
        say(f"Recorded {format_config(run.config)}: {format_config(run.metrics) or 'failed'}.", stderr=True)


def _number(text: str) -> float:
    if (number := parse_number(text)) is None:
        raise InputError(f"{text!r} is no number; write it like 1.5, or tell a failure with --failed")
    return float(number)


def add_commands(app: typer.Typer) -> None:
    app.command()(table)
    app.command()(suggest)
    # So that a negative value is not taken for an option.
    app.command(context_settings={"ignore_unknown_options": True})(tell)
