"""Searches of large, fully recorded spaces: with no history, with good, sparse and misleading history."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from autotune.core.run import Run
from autotune.core.values import Config
from autotune.learning.replay import drive, held_out_tuner, random_search
from autotune.learning.replay_spaces import RecordedSpace, history_for, read_spaces
from autotune.search.system1 import expected_speeds
from autotune.search.tuner import Tuner

from ..peers import BUDGET, PEERS, peer_score
from .common import data_file, show_curves, store_of
from .generated import FAMILIES, generated_space

Search = Callable[[Tuner, RecordedSpace, int], list[Config]]
COLUMNS = (1, 3, 10, 25, 50, BUDGET)
_SWEEP, _IN_FLIGHT, _GENERATED_MACHINES = 50, 4, 4


@cache
def gpu_spaces() -> list[RecordedSpace]:
    spaces = []
    for path in sorted(data_file("gpu-kernels").glob("*/*.json.gz")):
        (space,) = read_spaces([path], workload=path.parent.name, machine=path.name.partition(".")[0])
        spaces.append(replace(space, runs=[replace(run, samples=()) for run in space.runs]))
    return spaces


def four_in_flight(tuner: Tuner, recorded: RecordedSpace, budget: int) -> list[Config]:
    """Each result arrives after three more configurations were asked for."""
    tried: list[Config] = []
    while len(tried) < budget and (config := tuner.ask()) is not None:
        tried.append(config)
        if len(tried) >= _IN_FLIGHT and (run := recorded.run_of(tried[-_IN_FLIGHT])):
            tuner.observe(run)
    return tried


def _system1_alone(tuner: Tuner, _: RecordedSpace, budget: int) -> list[Config]:
    order = np.argsort(-expected_speeds(tuner.beliefs), kind="stable")[:budget]
    return [tuner.beliefs.candidates.configs[row] for row in order]


def _searches(
    recorded: RecordedSpace,
    history: Sequence[RecordedSpace],
    seeds: Sequence[int],
    budget: int,
    search: Search,
) -> list[list[Config]]:
    with store_of(history) as store:
        return [search(held_out_tuner(recorded, store, seed), recorded, budget) for seed in seeds]


def curves(
    spaces: Sequence[RecordedSpace],
    seeds: int,
    budget: int,
    history: Callable[[RecordedSpace], Sequence[RecordedSpace]] = lambda _: (),
    search: Search = drive,
) -> np.ndarray:
    """By space, seed and run."""
    return np.array(
        [
            [
                held.curve(tried, budget)
                for tried in _searches(held, history(held), range(seeds), budget, search)
            ]
            for held in spaces
        ]
    )


def own_sweeps_curves(spaces: Sequence[RecordedSpace], seeds: int, budget: int) -> np.ndarray:
    """Each seed has its own sweeps of the other machines, which began with no history."""
    found = []
    for seed in range(seeds):
        swept = {}
        for number, space in enumerate(spaces):
            (tried,) = _searches(space, (), [1000 + seed * len(spaces) + number], _SWEEP, drive)
            swept[space] = RecordedSpace([run for run in map(space.run_of, tried) if run])
        found.append(
            [
                held.curve(
                    _searches(held, [swept[o] for o in history_for(held, spaces)], [seed], budget, drive)[0],
                    budget,
                )
                for held in spaces
            ]
        )
    return np.array(found).transpose(1, 0, 2)


@cache
def shuffled(space: RecordedSpace) -> RecordedSpace:
    results: list[Run] = random.Random(space.job.key).sample(list(space.runs), len(space.runs))
    return RecordedSpace([replace(a, config=b.config) for a, b in zip(results, space.runs, strict=True)])


def _in_order_of_mean_speed(held: RecordedSpace, spaces: Sequence[RecordedSpace]) -> np.ndarray:
    others = history_for(held, spaces)
    means = {key: sum(other.percents.get(key, 0) for other in others) for key in held.percents}
    order = sorted(means, key=lambda key: -means[key])[:BUDGET]
    return np.maximum.accumulate([held.percents[key] for key in order])


def _rows(spaces: Sequence[RecordedSpace], seeds: int) -> Iterator[tuple[str, np.ndarray]]:
    def others(held: RecordedSpace) -> list[RecordedSpace]:
        return history_for(held, spaces)

    yield "autotune, no history", curves(spaces, seeds, BUDGET)
    yield "autotune, no history, four trials in flight", curves(spaces, seeds, BUDGET, search=four_in_flight)
    yield "autotune, the other machines as history", curves(spaces, seeds, BUDGET, others)
    yield "autotune, a 50-run sweep of each as history", own_sweeps_curves(spaces, seeds, BUDGET)
    yield (
        "autotune, misleading history",
        curves(spaces, seeds, BUDGET, lambda held: list(map(shuffled, others(held)))),
    )
    yield "System 1 alone, the other machines as history", curves(spaces, 1, BUDGET, others, _system1_alone)
    yield (
        "in order of mean speed on the other machines",
        np.array([[_in_order_of_mean_speed(held, spaces)] for held in spaces]),
    )


def gpu_kernels(seeds: int, *, run_peers: bool) -> dict[str, np.ndarray]:
    """Prints the table, and returns each row's curves by seed."""
    spaces = gpu_spaces()
    found: dict[str, np.ndarray] = {}

    def rows() -> Iterator[tuple[str, np.ndarray]]:
        for label, by_space in _rows(spaces, seeds):
            yield label, found.setdefault(label, by_space.mean(axis=0))
        for name in PEERS:
            if score := peer_score(name, spaces, compute=run_peers):
                yield name, found.setdefault(name, score.curves)

    show_curves(rows(), COLUMNS)
    return found


def generated_kernels(seeds: int) -> None:
    spaces = [generated_space(family, n) for family in FAMILIES for n in range(_GENERATED_MACHINES)]
    at_random = [
        [held.curve(random_search(held, BUDGET, seed), BUDGET) for seed in range(50)] for held in spaces
    ]
    rows: list[tuple[str, Any]] = [
        ("autotune, no history", curves(spaces, seeds, BUDGET)),
        (
            "autotune, the other machines as history",
            curves(spaces, seeds, BUDGET, lambda h: history_for(h, spaces)),
        ),
        (
            "in order of mean speed on the other machines",
            [[_in_order_of_mean_speed(h, spaces)] for h in spaces],
        ),
        ("random", at_random),
    ]
    show_curves(((label, np.mean(by_space, axis=0)) for label, by_space in rows), COLUMNS)
