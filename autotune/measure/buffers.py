"""Watches the arrays, tensors and lists that a timed call can reach, to see whether it changes its inputs.

An output buffer changes too. It differs from an input in that what it held before the call does not matter.
"""

import cmath
import contextlib
import gc
import math
import operator
import sys
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from types import FunctionType, GeneratorType, ModuleType
from typing import Any

# Only samples are kept, so that watching adds nothing to the trial's time or memory.
_SAMPLES = 1024
_MOST_OBJECTS = 5000
_MOST_ITEMS_FOLLOWED = 64
_MOST_DEPTH = 8
# Smaller ones are counters and flags.
_LEAST_SIZE = 8
_SEQUENCES = (list, bytearray, array, deque)


def _is_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        # Reading from a lazy device would compile a graph.
        return value.layout == torch.strided and value.device.type in ("cpu", "cuda")
    return bool(numpy and isinstance(value, numpy.ndarray))


def _referents(value: Any) -> list[Any]:
    if isinstance(value, FunctionType):
        found = [value.__closure__, value.__defaults__, value.__kwdefaults__]
        # A library's globals are its own caches.
        if not value.__code__.co_filename.startswith((f"{sys.prefix}/lib", f"{sys.base_prefix}/lib")):
            found += map(value.__globals__.get, value.__code__.co_names)
        return found
    if isinstance(value, (*_SEQUENCES, tuple, set, dict)):
        return list(islice(value.values() if isinstance(value, dict) else value, _MOST_ITEMS_FOLLOWED))
    return [] if isinstance(value, ModuleType | type) or _is_array(value) else gc.get_referents(value)


def _reachable(call: Callable[[], Any]) -> Iterator[Any]:
    seen: dict[int, Any] = {}
    waiting = deque([(call, 0)])
    while waiting and len(seen) < _MOST_OBJECTS:
        value, depth = waiting.popleft()
        if id(value) not in seen and not isinstance(value, str | int | float):
            seen[id(value)] = value
            yield value
            waiting.extend((item, depth + 1) for item in _referents(value) if depth < _MOST_DEPTH)


def _has_items_left(value: Any) -> bool:
    """Whether it is an iterator that is known not to be used up."""
    if isinstance(value, GeneratorType):
        return value.gi_frame is not None
    is_built_in = type(value).__module__ == "builtins"
    return is_built_in and isinstance(value, Iterator) and operator.length_hint(value) > 0


def _same(one: Any, other: Any) -> bool:
    """Whether two items are about equal. Not exactly, since threads may add numbers up in any order."""
    if isinstance(one, float | complex) and isinstance(other, float | complex):
        return cmath.isclose(one, other, rel_tol=1e-3) or (cmath.isnan(one) and cmath.isnan(other))
    try:
        return one is other or bool(getattr(one, "__dict__", one) == getattr(other, "__dict__", other))
    except Exception:
        return True


