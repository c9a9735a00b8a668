"""`import` and `export`: recorded runs in and out."""

import shlex
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli.common import InputOption, JsonOption, option, parse_pairs, print_json, say
from autotune.cli.table_options import (
    DecimalOption,
    IgnoreOption,
    KnobsOption,
    MachineColumnOption,
    MetricsOption,
    OkStatusOption,
    StatusColumnOption,
    UnitOption,
    column_names,
)
from autotune.core.errors import InputError
from autotune.core.values import format_count, format_value, parse_value

if TYPE_CHECKING:
    from autotune.formats.importing import ImportedFile, ImportReport
    from autotune.store.store import Store

_MOST_NAMES_SHOWN = 12


def import_command(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Files of runs, plain or gzipped.")],
    workload: Annotated[
        str | None, option("--workload", "NAME", "Default: the name in, or of, the file.")
    ] = None,
    machine: Annotated[
        str | None, option("--machine", "NAME", "Default: the machine that the file names.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input", "-i", metavar="NAME[=VALUE]", help="An input of every run, or a column of inputs."
        ),
    ] = None,
    minimize: Annotated[str | None, option("--minimize", "METRIC", "The metric to make least.")] = None,
    maximize: Annotated[str | None, option("--maximize", "METRIC", "The metric to make most.")] = None,
    unit: UnitOption = None,
    knobs: KnobsOption = None,
    metrics: MetricsOption = None,
    ignore: IgnoreOption = None,
    machine_column: MachineColumnOption = None,
    status_column: StatusColumnOption = None,
    ok_status: OkStatusOption = None,
    decimal: DecimalOption = None,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Delete what was imported before for these workloads and machines."),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Add recorded runs to the store.

    Reads the results of hyperfine, Google Benchmark, Optuna, Ray Tune, Kernel Tuner and KTT; T4 results, T1
    spaces, HPC-DS1 measurements, ML.ENERGY tasks and power trace manifests; and any CSV, Parquet or JSON
    table. Importing a file again adds only its new runs.
    """
    from autotune.formats.importing import import_files
    from autotune.measure.machine import this_machine
    from autotune.store.store import Store

    fixed = parse_pairs([pair for pair in inputs or () if "=" in pair], "--input")
    report = import_files(
        files,
        Store(),
        replace_earlier=replace,
        workload=workload,
        machine=machine,
        default_machine=this_machine().name,
        inputs={name: parse_value(value) for name, value in fixed.items()},
        input_columns=column_names([name for name in inputs or () if "=" not in name]),
        minimize=minimize,
        maximize=maximize,
        unit=unit,
        knobs=column_names(knobs),
        metrics=column_names(metrics),
        ignore=column_names(ignore),
        machine_column=machine_column,
        status_column=status_column,
        ok_status=ok_status,
        decimal=decimal,
    )
    if as_json:
        print_json(report.to_json())
    else:
        _show(report)


def _show_file(file: "ImportedFile") -> None:
    counts = [format_count(file.runs, "run")] if file.runs else []
    counts += [f"{file.failed:,} of them failed"] if file.failed else []
    counts += [f"{file.pruned:,} pruned"] if file.pruned else []
    counts += [f"{format_count(file.skipped, 'row')} never ran"] if file.skipped else []
    say(f"{file.path} ({file.format}): {', '.join(counts) or 'a search space, with no runs'}", style="bold")
    for label, names in (
        ("workload", file.workloads),
        ("machine", file.machines),
        ("inputs", file.inputs),
        ("knobs", file.knobs),
        ("metrics", file.metrics),
        ("ignored", file.ignored_columns),
    ):
        if names:
            more = f" and {extra:,} more" if (extra := len(names) - _MOST_NAMES_SHOWN) > 0 else ""
            say(f"  {label:9} {', '.join(names[:_MOST_NAMES_SHOWN])}{more}")


def _show(report: "ImportReport") -> None:
    for file in report.files:
        _show_file(file)
    if not any(file.runs for file in report.files):
        return
    known = f"; {report.already_stored:,} were there already" if report.already_stored else ""
    known += f"; deleted {report.removed:,} earlier ones" if report.removed else ""
    goals = ", ".join(dict.fromkeys(map(str, report.objectives.values())))
    say(f"Added {format_count(report.added, 'run')}{known}. Objective: {goals}.")
    if (job := report.example) is not None:
        inputs = [
            word
            for name, value in job.inputs.items()
            for word in ("--input", f"{name}={format_value(value)}")
        ]
        say(f"Try: {shlex.join(['autotune', 'best', job.workload, *inputs, '--machine', job.machine])}")


def _workload_name(target: str, store: "Store") -> str:
    from autotune.jobs.names import find_workload
    from autotune.jobs.projects import stored_name

    if store.workload(name := stored_name(target, store)):
        return name
    if target.endswith((".csv", ".parquet", ".json", ".gz")):
        raise InputError(
            f"the file to write follows --output: autotune export --output {shlex.quote(target)}"
        )
    return find_workload(target, store).name


def export_command(
    target: Annotated[
        str | None,
        typer.Argument(metavar="[JOB]", help="A workload's name or spec file. Default: every workload."),
    ] = None,
    inputs: InputOption = None,
    machine: Annotated[str | None, option("--machine", "NAME", "Only this machine. Default: all.")] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="PATH", help="The file, or for traces the folder. Default: print."
        ),
    ] = None,
    format: Annotated[
        str | None, option("--format", "csv|parquet|t4|traces", "Default: by the file's suffix, or csv.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write recorded runs as CSV, Parquet, T4 or power traces."""
    from autotune.formats.exporting import choose_format, export_runs, select_runs
    from autotune.store.store import Store

    format = choose_format(output or Path("runs.csv"), format)
    if output is None and (as_json or format in ("parquet", "traces")):
        raise InputError("say where to write, with --output PATH")
    store = Store()
    workload = _workload_name(target, store) if target else None
    runs = select_runs(store, workload, parse_pairs(inputs, "--input"), machine)
    objectives = {record.name: record.objective for record in store.workloads()}
    if output is None:
        with tempfile.TemporaryDirectory() as folder:
            export_runs(runs, Path(folder, "runs"), format, objectives=objectives)
            sys.stdout.buffer.write(Path(folder, "runs").read_bytes())
        return
    count = export_runs(runs, output, format, objectives=objectives)
    if as_json:
        print_json({"path": str(output), "format": format, "runs": count})
    else:
        say(f"Wrote {format_count(count, 'run')} to {output} ({format}).")


def add_commands(app: typer.Typer) -> None:
    app.command("import")(import_command)
    app.command("export")(export_command)
