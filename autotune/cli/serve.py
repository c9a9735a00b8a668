"""`serve` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

from autotune.cli import approvals
from autotune.cli.common import (
    AddressOption,
    InputOption,
    JsonOption,
    MachineOption,
    Target,
    parse_pairs,
    print_json,
    say,
)
from autotune.core.errors import InputError
from autotune.core.values import parse_duration


def serve(
    host: Annotated[
        str, typer.Option(metavar="IP", help="Where to listen. Beyond loopback, it needs --tokens and TLS.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8765,
    address: AddressOption = None,
    tokens: Annotated[
        Path | None, typer.Option(metavar="FILE", help='A TOML file of NAME = "TOKEN" lines.')
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A further name that clients reach it by.")
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Serve HTTPS with this certificate.")
    ] = None,
    tls_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The certificate's private key.")
    ] = None,
    no_tls: Annotated[
        bool, typer.Option("--no-tls", help="Serve plain HTTP beyond loopback, on a network that you trust.")
    ] = False,
    replicas: Annotated[int, typer.Option(min=1, max=64, metavar="N", help="Replicas of the predictor.")] = 1,
    auto_from: Annotated[
        float, typer.Option(metavar="P", help="The confidence from which a move runs unasked.")
    ] = 0.85,
    confirm_from: Annotated[
        float | None,
        typer.Option(metavar="P", help="The confidence below which a move is escalated.  [default: 0.5]"),
    ] = None,
    expiry: Annotated[str, typer.Option(metavar="TIME", help="How long an approval waits.")] = "1h",
    as_json: JsonOption = False,
) -> None:
    """Serve the HTTP API and the web console."""
    from autotune.bundled.serve_apps.launch import Listener, serving
    from autotune.bundled.serve_apps.settings import Settings
    from autotune.facility.policy import ApprovalPolicy

    if confirm_from is None:
        confirm_from = min(auto_from, ApprovalPolicy.confirm)
    policy = ApprovalPolicy(auto_from, confirm_from, parse_duration(expiry))
    settings = Settings(tokens=tokens, allow_hosts=tuple(allow_host or ()), policy=policy, replicas=replicas)
    with serving(settings, Listener(host, port, tls_cert, tls_key, no_tls), address) as server:
        say(f"Console: {server.url}/ui/", stderr=as_json)
        say(f"API:     {server.url}/v1 (described at /openapi.json)", stderr=as_json)
        say("Press Ctrl-C to stop.", stderr=as_json)
        if as_json:
            print_json({"url": server.url})
            typer.echo(nl=False)  # Flushes: a script waits for this.
        server.wait()


def report(
    target: Target,
    inputs: InputOption = None,
    machine: MachineOption = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: a name made from the job's."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a job's results and plots as one HTML file."""
    from autotune.jobs.jobs import open_job
    from autotune.reports.report import default_path, write_report

    job = open_job(target, parse_pairs(inputs, "--input"), machine)
    path = (output or default_path(job.job)).absolute()
    if path.is_dir():
        raise InputError(f"{path} is a folder; give --output a file name")
    count = write_report(job, path)
    if as_json:
        print_json({"path": str(path), **job.job.to_json(), "runs": count})
    else:
        say(f"Wrote {path}: {count:,} configurations of {job.job}.")


def add_commands(app: typer.Typer) -> None:
    app.command()(serve)
    approvals.add_commands(app)
    app.command()(report)