class _Buffer:
    """Samples of one buffer, from `before` and `after` the first call."""

    def __init__(self, buffer: Any) -> None:
        self._buffer = buffer
        self._is_array = _is_array(buffer)
        self._shape = tuple(buffer.shape) if self._is_array else (len(buffer),)
        size = math.prod(self._shape)
        count = min(size, _SAMPLES) if size >= _LEAST_SIZE else 0
        # The offset keeps the samples from all falling in one column.
        self._places = [n * size // count + n * n % (size // count) for n in range(count)]
        self._held = self._take()
        self.before = self.after = self.sample()
        # Of the whole buffer after a call; None unless every call gives exactly the same.
        self.checksum: Any = None

    def _index(self, places: list[int]) -> tuple[list[int], ...]:
        axes = []
        for length in reversed(self._shape):
            axes.append([place % length for place in places])
            places = [place // length for place in places]
        return tuple(reversed(axes))

    def _raw(self) -> Any:
        return self._buffer.detach() if hasattr(self._buffer, "detach") else self._buffer

    def _take(self) -> Any:
        return (
            self._raw()[self._index(self._places)]
            if self._is_array
            else [self._buffer[place] for place in self._places]
        )

    def sample(self) -> list[Any]:
        return list(self._take().tolist()) if self._is_array else self._take()

    def current_checksum(self) -> Any:
        with contextlib.suppress(Exception):
            return self._raw().sum().item() if self._is_array else hash(tuple(self._buffer))
        return None

    def changed_places(self) -> list[int]:
        return [n for n, pair in enumerate(zip(self.before, self.after, strict=True)) if not _same(*pair)]

    def is_as_after(self) -> bool:
        # Scrambled samples move the rest of a large sorted array too little for samples to show.
        if self.checksum is not None and self.checksum != self.current_checksum():
            return False
        now = self.sample()
        places = self.changed_places()
        return sum(not _same(now[n], self.after[n]) for n in places) <= len(places) // 10

    def began_blank(self) -> bool:
        return all(_same(item, self.before[0]) for item in self.before)

    def scramble(self) -> None:
        """Fills the places that the call wrote from the first half of what it held, so no sort undoes it."""
        written = self.changed_places()
        places = [self._places[n] for n in written]
        order = [n // 2 + 1 for n in written]
        if self._is_array:
            self._raw()[self._index(places)] = self._held[order]
        else:
            for place, n in zip(places, order, strict=True):
                self._buffer[place] = self._held[n]


class BufferWatch:
    """Finds out whether a call changes its inputs. Make it before the first, and tell it of the first two."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self._buffers: list[_Buffer] = []
        self._lengths: list[tuple[Any, int]] = []
        self.changes_inputs = False
        self._reached = list(_reachable(call))
        self._iterators = list(filter(_has_items_left, self._reached))
        for value in self._reached:
            if isinstance(value, (*_SEQUENCES, set, dict)) and len(value) >= _LEAST_SIZE:
                self._lengths.append((value, len(value)))
            if isinstance(value, _SEQUENCES) or _is_array(value):
                # One that cannot be indexed is not watched.
                with contextlib.suppress(Exception):
                    if (buffer := _Buffer(value)).before:
                        self._buffers.append(buffer)

    def holds(self, value: Any) -> bool:
        return any(value is known for known in self._reached)

    def _keep(self, test: Callable[[_Buffer], Any]) -> None:
        kept = []
        for buffer in self._buffers:
            with contextlib.suppress(Exception):
                kept += [buffer] if test(buffer) else []
        self._buffers = kept

    def after_first_call(self) -> None:
        def changed(buffer: _Buffer) -> list[int]:
            buffer.after = buffer.sample()
            return buffer.changed_places()

        self._keep(changed)
        self._checksums = {buffer: buffer.current_checksum() for buffer in self._buffers}

    def before_second_call(self) -> None:
        """Notes inputs that were used up, and stops watching the buffers that `prepare` has put back."""
        self.changes_inputs = any(len(container) < length for container, length in self._lengths)
        self.changes_inputs |= not all(map(_has_items_left, self._iterators))
        self._keep(lambda buffer: not all(map(_same, buffer.sample(), buffer.before)))

    def after_second_call(self) -> None:
        self.changes_inputs |= self._any_moved()
        self._keep(lambda buffer: not buffer.began_blank())
        for buffer in self._buffers:
            if buffer.current_checksum() == self._checksums[buffer]:
                buffer.checksum = self._checksums[buffer]

    def _any_moved(self) -> bool:
        try:
            return not all(buffer.is_as_after() for buffer in self._buffers)
        except (IndexError, RuntimeError):
            return True

    @property
    def in_doubt(self) -> bool:
        return bool(self._buffers) and not self.changes_inputs

    def probe(self, call: Callable[[], Any]) -> None:
        """Settles the doubt with one more call, on scrambled buffers. Nothing can be timed after it."""
        try:
            for buffer in self._buffers:
                buffer.scramble()
            call()
        except Exception:
            self.changes_inputs = True
        self.changes_inputs |= self._any_moved()
