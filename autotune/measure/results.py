"""Sums up what a run computed in a few kilobytes of JSON, and compares two such summaries.

Text and structure must be equal. Single numbers must agree to a tolerance, one by one. An array is
judged by its relative L2 error, which a count sketch keeps however large the array is.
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
from typing import Any

from autotune.core.errors import shorten
from autotune.core.run import Status
from autotune.core.trial import Check, Trial, TrialFailed

DEFAULT_RTOL = 1e-5
_BUCKETS = 4093
_CHUNK = _BUCKETS * 256
_MOST_SINGLE_NUMBERS = 20_000
_MOST_TEXT_BYTES = 16 << 20
_NUMBER_IN_TEXT = re.compile(r"(?<![\w.])([+-]?(?:\d{1,300}\.?\d*|\.\d+)(?:[eE][+-]?\d{1,3})?)(?!\w|\.\d)")
_NOT_FINITE_IN_TEXT = re.compile(r"\b(nan|inf|infinity)\b", re.IGNORECASE)


def _signs(index: Any) -> Any:
    return (((index * 2654435761) >> 15) & 1) * 2 - 1


class _Summary:
    def __init__(self) -> None:
        self._structure = hashlib.sha256()
        self._numbers: list[float] = []
        self._arrays: list[list[float]] = []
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
            tensor = value.detach().cpu().to_dense().resolve_conj()
            self._add_array(tensor, tensor.is_complex(), not tensor.is_floating_point(), torch)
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
        """Its keys alone are no result."""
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

    def _add_numpy(self, value: Any) -> None:
        import numpy

        array = numpy.asarray(value)
        if array.dtype.kind in "biufc" and array.ndim:
            self._add_array(array, array.dtype.kind == "c", array.dtype.kind in "biu", numpy)
        else:
            self.add(array.tolist())

    def _add_array(self, array: Any, is_complex: bool, is_whole: bool, library: Any) -> None:
        """`library` is NumPy or torch; only calls that the two share are used."""
        if is_complex:
            self.mark("complex")
            array, is_whole = library.stack([array.real, array.imag]), False
        if not array.ndim:
            self.add(array.item())
            return
        self.mark(tuple(array.shape))
        flat = array.reshape(-1)
        sketch = library.zeros(_BUCKETS, dtype=library.float64)
        for start in range(0, len(flat), _CHUNK):
            part = flat[start : start + _CHUNK]
            if is_whole:
                self.mark(part.tolist())
                self.has_values = True
                continue
            padded = library.zeros(math.ceil(len(part) / _BUCKETS) * _BUCKETS, dtype=library.float64)
            padded[: len(part)] = part
            broken = ~library.isfinite(padded)
            self.mark(int(broken.sum()))
            self.has_values |= int(broken.sum()) < len(part)
            padded[broken] = 0
            sketch += (
                (padded * _signs(library.arange(start, start + len(padded)))).reshape(-1, _BUCKETS).sum(0)
            )
        if not is_whole:
            self._arrays.append(sketch[: len(flat)].tolist())

    def to_json(self, preview: str) -> dict[str, Any]:
        singles, arrays = self._numbers, self._arrays
        whole = [number for number in singles if isinstance(number, int)]
        if len(singles) > _MOST_SINGLE_NUMBERS:
            sketch = [0.0] * _BUCKETS
            for index, number in enumerate(singles):
                sketch[index % _BUCKETS] += number * _signs(index)
            singles, arrays = [], [*arrays, sketch]
        return {
            "structure": self._structure.hexdigest(),
            "numbers": singles,
            "whole": [len(whole), hashlib.sha256(repr(whole).encode()).hexdigest()],
            "arrays": arrays,
            "preview": shorten(preview, 60),
            "has_values": self.has_values,
        }


def _is_opaque(value: Any) -> bool:
    """Whether its repr says what or where it is, and not what it holds."""
    if isinstance(value, enum.Enum):
        return False
    return callable(value) or isinstance(value, os.PathLike) or repr(value).startswith("<")


def summarise(value: Any) -> dict[str, Any]:
    summary = _Summary()
    summary.add(value)
    simple = value is None or isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 1e60)
    return summary.to_json(repr(value) if simple else "")


def summarise_text(text: str) -> dict[str, Any]:
    summary = _Summary()
    summary.add_text(text)
    return summary.to_json(repr(text[:60]))


def summarise_file(path: Path) -> dict[str, Any]:
    """The numbers in a text file get the tolerance; any other file must match byte for byte."""
    if path.stat().st_size <= _MOST_TEXT_BYTES:
        try:
            return summarise_text(path.read_bytes().decode())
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
    for got, wanted in zip(result["arrays"], expected["arrays"], strict=True):
        error, size = math.dist(got, wanted), math.hypot(*wanted)
        if not error <= check.atol * math.sqrt(len(wanted)) + rtol * size:
            return f"relative error {error / size if size else math.inf:.2g} (rtol {rtol:g})"
    return None
