"""Takes each rule out of the search in turn, and chooses among the results with whole families left out."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from autotune.learning.replay import drive
from autotune.learning.replay_spaces import RecordedSpace
from autotune.models.settings import SETTINGS
from autotune.search.tuner import Tuner

from .common import show
from .kernels import gpu_spaces
from .tables import tables
from .variants import variants

COLUMNS = (10, 25, 50)
VARIANTS: dict[str, dict[str, Any]] = {
    "the defaults": {},
    "plain expected improvement": {"exploring_runs": 0},
    "exploring steps to the end": {"exploring_runs": 1000},
    "no prior mean": {"trait_effects": (0, 0, 0), "round_effect": 0},
    "no trends that knobs share": {"trait_variance": 1e-6},
}


@contextmanager
def _settings(changes: Mapping[str, Any]) -> Iterator[None]:
    """The settings are frozen for everyone but this benchmark."""
    before = dict(vars(SETTINGS))
    vars(SETTINGS).update(vars(replace(SETTINGS, **changes)))
    try:
        yield
    finally:
        vars(SETTINGS).update(before)


def _curve(recorded: RecordedSpace, seed: int) -> np.ndarray:
    tuner = Tuner(recorded.space, machine="recorded", seed=seed, objective=recorded.objective)
    return recorded.curve(drive(tuner, recorded, max(COLUMNS)), max(COLUMNS))


def _family(recorded: RecordedSpace) -> str:
    """Such as all of Storm's tables, or one kernel on every GPU."""
    return recorded.job.workload.partition("-")[0]


def _left_out(curves: np.ndarray, families: np.ndarray) -> np.ndarray:
    """Each space's curve under the variant that does best on the other families.

    `curves` are by variant, space and run. A variant is judged by its mean over all the runs.
    """
    names = np.unique(families)
    by_family = np.array([curves[:, families == name].mean(axis=(1, 2)) for name in names])
    chosen = {name: by_family[names != name].mean(axis=0).argmax() for name in names}
    return np.array([curves[chosen[family], space] for space, family in enumerate(families)])


def ablation(seeds: int) -> None:
    systems = [table.recorded for table in tables("cold")]
    kernels = [*gpu_spaces(), *(space for table in variants("by-machine") for space in table.spaces)]
    spaces = systems + kernels

    def report(label: str, curves: np.ndarray) -> None:
        cells = curves[:, np.array(COLUMNS) - 1]
        means = [*cells[: len(systems)].mean(axis=0), *cells[len(systems) :].mean(axis=0)]
        show(label, "".join(f"{mean:7.1f}" for mean in means))

    show("the systems, and then the kernels, after", "".join(f"{runs:7}" for runs in 2 * COLUMNS))
    found = []
    for label, changes in VARIANTS.items():
        with _settings(changes):
            # Each space has seeds of its own, so that like spaces do not share their luck.
            searches = [
                [_curve(space, seeds * number + seed) for seed in range(seeds)]
                for number, space in enumerate(spaces)
            ]
        found.append(np.mean(searches, axis=1))
        report(label, found[-1])
    report(
        "each family left out of the choice", _left_out(np.array(found), np.array(list(map(_family, spaces))))
    )
