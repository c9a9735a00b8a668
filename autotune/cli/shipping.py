"""`table`: the command that hands a result over."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from autotune.cli.common import (
    JsonOption,
    LimitOption,
    MaximizeOption,
    MinimizeOption,
    Target,
    parse_pairs,
    print_json,
    print_table,
    say,
)
from autotune.core.values import format_config


def table(
    target: Target,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="A .json, .py or .h file to write.")
    ] = None,
    most_configs: Annotated[int, typer.Option(metavar="N", help="The most for each machine.")] = 12,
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
    """Write the dispatch table that picks a configuration for any input. Runs nothing."""
    from autotune.cli.joint_summary import forecasts
    from autotune.formats.dispatch.table import check_suffix
    from autotune.jobs.tables import stored_table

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
    for rule, line in zip(made.rules.values(), forecasts(made), strict=True):
        say(line, style="bold")
        rows = [
            [format_config(entry.config), " and ".join(entry.requires), "fallback" * (place == 0)]
            for place, entry in enumerate(rule.entries)
        ]
        print_table(["configuration", "requires" * any(row[1] for row in rows), ""], rows)
    say(f"Wrote {output}." if output else "Nothing was written; -o FILE writes it as .json, .py or .h.")


def add_commands(app: typer.Typer) -> None:
    app.command()(table)
