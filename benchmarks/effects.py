"""How well a winner is trimmed, through the real session: python -m benchmarks.effects [SWEEPS]

A job has 30 switches, of which three count. Each sweep has a budget of 40 runs.
"""

import math
import random
import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.core.values import Config
from autotune.store.store import Store

from .noise import NOISES, Noise
from .simulation import FormulaRunner, run_on, simulated_job

_SWITCHES = [f"s{number}" for number in range(30)]
_BUDGET = 40
_SWEEPS = 40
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


if __name__ == "__main__":
    main()
