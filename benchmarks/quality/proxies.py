"""Searches of each program's slowest input, with a far cheaper one as a proxy, within a budget of time."""

import statistics
from functools import cache

import numpy as np

from autotune.api.table_tuner import TableTuner
from autotune.core.run import Run
from autotune.core.values import Config, Inputs
from autotune.learning.replay_spaces import RecordedSpace
from autotune.search.tuner import Tuner

from .common import percent, show
from .variants import Variants, variants

# In runs of median time on the real input. The default's own run is the first of them.
BUDGETS = (5, 10)
_MOST_COST = 1 / 5
# Where the best runs take a thirtieth of the median, the budget would last for hundreds of them.
_MOST_REAL_RUNS = 45


@cache
def _median_seconds(recorded: RecordedSpace) -> float:
    return statistics.median(run.metrics["seconds"] for run in recorded.runs)


@cache
def _defaults(recorded: RecordedSpace) -> list[Run]:
    """The rows nearest to the median time."""
    return sorted(recorded.runs, key=lambda run: abs(run.metrics["seconds"] - _median_seconds(recorded)))[:20]


def search(real: RecordedSpace, proxy: RecordedSpace | None, seed: int) -> list[float]:
    """The percent of the real input's best speed within each budget. A run cut short costs its cut-off."""
    tuner: TableTuner | _WithoutAProxy
    if proxy is None:
        tuner = _WithoutAProxy(real, seed)
    else:
        tuner = TableTuner(
            real.space, [real.job.inputs], machine="recorded", seed=seed, proxy=proxy.job.inputs
        )
    defaults = _defaults(real)
    asked: tuple[Inputs, Config] | None = (real.job.inputs, defaults[seed % len(defaults)].config)
    spent = 0.0
    found: list[tuple[float, float]] = []
    while asked and spent < max(BUDGETS) and len(found) < _MOST_REAL_RUNS:
        inputs, config = asked
        recorded = proxy if proxy and inputs == proxy.job.inputs else real
        run = recorded.run_of(config)
        assert run is not None
        seconds = min(run.metrics["seconds"], tuner.cutoff(inputs) or np.inf)
        finished = seconds == run.metrics["seconds"]
        tuner.tell(inputs, config, seconds, status="ok" if finished else "pruned")
        spent += seconds / _median_seconds(real)
        if recorded is real:
            found.append((spent, percent(real, config) * finished))
        # Nothing can follow the very best.
        asked = None if found[-1][1] == 100 else tuner.ask()
    return [max(speed for cost, speed in found if cost <= budget) for budget in BUDGETS]


class _WithoutAProxy:
    """A Tuner as under `--time`, behind a TableTuner's methods."""

    def __init__(self, real: RecordedSpace, seed: int) -> None:
        self._tuner = Tuner(real.space, inputs=real.job.inputs, machine="recorded", seed=seed)

    def ask(self) -> tuple[Inputs, Config] | None:
        config = self._tuner.next_config(repeats=False, by_cost=True)
        return None if config is None else (self._tuner.job.inputs, config)

    def cutoff(self, _: Inputs) -> float | None:
        return self._tuner.cutoff()

    def tell(self, _: Inputs, config: Config, seconds: float, status: str) -> None:
        self._tuner.tell(config, seconds, status=status)


def scores_of(table: Variants, searches: int, *, with_proxy: bool) -> np.ndarray:
    """By search and budget. The proxies take turns."""
    real = max(table.spaces, key=_median_seconds)
    proxies = [each for each in table.spaces if _median_seconds(each) <= _MOST_COST * _median_seconds(real)]
    return np.array(
        [search(real, proxies[seed % len(proxies)] if with_proxy else None, seed) for seed in range(searches)]
    )


def with_a_proxy(searches: int) -> None:
    tables = variants("by-input")
    found = np.array(
        [[scores_of(table, searches, with_proxy=use) for use in (False, True)] for table in tables]
    )
    show("percent of the best within a budget of", "".join(f"{budget:7}" for budget in BUDGETS) + "  error")
    for label, by_seed in zip(("no proxy", "with a proxy"), found.mean(axis=0), strict=True):
        error = by_seed.std(axis=0).max() / max(searches - 1, 1) ** 0.5
        show(label, "".join(f"{cell:7.1f}" for cell in [*by_seed.mean(axis=0), error]))
    for table, (without, guided) in zip(tables, found.mean(axis=2), strict=True):
        cells = "".join(f"{cell:7.1f}" for cell in [*guided, *(guided - without)])
        show(f"  {table.name} with a proxy, and its lead on none", cells)
