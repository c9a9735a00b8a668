"""The changes that lead from one configuration to another, and the configurations on the way back."""

from collections.abc import Collection, Sequence
from typing import Any

from autotune.core.values import Config, key_of
from autotune.space.space import Space


class Changes:
    """Changes from `origin`, within what all the `spaces` allow. They have the same knobs."""

    def __init__(self, spaces: Sequence[Space], origin: Config) -> None:
        self._spaces = spaces
        self._space = spaces[0]
        self._origin = self._space.defaults | origin

    def before(self, knob: str) -> Any:
        """The knob's value in the origin. If it is inactive there, the value at which it comes in."""
        return self._origin[knob]

    def of(self, config: Config) -> list[str]:
        """The knobs that are changed. One that only came in with its parent is not."""
        return [knob for knob, value in config.items() if key_of(value) != key_of(self._origin[knob])]

    def undone(self, config: Config, knobs: Collection[str]) -> Config | None:
        """The configuration without the changes to these knobs; None if a constraint forbids that."""
        kept = {knob: config[knob] for knob in self.of(config) if knob not in knobs}
        found = self._space.active(self._origin | kept)
        is_undone = set(self.of(found)) <= kept.keys()
        return found if is_undone and all(found in space for space in self._spaces) else None
