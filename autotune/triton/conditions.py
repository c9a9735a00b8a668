"""Constraints in a form that `torch.compile` can trace.

Where a size is symbolic, plain integer arithmetic becomes a guard such as `n >= 64`, and the graph serves
every size for which the constraint comes out the same. Any other constraint ties the graph to one size.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch

from autotune.space.expressions import expression

Function = TypeVar("Function", bound=Callable[..., Any])
_FUNCTIONS = {"min": min, "max": max, "abs": abs}
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.FloorDiv, ast.Mod)


def untraced(function: Function) -> Function:
    """Has `torch.compile` call the function once and keep its result.

    `torch.compiler.assume_constant_result` sets the same mark, but takes seconds to import.
    """
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


@untraced
def _holds(text: str, names: tuple[str, ...], values: tuple[Any, ...]) -> bool:
    return expression(text).holds(dict(zip(names, values, strict=True)))


def _is_integer_arithmetic(node: ast.AST) -> bool:
    """Whether Python's own meaning of this node is the constraint's, given integers."""
    if isinstance(node, ast.BinOp):
        has_list = any(isinstance(part, ast.List | ast.Tuple) for part in ast.walk(node))
        return isinstance(node.op, _OPERATORS) and not has_list
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) in _FUNCTIONS
    return not isinstance(node, ast.Constant) or isinstance(node.value, int)


class Condition:
    def __init__(self, text: str) -> None:
        self._text = text
        parsed = expression(text)
        self.names = tuple(sorted(parsed.names))
        self._on_integers: Callable[..., Any] | None = None
        if all(map(_is_integer_arithmetic, ast.walk(parsed.tree))):
            # `expression` admits no attribute, subscript or other function, so this can only do arithmetic.
            source = f"lambda {', '.join(self.names)}: ({ast.unparse(parsed.tree)})"
            self._on_integers = eval(source, {"__builtins__": {}, "true": True, "false": False} | _FUNCTIONS)

    def holds(self, variables: Mapping[str, Any]) -> bool:
        values = [variables[name] for name in self.names]
        if self._on_integers is not None and all(isinstance(value, (int, torch.SymInt)) for value in values):
            try:
                return bool(self._on_integers(*values))
            except ZeroDivisionError:
                # `expression` has its own rule for this.
                pass
        return _holds(self._text, self.names, tuple(map(_concrete, values)))


def _concrete(value: Any) -> Any:
    if isinstance(value, (int, torch.SymInt)) and not isinstance(value, bool):
        return operator.index(value)
    if isinstance(value, float):
        # `float` would leave a symbolic value symbolic.
        return float.fromhex(value.hex())
    return value
