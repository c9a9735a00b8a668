"""Interval arithmetic: bounds on an expression while each of its names may lie anywhere in a span."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from autotune.core.errors import InputError
from autotune.space.exact import TOLERANCE
from autotune.space.expressions import expression

Span = tuple[Any, Any]
# Given each name's span, and the values of those that have just one.
Bounds = Callable[[Mapping[str, Span], Mapping[str, Any]], Span]

ANY: Span = (-math.inf, math.inf)
TRUE = (1, 1)
FALSE = (0, 0)
EITHER = (0, 1)
_MOST_EXPONENT = 1024


def span_of(low: Any, high: Any) -> Span:
    """The span from low to high. Floats are moved outwards a little, so that rounding rules nothing out."""
    if isinstance(low, int) and isinstance(high, int):
        return low, high
    try:
        low = low - abs(low) * 2 * TOLERANCE
        high = high + abs(high) * 2 * TOLERANCE
    except (TypeError, OverflowError):
        return ANY
    return (low, high) if low <= high else ANY


def _corners(operation: Callable[[Any, Any], Any], a: Span, b: Span) -> Span:
    ends = (operation(a[0], b[0]), operation(a[0], b[1]), operation(a[1], b[0]), operation(a[1], b[1]))
    return ANY if (total := sum(ends)) != total else (min(ends), max(ends))


def _divide(a: Span, b: Span) -> Span:
    return ANY if b[0] <= 0 <= b[1] else span_of(*_corners(operator.truediv, a, b))


def _floor_divide(a: Span, b: Span) -> Span:
    if all(isinstance(end, int) for end in (*a, *b)) and not b[0] <= 0 <= b[1]:
        return _corners(operator.floordiv, a, b)
    low, high = _divide(a, b)
    return math.floor(low), math.floor(high)


def _modulo(a: Span, b: Span) -> Span:
    if b[0] <= 0:
        return ANY
    least, most = _floor_divide(a, b)
    if least != most:
        return 0, b[1]
    low, high = _corners(operator.mul, b, (least, most))
    return max(a[0] - high, 0), min(a[1] - low, b[1])


def _absolute(a: Span) -> Span:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


def _power(a: Span, b: Span) -> Span:
    whole = b[0] == b[1] and isinstance(b[0], int) and b[0] >= 0
    if _absolute(b)[1] > _MOST_EXPONENT or not (whole or a[0] > 0):
        return ANY
    return span_of(*_corners(operator.pow, _absolute(a) if whole and b[0] % 2 == 0 else a, b))


def _rising(function: Callable[[Any], Any]) -> Callable[[Span], Span]:
    return lambda a: span_of(function(a[0]), function(a[1]))


def truth(a: Span) -> Span:
    return FALSE if a == FALSE else EITHER if a[0] <= 0 <= a[1] else TRUE


def _not(a: Span) -> Span:
    low, high = truth(a)
    return 1 - high, 1 - low


def _less(a: Span, b: Span) -> Span:
    return TRUE if a[1] < b[0] else FALSE if a[0] >= b[1] else EITHER


def _equal(a: Span, b: Span) -> Span:
    return FALSE if a[1] < b[0] or b[1] < a[0] else TRUE if a[0] == a[1] == b[0] == b[1] else EITHER


def _choose(test: Span, a: Span, b: Span) -> Span:
    test = truth(test)
    return a if test == TRUE else b if test == FALSE else (min(a[0], b[0]), max(a[1], b[1]))


_OPERATIONS: dict[Any, Callable[..., Span]] = {
    ast.Add: lambda a, b: (a[0] + b[0], a[1] + b[1]),
    ast.Sub: lambda a, b: (a[0] - b[1], a[1] - b[0]),
    ast.Mult: lambda a, b: _corners(operator.mul, a, b),
    ast.Div: _divide,
    ast.FloorDiv: _floor_divide,
    ast.Mod: _modulo,
    ast.Pow: _power,
    ast.LShift: lambda a, b: _corners(operator.mul, a, _power((2, 2), b)),
    ast.USub: lambda a: (-a[1], -a[0]),
    ast.Not: _not,
    ast.And: lambda a, b: _choose(a, b, FALSE),
    ast.Or: lambda a, b: _choose(a, TRUE if a == EITHER else a, b),
    ast.Lt: _less,
    ast.Gt: lambda a, b: _less(b, a),
    ast.LtE: lambda a, b: _not(_less(b, a)),
    ast.GtE: lambda a, b: _not(_less(a, b)),
    ast.Eq: _equal,
    ast.NotEq: lambda a, b: _not(_equal(a, b)),
    ast.IfExp: _choose,
    "abs": _absolute,
    "min": lambda *spans: (min(a[0] for a in spans), min(a[1] for a in spans)) if spans[1:] else ANY,
    "max": lambda *spans: (max(a[0] for a in spans), max(a[1] for a in spans)) if spans[1:] else ANY,
    "sqrt": _rising(math.sqrt),
    "log2": _rising(math.log2),
    "floor": _rising(math.floor),
    "ceil": _rising(math.ceil),
    "int": _rising(int),
}


def bounds_of(node: ast.expr) -> Bounds:
    match node:
        case ast.Name(name) if name not in ("true", "false"):
            return lambda spans, _: spans[name]
        case ast.Constant(value):
            span = span_of(value, value)
            return lambda *_: span
        case ast.BinOp(left, op, right) if type(op) in _OPERATIONS:
            return _applied(type(op), bounds_of(left), bounds_of(right))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATIONS:
            return _applied(type(op), bounds_of(operand))
        case ast.BoolOp(op, operands):
            return reduce(lambda a, b: _applied(type(op), a, b), map(bounds_of, operands))
        case ast.IfExp(test, body, otherwise):
            return _applied(ast.IfExp, *map(bounds_of, (test, body, otherwise)))
        case ast.Call(ast.Name(name), arguments) if name in _OPERATIONS:
            return _applied(name, *map(bounds_of, arguments))
        case ast.Compare(left, [ast.In()], [ast.List(items) | ast.Tuple(items)]) if items:
            return bounds_of(ast.BoolOp(ast.Or(), [ast.Compare(left, [ast.Eq()], [item]) for item in items]))
        case ast.Compare(left, [op], [right]) if type(op) in _OPERATIONS:
            return _settled(node, _applied(type(op), bounds_of(left), bounds_of(right)))
        case ast.Compare(left, [op, *ops], [middle, *rest]) if ops:
            links: list[ast.expr] = [ast.Compare(left, [op], [middle]), ast.Compare(middle, ops, rest)]
            return bounds_of(ast.BoolOp(ast.And(), links))
    return _settled(node, lambda *_: EITHER if isinstance(node, ast.Compare) else ANY)


def _applied(name: Any, *operands: Bounds) -> Bounds:
    operation = _OPERATIONS[name]

    def bounds(spans: Mapping[str, Span], values: Mapping[str, Any]) -> Span:
        try:
            return operation(*[operand(spans, values) for operand in operands])
        except (ArithmeticError, TypeError, ValueError):
            return ANY

    return bounds


def _settled(node: ast.expr, rough: Bounds) -> Bounds:
    """Where the rough bounds leave it open and its names have one value each, it is worked out."""
    part = expression(ast.unparse(node))

    def bounds(spans: Mapping[str, Span], values: Mapping[str, Any]) -> Span:
        span = rough(spans, values)
        if span[0] == span[1] or not part.names <= values.keys():
            return span
        try:
            value = part.exactly(values)
        except InputError:
            return span
        return span_of(value, value)

    return bounds
