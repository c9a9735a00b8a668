"""`best`, `runs`, `tasks` and `info`: the commands that only read."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
    printable,
    say,
)
from autotune.core.errors import InputError, shorten, unknown_name
from autotune.core.run import USAGE_METRICS
from autotune.core.secrets import masked
from autotune.core.values import Config, format_config, format_metric

if TYPE_CHECKING:
    from autotune.jobs.jobs import OpenJob
    from autotune.stats.objective import Objective
    from autotune.stats.verdict import Verdict

_RUNS_SHOWN = 40
_FORMATS = ("md", "env", "toml")


def best(
    target: Target,
    inputs: InputOption = None,
    machine: MachineOption = None,
    minimize: MinimizeOption = None,
    maximize: MaximizeOption = None,
    limits: LimitOption = None,
    pareto: Annotated[
        bool, typer.Option("--pareto", help="Also show the trade-off with a second metric.")
    ] = False,
    against: Annotated[
        str | None,
        typer.Option(metavar="METRIC", help="That second metric. Default: the one that is limited."),
    ] = None,
    across_machines: Annotated[
        bool, typer.Option("--across-machines", help="Rank the machines by their best.")
    ] = False,
    prices: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rank them by work per dollar, with this price table.")
    ] = None,
    fallback: Annotated[
        bool, typer.Option("--fallback", help="For inputs that never ran, ask the dispatch table.")
    ] = False,
    form: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="md|env|toml",
            help="Markdown for a pull request; or the setting alone, for a deployment.",
        ),
    ] = None,
    json_output: JsonOption = False,
) -> None:
    """Show the answer of the job's latest sweep. Runs nothing."""
    from autotune.api.best import table_pick
    from autotune.jobs.answers import answer, as_last_swept
    from autotune.jobs.jobs import open_job

    job = open_job(target, parse_pairs(inputs, "--input"), machine)
    job = as_last_swept(job, minimize, maximize, limits or ())
    if form is not None:
        if json_output or across_machines or prices or pareto or against:
            raise InputError("--format gives the answer alone; leave out --json, --pareto and the like")
        _hand_over(job, form, table_pick(job) if fallback else None)
    elif across_machines or prices:
        if pareto or against or machine:
            raise InputError(
                "--across-machines and --prices compare machines; leave out --pareto and --machine"
            )
        _rank_machines(job, job.objective, prices, json_output)
    elif fallback and (config := table_pick(job)):
        _show_table_pick(job, config, json_output)
    elif job.objective.several:
        if against:
            job.objective.require_one("--against")
        _show_frontier(job, answer(job), json_output)
    else:
        _show_best(job, answer(job), json_output, with_trade_off=pareto or bool(against), against=against)


def _hand_over(job: "OpenJob", form: str, table_pick: Config | None) -> None:
    """Only the document goes to standard output, so that it can be saved."""
    from autotune.jobs.answers import answer
    from autotune.reports import handover
    from autotune.reports.verdict_words import conclusion

    if form not in _FORMATS:
        raise unknown_name("format", form, _FORMATS)
    if form == "md":
        print(printable(handover.as_markdown(job, answer(job))))
        return
    config = table_pick
    cautions = [f"{job.job} was never measured, so this is the dispatch table's pick."]
    if config is None:
        verdict = answer(job)
        config = verdict.points[0].run.config
        cautions = [] if verdict.confirmed else [conclusion(verdict)]
        if len(verdict.points) > 1:
            cautions.append(
                f"This is the frontier's best in {verdict.objective.metric}; --limit picks another."
            )
        cautions += verdict.warnings
    for caution in cautions:
        say(f"warning: {caution}", style="yellow", stderr=True)
    print(masked(handover.as_env(job, config) if form == "env" else handover.as_toml(config)))


def _answer_json(job: "OpenJob", verdict: "Verdict") -> dict[str, Any]:
    run = verdict.points[0].run
    return {
        "config": run.config,
        "metrics": run.metrics,
        "command": job.launch_line(run.config),
        "verdict": verdict.kind,
        "confirmed": verdict.confirmed,
        "verified": verdict.verified,
        "warnings": verdict.warnings,
        "effects": [effect.to_json() for effect in verdict.effects],
        "frontier": [],
        "objective": job.objective.to_json(),
        "job": job.job.to_json(),
    }


def _say_how_sure(job: "OpenJob", verdict: "Verdict") -> None:
    from autotune.cli.summary import print_cautions, print_effects
    from autotune.reports.verdict_words import conclusion, remarks

    if not verdict.provisional:
        say(conclusion(verdict, naming_it=False))
    elif job.workload:
        say("Not confirmed: this is the best of the stored runs. A sweep for this objective re-times it.")
    for remark in remarks(verdict) if job.workload else ():
        say(remark)
    print_effects(verdict)
    print_cautions(verdict)


def _show_best(
    job: "OpenJob", verdict: "Verdict", json_output: bool, *, with_trade_off: bool, against: str | None
) -> None:
    from autotune.cli.summary import print_runs, shown_metrics
    from autotune.jobs.trade_off import trade_off
    from autotune.stats.points import Point

    objective = job.objective
    shown = [verdict.points[0].run]
    metrics = shown_metrics(shown, objective)
    points = {}
    if with_trade_off:
        other, shown = trade_off(job, against)
        metrics = list(dict.fromkeys([*metrics, other.metric]))
        points = {"pareto": [{"config": run.config, "metrics": run.metrics} for run in shown]}
        # A leader that another matches on the objective, and beats on the second metric, is not on it.
        if verdict.provisional and all(run.config != verdict.points[0].run.config for run in shown):
            leader = next(filter(objective.accepts, shown), verdict.points[0].run)
            verdict = replace(verdict, points=[Point(leader)])
    if json_output:
        print_json(_answer_json(job, verdict) | points)
        return

    config = verdict.points[0].run.config
    say(f"{job.job}: {objective}", style="bold")
    notes = [""]
    if len(shown) > 1:
        notes = [
            "best" if run.config == config else "breaks a limit" * (not objective.accepts(run))
            for run in shown
        ]
    print_runs(shown, metrics, notes)
    _say_how_sure(job, verdict)
    if command := job.launch_line(config):
        say(f"\n  {command}", style="cyan")


