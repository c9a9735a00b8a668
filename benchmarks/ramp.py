"""How near a ramp comes to a known capacity under noise, how often its level breaks the limit, and its cost.

It drives the real session and the real ramp. Only the server is a formula.
"""

import argparse
import math
import random
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from autotune.core.curve import Curve, Load
from autotune.core.run import Status
from autotune.core.trial import Outcome
from autotune.jobs.jobs import RunnableJob
from autotune.runners.runner import Order
from autotune.stats.gauge import Gauge
from autotune.stats.ramp import Ramping
from autotune.store.store import Store

from .simulation import FormulaRunner, run_on, simulated_job

LIMIT_MS = 100.0
# The speed of each configuration. The first is the default.
SPEEDS = [1.0, 0.7, 1.2, 1.5]

# Given a level and a server's size, a queue gives its throughput and latency, or None if it fails.
Queue = Callable[[float, float], tuple[float, float] | None]


def open_queue(rate: float, size: float) -> tuple[float, float] | None:
    """M/M/1, which reaches the limit at 90% use. Past its service rate, the load times out."""
    service_rate = size / 0.9
    return (rate, LIMIT_MS * 0.1 / (1 - rate / service_rate)) if rate < service_rate else None


def closed_queue(clients: float, size: float) -> tuple[float, float]:
    """Latency grows in proportion to the clients, so a margin in latency costs as much in level."""
    latency = LIMIT_MS * (0.1 + 0.9 * clients / size)
    return 1000 * clients / latency, latency


def thrashing(clients: float, size: float) -> tuple[float, float]:
    """Throughput peaks at `size`, well before the limit, and falls again."""
    share = clients / size
    throughput = size * min(share, 1 / share)
    return throughput, LIMIT_MS / 9 * clients / throughput


QUEUES: dict[str, Queue] = {"open": open_queue, "closed": closed_queue, "thrashing": thrashing}


class QueueRunner(FormulaRunner):
    """Each load's throughput and latency are off by log-normal `noise`."""

    def __init__(self, job: RunnableJob, queue: Queue, size: float, noise: float, seed: int) -> None:
        super().__init__(lambda _: None)
        self._job = job
        self._queue = queue
        self._size = size
        self._noise = noise
        self._chance = random.Random(seed)
        self.loads_of_each_start: list[int] = []

    def load(self, level: float, speed: float) -> Load:
        found = self._queue(level, self._size * speed)
        if found is None:
            return Load(level, failure="timed out")
        throughput, latency = (value * self._chance.lognormvariate(0, self._noise) for value in found)
        return Load(level, {"level": level, "throughput": throughput, "p99_ms": latency, "seconds": 1.0})

    def _outcome(self, order: Order, node: str) -> Outcome:
        job = self._job
        levels = job.workload.levels({}, job.machine)
        ramping = Ramping(levels, Gauge(job.objective, "level", order.config), order.leads)
        while (level := ramping.next_level()) is not None:
            ramping.loads.append(self.load(level, order.config["speed"]))
        self.loads_of_each_start.append(len(ramping.loads))
        last = ramping.chosen
        if last.failure:
            return Outcome(Status.TIMEOUT, reason=last.failure)
        curve = Curve("level", tuple(ramping.loads), last.level, job.objective.key)
        return Outcome(Status.OK, last.metrics, (1.0,), {"cost_seconds": len(ramping.loads)}, curve=curve)


@dataclass(frozen=True)
class Score:
    # The level that was found, over the true one; and the same for its throughput.
    level: float
    throughput: float
    # The share of further loads at that level that break the limit.
    breaks: float
    is_the_best: bool
    loads: list[int]


def score(queue: Queue, noise: float, seed: int, speeds: list[float] = SPEEDS) -> Score:
    size = math.exp(random.Random(seed).uniform(math.log(16), math.log(320)))
    with tempfile.TemporaryDirectory() as home:
        job = simulated_job(
            "queue",
            {"speed": speeds, "level": {"low": 1, "high": 512, "ramp": True}},  # type: ignore[dict-item]
            Store(Path(home)),
            run="serve {speed} {port}",
            server={},
            load={"command": "load {level}"},
            metrics={"throughput": {"regex": "x"}, "p99_ms": {"regex": "x"}},
            objective={"maximize": "throughput", "limits": [f"p99_ms <= {LIMIT_MS}"]},
        )
        runner = QueueRunner(job, queue, size, noise, seed)
        config = run_on(runner, job, seed=seed, exhaustive=True).config
    assert config is not None
    true_size = size * config["speed"]
    truth = {level: found for level in range(1, 513) if (found := queue(level, true_size))}
    best = max((level for level in truth if truth[level][1] <= LIMIT_MS), key=lambda level: truth[level][0])
    again = [runner.load(config["level"], config["speed"]) for _ in range(400)]
    return Score(
        config["level"] / best,
        truth[config["level"]][0] / truth[best][0],
        statistics.fmean(load.metrics.get("p99_ms", math.inf) > LIMIT_MS for load in again),
        config["speed"] == max(speeds),
        runner.loads_of_each_start,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=100)
    parser.add_argument("--noise", type=float, default=0.05)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--alone", action="store_true", help="one configuration, in place of four")
    options = parser.parse_args()
    print(
        "| queue | level | lowest tenth | throughput | breaks | best named | loads a start | most | starts |"
    )
    for name, queue in QUEUES.items():
        seeds = range(options.first_seed, options.first_seed + options.sweeps)
        scores = [score(queue, options.noise, seed, [1.0] if options.alone else SPEEDS) for seed in seeds]
        loads = [count for each in scores for count in each.loads]
        levels = [each.level for each in scores]
        print(
            f"| {name} | {statistics.fmean(levels):.1%} | {statistics.quantiles(levels, n=10)[0]:.1%} "
            f"| {statistics.fmean(each.throughput for each in scores):.1%} "
            f"| {statistics.fmean(each.breaks for each in scores):.1%} "
            f"| {statistics.fmean(each.is_the_best for each in scores):.0%} "
            f"| {statistics.fmean(loads):.1f} | {max(loads)} | {len(loads) / len(scores):.1f} |"
        )


if __name__ == "__main__":
    main()
