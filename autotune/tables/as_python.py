"""A table as one Python module that needs only the standard library."""

import keyword
import math
import re
from collections.abc import Iterator
from typing import Any

from autotune.core.errors import InputError
from autotune.core.input_tests import Test
from autotune.core.spelling import unspelled
from autotune.tables import python_syntax
from autotune.tables.rule import Branch, DispatchRule, Entry, Node
from autotune.tables.table import EXPLANATION, Table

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
    except TypeError:  # An input such as a list cannot be a key.
        return _pick(*key).copy()
    config = _seen[key] = _pick(*key)
    return config.copy()


def _pick(machine, *inputs):
    entries, rule = _MACHINES.get(machine) or next(iter(_MACHINES.values()))
    number = rule(*inputs) if machine is None or machine in _MACHINES else 0
    for config, allows in (entries[number], *entries):
        try:
            if allows is None or allows(*inputs):
                return config
        except (ArithmeticError, TypeError, ValueError):
            continue
    raise LookupError(f"no configuration in the table is allowed for {{inputs}}")
'''


def literal(value: Any) -> str:
    """Writes a value as Python source. Whatever a text holds, it stays text."""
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


def _is_plain(name: str) -> bool:
    # `float` spells an infinity.
    return (
        bool(re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)) and not keyword.iskeyword(name) and name != "float"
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
    conditions = [f"({python_syntax.condition(text, names)})" for text in entry.requires]
    for read in dict.fromkeys(map(tuple, entry.fails_on)):
        failed = [tuple(row.values()) for row in entry.fails_on if tuple(row) == read]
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
    has_constraints = any(entry.requires for rule in table.rules.values() for entry in rule.entries)
    reads = (
        f"inputs.get({literal(name)}, {literal(table.defaults[name])})"
        if name in table.defaults
        else f"inputs[{literal(name)}]"
        for name in table.inputs
    )
    lines = [
        *(f"# {line}" for line in EXPLANATION),
        python_syntax.ARITHMETIC if has_constraints else "",
        f"WORKLOAD = {literal(table.workload)}",
        "",
        *body,
        "_MACHINES = {",
        *(f"    {literal(name)}: (_ENTRIES_{n}, _rule_{n})," for n, name in enumerate(table.rules)),
        "}",
    ]
    return "\n".join(lines) + _LOOKUP.format(reads=", ".join(reads))
