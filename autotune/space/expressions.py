"""Users' arithmetic and conditions, evaluated without `eval` and at a bounded cost."""

import ast
import math
import operator
import warnings
from collections.abc import Callable, Collection, Mapping
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any

import simpleeval

from autotune.core.errors import InputError, shorten, unknown_name
from autotune.core.limits import MOST_EXPRESSION_CHARACTERS, MOST_INTEGER_BITS, MOST_NESTING
from autotune.core.spelling import is_numeral, parse_number
from autotune.core.values import INACTIVE
from autotune.space import exact

# In a limit, what stands before the name of a metric for the default's value of it.
OF_DEFAULT = "default."


class ReadsInactive(InputError):
    """An expression's value depends on a knob that is inactive."""


def _doublings(low: int, high: int) -> list[int]:
    """low, 2 low, 4 low, ... and `high` itself."""
    if not 1 <= low <= high < math.inf:
        raise ValueError("doublings(low, high) needs 1 <= low <= high")
    values = [low]
    while values[-1] < high:
        values.append(min(values[-1] * 2, high))
    return values


def _arithmetic(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Refuses repeated or formatted text and huge integers, whose cost the expression could choose."""

    def apply(left: Any, right: Any) -> Any:
        if not isinstance(left, int | float | Fraction) or not isinstance(right, int | float | Fraction):
            raise TypeError("arithmetic needs numbers")
        if operation is operator.pow and (isinstance(left, Fraction) or isinstance(right, Fraction)):
            return float(left) ** float(right)
        if isinstance(left, int) and isinstance(right, int):
            if operation is operator.pow:
                bits = (left.bit_length() - 1) * right
            else:
                bits = left.bit_length() + (right if operation is operator.lshift else right.bit_length())
            if bits > MOST_INTEGER_BITS:
                raise OverflowError(f"the result would have more than {MOST_INTEGER_BITS} bits")
        return operation(left, right)

    return apply


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "ceil": math.ceil,
    "doublings": _doublings,
    "float": float,
    "floor": math.floor,
    "int": int,
    "len": len,
    "log2": math.log2,
    "max": max,
    "min": min,
    "round": lambda number, digits=None: round(float(number), digits),
    "sqrt": math.sqrt,
}
_OPERATORS = simpleeval.DEFAULT_OPERATORS | {
    ast.Mult: _arithmetic(operator.mul),
    ast.Mod: _arithmetic(operator.mod),
    ast.Pow: _arithmetic(operator.pow),
    ast.LShift: _arithmetic(operator.lshift),
}
_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_EXACT_OPERATORS: dict[Any, Any] = {
    **_OPERATORS,
    **{kind: exact.tolerant(_OPERATORS[kind]) for kind in _COMPARISONS},
    ast.Sub: exact.subtract,
    ast.Div: exact.divide,
    ast.In: exact.is_in,
    ast.NotIn: lambda item, items: not exact.is_in(item, items),
}
_CONSTANTS = {"true": True, "false": False}
_SYNTAX = (
    *(ast.BinOp, ast.BoolOp, ast.Call, ast.Compare, ast.Constant, ast.IfExp, ast.List, ast.Name, ast.Tuple),
    *(ast.UnaryOp, ast.Load, ast.boolop, ast.cmpop, ast.operator, ast.unaryop),
)


class _DefaultsAsNames(ast.NodeTransformer):
    """Makes `default.bytes` one name. Only a limit has a value for it."""

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        is_of_default = isinstance(node.value, ast.Name) and node.value.id == "default"
        return ast.Name(OF_DEFAULT + node.attr, ast.Load()) if is_of_default else node


class Expression:
    """A parsed expression, and the names that it reads."""

    def __init__(self, text: str) -> None:
        self.text = text
        if len(text) > MOST_EXPRESSION_CHARACTERS:
            raise self._error(f"it is longer than {MOST_EXPRESSION_CHARACTERS} characters")
        try:
            with warnings.catch_warnings(action="ignore"):
                self.tree = ast.parse(text.strip(), mode="eval").body
                self.tree = _DefaultsAsNames().visit(self.tree) if "default" in text else self.tree
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._error("it is not valid; write it like `tile * threads <= n and n != 0`") from None
        self.names = frozenset(self._read_names(self.tree, depth=0)) - _CONSTANTS.keys()

    def _read_names(self, node: ast.AST, depth: int) -> set[str]:
        if depth > MOST_NESTING:
            raise self._error(f"it nests more than {MOST_NESTING} deep")
        if not isinstance(node, _SYNTAX):
            raise self._error("only numbers, text, lists, arithmetic, comparisons and if/else are allowed")
        if isinstance(node, ast.Name):
            return {node.id}
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Call):
            if ast.unparse(node.func) not in _FUNCTIONS:
                raise self._error(unknown_name("function", ast.unparse(node.func), _FUNCTIONS))
            children.remove(node.func)
        return set().union(*(self._read_names(child, depth + 1) for child in children))

    def check_names(self, known: Collection[str]) -> None:
        for name in sorted(self.names):
            if name not in known:
                raise self._error(unknown_name("name", name, known))

    @cached_property
    def compared_with_text(self) -> frozenset[str]:
        """The names that it treats as text, as in `version == '3.10'`."""
        return frozenset(
            side.id
            for node in ast.walk(self.tree)
            if isinstance(node, ast.Compare)
            and any(isinstance(getattr(part, "value", None), str) for part in ast.walk(node))
            for side in (node.left, *node.comparators)
            if isinstance(side, ast.Name)
        )

    def _names(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        try:
            names = {name: variables[name] for name in self.names}
        except KeyError as missing:
            raise self._error(unknown_name("name", missing.args[0], variables)) from None
        for name, value in names.items():
            if is_numeral(value) and name not in self.compared_with_text:
                names[name] = parse_number(value)
        return _CONSTANTS | names

    def _evaluate(self, evaluator: Any) -> Any:
        if any(value is INACTIVE for value in evaluator.names.values()):
            self._make_three_valued(evaluator)
        try:
            return evaluator.eval(self.text, previously_parsed=self.tree)
        except ReadsInactive:
            raise
        except (simpleeval.InvalidExpression, ArithmeticError, TypeError, ValueError) as error:
            raise self._error(error) from error

    def _make_three_valued(self, evaluator: Any) -> None:
        """As with SQL's NULL, `false and x` and `true or x` do not depend on an inactive x, in any order."""

        def name(node: ast.Name) -> Any:
            if (value := evaluator.names[node.id]) is INACTIVE:
                fix = f"write `{node.id} if CONDITION else VALUE`"
                raise ReadsInactive(str(self._error(f"{node.id} is inactive in some configurations; {fix}")))
            return value

        def either(node: ast.BoolOp) -> Any:
            value = unknown = None
            for operand in node.values:
                try:
                    if bool(value := evaluator.nodes[type(operand)](operand)) == isinstance(node.op, ast.Or):
                        return value
                except ReadsInactive as error:
                    unknown = error
            if unknown:
                raise unknown
            return value

        evaluator.nodes |= {ast.Name: name, ast.BoolOp: either}

    def __call__(self, variables: Mapping[str, Any]) -> Any:
        names = self._names(variables)
        return self._evaluate(simpleeval.EvalWithCompoundTypes(_OPERATORS, dict(_FUNCTIONS), names))

    def exactly(self, variables: Mapping[str, Any]) -> Any:
        """Its value when decimals and quotients are kept as fractions."""
        names = {name: exact.exact(value) for name, value in self._names(variables).items()}
        evaluator = simpleeval.EvalWithCompoundTypes(_EXACT_OPERATORS, dict(_FUNCTIONS), names)
        evaluator.nodes[ast.Constant] = lambda node: exact.exact(node.value)
        return self._evaluate(evaluator)

    def holds(self, variables: Mapping[str, Any]) -> bool:
        """Whether it is met, as a constraint or a limit. One that an inactive knob leaves open is."""
        return self.answer(variables) is not False

    def answer(self, variables: Mapping[str, Any]) -> bool | None:
        """None if it depends on an inactive knob. `n % tile == 0` is simply false for a tile of 0."""
        try:
            return bool(self.exactly(variables))
        except ReadsInactive:
            return None
        except InputError as error:
            if isinstance(error.__cause__, ZeroDivisionError):
                return False
            raise

    def _error(self, cause: object) -> InputError:
        return InputError(f"expression {shorten(self.text)!r}: {cause}")


@lru_cache(maxsize=1024)
def expression(text: str) -> Expression:
    return Expression(text)
