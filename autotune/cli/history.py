"""`history`: lists, shows, compares and deletes the stored sweeps."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli.common import JsonOption, print_json, print_table, say
from autotune.core.errors import InputError
from autotune.core.values import describe_config, format_count, format_metric
from autotune.reports.labels import jobs_name

if TYPE_CHECKING:
    from autotune.session.result import Result
    from autotune.store.store import Store
    from autotune.store.sweep_record import Sweep

_SWEEPS_SHOWN = 40


def history(
    target: Annotated[str | None, typer.Argument(metavar="[JOB]", help="Default: every workload.")] = None,
    ids: Annotated[
        list[str] | None,
        typer.Option("--id", metavar="ID", help="Show this sweep as it ended. Give two to compare them."),
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Forget that sweep and its runs.")] = False,
    json_output: JsonOption = False,
) -> None:
    """List the sweeps, newest first; or show, compare or delete them."""
    from autotune.api.history import list_sweeps
    from autotune.store.store import Store
    from autotune.store.sweeps import Sweeps

    store = Store()
    if not ids:
        if delete:
            raise InputError("--delete forgets one sweep; name it with --id ID")
        _list(list_sweeps(target, store), store, json_output)
        return
    if len(ids) > (1 if delete else 2):
        raise InputError("--delete takes one --id" if delete else "give one --id to show, or two to compare")
    sweeps = list(map(Sweeps(store).get, ids))
    own = {sweep.id for sweep in list_sweeps(target, store)} if target else set(ids)
    for sweep in sweeps:
        if sweep.id not in own:
            raise InputError(f"the sweep {sweep.id} is one of {sweep.workload}, not of {target}")
    if delete:
        _delete(sweeps[0], store, json_output)
    elif len(sweeps) == 1:
        _show(sweeps[0], store, json_output)
    else:
        _compare(sweeps[0], sweeps[1], store, json_output)


def _date(sweep: "Sweep") -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(sweep.started))


def _gain(sweep: "Sweep") -> str:
    verdict = sweep.verdict
    if verdict is None or verdict.frontier or verdict.kind != "better" or verdict.speedup is None:
        return ""
    return f"{verdict.speedup.estimate:.2f}x"


def _list(sweeps: list["Sweep"], store: "Store", json_output: bool) -> None:
    from autotune.api.history import listing_entry

    if json_output:
        print_json([listing_entry(sweep, store) for sweep in sweeps])
        return
    if not sweeps:
        say("No sweeps are stored. `autotune sweep` makes one.")
        return
    rows = []
    for sweep in sweeps[:_SWEEPS_SHOWN]:
        entry = listing_entry(sweep, store)
        verdict = entry["verdict"] if entry["state"] == "finished" else entry["state"]
        rows.append([sweep.id, _date(sweep), jobs_name(sweep.jobs), sweep.objective, verdict, _gain(sweep)])
    print_table(["id", "date", "job", "objective", "verdict", "gain"], rows)
    if len(sweeps) > _SWEEPS_SHOWN:
        say(f"The last {_SWEEPS_SHOWN} of {len(sweeps):,}; --json lists them all.", style="dim")


def _delete(sweep: "Sweep", store: "Store", json_output: bool) -> None:
    from autotune.store.sweeps import Sweeps

    removed = Sweeps(store).delete(sweep)
    if json_output:
        print_json({"id": sweep.id, "removed": removed})
    else:
        runs = format_count(removed, "run")
        say(f"Forgot the sweep {sweep.id} of {jobs_name(sweep.jobs)}, and its {runs}.")


def _show(sweep: "Sweep", store: "Store", json_output: bool) -> None:
    from autotune.api.history import result_of
    from autotune.cli.summary import print_result

    result = result_of(sweep, store)
    if json_output:
        print_json(result.to_json())
        return
    say(f"{sweep.id}, {_date(sweep)}: {jobs_name(sweep.jobs)}: {sweep.objective}", style="bold")
    print_result(result)


def _compare(first: "Sweep", second: "Sweep", store: "Store", json_output: bool) -> None:
    from autotune.api.history import changes_between, comparison_json, result_of

    if json_output:
        print_json(comparison_json(first, second, store))
        return
    one, other = (_facts(result_of(sweep, store)) for sweep in (first, second))
    rows = ([name, one.get(name, ""), other.get(name, "")] for name in one | other)
    print_table(["", first.id, second.id], [row for row in rows if row[1] or row[2]])
    changes = changes_between(first, second)
    say("\nChanged between them:" if changes else "\nNo change between them is known.")
    for change in changes:
        say(f"  {change}")


def _facts(result: "Result") -> dict[str, str]:
    """The rows of a sweep's column, by name."""
    sweep = result.sweep
    verdict = result.answer
    facts = {
        "date": _date(sweep),
        "job": jobs_name(sweep.jobs),
        "objective": str(sweep.objective),
        "verdict": verdict.kind,
        "gain": _gain(sweep),
        "measured": str(len(result.runs)),
        "points": str(len(verdict.frontier) or ""),
    }
    if verdict.scope == "table":
        for row in verdict.rows:
            facts[f"best on {describe_config(row.inputs, None)}"] = describe_config(
                row.config, verdict.default
            )
    elif result.best:
        facts["best"] = describe_config(result.best.config, verdict.default)
    for name, point in (("best", verdict.best), ("default", verdict.baseline)):
        for metric in sweep.objective.metrics:
            if point and metric in point.run.metrics:
                facts[f"{metric}, {name}"] = format_metric(metric, point.run.metrics[metric])
    return facts


def add_commands(app: typer.Typer) -> None:
    app.command()(history)
