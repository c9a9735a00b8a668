"""A dispatch table: which configuration to use for any input, on one or several machines."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from autotune.core.errors import AutotuneError, InputError, naming
from autotune.core.values import Config, Inputs, format_config, is_number, key_of, plain
from autotune.files.output import FileKind, write_output
from autotune.tables.rule import DispatchRule

Kind = Literal["integer", "number", "flag", "text"]
MOST_CONFIGS = 12
SUFFIXES = (".json", ".py", ".h")
# It opens generated code, and tells that from a user's own source file.
_MARK = "A dispatch table, written by autotune."
TABLE_FILE = FileKind.opening_with("a table", rf'(#|/\*) {_MARK}|{{\s*"format":\s*"autotune-table"')
EXPLANATION = (
    f"{_MARK} Write it again rather than edit it.",
    "With no machine named, the first one's rule applies. The fallback is the first configuration of a",
    "machine's list that is allowed for the inputs. It is used for inputs far outside those tuned, where",
    "the rule's pick is not allowed, and, from the first machine's list, on an unknown machine.",
)


@dataclass(frozen=True, repr=False)
class Table:
    """Made by `TableTuner.table`, `autotune table` or `Table.load`."""

    workload: str
    # The inputs that a look-up reads, and the values of those that never varied and may be left out.
    inputs: dict[str, Kind]
    defaults: Inputs
    # By machine. The first is for a caller who names none.
    rules: dict[str, DispatchRule]

    def __repr__(self) -> str:
        return f"Table({self.workload!r}, {len(self.configs)} configurations, machines={list(self.rules)})"

    def _rule(self, machine: str | None) -> DispatchRule:
        return self.rules.get(machine or "") or next(iter(self.rules.values()))

    @property
    def configs(self) -> list[Config]:
        """Every configuration that a look-up can give."""
        configs = (entry.config for rule in self.rules.values() for entry in rule.entries)
        return [dict(config) for config in {key_of(config): config for config in configs}.values()]

    def lookup(self, inputs: Mapping[str, Any], machine: str | None = None) -> Config:
        """Gives the configuration for these inputs.

        An unknown machine, or an input far outside those tuned, gets the first configuration that is allowed.
        """
        values = self.defaults | {name: plain(value) for name, value in inputs.items()}
        for name, kind in self.inputs.items():
            if name not in values:
                raise InputError(f"the table needs the input {name!r}")
            if kind in ("integer", "number") and not is_number(values[name]):
                raise InputError(f"input {name!r} must be a number, not {values[name]!r}")
        entry = self._rule(machine).pick(values, use_tree=machine is None or machine in self.rules)
        if entry is None:
            raise AutotuneError(f"no configuration in the table is allowed for {format_config(inputs)}")
        return dict(entry.config)

    def as_text(self, suffix: str, name: str = "") -> str:
        """The content of a file with this suffix. `name` begins the names that a C header declares."""
        from autotune.tables import as_c, as_json, as_python

        check_suffix(suffix)
        if suffix == ".h":
            return as_c.header(self, name or self.workload)
        return as_python.module(self) if suffix == ".py" else as_json.dumps(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes it as `.json`, as a `.py` module that needs only the standard library, or as a C `.h`."""
        path = Path(path)
        write_output(path, TABLE_FILE, self.as_text(path.suffix.lower(), path.stem))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Table":
        """Reads a `.json` file that `save` wrote."""
        from autotune.files.text import read_text
        from autotune.tables import as_json

        if Path(path).suffix in (".py", ".h"):
            raise InputError(f"{path} is code, to import or include; only a table saved as .json is loaded")
        with naming(Path(path)):
            return as_json.loads(read_text(path))


def check_suffix(suffix: str) -> None:
    if suffix not in SUFFIXES:
        raise InputError(
            f"a table is written as .json, .py or .h, not as {suffix or 'a file with no suffix'}"
        )


def kind_of(values: Sequence[Any]) -> Kind:
    if all(isinstance(value, bool) for value in values):
        return "flag"
    if not all(map(is_number, values)):
        return "text"
    if all(isinstance(value, int) for value in values):
        return "integer" if all(abs(value) < 2**63 for value in values) else "text"
    return "number"


def _knobs_differ(ours: Sequence[Config], theirs: Sequence[Config]) -> bool:
    """Whether they have other knobs, though no value differs that could have switched those on or off."""
    pairs = [(a, b) for a in ours for b in theirs]
    return all(a.keys() != b.keys() for a, b in pairs) and any(a | b == b | a for a, b in pairs)


def merged(tables: Sequence[Table]) -> Table:
    """Joins tables into one for all their machines, which reads every input that any of them does."""
    inputs: dict[str, Kind] = {}
    for table in tables:
        if _knobs_differ(table.configs, tables[0].configs):
            raise InputError("the machines were tuned with different knobs; choose one with --machine")
        inputs |= {name: kind for name, kind in table.inputs.items() if inputs.get(name) != "number"}
    defaults = {
        name: value
        for name, value in tables[0].defaults.items()
        if all(table.defaults.get(name) == value for table in tables)
    }
    rules = {machine: rule for table in tables for machine, rule in table.rules.items()}
    return Table(tables[0].workload, inputs, defaults, rules)
