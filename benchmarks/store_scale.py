"""How the cost of one job's `best` and `predict`, and of `import` and `table`, grows with the runs."""

import argparse
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from autotune.core.job import Job
from autotune.store.store import Store

CONFIGS = list(itertools.product((8, 16, 32, 64, 128), (1, 2, 4, 8), (1, 2, 3, 4, 5)))
ASKED = Job("w0", {"size": 50}, "node")
# The workload and size of the nth job.
LAYOUTS: dict[str, Callable[[int], tuple[str, int]]] = {
    "one workload": lambda job: ("w0", job + 1),
    "many workloads": lambda job: (f"w{job // 100}", job % 100 + 1),
}


def write_table(path: Path, rows: int, layout: str) -> None:
    rng = random.Random(0)
    with path.open("w") as file:
        file.write("workload,machine,size,tile,threads,unroll,seconds\n")
        for job in range(rows // len(CONFIGS)):
            workload, size = LAYOUTS[layout](job)
            for tile, threads, unroll in CONFIGS:
                seconds = (
                    size * (1 + abs(tile - 32) / 64 + 1 / threads + unroll / 9) * rng.uniform(0.98, 1.02)
                )
                file.write(f"{workload},node,{size},{tile},{threads},{unroll},{seconds:.6f}\n")


def command_cost(home: Path, arguments: list[str], repeats: int) -> dict[str, float]:
    """The median processor time and peak memory of a fresh `autotune` process."""
    usages = []
    for _ in range(repeats):
        process = subprocess.Popen(
            [sys.executable, "-m", "autotune", *arguments],
            env={**os.environ, "AUTOTUNE_HOME": str(home)},
            stdout=subprocess.DEVNULL,
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            sys.exit(f"autotune {' '.join(arguments)} failed")
        usages.append(usage)
    return {
        f"{arguments[0]}, s": statistics.median(usage.ru_utime + usage.ru_stime for usage in usages),
        f"{arguments[0]}, MB": statistics.median(usage.ru_maxrss for usage in usages) / 1024,
    }


def call_milliseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(15):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return statistics.median(times) * 1e3


def measure(rows: int, layout: str, commands: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        home, table = Path(folder, "home"), Path(folder, "runs.csv")
        write_table(table, rows, layout)
        costs = command_cost(home, ["import", str(table)], 1)
        for command in commands:
            costs |= command_cost(home, [command, "w0", "--input", "size=50", "--machine", "node"], 5)
        if layout == "one workload":
            costs |= command_cost(home, ["table", "w0"], 1)
        store = Store(home)
        costs["Store.runs, ms"] = call_milliseconds(lambda: store.runs("w0", [ASKED]))
        costs["Store.jobs, ms"] = call_milliseconds(lambda: store.jobs("w0"))
        return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="the smaller store's runs")
    parser.add_argument("--commands", nargs="*", default=["best", "predict"])
    options = parser.parse_args()
    for layout in LAYOUTS:
        small, large = (measure(rows, layout, options.commands) for rows in (options.rows, options.rows * 10))
        print(f"{layout:18}{options.rows:>12,}{options.rows * 10:>12,}   ratio")
        for name, cost in small.items():
            print(f"  {name:16}{cost:12.2f}{large[name]:12.2f}{large[name] / cost:8.2f}", flush=True)


if __name__ == "__main__":
    main()
