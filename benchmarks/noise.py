"""How often a noisy sweep is right, through the real session: python -m benchmarks.noise [PART...]

The parts are `sweeps`, `duels`, `kinds`, `gains` and `time`. Each is described at its function.
"""

import random
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

from autotune.core.case import Case
from autotune.core.values import Config
from autotune.runners import time_limit
from autotune.runners.runner import Finished
from autotune.runners.watcher import Watcher
from autotune.session.measuring import Measuring
from autotune.session.result import Result
from autotune.session.retiming import Retiming
from autotune.session.rounds import Rounds
from autotune.stats.panel import Panel
from autotune.store.memory import MemoryLog
from autotune.store.store import Store

from .simulation import Formula, FormulaRunner, run_on, simulated_job

SECONDS = (10, 9, 8, 7, 8.5, 9.5)
_BEST = {"x": SECONDS.index(min(SECONDS))}
# The fourth is 10% better than the default, and no other is better at all.
_SMALL_GAIN = (10, 10.5, 11, 10 / 1.1, 12, 10)
_SWEEPS = 200
_DUELS = 500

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

# For each kind of sweep: the keys of its spec, and the options of its request.
_SIZES = {"metrics": {"bytes": {"regex": "."}}, "objective": {"minimize": ["seconds", "bytes"]}}
KINDS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "one input": ({}, {}),
    "one setting, one row": ({"inputs": {"n": 1}}, {"rows": [{"n": 1}], "one_config": True}),
    "one setting, three rows": (
        {"inputs": {"n": 1}},
        {"rows": [{"n": n} for n in (1, 2, 3)], "one_config": True},
    ),
    "a frontier with a constant size": (_SIZES, {}),
}


def noisy_formula(
    noise: Noise, rng: random.Random, seconds: Sequence[float]
) -> Callable[[Config], float | None]:
    starts: Counter[int] = Counter()
    odd = rng.randrange(len(seconds))

    def formula(config: Config) -> float | None:
        x = config["x"]
        starts[x] += 1
        factor = noise(rng, x == odd and starts[x] == 1)
        return factor and seconds[x] * factor

    return formula


def with_bytes(seconds_of: Callable[[Config], float | None], sizes: Sequence[float]) -> Formula:
    def formula(config: Config) -> dict[str, float] | None:
        seconds = seconds_of(config)
        return None if seconds is None else {"seconds": seconds, "bytes": sizes[config["x"]]}

    return formula


def _swept(runner: FormulaRunner, kind: str = "one input", **options: Any) -> tuple[Result, int]:
    """A sweep in a home of its own, and its number of starts."""
    keys, kind_options = KINDS[kind]
    with tempfile.TemporaryDirectory() as home:
        job = simulated_job("noisy", {"x": list(range(len(SECONDS)))}, Store(Path(home)), **keys)
        return run_on(runner, job, **kind_options, **options), len(runner.orders)


def _sweeps(
    noise: Noise, count: int, seconds: Sequence[float], kind: str, seed: int
) -> Iterator[tuple[Result, int]]:
    rng = random.Random(seed)
    for _ in range(count):
        formula = with_bytes(noisy_formula(noise, rng, seconds), [100] * len(seconds))
        yield _swept(FormulaRunner(formula), kind)


def sweeps(noise: Noise, count: int, kind: str = "one input", seed: int = 0) -> tuple[float, float]:
    """The share of sweeps that name the true best, and their mean number of starts, final pairs included."""
    found = list(_sweeps(noise, count, SECONDS, kind, seed))
    right = statistics.fmean(result.config == _BEST for result, _ in found)
    return right, statistics.fmean(starts for _, starts in found)


def gains(noise: Noise, count: int, seed: int = 0) -> Counter[str]:
    """The verdicts of sweeps in which a gain of 10% exists. `no_difference` is wrong there."""
    return Counter(result.verdict for result, _ in _sweeps(noise, count, _SMALL_GAIN, "one input", seed))


def verdicts_in_time(noise: Noise, count: int, seed: int = 0) -> float:
    """The share of sweeps that time a winner side by side, under a limit of 20 runs of the default."""
    rng = random.Random(seed)
    clock: Any = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)

    class TakingTime(FormulaRunner):
        def finished(self, timeout: float) -> list[Finished]:
            ended = super().finished(timeout)
            # The seconds of a run that was cut short are those of its cut-off.
            clock.now += sum(each.outcome.metrics.get("seconds", 0.0) for each in ended if each.outcome)
            return ended

    judged = []
    for _ in range(count):
        runner = TakingTime(noisy_formula(noise, rng, SECONDS))
        with mock.patch.object(time_limit, "time", clock):
            judged.append(not _swept(runner, seconds=20 * SECONDS[0])[0].answer.provisional)
    return statistics.fmean(judged)


def duels(noise: Noise, count: int, speedup: float, seed: int = 0) -> tuple[float, float]:
    """The shares of paired comparisons whose interval holds the true speed-up, and that end in `better`."""
    rng = random.Random(seed)
    covered: list[bool] = []
    better: list[bool] = []
    job = simulated_job("duel", {"x": [0, 1]}, Store())
    baseline, candidate = ((Case({}, {"x": x}),) for x in (0, 1))
    while len(covered) < count:
        runner = FormulaRunner(noisy_formula(noise, rng, (speedup, 1.0)))
        measuring = Measuring([job], runner, MemoryLog(), Watcher())
        for case in (*baseline, *candidate):
            measuring.measure(case)
        rounds = Rounds(Retiming(measuring), Panel.of_one({}), baseline, {})
        rounds.run([candidate])
        found = rounds.against(candidate).get("seconds")
        if found and found.speedup and rounds.stands(candidate):
            covered.append(found.speedup.low <= speedup <= found.speedup.high)
            better.append(found.better)
    return statistics.fmean(covered), statistics.fmean(better)


def _lines(part: str, noise: Noise) -> Iterator[str]:
    if part in ("sweeps", "kinds"):
        for kind in list(KINDS)[:1] if part == "sweeps" else list(KINDS)[1:]:
            right, starts = sweeps(noise, _SWEEPS, kind)
            yield f"{kind}: true best in {right:.1%} of sweeps, in {starts:.1f} starts"
    elif part == "duels":
        results = [duels(noise, _DUELS, speedup) for speedup in (1.0, 1.1, 1.43)]
        covered = ", ".join(f"{share:.1%}" for share, _ in results)
        yield f"intervals hold 1x, 1.1x, 1.43x in {covered}; equals are `better` in {results[0][1]:.2%}"
    elif part == "gains":
        counts = gains(noise, _SWEEPS)
        shares = (f"{kind} {counts[kind] / _SWEEPS:.1%}" for kind in ("better", "undecided", "no_difference"))
        yield f"with a gain of 10%: {', '.join(shares)}"
    else:
        yield f"a verdict within the time of 20 default runs in {verdicts_in_time(noise, _SWEEPS):.1%}"


def main() -> None:
    for part in sys.argv[1:] or ["sweeps", "duels", "kinds", "gains", "time"]:
        for name, noise in NOISES.items():
            for line in _lines(part, noise):
                print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
