"""Gives the process that runs a trial the folder, cores and variables of that trial."""

import contextlib
import os
import random
import sys
from collections.abc import Iterator, Sequence

from autotune.core.trial import SetupFault, Trial

# The size of the environment moves a program's stack, and with it how its data falls into cache lines and
# pages. A page's worth of sizes covers every alignment.
_PADDING = "AUTOTUNE_PADDING"
_MOST_PADDING = 4096


def use_cores(cores: Sequence[int]) -> None:
    """Pins this process, and resizes the thread pools of the libraries that are already loaded."""
    if not cores:
        return
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cores)
    stated = os.environ.get("OMP_NUM_THREADS", "")
    threads = max(1, int(stated)) if stated.isdigit() else len(cores)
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
    use_cores(trial.cores)


def apply_variables(trial: Trial) -> None:
    """Sets the run's variables. Call it after the build, which gets only its own part of them."""
    os.environ.update(trial.env)
    use_cores(trial.cores)


@contextlib.contextmanager
def padded() -> Iterator[None]:
    """Programs that start in the block get an environment of a random size, so none keeps a lucky layout."""
    os.environ[_PADDING] = "x" * random.SystemRandom().randrange(_MOST_PADDING)
    try:
        yield
    finally:
        del os.environ[_PADDING]
