"""A workload from a command and knobs typed on one line."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, naming
from autotune.core.spelling import parse_number, parse_values
from autotune.core.values import is_number
from autotune.space.knobs import condition_of, make_knob, with_condition
from autotune.workloads import catalog
from autotune.workloads.workload import Workload

_RANGE = re.compile(r"(?P<low>[-+\d.eE_]*?\d)\.\.(?P<high>[^:]*)(:(?P<spacing>.*))?")
_TOKEN = re.compile(r"""\\,|(?P<quoted>"[^",]*,[^"]*"|'[^',]*,[^']*')(?=\s*(,|$))|"[^",]*"|'[^',]*'|(?s:.)""")
# These run something else, which is what the workload should be named after.
_LAUNCHER = re.compile(r"python[\d.]*|(ba|z)?sh|node|ruby|perl|env|mpirun|mpiexec|srun|torchrun|\{python\}")


def parse_knob(name: str, text: str) -> Any:
    """Reads a knob's values from `1,2,4`, `1..19`, `0..100:5` (a step) or `1..4096:log`."""
    if (span := _RANGE.fullmatch(text.strip())) and "," not in text:
        if re.fullmatch(r"0\d+", span["low"]):
            raise InputError(f"-k {name}={text}: a range would lose the zeros in front; list the values")
        table = {bound: parse_number(span[bound]) for bound in ("low", "high")}
        if span["spacing"] is not None:
            table |= {"log": True} if span["spacing"] == "log" else {"step": parse_number(span["spacing"])}
        if not all(is_number(value) for key, value in table.items() if key != "log"):
            raise InputError(f"-k {name}={text}: write a range as 1..19, 0..100:5 or 1..4096:log")
        return table
    if not text.strip():
        raise InputError(f"-k {name}= has no values; write it like {name}=1,2,4 or {name}=1..8")
    return parse_values(_split_values(text))


def _split_values(text: str) -> list[str]:
    """Splits at each comma, unless it follows a backslash, or stands between brackets or in quotes."""
    values = [""]
    depth = 0
    balanced = all(text.count(opening) == text.count(closing) for opening, closing in ("()", "[]", "{}"))
    for token in _TOKEN.finditer(text):
        if token[0] == "," and depth <= 0:
            values.append("")
        elif token["quoted"] and depth <= 0 and not values[-1].strip():
            values[-1] = token[0][1:-1]
        else:
            depth += balanced * ((token[0] in "([{") - (token[0] in ")]}"))
            values[-1] += "," if token[0] == "\\," else token[0]
    return values


def _described(name: str, values: Any) -> Any:
    """A knob as a spec would hold it, from what was typed or from a program's list or range."""
    if isinstance(values, str):
        return parse_knob(name, values)
    with naming(f"knob {name!r}"):
        knob = make_knob(values)
    is_flag = isinstance(values, Mapping) and "flag" in values
    return dict(values) if is_flag else with_condition(knob, condition_of(values))


def _name_of(command: Sequence[str]) -> str:
    program = Path(command[0]).name
    if _LAUNCHER.fullmatch(program):
        program = next(
            (Path(word).stem for word in command[1:] if re.fullmatch(r"[\w./-]+\.[a-z]+", word)), program
        )
    name = re.sub(r"[^\w.+-]", "", program.split()[0] if program.strip() else "") or "command"
    return f"{name}-command" if name in catalog.bundled_files() or catalog.names_a_file(name) else name


def one_line_workload(command: Sequence[str], knobs: Mapping[str, Any], keys: Mapping[str, Any]) -> Workload:
    """Makes the workload. `keys` are further keys of a spec; those that are empty are left out."""
    if not command:
        raise InputError(
            "give the command after `--`, like: sweep -k level=1..9 -- gzip -kf -{level} big.log"
        )
    table: dict[str, Any] = {"name": _name_of(command), "run": list(command)}
    table |= {"knobs": {name: _described(name, values) for name, values in knobs.items()}}
    table |= {key: value for key, value in keys.items() if value or (key == "verify" and value is False)}
    workload = catalog.reload({"table": table, "folder": str(Path.cwd())})
    assert workload is not None
    return workload
