"""`replay`: scores search strategies on recorded spaces."""

from pathlib import Path
from typing import Annotated, Any

import typer

from autotune.cli import table_options as table
from autotune.cli.common import JsonOption, print_json, print_table, say
from autotune.core.errors import InputError
from autotune.core.values import format_count
from autotune.files.output import FileKind, check_output, write_output

_COLUMNS = (1, 3, 10, 25, 50, 100, 250, 1000)
_PLOT_MARK = "<!-- The plot of a replay, written by autotune. -->\n"
_PLOT_FILE = FileKind.opening_with("a plot", _PLOT_MARK)


def add_commands(app: typer.Typer) -> None:
    app.command()(replay)


def replay(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Recorded spaces, in any format that import reads."),
    ],
    runs: Annotated[int, typer.Option(min=1, metavar="N", help="Runs for each search.")] = 50,
    seeds: Annotated[int, typer.Option(min=1, max=10_000, metavar="N", help="Searches of each space.")] = 3,
    minimize: Annotated[
        str | None, typer.Option(metavar="METRIC", help="What to minimise. Default: the file's objective.")
    ] = None,
    maximize: Annotated[str | None, typer.Option(metavar="METRIC", help="What to maximise instead.")] = None,
    limit: Annotated[
        list[str] | None, typer.Option(metavar="EXPR", help="A run that breaks it counts as a failure.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the curves in an HTML file.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option("--input", "-i", metavar="COLUMNS", help="A table's columns of inputs."),
    ] = None,
    knobs: table.KnobsOption = None,
    metrics: table.MetricsOption = None,
    ignore: table.IgnoreOption = None,
    machine_column: table.MachineColumnOption = None,
    status_column: table.StatusColumnOption = None,
    ok_status: table.OkStatusOption = None,
    unit: table.UnitOption = None,
    decimal: table.DecimalOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score the search against random search on recorded spaces. Runs nothing.

    Each job in the files is searched in turn: with no history, and with the other jobs of its workload as
    history. The score is the best found so far, as a percent of the best recorded.
    """
    from autotune.learning import replay as replaying
    from autotune.learning.replay_spaces import read_spaces
    from autotune.store.store import Store

    if plot is not None:
        _check_plot_path(plot)
    spaces = read_spaces(
        files,
        limit or (),
        minimize=minimize,
        maximize=maximize,
        input_columns=table.column_names(inputs),
        knobs=table.column_names(knobs),
        metrics=table.column_names(metrics),
        ignore=table.column_names(ignore),
        machine_column=machine_column,
        status_column=status_column,
        ok_status=ok_status,
        unit=unit,
        decimal=decimal,
    )

    def announce(number: int) -> None:
        space = spaces[number]
        say(f"[{number + 1}/{len(spaces)}] {space.job}: {len(space.runs):,} configurations", stderr=True)

    result = replaying.replay(spaces, runs, seeds, announce)
    if as_json:
        print_json(result)
    else:
        _print_scores(result)
    if plot is not None:
        from autotune.reports.replay_plot import replay_page

        write_output(plot, _PLOT_FILE, _PLOT_MARK + replay_page(result))
        say(f"Wrote {plot}", stderr=as_json)
    replaying.save_replay(Store(), result)


def _check_plot_path(plot: Path) -> None:
    """Before the replay, which can take minutes."""
    if plot.suffix.lower() not in (".html", ".htm") or plot.is_dir():
        raise InputError(f"--plot {plot}: the plot is an HTML file; name it like replay.html")
    if not plot.parent.is_dir():
        raise InputError(f"--plot {plot}: there is no folder {plot.parent}")
    check_output(plot, _PLOT_FILE)


def _print_scores(result: dict[str, Any]) -> None:
    columns = [runs for runs in _COLUMNS if runs < result["runs"]] + [result["runs"]]
    counts = {"space": len(result["spaces"]), "seed": result["seeds"]}
    over = " and ".join(format_count(count, noun) for noun, count in counts.items())
    say(f"\nPercent of the best ({result['objective']}), over {over}:")
    print_table(
        ["runs", *map(str, columns)],
        ([name, *(f"{curve[runs - 1]:.1f}" for runs in columns)] for name, curve in result["curves"].items()),
    )
    if not any(space["history_jobs"] for space in result["spaces"]):
        say("To see what history adds, give files of the same workload on other machines or inputs too.")
