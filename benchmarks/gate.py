"""How often `check --baseline` is right under noise: python -m benchmarks.gate"""

import random
import statistics
from collections import Counter

from autotune.runners.watcher import Watcher
from autotune.session.gate import Gate
from autotune.session.measuring import Measuring
from autotune.store.memory import MemoryLog
from autotune.store.store import Store

from .noise import NOISES, Noise, noisy_formula
from .simulation import FormulaRunner, simulated_job

_TRIALS = 300
_SLOWDOWNS = (1.0, 1.2)


def outcomes(noise: Noise, count: int, seed: int = 0) -> tuple[dict[float, Counter[str]], float, float]:
    """For each slowdown, how often a check has each status; and the mean starts of a baseline and a check.

    A baseline that cannot be written counts as a check with its status.
    """
    rng = random.Random(seed)
    job = simulated_job("gate", {"x": [0]}, Store())

    def gate(seconds: float) -> Gate:
        runner = FormulaRunner(noisy_formula(noise, rng, [seconds]))
        return Gate(Measuring([job], runner, MemoryLog(), Watcher()), {"x": 0})

    statuses: dict[float, Counter[str]] = {slowdown: Counter() for slowdown in _SLOWDOWNS}
    baseline_starts = []
    check_starts = []
    for _ in range(count):
        writer = gate(1.0)
        written = writer.measure_baseline()
        baseline_starts.append(len(writer.values()["seconds"]))
        for slowdown in _SLOWDOWNS:
            checker = gate(slowdown)
            checked = checker.check(writer.values(), writer.crashes) if written.status == "ok" else written
            statuses[slowdown][checked.status] += 1
            if slowdown == 1:
                check_starts.append(len(checker.values()["seconds"]))
    return statuses, statistics.fmean(baseline_starts), statistics.fmean(check_starts)


def main() -> None:
    for name, noise in NOISES.items():
        statuses, baseline_starts, check_starts = outcomes(noise, _TRIALS)
        unchanged, slower = (statuses[slowdown] for slowdown in _SLOWDOWNS)
        failed = unchanged["slower"] + unchanged["wrong"]
        print(
            f"{name}: passes a 20% slowdown in {slower['ok'] / _TRIALS:.1%}; unchanged code fails in "
            f"{failed / _TRIALS:.1%} and is undecided in {unchanged['undecided'] / _TRIALS:.1%}; "
            f"{baseline_starts:.0f} starts for the baseline, {check_starts:.0f} for a check",
            flush=True,
        )


if __name__ == "__main__":
    main()
