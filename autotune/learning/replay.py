"""Scores search strategies on recorded spaces: the percent of the best found, against the runs spent."""

import random
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from autotune.core.run import Run
from autotune.core.values import Config, digest_of
from autotune.learning.replay_spaces import RecordedSpace, history_for
from autotune.store.store import Store

if TYPE_CHECKING:
    from autotune.search.tuner import Tuner

# From a recorded space, a budget of runs and a seed to the configurations tried, in order.
Strategy = Callable[[RecordedSpace, int, int], Iterable[Config]]

WITH_HISTORY = "autotune, with history"
NO_HISTORY = "autotune, no history"
RANDOM = "random"
# Random search costs nothing to repeat, and varies the most.
RANDOM_SEEDS = 200
_DOCUMENT_KIND = "replays"


@dataclass(frozen=True)
class Score:
    """A strategy on one space, with a row of `curves` for each seed."""

    curves: np.ndarray
    # The CPU time that choosing took, for one seed.
    search_seconds: float


def score(strategy: Strategy, recorded: RecordedSpace, budget: int, seeds: Iterable[int]) -> Score:
    _ = recorded.space, recorded.percents  # Built now, so that no strategy is charged for them.
    start = time.process_time()
    searches = [list(strategy(recorded, budget, seed)) for seed in seeds]
    seconds = (time.process_time() - start) / len(searches)
    return Score(np.array([recorded.curve(tried, budget) for tried in searches]), seconds)


def random_search(recorded: RecordedSpace, budget: int, seed: int) -> list[Config]:
    return recorded.space.sample(random.Random(seed), budget)


def drive(tuner: "Tuner", recorded: RecordedSpace, budget: int) -> list[Config]:
    """Answers the tuner from the record. Nothing is written to its store."""
    tried: list[Config] = []
    while len(tried) < budget and (config := tuner.ask()) is not None:
        run = recorded.run_of(config)
        assert run is not None
        tuner.observe(run)
        tried.append(config)
    return tried


def held_out_tuner(recorded: RecordedSpace, store: Store, seed: int = 0) -> "Tuner":
    """A tuner for the recorded job. A store that knows the job would give answers away, and is refused."""
    from autotune.search.tuner import Tuner

    job = recorded.job
    objective = recorded.objective
    if any(count.job == job for count in store.jobs(job.workload)):
        raise ValueError(f"the history holds the held-out job, {job}")
    return Tuner(
        recorded.space, job.workload, job.inputs, job.machine, seed, objective=objective, store=store
    )


@contextmanager
def tuner_strategy(history: Iterable[Run] = ()) -> Iterator[Strategy]:
    """`Tuner` as a strategy, on a throw-away store that holds `history` and nothing else."""
    with tempfile.TemporaryDirectory(prefix="autotune-replay-") as folder:
        store = Store(Path(folder))
        store.add_all(history)
        yield lambda recorded, budget, seed: drive(held_out_tuner(recorded, store, seed), recorded, budget)


def _scores_of(
    held_out: RecordedSpace, history: Sequence[RecordedSpace], budget: int, seeds: int
) -> dict[str, Score]:
    scores = {}
    if history:
        # Raw samples are most of a run's size, and say nothing that its metrics do not.
        with tuner_strategy(replace(run, samples=()) for other in history for run in other.runs) as strategy:
            scores[WITH_HISTORY] = score(strategy, held_out, budget, range(seeds))
    with tuner_strategy() as strategy:
        scores[NO_HISTORY] = score(strategy, held_out, budget, range(seeds))
    scores[RANDOM] = score(random_search, held_out, budget, range(max(seeds, RANDOM_SEEDS)))
    return scores


def replay(
    spaces: Sequence[RecordedSpace],
    budget: int,
    seeds: int,
    on_start: Callable[[int], None] = lambda _: None,
) -> dict[str, Any]:
    """Holds out each space in turn, and calls `on_start` with its index. Returns:

    {"time", "runs", "seeds", "objective", "curves": {strategy: [percent of best after 1, 2, ... runs]},
     "spaces": [{"name", "workload", "inputs", "machine", "configurations", "history_jobs", "curves"}]}

    The first `curves` is the mean over spaces. A space with no history counts there as searched without any.
    """
    budget = min(budget, max(len(recorded.runs) for recorded in spaces))
    rows: list[dict[str, Any]] = []
    for number, recorded in enumerate(spaces):
        on_start(number)
        history = history_for(recorded, spaces)
        scores = _scores_of(recorded, history, budget, seeds)
        rows.append(
            {
                "name": str(recorded.job),
                **recorded.job.to_json(),
                "configurations": len(recorded.runs),
                "history_jobs": len(history),
                "curves": {name: _mean(found.curves) for name, found in scores.items()},
            }
        )
    curves = [row["curves"] for row in rows]
    names = [name for name in (WITH_HISTORY, NO_HISTORY, RANDOM) if any(name in curve for curve in curves)]
    return {
        "time": time.time(),
        "runs": budget,
        "seeds": seeds,
        "objective": "; ".join(dict.fromkeys(str(recorded.objective) for recorded in spaces)),
        "curves": {name: _mean([curve.get(name, curve[NO_HISTORY]) for curve in curves]) for name in names},
        "spaces": rows,
    }


def _mean(curves: Any) -> list[float]:
    return np.mean(curves, axis=0).round(2).tolist()


def save_replay(store: Store, result: dict[str, Any]) -> None:
    """Replaces an earlier replay of the same spaces under the same objective."""
    identity = [result["objective"], sorted(space["name"] for space in result["spaces"])]
    store.save_document(_DOCUMENT_KIND, digest_of(identity), result)


def last_replays(store: Store) -> list[dict[str, Any]]:
    """What `replay` returned for each set of spaces, newest first."""
    return sorted(store.documents(_DOCUMENT_KIND), key=lambda result: -result["time"])
