"""A session's limit in time. It is the only part of a session that reads the clock."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager


class OutOfTime(Exception):
    pass


class TimeLimit:
    """A deadline, `seconds` after it is made. Without `seconds`, it never comes."""

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = seconds or math.inf
        self._deadline = time.monotonic() + self.seconds
        self._held_back = 0.0

    @property
    def left(self) -> float:
        """The seconds that are left, including those that are held back."""
        return self._deadline - time.monotonic()

    @property
    def usable(self) -> float:
        """The seconds until `check` raises."""
        return self.left - self._held_back

    def hold_back(self, seconds: float) -> None:
        """Keeps the last so many seconds for what comes later."""
        self._held_back = seconds

    def check(self) -> None:
        if self.left <= self._held_back:
            raise OutOfTime

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The time that the block takes does not count."""
        began = time.monotonic()
        try:
            yield
        finally:
            self._deadline += time.monotonic() - began

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """There is no limit within the block, and the time that it takes does not count."""
        left = self.left
        self._deadline = math.inf
        try:
            yield
        finally:
            self._deadline = time.monotonic() + left
