"""What a constraint asks of the inputs, once the knobs' values are written into it."""

import ast
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from autotune.core.errors import InputError
from autotune.core.spelling import is_numeral, parse_number, unspelled
from autotune.core.values import INACTIVE
from autotune.space.expressions import expression

_DIVISIONS = (ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)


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
        return node if (value := self._known.get(node.id, INACTIVE)) is INACTIVE else _literal(value)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        with suppress(InputError):
            if INACTIVE in self._known.values():
                taken = expression(ast.unparse(node.test)).exactly(self._known)
                return self.visit(node.body if taken else node.orelse)
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        with suppress(InputError):
            return _literal(expression(ast.unparse(node)).exactly(self._known))
        return self.generic_visit(node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        with suppress(InputError):
            # A fraction stays as it was written, since it may have no exact decimal.
            if type(value := expression(ast.unparse(node)).exactly(self._known)) is int:
                return _literal(value)
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        with suppress(InputError):
            return _literal(expression(ast.unparse(node))(self._known))
        return ast.Call(node.func, list(map(self.visit, node.args)), [])


def _joined(joint: ast.boolop, parts: list[ast.expr]) -> ast.expr:
    """Joins the parts with `and` or `or`, leaving out those that decide nothing."""
    decisive = isinstance(joint, ast.Or)
    kept = list[ast.expr]()
    for part in parts:
        if not isinstance(part, ast.Constant):
            kept.append(part)
        elif bool(part.value) == decisive:
            # A division by 0 before it would break the whole constraint.
            divides = any(isinstance(node, _DIVISIONS) for each in kept for node in ast.walk(each))
            kept = [*(kept if divides else ()), ast.Constant(decisive)]
            break
    return ast.BoolOp(joint, kept) if kept[1:] else kept[0] if kept else ast.Constant(not decisive)


def _two_valued(node: ast.expr, inactive: set[str], if_open: bool) -> ast.expr:
    match node:
        case ast.BoolOp(joint, parts):
            return _joined(joint, [_two_valued(part, inactive, if_open) for part in parts])
        case ast.UnaryOp(ast.Not(), part):
            part = _two_valued(part, inactive, not if_open)
            is_known = isinstance(part, ast.Constant)
            return ast.Constant(not ast.literal_eval(part)) if is_known else ast.UnaryOp(ast.Not(), part)
    return ast.Constant(if_open) if expression(ast.unparse(node)).names & inactive else node


def residual(constraint: str, known: Mapping[str, Any], *, if_open: bool = True) -> str:
    """`tile <= n` with a tile of 64 is `64 <= n`. What an inactive knob leaves open is `if_open`."""
    tree = _WriteIn(known).visit(ast.parse(constraint.strip(), mode="eval").body)
    return ast.unparse(
        _two_valued(tree, {name for name, value in known.items() if value is INACTIVE}, if_open)
    )
