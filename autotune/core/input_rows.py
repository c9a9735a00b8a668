"""The inputs of a search over many, and how much each counts."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from autotune.core.errors import InputError, shorten
from autotune.core.values import Inputs, is_number, key_of, plain

WEIGHT = "weight"


def weighted_rows(given: Iterable[Mapping[str, Any]]) -> tuple[list[Inputs], list[float]]:
    """A repeated row, as in a log of calls, has the sum of its weights. One of weight 0 is left out."""
    if isinstance(given, Mapping | str) or not isinstance(given, Iterable):
        raise InputError("the inputs are a list of dicts, like [{'m': 128}, {'m': 512}]")
    rows: dict[str, Inputs] = {}
    weights: dict[str, float] = {}
    for number, item in enumerate(given, 1):
        if not isinstance(item, Mapping):
            raise InputError(f"input {number} must be a dict, like {{'m': 128}}, not {shorten(repr(item))}")
        row = {name: plain(value) for name, value in item.items()}
        if not is_number(weight := row.pop(WEIGHT, 1)) or not 0 <= weight < math.inf:
            raise InputError(f"input {number}: the weight must be a number of at least 0, not {weight!r}")
        if (first := next(iter(rows.values()), row)).keys() != row.keys():
            raise InputError(f"input {number} has {', '.join(row)}, but the first has {', '.join(first)}")
        for name, value in row.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"input {number}: {name} is {value}")
        if weight:
            rows.setdefault(key := key_of(row), row)
            weights[key] = weights.get(key, 0.0) + weight
    if not rows:
        raise InputError("there is no input to tune on; give at least one, with a weight above 0")
    return list(rows.values()), list(weights.values())
