"""A Ray Tune script of your own, with autotune's searcher and measuring.

python tune_script.py [SPEC [RESULTS_FOLDER]]
"""

import sys
from pathlib import Path

from ray import tune

import autotune

spec = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("matmul.toml")
folder = str(Path(sys.argv[2]).absolute()) if len(sys.argv) > 2 else None

results = tune.Tuner(
    autotune.trainable(spec),
    param_space=autotune.param_space(spec),
    tune_config=tune.TuneConfig(
        search_alg=autotune.DualProcessSearcher(spec),
        metric="seconds",
        mode="min",
        num_samples=8,
        reuse_actors=True,
    ),
    run_config=tune.RunConfig(storage_path=folder),
).fit()

best = results.get_best_result()
print(f"best: {best.config}, {best.metrics['seconds']:.3g} s")
