"""How `--help` is laid out."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

# By what the user is doing, the everyday ones first.
_GROUPS = {
    "Tune a job": "sweep compare best history doctor",
    "Ship the result": "table check report",
    "Start from what is recorded": "predict decide ask plan tune",
    "Run the trials yourself": "suggest tell",
    "Keep records": "runs tasks info import export setup learn replay",
    "Use a cluster": "agent submit fleet platform",
    "Share with a team": "serve approve reject audit",
}


class GroupedCommands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in _GROUPS.items():
            rows = [(f"{n:<8}", self.commands[n].get_short_help_str(formatter.width)) for n in names.split()]
            with formatter.section(title):
                formatter.write_dl(rows)


class SectionedCommand(TyperCommand):
    """Typer heeds `rich_help_panel` only with Rich, and adds braces and a type to each argument."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *(param.metavar or "" for param in self.params if _is_argument(param))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for param in self.get_params(ctx):
            if not _is_argument(param):
                if record := param.get_help_record(ctx):
                    sections.setdefault(getattr(param, "rich_help_panel", None) or "Options", []).append(
                        record
                    )
            elif text := getattr(param, "help", None):
                sections["Arguments"].append((param.metavar or "", text))
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def _is_argument(param: Any) -> bool:
    return bool(param.param_type_name == "argument")
