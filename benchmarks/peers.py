"""Other tuners, run for real on recorded spaces. They need the `peers` extra.

    python -m benchmarks.peers [--peer NAME]... [--seeds N] [FILE...]

Each gets its default settings and 100 runs. A run is one distinct configuration: a failure costs a run, and
a repeat or a proposal outside the space costs nothing. Searches are kept in the user's cache folder, so
that each is computed once.
"""

import argparse
import contextlib
import io
import json
import math
import os
import random
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from autotune.core.values import Config, digest_of, key_of
from autotune.learning.replay import RANDOM_SEEDS, Score, Strategy, random_search, score
from autotune.learning.replay_spaces import RecordedSpace, read_spaces

BUDGET = 100
# After this many free proposals in a row, Optuna is given a random new configuration to get it unstuck.
_PATIENCE = 10


def _ordered_values(recorded: RecordedSpace) -> dict[str, list[Any]]:
    knobs = recorded.space.knobs.items()
    return {name: sorted(knob.values) if knob.numeric else list(knob.values) for name, knob in knobs}


def _slowdown(recorded: RecordedSpace, config: Config) -> float | None:
    """Time as a multiple of the best, whatever the objective. None when it fails or is not allowed."""
    percent = recorded.percents.get(key_of(config))
    return 100 / percent if percent else None


