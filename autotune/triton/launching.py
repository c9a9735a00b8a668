"""`Autotuner.run`: launches a kernel, and at a key's first call chooses its configuration."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import torch
import triton

from autotune.store.files import warn_once
from autotune.triton import stock
from autotune.triton.rules import Rules
from autotune.triton.searching import Search
from autotune.triton.timing import Timings

# Two threads that time kernels at once would disturb each other. One autotuner may wrap another.
_TUNING = threading.RLock()
# As torchrun, Open MPI, MPICH and srun set them.
_RANK_COUNTS = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


def run(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    tuning = getattr(kernel, "autotune_tuning", None)
    if len(kernel.configs) == 1 and (tuning is None or not tuning.rules.constraints):
        return _launch(kernel, kernel.configs[0], args, kwargs)
    key = _cache_key(kernel, args, kwargs)
    config = kernel.cache.get(key)
    if config is not None:
        return _launch(kernel, config, args, kwargs)
    if "torch._dynamo" in sys.modules:
        # After a graph break, `torch.compile` would go on to compile the search itself.
        return torch.compiler.disable(_first_launch)(kernel, key, args, kwargs)
    return _first_launch(kernel, key, args, kwargs)


def _first_launch(kernel: Any, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with _TUNING:
        if key in kernel.cache:
            return _launch(kernel, kernel.cache[key], args, kwargs)
        if not hasattr(kernel, "autotune_tuning"):
            kernel.autotune_tuning = Tuning(kernel, Rules(kernel), None)
        kernel.nargs = dict(zip(kernel.arg_names, args, strict=False))
        try:
            return kernel.autotune_tuning.choose_and_launch(key, args, kwargs)
        finally:
            kernel.nargs = None


def _cache_key(kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Stock Triton's own, since libraries read and fill `kernel.cache`."""
    given = dict(zip(kernel.arg_names, args, strict=False))
    for name, value in kwargs.items():
        if name in kernel.arg_names:
            given[name] = value
    key = [given[name] for name in kernel.keys if name in given]
    key += [str(value.dtype) for value in given.values() if hasattr(value, "dtype")]
    return tuple(key)


def _launch(kernel: Any, config: triton.Config, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    kernel.best_config = config
    options = config.all_kwargs()
    if config.pre_hook is not None:
        config.pre_hook(dict(zip(kernel.arg_names, args, strict=False)) | kwargs | options)
    return kernel.fn.run(*args, **kwargs, **options)


def _is_capturing() -> bool:
    return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()


def _has_other_ranks() -> bool:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_world_size() > 1
    sizes = [os.environ.get(name, "") for name in _RANK_COUNTS]
    return any(size.isdigit() and int(size) > 1 for size in sizes)


class Tuning:
    """Chooses one kernel's configurations."""

    def __init__(self, kernel: Any, rules: Rules, name: str | None) -> None:
        self.rules = rules
        # Whether the constraints ruled anything out in the last pruning.
        self.was_constrained = False
        self._kernel = kernel
        self._search = Search(kernel, rules, name)
        # Ranks can keep in step under stock Triton only with a timer of their own, since its timer repeats a
        # kernel for a fixed time, and only without `cache_results`.
        self._may_need_lockstep = kernel._do_bench is not None and not kernel.cache_results

    def choose_and_launch(self, key: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        kernel = self._kernel
        given = kernel.nargs | kwargs
        if len(kernel.configs) == 1:
            allowed = self.rules.constrained(kernel.configs, given)
            stock_would_time = False
        else:
            allowed = list(kernel.prune_configs(kwargs))
            stock_would_time = len(allowed) > 1 or self.was_constrained or stock.TIMES_A_LONE_SURVIVOR
        if not allowed:
            raise ValueError(f"pruning left no configuration of {kernel.base_fn.__name__}")
        for config in allowed:
            if stock_would_time and kwargs.keys() & config.kwargs.keys():
                # This raises stock's error for a knob that the caller has passed too.
                kernel._bench(*args, config=config, **kwargs)

        only_compiles = bool(kwargs.get("warmup"))
        timings = Timings(kernel, args, kwargs, allowed, self.rules.tolerance)
        errors = []
        for config, is_final in self._preferred(timings, can_time=not only_compiles and not _is_capturing()):
            if stock_would_time and not only_compiles:
                # Kernels rely on this: after timing, stock Triton clears `reset_to_zero` once more.
                kernel.pre_hook(given | config.all_kwargs(), reset_only=True)
            try:
                result = _launch(kernel, config, args, kwargs)
            except stock.UNUSABLE as error:
                errors.append(error)
                continue
            if is_final and not only_compiles:
                kernel.cache[key] = config
                kernel.configs_timings = timings.milliseconds
                stock.report(kernel, key, timed=timings.has_timed)
            return result
        raise errors[0]

    def _preferred(self, timings: Timings, *, can_time: bool) -> Iterator[tuple[triton.Config, bool]]:
        """Yields configurations until one can be launched, each with whether to keep it for the key."""
        kernel = self._kernel
        allowed = list(timings.allowed)
        kernel.bench_time = 0.0
        if self.rules.table is not None:
            while allowed:
                pick = self.rules.table_pick(allowed, timings.given)
                yield pick, True
                allowed = [config for config in allowed if config is not pick]
            return
        # One that the constraints leave alone is timed, so that a table will have it.
        if len(allowed) == 1 and not self.was_constrained:
            yield allowed[0], True
            return

        in_lockstep = self._may_need_lockstep and _has_other_ranks()
        winner = None if in_lockstep else self._search.stored_winner(timings)
        if winner is not None:
            yield winner, True
        if not can_time:
            if not timings.given.get("warmup"):
                name = kernel.base_fn.__name__
                warn_once(f"{name} cannot be tuned while a CUDA graph is captured; call it once before")
            for config in allowed:
                yield config, False
            return

        began = time.perf_counter()
        ranked = self._search.ranked(timings, time_all=in_lockstep)
        kernel.bench_time = time.perf_counter() - began
        # If none works, launching them raises what stock Triton would.
        for config in ranked or allowed:
            yield config, True
