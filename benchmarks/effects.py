"""How well a winner is trimmed, through the real session: python -m benchmarks.effects [SWEEPS]

A job has 30 switches, of which three count. Each sweep has a budget of 40 runs. In the last problem the
switches interact, and the budget is 60.
"""

import math
import random
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.core.values import Config
from autotune.store.store import Store

from .noise import NOISES, Noise
from .simulation import FormulaRunner, run_on, simulated_job

_SWITCHES = [f"s{number}" for number in range(30)]
_BUDGET = 40
_SWEEPS = 40
# For the switches that interact: the budget, and the noise of a quiet machine.
_BUDGET_FOR_FLAGS = 60
_QUIET = 0.005
# For each problem: the speed-ups of the three switches, and the noise.
PROBLEMS: dict[str, tuple[Sequence[float], str]] = {
    "1.3x, 1.2x and 1.1x": ((1.3, 1.2, 1.1), "log-normal, 2%"),
    "1.15x, 1.08x and 1.05x": ((1.15, 1.08, 1.05), "log-normal, 2%"),
    "1.3x, 1.2x and 1.1x, with stalls": ((1.3, 1.2, 1.1), "30% of starts take twice as long"),
    "1.3x, 1.2x and 1.1x, with 15% of noise": ((1.3, 1.2, 1.1), "log-normal, 15%"),
}


@dataclass(frozen=True)
class Trimmed:
    """What became of one sweep."""

    is_exact: bool
    changes: int
    # Of the best configuration's speed.
    speed: float
    # Whether a switch that does nothing was said to help.
    names_a_dummy: bool
    # For each effect of a switch that counts, whether its interval holds the truth.
    intervals_hold: list[bool]
    added_runs: float


def trimmed(speedups: Sequence[float], noise: Noise, seed: int, *, trim: bool = True) -> Trimmed:
    rng = random.Random(seed)
    real: Mapping[str, float] = dict(zip(rng.sample(_SWITCHES, len(speedups)), speedups, strict=True))

    def speed(config: Config) -> float:
        return math.prod(speedup for name, speedup in real.items() if config[name])

    def seconds(config: Config) -> float | None:
        factor = noise(rng, False)
        return factor and 10 * factor / speed(config)

    with tempfile.TemporaryDirectory() as home:
        job = simulated_job("switches", {name: [False, True] for name in _SWITCHES}, Store(Path(home)))
        result = run_on(FormulaRunner(seconds), job, budget=_BUDGET, seed=seed, early_stop=False, trim=trim)
    config = result.config or {}
    changes = {name for name, value in config.items() if value}
    effects = {effect.knob: effect.speedup for effect in result.effects if effect.speedup}
    return Trimmed(
        changes == real.keys(),
        len(changes),
        speed(config) / math.prod(speedups),
        any(effect.helps and effect.knob not in real for effect in result.effects),
        [found.low <= real[name] <= found.high for name, found in effects.items() if name in real],
        result.answer.search.trimming_runs / _BUDGET,
    )


def like_a_compiler(seed: int) -> Callable[[Config], float]:
    """Gives the speed of a job whose switches interact, as a compiler's flags do.

    One switch nearly doubles the speed. Three more give 10%, 4% and 1.5%, but only beside it. Where one of
    the two largest is off, a few other switches count. Every switch also gains or loses about 0.2%.
    """
    rng = random.Random(seed)
    large, medium, small, slight, *others = rng.sample(_SWITCHES, len(_SWITCHES))
    layout = {name: rng.gauss(0, 0.002) for name in _SWITCHES}
    without_large = {name: rng.gauss(0, 0.1) for name in rng.sample(others, 3)}
    without_medium = {name: rng.gauss(0, 0.05) for name in rng.sample(others, 3)}

    def speed(config: Config) -> float:
        def total(gains: Mapping[str, float]) -> float:
            return sum(gain for name, gain in gains.items() if config[name])

        if not config[large]:
            return math.exp(total(layout) + total(without_large))
        gains = {large: 0.6, medium: 0.1, small: 0.04, slight: 0.015}
        lost = 0.0 if config[medium] else min(total(without_medium), 0.03)
        return math.exp(total(layout) + total(gains) + lost)

    return speed


def trimmed_flags(seed: int) -> tuple[int, float, float]:
    """Gives the changes that stay, their share of the best speed that was seen, and the runs added."""
    rng = random.Random(seed)
    speed = like_a_compiler(seed)
    runner = FormulaRunner(lambda config: 10 * rng.lognormvariate(0, _QUIET) / speed(config))
    with tempfile.TemporaryDirectory() as home:
        job = simulated_job("flags", {name: [False, True] for name in _SWITCHES}, Store(Path(home)))
        result = run_on(runner, job, budget=_BUDGET_FOR_FLAGS, seed=seed, early_stop=False)
    config = result.config or {}
    best = max(speed(order.config) for order in runner.orders[:_BUDGET_FOR_FLAGS])
    return sum(config.values()), speed(config) / best, result.answer.search.trimming_runs / _BUDGET_FOR_FLAGS


def _line(found: Sequence[Trimmed]) -> str:
    def mean(name: str) -> float:
        return statistics.fmean(getattr(each, name) for each in found)

    holding = [holds for each in found for holds in each.intervals_hold]
    return (
        f"just those three {mean('is_exact'):.0%}, changes {mean('changes'):.1f}, speed {mean('speed'):.1%}, "
        f"a dummy said to help {mean('names_a_dummy'):.0%}, intervals hold {sum(holding)} of {len(holding)}, "
        f"runs added {mean('added_runs'):.2f} (at most {max(each.added_runs for each in found):.2f})"
    )


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else _SWEEPS
    for name, (speedups, noise) in PROBLEMS.items():
        for trim in (True, False):
            found = [trimmed(speedups, NOISES[noise], seed, trim=trim) for seed in range(count)]
            print(f"{name}{'' if trim else ', --no-trim'}: {_line(found)}", flush=True)

    changes, speeds, added_runs = zip(*map(trimmed_flags, range(count)), strict=True)
    print(
        f"switches that interact: changes {statistics.fmean(changes):.1f} (at most {max(changes)}), "
        f"speed {statistics.fmean(speeds):.1%} (at least {min(speeds):.1%}), "
        f"runs added {statistics.fmean(added_runs):.2f}"
    )


if __name__ == "__main__":
    main()
