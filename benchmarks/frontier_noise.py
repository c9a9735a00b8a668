"""How often a confirmed frontier is the true one, under noise: python -m benchmarks.frontier_noise"""

import random
import statistics

from autotune.core.case import Case
from autotune.runners.watcher import Watcher
from autotune.session.confirm import Confirmation
from autotune.session.judging import VerdictMaker
from autotune.session.measuring import Measuring
from autotune.stats.panel import Panel
from autotune.store.memory import MemoryLog
from autotune.store.store import Store

from .noise import NOISES, Noise, noisy_formula, with_bytes
from .simulation import FormulaRunner, simulated_job

# The first five are the frontier. Three more only match a point's time, and two are 20% behind one.
SECONDS = (1.0, 1.5, 2.5, 4.0, 8.0, 1.0, 2.5, 8.0, 1.8, 4.8)
BYTES = (900, 800, 700, 600, 500, 950, 750, 550, 850, 650)
_TRUE = set(range(5))
_DEFAULT = {"x": 8}
_SWEEPS = 200


def frontiers(noise: Noise, count: int, seed: int = 0) -> list[float]:
    """Means of the share of true points found, false points, misses with no warning, and fresh starts."""
    rng = random.Random(seed)
    rows = []
    keys = {"metrics": {"bytes": {"regex": "."}}, "objective": {"minimize": ["seconds", "bytes"]}}
    job = simulated_job("frontier", {"x": list(range(len(SECONDS)))}, Store(), default=_DEFAULT, **keys)
    for _ in range(count):
        runner = FormulaRunner(with_bytes(noisy_formula(noise, rng, SECONDS), BYTES))
        measuring = Measuring([job], runner, MemoryLog(), Watcher())
        for config in job.space.listed or ():
            measuring.measure(Case({}, config))
        searched = len(runner.orders)
        confirmation = Confirmation(measuring, Panel.of_one({}), "input")
        confirmation.run()
        verdict = VerdictMaker(confirmation, search_lacked_time=False).verdict()
        assert verdict is not None
        found = {point.run.config["x"] for point in verdict.points}
        silent = bool(_TRUE - found) and not verdict.doubts
        rows.append(
            (len(found & _TRUE) / len(_TRUE), len(found - _TRUE), silent, len(runner.orders) - searched)
        )
    return list(map(statistics.fmean, zip(*rows, strict=True)))


def main() -> None:
    for name, noise in NOISES.items():
        found, false, silent, starts = frontiers(noise, _SWEEPS)
        print(
            f"{name}: {found:.1%} of the points, {false:.2f} false ones, "
            f"a miss with no warning in {silent:.1%} of sweeps, {starts:.1f} fresh starts",
            flush=True,
        )


if __name__ == "__main__":
    main()
