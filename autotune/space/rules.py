"""Constraints and conditions on the knobs of a space."""

import ast
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from autotune.core.errors import InputError
from autotune.core.spelling import is_number, parse_number
from autotune.core.values import INACTIVE
from autotune.space import intervals
from autotune.space.expressions import expression
from autotune.space.knobs import Choice, Knob
from autotune.space.residuals import residual

if TYPE_CHECKING:
    from autotune.space.conditions import Conditions

_MOST_REMEMBERED = 200_000


class Predicate:
    """An expression on the knobs. It reads few of them, so most of its answers repeat and are remembered."""

    def __init__(self, text: str, knobs: Mapping[str, Knob], constants: Mapping[str, Any]) -> None:
        self.text = text
        self.expression = expression(text)
        self.expression.check_names([*knobs, *constants])
        self.reads = [name for name in knobs if name in self.expression.names]
        self.constants = {name: constants[name] for name in self.expression.names if name not in knobs}
        self._answers: dict[str, bool | None] = {}
        for name in self.reads:
            self._check_is_unambiguous(name, knobs[name])

    def _check_is_unambiguous(self, name: str, knob: Knob) -> None:
        """Refuses `v != 3.10` where 3.1 and 3.10 are both values, since it cannot say which is meant."""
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
                        f"the constraint {self.text!r} cannot tell {name}={twin} from "
                        f"{name}={float(str(twin))}; compare it with text, like {name} != '{twin}'"
                    )

    def answer(self, config: Mapping[str, Any]) -> bool | None:
        """Whether it holds; None if that depends on a knob that the configuration lacks."""
        values = [config.get(name, INACTIVE) for name in self.reads]
        if (key := repr(values)) in self._answers:
            return self._answers[key]
        answer = self.expression.answer(self.constants | dict(zip(self.reads, values, strict=True)))
        if len(self._answers) < _MOST_REMEMBERED:
            self._answers[key] = answer
        return answer


class Rule(Predicate):
    """A constraint. It does not apply where an inactive knob leaves it open."""

    def __init__(
        self, text: str, knobs: Mapping[str, Knob], constants: Mapping[str, Any], conditions: "Conditions"
    ) -> None:
        if not isinstance(text, str):
            raise InputError(f"a constraint is text, like 'tile > threads', not {text!r}")
        super().__init__(text, knobs, constants)
        self._conditions, self._deciding = conditions, conditions.ancestors(self.reads)
        self._conditional = [name for name in self.reads if name in conditions.stated]
        self._bounds: dict[tuple[str, ...], intervals.Bounds] = {}
        # All that its answer depends on.
        self.knobs = [name for name in knobs if name in self.reads or name in self._deciding]

    def holds(self, values: Mapping[str, Any]) -> bool:
        """Whether the values meet it. Those of inactive knobs may be among them, and do not count."""
        if self._conditional:
            values = self._conditions.active({name: values[name] for name in self.knobs if name in values})
        return self.answer(values) is not False

    def verdict(self, spans: Mapping[str, intervals.Span], values: Mapping[str, Any]) -> intervals.Span:
        """Whether it holds while each name lies in its span. `values` has those with just one value."""
        if not self._deciding <= values.keys():
            return intervals.EITHER
        deciding = self._conditions.active({name: values[name] for name in self._deciding})
        idle = tuple(name for name in self._conditional if not self._conditions.is_active(name, deciding))
        if idle not in self._bounds:
            text = residual(self.text, dict.fromkeys(idle, INACTIVE)) if idle else self.text
            self._bounds[idle] = intervals.bounds_of(expression(text).tree)
        return intervals.truth(self._bounds[idle](spans, values))

    def multiples(self, whole_knobs: set[str]) -> Iterator[tuple[str, int]]:
        """Each knob that must divide a number, as in `px * py == 256` or `n % tile == 0`, and that number."""
        if self._conditional and len(self.reads) > 1:
            return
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
                factors = _factors(product)
                total = expression(ast.unparse(number))
                if set(factors) <= whole_knobs and total.names <= self.constants.keys():
                    value = total.exactly(self.constants) if total.holds(self.constants) else 0
                    yield from ((name, abs(value)) for name in factors if isinstance(value, int) and value)


def _factors(node: ast.expr) -> list[str]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return _factors(node.left) + _factors(node.right)
    return [ast.unparse(node)]
