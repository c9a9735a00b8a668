"""Other tuners, run for real on tables that hold only some of the knobs' combinations.

Each sees a knob as an index into its sorted values, and minimises the log of the slowdown. Its proposal goes
to the nearest untried row, and it is told that row. A failure is as bad as the worst result.
"""

import contextlib
import io
import logging
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from autotune.core.values import Config, key_of
from autotune.learning.replay_spaces import RecordedSpace
from autotune.stats.objective import Objective

Indices = dict[str, int]
_INACTIVE = -1


class Rows:
    def __init__(self, recorded: RecordedSpace) -> None:
        self.recorded, self.configs = recorded, [run.config for run in recorded.runs]
        self.values = {
            name: sorted(knob.values) if knob.numeric else list(knob.values)
            for name, knob in recorded.space.knobs.items()
        }
        self.named = {name for name, knob in recorded.space.knobs.items() if not knob.numeric}
        places = {name: {value: i for i, value in enumerate(values)} for name, values in self.values.items()}
        self.columns = {
            name: np.array([place.get(config.get(name), _INACTIVE) for config in self.configs])
            for name, place in places.items()
        }

    def indices(self, row: int) -> Indices:
        return {name: int(column[row]) for name, column in self.columns.items() if column[row] != _INACTIVE}

    def nearest(self, proposal: Mapping[str, Any], tried: Sequence[int], rng: np.random.Generator) -> int:
        distances = 1e-6 * rng.random(len(self.configs))
        for name, column in self.columns.items():
            index = proposal.get(name, _INACTIVE)
            unlike = (name in self.named) | (index == _INACTIVE) | (column == _INACTIVE)
            distances += np.where(unlike, column != index, abs(column - index) / len(self.values[name]))
        distances[list(tried)] = np.inf
        return int(distances.argmin())

    def parent(self, name: str) -> tuple[str, list[int]] | None:
        """The knob, and those of its indices, with which this one is active; None if it always is."""
        active = self.columns[name] != _INACTIVE
        for other, column in () if active.all() else self.columns.items():
            if (column != _INACTIVE).all() and (np.isin(column, column[active]) == active).all():
                return other, np.unique(column[active]).tolist()
        return None


rows_of = cache(Rows)


@cache
def _losses(recorded: RecordedSpace, goal: Objective) -> list[float]:
    percents = replace(recorded, objective=goal).percents
    worst = min(filter(None, percents.values()))
    return [math.log(100 / (percents[key_of(run.config)] or worst)) for run in recorded.runs]


def _drive(
    rows: Rows, seed: int, ask: Callable[[], Mapping[str, Any]], tell: Callable[[Indices, list[float]], Any]
) -> Iterator[Config]:
    tried: list[int] = []
    rng, recorded = np.random.default_rng(seed), rows.recorded
    while len(tried) < len(rows.configs):
        tried.append(row := rows.nearest(ask(), tried, rng))
        tell(rows.indices(row), [_losses(recorded, goal)[row] for goal in recorded.objective.goals])
        yield rows.configs[row]


def optuna_search(sampler: str, recorded: RecordedSpace, seed: int) -> Iterator[Config]:
    import optuna
    from optuna.distributions import CategoricalDistribution, IntDistribution

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    rows, directions = (
        rows_of(recorded),
        [optuna.study.StudyDirection.MINIMIZE] * len(recorded.objective.goals),
    )
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed), directions=directions)
    parents = {name: rows.parent(name) for name in rows.values}
    domains: dict[str, Any] = {
        name: CategoricalDistribution(range(len(v))) if name in rows.named else IntDistribution(0, len(v) - 1)
        for name, v in rows.values.items()
    }

    def ask() -> Mapping[str, Any]:
        trial = study.ask({name: domains[name] for name, parent in parents.items() if parent is None})
        for name, parent in parents.items():
            if parent and trial.params[parent[0]] in parent[1]:
                trial.suggest_int(name, 0, len(rows.values[name]) - 1)
        # The row that really runs is added in its place.
        study.tell(trial, state=optuna.trial.TrialState.FAIL)
        return trial.params

    def tell(indices: Indices, losses: list[float]) -> None:
        used = {name: domains[name] for name in indices}
        marks = study.get_trials(deepcopy=False)[-1].system_attrs
        study.add_trial(
            optuna.trial.create_trial(params=indices, distributions=used, values=losses, system_attrs=marks)
        )

    return _drive(rows, seed, ask, tell)


