"""Compares the tensors that a configuration leaves with those that the first one leaves.

An output buffer may already hold the right answer, from an earlier call. So each configuration also runs on
outputs that were filled with wrong values, where anything that it fails to write shows.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch

from autotune.triton.source import accesses

# Of a value, plus of its tensor's mean size. Half precision, summed in another order, stays within it.
TOLERANCE = 1e-2
# Values from this size on, and this many times all others, are a mask such as -1e9, and set no scale.
_LEAST_MASK = 1e4
_MASK_GAP = 100
_INTEGERS_BY_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def tensors_in(argument: Any) -> list[torch.Tensor]:
    if isinstance(argument, torch.Tensor):
        return [argument]
    if isinstance(argument, tuple):
        return [tensor for item in argument for tensor in tensors_in(item)]
    # A tensor descriptor and a reinterpreted tensor hold theirs as `base`.
    base = getattr(argument, "base", None)
    return [base] if isinstance(base, torch.Tensor) else []


def _writable(tensor: torch.Tensor) -> torch.Tensor:
    """A view that autograd does not watch, and that has each element of a broadcast only once."""
    once = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in tensor.stride())
    return tensor.data[once]


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(_INTEGERS_BY_SIZE[tensor.element_size()])


def _is_same(found: torch.Tensor, expected: torch.Tensor) -> bool:
    return _bits(found).equal(_bits(expected))


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def _sizes(tensor: torch.Tensor) -> torch.Tensor:
    return _widened(tensor).nan_to_num(0, 0, 0).abs()


def _typical_size(tensor: torch.Tensor) -> float:
    sizes = _sizes(tensor)
    is_large = sizes >= _LEAST_MASK
    if is_large.any() and not is_large.all():
        ordinary = sizes[~is_large]
        if sizes[is_large].min() > _MASK_GAP * ordinary.max():
            return float(ordinary.mean())
    return float(sizes.mean(dtype=torch.float64))


def _is_close(found: torch.Tensor, expected: torch.Tensor, tolerance: float) -> bool:
    if _is_same(found, expected):
        return True
    if not expected.is_floating_point():
        return False
    slack = tolerance * _typical_size(expected)
    return _widened(found).allclose(_widened(expected), tolerance, slack, equal_nan=True)


def _spoil(tensor: torch.Tensor, answer: torch.Tensor) -> None:
    """Fills the tensor with values that are far from the answer's. A NaN might send a kernel astray."""
    if answer.is_floating_point():
        size = float(_sizes(answer).max()) or 1.0
        values = _widened(answer)
        tensor.copy_(torch.full_like(values, size).masked_fill_(values > 0, -size))
    else:
        _bits(tensor).copy_(_bits(answer) ^ 1)


class Verifier:
    """Checks the configurations of one call. The first launch that it is given is the reference."""

    def __init__(self, jitted: Any, given: Mapping[str, Any], tolerance: float) -> None:
        self._tolerance = tolerance
        named = [(name, tensor) for name, value in given.items() for tensor in tensors_in(value)]
        named = [(name, tensor) for name, tensor in named if tensor.numel()]
        self._tensors = [_writable(tensor) for _, tensor in named]
        self._before = [tensor.clone() for tensor in self._tensors]
        # What the reference leaves, from the call's own tensors and from spoilt outputs.
        self._expected: list[torch.Tensor] | None = None
        self._expected_from_spoilt: list[torch.Tensor] | None = None

        used = accesses(jitted)
        read = {tensor.untyped_storage().data_ptr() for name, tensor in named if name in used.read}
        # Integers that the kernel reads may be indices or locks, and wrong ones could crash it.
        self._outputs = [
            place
            for place, (name, tensor) in enumerate(named)
            if name in used.written
            and (tensor.is_floating_point() or tensor.untyped_storage().data_ptr() not in read)
        ]

    def restore(self) -> None:
        # A tensor that was made in inference mode can be written to only there.
        with torch.inference_mode():
            for tensor, before in zip(self._tensors, self._before, strict=True):
                if not _is_same(tensor, before):
                    _bits(tensor).copy_(_bits(before))

    def accepts(self, launch: Callable[[], None]) -> bool:
        self.restore()
        launch()
        if self._expected is None:
            self._expected = self._snapshot()
        if not self._matches(self._expected):
            self.restore()
            return False
        if not self._outputs:
            return True

        self.restore()
        with torch.inference_mode():
            for place in self._outputs:
                _spoil(self._tensors[place], self._expected[place])
        try:
            launch()
            if self._expected_from_spoilt is None:
                self._expected_from_spoilt = self._snapshot()
            return self._matches(self._expected_from_spoilt)
        finally:
            self.restore()

    def _snapshot(self) -> list[torch.Tensor]:
        """Copies only the tensors that changed."""
        pairs = zip(self._tensors, self._before, strict=True)
        return [before if _is_same(tensor, before) else tensor.clone() for tensor, before in pairs]

    def _matches(self, expected: list[torch.Tensor]) -> bool:
        pairs = zip(self._tensors, expected, strict=True)
        return all(_is_close(found, wanted, self._tolerance) for found, wanted in pairs)
