"""Sums up an array of any size in a few hundred numbers, from which its L2 distance to another follows.

That distance alone would let huge values, such as a mask of -1e9, hide any error in the small ones. So each
group of far smaller values gets a sketch of its own, of the array clipped to that group's size. Clipping
never widens a difference, so it does not matter on which side of the limit a value falls.
"""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# Stored references have up to this many buckets, and are folded to compare with a shorter sketch.
_BUCKETS = 4093
_MOST_KEPT = 509
_FEWEST_KEPT = 31
_KEPT_FOR_ALL_ARRAYS = 4096
CHUNK = _BUCKETS * 256
# Binary exponents, as `frexp` gives them, and where 0 is counted.
_LOWEST_EXPONENT = -1075
_EXPONENTS = 2101
# Values count as far smaller from 2**10 times. They are a group if they are more than the thin end of the
# larger ones: a share of the array, or set apart by a gap.
_FAR_OCTAVES = 10
_GAP_OCTAVES = 5
_LEAST_SHARE = 0.01
_MOST_GROUPS = 4
# Sums of large values leave rounding errors of so many units in their last place, also in small results.
_ROUNDING_UNITS = 1000
_MOST_ROUNDING = 1e-3


@dataclass
class Sketch:
    whole: list[float]
    # For each group of small values: its `limit`, the `count` and `norm` of those within it, its `sketch`.
    groups: list[dict[str, Any]]
    largest: float
    epsilon: float
    # How many values are not finite in each chunk, and a digest of their kinds and places.
    not_finite_counts: list[int]
    not_finite: str


def _signs(start: int, count: int) -> Any:
    index = np.arange(start, start + count, dtype=np.int64)
    return (((index * 2654435761) >> 15) & 1) * 2 - 1


def _bucket_sums(signed: Any) -> Any:
    padded = np.pad(signed, (0, -len(signed) % _BUCKETS))
    return padded.reshape(-1, _BUCKETS).sum(0)


def _chunks(flat: Any) -> Iterator[tuple[int, Any]]:
    for start in range(0, len(flat), CHUNK):
        yield start, np.array(flat[start : start + CHUNK], dtype=np.float64)


def sketch_of(flat: Any, epsilon: float, limits: Sequence[float] | None = None) -> Sketch:
    """`flat` is a NumPy vector or a list. `limits` are those of the reference's groups, if there is one."""
    size = min(len(flat), _BUCKETS)
    whole = np.zeros(_BUCKETS)
    exponents = np.zeros(_EXPONENTS, dtype=np.int64)
    largest = 0.0
    counts = []
    digest = hashlib.sha256()
    for start, part in _chunks(flat):
        places = np.flatnonzero(~np.isfinite(part))
        counts.append(len(places))
        kinds = np.nan_to_num(part[places], nan=0, posinf=1, neginf=2).astype(np.int64)
        digest.update(((places + start) * 3 + kinds).tobytes())
        part[places] = 0
        whole += _bucket_sums(part * _signs(start, len(part)))
        largest = max(largest, float(np.abs(part).max()))
        if limits is None:
            bins = np.where(part == 0, 0, np.frexp(part)[1] - _LOWEST_EXPONENT)
            exponents += np.bincount(bins, minlength=_EXPONENTS)
    groups = [_group(flat, limit) for limit in (_limits(exponents) if limits is None else limits)]
    return Sketch(whole[:size].tolist(), groups, largest, epsilon, counts, digest.hexdigest()[:16])


def _limits(exponents: Any) -> list[float]:
    """The size of each group of far smaller values, from how many values have each exponent."""
    limits: list[float] = []
    top = int(np.flatnonzero(exponents).max(initial=0))
    while top > _FAR_OCTAVES and len(limits) < _MOST_GROUPS:
        bound = top - _FAR_OCTAVES
        smaller = exponents[: bound + 1]
        if not smaller.any():
            break
        next_top = int(np.flatnonzero(smaller).max())
        is_many = smaller.sum() > _LEAST_SHARE * exponents[: top + 1].sum()
        is_apart = smaller.sum() > exponents[bound + 1 : bound + 1 + _GAP_OCTAVES].sum()
        if not is_many and not is_apart:
            break
        # Zeros alone have no size of their own, and are compared at that of 1 or less.
        size = next_top or min(bound, -_LOWEST_EXPONENT)
        limits.append(math.ldexp(1, size + _LOWEST_EXPONENT + 1))
        top = next_top
    return limits


def _group(flat: Any, limit: float) -> dict[str, Any]:
    sums = np.zeros(_BUCKETS)
    count = 0
    norm = 0.0
    for start, part in _chunks(flat):
        within = part[np.abs(part) < limit]
        count += len(within)
        norm = math.hypot(norm, limit * float(np.linalg.norm(within / limit)))
        clipped = np.clip(np.nan_to_num(part), -limit, limit)
        sums += _bucket_sums(clipped * _signs(start, len(part)))
    return {"limit": limit, "count": count, "norm": norm, "sketch": sums[: len(flat)].tolist()}


def folded(sketch: Sequence[float], length: int) -> list[float]:
    """A shorter sketch of the same array."""
    if len(sketch) <= length:
        return list(sketch)
    signed = np.array(sketch) * np.random.RandomState(0).choice([-1, 1], len(sketch))
    return list(np.bincount(np.arange(len(sketch)) % length, weights=signed).tolist())


def to_json(sketches: Sequence[Sketch], lengths: Sequence[int] | None) -> dict[str, Any]:
    """The sketches as JSON: of the reference's `lengths`, or else the shorter the more there are."""
    own_length = max(_FEWEST_KEPT, min(_MOST_KEPT, _KEPT_FOR_ALL_ARRAYS // max(len(sketches), 1)))
    if lengths is None or len(lengths) != len(sketches):
        lengths = [own_length] * len(sketches)
    arrays = []
    details = []
    for sketch, length in zip(sketches, lengths, strict=True):
        arrays.append(folded(sketch.whole, length))
        details.append(
            {
                "buckets": len(sketch.whole),
                "largest": sketch.largest,
                "epsilon": sketch.epsilon,
                "not_finite": sketch.not_finite,
                "groups": [group | {"sketch": folded(group["sketch"], length)} for group in sketch.groups],
            }
        )
    return {"arrays": arrays, "array_details": details}


def distance(one: Sequence[float], other: Sequence[float]) -> float:
    length = min(len(one), len(other))
    return math.dist(folded(one, length), folded(other, length))


def difference_in_detail(
    got: Mapping[str, Any], wanted: Mapping[str, Any], rtol: float, atol: float, *, is_stated: bool
) -> str | None:
    """What the L2 distance of two arrays does not show. `is_stated`: the user chose `rtol`."""
    if got["not_finite"] != wanted["not_finite"]:
        return "its NaN and infinite values differ in kind or place"
    epsilon = max(got["epsilon"], wanted["epsilon"])
    rounding = min(_ROUNDING_UNITS * epsilon * wanted["largest"], _MOST_ROUNDING)
    floor = max(atol, rounding, rtol * min(wanted["largest"], 1.0) if is_stated else 0.0)
    own = {group["limit"]: group for group in got["groups"]}
    for group in wanted["groups"]:
        if group["limit"] not in own:
            continue
        error = distance(own[group["limit"]]["sketch"], group["sketch"])
        root_of_count = math.sqrt(max(group["count"], 1))
        if not error <= floor * root_of_count + rtol * group["norm"]:
            return (
                f"its values below {group['limit']:.2g} are off by about {error / root_of_count:.2g} "
                f"(rtol {rtol:g}); if that is rounding, set `verify.atol`"
            )
    return None
