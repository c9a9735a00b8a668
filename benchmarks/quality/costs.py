"""What searching, predicting and learning cost. Each figure is a ratio of processor times in this run."""

import importlib.util
import json
import math
import random
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from autotune.api.table_tuner import TableTuner
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import Config
from autotune.learning.learn import learn
from autotune.learning.replay import held_out_tuner, score, tuner_strategy
from autotune.search.tuner import Tuner
from autotune.space.space import Space

from ..peers import BUDGET, PEERS
from .common import data_file, show, store_of
from .kernels import gpu_spaces
from .laptop import store_without, test_spaces

_SMALL = Space({"tile": [8, 16, 32, 64, 128], "threads": [1, 2, 4, 8], "unroll": [1, 2, 3, 4, 5]})
_LEARNED_ROWS = 10_000


def _seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def _against_optuna() -> None:
    if importlib.util.find_spec("optuna") is None:
        show("100 runs, against Optuna GP", "needs the peers extra")
        return
    ours = theirs = 0.0
    peer, spaces = PEERS["Optuna GP"].strategy, [gpu_spaces()[0], gpu_spaces()[-1]]
    with tuner_strategy() as strategy, warnings.catch_warnings(action="ignore"):
        # Their imports are no part of a search.
        for each in (strategy, peer):
            each(spaces[0], 12, 0)
        for recorded in spaces:
            ours += score(strategy, recorded, BUDGET, [0]).search_seconds / len(spaces)
            theirs += score(peer, recorded, BUDGET, [0]).search_seconds / len(spaces)
    show("100 runs, against Optuna GP", f"1/{theirs / ours:.0f} ({ours:.2f} s and {theirs:.1f} s)")


def _against_hpc_ds1() -> None:
    label = "System 1, 44 configurations, against hpc-ds1"
    if importlib.util.find_spec("hpc_ds1") is None:
        show(label, "needs `pip install hpc-ds1`")
        return
    from hpc_ds1.paths import MODELS_DIR
    from hpc_ds1.system1 import System1

    held = next(one for one in test_spaces() if one.job.workload == "ds1/gemm")
    model = System1.load(MODELS_DIR / "system1.pt")
    hardware = json.loads(data_file("laptop/hardware.json").read_text())
    with store_without([held]) as store:

        def ours(size: int) -> None:
            Tuner(held.space, held.job.workload, {"size": size}, held.job.machine, store=store).predict()

        held_out_tuner(held, store).predict()
        # A new size each time, so that neither can remember an answer.
        calls = (ours, partial(model.predict, hardware, "gemm"))
        times = [[_seconds(partial(call, size)) for call in calls] for size in range(1500, 1800)]
    a, b = np.median(times, axis=0) * 1e3
    show(label, f"{a / b:.2f}x ({a:.2f} ms and {b:.2f} ms)")


def _bowl(config: Config) -> float:
    return 1 + sum((value - index % 4) ** 2 / (1 + index) for index, value in enumerate(config.values()))


def _long_search(label: str, knobs: int) -> None:
    with store_of(()) as store:
        tuner, times = Tuner({f"k{i}": [0, 1, 2, 3] for i in range(knobs)}, "long", store=store), []

        def step() -> None:
            config = tuner.ask()
            assert config is not None
            tuner.tell(config, _bowl(config))

        times = [_seconds(step) for _ in range(1020)]
    early, late = (statistics.fmean(times[at - 20 : at + 20]) * 1e3 for at in (100, 1000))
    show(
        f"1,000th ask and tell against the 100th, {label}",
        f"{late / early:.2f}x ({late:.1f} ms and {early:.1f} ms)",
    )


def _learning(rows: int) -> float:
    rng, runs = random.Random(0), []
    configs = _SMALL.listed or []
    for number in range(rows // len(configs)):
        job, size = Job(f"w{number % 10}", {"size": number // 10 + 1}, "node"), number // 10 + 1
        for config in configs:
            shape = (
                abs(math.log2(config["tile"] / 16 / size**0.3)) + 2 / config["threads"] + config["unroll"] / 4
            )
            runs.append(Run(job, config, metrics={"seconds": size * shape * rng.uniform(0.98, 1.02)}))
    with store_of(()) as store:
        store.add_all(runs)
        return _seconds(partial(learn, store))


def _table_loop(inputs: int, runs_each: int) -> None:
    rng = random.Random(0)
    rows = [{"m": 8 * rng.randrange(1, 512), "n": 8 * rng.randrange(1, 512)} for _ in range(inputs)]
    tuner = TableTuner({"tile_m": [1, 2, 4, 8, 16], "tile_n": [8, 16, 32, 64]}, rows, machine="node")
    for _ in range(inputs * runs_each):
        asked = tuner.ask()
        assert asked is not None
        shape, config = asked
        misfits = [abs(math.log2(config[f"tile_{side}"] / shape[side] ** 0.4)) for side in "mn"]
        tuner.tell(shape, config, shape["m"] * shape["n"] * (1 + sum(misfits) / 4))


def many_inputs() -> None:
    _table_loop(10, 4)  # Pays for the imports.
    for runs_each in (4, 8):
        small = statistics.median(_seconds(partial(_table_loop, 30, runs_each)) for _ in range(3))
        large = _seconds(partial(_table_loop, 300, runs_each))
        show(
            f"a TableTuner on 300 inputs against 30, {runs_each} runs on each",
            f"{large / small:.1f}x ({large:.2f} s and {small:.2f} s)",
        )


def costs() -> None:
    _against_optuna()
    _against_hpc_ds1()
    _long_search("4^7", 7)
    _long_search("4^30", 30)
    _learning(_LEARNED_ROWS // 10)  # Pays for the imports.
    small, large = _learning(_LEARNED_ROWS), _learning(10 * _LEARNED_ROWS)
    show(
        f"learn on {10 * _LEARNED_ROWS:,} rows against {_LEARNED_ROWS:,}",
        f"{large / small:.1f}x ({large:.0f} s and {small:.0f} s)",
    )
