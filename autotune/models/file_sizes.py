"""The sizes of inputs that name files. A job's time follows them, where a file's name says nothing."""

import os
from contextlib import suppress
from pathlib import Path

from autotune.core.job import Job
from autotune.core.values import Inputs
from autotune.store.store import Store

_KIND = "input-sizes"
_PREFIX = "the bytes of "


def size_name(name: str) -> str:
    """What the size of an input is called among a job's numbers."""
    return _PREFIX + name


def is_size(name: str) -> bool:
    return name.startswith(_PREFIX)


def measure_sizes(inputs: Inputs, folder: Path) -> dict[str, int]:
    """The bytes of each input that is the path of a file, as seen from `folder`."""
    sizes = {}
    for name, value in inputs.items():
        # Most texts are no path, and some cannot even be looked up as one.
        with suppress(OSError, ValueError):
            if isinstance(value, str) and (path := folder / os.path.expanduser(value)).is_file():
                sizes[name] = path.stat().st_size
    return sizes


def sizes_path(store: Store, workload: str) -> Path:
    return store.document_path(_KIND, workload)


def recorded_sizes(store: Store, workload: str) -> dict[str, dict[str, int]]:
    """By job key and input: the sizes that the files had when each job last ran."""
    return store.document(_KIND, workload) or {}


def record_sizes(store: Store, job: Job, sizes: dict[str, int]) -> None:
    known = recorded_sizes(store, job.workload)
    if known.get(job.key) != sizes:
        store.save_document(_KIND, job.workload, known | {job.key: sizes})
