"""Sums up what a run computed in a few kilobytes of JSON, and compares two such summaries.

Text and structure must be equal. Single numbers must agree to a tolerance, one by one. An array is
judged by its sketch; see `sketches`.
"""

import dataclasses
import enum
import hashlib
import math
import numbers
import os
import re
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autotune.core.errors import shorten
from autotune.core.run import Status
from autotune.core.trial import Check, Trial, TrialFailed

# NumPy takes long to import, and most commands give no array.
if TYPE_CHECKING:
    from autotune.measure.sketches import Sketch

DEFAULT_RTOL = 1e-5
_MOST_SINGLE_NUMBERS = 20_000
_EPSILON_OF_TEXT = 2.0**-23
_MOST_TEXT_BYTES = 16 << 20
_NUMBER_IN_TEXT = re.compile(r"(?<![\w.])([+-]?(?:\d{1,300}\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)(?!\w|\.\d)")
_NOT_FINITE_IN_TEXT = re.compile(r"\b(nan|inf|infinity)\b", re.IGNORECASE)


class _Summary:
    """Builds a summary. `like` is the one that it will be compared with, if that is known."""

    def __init__(self, like: Mapping[str, Any] | None = None) -> None:
        self._like = like or {}
        self._structure = hashlib.sha256()
        self._numbers: list[float] = []
        self._arrays: list[Sketch] = []
        # Whether it holds anything that a wrong computation would change.
        self.has_values = False

    def mark(self, label: object) -> None:
        self._structure.update(f"{label}\0".encode(errors="backslashreplace"))

    def add(self, value: Any) -> None:
        torch = sys.modules.get("torch")
        if value is None or isinstance(value, bool | str | bytes | bytearray):
            self.mark(repr(value))
            self.has_values |= value is False or bool(value)
        elif isinstance(value, numbers.Integral):
            self._add_number(int(value))
        elif isinstance(value, numbers.Real):
            self._add_number(float(value))
        elif isinstance(value, numbers.Complex):
            self.add([value.real, value.imag])
        elif torch is not None and isinstance(value, torch.Tensor):
            self._add_tensor(value, torch)
        elif hasattr(value, "__array__"):
            self._add_numpy(value)
        elif isinstance(value, Mapping):
            self._add_mapping(value)
        elif isinstance(value, set | frozenset):
            self.add(sorted(value, key=repr))
        elif isinstance(value, Iterable):
            self.mark("[")
            for item in value:
                self.add(item)
            self.mark("]")
        elif dataclasses.is_dataclass(value):
            self.add([getattr(value, field.name) for field in dataclasses.fields(value)])
        else:
            # The default repr holds an address, which differs from run to run.
            self.mark(re.sub(r" (at|@) 0x[0-9a-f]+", "", repr(value)))
            self.has_values |= not _is_opaque(value)

    def _add_mapping(self, mapping: Mapping[Any, Any]) -> None:
        """Adds keys and values, in the order of the keys. Keys alone do not count as a result."""
        self.mark("[")
        for key, item in sorted(mapping.items(), key=lambda item: repr(item[0])):
            had_values = self.has_values
            self.mark("[")
            self.add(key)
            self.has_values = had_values
            self.add(item)
            self.mark("]")
        self.mark("]")

    def _add_number(self, number: float) -> None:
        self.has_values |= isinstance(number, int) or math.isfinite(number)
        if abs(number) < 1e150:
            self.mark("#")
            self._numbers.append(number)
        else:
            self.mark(hex(number) if isinstance(number, int) else f"{number:.5e}")

    def add_text(self, text: str) -> None:
        # Text with a NaN and no digit is all labels.
        self.has_values = bool(text.strip()) and (
            any(map(str.isdigit, text)) or not _NOT_FINITE_IN_TEXT.search(text)
        )
        for position, part in enumerate(_NUMBER_IN_TEXT.split(text)):
            if position % 2:
                self._add_number(int(part) if part.lstrip("+-").isdigit() else float(part))
            else:
                self.mark(part)

    def _add_tensor(self, value: Any, torch: Any) -> None:
        tensor = value.detach().cpu().to_dense().resolve_conj().resolve_neg()
        if not tensor.is_floating_point():
            self._add_numpy(tensor.numpy())
            return
        # NumPy has no type for bfloat16.
        widened = tensor if tensor.dtype == torch.float64 else tensor.float()
        self._add_numpy(widened.numpy(), torch.finfo(tensor.dtype).eps)

    def _add_numpy(self, value: Any, epsilon: float | None = None) -> None:
        import numpy

        from autotune.measure.sketches import CHUNK

        array = numpy.asarray(value)
        if array.dtype.kind not in "biufc" or not array.ndim:
            self.add(array.tolist())
            return
        if array.dtype.kind == "c":
            self.mark("complex")
            array = numpy.stack([array.real, array.imag])
        self.mark(tuple(array.shape))
        flat = array.reshape(-1)
        if array.dtype.kind in "biu":
            for start in range(0, len(flat), CHUNK):
                self.mark(flat[start : start + CHUNK].tolist())
                self.has_values = True
            return
        counts = self._add_sketch(flat, epsilon or float(numpy.finfo(array.dtype).eps)).not_finite_counts
        for count in counts:
            self.mark(count)
        self.has_values |= sum(counts) < len(flat)

    def _add_sketch(self, flat: Any, epsilon: float) -> "Sketch":
        from autotune.measure.sketches import sketch_of

        details = self._like.get("array_details", [])[len(self._arrays) :]
        limits = [group["limit"] for group in details[0]["groups"]] if details else None
        self._arrays.append(sketch_of(flat, epsilon, limits))
        return self._arrays[-1]

    def _arrays_as_json(self) -> dict[str, Any]:
        if not self._arrays:
            return {"arrays": []}
        from autotune.measure import sketches

        lengths = [len(sketch) for sketch in self._like["arrays"]] if self._like else None
        return sketches.to_json(self._arrays, lengths)

    def to_json(self, preview: str) -> dict[str, Any]:
        singles = self._numbers
        whole = [number for number in singles if isinstance(number, int)]
        if len(singles) > _MOST_SINGLE_NUMBERS:
            # Text seldom has more digits than a single-precision number.
            self._add_sketch(singles, _EPSILON_OF_TEXT)
            singles = []
        return {
            "structure": self._structure.hexdigest(),
            "numbers": singles,
            "whole": [len(whole), hashlib.sha256(repr(whole).encode()).hexdigest()],
            **self._arrays_as_json(),
            "preview": shorten(preview, 60),
            "has_values": self.has_values,
        }