def smac_search(budget: int, recorded: RecordedSpace, seed: int) -> Iterator[Config]:
    """Its facade for hyperparameters, which sizes its opening by the budget."""
    from ConfigSpace import Categorical, ConfigurationSpace, InCondition, Integer
    from smac import HyperparameterOptimizationFacade, Scenario
    from smac.runhistory import TrialInfo, TrialValue

    rows, space = rows_of(recorded), ConfigurationSpace(seed=seed)
    for name, values in rows.values.items():
        unordered = name in rows.named or len(values) == 1
        space.add(Categorical(name, range(len(values))) if unordered else Integer(name, (0, len(values) - 1)))
    for name in rows.values:
        if parent := rows.parent(name):
            space.add(InCondition(space[name], space[parent[0]], parent[1]))
    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(
            space, deterministic=True, n_trials=budget, seed=seed, output_directory=Path(folder)
        )
        # By default it refits only every eighth run, and soon calls a small space exhausted.
        selector = HyperparameterOptimizationFacade.get_config_selector(
            scenario, retrain_after=1, retries=999
        )
        smac = HyperparameterOptimizationFacade(
            scenario, lambda config, seed: 0.0, config_selector=selector, logging_level=False
        )

        asked: list[TrialInfo] = []

        def ask() -> Mapping[str, Any]:
            asked.append(smac.ask())
            return dict(asked[-1].config)

        def tell(indices: Indices, losses: list[float]) -> None:
            # It waits for its own proposal, so that gets the row's result.
            smac.tell(asked[-1], TrialValue(losses[0]), save=False)

        yield from _drive(rows, seed, ask, tell)


def syne_tune_search(
    method: str, history: Sequence[RecordedSpace], recorded: RecordedSpace, seed: int
) -> Iterator[Config]:
    """By one of its transfer methods: "zero-shot", "quantiles", or "bounding box" around its TPE."""
    import pandas as pd
    from syne_tune.backend.trial_status import Trial
    from syne_tune.config_space import randint
    from syne_tune.optimizer.baselines import TPE
    from syne_tune.optimizer.schedulers.transfer_learning import bounding_box, zero_shot
    from syne_tune.optimizer.schedulers.transfer_learning.quantile_based import quantile_based_searcher
    from syne_tune.optimizer.schedulers.transfer_learning.transfer_learning_task_evaluation import (
        TransferLearningTaskEvaluations,
    )

    logging.getLogger("syne_tune").setLevel(logging.ERROR)
    rows, tasks = rows_of(recorded), {}
    space = {name: randint(0, len(values) - 1) for name, values in rows.values.items()}
    for other in history:
        table = pd.DataFrame([run.config for run in other.runs])
        for name, values in rows.values.items():
            table[name] = np.abs(table[name].to_numpy()[:, None] - values).argmin(axis=1)
        losses = np.array(_losses(other, other.objective)).reshape(-1, 1, 1, 1)
        tasks[other.job.machine] = TransferLearningTaskEvaluations(space, table, ["loss"], losses)
    if method == "zero-shot":
        searcher = zero_shot.ZeroShotTransfer(space, "loss", tasks, random_seed=seed)
        return _drive(rows, seed, searcher.get_config, lambda *_: None)
    if method == "quantiles":
        with contextlib.redirect_stdout(io.StringIO()):
            searcher = quantile_based_searcher.QuantileBasedSurrogateSearcher(space, tasks, random_seed=seed)
        return _drive(rows, seed, searcher.suggest, lambda *_: None)
    with contextlib.redirect_stdout(io.StringIO()):
        scheduler = bounding_box.BoundingBox(TPE, space, "loss", tasks, random_seed=seed)
    numbers = iter(range(len(rows.configs)))

    def tell(indices: Indices, losses: list[float]) -> None:
        scheduler.on_trial_complete(Trial(next(numbers), indices, datetime.now(UTC)), {"loss": losses[0]})

    return _drive(rows, seed, lambda: scheduler.suggest().config, tell)
