"""`compare`: times commands against each other, or the working tree against a git revision."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli.common import (
    INTERRUPTED,
    InputOption,
    JsonOption,
    SetOption,
    option,
    parse_pairs,
    print_json,
    print_output_end,
    print_table,
    printable,
    say,
)
from autotune.core.errors import InputError, unknown_name
from autotune.core.values import parse_duration

if TYPE_CHECKING:
    from autotune.session.comparing import Compared

_FORMATS = ("text", "md")


def compare(
    targets: Annotated[
        list[str] | None,
        typer.Argument(metavar="COMMAND...", help="Shell commands, each in quotes; or spec files."),
    ] = None,
    base: Annotated[
        str | None, option("--base", "REVISION", "Compare the working tree with this git revision.")
    ] = None,
    build: Annotated[str | None, option("--build", "COMMAND", "Run once for each side, untimed.")] = None,
    fail_if_slower: Annotated[
        str | None,
        option("--fail-if-slower", "5%", "Exit 1 for a slowdown beyond this, and 3 if it cannot tell."),
    ] = None,
    prepare: Annotated[str | None, option("--prepare", "COMMAND", "Run untimed before each repeat.")] = None,
    stdin: Annotated[str | None, option("--stdin", "FILE", "Feed this to each repeat.")] = None,
    ok_exit: Annotated[str | None, option("--ok-exit", "0,1", "The exit codes that mean success.")] = None,
    metrics: Annotated[list[str] | None, option("--metric", "NAME=REGEX", "A number in the output.")] = None,
    minimize: Annotated[str | None, option("--minimize", "METRIC", "Less of it is better.")] = None,
    maximize: Annotated[str | None, option("--maximize", "METRIC", "More of it is better.")] = None,
    verify: Annotated[str | None, option("--verify", "REGEX", "Output that must match the base's.")] = None,
    no_verify: Annotated[
        bool, option("--no-verify", "", "Do not hold runs to the base's behaviour.")
    ] = False,
    timeout: Annotated[str | None, option("--timeout", "30s", "The longest that one run may take.")] = None,
    cpus: Annotated[int | None, option("--cpus", "N", "The cores that each side gets. Default: all.")] = None,
    time: Annotated[str | None, option("--time", "5m", "Stop after this long.")] = None,
    config: SetOption = None,
    inputs: InputOption = None,
    form: Annotated[str, option("--format", "text|md", "Markdown is ready for a pull request.")] = "text",
    json_output: JsonOption = False,
) -> None:
    """Time commands against the first, or a change against a git revision.

    \b
      autotune compare 'old-tool data' 'new-tool data'
      autotune compare --base main --build make './bench' --fail-if-slower 5%
      autotune compare --base main job.toml
    """
    from autotune.api.comparing import CompareRequest, run_comparison
    from autotune.cli.progress import Stages, input_is_waiting

    if form not in _FORMATS:
        raise unknown_name("format", form, _FORMATS)
    if json_output and form != "text":
        raise InputError("give --json or --format, not both")
    if verify and no_verify:
        raise InputError("give --verify or --no-verify, not both")
    if minimize and maximize:
        raise InputError("give --minimize or --maximize, not both")
    if not stdin and input_is_waiting():
        raise InputError(
            "the commands would not get this input. Give it with --stdin FILE; or add < /dev/null"
        )
    patterns = parse_pairs(metrics, "--metric")
    spec_keys = {
        "build": build,
        "prepare": prepare,
        "stdin": stdin,
        "ok_exit": ok_exit,
        "timeout": timeout,
        "resources": None if cpus is None else {"cpus": cpus},
        "metrics": {name: {"regex": regex} for name, regex in patterns.items()} or None,
        "verify": False if no_verify else {"regex": verify} if verify else None,
    }
    request = CompareRequest(
        targets or (),
        base,
        {key: value for key, value in spec_keys.items() if value is not None},
        parse_pairs(config, "--set"),
        parse_pairs(inputs, "--input"),
        minimize,
        maximize,
        seconds=None if time is None else parse_duration(time),
        tolerance=None if fail_if_slower is None else _share(fail_if_slower),
    )
    compared = run_comparison(request, Stages())
    _print_failures(compared)
    if json_output:
        print_json(compared.to_json())
    elif form == "md":
        from autotune.measure.machine import this_machine
        from autotune.reports.comparison_words import as_markdown

        print(printable(as_markdown(compared, this_machine())))
    else:
        _print(compared)
    raise typer.Exit(INTERRUPTED if compared.interrupted else compared.exit_status)


def _share(text: str) -> float:
    """A bare 0.05 or 1.05 could mean several things, so the sign is needed."""
    found = re.fullmatch(r"\s*\+?(\d+[.,]?\d*|\.\d+)\s*%\s*", text)
    share = float(found[1].replace(",", ".")) / 100 if found else 0.0
    if not share:
        raise InputError(f"--fail-if-slower takes a percentage above 0, like 5%, not {text!r}")
    return share


def _print_failures(compared: "Compared") -> None:
    for rival in compared.rivals:
        if rival.output:
            print_output_end(f"The output of {rival.name}", rival.output)


def _print(compared: "Compared") -> None:
    from autotune.reports.comparison_words import conclusion, gate_words, headings, rows

    say()
    print_table(headings(compared), rows(compared))
    for rival in compared.rivals:
        say(f"\n{rival.name} {conclusion(compared, rival)}", style="bold")
        if rival.verification:
            say(rival.verification, style="yellow" if rival.outputs_differ else None)
    for warning in compared.warnings:
        say(f"warning: {warning}", style="yellow")
    if gate_words(compared):
        say(gate_words(compared), style="bold red" if compared.exit_status else "bold green")


def add_commands(app: typer.Typer) -> None:
    app.command()(compare)
