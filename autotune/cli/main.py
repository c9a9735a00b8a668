"""The `autotune` command: finds the subcommands, and turns errors into a message and an exit status."""

import io
import logging
import os
import signal
import sys
from collections import Counter
from importlib import import_module
from typing import Any

import typer

from autotune import __version__
from autotune.cli.common import INTERRUPTED, print_json, printable, say
from autotune.cli.help import GroupedCommands, SectionedCommand
from autotune.core.errors import AutotuneError, InputError
from autotune.core.installation import naming_missing_packages

# Each module has `add_commands(app)`, and imports what is slow only inside its commands.
_COMMAND_MODULES = (
    "sweep",
    "compare",
    "lookup",
    "history",
    "shipping",
    "upkeep",
    "doctor",
    "advise",
    "replay",
    "exchange",
    "serve",
    "fleet",
    "platform",
    "ask",
)


class _Command(SectionedCommand):
    """Typer keeps the last of an option that is given twice, and says nothing."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for option in (option for option, count in given.items() if count > 1):
            if option.name in ("minimize", "maximize") and not option.multiple:
                raise InputError(f"{option.opts[0]} is given twice; this command takes one objective")
            if not option.multiple and not getattr(option, "is_flag", False):
                logging.getLogger(__name__).warning("%s is given twice; the last one counts", option.opts[0])
        return super().parse_args(ctx, args)


def make_app() -> typer.Typer:
    app = typer.Typer(
        help="Find a job's best settings in the fewest real runs.",
        cls=GroupedCommands,
        epilog="`autotune sweep` alone tunes a small built-in job. `autotune COMMAND --help` says more.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )

    @app.callback(invoke_without_command=True)
    def options(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
        if version:
            print(f"autotune {__version__}")
            raise typer.Exit

    for name in _COMMAND_MODULES:
        import_module(f"autotune.cli.{name}").add_commands(app)
    for command in app.registered_commands:
        command.cls = _Command
    return app


class _WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"warning: {printable(record.getMessage())}", file=sys.stderr)


def _fail(message: str, status: int) -> None:
    say(f"error: {message}", style="red", stderr=True)
    own_arguments = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if "--json" in own_arguments:
        print_json({"error": message})
    sys.exit(status)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the locale cannot encode is no reason to lose a result.
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("autotune")
    logger.addHandler(_WarningHandler(logging.WARNING))
    logger.propagate = False
    # A shell starts background jobs with SIGINT ignored, and schedulers send SIGTERM.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        with naming_missing_packages("this command"):
            make_app()(prog_name="autotune")
    except AutotuneError as error:
        _fail(str(error), error.exit_status)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