def _is_opaque(value: Any) -> bool:
    """Whether its repr says what or where it is, and not what it holds."""
    if isinstance(value, enum.Enum):
        return False
    return callable(value) or isinstance(value, os.PathLike) or repr(value).startswith("<")


def summarise(value: Any, like: Mapping[str, Any] | None = None) -> dict[str, Any]:
    summary = _Summary(like)
    summary.add(value)
    simple = value is None or isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 1e60)
    return summary.to_json(repr(value) if simple else "")


def summarise_text(text: str, like: Mapping[str, Any] | None = None) -> dict[str, Any]:
    summary = _Summary(like)
    summary.add_text(text)
    return summary.to_json(repr(text[:60]))


def summarise_file(path: Path, like: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Summarises a file. The numbers in a text get the tolerance; any other file must match exactly."""
    if path.stat().st_size <= _MOST_TEXT_BYTES:
        try:
            return summarise_text(path.read_bytes().decode(), like)
        except UnicodeDecodeError:
            pass
    with path.open("rb") as file:
        return summarise(f"sha256 {hashlib.file_digest(file, 'sha256').hexdigest()}")


@cache
def _structures_of_nothing() -> set[str]:
    values: tuple[Any, ...] = (None, "", b"", [], [None], [None, None], [[]], math.nan, math.inf, -math.inf)
    texts = ("", " ", "\n", "\r\n", "nan", "-nan", "NaN", "nan\n", "-nan\n", "NaN\n")
    return {summary["structure"] for summary in (*map(summarise, values), *map(summarise_text, texts))}


def holds_nothing(result: Mapping[str, Any] | None) -> bool:
    """Whether a comparison with this summary could show nothing. The first release did not note that."""
    if result is None or "has_values" in result:
        return not (result and result["has_values"])
    only_empty_arrays = result["arrays"] and not any(result["arrays"]) and not result["numbers"]
    return bool(only_empty_arrays) or result["structure"] in _structures_of_nothing()


def verified(result: dict[str, Any], trial: Trial, output: str = "") -> dict[str, Any] | None:
    """The summary, or None if it holds nothing. Raises TrialFailed when it is not the expected one."""
    is_empty = holds_nothing(result)
    if not holds_nothing(trial.expected) and (
        problem := difference(result, trial.expected, trial.check or Check())
    ):
        problem = "it gave no values, or only NaN, unlike the reference" if is_empty else problem
        raise TrialFailed(Status.WRONG_RESULT, problem, output)
    return None if is_empty else result


def difference(result: Mapping[str, Any], expected: Mapping[str, Any], check: Check) -> str | None:
    """How a result differs from the expected one, in words; None when it matches."""
    previews = result["preview"], expected["preview"]
    unequal = "got {}, expected {}".format(*previews) if all(previews) and len(set(previews)) > 1 else None
    if result["structure"] != expected["structure"] or len(result["arrays"]) != len(expected["arrays"]):
        return unequal or "its text, shape or count of non-finite numbers differs"
    rtol = DEFAULT_RTOL if check.rtol is None else check.rtol
    (count, digest), (wanted_count, wanted_digest) = result["whole"], expected["whole"]
    is_exact = check.rtol is None and not check.atol
    for got, wanted in zip(result["numbers"], expected["numbers"], strict=True):
        if abs(got - wanted) > check.atol + rtol * abs(wanted):
            is_whole = is_exact and isinstance(got, int) and isinstance(wanted, int)
            return f"got {got}, expected {wanted}" + f" (rtol {rtol:g})" * (not is_whole)
    if is_exact and count == wanted_count and digest != wanted_digest:
        return unequal or "its whole numbers differ"
    return _difference_of_arrays(result, expected, check) if expected["arrays"] else None


def _difference_of_arrays(result: Mapping[str, Any], expected: Mapping[str, Any], check: Check) -> str | None:
    from autotune.measure import sketches

    rtol = DEFAULT_RTOL if check.rtol is None else check.rtol
    for index, wanted in enumerate(expected["arrays"]):
        details = result["array_details"][index]
        error = sketches.distance(result["arrays"][index], wanted)
        size = math.hypot(*wanted)
        if not error <= check.atol * math.sqrt(details["buckets"]) + rtol * size:
            return f"relative error {error / size if size else math.inf:.2g} (rtol {rtol:g})"
        # A baseline file may hold a reference without them.
        if "array_details" in expected:
            is_stated = check.rtol is not None
            wanted_details = expected["array_details"][index]
            problem = sketches.difference_in_detail(
                details, wanted_details, rtol, check.atol, is_stated=is_stated
            )
            if problem:
                return problem
    return None
