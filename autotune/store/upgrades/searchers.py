"""Reads the state of a Ray Tune searcher that an earlier release pickled."""

import io
import pickle
from collections.abc import Callable
from typing import Any

from autotune.core.run import Status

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


def upgraded_state(state: dict[str, Any], ending: Callable[..., Any]) -> dict[str, Any]:
    """Gives a searcher's attributes as they are today. Those that were added since are left out.

    `ending` makes the record of a finished trial from its configuration, value and status.
    """
    state = dict(state)
    if "_finished" in state:
        _upgrade_from_0_1(state, ending)
    if "_series" not in state and state["_endings"]:
        # Up to release 0.2, every experiment stored its runs in the first series.
        state["_series"] = 0
    return state


def _upgrade_from_0_1(state: dict[str, Any], ending: Callable[..., Any]) -> None:
    state["_endings"] = [
        ending(config, value, Status.CRASHED if value is None else Status.OK)
        for config, value in state.pop("_finished")
    ]
    if state["_space"]:
        # Made anew, since it was pickled with that release's attributes.
        state["_space"] = state["_space"].narrowed(())
    state["_tree"] = {}
    for path, value in state["_fixed"].items():
        *parents, leaf = path.split("/")
        branch = state["_tree"]
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[leaf] = value
