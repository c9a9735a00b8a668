"""The time to finish 200 mixed tasks on six GPUs, from recorded times: python -m benchmarks.placement

A task is a batch of launches of the convolution or the dedispersion kernel. Each GPU's history is a
few random runs of each kernel. Every rule runs System 1's pick and pays its recorded time.
"""

import os
import random
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from autotune.core.run import Run
from autotune.core.values import key_of
from autotune.fleet.placement import Offer, forecast, rank
from autotune.formats.reading import read_file
from autotune.jobs.jobs import open_job
from autotune.store.store import Store

_TASKS, _RUNS_OF_HISTORY, _SEEDS = 200, 20, 5
# By (kernel, GPU).
Seconds = dict[tuple[str, str], float]


def forecasts(
    recorded: dict[tuple[str, str], list[Run]], unseen: int, rng: random.Random
) -> tuple[Seconds, Seconds]:
    """The predicted and the true seconds of each pick, when `unseen` GPUs have never run each kernel."""
    predicted, true = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        for kernel in sorted({kernel for kernel, _ in recorded}):
            jobs = [job for job in recorded if job[0] == kernel]
            for job in rng.sample(jobs, len(jobs) - unseen):
                store.add_all(rng.sample(recorded[job], _RUNS_OF_HISTORY))
        for (kernel, gpu), runs in recorded.items():
            config, seconds = forecast(open_job(kernel, machine=gpu, store=store))
            times = {key_of(run.config): run.metrics["seconds"] for run in runs if run.ok}
            # A pick that fails is charged as the slowest that works.
            predicted[kernel, gpu], true[kernel, gpu] = (
                seconds or 0.0,
                times.get(key_of(config), max(times.values())),
            )
    return predicted, true


def makespan(
    tasks: list[tuple[str, float]], true: Seconds, choose: Callable[[int, dict[str, float]], str]
) -> float:
    """All tasks arrive at once, so a rule sees only the queues that it expects, never the true ones."""
    busy = {gpu: 0.0 for _, gpu in true}
    expected = dict(busy)
    for index, (kernel, launches) in enumerate(tasks):
        gpu = choose(index, expected)
        busy[gpu] += launches * true[kernel, gpu]
    return max(busy.values())


def earliest_finish(
    tasks: list[tuple[str, float]], believed: Seconds
) -> Callable[[int, dict[str, float]], str]:
    def choose(index: int, queues: dict[str, float]) -> str:
        kernel, launches = tasks[index]
        best = rank(
            [
                Offer(gpu, gpu, queue, seconds=launches * believed[kernel, gpu])
                for gpu, queue in queues.items()
            ]
        )[0]
        queues[best.node] = best.finish
        return best.node

    return choose


def round_robin(index: int, queues: dict[str, float]) -> str:
    return list(queues)[index % len(queues)]


def main() -> None:
    files = sorted(
        (Path(os.environ.get("AUTOTUNE_DATA", "../shared/data")) / "gpu-kernels").glob("*/*.json.gz")
    )
    if not files:
        raise SystemExit("there are no recorded GPU kernels; set AUTOTUNE_DATA")
    names = {(path.parent.name, path.name.partition(".")[0]): path for path in files}
    recorded = {job: read_file(path, workload=job[0], machine=job[1]).runs for job, path in names.items()}
    for unseen in (0, 1):
        ours, in_turn = [], []
        for rng in map(random.Random, range(_SEEDS)):
            predicted, true = forecasts(recorded, unseen, rng)
            tasks = [(rng.choice(list(true))[0], rng.uniform(1, 10)) for _ in range(_TASKS)]
            ideal = makespan(tasks, true, earliest_finish(tasks, true))
            ours.append(makespan(tasks, true, earliest_finish(tasks, predicted)) / ideal)
            in_turn.append(makespan(tasks, true, round_robin) / ideal)
        print(
            f"{unseen} of the GPUs new to each kernel, against the same rule with true times: "
            f"System 1 {statistics.fmean(ours):.2f}x, round-robin {statistics.fmean(in_turn):.2f}x"
        )


if __name__ == "__main__":
    main()
