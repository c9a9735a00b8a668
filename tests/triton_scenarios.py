"""Kernels and calls that must end alike under Triton's decorator and under ours.

`python triton_scenarios.py WAY...` runs them all in each way, under the interpreter, and prints as JSON the
tensors that each left or the exception that it raised. The ways are stock, ours and table.
"""

# ruff: noqa: E402 - the environment is set before Triton is imported
import enum
import json
import os
import sys
from functools import partial

os.environ["TRITON_INTERPRET"] = "1"
# A GPU image lacks these, and `gpu_proof` must run there.
sys.modules.update(dict.fromkeys(["chardet", "platformdirs", "plotly", "ray", "tomlkit", "xgboost"]))

import torch
import triton
import triton.language as tl
from triton.runtime.errors import OutOfResources

import autotune.triton
from autotune.core.errors import AutotuneError
from autotune.tables.stored import stored_table

timed = []
scenarios = []


def bench(call, quantiles):
    timed.append(call)
    call()
    return [1.0] * len(quantiles)


def blocks(*sizes, **options):
    return [triton.Config({"BLOCK": size}, **options) for size in sizes or (16, 32)]


def grid(meta):
    return (64 // meta["BLOCK"],)


def scenario(function):
    scenarios.append(function)


def add_one(x, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, mask=at < n) + 1, mask=at < n)


def total(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + at, mask=at < n, other=0.0)))


def double(x, out, n, BLOCK: tl.constexpr, weight: tl.constexpr = None, dtypes: tl.constexpr = 0):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, mask=at < n), mask=at < n)


def doubled(kernel, launch_grid=grid, **more):
    out = torch.zeros(64)
    kernel[launch_grid](torch.arange(64.0), out, 64, **more)
    return out


def summed_twice(kernel):
    out = torch.full((1,), 1000.0)
    kernel[grid](torch.ones(64), out, 64)
    first = out.clone()
    kernel[grid](torch.ones(64), out, 64)
    return torch.cat([first, out])


@scenario
def reset_to_zero(tune):
    return summed_twice(tune(blocks(), ["n"], reset_to_zero=["out"])(triton.jit(total)))


@scenario
def a_hook_resets(tune):
    def clear(given, reset_only=False):
        given["out"].zero_()

    return summed_twice(tune(blocks(), ["n"], pre_hook=clear)(triton.jit(total)))


@scenario
def a_hook_of_each_config_resets(tune):
    return summed_twice(tune(blocks(pre_hook=lambda given: given["out"].zero_()), ["n"])(triton.jit(total)))


@scenario
def one_config_resets_nothing(tune):
    return summed_twice(tune(blocks(16), ["n"], reset_to_zero=["out"])(triton.jit(total)))


@scenario
def a_lone_survivor(tune):
    pruning = {"early_config_prune": lambda configs, named, **_: configs[1:]}
    return summed_twice(tune(blocks(), ["n"], pruning, ["out"])(triton.jit(total)))


@scenario
def restore_value(tune):
    x = torch.zeros(64)
    tune(blocks(), ["n"], restore_value=["x"])(triton.jit(add_one))[grid](x, n=64)
    return x


@scenario
def a_pruner_edits_and_a_model_ranks(tune):
    pruning = {
        "early_config_prune": lambda configs, named, **_: blocks(8, 16, 32, num_stages=2),
        "perf_model": lambda BLOCK, **_: -BLOCK,
        "top_k": 2,
    }
    kernel = tune(blocks(), ["n"], pruning)(triton.jit(double))
    out = doubled(kernel)
    assert kernel.best_config.num_stages == 2 and kernel.best_config.kwargs["BLOCK"] > 8
    return out


@scenario
def a_pruner_leaves_nothing(tune):
    return doubled(tune(blocks(), ["n"], {"early_config_prune": lambda *_, **__: []})(triton.jit(double)))


@scenario
def odd_keys(tune):
    kernel = tune(blocks(), ["n", "BLOCK", "weight", "dtypes"])(triton.jit(double))
    mode = enum.Enum("Mode", "fast")
    values = [1, float("inf"), None, "text", (1, 2), tl.float16, mode.fast, triton.jit(add_one), 2**70]
    return torch.stack([doubled(kernel), *(doubled(kernel, weight=value) for value in values)])


@scenario
def no_key_and_no_knob(tune):
    configs = [triton.Config({}, num_warps=warps) for warps in (2, 4)]
    return doubled(tune(configs, [])(triton.jit(double)), BLOCK=32)


@scenario
def heuristics_on_both_sides(tune):
    inner = triton.heuristics({"dtypes": lambda given: given["BLOCK"] // 2})(triton.jit(double))
    return doubled(triton.heuristics({"weight": lambda given: 3})(tune(blocks(), ["weight"])(inner)))


def too_large(limit):
    def check(given):
        if given["BLOCK"] > limit:
            raise OutOfResources(given["BLOCK"], limit, "shared memory")

    return check


@scenario
def one_does_not_fit(tune):
    return doubled(tune(blocks(32, 16, pre_hook=too_large(16)), ["n"])(triton.jit(double)))


@scenario
def none_fits(tune):
    return doubled(tune(blocks(pre_hook=too_large(8)), ["n"])(triton.jit(double)))


@scenario
def the_grid_raises(tune):
    return doubled(tune(blocks(), ["n"])(triton.jit(double)), lambda meta: meta["missing"])


@scenario
def a_knob_is_passed_too(tune):
    kernel = tune(blocks(), ["n"])(triton.jit(double))
    doubled(kernel)
    kernel.cache.clear()
    return doubled(kernel, BLOCK=16)


@scenario
def warming_up(tune):
    kernel = tune(blocks(), ["n"])(triton.jit(add_one))
    x = torch.zeros(64)
    kernel.warmup(x, 64, grid=grid)
    kernel.warmup(torch.float16, 12, grid=grid)
    return x


@scenario
def what_libraries_read(tune):
    kernel = tune(blocks(), ["n"])(triton.jit(double))
    doubled(kernel)
    assert kernel.cache == {(64, "torch.float32", "torch.float32"): kernel.best_config}
    assert isinstance(kernel.configs_timings, dict) and kernel.bench_time >= 0
    assert isinstance(kernel, triton.runtime.Autotuner)
    return torch.zeros(1)


def decorator(way, name):
    if way == "stock":
        return triton.autotune
    try:
        table = stored_table(name) if way == "table" else None
    except AutotuneError:
        # Nothing was timed, or nothing worked.
        table = None
    return partial(autotune.triton.autotune, name=name, table=table)


def outcome(function, way):
    timed.clear()
    try:
        ended = function(partial(decorator(way, function.__name__), do_bench=bench)).tolist()
    except Exception as error:
        ended = f"{type(error).__name__}: {error}"
    return {"ended": ended, "timed": len(timed)}


if __name__ == "__main__":
    ways = [{function.__name__: outcome(function, way) for function in scenarios} for way in sys.argv[1:]]
    print(json.dumps(ways))
