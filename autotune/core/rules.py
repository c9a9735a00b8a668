"""One constraint of a space."""

import ast
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from autotune.core import intervals
from autotune.core.errors import InputError
from autotune.core.expressions import expression
from autotune.core.knobs import Choice, Knob
from autotune.core.spelling import is_number, parse_number

_MOST_REMEMBERED = 200_000


class Rule:
    """It reads few knobs, so most of its answers repeat and are remembered."""

    def __init__(self, text: str, knobs: Mapping[str, Knob], constants: Mapping[str, Any]) -> None:
        if not isinstance(text, str):
            raise InputError(f"a constraint is text, like 'tile > threads', not {text!r}")
        self.expression = expression(text)
        self.expression.check_names([*knobs, *constants])
        self.knobs = [name for name in knobs if name in self.expression.names]
        self.constants = {name: constants[name] for name in self.expression.names if name not in knobs}
        self._answers: dict[str, bool] = {}
        for name in self.knobs:
            self._check_is_unambiguous(name, knobs[name])

    def _check_is_unambiguous(self, name: str, knob: Knob) -> None:
        """`v != 3.10` cannot say which is meant where 3.1 and 3.10 are both values."""
        values = knob.values if isinstance(knob, Choice) else ()
        texts = [value for value in values if isinstance(value, str) and "." in value]
        numbers = set(filter(is_number, values)) if texts else set()
        twin = next((text for text in texts if parse_number(text) in numbers), None)
        for node in ast.walk(self.expression.tree) if twin else ():
            if isinstance(node, ast.Compare) and any(
                isinstance(side, ast.Name) and side.id == name for side in (node.left, *node.comparators)
            ):
                literals = [part.value for part in ast.walk(node) if isinstance(part, ast.Constant)]
                if any(map(is_number, literals)):
                    raise InputError(
                        f"the constraint {self.expression.text!r} cannot tell {name}={twin} from "
                        f"{name}={float(str(twin))}; compare it with text, like {name} != '{twin}'"
                    )

    def holds(self, config: Mapping[str, Any]) -> bool:
        key = repr([config[name] for name in self.knobs])
        answer = self._answers.get(key)
        if answer is None:
            answer = self.expression.holds({**self.constants, **config})
            if len(self._answers) < _MOST_REMEMBERED:
                self._answers[key] = answer
        return answer

    @cached_property
    def bounds(self) -> intervals.Bounds:
        return intervals.bounds_of(self.expression.tree)

    def multiples(self, whole_knobs: set[str]) -> Iterator[tuple[str, int]]:
        """Each knob that must divide a number, as in `px * py == 256` or `n % tile == 0`, and that number."""
        tree = self.expression.tree
        is_conjunction = isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And)
        for node in ast.iter_child_nodes(tree) if is_conjunction else [tree]:
            match node:
                case ast.Compare(ast.BinOp(number, ast.Mod(), product), [ast.Eq()], [ast.Constant(0)]):
                    pairs = [(product, number)]
                case ast.Compare(left, [ast.Eq()], [right]):
                    pairs = [(left, right), (right, left)]
                case _:
                    pairs = []
            for product, number in pairs:
                factors, total = _factors(product), expression(ast.unparse(number))
                if set(factors) <= whole_knobs and total.names <= self.constants.keys():
                    value = total.exactly(self.constants) if total.holds(self.constants) else 0
                    yield from ((name, abs(value)) for name in factors if isinstance(value, int) and value)


def _factors(node: ast.expr) -> list[str]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return _factors(node.left) + _factors(node.right)
    return [ast.unparse(node)]
