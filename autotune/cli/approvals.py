"""`approve`, `reject` and `audit`. They work on the home folder, whether or not a server runs."""

from typing import Annotated

import typer

from autotune.cli.common import JsonOption, print_json, print_table, say
from autotune.core.errors import InputError
from autotune.core.values import format_config

ApprovalId = Annotated[
    str | None, typer.Argument(metavar="[ID]", help="An approval's id. Without it, lists those that wait.")
]
ByOption = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. Default: your user name.")]
NoteOption = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the audit log.")]


def approve(
    approval: ApprovalId = None,
    whole: Annotated[bool, typer.Option("--whole-session", help="Approve its later moves too.")] = False,
    by: ByOption = None,
    note: NoteOption = "",
    as_json: JsonOption = False,
) -> None:
    """List the moves that wait for approval, or let one run."""
    _decide(approval, True, whole, by, note, as_json)


def reject(
    approval: ApprovalId = None,
    whole: Annotated[bool, typer.Option("--whole-session", help="Cancel its session too.")] = False,
    by: ByOption = None,
    note: NoteOption = "",
    as_json: JsonOption = False,
) -> None:
    """Skip a move that waits for approval."""
    _decide(approval, False, whole, by, note, as_json)


def _decide(
    approval_id: str | None, allow: bool, whole: bool, by: str | None, note: str, as_json: bool
) -> None:
    from autotune.facility.audit import Actor
    from autotune.facility.facility import Facility

    if approval_id is None:
        if whole or by or note:
            raise InputError("give the id of the approval; `autotune approve` alone lists them")
        return _list_pending(as_json)
    approval = Facility().decide(approval_id, allow, Actor.at_terminal(by), whole_session=whole, note=note)
    if as_json:
        return print_json(approval.to_json())
    say(f"{approval.decided_by} {approval.state} {format_config(approval.config)} for {approval.job}.")
    if whole:
        say(f"Session {approval.session} {'will not ask again' if allow else 'is cancelled'}.")


def _list_pending(as_json: bool) -> None:
    from autotune.facility.facility import Facility
    from autotune.reports.labels import clock

    pending = Facility().approvals("pending")
    if as_json:
        return print_json([approval.to_json() for approval in pending])
    if not pending:
        return say("No move is waiting for approval.")
    print_table(
        ["id", "job", "move", "level", "why", "expires (UTC)"],
        ([a.id, a.job, format_config(a.config), a.level, a.reason, clock(a.expires)] for a in pending),
    )
    say("\nDecide with `autotune approve ID` or `autotune reject ID`.")


def audit(
    session: Annotated[str | None, typer.Option(metavar="ID", help="Only this session's entries.")] = None,
    limit: Annotated[
        int, typer.Option(min=1, max=10**9, metavar="N", help="How many of the latest entries.")
    ] = 200,
    as_json: JsonOption = False,
) -> None:
    """Show who asked for, decided and ran what on the server."""
    from autotune.facility.facility import Facility
    from autotune.facility.wording import describe
    from autotune.reports.labels import clock

    entries = Facility().audit(limit, session)
    if as_json:
        return print_json(entries)
    if not entries:
        return say("The audit log is empty. Sessions that `autotune serve` runs are recorded in it.")
    print_table(
        ["time (UTC)", "by", "via", "event", "session", "details"],
        (
            [clock(e["time"]), e["by"], e["via"], e["event"], e.get("session", ""), describe(e)]
            for e in entries
        ),
    )
    if len(entries) == limit and entries[0]["number"] > 1:
        say(f"\nThese are the latest {limit:,}; --limit shows more.")


def add_commands(app: typer.Typer) -> None:
    for command in (approve, reject, audit):
        app.command()(command)
