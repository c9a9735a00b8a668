"""Find a job's best settings in the fewest real runs."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Loaded on first use: `import autotune` must not cost a program the import of Ray or torch.
_PUBLIC = {
    "AutotuneError": "autotune.core.errors",
    "Call": "autotune.core.call",
    "Decision": "autotune.core.decision",
    "DualProcessSearcher": "autotune.cluster.searcher",
    "InputError": "autotune.core.errors",
    "Objective": "autotune.stats.objective",
    "Space": "autotune.space.space",
    "Table": "autotune.tables.table",
    "TableTuner": "autotune.api.table_tuner",
    "Tuner": "autotune.api.tuner",
    "best_config": "autotune.api.best",
    "param_space": "autotune.cluster.tune_space",
    "register": "autotune.workloads.functions",
    "sweep": "autotune.api.sweeping",
    "trainable": "autotune.cluster.trainable",
}
__all__ = list(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'autotune' has no attribute {name!r}")
    from autotune.core.installation import naming_missing_packages

    with naming_missing_packages(f"autotune.{name}"):
        return getattr(import_module(_PUBLIC[name]), name)


def __dir__() -> list[str]:
    return __all__
