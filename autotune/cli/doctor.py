"""`doctor`."""

from itertools import groupby

import typer

from autotune.cli.common import AddressOption, JsonOption, print_json, say

_STYLES = {"warning": "yellow", "problem": "red", "skipped": "dim"}


def doctor(address: AddressOption = None, json_output: JsonOption = False) -> None:
    """Check that this machine, or a cluster, can give trustworthy times. Exits 1 on a problem."""
    from autotune.api.doctor import examine

    report = examine(address)
    if json_output:
        print_json(report)
        raise typer.Exit(0 if report["ok"] else 1)
    for node, checks in groupby(report["checks"], lambda check: check["node"]):
        say(f"{node} ({report['machines'][node]['name']})" if node else "Shared", style="bold")
        for check in checks:
            say(
                f"  {check['status']:<8} {check['name']:<10} {check['found']}",
                style=_STYLES.get(check["status"]),
            )
            if check["advice"]:
                say(f"  {'':<19} {check['advice']}", style="dim")
    if not report["ok"]:
        say("\nMend the problems above before you trust a sweep.", style="bold")
    elif any(check["status"] == "warning" for check in report["checks"]):
        say("\nSweeps will work, but their times may be noisy. See the warnings above.", style="bold")
    else:
        say("\nTimes measured here can be trusted.", style="bold")
    raise typer.Exit(0 if report["ok"] else 1)


def add_commands(app: typer.Typer) -> None:
    app.command()(doctor)
