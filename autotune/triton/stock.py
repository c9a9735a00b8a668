"""What the installed Triton does, where its releases differ."""

import re
from typing import Any

import triton

_OLDEST = (3, 6)
_VERSION = tuple(int(part) for part in re.findall(r"\d+", triton.__version__)[:2])
if _VERSION < _OLDEST:
    raise ImportError(
        f"autotune.triton needs Triton 3.6 or later, and {triton.__version__} is installed; "
        "upgrade it, with the PyTorch that it belongs to"
    )

# Before 3.8, it times a configuration that pruning has left alone, and so applies `reset_to_zero` too.
TIMES_A_LONE_SURVIVOR = _VERSION < (3, 8)
# It passes over a configuration that raises one of these. All are raised before the kernel starts.
UNUSABLE = (
    triton.runtime.errors.OutOfResources,
    triton.runtime.errors.PTXASError,
    triton.compiler.errors.CompileTimeAssertionFailure,
)


def jit_function(kernel: Any) -> Any:
    """What `triton.jit` made, below any autotuners and heuristics."""
    while hasattr(kernel.fn, "fn"):
        kernel = kernel.fn
    return kernel


def is_interpreted(kernel: Any) -> bool:
    return type(jit_function(kernel)).__name__ == "InterpretedFunction"


def report(kernel: Any, key: tuple[Any, ...], *, timed: bool) -> None:
    """Tells of a key's configuration through Triton's own listener and `TRITON_PRINT_AUTOTUNING`."""
    listener = getattr(triton.knobs.autotuning, "listener", None)
    if listener is not None:
        listener(
            fn=jit_function(kernel),
            key=key,
            best_config=kernel.best_config,
            configs_timings=kernel.configs_timings,
            duration=kernel.bench_time if timed else None,
            cache_hit=not timed,
        )
    if timed and triton.knobs.autotuning.print:
        print(
            f"Triton autotuning for function {kernel.base_fn.__name__} with key {key} took "
            f"{kernel.bench_time:.2f}s; best config selected: {kernel.best_config}"
        )
