"""Gives each kernel a workload of its own, although many kernels share a name such as `fwd_kernel`.

The first to be tuned has the plain name, `triton.fwd_kernel`. Others get `triton.their.module.fwd_kernel`.
A kernel keeps its name when it is edited, and when it is moved unchanged.
"""

import gc
import itertools
import weakref
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType

from filelock import FileLock

from autotune.store.files import warn_once
from autotune.store.store import Store

_KIND = "triton-names"
_LOCK_SECONDS = 10


@dataclass(frozen=True, eq=False)
class Identity:
    plain_name: str
    long_name: str
    # Where it is defined. An edit keeps this.
    place: str
    # A digest of its source, key and configurations. A move keeps this.
    definition: str

    @classmethod
    def of(cls, function: FunctionType, given_name: str | None, definition: str) -> "Identity":
        if given_name:
            return cls(given_name, given_name, given_name, definition)
        module = function.__module__
        if module == "__main__":
            spec = function.__globals__.get("__spec__")
            # A notebook has no file, and a new name for each cell.
            module = spec.name if spec else Path(function.__globals__.get("__file__", "main")).stem
        name = function.__name__
        return cls(
            f"triton.{name}", f"triton.{module}.{name}", f"{module}:{function.__qualname__}", definition
        )


# The kernels that this process still has, by home and workload. Two of them from one place are not an edit.
_in_use: weakref.WeakValueDictionary[tuple[Path, str], Identity] = weakref.WeakValueDictionary()


def workload_name(identity: Identity, store: Store) -> str:
    lock = store.document_path(_KIND, identity.plain_name).with_suffix(".lock")
    lock.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock, timeout=_LOCK_SECONDS):
        owners = store.document(_KIND, identity.plain_name) or {}
        name = _known_name(identity, owners, store) or _new_name(identity, owners)
        owner = {"place": identity.place, "definition": identity.definition}
        if owners.get(name) != owner:
            store.save_document(_KIND, identity.plain_name, owners | {name: owner})
    _in_use[store.home, name] = identity
    if name != identity.plain_name:
        warn_once(f"another kernel is stored as {identity.plain_name}, so this one is stored as {name}")
    return name


def _known_name(identity: Identity, owners: dict[str, dict[str, str]], store: Store) -> str | None:
    for name, owner in owners.items():
        if owner["definition"] == identity.definition:
            return name
    for name, owner in owners.items():
        if owner["place"] == identity.place:
            if (store.home, name) in _in_use:
                # A kernel that a notebook has defined again lives on in a reference cycle.
                gc.collect()
            if (store.home, name) not in _in_use:
                return name
    return None


def _new_name(identity: Identity, owners: dict[str, dict[str, str]]) -> str:
    numbered = (f"{identity.long_name}-{number}" for number in itertools.count(2))
    names = itertools.chain([identity.plain_name, identity.long_name], numbered)
    return next(name for name in names if name not in owners)
