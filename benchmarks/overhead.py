"""What the tuner itself costs, as ratios within one run: python -m benchmarks.overhead"""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import autotune
from autotune.api.sessions import run_session
from autotune.cluster.runtime import ray_session
from autotune.core.run import Run
from autotune.core.values import format_seconds
from autotune.runners.watcher import Watcher
from autotune.session.request import Request

_ROUNDS = 9
_TUNE_TRIALS = 10
_WINDOW = 40
_ZSTD_LEVELS = ("1,2,3,4", "3,1,6,9")
_PLAIN_KERNEL = """
import os, statistics, time, torch
from autotune.bundled.benchmarks.kernels.gemm import gemm
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
torch.set_num_threads(1)
call = gemm({"ranks": 1, "threads": 1, "device": "cpu", "precision": "fp32"}, {"size": 1024})
times = []
for _ in range(33):
    began = time.perf_counter()
    call()
    times.append(time.perf_counter() - began)
print(statistics.median(times[3:]))
"""


class Stopwatch(Watcher):
    """When each run was stored: the gaps hold the search, the trial and the store."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def measured(self, run: Run, reused: bool) -> None:
        self.times.append(time.perf_counter())


@autotune.register(knobs={f"knob{number}": [1, 2, 4, 8] for number in range(6)})
def nothing(config: dict[str, Any], inputs: dict[str, Any]) -> Callable[[], None]:
    return lambda: None


def compare(what: str, ours: float, against: str, theirs: float) -> None:
    print(
        f"{what}: {format_seconds(ours)}; {against}: {format_seconds(theirs)}; ratio {ours / theirs:.3f}",
        flush=True,
    )


def python(*arguments: str) -> tuple[float, str]:
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True)
    return time.perf_counter() - began, done.stdout


def tune_trial_seconds(folder: str) -> float:
    from ray import tune

    began = time.perf_counter()
    tune.Tuner(
        lambda config: {"seconds": 0.0},
        param_space={"x": tune.uniform(0, 1)},
        tune_config=tune.TuneConfig(num_samples=_TUNE_TRIALS, max_concurrent_trials=1),
        run_config=tune.RunConfig(storage_path=folder, verbose=0),
    ).fit()
    return (time.perf_counter() - began) / _TUNE_TRIALS


def trials(folder: str) -> None:
    stopwatch = Stopwatch()
    run_session(Request(nothing, budget=1000 + _WINDOW // 2, early_stop=False, confirm=False), stopwatch)
    gaps = [later - earlier for earlier, later in pairwise(stopwatch.times)]
    early, late = (statistics.fmean(gaps[at - _WINDOW // 2 : at + _WINDOW // 2]) for at in (100, 1000))
    compare("a no-op trial", statistics.fmean(gaps[:100]), "a default Tune trial", tune_trial_seconds(folder))
    compare("the 1,000th trial", late, "the 100th", early)


def kernel() -> None:
    reported, plain = [], []
    for _ in range(_ROUNDS):
        [run] = run_session(Request("gemm", {"size": 1024}, budget=1, fresh=True, confirm=False)).runs
        reported.append(run.metrics["seconds"])
        plain.append(float(python("-c", _PLAIN_KERNEL)[1]))
    compare("gemm as reported", statistics.median(reported), "timed without Ray", statistics.median(plain))


def start_up() -> None:
    commands = [("-c", "import ray.tune"), ("-m", "autotune", "--help"), ("-m", "autotune", "best", "gemm")]
    rounds = [[python(*command)[0] for command in commands] for _ in range(_ROUNDS)]
    ray_tune, *ours = map(statistics.median, zip(*rounds, strict=True))
    for name, seconds in zip(("--help", "best"), ours, strict=True):
        compare(name, seconds, "import ray.tune", ray_tune)


def answers(folder: str) -> None:
    """How long a small job waits for its answer."""
    nothing = ("-m", "autotune", "sweep", "--fresh", "-k", "x=1", "--", "true", "{x}")
    rounds = [(python(*nothing)[0], python("-c", "import ray.tune")[0]) for _ in range(_ROUNDS)]
    sweep, ray_tune = map(statistics.median, zip(*rounds, strict=True))
    compare("a sweep of `true`", sweep, "import ray.tune", ray_tune)
    if not (shutil.which("zstd") and shutil.which("hyperfine")):
        print("the comparison with hyperfine needs it and zstd")
        return
    sources = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))[:2000]
    (text := Path(folder) / "text").write_bytes(b"".join(map(Path.read_bytes, sources))[:8_000_000])
    line = ["zstd", "-qf", "-{level}", str(text)]
    for levels in _ZSTD_LEVELS:
        began = time.perf_counter()
        subprocess.run(
            ["hyperfine", "-N", "-L", "level", levels, shlex.join(line)], check=True, capture_output=True
        )
        theirs = time.perf_counter() - began
        ours = [
            python("-m", "autotune", "sweep", "--fresh", "-k", f"level={levels}", "--", *line)[0]
            for _ in range(3)
        ]
        compare(f"zstd levels {levels}", statistics.median(ours), "hyperfine", theirs)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AUTOTUNE_HOME"] = folder
        print(f"sweep with no arguments: {format_seconds(python('-m', 'autotune', 'sweep')[0])}", flush=True)
        with ray_session():
            trials(folder)
            kernel()
        start_up()
        answers(folder)


if __name__ == "__main__":
    main()
