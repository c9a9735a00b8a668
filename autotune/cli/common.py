"""Options and output that the commands share."""

import json
import re
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from autotune.core.errors import InputError
from autotune.core.ray_address import inherited_address
from autotune.core.secrets import Masker, masked
from autotune.core.values import json_safe

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

Target = Annotated[
    str, typer.Argument(metavar="JOB", help="A workload's name, a spec file or a Python file.")
]
InputOption = Annotated[
    list[str] | None, typer.Option("--input", "-i", metavar="NAME=VALUE", help="An input of the job.")
]
MachineOption = Annotated[
    str | None, typer.Option("--machine", metavar="NAME", help="The kind of machine. Default: this one.")
]
SetOption = Annotated[list[str] | None, typer.Option("--set", metavar="KNOB=VALUE", help="A knob's value.")]


def _or_inherited(context: typer.Context, address: str | None) -> str | None:
    # Options that were given are read before those that were not, so a `--runner` is known here.
    if address is not None or context.params.get("runner") == "local":
        return address
    return inherited_address()


AddressOption = Annotated[
    str | None,
    typer.Option(
        "--address",
        metavar="RAY",
        help="Join this Ray cluster instead of starting one. Default: RAY_ADDRESS.",
        callback=_or_inherited,
    ),
]
RunnerOption = Annotated[
    str,
    typer.Option(
        "--runner",
        metavar="auto|local|ray|tune",
        show_default=False,
        help="What runs the trials. Default: local for your own CPU job on this machine, else ray.",
    ),
]
MinimizeOption = Annotated[
    list[str] | None,
    typer.Option("--minimize", metavar="METRIC", help="Seek its least. Several give a frontier."),
]
MaximizeOption = Annotated[
    list[str] | None, typer.Option("--maximize", metavar="METRIC", help="Seek its most.")
]
LimitOption = Annotated[
    list[str] | None,
    typer.Option("--limit", metavar="EXPR", help="A limit on the metrics, like 'seconds <= 2'."),
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print one JSON value, and all else to standard error.")
]

INTERRUPTED = 130
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WIDTH_WITHOUT_TERMINAL = 160
_OUTPUT_LINES = 20


def option(flag: str, metavar: str, description: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=description)


def parse_pairs(pairs: Iterable[str] | None, flag: str) -> dict[str, str]:
    """`NAME=VALUE` options. Values stay text: the spec or space that they belong to knows their type."""
    parsed = parse_repeated(pairs, flag)
    if twice := [name for name, values in parsed.items() if len(values) > 1]:
        raise InputError(f"{flag} gives {twice[0]!r} twice; keep one")
    return {name: value for name, [value] in parsed.items()}


def parse_repeated(pairs: Iterable[str] | None, flag: str) -> dict[str, list[str]]:
    """The distinct values that each name is given."""
    parsed: dict[str, list[str]] = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals or not name.strip():
            raise InputError(f"{flag} {pair!r}: write it as {flag} NAME=VALUE")
        if value not in parsed.setdefault(name.strip(), []):
            parsed[name.strip()].append(value)
    return parsed


def printable(text: object, masker: Masker | None = None) -> str:
    """Text that holds no secret, and cannot drive the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], (masker or Masker()).text(str(text)))


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = _WIDTH_WITHOUT_TERMINAL
    return made


def say(text: object = "", *, style: str | None = None, stderr: bool = False) -> None:
    """Prints one line, unwrapped so that it can be copied."""
    console(stderr=stderr).print(printable(text), style=style, soft_wrap=True)


def print_output_end(subject: str, output: str) -> None:
    """Prints the last lines of what a failed program printed, on standard error."""
    say(f"{subject} ends:", stderr=True)
    say(textwrap.indent("\n".join(output.splitlines()[-_OUTPUT_LINES:]), "    "), stderr=True)


def make_table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> "Table":
    from rich.table import Table
    from rich.text import Text

    masker = Masker()
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(Text(printable(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell, masker)) for cell in row))
    return table


def print_table(headings: Iterable[str], rows: Iterable[Iterable[object]], *, stderr: bool = False) -> None:
    from rich.text import Text

    output = console(stderr=stderr)
    for line in output.render_lines(make_table(headings, rows), pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        output.print(text, soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(masked(json_safe(value)), indent=2, default=str))
