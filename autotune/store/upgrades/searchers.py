"""Reads the state of a Ray Tune searcher that an earlier release pickled."""

import io
import pickle
from typing import Any

# A pickle names each class by its module. These modules have moved from `core` to the package given.
_MOVED_FROM_CORE = {
    "objective": "stats",
    **dict.fromkeys(("conditions", "enumeration", "exact", "expressions", "intervals", "knobs"), "space"),
    **dict.fromkeys(("listing", "residuals", "rules", "solver", "space"), "space"),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package, _, leaf = module.rpartition(".")
        if package == "autotune.core" and leaf in _MOVED_FROM_CORE:
            module = f"autotune.{_MOVED_FROM_CORE[leaf]}.{leaf}"
        return super().find_class(module, name)


def unpickle(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()
