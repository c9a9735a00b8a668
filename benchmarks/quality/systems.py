"""Searches of measured databases, compilers, encoders and servers, beside other tuners."""

import math
import random
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from itertools import islice

import numpy as np

from autotune.core.run import Run, Status
from autotune.core.values import Config
from autotune.learning.replay import held_out_tuner, random_search
from autotune.learning.replay_spaces import RecordedSpace, history_for
from autotune.search.policies import make_policy
from autotune.search.tuner import Tuner
from autotune.stats.objective import Objective

from .common import percent, show, show_curves, store_of
from .table_peers import optuna_search, smac_search, syne_tune_search
from .tables import SECOND, tables

RUNS, COLUMNS = 50, (10, 25, 50)
_NOISE, _FAILURES = 0.1, 0.05
_RANDOM_SEEDS, _SLOW_SEEDS = 100, 3
_MEDIAN_RUNS, _CONDITIONAL_RUNS = 15, 15

Search = Callable[[RecordedSpace, int], Iterable[Config]]
# By name: a search and its number of seeds.
Field = dict[str, tuple[Search, int]]
_TPE = partial(optuna_search, "TPESampler")


def _run(recorded: RecordedSpace, config: Config) -> Run:
    run = recorded.run_of(config)
    assert run is not None
    return run


def _tuner(recorded: RecordedSpace, seed: int, *, noisy: bool = False) -> Tuner:
    return Tuner(recorded.space, machine="recorded", seed=seed, objective=recorded.objective, noisy=noisy)


def _answered(tuner: Tuner, recorded: RecordedSpace) -> Iterator[Config]:
    while (config := tuner.ask()) is not None:
        tuner.observe(_run(recorded, config))
        yield config


def _ours(recorded: RecordedSpace, seed: int) -> Iterator[Config]:
    return _answered(_tuner(recorded, seed), recorded)


def _at_random(recorded: RecordedSpace, seed: int) -> list[Config]:
    return random_search(recorded, 2 * RUNS, seed)


def _field(seeds: int, peers: Mapping[str, Field], *, run_peers: bool, ours: Search = _ours) -> Field:
    """`peers` are by the package that they need."""
    field = {"autotune": (ours, seeds)}
    for package, searches in peers.items() if run_peers else ():
        if find_spec(package):
            field |= searches
        else:
            show(f"{package} is not installed", "")
    return field | {"random": (_at_random, _RANDOM_SEEDS)}


def _compare(
    spaces: Sequence[RecordedSpace],
    field: Field,
    columns: Sequence[int],
    curve: Callable[[RecordedSpace, list[Config], int], np.ndarray] = RecordedSpace.curve,
) -> dict[str, np.ndarray]:
    """Prints the table. Returns each one's curves by space, seed and run."""
    found: dict[str, np.ndarray] = {}
    runs = max(columns)

    def rows() -> Iterator[tuple[str, np.ndarray]]:
        for name, (search, seeds) in field.items():
            found[name] = np.array(
                [
                    [curve(one, list(islice(search(one, s), runs)), runs) for s in range(seeds)]
                    for one in spaces
                ]
            )
            yield name, found[name].mean(axis=0)

    show_curves(rows(), columns)
    return found


def _spaces(use: str) -> list[RecordedSpace]:
    return [table.recorded for table in tables(use)]


def real_systems(seeds: int, *, run_peers: bool) -> dict[str, np.ndarray]:
    """Returns each one's curves by seed."""
    optuna: Field = {
        "Optuna TPE": (_TPE, seeds),
        "Optuna GP": (partial(optuna_search, "GPSampler"), _SLOW_SEEDS),
    }
    found = _compare(_spaces("cold"), _field(seeds, {"optuna": optuna}, run_peers=run_peers), COLUMNS)
    for name, curves in found.items():
        show(f"within 1% of the best after {RUNS} runs: {name}", f"{(curves[..., -1] >= 99).mean():.0%}")
    ours, chance = (found[name].mean(axis=1)[:, np.array(COLUMNS) - 1] for name in ("autotune", "random"))
    for one, own, lead in zip(_spaces("cold"), ours, ours - chance, strict=True):
        show(f"  {one.job.workload}, and its lead on random", "".join(f"{x:7.1f}" for x in [*own, *lead]))
    return {name: curves.mean(axis=0) for name, curves in found.items()}


def _mean_and_error(by_seed: Sequence[float]) -> str:
    error = f" (error {statistics.stdev(by_seed) / len(by_seed) ** 0.5:.1f})" if len(by_seed) > 1 else ""
    return f"{statistics.fmean(by_seed):.1f}{error}"


def _recommended(recorded: RecordedSpace, seed: int) -> float:
    tuner, rng = _tuner(recorded, seed, noisy=True), random.Random(f"{recorded.job} {seed}")
    for _ in range(RUNS):
        truth = _run(recorded, config := tuner.ask() or {})
        works = truth.ok and rng.random() >= _FAILURES
        value = truth.metrics[tuner.objective.metric] * math.exp(rng.gauss(0, _NOISE)) if works else None
        tuner.tell(config, value)
    return percent(recorded, best) if (best := tuner.best()) else 0


def noisy_systems(seeds: int) -> None:
    means = [statistics.fmean(_recommended(one, seed) for one in _spaces("cold")) for seed in range(seeds)]
    show(f"true speed of `best()` after {RUNS} samples", _mean_and_error(means))


