"""What a no-op trial costs under each runner: python -m benchmarks.runners"""

import os
import statistics
import tempfile
from itertools import pairwise
from pathlib import Path

from autotune.api.sessions import job_and_runner, job_maker
from autotune.cluster.runtime import ray_session
from autotune.core.case import Case
from autotune.runners.watcher import Watcher
from autotune.session.measuring import Measuring
from autotune.session.request import Request

_TRIALS, _ROUNDS = 100, 3
_SPEC = f"run = 'true {{x}}'\nrepeats = 1\nknobs = {{ x = {{ low = 1, high = {_TRIALS} }} }}"


def trial_seconds(spec: Path, name: str) -> list[float]:
    """From each stored run to the next. The search is left out, since it would flatter the ratio."""
    request, watcher = Request(spec, runner=name), Watcher()
    with job_and_runner(request, job_maker(request), watcher) as (job, runner):
        measuring = Measuring([job], runner, job.store, watcher)
        ends = [measuring.measure(Case({}, config)).timestamp for config in job.space.listed or ()]
    return [later - earlier for earlier, later in pairwise(ends)]


def main() -> None:
    seconds: dict[str, list[float]] = {"local": [], "ray": [], "tune": []}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AUTOTUNE_HOME"] = folder
        (spec := Path(folder, "job.toml")).write_text(_SPEC)
        with ray_session():
            for _ in range(_ROUNDS):
                for name, samples in seconds.items():
                    samples += trial_seconds(spec, name)
    medians = {name: statistics.median(samples) for name, samples in seconds.items()}
    for name, median in medians.items():
        print(f"{name:6}{median * 1e3:6.1f} ms a trial")
    print(f"tune / ray: {medians['tune'] / medians['ray']:.2f} (target: at most 2)")


if __name__ == "__main__":
    main()
