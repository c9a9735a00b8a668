"""Constraints as Python that needs only the standard library, with the arithmetic of `space/exact.py`."""

import ast
from collections.abc import Mapping

from autotune.core.limits import MOST_INTEGER_BITS
from autotune.space.exact import TOLERANCE
from autotune.space.expressions import expression

# Every name in it starts with an underscore and a letter, so no input can hide one.
ARITHMETIC = f"""
# Constraints are worked out in exact fractions, so that 3 * 0.1 <= 0.3 holds.
import builtins as _builtins
import math as _math
import operator as _operator
from fractions import Fraction as _Fraction

_NUMBERS = (int, float, _Fraction)


def _exact(value):
    if hasattr(value, "item"):
        value = value.item()
    if not isinstance(value, float) or not _math.isfinite(value):
        return value
    if value.is_integer() and abs(value) < 2**53:
        return int(value)
    short = format(value, ".14g")
    return _Fraction(short) if float(short) == value else value


def _number(value):
    # Text such as "007", "0x10" or "3.10" is read as its number.
    if isinstance(value, str) and value[:1].isdigit():
        for read in (int, lambda text: int(text, 0), float):
            try:
                return _exact(read(value))
            except ValueError:
                continue
    return _exact(value)


def _are_close(left, right):
    if not (isinstance(left, _NUMBERS) and isinstance(right, _NUMBERS)):
        return False
    is_inexact = isinstance(left, float) or isinstance(right, float)
    return is_inexact and _math.isclose(left, right, rel_tol={TOLERANCE})


def _compare(compare, left, right):
    return compare(0, 0) if _are_close(left, right) else compare(left, right)


def _is_in(item, items):
    if isinstance(items, (list, tuple)):
        return any(_compare(_operator.eq, item, _exact(other)) for other in items)
    return item in items


def _subtract(left, right):
    return 0 if _are_close(left, right) else left - right


def _divide(left, right):
    return _Fraction(left, right) if isinstance(left, int) and isinstance(right, int) else left / right


def _power(left, right):
    if isinstance(left, _Fraction) or isinstance(right, _Fraction):
        return float(left) ** float(right)
    if isinstance(left, int) and (left.bit_length() - 1) * right > {MOST_INTEGER_BITS}:
        raise OverflowError
    return left**right


def _shift(left, right):
    if not isinstance(left, int) or left.bit_length() + right > {MOST_INTEGER_BITS}:
        raise OverflowError
    return left << right


def _round(number, digits=None):
    return round(float(number), digits)


def _doublings(low, high):
    if not 1 <= low <= high < _math.inf:
        raise ValueError
    return [low] if low == high else [low] + _doublings(min(2 * low, high), high)

"""

_OPERATIONS = {ast.Sub: "_subtract", ast.Div: "_divide", ast.Pow: "_power", ast.LShift: "_shift"}
_COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_FUNCTIONS = {
    **{name: f"_math.{name}" for name in ("ceil", "floor", "log2", "sqrt")},
    **{name: f"_{name}" for name in ("round", "doublings")},
}


def _call(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function), list(arguments), [])


class _Exact(ast.NodeTransformer):
    def __init__(self, names: Mapping[str, str], texts: frozenset[str]) -> None:
        self._names = names
        self._texts = texts

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return _call("_exact", node) if isinstance(node.value, float) else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in ("true", "false"):
            return ast.Constant(node.id == "true")
        return _call("_exact" if node.id in self._texts else "_number", ast.Name(self._names[node.id]))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        name = ast.unparse(node.func)
        return _call(_FUNCTIONS.get(name, f"_builtins.{name}"), *map(self.visit, node.args))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        function = _OPERATIONS.get(type(node.op))
        return _call(function, node.left, node.right) if function else node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        links = list(map(_comparison, [node.left, *node.comparators], node.ops, node.comparators))
        return links[0] if len(links) == 1 else ast.BoolOp(ast.And(), links)


def _comparison(left: ast.expr, sign: ast.cmpop, right: ast.expr) -> ast.expr:
    if isinstance(sign, ast.In | ast.NotIn):
        found = _call("_is_in", left, right)
        return found if isinstance(sign, ast.In) else ast.UnaryOp(ast.Not(), found)
    if type(sign) in _COMPARISONS:
        return _call("_compare", ast.Name(f"_operator.{_COMPARISONS[type(sign)]}"), left, right)
    return ast.Compare(left, [sign], [right])


def condition(text: str, names: Mapping[str, str]) -> str:
    """Translates a constraint. `names` gives each input's name in the generated code."""
    parsed = expression(text)
    # Parsed again, since the translation changes the tree and `expression` shares its own.
    tree = ast.parse(ast.unparse(parsed.tree), mode="eval").body
    return ast.unparse(_Exact(names, parsed.compared_with_text).visit(tree))
