"""A table as one Python module that needs only the standard library."""

import ast
import keyword
import math
import re
from collections.abc import Iterator
from typing import Any

from autotune.core.errors import InputError
from autotune.core.input_tests import Test
from autotune.core.spelling import unspelled
from autotune.space.expressions import expression
from autotune.tables.rule import Branch, DispatchRule, Entry, Node
from autotune.tables.table import EXPLANATION, Table

_FROM_MATH = ("ceil", "floor", "log2", "sqrt")
_TAKEN = {*_FROM_MATH, "abs", "float", "int", "len", "max", "min", "round", "true", "false"}

_LOOKUP = '''
_seen = {{}}


def lookup(inputs, machine=None):
    """The configuration for a mapping of the inputs. Raises LookupError when none is allowed."""
    key = (machine, {reads})
    try:
        return _seen[key].copy()
    except KeyError:
        if len(_seen) >= 100_000:
            _seen.clear()
    config = _seen[key] = _pick(*key)
    return config.copy()


def _pick(machine, *inputs):
    entries, rule = _MACHINES.get(machine) or next(iter(_MACHINES.values()))
    number = rule(*inputs) if machine is None or machine in _MACHINES else 0
    for config, allows in (entries[number], *entries):
        try:
            if allows is None or allows(*inputs):
                return config
        except ZeroDivisionError:
            continue
    raise LookupError(f"no configuration in the table is allowed for {{inputs}}")
'''


def literal(value: Any) -> str:
    """Whatever text holds, it stays text."""
    value = unspelled(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(name)}: {literal(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(literal, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if type(value) not in (str, bytes, int, float, bool, type(None)):
        raise InputError(f"{value!r} cannot be written in a table; use numbers, text, true and false")
    return ascii(value)


class _Renamed(ast.NodeTransformer):
    def __init__(self, names: dict[str, str]) -> None:
        self._names = {"true": "True", "false": "False"} | names

    def visit_Call(self, node: ast.Call) -> ast.expr:
        return ast.Call(node.func, list(map(self.visit, node.args)), [])

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Name(self._names[node.id])


def _is_plain(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)) and not (
        keyword.iskeyword(name) or name in _TAKEN
    )


def _test(test: Test, names: dict[str, str]) -> str:
    subject = " * ".join(names[name] for name in test.names)
    form = {"at_most": "{} <= {}", "multiple_of": "{} % {} == 0", "equals": "{} == {}"}[test.kind]
    return form.format(subject, literal(test.value))


def _tree(node: Node, names: dict[str, str], indent: str) -> Iterator[str]:
    while isinstance(node, Branch):
        yield f"{indent}if {_test(node.test, names)}:"
        yield from _tree(node.then, names, indent + "    ")
        node = node.otherwise
    yield f"{indent}return {node}"


def _guard(entry: Entry, names: dict[str, str]) -> str:
    trees = (ast.parse(ast.unparse(expression(text).tree)) for text in entry.requires)
    conditions = [f"({ast.unparse(_Renamed(names).visit(tree))})" for tree in trees]
    if entry.fails_on:
        read = list(entry.fails_on[0])
        failed = [tuple(row[name] for name in read) for row in entry.fails_on]
        conditions.append(
            f"({''.join(f'{names[name]}, ' for name in read).rstrip()}) not in {literal(failed)}"
        )
    return f"lambda {', '.join(names.values())}: {' and '.join(conditions)}" if conditions else "None"


def _rule(rule: DispatchRule, number: int, names: dict[str, str]) -> Iterator[str]:
    yield f"_ENTRIES_{number} = ["
    for place, entry in enumerate(rule.entries):
        yield f"    ({literal(entry.config)}, {_guard(entry, names)}),  # {place}"
    yield from ("]", "", "", f"def _rule_{number}({', '.join(names.values())}):")
    tuned = [f"{literal(low)} <= {names[n]} <= {literal(high)}" for n, (low, high) in rule.bounds.items()]
    tuned += [f"{names[name]} in {literal(values)}" for name, values in rule.values.items()]
    if tuned:
        yield from (f"    if not ({' and '.join(tuned)}):", "        return 0")
    yield from _tree(rule.tree, names, "    ")
    yield from ("", "")


def module(table: Table) -> str:
    names = {name: name if _is_plain(name) else f"_{place}" for place, name in enumerate(table.inputs)}
    body = [line for number, rule in enumerate(table.rules.values()) for line in _rule(rule, number, names)]
    required = " ".join(text for rule in table.rules.values() for e in rule.entries for text in e.requires)
    functions = [name for name in _FROM_MATH if f"{name}(" in required]
    reads = (
        f"inputs.get({literal(name)}, {literal(table.defaults[name])})"
        if name in table.defaults
        else f"inputs[{literal(name)}]"
        for name in table.inputs
    )
    lines = [
        *(f"# {line}" for line in EXPLANATION),
        *([f"from math import {', '.join(functions)}"] if functions else []),
        "",
        f"WORKLOAD = {literal(table.workload)}",
        "",
        *body,
        "_MACHINES = {",
        *(f"    {literal(name)}: (_ENTRIES_{n}, _rule_{n})," for n, name in enumerate(table.rules)),
        "}",
    ]
    return "\n".join(lines) + _LOOKUP.format(reads=", ".join(reads))
