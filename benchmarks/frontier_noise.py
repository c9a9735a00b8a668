"""How often a confirmed frontier is the true one, under noise: python -m benchmarks.frontier_noise"""

import random
import statistics
from collections.abc import Callable

from autotune.core.values import Config
from autotune.runners.watcher import Watcher
from autotune.session.frontier import FrontierConfirmation
from autotune.session.measuring import Measuring
from autotune.store.memory import MemoryLog
from autotune.store.store import Store

from .noise import NOISES, Noise, noisy_formula
from .simulation import Formula, FormulaRunner, simulated_job

# The first five are the frontier. Three more only match a point's time, and two are 20% behind one.
SECONDS = (1.0, 1.5, 2.5, 4.0, 8.0, 1.0, 2.5, 8.0, 1.8, 4.8)
BYTES = (900, 800, 700, 600, 500, 950, 750, 550, 850, 650)
_TRUE, _DEFAULT, _SWEEPS = set(range(5)), {"x": 8}, 200


def frontiers(noise: Noise, count: int) -> list[float]:
    """Means of the share of true points found, false points, misses with no warning, and fresh starts."""
    rng, rows = random.Random(0), []
    keys = {"metrics": {"bytes": {"regex": "."}}, "objective": {"minimize": ["seconds", "bytes"]}}
    job = simulated_job("frontier", {"x": list(range(len(SECONDS)))}, Store(), **keys)
    for _ in range(count):
        runner = FormulaRunner(_with_bytes(noisy_formula(noise, rng, SECONDS)))
        measuring = Measuring(job, runner, MemoryLog(), Watcher())
        for config in job.space.listed or ():
            measuring.measure(config)
        searched = len(runner.orders)
        finding = FrontierConfirmation(measuring, job.objective, measuring.seconds_spent / 2).run(_DEFAULT)
        found = {point.run.config["x"] for point in finding.frontier}
        silent = bool(_TRUE - found) and not finding.warnings
        rows.append(
            (len(found & _TRUE) / len(_TRUE), len(found - _TRUE), silent, len(runner.orders) - searched)
        )
    return list(map(statistics.fmean, zip(*rows, strict=True)))


def _with_bytes(seconds_of: Callable[[Config], float | None]) -> Formula:
    return lambda config: (
        None if (seconds := seconds_of(config)) is None else {"seconds": seconds, "bytes": BYTES[config["x"]]}
    )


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