def _show_frontier(job: "OpenJob", verdict: "Verdict", json_output: bool) -> None:
    from autotune.cli.summary import print_commands, print_frontier

    commands = [job.launch_line(point.run.config) for point in verdict.points]
    if json_output:
        points = [point.to_json(command) for point, command in zip(verdict.points, commands, strict=True)]
        print_json(_answer_json(job, verdict) | {"frontier": points, "pareto": points})
        return
    say(f"{job.job}: {job.objective}", style="bold")
    print_frontier(verdict)
    _say_how_sure(job, verdict)
    print_commands(commands)


def _show_table_pick(job: "OpenJob", config: Config, json_output: bool) -> None:
    command = job.launch_line(config)
    if json_output:
        unmeasured = {"metrics": {}, "confirmed": False, "fallback": True}
        print_json({"config": config, "command": command, **unmeasured, "job": job.job.to_json()})
        return
    say(f"{job.job} was never measured. The dispatch table picks {format_config(config)}.")
    if command:
        say(f"\n  {command}", style="cyan")


def _rank_machines(job: "OpenJob", objective: "Objective", prices: Path | None, json_output: bool) -> None:
    from autotune.formats.prices import read_prices
    from autotune.jobs.cost import rank_machines

    ranking = rank_machines(job, objective, read_prices(prices) if prices else None)
    if json_output:
        machines = [entry.to_json() for entry in ranking]
        print_json({**machines[0], "machines": machines})
        return
    metric = objective.metric
    headings = ["machine", metric, "configuration"]
    rows = [
        [e.run.job.machine, format_metric(metric, e.run.metrics[metric]), format_config(e.run.config)]
        for e in ranking
    ]
    if prices:
        headings[2:2] = ["$ an hour", f"{metric} per $ an hour" if objective.maximize else "runs per $"]
        for row, entry in zip(rows, ranking, strict=True):
            row[2:2] = [
                "no price" if value is None else format_metric("", value)
                for value in (entry.price, entry.per_dollar)
            ]
    print_table(headings, rows)


def runs(
    target: Annotated[str | None, typer.Argument(metavar="[JOB]", help="Default: every workload.")] = None,
    inputs: InputOption = None,
    machine: MachineOption = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every run, the confirmation's repeats too.")
    ] = False,
    json_output: JsonOption = False,
) -> None:
    """List recorded runs, oldest first."""
    from autotune.jobs.listing import list_runs

    found = list_runs(target, parse_pairs(inputs, "--input"), machine, repeats=everything)
    if json_output:
        print_json([run.to_json() for run in found])
        return
    if not found:
        say("No runs are recorded" + (f" for {target}." if target else ". `autotune sweep` makes some."))
        return
    shown = found if everything else found[-_RUNS_SHOWN:]
    rows = []
    for run in shown:
        names = [name for name in run.metrics if name not in USAGE_METRICS] or list(run.metrics)
        values = [f"{name} {format_metric(name, run.metrics[name])}" for name in names[:3]]
        result = (
            ", ".join(values).removeprefix("seconds ")
            if run.ok
            else shorten(f"{run.status}: {run.reason}".rstrip(": "), 60)
        )
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.timestamp))
        rows.append([when, run.job, format_config(run.config), result])
    print_table(["when", "job", "configuration", "result"], rows)
    if len(shown) < len(found):
        say(f"The last {len(shown)} of {len(found):,}; --all shows them all.", style="dim")


def tasks(json_output: JsonOption = False) -> None:
    """List the known workloads."""
    from autotune.jobs.listing import list_workloads

    found = list_workloads()
    if json_output:
        print_json(found)
        return
    rows = [
        [
            w["name"],
            w["kind"],
            w["runs"] or "",
            shorten(", ".join(w["knobs"]), 44),
            shorten(w["description"], 70),
        ]
        for w in found
    ]
    print_table(["workload", "kind", "runs", "knobs", "description"], rows)


def info(json_output: JsonOption = False) -> None:
    """Describe this machine and the store."""
    from autotune import __version__
    from autotune.jobs.listing import describe_store
    from autotune.measure.machine import this_machine

    machine, store = this_machine(), describe_store()
    if json_output:
        print_json({"version": __version__, "machine": machine.to_json(), "store": store})
        return
    rows = {
        "machine": machine.name,
        "CPU": f"{machine.cores} cores of {machine.cpu_model}, {machine.memory_gb:g} GB",
        "GPUs": f"{machine.gpus} x {machine.gpu_model}, {machine.gpu_memory_gb:g} GB each"
        if machine.gpus
        else "none",
        "Neuron cores": machine.neuron_cores or "none",
        "instance type": machine.instance_type or "none",
        "home": store["home"],
        "stored": f"{store['runs']:,} runs of {store['jobs']:,} jobs in {store['workloads']:,} workloads",
    }
    print_table(["autotune", __version__], rows.items())


def add_commands(app: typer.Typer) -> None:
    for command in (best, runs, tasks, info):
        app.command()(command)
