"""The inputs of a search over many, and how much each counts."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from autotune.core.errors import InputError, shorten
from autotune.core.limits import MOST_INPUT_ROWS, MOST_INPUTS
from autotune.core.values import Inputs, is_number, key_of, plain

WEIGHT = "weight"


class NumberCell(str):
    """A cell such as `1.024,5`. An input of text gets it as written, and a numeric one gets its value."""

    # None where it could be read in two ways.
    number: float | None = None


def check_row_count(count: int) -> None:
    if count > MOST_INPUT_ROWS:
        raise InputError(
            f"there are more than the limit of {MOST_INPUT_ROWS:,} rows of inputs; "
            f"give each input once, with its count in the column {WEIGHT!r}"
        )


def limited_rows(rows: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """Lists the rows, without reading a generator past the limit."""
    listed = list(itertools.islice(rows, MOST_INPUT_ROWS + 1))
    check_row_count(len(listed))
    return listed


def _check_input_count(count: int) -> None:
    if count > MOST_INPUTS:
        raise InputError(
            f"{count:,} different inputs are more than the limit of {MOST_INPUTS:,}; "
            "tune on a sample of them, since a table serves the others too"
        )


def combined_rows(
    rows: Sequence[Mapping[str, Any]], values: Mapping[str, Sequence[Any]]
) -> list[dict[str, Any]]:
    """Joins each row with each combination of the values. Refuses too many before it makes any."""
    combinations = math.prod(map(len, values.values()))
    distinct = {key_of({**row, WEIGHT: None}) for row in rows}
    _check_input_count(len(distinct) * combinations)
    check_row_count(len(rows) * combinations)
    return [
        {**row, **dict(zip(values, combination, strict=True))}
        for row in rows
        for combination in itertools.product(*values.values())
    ]


def weighted_rows(given: Iterable[Mapping[str, Any]]) -> tuple[list[Inputs], list[float]]:
    """The distinct inputs, and their weights. A repeated row's add up, and one of weight 0 is left out."""
    if isinstance(given, Mapping | str) or not isinstance(given, Iterable):
        raise InputError("the inputs are a list of dicts, like [{'m': 128}, {'m': 512}]")
    rows: dict[str, Inputs] = {}
    weights: dict[str, float] = {}
    for number, item in enumerate(given, 1):
        check_row_count(number)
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
    _check_input_count(len(rows))
    if not rows:
        raise InputError("there is no input to tune on; give at least one, with a weight above 0")
    return list(rows.values()), list(weights.values())
