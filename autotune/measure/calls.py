"""Makes a function's timed calls: resets before each, verifies the first, and checks that they are alike."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from autotune.core.call import Call
from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.trial import Check, Trial
from autotune.measure import results, usage
from autotune.measure.buffers import BufferWatch
from autotune.measure.devices import device_of
from autotune.measure.process.watchdog import Watchdog
from autotune.measure.ranks import OneRank
from autotune.measure.repeats import time_limit

_RESET = "Reset its inputs, untimed, by returning `autotune.Call(call, prepare=reset)`"
CHANGES_INPUTS = Doubt(
    DoubtKind.WORK_LEFT_DONE,
    f"the call changes its own inputs, so its repeats time other work than its first. {_RESET}",
)
_OTHER_RESULT = Doubt(
    DoubtKind.WORK_LEFT_DONE,
    f"the call gives another result the second time, so its repeats may time other work. {_RESET}",
)
_CACHED = Doubt(
    DoubtKind.WORK_LEFT_DONE,
    f"the call's repeats only hand back the result of its first, so no work is timed. {_RESET}",
)
_LAZY = Doubt(
    DoubtKind.UNTIMED_WORK,
    "the call returns an iterator, whose work is done after the timing; return `list(...)` of it",
)
_UNVERIFIED = Doubt(
    DoubtKind.NOTHING_VERIFIED,
    "nothing was verified: the call returns no values that can be compared (None, nothing, only NaN, or an "
    "opaque object). Return its output, or name it by returning `autotune.Call(call, verify=buffer)`",
)
# A look-up in a cache, as against the call that filled it.
_CACHED_SECONDS = 5e-5
_CACHED_FACTOR = 100
# Short against the meter's window, and long against one wait for the device.
_BURST_SECONDS = 0.01
_MOST_SHARED_NUMBER = 256


class Calls:
    """One rank's calls. Only rank 0's result is verified."""

    def __init__(self, call: Any, trial: Trial, ranks: OneRank, rank: int, watchdog: Watchdog):
        self._call = call if isinstance(call, Call) else Call(call)
        self._trial, self.device, self._ranks, self._watchdog = trial, device_of(trial), ranks, watchdog
        self._verifies = rank == 0 and trial.check is not None
        self._count = 0
        self.prepares = self._call.prepare is not None
        self.result: Any = None
        self.doubts: list[Doubt] = []
        # Spent in `prepare` and in checks.
        self.untimed_seconds = 0.0
        # Of this process: the CPU time of each call, and the most memory in any, without set-up and checks.
        self.cpu_seconds: list[float] = []
        self._peak_gb = 0.0
        usage.reset_own_peak()

    @property
    def peak_gb(self) -> float:
        return max(self._peak_gb, usage.own_peak_gb())

    def timed(self, extra_seconds: float = 0.0) -> float:
        """The seconds of one more call, on the slowest rank."""
        if self.prepares or self._count < 3:
            self._untimed(self._before, "preparing the call")
            # The ranks start together.
            self._ranks.slowest(0.0)
        self._watchdog.arm(*time_limit(self._trial, extra_seconds))
        cpu_began = time.process_time()
        seconds, returned = self.device.timed(self._call.function)
        self.cpu_seconds.append(time.process_time() - cpu_began)
        self._count += 1
        if self._count <= 2:
            # By something besides this frame and the argument.
            is_kept = sys.getrefcount(returned) > 2
            self._untimed(partial(self._after, seconds, returned, is_kept), "verifying its result")
        return self._ranks.slowest(max(seconds, 1e-9))

    def in_a_burst(self, typical_seconds: float) -> float:
        """The mean seconds of calls made back to back, as the job makes them, with no cache flushed."""
        count = 1 if self.prepares else math.ceil(_BURST_SECONDS / max(typical_seconds, _BURST_SECONDS / 1e4))
        self._untimed(self.prepare, "preparing the call")
        self._watchdog.arm(*time_limit(self._trial, self._trial.timeout))

        def burst() -> None:
            for _ in range(count):
                self._call.function()

        return self.device.clocked(burst)[0] / count

    def _untimed(self, work: Callable[[], None], doing: str) -> None:
        self._watchdog.arm(self._trial.timeout + 60, f"{doing} took longer than the timeout")
        began, self._peak_gb = time.perf_counter(), self.peak_gb
        work()
        usage.reset_own_peak()
        self.untimed_seconds += time.perf_counter() - began

    def prepare(self) -> None:
        if self._call.prepare:
            self._call.prepare()
            self.device.synchronize()

    def _before(self) -> None:
        self.prepare()
        if self._count == 0:
            self.watch = BufferWatch(self._call.function)
        elif self._count == 1:
            self.watch.before_second_call()

    def _after(self, seconds: float, returned: Any, is_kept: bool) -> None:
        if self._count == 1:
            # The call may have been the first to use a device.
            self.device = device_of(self._trial)
            self.watch.after_first_call()
            self.doubts += [_LAZY] if isinstance(returned, Iterator) else []
            # Python shares None and small numbers, and an output buffer is returned again by design.
            is_shared = returned is None or (isinstance(returned, int) and returned <= _MOST_SHARED_NUMBER)
            may_be_cached = is_kept and not is_shared and not self.watch.holds(returned)
            self._first = seconds, returned if may_be_cached else object()
            if self._verifies:
                self.result = results.verified(self._summary(returned), self._trial)
                self.doubts += [_UNVERIFIED] if self.result is None else []
            return
        self.watch.after_second_call()
        if self.result and results.difference(
            self._summary(returned), self.result, self._trial.check or Check()
        ):
            self.doubts.append(_OTHER_RESULT)
        elif returned is self._first[1] and seconds < min(_CACHED_SECONDS, self._first[0] / _CACHED_FACTOR):
            self.doubts.append(_CACHED)
        del self._first

    def _summary(self, returned: Any) -> dict[str, Any]:
        return results.summarise(self._call.result(returned))

    def report(self, seconds: float) -> dict[str, float]:
        self.prepare()
        return self.device.report(self._call.function, seconds)

    def probe(self) -> None:
        self.prepare()
        self.watch.probe(lambda: self.device.timed(self._call.function))
