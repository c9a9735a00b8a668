"""What the parts share: held-out tuners on throw-away stores, and printing."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from autotune.core.job import Machine
from autotune.core.values import Config, key_of
from autotune.learning.replay_spaces import RecordedSpace
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store


def data_file(name: str) -> Path:
    path = Path(os.environ.get("AUTOTUNE_DATA", "../shared/data")) / name
    if not path.exists():
        raise SystemExit(f"there is no {path}; set AUTOTUNE_DATA (see docs/search-quality.md)")
    return path


@contextmanager
def store_of(
    spaces: Iterable[RecordedSpace],
    workloads: Iterable[WorkloadRecord] = (),
    machines: Iterable[Machine] = (),
) -> Iterator[Store]:
    with tempfile.TemporaryDirectory(prefix="autotune-quality-") as folder:
        store = Store(Path(folder))
        for record in workloads:
            store.save_workload(record)
        for machine in machines:
            store.save_machine(machine)
        store.add_all(run for space in spaces for run in space.runs)
        yield store


def percent(recorded: RecordedSpace, config: Config) -> float:
    return recorded.percents[key_of(config)]


def best_percent(recorded: RecordedSpace, tried: Iterable[Config]) -> float:
    return max(percent(recorded, config) for config in tried)


def geometric_mean(percents: Sequence[float]) -> float:
    """A search that found nothing valid counts as 1%."""
    return float(np.exp(np.log(np.maximum(percents, 1)).mean()))


def show(label: str, figure: str) -> None:
    print(f"  {label:58}{figure}", flush=True)


def show_curves(rows: Iterable[tuple[str, np.ndarray]], columns: Sequence[int]) -> None:
    """Each row has a curve for each seed. The error is the largest standard error of its columns."""
    show("percent of the best after", "".join(f"{runs:7}" for runs in columns) + "  seeds  error")
    for label, curves in rows:
        cells = curves[:, [runs - 1 for runs in columns]]
        error = f"{cells.std(axis=0, ddof=1).max() / len(cells) ** 0.5:7.1f}" if len(cells) > 1 else ""
        show(label, "".join(f"{cell:7.1f}" for cell in cells.mean(axis=0)) + f"{len(cells):7}{error}")
