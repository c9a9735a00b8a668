"""Whether a sweep's early stop, and what it says is left, hold on the recorded spaces."""

from collections.abc import Sequence

import numpy as np

from autotune.learning.replay_spaces import RecordedSpace
from autotune.search.policies import make_policy
from autotune.search.stopping import likely_left
from autotune.search.tuner import Tuner

from .common import percent, show
from .kernels import gpu_spaces
from .tables import tables

_BUDGET, _ASKED_AT = 100, (15, 30, 60)


def _report(name: str, spaces: Sequence[RecordedSpace], seeds: int) -> None:
    stopped, claims = [], []
    for one in spaces:
        for seed in range(seeds):
            tuner = Tuner(one.space, machine="recorded", seed=seed, objective=one.objective)
            policy, found = make_policy("sweep", tuner), 0.0
            while len(tuner.runs) < _BUDGET and (move := policy.next()) and (run := one.run_of(move.config)):
                tuner.observe(run)
                found = max(found, percent(one, run.config))
                best = tuner.best() if len(tuner.runs) in _ASKED_AT else None
                if best and (left := likely_left(tuner.beliefs, [best])) is not None:
                    claims.append((left, 100 / found - 1))
            if policy.stop_reason.startswith("stopped early"):
                stopped.append((len(tuner.runs), found))
    show(f"{name}: sweeps of {_BUDGET} runs that stop early", f"{len(stopped)} of {seeds * len(spaces)}")
    if stopped:
        runs, percents = np.transpose(stopped)
        show("  their runs, and their percent of the best", f"{runs.mean():.0f}, {percents.mean():.1f}")
        show("  those over 2% below the best", f"{(percents < 98).sum()}")
    said, truth = np.transpose(claims)
    show(f"  after {_ASKED_AT} runs, more is left than was said", f"{(truth > said).sum()} of {len(said)}")
    show("  the median of what was said", f"{np.median(said):.0%}")


def early_stops(seeds: int) -> None:
    _report("systems", [table.recorded for table in tables("cold")], seeds)
    _report("GPU kernels", gpu_spaces(), seeds)
