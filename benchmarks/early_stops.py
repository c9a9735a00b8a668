"""What the Tune searcher gains from trials that a scheduler stops: python -m benchmarks.early_stops

Trials are learning curves, and successive halving stops all but the best third at steps 1, 3 and 9 of 27.
"""

import math
import random
import statistics
from collections import defaultdict

import autotune

_TRIALS, _SEEDS, _STEPS, _RUNGS = 40, 20, 27, (1, 3, 9)
_KNOBS = "abcd"


def regret(seed: int, *, reports: bool) -> float:
    """The best whole trial's loss over the least possible. Without `reports`, only last results are heard."""
    rng = random.Random(seed)
    optimum = {name: rng.randrange(12) for name in _KNOBS}
    searcher = autotune.DualProcessSearcher({name: range(12) for name in _KNOBS}, "loss", "min", seed=seed)
    rungs: dict[int, list[float]] = defaultdict(list)
    best = math.inf
    for trial in map(str, range(_TRIALS)):
        config = searcher.suggest(trial)
        floor, speed = 1 + sum((config[n] - optimum[n]) ** 2 for n in _KNOBS) / 30, rng.uniform(0.2, 0.3)
        for step in range(1, _STEPS + 1):
            loss = (floor + 8 * math.exp(-speed * step)) * rng.lognormvariate(0, 0.02)
            result = {"loss": loss, "training_iteration": step}
            rungs[step].append(loss)
            if step == _STEPS or (step in _RUNGS and loss > sorted(rungs[step])[len(rungs[step]) // 3]):
                break
            if reports:
                searcher.on_trial_result(trial, result)
        searcher.on_trial_complete(trial, result)
        best = min(best, floor) if step == _STEPS else best
    return best - 1


def main() -> None:
    for reports in (False, True):
        found = [regret(seed, reports=reports) for seed in range(_SEEDS)]
        error = statistics.stdev(found) / math.sqrt(_SEEDS)
        heard = "intermediate results" if reports else "last results only"
        print(f"{heard}: {statistics.fmean(found):.1%} +- {error:.1%} over the least loss")


if __name__ == "__main__":
    main()
