"""Makes a function's timed calls: resets before each, verifies the first, and checks that they are alike."""

import inspect
import math
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from autotune.core.call import Call
from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.trial import Check, Trial
from autotune.measure import lazy, results, usage
from autotune.measure.buffers import BufferWatch
from autotune.measure.devices import device_of
from autotune.measure.own_metrics import own_metrics
from autotune.measure.process.watchdog import Watchdog
from autotune.measure.ranks import OneRank
from autotune.measure.repeats import time_limit

_RESET = "Reset its inputs, untimed, by returning `autotune.Call(call, prepare=reset)`"
_ESCAPE = "If you mean to time it so, give `prepare=lambda: None`"
_CHANGES_INPUTS = "the call changes its own inputs, so its repeats time other work than its first"
_OTHER_RESULT = "the call gives another result the second time"
_CACHED = "the call's repeats only hand back the result of its first, so no work is timed"
_UNVERIFIED = Doubt(
    DoubtKind.NOTHING_VERIFIED,
    "nothing was verified: the call returns no values that can be compared (None, nothing, only NaN, or an "
    "opaque object). Return its output, or name it by returning `autotune.Call(call, verify=buffer)`",
)
# A look-up in a cache, as against the call that filled it.
_CACHED_SECONDS = 5e-5
_CACHED_FACTOR = 100
# A second call that gives another result this much sooner had less to do.
_SPENT_FACTOR = 10
_SPENT_SECONDS = 0.001
# Short against the meter's window, and long against one wait for the device.
_BURST_SECONDS = 0.01
_MOST_SHARED_NUMBER = 256


class Calls:
    """One rank's calls. Only rank 0's result is verified."""

    def __init__(self, call: Any, trial: Trial, ranks: OneRank, rank: int, watchdog: Watchdog):
        self._call = call if isinstance(call, Call) else Call(call)
        self._function: Callable[[], Any] = self._first_call
        self._trial = trial
        self.device = device_of(trial)
        self._ranks = ranks
        self._watchdog = watchdog
        self._verifies = rank == 0 and trial.check is not None
        self._reports = rank == 0
        self._count = 0
        self.prepares = self._call.prepare is not None
        self.result: Any = None
        self.metrics: dict[str, float] = {}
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

    def _first_call(self) -> Any:
        """Makes the first call. Later ones get no wrapper, unless this one leaves work to be finished."""
        function = self._call.function
        returned = function()
        if not lazy.is_lazy(returned):
            self._function = function
            return returned
        self._function = lambda: lazy.finished(function())
        return lazy.finished(returned)

    def _about_state(self, evidence: str) -> Doubt:
        """Refuses the sweep, unless the user has said what to reset, or has turned the checks off."""
        if self.prepares or not self._trial.compares:
            return Doubt(DoubtKind.STATE_KEPT, evidence)
        return Doubt(DoubtKind.WORK_LEFT_DONE, f"{evidence}. {_RESET}. {_ESCAPE}")

    @property
    def changes_inputs(self) -> Doubt:
        return self._about_state(_CHANGES_INPUTS)

    def timed(self, extra_seconds: float = 0.0) -> float:
        """The seconds of one more call, on the slowest rank."""
        if self.prepares or self._count < 3:
            self._untimed(self._before, "preparing the call")
            # The ranks start together.
            self._ranks.slowest(0.0)
        self._watchdog.arm(*time_limit(self._trial, extra_seconds))
        cpu_began = time.process_time()
        seconds, returned = self.device.timed(self._function)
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
                self._function()

        return self.device.clocked(burst)[0] / count

    def _untimed(self, work: Callable[[], None], doing: str) -> None:
        self._watchdog.arm(self._trial.own_timeout, f"{doing} took longer than the timeout")
        began = time.perf_counter()
        self._peak_gb = self.peak_gb
        work()
        usage.reset_own_peak()
        self.untimed_seconds += time.perf_counter() - began

    def prepare(self) -> None:
        if self._call.prepare:
            prepared = self._call.prepare()
            if inspect.isawaitable(prepared):
                lazy.finished(prepared)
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
            # Python shares None and small numbers, and an output buffer is returned again by design.
            is_shared = returned is None or (isinstance(returned, int) and returned <= _MOST_SHARED_NUMBER)
            may_be_cached = is_kept and not is_shared and not self.watch.holds(returned)
            self._first = seconds, returned if may_be_cached else object()
            self.metrics = own_metrics(self._call, returned) if self._reports else {}
            if self._verifies and not self._is_judged_by_its_metrics():
                self.result = results.verified(self._summary(returned), self._trial)
                self.doubts += [_UNVERIFIED] if self.result is None else []
            return
        self.watch.after_second_call()
        if self.result and results.difference(
            self._summary(returned), self.result, self._trial.check or Check()
        ):
            # A call that draws random numbers gives another result too, but takes as long.
            if self._first[0] > max(seconds * _SPENT_FACTOR, _SPENT_SECONDS):
                self.doubts.append(self._about_state(f"{_OTHER_RESULT}, and far sooner"))
            else:
                self.doubts.append(
                    Doubt(DoubtKind.STATE_KEPT, f"{_OTHER_RESULT}; only its first is verified")
                )
        elif returned is self._first[1] and seconds < min(_CACHED_SECONDS, self._first[0] / _CACHED_FACTOR):
            self.doubts.append(self._about_state(_CACHED))
        del self._first

    def _is_judged_by_its_metrics(self) -> bool:
        """Whether the objective scores the result, which may then differ unless the user forbids that."""
        trial = self._trial
        says_what_must_match = self._call.verify is not None or trial.check != Check() or trial.expected
        return not says_what_must_match and not self.metrics.keys().isdisjoint(trial.judged_metrics)

    def _summary(self, returned: Any) -> dict[str, Any]:
        return results.summarise(self._call.result(returned), like=self._trial.expected)

    def report(self, seconds: float) -> dict[str, float]:
        self.prepare()
        return self.device.report(self._function, seconds)

    def probe(self) -> None:
        self.prepare()
        self.watch.probe(lambda: self.device.timed(self._function))
