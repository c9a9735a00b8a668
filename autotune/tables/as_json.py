"""A table as JSON, with a line for each configuration and each test, so that a diff shows what changed."""

import json
from dataclasses import asdict
from typing import Any, get_args

from autotune.core.errors import InputError
from autotune.core.input_tests import Test
from autotune.core.values import is_number
from autotune.files.json_files import parse_json
from autotune.space.expressions import expression
from autotune.store.tagged import exported_value, tagged
from autotune.tables.rule import Branch, DispatchRule, Entry, HeldOutSpeed, Node, leaves
from autotune.tables.table import Kind, Table

_FORMAT = "autotune-table"
_VERSION = 1


def _line(value: Any) -> str:
    try:
        return json.dumps(tagged(value), allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{value!r} cannot be written as JSON: {error}") from None


def _tree(node: Node, indent: str) -> str:
    """Writes a branch as `[[inputs, kind of test, value], then, otherwise]`, and a leaf as its number."""
    if not isinstance(node, Branch):
        return str(node)
    test = _line([list(node.test.names), node.test.kind, node.test.value])
    sides = (
        f"\n{indent} {_tree(side, indent + ' ')}" if isinstance(side, Branch) else f" {side}"
        for side in (node.then, node.otherwise)
    )
    return f"[{test},{','.join(sides)}]"


def _rule(rule: DispatchRule) -> str:
    entries = (
        {"config": entry.config}
        | ({"requires": list(entry.requires)} if entry.requires else {})
        | ({"fails_on": list(entry.fails_on)} if entry.fails_on else {})
        for entry in rule.entries
    )
    fields = {
        "forecast": _line(rule.forecast and asdict(rule.forecast)),
        "bounds": _line({name: list(ends) for name, ends in rule.bounds.items()}),
        "values": _line(rule.values),
        "entries": "[\n" + ",\n".join(f"    {_line(entry)}" for entry in entries) + "\n   ]",
        "tree": _tree(rule.tree, "   "),
    }
    return _object(fields, "  ")


def _object(fields: dict[str, str], indent: str) -> str:
    lines = (f"{indent} {json.dumps(name)}: {text}" for name, text in fields.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def dumps(table: Table) -> str:
    head = {"format": _FORMAT, "version": _VERSION, "workload": table.workload}
    head |= {"inputs": table.inputs, "defaults": table.defaults}
    machines = _object({machine: _rule(rule) for machine, rule in table.rules.items()}, " ")
    return _object({name: _line(value) for name, value in head.items()} | {"machines": machines}, "") + "\n"


def loads(text: str) -> Table:
    data = exported_value(parse_json(text))
    if not isinstance(data, dict) or data.get("format") != _FORMAT:
        raise InputError("it is no dispatch table; `autotune table` writes one")
    if data.get("version") != _VERSION:
        version = data.get("version")
        raise InputError(f"it has version {version!r}, and this release reads {_VERSION}; upgrade")
    try:
        inputs = dict(data["inputs"])
        for name, kind in inputs.items():
            if kind not in get_args(Kind):
                raise ValueError(f"the input {name!r} has no known type")
        rules = {machine: _read_rule(rule, inputs) for machine, rule in data["machines"].items()}
        if not rules:
            raise ValueError("it has no machine")
        return Table(str(data["workload"]), inputs, dict(data["defaults"]), rules)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"the table is damaged ({cause}); write it again") from None


def _read_rule(data: dict[str, Any], inputs: dict[str, str]) -> DispatchRule:
    entries = tuple(
        Entry(
            dict(each["config"]), tuple(each.get("requires", ())), tuple(map(dict, each.get("fails_on", ())))
        )
        for each in data["entries"]
    )
    bounds = {name: (low + 0, high + 0) for name, (low, high) in data["bounds"].items()}
    values = {name: list(listed) for name, listed in data["values"].items()}
    read = [*bounds, *values, *(name for entry in entries for row in entry.fails_on for name in row)]
    read += [name for entry in entries for text in entry.requires for name in expression(text).names]
    if unknown := set(read) - inputs.keys():
        raise KeyError(min(unknown))
    tree = _read_tree(data["tree"], inputs)
    if not all(0 <= leaf < len(entries) for leaf in leaves(tree)):
        raise ValueError("its tree picks a configuration that is not listed")
    return DispatchRule(entries, tree, bounds, values, data["forecast"] and HeldOutSpeed(**data["forecast"]))


def _read_tree(data: Any, inputs: dict[str, str]) -> Node:
    if isinstance(data, int):
        return data
    (names, kind, value), then, otherwise = data
    numeric = is_number(value) and {inputs[name] for name in names} <= {"integer", "number"}
    kinds = {"equals": names[0] in inputs, "at_most": numeric, "multiple_of": numeric and value != 0}
    if not kinds.get(kind):
        raise ValueError(f"{data[0]} is no test")
    return Branch(Test(kind, tuple(names), value), _read_tree(then, inputs), _read_tree(otherwise, inputs))
