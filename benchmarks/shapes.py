"""Tuning over many inputs, replayed on recorded measurements.

python benchmarks/shapes.py [tables] [one-config] [triton] [--seeds N]
"""

import argparse
import csv
import gzip
import os
import statistics
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from autotune.api.table_tuner import TableTuner
from autotune.bundled.benchmarks.quality.common import data_file, show
from autotune.core.values import Config, Inputs, key_of, parse_value
from autotune.space.space import Space
from autotune.tables.table import SUFFIXES, Table

_GPUS, _BUDGETS = ("A100", "H100"), (100, 300, 1000)


@dataclass
class Recording:
    """Every configuration's time on every input."""

    inputs: list[Inputs]
    configs: list[Config]
    times: dict[str, dict[str, float]]

    @classmethod
    def of(cls, rows: list[tuple[Inputs, Config, float]]) -> "Recording":
        times: dict[str, dict[str, float]] = {}
        for inputs, config, time in rows:
            times.setdefault(key_of(inputs), {})[key_of(config)] = time
        inputs_seen, configs = (list({key_of(row[n]): row[n] for row in rows}.values()) for n in (0, 1))
        return cls(inputs_seen, configs, times)  # type: ignore[arg-type]

    def time(self, inputs: Inputs, config: Config) -> float:
        return self.times[key_of(inputs)][key_of(config)]

    def percent(self, inputs: Inputs, config: Config) -> float:
        return 100 * min(self.times[key_of(inputs)].values()) / self.time(inputs, config)

    def drive(self, tuner: TableTuner, runs: int) -> None:
        for _ in range(runs):
            if asked := tuner.ask():
                tuner.tell(*asked, self.time(*asked))


def _rows(name: str) -> list[dict[str, Any]]:
    value_of = cache(parse_value)
    with gzip.open(data_file(name), "rt", encoding="utf-8") as file:
        return [{column: value_of(text) for column, text in row.items()} for row in csv.DictReader(file)]


@cache
def shapes(gpu: str) -> Recording:
    found = []
    for row in _rows(f"shapes/mm_{gpu}.csv.gz"):
        time, _ = float(row.pop("time_ms")), row.pop("status")
        inputs = {
            name.removeprefix("input/"): row.pop(name) for name in list(row) if name.startswith("input/")
        }
        found.append((inputs, row, time))
    return Recording.of(found)


def _look_up_ratio(table: Table, inputs: Inputs) -> float:
    names: dict[str, Any] = {"inputs": inputs, "key": tuple(inputs.values())}
    exec(table.as_text(".py"), names)
    names["plain"] = {tuple(inputs.values()): {}}
    ours, plain = (
        min(timeit.repeat(code, globals=names, number=5000, repeat=30))
        for code in ("lookup(inputs)", "plain[key]")
    )
    return ours / plain


