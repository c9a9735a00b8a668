"""Times configurations on the arguments of one call, each at most once."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import triton

from autotune.core.errors import InputError
from autotune.core.run import Status
from autotune.core.values import format_config
from autotune.store.files import warn_once
from autotune.triton import stock
from autotune.triton.verifying import Verifier, tensors_in

# A timer may round a very short time to zero, which has no logarithm.
_SHORTEST_SECONDS = 1e-9


def _wall_time(call: Callable[[], Any], quantiles: Sequence[float]) -> list[float]:
    """A `do_bench` for the interpreter. Triton's own needs a GPU."""
    times = []
    for _ in range(3):
        began = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - began))
    return [statistics.median(times)] * len(quantiles)


def _median_of(timing: Any) -> float:
    return float(timing[0] if isinstance(timing, list | tuple) else timing)


class Timings:
    """One call's timings. With a tolerance, each configuration must also leave what the first does."""

    def __init__(
        self,
        kernel: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        allowed: Sequence[triton.Config],
        tolerance: float | None,
    ) -> None:
        self._kernel = kernel
        self._args = args
        self._kwargs = kwargs
        self._tolerance = tolerance
        self._verifier: Verifier | None = None
        self.given = kernel.nargs | kwargs
        self.allowed = allowed
        # What `do_bench` gave for each configuration, as Triton's `configs_timings` has it.
        self.milliseconds: dict[triton.Config, Any] = {}
        # By the identity of the Config, which a pruner or a hook may change.
        self._results: dict[int, tuple[float | None, Status]] = {}
        # What the user's kernel, hooks or timer raised. It must reach the caller, unlike an error of ours.
        self.users_error: Exception | None = None

    @property
    def has_timed(self) -> bool:
        return bool(self._results)

    def was_measured(self, config: triton.Config) -> bool:
        return id(config) in self._results

    def ranked(self) -> list[triton.Config]:
        """Those that were measured and worked, fastest first."""
        seconds = {place: result[0] for place, result in self._results.items() if result[0] is not None}
        worked = [config for config in self.allowed if id(config) in seconds]
        return sorted(worked, key=lambda config: seconds[id(config)])

    def measure(self, config: triton.Config) -> tuple[float | None, Status]:
        """The configuration's seconds, or None, and its status."""
        if self._tolerance is not None:
            # The first that runs is the reference, so none may come before it.
            for earlier in self.allowed:
                if earlier is config or self.ranked():
                    break
                self._measure_once(earlier)
        return self._measure_once(config)

    def _measure_once(self, config: triton.Config) -> tuple[float | None, Status]:
        if id(config) not in self._results:
            self._results[id(config)] = self._time_and_verify(config)
        return self._results[id(config)]

    def _time_and_verify(self, config: triton.Config) -> tuple[float | None, Status]:
        kernel = self._kernel
        if self._tolerance is not None and self._verifier is None:
            with self._users_code():
                if not any(tensors_in(value) for value in self.given.values()):
                    raise InputError("`verify` compares the kernel's tensors, and it was given none")
            self._verifier = Verifier(stock.jit_function(kernel), self.given, self._tolerance)
        if kernel._do_bench is None and stock.is_interpreted(kernel):
            kernel._do_bench = _wall_time
        with self._users_code():
            timing = kernel._bench(*self._args, config=config, **self._kwargs)
            self.milliseconds[config] = timing
        if not math.isfinite(_median_of(timing)):
            return None, Status.UNSUPPORTED
        if self._verifier is not None and not self._verifier.accepts(lambda: self._launch(config)):
            name = kernel.base_fn.__name__
            warn_once(f"{name} gives another result with {format_config(config.all_kwargs())}; not using it")
            self.milliseconds[config] = [math.inf] * 3
            return None, Status.WRONG_RESULT
        return max(_median_of(timing) / 1000, _SHORTEST_SECONDS), Status.OK

    def _launch(self, config: triton.Config) -> None:
        """Launches once, as a key's first call does. Timing would repeat it, and `restore_value` undo it."""
        options = config.all_kwargs()
        with self._users_code():
            self._kernel.pre_hook(self.given | options, reset_only=True)
            if config.pre_hook:
                config.pre_hook(self.given | options)
            self._kernel.fn.run(*self._args, **self._kwargs, **options)

    @contextmanager
    def _users_code(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.users_error = error
            raise

    def finish(self) -> None:
        """Puts back the tensors that were verified, and frees their copies."""
        if self._verifier is not None:
            self._verifier.restore()
            self._verifier = None
