"""`autotune.Call`: the call that a registered function returns, when a plain function cannot say enough."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True)
class Call:
    """The call to time, for one that works in place or has metrics of its own.

    `prepare` runs untimed before each call, to reset what the call changes. `verify` is what is compared
    after a call in place of its return value: a buffer, several of them, or a function that returns them.
    `metrics` is given the call's result, untimed, and returns further metrics by name.
    """

    function: Callable[[], Any]
    _: KW_ONLY
    prepare: Callable[[], Any] | None = None
    verify: Any = None
    metrics: Callable[[Any], Mapping[str, float]] | None = None

    def __call__(self) -> Any:
        """For use outside a sweep, such as in the function's own tests."""
        if self.prepare:
            self.prepare()
        return self.result(self.function())

    def result(self, returned: Any) -> Any:
        if self.verify is None:
            return returned
        return self.verify() if callable(self.verify) else self.verify
