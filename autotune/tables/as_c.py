"""A table as a header for C99 or C++."""

import math
from collections.abc import Container, Iterator
from functools import partial, reduce
from typing import Any

from autotune.core.input_tests import Test, is_whole
from autotune.core.values import key_of
from autotune.tables import c_numbers
from autotune.tables.c_syntax import LONG_LONG, CExpressions, identifiers, number, text
from autotune.tables.rule import Branch, DispatchRule, Node
from autotune.tables.table import EXPLANATION, Kind, Table, kind_of

_TYPES = {"integer": "long long ", "number": "double ", "flag": "int ", "text": "const char *"}


def _literal(value: Any, kind: Kind) -> str:
    return text(value) if kind == "text" else number(value)


def _unused_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


class _Header:
    def __init__(self, table: Table, name: str) -> None:
        self._table = table
        self._prefix = identifiers([name])[name]
        # So that no input's name meets a local one, a function or a macro of the user's.
        self._names = {name: f"input_{word}" for name, word in identifiers(table.inputs).items()}
        self._conditions = CExpressions(self._prefix, self._names, table.inputs)
        self._parameters = [_TYPES[kind] + self._names[name] for name, kind in table.inputs.items()]
        self._unused = [f"    {' '.join(f'(void){n};' for n in self._names.values())}"] if self._names else []
        self._places = {key_of(config): place for place, config in enumerate(table.configs)}

    def _equals(self, name: str, value: Any) -> str:
        word = self._names[name]
        kind = self._table.inputs[name]
        if kind == "flag":
            return word if value else f"!{word}"
        if kind == "text":
            return f"!strcmp({word}, {text(value)})"
        if kind == "integer":
            return f"{word} == {int(value)}" if is_whole(value) and int(value) in LONG_LONG else "0"
        return f"{word} == {number(value)}"

    def _at_most(self, names: tuple[str, ...], value: float) -> str:
        words = [self._names[name] for name in names]
        if not all(self._table.inputs[name] == "integer" for name in names):
            return f"(double){' * '.join(words)} <= {number(value)}"
        # Beyond 2**53, a double cannot tell an integer from its neighbour.
        most = math.floor(value)
        if len(words) == 1 and most in LONG_LONG:
            return f"{words[0]} <= {most}"
        if abs(most) < 2**53:
            return f"(double){' * '.join(words)} <= {most}"
        call = self._conditions.call
        product = reduce(partial(call, "multiply"), (call("whole", word) for word in words))
        return f"{call('compare', product, self._conditions.constant(most))} <= 0"

    def _within(self, name: str, low: float, high: float) -> str:
        word = self._names[name]
        if self._table.inputs[name] != "integer":
            return f"{word} >= {number(low)} && {word} <= {number(high)}"
        least = max(math.ceil(low), LONG_LONG[0])
        most = min(math.floor(high), LONG_LONG[-1])
        return f"{word} >= {number(least)} && {word} <= {number(most)}"

    def _test(self, test: Test) -> str:
        name = test.names[0]
        if test.kind == "at_most":
            return self._at_most(test.names, test.value)
        if test.kind == "equals":
            return self._equals(name, test.value)
        if self._table.inputs[name] == "integer":
            return f"{self._names[name]} % {int(test.value)} == 0"
        # A double that is too large to convert is a multiple of every small power of two.
        word = self._names[name]
        is_multiple = f"{word} == (double)(long long){word} && (long long){word} % {int(test.value)} == 0"
        return f"{word} * {word} > 8e37 || ({is_multiple})"

    def _tree(self, node: Node, places: list[int], indent: str) -> Iterator[str]:
        while isinstance(node, Branch):
            if isinstance(node.then, Branch):
                yield f"{indent}if ({self._test(node.test)}) {{"
                yield from self._tree(node.then, places, indent + "    ")
                yield f"{indent}}}"
            else:
                yield f"{indent}if ({self._test(node.test)}) return {places[node.then]};"
            node = node.otherwise
        yield f"{indent}return {places[node]};"

    def _function(self, name: str, *more: str, returns: str = "int ") -> str:
        parameters = ", ".join([*self._parameters, *more]) or "void"
        return f"static inline {returns}{self._prefix}_{name}({parameters}) {{"

    def _call(self, name: str, *more: str) -> str:
        return f"{self._prefix}_{name}({', '.join([*self._names.values(), *more])})"

    def _rule(self, rule: DispatchRule, machine: int) -> Iterator[str]:
        places = [self._places[key_of(entry.config)] for entry in rule.entries]
        yield from (self._function(f"rule_{machine}"), *self._unused)
        for name, (low, high) in rule.bounds.items():
            yield f"    if (!({self._within(name, low, high)})) return {places[0]};"
        for name, values in rule.values.items():
            yield f"    if (!({' || '.join(self._equals(name, v) for v in values) or 0})) return {places[0]};"
        yield from (*self._tree(rule.tree, places, "    "), "}", "")
        yield from (self._function(f"allows_{machine}", "int number"), "    int ok = 1;", *self._unused)
        yield "    (void)number;"
        for place, entry in zip(places, rule.entries, strict=True):
            conditions = list(map(self._conditions, entry.requires))
            conditions += [
                f"!({' && '.join(self._equals(*item) for item in row.items()) or 1})"
                for row in entry.fails_on
            ]
            if conditions:
                yield f"    if (number == {place}) return {' && '.join(conditions)} && ok;"
        yield from ("    return ok;", "}", "", self._function(f"pick_{machine}", "int number"))
        for candidate in ("number", *map(str, places)):
            yield f"    if ({self._call(f'allows_{machine}', candidate)}) return {candidate};"
        yield from ("    return -1;", "}", "")

    def _configs(self) -> Iterator[str]:
        configs = self._table.configs
        prefix = self._prefix
        knobs = dict.fromkeys(name for config in configs for name in config)
        optional = [name for name in knobs if not all(name in config for config in configs)]
        flags = {name: _unused_name(f"has_{name}", knobs) for name in optional}
        configs = [{flags[name]: name in config for name in optional} | config for config in configs]
        names = [*knobs, *flags.values()]
        kinds = {name: kind_of([config[name] for config in configs if name in config]) for name in names}
        fields = identifiers(kinds)
        if optional:
            yield "/* Where its has_ field is 0, a knob is inactive, and is 0 or empty. */"
        yield "typedef struct {"
        yield from (f"    {_TYPES[kind]}{fields[name]};" for name, kind in kinds.items())
        yield from (f"}} {prefix}_config;", "")
        yield f"/* X(number, {', '.join(fields.values())}) for each, to compile a kernel for each. */"
        yield f"#define {prefix.upper()}_CONFIGS(X) \\"
        for place, config in enumerate(configs):
            values = ", ".join(
                _literal(config.get(name, "" if kind == "text" else 0), kind) for name, kind in kinds.items()
            )
            yield f"    X({place}, {values})" + " \\" * (place + 1 < len(configs))
        yield from ("", f"#define {prefix.upper()}_ROW(number, ...) {{__VA_ARGS__}},")
        rows = f"{prefix.upper()}_CONFIGS({prefix.upper()}_ROW)"
        yield from (f"static const {prefix}_config {prefix}_configs[] = {{{rows}}};", "")

    def _lookup(self) -> Iterator[str]:
        prefix = self._prefix
        yield f"/* A place in {prefix}_configs, or -1 when none is allowed. The machine may be NULL. */"
        yield self._function("index", "const char *machine")
        for place, machine in enumerate(self._table.rules):
            yield f"    if ({'!machine || ' * (place == 0)}!strcmp(machine, {text(machine)}))"
            yield f"        return {self._call(f'pick_{place}', self._call(f'rule_{place}'))};"
        yield from (f"    return {self._call('pick_0', '0')};", "}", "", "/* NULL when none is allowed. */")
        yield self._function("lookup", "const char *machine", returns=f"const {prefix}_config *")
        yield f"    int number = {self._call('index', 'machine')};"
        yield from (f"    return number < 0 ? NULL : &{prefix}_configs[number];", "}")

    def lines(self) -> Iterator[str]:
        # First, since they show which helpers are needed.
        rules = [line for n, rule in enumerate(self._table.rules.values()) for line in self._rule(rule, n)]
        guard = f"AUTOTUNE_TABLE_{self._prefix.upper()}_H"
        yield "/* " + "\n   ".join(EXPLANATION) + " */"
        yield from (f"#ifndef {guard}", f"#define {guard}", "", "#include <string.h>")
        yield from (*["#include <math.h>"] * self._conditions.needs_math, "", *self._configs())
        if self._conditions.needs_numbers:
            arithmetic = c_numbers.EXACT + (c_numbers.INEXACT if self._conditions.needs_math else "")
            yield arithmetic.lstrip().replace("@", f"{self._prefix}_")
        yield from (*rules, *self._lookup(), "", "#endif", "")


def header(table: Table, name: str) -> str:
    return "\n".join(_Header(table, name).lines())
