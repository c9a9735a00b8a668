"""What a constraint asks of the inputs, once the knobs' values are written into it."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from autotune.core.errors import InputError
from autotune.core.expressions import expression
from autotune.core.spelling import is_numeral, parse_number, unspelled


def _literal(value: Any) -> ast.expr:
    if isinstance(value, list | tuple):
        return ast.List(list(map(_literal, value)))
    value = unspelled(parse_number(value) if is_numeral(value) else value)
    if isinstance(value, int | float) and value < 0:
        # So that it is put in brackets before a power.
        return ast.UnaryOp(ast.USub(), ast.Constant(-value))
    return ast.Constant(value)


class _WriteIn(ast.NodeTransformer):
    def __init__(self, known: Mapping[str, Any]) -> None:
        self._known = known

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return _literal(self._known[node.id]) if node.id in self._known else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        with suppress(InputError):
            return _literal(expression(ast.unparse(node)).exactly(self._known))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        with suppress(InputError):
            return _literal(expression(ast.unparse(node))(self._known))
        return ast.Call(node.func, list(map(self.visit, node.args)), [])


def residual(constraint: str, known: Mapping[str, Any]) -> str:
    """`tile <= n` with a tile of 64 is `64 <= n`."""
    return ast.unparse(_WriteIn(known).visit(ast.parse(constraint.strip(), mode="eval")))
