"""Gives the process that runs a trial exactly the cores, threads and devices of that trial."""

import contextlib
import os
import sys
from collections.abc import Collection, Sequence

from autotune.core.trial import SetupFault, Trial

_THREAD_COUNTS = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("NUMEXPR_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
)


def use_cores(cores: Sequence[int], threads: int, keep: Collection[str]) -> None:
    """Ray pins nothing, and thread counts set by it or by a shell would hide a knob's effect."""
    if not cores:
        return
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    for name in ("OMP_THREAD_LIMIT", *_THREAD_COUNTS):
        if name not in keep:
            os.environ.pop(name, None)
    # The other libraries follow OMP_NUM_THREADS when their own variable is not set.
    count = os.environ.setdefault("OMP_NUM_THREADS", str(threads))
    if count.isdigit():
        _resize_loaded_pools(max(1, int(count)))


def _resize_loaded_pools(threads: int) -> None:
    """A preloaded library has already read its variables."""
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)
    if "numpy" in sys.modules:
        with contextlib.suppress(ImportError):
            import threadpoolctl

            threadpoolctl.threadpool_limits(threads, user_api="blas")


def enter(trial: Trial) -> None:
    try:
        os.chdir(trial.folder)
    except OSError as error:
        raise SetupFault(f"cannot enter its folder {trial.folder}: {error.strerror}") from None
    os.environ["PWD"] = trial.folder
    # Ray runs its workers at a low priority, which only a privileged user can undo.
    if os.getpriority(os.PRIO_PROCESS, 0) > 0:
        with contextlib.suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, 0, 0)
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(trial.gpu_ids)
    os.environ["NEURON_RT_VISIBLE_CORES"] = ",".join(trial.neuron_ids)
    use_cores(trial.cores, threads=len(trial.cores), keep=())


def apply_variables(trial: Trial) -> None:
    """The spec's [env], which is for the run; the build has its own part of it."""
    os.environ.update(trial.env)
    use_cores(trial.cores, threads=len(trial.cores), keep=trial.env)
