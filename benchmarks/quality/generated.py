"""Made-up spaces that share nothing with the recorded kernels, each on any number of made-up machines."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.learning.replay_spaces import RecordedSpace

# A column of values for each knob, and each configuration's seconds, with NaN for a failure.
Table = tuple[dict[str, np.ndarray], np.ndarray]
_NOISE = 0.01


def _grid(**knobs: list[int]) -> dict[str, np.ndarray]:
    return dict(zip(knobs, np.array(list(itertools.product(*knobs.values()))).T, strict=True))


def _where(columns: dict[str, np.ndarray], allowed: np.ndarray) -> dict[str, np.ndarray]:
    return {name: column[allowed] for name, column in columns.items()}


def _quirks(columns: dict[str, np.ndarray], rng: np.random.Generator, size: float) -> np.ndarray:
    """A factor from effects of single values and of pairs of values, with no order in them."""
    levels = [np.unique(column, return_inverse=True)[1] for column in columns.values()]
    total = np.zeros(len(levels[0]))
    for _ in range(2 * len(levels)):
        a, b = (levels[index] for index in rng.integers(len(levels), size=2))
        total += rng.standard_t(4, (a.max() + 1, b.max() + 1))[a, b]
    return np.exp(size * total / math.sqrt(2 * len(levels)))


def _occupancy(
    threads: np.ndarray, registers: np.ndarray, shared: np.ndarray, device: np.random.Generator
) -> np.ndarray:
    """The share of a GPU's speed that such blocks can use; NaN where one does not fit."""
    warp, most_threads = device.choice([32, 32, 64]), device.choice([1024, 1536, 2048])
    padded = np.ceil(threads / warp) * warp
    limits = [most_threads // padded, 65536 // (padded * np.minimum(registers, 255))]
    blocks = np.minimum(np.min([*limits, device.choice([16384, 24576, 40960]) // (shared + 1)], axis=0), 16)
    hidden = 1 - np.exp(-blocks * padded * registers**0.5 / device.uniform(1200, 3000))
    spills = 1 + np.maximum(registers - 255, 0) / 30
    return np.where(blocks > 0, hidden * threads / padded / spills, math.nan)


def _stencil(kernel: np.random.Generator, device: np.random.Generator) -> Table:
    grid = _grid(
        width=[4, 8, 16, *range(32, 513, 32)],
        height=[1, 2, 4, 8, 16, 32],
        rows=list(range(1, 9)),
        columns=list(range(1, 7)),
        fused=list(range(1, 8)),
        cached=[0, 1],
    )
    threads = grid["width"] * grid["height"]
    area = (grid["width"] * grid["columns"] + 2 * grid["fused"]) * (
        grid["height"] * grid["rows"] + 2 * grid["fused"]
    )
    allowed = (threads >= 32) & (threads <= 1024) & (area * (2 + grid["cached"]) <= 12288)
    grid, threads, area = _where(grid, allowed), threads[allowed], area[allowed]
    halo = area / (threads * grid["rows"] * grid["columns"])
    memory = halo / grid["fused"] * (1 + 12 / grid["width"]) + 0.25 * (1 - grid["cached"])
    compute = (1 + halo) / 2 * device.uniform(0.15, 0.5) * (1 + 0.6 / (grid["rows"] * grid["columns"]))
    speed = _occupancy(threads, 20 + 3 * grid["rows"] * grid["columns"], area * (2 + grid["cached"]), device)
    return grid, np.hypot(memory, compute) / speed * _quirks(grid, kernel, 0.06) * _quirks(grid, device, 0.06)


def _matmul(kernel: np.random.Generator, device: np.random.Generator) -> Table:
    sizes, sides, vectors, flag = [16, 32, 64, 128], [8, 16, 32], [1, 2, 4, 8], [0, 1]
    grid = _grid(
        m=sizes,
        n=sizes,
        k=[16, 32],
        tm=sides,
        tn=sides,
        vm=vectors,
        vn=vectors,
        sa=flag,
        sb=flag,
        stride=flag,
    )
    grid = _where(grid, (grid["m"] >= grid["tm"] * grid["vm"]) & (grid["n"] >= grid["tn"] * grid["vn"]))
    wide, tall = grid["m"] / grid["tm"], grid["n"] / grid["tn"]
    loads = sum(
        (1 + 1 / grid[vector]) / reuse * np.where(grid[staged], 1, device.uniform(1.2, 2.5))
        for vector, reuse, staged in (("vm", tall, "sa"), ("vn", wide, "sb"))
    )
    loads *= 1 + 0.25 * (grid["stride"] == 0) * (wide > grid["vm"])
    memory = device.uniform(15, 40) * (1 / grid["m"] + 1 / grid["n"])
    shared = grid["k"] * (grid["m"] * grid["sa"] + grid["n"] * grid["sb"])
    speed = _occupancy(grid["tm"] * grid["tn"], 24 + wide * tall + 2 * (wide + tall), shared, device)
    seconds = np.hypot(1 + 2 / grid["k"] + device.uniform(0.7, 1.5) * loads, memory) / speed
    return grid, seconds * _quirks(grid, kernel, 0.05) * _quirks(grid, device, 0.05)


def _valley(kernel: np.random.Generator, device: np.random.Generator) -> Table:
    """A tilted bowl anywhere in the space, in which powers of two are nothing special."""
    grid = _grid(a=list(range(1, 11)), b=list(range(2, 26, 3)), c=[1, 2, 3, 5, 8], d=[0, 1, 2, 3], e=[0, 1])
    places = np.array([np.unique(column, return_inverse=True)[1] for column in grid.values()]).T
    centre = kernel.uniform(0.1, 0.9, len(grid)) + device.normal(0, 0.15, len(grid))
    gaps = (places / places.max(axis=0) - centre) @ (kernel.normal(0, 0.6, (5, 5)) + np.eye(5))
    seconds = (1 + (gaps**2).sum(axis=1)) * _quirks(grid, kernel, 0.05) * _quirks(grid, device, 0.05)
    return grid, np.where(grid["a"] * grid["b"] > device.uniform(120, 220), math.nan, seconds)


FAMILIES: dict[str, Callable[[np.random.Generator, np.random.Generator], Table]] = {
    "stencil": _stencil,
    "matmul": _matmul,
    "valley": _valley,
}


def generated_space(family: str, machine: int) -> RecordedSpace:
    number = list(FAMILIES).index(family)
    device = np.random.default_rng([number, machine + 1])
    columns, seconds = FAMILIES[family](np.random.default_rng([number, 0]), device)
    seconds = seconds * np.exp(device.normal(0, _NOISE, len(seconds)))
    job = Job(family, {}, f"machine-{machine}")
    configs = (dict(zip(columns, row, strict=True)) for row in np.array(list(columns.values())).T.tolist())
    return RecordedSpace(
        [
            Run(job, config, Status.CRASHED)
            if math.isnan(value)
            else Run(job, config, metrics={"seconds": value})
            for config, value in zip(configs, seconds.tolist(), strict=True)
        ]
    )
