"""How often `compare --fail-if-slower 5%` is right: python -m benchmarks.comparing [PART...]

`gate` gives simulated times to the rule that decides. `drift` runs real processes, against hyperfine.
"""

import json
import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from autotune.core.values import Config
from autotune.runners.sides import Side, SidesRunner
from autotune.runners.time_limit import TimeLimit
from autotune.runners.watcher import Watcher
from autotune.session.comparing import Compared, compare_sides
from autotune.stats.pairs import compare
from autotune.stats.rivalry import LOOKS, Rivalry
from autotune.store.store import Store

from .noise import NOISES, Noise
from .simulation import FormulaRunner, simulated_job

_TOLERANCE = 0.05
_GATES = 200
_REAL_GATES = 40

# A job of 40 ms under a load that swings by a quarter, each minute. It sleeps, to share a machine.
_DRIFTING_JOB = """
#include <math.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double load = 1 + 0.25 * sin((now.tv_sec + now.tv_nsec * 1e-9) * 2 * M_PI / 60);
    return usleep(40000 * atof(argv[1]) * load);
}
"""


def drifting(rng: random.Random) -> Noise:
    """A load that swings by a quarter within some tens of starts, over 2% of log-normal noise."""
    period = rng.uniform(20, 200)
    starts = iter(range(rng.randrange(200), sys.maxsize))
    return lambda rng, _: (
        (1 + 0.25 * math.sin(2 * math.pi * next(starts) / period)) * rng.lognormvariate(0, 0.02)
    )


def simulated(
    noise: Noise, rng: random.Random, slowdown: float, tolerance: float | None = _TOLERANCE
) -> Compared:
    """A comparison through the real rounds."""
    odd = rng.randrange(2)
    starts: Counter[int] = Counter()

    def seconds(config: Config) -> float | None:
        x = config["x"]
        starts[x] += 1
        # A side's very first run is in no pair, so the outlier is its second.
        factor = noise(rng, x == odd and starts[x] == 2)
        return factor and factor * (1 + slowdown * x)

    sides = [Side(name, FormulaRunner(seconds), {"x": x}) for x, name in enumerate(("old", "new"))]
    job = simulated_job("gate", {"x": [0, 1]}, Store())
    return compare_sides(job, SidesRunner(sides), Watcher(), TimeLimit(), tolerance)


def decided(noise: Noise, rng: random.Random, slowdown: float) -> tuple[str, int]:
    """The gate's call and its pairs. It looks when `simulated` does, and is many times quicker."""
    odd = rng.randrange(2)
    times: list[list[float]] = [[], []]
    for pairs in LOOKS:
        while len(times[0]) < pairs:
            for side in (0, 1) if len(times[0]) % 2 else (1, 0):
                factor = None
                while factor is None:
                    factor = noise(rng, side == odd and not times[side])
                times[side].append(factor * (1 + slowdown * side))
        rivalry = Rivalry(compare(times[1], times[0], maximize=False), pairs, math.log1p(_TOLERANCE))
        if not rivalry.needs_more:
            break
    return rivalry.gate(is_last=True), pairs


def gate(count: int = _GATES) -> Iterator[str]:
    for name in [*NOISES, "a load that drifts by 25%"]:
        for slowdown in (0.1, 0.0):
            rng = random.Random(0)
            found = [decided(NOISES.get(name) or drifting(rng), rng, slowdown) for _ in range(count)]
            calls = Counter(call for call, _ in found)
            pairs = statistics.fmean(pairs for _, pairs in found)
            yield (
                f"{name}, {slowdown:.0%} slower: fails {calls['failed'] / count:.1%}, cannot tell "
                f"{calls['undecided'] / count:.1%}, in {pairs:.0f} pairs"
            )


def _hyperfine_fails(commands: list[str], seconds: float, folder: Path) -> bool:
    """Whether its means, from runs that take about so long, put the second over the tolerance."""
    runs = max(2, round(seconds / 2 / 0.043))
    export = folder / "hyperfine.json"
    options = ["--runs", str(runs), "--export-json", str(export), "--style", "none"]
    subprocess.run(["hyperfine", *options, *commands], check=True, capture_output=True)
    base, rival = (each["mean"] for each in json.loads(export.read_text())["results"])
    return bool(rival > base * (1 + _TOLERANCE))


def drift(count: int = _REAL_GATES) -> Iterator[str]:
    """hyperfine gets as much wall time as our whole command took. An exit status of 3 counts against us."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "job.c").write_text(_DRIFTING_JOB)
        subprocess.run(["cc", "-O2", "job.c", "-o", "job", "-lm"], cwd=folder, check=True)
        wrong: Counter[str] = Counter()
        for done, factor in enumerate([1.1, 1.0] * (count // 2), 1):
            commands = [f"{folder}/job 1.0", f"{folder}/job {factor}"]
            ours = [sys.executable, "-m", "autotune", "compare", "--fail-if-slower", "5%", "--cpus", "1"]
            began = time.monotonic()
            ended = subprocess.run(
                [*ours, *commands], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False
            )
            seconds = time.monotonic() - began
            wrong["autotune"] += ended.returncode != (factor > 1)
            wrong["hyperfine"] += _hyperfine_fails(commands, seconds, folder) != (factor > 1)
            yield (
                f"{factor - 1:.0%} slower, {seconds:.0f} s each. Wrong calls of {done} so far: "
                f"autotune {wrong['autotune']}, hyperfine {wrong['hyperfine']}"
            )


def main() -> None:
    parts = {"gate": gate, "drift": drift}
    for part in sys.argv[1:] or parts:
        for line in parts[part]():
            print(line, flush=True)


if __name__ == "__main__":
    main()
