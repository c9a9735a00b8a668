"""`agent`, `submit` and `fleet`: a cluster's machines and the tasks placed on them."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autotune.cli.common import (
    AddressOption,
    InputOption,
    JsonOption,
    Target,
    parse_pairs,
    print_json,
    print_table,
    say,
)
from autotune.core.errors import InputError, shorten
from autotune.core.values import format_config, format_count, format_metric, format_seconds

if TYPE_CHECKING:
    from autotune.fleet.task_queue import Task


def _count(what: str) -> Any:
    return typer.Option(metavar="N", min=0, help=f"The {what} to offer. Default: all that are found.")


def agent(
    address: Annotated[str | None, typer.Option(metavar="RAY", help="The head's HOST:PORT.")] = None,
    head: Annotated[bool, typer.Option("--head", help="Start a cluster instead of joining one.")] = False,
    host: Annotated[
        str | None, typer.Option(metavar="IP", help="This node's address. A head's default is loopback.")
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", help="The head's port.")] = 6379,
    machine: Annotated[
        str | None, typer.Option(metavar="NAME", help="A name for this kind of machine.")
    ] = None,
    cpus: Annotated[int | None, _count("cores")] = None,
    gpus: Annotated[int | None, _count("GPUs")] = None,
    neuron_cores: Annotated[int | None, _count("Neuron cores")] = None,
    json_output: JsonOption = False,
) -> None:
    """Make this machine a node of a cluster, until stopped."""
    from autotune.cluster.agent import agent as start

    if head == (address is not None):
        raise InputError("give either --address HOST:PORT to join a cluster, or --head to start one")
    with start(
        address, host=host, port=port, name=machine, cpus=cpus, gpus=gpus, neuron_cores=neuron_cores
    ) as node:
        kind = node.machine
        say(
            f"{'Head of' if head else 'Joined'} {node.address} as {kind.name}: {_hardware(kind.to_json())}.",
            stderr=json_output,
        )
        if head:
            say(
                f"Others join with `autotune agent --address {node.address}` and this one's Ray token.",
                stderr=json_output,
            )
        if json_output:
            print_json({"address": node.address, "machine": kind.to_json()})
        sys.stdout.flush()
        node.wait()


def _hardware(machine: dict[str, Any]) -> str:
    counts = {"core": machine["cores"], "GPU": machine["gpus"], "Neuron core": machine["neuron_cores"]}
    parts = [format_count(count, name) for name, count in counts.items() if count or name == "core"]
    return ", ".join([*parts, f"{machine['memory_gb']:g} GB"])


def submit(
    target: Target,
    inputs: InputOption = None,
    machine: Annotated[str | None, typer.Option(metavar="NAME", help="Only this kind of machine.")] = None,
    address: AddressOption = None,
    cheapest: Annotated[bool, typer.Option("--cheapest", help="Least cost, not earliest finish.")] = False,
    prices: Annotated[Path | None, typer.Option(metavar="FILE", help="A table of dollars an hour.")] = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Only queue it, for `fleet --run`.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show where it would go.")] = False,
    json_output: JsonOption = False,
) -> None:
    """Run a job once, tuned, on the machine that suits it best."""
    from autotune.cli.progress import Notes
    from autotune.cluster.runtime import ray_session
    from autotune.fleet.fleet import Fleet, new_task
    from autotune.formats.prices import read_prices
    from autotune.store.store import Store

    if cheapest and prices is None:
        raise InputError("--cheapest needs --prices FILE, a table with the columns instance and usd_per_hour")
    store, table = Store(), read_prices(prices) if prices else {}
    task = new_task(
        target, parse_pairs(inputs, "--input"), store, only_machine=machine, cheapest=cheapest, prices=table
    )
    with ray_session(address):
        if no_wait or dry_run:
            Fleet(store, Notes().note).place(task, enqueue=not dry_run)
        else:
            Fleet(store, Notes().note).submit(task)
    if json_output:
        print_json(task.to_json())
    else:
        _print_placement(task, dry_run)
    raise typer.Exit(1 if task.state == "failed" else 0)


def _print_placement(task: "Task", dry_run: bool) -> None:
    rows = [
        [
            o["machine"],
            o["node"],
            format_seconds(o["seconds"]) if o["seconds"] else "",
            o["reason"] or "chosen",
        ]
        for o in task.placement
    ]
    print_table(["machine", "node", "expected", ""], rows)
    where = f"on {task.machine} with {format_config(task.config or {})}"
    measured = ", ".join(
        f"{name} {format_metric(name, value)}" for name, value in list(task.metrics.items())[:3]
    )
    endings = {
        "queued": f"It would run {where}."
        if dry_run
        else f"Task {task.id} is queued {where}; `autotune fleet --run` runs it.",
        "done": f"Task {task.id} ran {where}: {measured.removeprefix('seconds ')}.",
    }
    say("\n" + endings.get(task.state, f"Task {task.id} failed: {task.reason}"), style="bold")


def fleet(
    address: AddressOption = None,
    run: Annotated[
        bool, typer.Option("--run", help="First run the tasks that no process is attending to.")
    ] = False,
    json_output: JsonOption = False,
) -> None:
    """Show the machines, their queues and the latest tasks."""
    from autotune.cli.progress import Notes
    from autotune.cluster.runtime import ray_session
    from autotune.fleet.fleet import Fleet, fleet_status
    from autotune.store.store import Store

    with ray_session(address) if address or run else contextlib.nullcontext():
        ran = Fleet(Store(), Notes().note).run_unattended() if run else []
        status = fleet_status()
    if json_output:
        print_json(status)
    else:
        _print_status(status)
    raise typer.Exit(1 if any(task.state == "failed" for task in ran) else 0)


def _print_status(status: dict[str, Any]) -> None:
    rows = [
        [
            m["name"],
            m["node"],
            _hardware(m),
            f"{m['queued']} ({format_seconds(m['queue_seconds'])})" if m["queued"] else "empty",
        ]
        for m in status["machines"]
    ]
    print_table(["machine", "node", "hardware", "queue"], rows)
    rows = []
    for task in status["tasks"]:
        unattended = task["state"] in ("queued", "running") and not task["attended"]
        remark = "waits for `fleet --run`" if unattended else shorten(" ".join(task["reason"].split()), 70)
        rows.append(
            [
                task["id"],
                f"{task['workload']} {format_config(task['inputs'])}",
                task["machine"],
                task["state"],
                remark,
            ]
        )
    if rows:
        say()
        print_table(["task", "job", "machine", "state", ""], rows)


def add_commands(app: typer.Typer) -> None:
    for command in (agent, submit, fleet):
        app.command()(command)
