"""One machine's part of a dispatch table: a few configurations, and a decision tree over the inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from autotune.core.errors import InputError
from autotune.core.input_tests import Test
from autotune.core.values import Config, Inputs
from autotune.space.expressions import expression


@dataclass(frozen=True)
class Branch:
    test: Test
    then: "Node"
    otherwise: "Node"


# A leaf is the number of an entry.
Node = Branch | int


def leaves(node: Node) -> Iterator[int]:
    if isinstance(node, Branch):
        yield from leaves(node.then)
        yield from leaves(node.otherwise)
    else:
        yield node


@dataclass(frozen=True)
class Entry:
    config: Config
    # What its constraints ask of the inputs, with the knobs' values written in.
    requires: tuple[str, ...] = ()
    fails_on: tuple[Inputs, ...] = ()

    def allows(self, inputs: Mapping[str, Any]) -> bool:
        if any(all(inputs[name] == value for name, value in row.items()) for row in self.fails_on):
            return False
        conditions = list(map(expression, self.requires))
        try:
            return all(condition.holds(inputs) for condition in conditions)
        except InputError as error:
            # What has no value for these inputs, such as log2(0), is not met. Generated code does the same.
            if isinstance(error.__cause__, ArithmeticError | TypeError | ValueError):
                return False
            raise


@dataclass(frozen=True)
class HeldOutSpeed:
    """Mean shares of the best speed on inputs that were held out."""

    table: float
    single_setting: float
    inputs: int


@dataclass(frozen=True)
class DispatchRule:
    """Where the tree does not apply, or its pick is not allowed, the first entry that is allowed counts."""

    entries: tuple[Entry, ...]
    tree: Node
    # The tree applies while each number is within its bounds, and each other input has a listed value.
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)
    values: dict[str, list[Any]] = field(default_factory=dict)
    # None with too few inputs to hold any out.
    forecast: HeldOutSpeed | None = None

    def covers(self, inputs: Mapping[str, Any]) -> bool:
        within = all(low <= inputs[name] <= high for name, (low, high) in self.bounds.items())
        return within and all(inputs[name] in values for name, values in self.values.items())

    def pick(self, inputs: Mapping[str, Any], *, use_tree: bool = True) -> Entry | None:
        node = self.tree if use_tree and self.covers(inputs) else 0
        while isinstance(node, Branch):
            node = node.then if node.test.holds(inputs) else node.otherwise
        return next((entry for entry in (self.entries[node], *self.entries) if entry.allows(inputs)), None)
