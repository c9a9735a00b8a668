"""Searches whose history is one short sweep of another input, or of the release before."""

import random
from collections.abc import Sequence

import numpy as np

from autotune.learning.replay import drive, held_out_tuner
from autotune.learning.replay_spaces import RecordedSpace, history_for

from .common import show, show_curves, store_of
from .kernels import curves
from .variants import Variants, variants

COLUMNS = (5, 10, 25, 40)
_EARLIER_RUNS = 30
# Small grids, which a sweep of 30 runs mostly solves.
_LEFT_OUT = ("cnn", "rnn")


def pairs_of(table: Variants, count: int, *, in_order: bool) -> list[tuple[RecordedSpace, RecordedSpace]]:
    """Draws (the earlier job, the new one). With `in_order`, the earlier is the column before."""
    rng = random.Random(table.name)
    pairs = []
    for _ in range(count):
        if in_order:
            later = rng.randrange(1, len(table.spaces))
            earlier = later - 1
        else:
            earlier, later = rng.sample(range(len(table.spaces)), 2)
        pairs.append((table.spaces[earlier], table.spaces[later]))
    return pairs


def searched(
    recorded: RecordedSpace, history: Sequence[RecordedSpace], seed: int, runs: int
) -> RecordedSpace:
    """The runs that one search makes, in their order."""
    with store_of(history) as store:
        tried = drive(held_out_tuner(recorded, store, seed), recorded, runs)
    return RecordedSpace([run for run in map(recorded.run_of, tried) if run])


def _curves_of(table: Variants, count: int, *, in_order: bool) -> np.ndarray:
    """By (no history, history), pair and run."""
    runs = max(COLUMNS)
    found = []
    for seed, (earlier, new) in enumerate(pairs_of(table, count, in_order=in_order)):
        sweep = searched(earlier, (), 1000 + seed, _EARLIER_RUNS)
        searches = [searched(new, history, seed, runs) for history in ((), [sweep])]
        found.append([new.curve((run.config for run in search.runs), runs) for search in searches])
    return np.transpose(found, (1, 0, 2))


def after_a_sweep(folder: str, pairs: int) -> None:
    tables = [table for table in variants(folder) if table.name not in _LEFT_OUT]
    found = np.array([_curves_of(table, pairs, in_order=folder == "by-release") for table in tables])
    without, guided = found.mean(axis=0)
    show_curves([("no history", without), ("with history", guided)], COLUMNS)
    for table, (without, guided) in zip(tables, found.mean(axis=2)[..., np.array(COLUMNS) - 1], strict=True):
        cells = "".join(f"{cell:7.1f}" for cell in [*guided, *(guided - without)])
        show(f"  {table.name} with history, and its lead on none", cells)


def on_another_machine(seeds: int) -> None:
    spaces = [space for table in variants("by-machine") for space in table.spaces]
    without = curves(spaces, seeds, 50)
    guided = curves(spaces, seeds, 50, lambda held: history_for(held, spaces))
    rows = [("no history", without), ("the other machines as history", guided)]
    show_curves(((label, found.mean(axis=0)) for label, found in rows), (1, 10, 25, 50))
