"""Finds switches that exclude each other, and so stand for one choice among several values."""

import math
from collections.abc import Sequence

import numpy as np

from autotune.core.values import Config
from autotune.space.space import Space

# Most spaces have no such switches, and so many configurations are enough to show it.
_FIRST_LOOK = 300


def exclusive_switches(space: Space) -> list[tuple[str, ...]]:
    """Groups of on/off knobs of which no valid configuration has two on, in the order of the knobs."""
    names = [
        name
        for name, knob in space.knobs.items()
        if knob.size == 2 and name not in space.optional and sorted(knob.values, key=bool) == [0, 1]
    ]
    is_full_grid = space.grid_size == math.prod(float(knob.size) for knob in space.knobs.values())
    if len(names) < 2 or (is_full_grid and not space.constraints) or not space.listed:
        return []
    stride = len(space.listed) // _FIRST_LOOK + 1
    if not _groups_in(space.listed[::stride], names, even_if_never_on=True):
        return []
    return _groups_in(space.listed, names, even_if_never_on=False)


def _groups_in(
    configs: Sequence[Config], names: Sequence[str], *, even_if_never_on: bool
) -> list[tuple[str, ...]]:
    is_on = np.array([[config[name] for name in names] for config in configs], dtype=float)
    on_together = is_on.T @ is_on
    groups: list[list[int]] = []
    for switch in range(len(names)):
        if not on_together[switch, switch] and not even_if_never_on:
            continue
        # The values of one choice are usually declared side by side, so the last group is tried first.
        fitting = [group for group in reversed(groups) if not on_together[switch, group].any()]
        if fitting:
            fitting[0].append(switch)
        else:
            groups.append([switch])
    return [tuple(names[switch] for switch in group) for group in groups if len(group) > 1]