def tables(seeds: int) -> None:
    """A third of the shapes is hidden from the tuner, and only those are scored."""
    figures: dict[str, list[float]] = {}
    for recording, seed in ((shapes(gpu), seed) for gpu in _GPUS for seed in range(seeds)):
        order = [recording.inputs[n] for n in np.random.default_rng(seed).permutation(len(recording.inputs))]
        hidden, known = order[: len(order) // 3], order[len(order) // 3 :]
        tuner = TableTuner(Space.from_configs(recording.configs), known, seed=seed)
        for spent, budget in zip((0, *_BUDGETS), _BUDGETS, strict=False):
            recording.drive(tuner, budget - spent)
            table, single = tuner.table(), tuner.best()
            [rule] = table.rules.values()
            assert rule.forecast and single
            percents = np.array([recording.percent(inputs, table.lookup(inputs)) for inputs in hidden])
            found = {
                "percent of the best speed on hidden shapes": percents.mean(),
                "  as the table forecasts it": 100 * rule.forecast.table,
                "  with the best single setting": statistics.fmean(
                    recording.percent(i, single) for i in hidden
                ),
                "  as the table forecasts that": 100 * rule.forecast.single_setting,
                "percent of shapes that lose over 10%": 100 * (percents < 90).mean(),
                "configurations": len(table.configs),
                "kB of the largest of .json, .py and .h": max(map(len, map(table.as_text, SUFFIXES))) / 1000,
                "a repeated look-up in the .py, to a dict's": _look_up_ratio(table, hidden[0]),
            }
            for label, figure in found.items():
                figures.setdefault(label, []).append(figure)
    show("runs in all", "".join(f"{budget:7}" for budget in _BUDGETS) + "  error")
    for label, values in figures.items():
        by_budget = np.array(values).reshape(len(_GPUS), seeds, len(_BUDGETS)).mean(axis=0)
        error = by_budget.std(axis=0).max() / max(seeds - 1, 1) ** 0.5
        show(label, "".join(f"{cell:7.1f}" for cell in (*by_budget.mean(axis=0), error)))


def programs() -> Recording:
    with data_file("systems/index.csv").open(encoding="utf-8") as file:
        listed = [row for row in csv.DictReader(file) if "inputs" in row["use"].split()]
    return Recording.of(
        [
            (
                {"program": entry["variant"]},
                {k: v for k, v in row.items() if "objective" not in k},
                row["objective"],
            )
            for entry in listed
            for row in _rows(f"systems/{entry['file']}")
        ]
    )


def one_config(seeds: int) -> None:
    recording = programs()
    budget = len(recording.inputs) * len(recording.configs) // 10
    ways: dict[str, Callable[[list[float]], float]] = {
        "geometric mean": statistics.geometric_mean,
        "worst case": min,
    }
    for label, judge in ways.items():
        scores = {
            key_of(c): judge([recording.percent(i, c) for i in recording.inputs]) for c in recording.configs
        }
        percents = []
        for seed in range(seeds):
            space, worst_case = Space.from_configs(recording.configs), judge is min
            tuner = TableTuner(space, recording.inputs, seed=seed, one_config=True, worst_case=worst_case)
            recording.drive(tuner, budget)
            percents.append(100 * scores[key_of(tuner.best())] / max(scores.values()))
        show(f"one setting: percent of the best {label}, {budget} runs", f"{statistics.fmean(percents):7.1f}")


def _replay_in_triton(recording: Recording, inputs: list[Inputs]) -> tuple[float, float]:
    """The share of stock Triton's timings, and the percent of the best speed. The kernel itself is empty."""
    import triton

    import autotune.triton

    launched: list[Config] = []
    timed: list[Config] = []
    percents: list[float] = []

    def bench(call: Callable[[], None], quantiles: Any) -> list[float]:
        call()
        timed.append(launched[-1])
        return [recording.time(inputs[len(percents)], launched[-1])] * 3

    def note(given: dict[str, Any]) -> None:
        launched.append({name: given[name] for name in recording.configs[0]})

    configs = [
        triton.Config(
            {k: v for k, v in c.items() if "block" in k}, c["num_warps"], c["num_stages"], pre_hook=note
        )
        for c in recording.configs
    ]

    @autotune.triton.autotune(configs, list(inputs[0]), do_bench=bench)
    @triton.jit
    def kernel(m, k, n, a_contiguous, b_contiguous, block_m, block_k, block_n):  # type: ignore[no-untyped-def]
        pass

    for shape in inputs:
        kernel[(1,)](**shape)
        percents.append(recording.percent(shape, launched[-1]))
    return len(timed) / len(inputs) / len(configs), statistics.fmean(percents)


def in_triton(seeds: int) -> None:
    figures = []
    for recording, seed in ((shapes(gpu), seed) for gpu in _GPUS for seed in range(seeds)):
        with tempfile.TemporaryDirectory() as home:
            os.environ |= {"TRITON_INTERPRET": "1", "AUTOTUNE_HOME": home}
            order = np.random.default_rng(seed).permutation(len(recording.inputs))[:100]
            figures.append(_replay_in_triton(recording, [recording.inputs[n] for n in order]))
    share, percent = np.mean(figures, axis=0)
    show("Triton, 100 shapes in turn: timings, to stock Triton's", f"{share:7.3f}")
    show("  percent of the best speed", f"{percent:7.1f}")


def main() -> None:
    parts = {"tables": tables, "one-config": one_config, "triton": in_triton}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.seeds)


if __name__ == "__main__":
    main()
