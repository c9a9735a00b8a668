"""How often a noisy sweep is right, through the real session: python -m benchmarks.noise [sweeps|duels]"""

import random
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from autotune.core.values import Config
from autotune.runners.watcher import Watcher
from autotune.session.confirm import Confirmation
from autotune.session.measuring import Measuring
from autotune.store.memory import MemoryLog
from autotune.store.store import Store

from .simulation import FormulaRunner, run_on, simulated_job

SECONDS = (10, 9, 8, 7, 8.5, 9.5)
_BEST = {"x": SECONDS.index(min(SECONDS))}
_SWEEPS, _DUELS = 200, 2_000

# What a start's time is multiplied by, or None for a crash; given whether it is the sweep's outlier.
Noise = Callable[[random.Random, bool], float | None]
NOISES: dict[str, Noise] = {
    "log-normal, 2%": lambda rng, _: rng.lognormvariate(0, 0.02),
    "log-normal, 15%": lambda rng, _: rng.lognormvariate(0, 0.15),
    "times 0.9 + 0.1 x Pareto(1.5)": lambda rng, _: 0.9 + 0.1 * rng.paretovariate(1.5),
    "30% of starts take twice as long": lambda rng, _: (
        rng.lognormvariate(0, 0.02) * (1 + (rng.random() < 0.3))
    ),
    "10% of starts crash": lambda rng, _: None if rng.random() < 0.1 else rng.lognormvariate(0, 0.02),
    "one outlier in a first sample": lambda rng, outlier: (
        rng.choice((0.2, 0.5, 1.5, 3, 20)) if outlier else rng.lognormvariate(0, 0.02)
    ),
}


def noisy_formula(
    noise: Noise, rng: random.Random, seconds: tuple[float, ...]
) -> Callable[[Config], float | None]:
    starts: Counter[int] = Counter()
    odd = rng.randrange(len(seconds))

    def formula(config: Config) -> float | None:
        starts[x := config["x"]] += 1
        factor = noise(rng, x == odd and starts[x] == 1)
        return factor and seconds[x] * factor

    return formula


def sweeps(noise: Noise, count: int, seed: int = 0) -> tuple[float, float]:
    """The share of sweeps that name the true best, and their mean number of starts, final pairs included."""
    rng, right, starts = random.Random(seed), [], []
    for _ in range(count):
        with tempfile.TemporaryDirectory() as home:
            job = simulated_job("noisy", {"x": list(range(len(SECONDS)))}, Store(Path(home)))
            runner = FormulaRunner(noisy_formula(noise, rng, SECONDS))
            right.append(run_on(runner, job).config == _BEST)
            starts.append(len(runner.orders))
    return statistics.fmean(right), statistics.fmean(starts)


def duels(noise: Noise, count: int, speedup: float, seed: int = 0) -> tuple[float, float]:
    """The shares of duels whose interval holds the true speed-up, and that end in `better`."""
    rng = random.Random(seed)
    covered: list[bool] = []
    better: list[bool] = []
    job = simulated_job("duel", {"x": [0, 1]}, Store())
    while len(covered) < count:
        measuring = Measuring(
            job, FormulaRunner(noisy_formula(noise, rng, (speedup, 1.0))), MemoryLog(), Watcher()
        )
        finding = Confirmation(measuring, job.space, job.objective, allowance=60).duel({"x": 1}, {"x": 0})
        if finding and finding.speedup:
            covered.append(finding.speedup.low <= speedup <= finding.speedup.high)
            better.append(finding.verdict == "better")
    return statistics.fmean(covered), statistics.fmean(better)


def main() -> None:
    parts = sys.argv[1:] or ["sweeps", "duels"]
    for name, noise in NOISES.items() if "sweeps" in parts else ():
        right, starts = sweeps(noise, _SWEEPS)
        print(f"{name}: true best in {right:.1%} of sweeps, in {starts:.1f} starts", flush=True)
    for name, noise in NOISES.items() if "duels" in parts else ():
        results = [duels(noise, _DUELS, speedup) for speedup in (1.0, 1.1, 1.43)]
        covered = ", ".join(f"{share:.1%}" for share, _ in results)
        print(
            f"{name}: intervals hold 1x, 1.1x, 1.43x in {covered}; equals are `better` in {results[0][1]:.2%}"
        )


if __name__ == "__main__":
    main()
