"""A Triton matrix multiply, tuned over shapes by `triton.autotune` and by ours. Part of `gpu_proof`."""

import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import triton
import triton.language as tl

import autotune.triton

_ON_GPU = torch.cuda.is_available()
# The interpreter takes a tenth of a second for a tiny shape.
_TILES = list(
    itertools.product((32, 64, 128), (32, 64, 128), (32, 64)) if _ON_GPU else [(16, 16, 16), (32, 32, 16)]
)
_WARPS = (4, 8) if _ON_GPU else (4,)
_SHAPES = (
    list(itertools.product((16, 128, 1000, 4096), (256, 1536, 4096), (512, 4096)))
    if _ON_GPU
    else [(32, 32, 32), (20, 40, 16)]
)


def _multiply(a, b, c, M, N, K, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr):  # type: ignore[no-untyped-def]
    rows = tl.program_id(0) * TM + tl.arange(0, TM)[:, None]
    columns = tl.program_id(1) * TN + tl.arange(0, TN)[None, :]
    total = tl.zeros((TM, TN), tl.float32)
    for start in range(0, K, TK):
        inner = start + tl.arange(0, TK)
        left = tl.load(a + rows * K + inner[None, :], (rows < M) & (inner[None, :] < K), 0.0)
        right = tl.load(b + inner[:, None] * N + columns, (inner[:, None] < K) & (columns < N), 0.0)
        total += tl.dot(left, right)
    tl.store(c + rows * N + columns, total.to(tl.float16), (rows < M) & (columns < N))


def seconds_of(call: Callable[[], Any]) -> float:
    if _ON_GPU:
        return float(triton.testing.do_bench(call, return_mode="median")) / 1e3
    call()
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def _bench_on_the_cpu(call: Callable[[], Any], quantiles: Any = None, **_: Any) -> Any:
    milliseconds = seconds_of(call) * 1e3
    return [milliseconds] * len(quantiles) if quantiles else milliseconds


def _tune(decorator: Callable[..., Any]) -> tuple[float, list[float]]:
    """The seconds that the first calls took in all, with compiling, and each shape's seconds after."""
    configs = [
        triton.Config({"TM": tm, "TN": tn, "TK": tk}, num_warps=warps, num_stages=3)
        for (tm, tn, tk), warps in itertools.product(_TILES, _WARPS)
    ]
    bench = {} if _ON_GPU else {"do_bench": _bench_on_the_cpu}
    kernel = decorator(configs=configs, key=["M", "N", "K"], **bench)(triton.jit(_multiply))
    spent, reached = 0.0, []
    for m, n, k in _SHAPES:
        a, b, c = (
            torch.randn(shape, device="cuda" if _ON_GPU else "cpu").half()
            for shape in ((m, k), (k, n), (m, n))
        )
        call = partial(
            kernel[lambda meta: (triton.cdiv(meta["M"], meta["TM"]), triton.cdiv(meta["N"], meta["TN"]))],
            a,
            b,
            c,
            m,
            n,
            k,
        )
        began = time.perf_counter()
        call()
        spent += time.perf_counter() - began
        torch.testing.assert_close(c.float(), a.float() @ b.float(), rtol=2e-2, atol=2e-2 * k**0.5)
        reached.append(seconds_of(call))
    return spent, reached


def tune_beside_triton() -> tuple[float, float]:
    """Our time spent and our mean speed, each as a share of Triton's own."""
    results = []
    for decorator in (autotune.triton.autotune, triton.autotune):
        # Neither may gain from what the other has compiled.
        with tempfile.TemporaryDirectory() as cache:
            os.environ["TRITON_CACHE_DIR"] = cache
            results.append(_tune(decorator))
    (our_time, ours), (their_time, theirs) = results
    return our_time / their_time, statistics.fmean(t / o for o, t in zip(ours, theirs, strict=True))