def optuna_search(sampler: str, recorded: RecordedSpace, budget: int, seed: int) -> list[Config]:
    """Optuna sees each knob as an ordered index, and minimises log time. A failure is as bad as the worst."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=getattr(optuna.samplers, sampler)(seed=seed))
    values, spares = _ordered_values(recorded), random_search(recorded, budget, seed)
    indices: dict[str, Any] = {
        name: optuna.distributions.IntDistribution(0, len(v) - 1) for name, v in values.items()
    }
    worst = math.log(100 / min(filter(None, recorded.percents.values())))
    tried: dict[str, Config] = {}
    free_in_a_row = 0
    while len(tried) < len(spares):
        if free_in_a_row == _PATIENCE:
            spare = next(config for config in spares if key_of(config) not in tried)
            study.enqueue_trial({name: values[name].index(value) for name, value in spare.items()})
        trial = study.ask(indices)
        config = {name: values[name][trial.params[name]] for name in values}
        slowdown = _slowdown(recorded, config)
        study.tell(trial, math.log(slowdown) if slowdown else worst)
        if recorded.run_of(config) is None or key_of(config) in tried:
            free_in_a_row += 1
        else:
            tried[key_of(config)], free_in_a_row = config, 0
    return list(tried.values())


@cache
def _kernel_tuner_cache(recorded: RecordedSpace) -> str:
    """The space as the cache file from which Kernel Tuner simulates a device."""
    values = _ordered_values(recorded)
    entries = {
        ",".join(str(run.config[name]) for name in values): {
            **run.config,
            "time": _slowdown(recorded, run.config) or "RuntimeFailedConfig",
        }
        for run in recorded.runs
    }
    header = {"device_name": "recorded", "kernel_name": "kernel", "problem_size": 1, "objective": "time"}
    return json.dumps({**header, "tune_params_keys": list(values), "tune_params": values, "cache": entries})


@cache
def _allowed_rows(recorded: RecordedSpace) -> frozenset[tuple[Any, ...]]:
    return frozenset(tuple(run.config[name] for name in recorded.space.knobs) for run in recorded.runs)


def kernel_tuner_search(strategy: str, recorded: RecordedSpace, budget: int, seed: int) -> list[Config]:
    import kernel_tuner

    values, allowed = _ordered_values(recorded), _allowed_rows(recorded)

    def is_allowed(config: Config) -> bool:
        return tuple(config[name] for name in values) in allowed

    # Its strategies draw from the global generators.
    random.seed(seed)
    np.random.seed(seed)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        path = Path(folder) / "cache.json"
        path.write_text(_kernel_tuner_cache(recorded))
        results, _ = kernel_tuner.tune_kernel(
            *("kernel", "__global__ void kernel() {}", 1, [], values),
            restrictions=is_allowed,
            strategy=strategy,
            strategy_options={"max_fevals": budget},
            cache=path,
            simulation_mode=True,
            quiet=True,
        )
    return [{name: result[name] for name in values} for result in results if is_allowed(result)]


@dataclass(frozen=True)
class Peer:
    package: str
    strategy: Strategy
    seeds: int


PEERS = {
    "random": Peer("numpy", random_search, RANDOM_SEEDS),
    "Optuna TPE": Peer("optuna", partial(optuna_search, "TPESampler"), 10),
    **{
        f"Kernel Tuner {name}": Peer("kernel_tuner", partial(kernel_tuner_search, name), 10)
        for name in ("genetic_algorithm", "hybrid_vndx", "pso", "bayes_opt")
    },
    "Optuna GP": Peer("optuna", partial(optuna_search, "GPSampler"), 3),
}


@cache
def _identity(recorded: RecordedSpace) -> str:
    return digest_of({key: round(percent, 6) for key, percent in recorded.percents.items()})


def _search_once(name: str, recorded: RecordedSpace, seed: int, *, compute: bool) -> Score | None:
    peer = PEERS[name]
    key = digest_of([name, metadata.version(peer.package), _identity(recorded), BUDGET, seed])
    path = platformdirs.user_cache_path("autotune") / "peers" / f"{key}.json"
    if not path.exists():
        if not compute:
            return None
        import_module(peer.package)  # Not part of its search time.
        with warnings.catch_warnings(action="ignore"):
            found = score(peer.strategy, recorded, BUDGET, [seed])
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.write_text(json.dumps({"curves": found.curves.tolist(), "seconds": found.search_seconds}))
        unfinished.replace(path)
    kept = json.loads(path.read_text())
    return Score(np.array(kept["curves"]), kept["seconds"])


def peer_score(
    name: str, spaces: Sequence[RecordedSpace], seeds: int | None = None, *, compute: bool = True
) -> Score | None:
    """A row of `curves` for each seed, averaged over the spaces, and the CPU seconds of one search.

    Without `compute`, only the seeds that are cached for every space count; None when there are none.
    """
    if name == "random":
        return _mean(score(random_search, space, BUDGET, range(seeds or RANDOM_SEEDS)) for space in spaces)
    by_seed = []
    for seed in range(seeds or PEERS[name].seeds):
        found = [kept for space in spaces if (kept := _search_once(name, space, seed, compute=compute))]
        if len(found) == len(spaces):
            by_seed.append(_mean(found))
    if not by_seed:
        return None
    return Score(np.vstack([one.curves for one in by_seed]), _mean(by_seed).search_seconds)


def _mean(scores: Iterable[Score]) -> Score:
    curves, seconds = zip(*((one.curves, one.search_seconds) for one in scores), strict=True)
    return Score(np.mean(curves, axis=0), float(np.mean(seconds)))


def main() -> None:
    data = Path(os.environ.get("AUTOTUNE_DATA", "../shared/data"))
    parser = argparse.ArgumentParser(description="Runs other tuners on recorded spaces.")
    parser.add_argument("files", nargs="*", type=Path, help="default: the GPU kernels in $AUTOTUNE_DATA")
    parser.add_argument("--peer", action="append", choices=PEERS, help="default: all")
    parser.add_argument("--seeds", type=int, help="default: each peer's own number")
    parser.add_argument("--cached", action="store_true", help="show what is cached, and compute nothing")
    arguments = parser.parse_args()
    files = arguments.files or sorted(data.glob("gpu-kernels/*/*.json.gz"))
    if not files:
        parser.error(f"there are no recorded spaces in {data}; name some files, or set AUTOTUNE_DATA")
    spaces, columns = read_spaces(files), (10, 25, 50, BUDGET)
    print(f"{'percent of best after':32}{''.join(f'{runs:7}' for runs in columns)}  seeds  CPU s a search")
    for name in arguments.peer or PEERS:
        if found := peer_score(name, spaces, arguments.seeds, compute=not arguments.cached):
            percents = "".join(f"{found.curves[:, runs - 1].mean():7.1f}" for runs in columns)
            print(f"{name:32}{percents}{len(found.curves):7}{found.search_seconds:16.2f}", flush=True)


if __name__ == "__main__":
    main()
