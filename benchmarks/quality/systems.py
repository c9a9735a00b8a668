"""Searches of measured databases, compilers, encoders and servers, each by a chooser that never saw it."""

import csv
import gzip
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from autotune.core.job import Job
from autotune.core.objective import Objective
from autotune.core.run import Run, Status
from autotune.core.values import key_of, parse_value
from autotune.learning.choices import replayed_choices
from autotune.learning.replay import drive, held_out_tuner, random_search
from autotune.learning.replay_spaces import RecordedSpace
from autotune.models.chooser import Choices, Chooser
from autotune.models.learned import Learned
from autotune.models.step_training import train_chooser
from autotune.search.tuner import Tuner
from autotune.store.store import Store

from .common import data_file, percent, show, show_curves, store_of
from .generated import generated_space

RUNS, COLUMNS = 50, (10, 25, 50)
_NOISE, _FAILURES = 0.1, 0.05
_RANDOM_SEEDS = 100
# Apart from the seeds, and from the made-up machines, that are scored.
_TRAINING_SEEDS, _FEWER_SEEDS, _TRAINING_MACHINES = range(100, 108), range(100, 103), range(10, 14)
# The stencil's sizes are aligned, so the chooser has no say in it.
_TRAINING_FAMILIES = ("matmul", "valley")


@dataclass(frozen=True, eq=False)
class Table:
    """A row of the folder's index.csv."""

    file: str
    # All of x264's tables are one system, and so are Storm's.
    system: str
    uses: list[str]
    maximize: bool
    is_gpl: bool

    @cached_property
    def recorded(self) -> RecordedSpace:
        job, value_of, runs = Job(self.file.removesuffix(".csv.gz"), {}, "recorded"), cache(parse_value), []
        with gzip.open(data_file("systems") / self.file, "rt", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                result, _ = row.pop("objective"), row.pop("objective2", None)
                config = {name: value_of(text) for name, text in row.items()}
                runs.append(
                    Run(job, config, metrics={"value": float(result)})
                    if result
                    else Run(job, config, Status.CRASHED)
                )
        return RecordedSpace(runs, Objective("value", self.maximize))


@cache
def tables() -> list[Table]:
    with data_file("systems/index.csv").open(encoding="utf-8") as file:
        return [
            Table(
                row["file"],
                row["system"].partition("-")[0],
                row["use"].split(),
                row["direction"] == "max",
                "GPL" in row["licence"],
            )
            for row in csv.DictReader(file)
        ]


@cache
def _choices() -> dict[str, Choices]:
    """By system. No table under the GPL is trained on."""
    found: dict[str, list[Choices | None]] = {}
    for table in tables():
        if not table.is_gpl and {"cold", "history", "trade-off"} & {*table.uses}:
            seeds = _TRAINING_SEEDS if "cold" in table.uses else _FEWER_SEEDS
            found.setdefault(table.system, []).append(replayed_choices([table.recorded], seeds, RUNS))
    for family in _TRAINING_FAMILIES:
        spaces = [generated_space(family, machine) for machine in _TRAINING_MACHINES]
        found[family] = [replayed_choices(spaces, _FEWER_SEEDS, RUNS)]
    return {
        system: Choices.joined(list(filter(None, parts))) for system, parts in found.items() if any(parts)
    }


@cache
def chooser_without(system: str | None) -> Chooser:
    """With None, the one that ships."""
    if system is not None and system not in _choices():
        return chooser_without(None)
    return train_chooser(Choices.joined([part for name, part in _choices().items() if name != system]))


def _by_table(
    search: Callable[[RecordedSpace, Store, int], np.ndarray], seeds: int, *, trained: bool = True
) -> np.ndarray:
    """By table, seed and run."""
    found = []
    for table in _cold():
        with store_of(()) as store:
            Learned(chooser=chooser_without(table.system) if trained else Chooser()).save(store)
            found.append([search(table.recorded, store, seed) for seed in range(seeds)])
    return np.array(found)


def _cold() -> list[Table]:
    return [table for table in tables() if "cold" in table.uses]


def _quiet(recorded: RecordedSpace, store: Store, seed: int) -> np.ndarray:
    return recorded.curve(drive(held_out_tuner(recorded, store, seed), recorded, RUNS), RUNS)


def real_systems(seeds: int) -> None:
    ours = _by_table(_quiet, seeds)
    spaces = [table.recorded for table in _cold()]
    chance = np.array(
        [[one.curve(random_search(one, RUNS, seed), RUNS) for seed in range(_RANDOM_SEEDS)] for one in spaces]
    )
    show_curves([("autotune", ours.mean(axis=0)), ("random", chance.mean(axis=0))], COLUMNS)
    show(
        f"within 1% of the best after {RUNS} runs",
        f"{(ours[..., -1] >= 99).mean():.0%}; random {(chance[..., -1] >= 99).mean():.0%}",
    )
    columns = [runs - 1 for runs in COLUMNS]
    for one, own, other in zip(
        spaces, ours.mean(axis=1)[:, columns], chance.mean(axis=1)[:, columns], strict=True
    ):
        show(
            f"  {one.job.workload}, and its lead on random",
            "".join(f"{each:7.1f}" for each in [*own, *(own - other)]),
        )


def without_the_chooser(seeds: int) -> None:
    show_curves(
        [("expected improvement alone", _by_table(_quiet, seeds, trained=False).mean(axis=0))], COLUMNS
    )


def _noisy(recorded: RecordedSpace, store: Store, seed: int) -> np.ndarray:
    """The true percent of what is recommended in the end, and the number of repeats."""
    job, rng, tried = recorded.job, random.Random(f"{recorded.job} {seed}"), set()
    tuner = Tuner(
        recorded.space,
        job.workload,
        {},
        job.machine,
        seed,
        objective=recorded.objective,
        store=store,
        noisy=True,
    )
    for _ in range(RUNS):
        config = tuner.ask()
        assert config is not None
        truth = recorded.run_of(config)
        assert truth is not None
        tried.add(key_of(config))
        if truth.ok and rng.random() >= _FAILURES:
            tuner.observe(
                Run(job, config, metrics={"value": truth.metrics["value"] * math.exp(rng.gauss(0, _NOISE))})
            )
        else:
            tuner.observe(Run(job, config, Status.CRASHED))
    best = tuner.best()
    return np.array([percent(recorded, best) if best else 0, RUNS - len(tried)])


def noisy_systems(seeds: int) -> None:
    percents, repeats = _by_table(_noisy, seeds).mean(axis=0).T
    error = f" (error {percents.std(ddof=1) / seeds**0.5:.1f})" if seeds > 1 else ""
    show(
        f"true speed of `best()` after {RUNS} samples",
        f"{percents.mean():.1f}{error}, with {repeats.mean():.1f} repeats",
    )