@cache
def _median_seconds(recorded: RecordedSpace) -> float:
    return statistics.median(run.metrics["seconds"] for run in recorded.runs if run.ok)


def _paid(recorded: RecordedSpace, config: Config) -> Run:
    """A run costs its time, and a failure the median's."""
    run = _run(recorded, config)
    return replace(run, telemetry={"cost_seconds": run.metrics.get("seconds", _median_seconds(recorded))})


def _under_a_time_limit(recorded: RecordedSpace, seed: int) -> Iterator[Run]:
    tuner = _tuner(recorded, seed)
    policy = make_policy("sweep", tuner, early_stop=False, by_cost=True)
    while move := policy.next():
        run, most = _paid(recorded, move.config), tuner.cutoff()
        if run.ok and most is not None and run.metrics["seconds"] > most:
            run = Run(run.job, run.config, Status.PRUNED, {"seconds": most}, telemetry={"cost_seconds": most})
        tuner.observe(run)
        yield run


def _best_in_time(recorded: RecordedSpace, runs: Iterable[Run]) -> float:
    left, best = _MEDIAN_RUNS * _median_seconds(recorded), 0.0
    # Where the best runs take a thousandth of the median, the time would last for hours of searching.
    for run in islice(runs, 2 * RUNS):
        if (left := left - run.telemetry["cost_seconds"]) < 0:
            break
        best = max(best, percent(recorded, run.config) * run.ok)
    return best


def timed_systems(seeds: int, *, run_peers: bool) -> None:
    spaces = [table.recorded for table in tables("cold") if not table.maximize]

    def report(name: str, runs: Callable[[RecordedSpace, int], Iterable[Run]], count: int) -> None:
        means = [statistics.fmean(_best_in_time(one, runs(one, s)) for one in spaces) for s in range(count)]
        show(name, _mean_and_error(means))

    def in_full(search: Search, one: RecordedSpace, seed: int) -> Iterator[Run]:
        return (_paid(one, config) for config in search(one, seed))

    show(f"percent of the best in the time of {_MEDIAN_RUNS} median runs", "")
    report("autotune under --time", _under_a_time_limit, seeds)
    field = _field(seeds, {"optuna": {"Optuna TPE": (_TPE, seeds)}}, run_peers=run_peers)
    for name, (search, count) in field.items():
        report(f"{name}, each run to its end", partial(in_full, search), count)


@cache
def _speeds(recorded: RecordedSpace) -> list[RecordedSpace]:
    return [replace(recorded, objective=goal) for goal in recorded.objective.goals]


def _hypervolume(recorded: RecordedSpace, configs: Sequence[Config]) -> float:
    first, second = np.array([[percent(goal, config) for config in configs] for goal in _speeds(recorded)])
    order = np.argsort(-first)
    return float(first[order] @ np.diff(np.maximum.accumulate(second[order]), prepend=0))


def trade_offs(seeds: int, *, run_peers: bool) -> None:
    spaces = [
        replace(table.recorded, objective=Objective.of([table.objective, Objective(SECOND)]))
        for table in tables("trade-off")
    ]
    whole = {one: _hypervolume(one, [run.config for run in one.runs]) for one in spaces}

    def curve(one: RecordedSpace, tried: list[Config], runs: int) -> np.ndarray:
        return np.array([100 * _hypervolume(one, tried[: count + 1]) / whole[one] for count in range(runs)])

    nsga = partial(optuna_search, "NSGAIISampler")
    peers: dict[str, Field] = {"optuna": {"Optuna TPE": (_TPE, seeds), "Optuna NSGA-II": (nsga, seeds)}}
    _compare(spaces, _field(seeds, peers, run_peers=run_peers), COLUMNS, curve)


def conditional_systems(seeds: int, *, run_peers: bool) -> None:
    peers: dict[str, Field] = {
        "optuna": {"Optuna TPE": (_TPE, seeds)},
        "smac": {"SMAC": (partial(smac_search, _CONDITIONAL_RUNS), seeds)},
    }
    _compare(_spaces("conditional"), _field(seeds, peers, run_peers=run_peers), (5, 10, _CONDITIONAL_RUNS))


def systems_with_history(seeds: int, *, run_peers: bool) -> None:
    histories = {one: others for one in _spaces("cold") if (others := history_for(one, _spaces("history")))}

    def ours(one: RecordedSpace, seed: int) -> Iterator[Config]:
        with store_of(histories[one]) as store:
            yield from _answered(held_out_tuner(one, store, seed), one)

    def syne_tune(method: str, one: RecordedSpace, seed: int) -> Iterator[Config]:
        return syne_tune_search(method, histories[one], one, seed)

    methods = ("zero-shot", "quantiles", "bounding box")
    peers: dict[str, Field] = {
        "optuna": {"Optuna TPE, no history": (_TPE, seeds)},
        "syne_tune": {f"Syne Tune, {name}": (partial(syne_tune, name), _SLOW_SEEDS) for name in methods},
    }
    field = _field(min(seeds, _SLOW_SEEDS), peers, run_peers=run_peers, ours=ours)
    found = _compare(list(histories), field | {"autotune, no history": (_ours, seeds)}, (1, 5, 10))
    for one, curves in zip(histories, found["autotune"], strict=True):
        show(f"  {one.job.workload}", "".join(f"{x:7.1f}" for x in curves.mean(axis=0)[[0, 4, 9]]))
