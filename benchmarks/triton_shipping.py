"""The Triton decorator after tuning: a stored winner, a table, CUDA graphs and torch.compile.

Part of `gpu_proof`. Each check raises if it fails.
"""

from typing import Any

import torch
import triton
import triton.language as tl

import autotune.triton
from autotune.store.store import Store
from autotune.tables.stored import stored_table

_ON_GPU = torch.cuda.is_available()
_DEVICE = "cuda" if _ON_GPU else "cpu"
_SIZES = (128, 512, 2048)


def _count(x, total, block, n, BLOCK: tl.constexpr):  # type: ignore[no-untyped-def]
    """Adds one to `x` in place, and sums the result. It needs BLOCK <= n.

    It writes its BLOCK to `block`, unless that holds a negative number.
    """
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at) + 1
    tl.store(x + at, values)
    tl.atomic_add(total, tl.sum(values))
    tl.store(block, BLOCK, mask=tl.load(block) >= 0)


def _kernel(name: str, **options: Any) -> Any:
    """A new one, as another process would make it."""
    decorate = autotune.triton.autotune(
        knobs={"BLOCK": [64, 128, 1024], "num_warps": [2, 4] if _ON_GPU else [4]},
        key=["n"],
        constraints=["BLOCK <= n"],
        reset_to_zero=["total"],
        restore_value=["x"],
        name=name,
        **options,
    )
    return decorate(triton.jit(_count))


def _tensors(size: int, total: float = 0.0) -> list[torch.Tensor]:
    block = torch.zeros(1, dtype=torch.int32, device=_DEVICE)
    return [torch.zeros(size, device=_DEVICE), torch.full((1,), total, device=_DEVICE), block]


def _launch(kernel: Any, x: torch.Tensor, total: torch.Tensor, block: torch.Tensor) -> None:
    n = x.numel()
    kernel[lambda meta: (n // meta["BLOCK"],)](x, total, block, n)


def _checked(x: torch.Tensor, total: torch.Tensor, block: torch.Tensor) -> int:
    """Gives the block that ran, after checking that the kernel's work was done exactly once."""
    assert x.eq(1).all(), f"x += 1 left {x.max().item():g}"
    assert total.item() == len(x), f"a sum of {len(x)} came out as {total.item():g}"
    return int(block.item())


def _first_calls(kernel: Any) -> list[int]:
    blocks = []
    for size in _SIZES:
        tensors = _tensors(size, total=1000.0)
        _launch(kernel, *tensors)
        blocks.append(_checked(*tensors))
    return blocks


def _must_not_time(*_: Any, **__: Any) -> None:
    raise AssertionError("a kernel was timed")


def stored_winner() -> None:
    winners = _first_calls(_kernel("stored"))
    assert _first_calls(_kernel("stored", do_bench=_must_not_time)) == winners


def verifying() -> None:
    """Configurations agree, except in the block that they report."""
    for name, reports in (("alike", False), ("different", True)):
        x, total, block = _tensors(_SIZES[0])
        block.fill_(0 if reports else -1)
        _launch(_kernel(name, verify=True), x, total, block)
        _checked(x, total, block)
        ruled_out = {run.config["BLOCK"] for run in Store().runs(name) if not run.ok}
        assert ruled_out == ({128} if reports else set()), f"verifying ruled out the blocks {ruled_out}"


def table() -> None:
    _first_calls(_kernel("shipped"))
    shipped = stored_table("shipped")
    picks = [shipped.lookup({"n": size})["BLOCK"] for size in _SIZES]
    assert _first_calls(_kernel("shipped", table=shipped, do_bench=_must_not_time)) == picks


def cuda_graph() -> None:
    """Captures a tuned key, a stored winner's first call and a key that was never seen."""
    tuned = _kernel("captured")
    _first_calls(tuned)
    for kernel, size in ((tuned, 512), (_kernel("captured"), 512), (tuned, 256)):
        tensors = _tensors(size)
        if _ON_GPU:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                _launch(kernel, *tensors)
            graph.replay()
        else:
            _launch(kernel, *tensors)
        _checked(*tensors)


def compiled() -> None:
    _first_calls(_kernel("compiled"))
    shipped = stored_table("compiled")
    # Without a GPU, torch.compile leaves the kernel out of its graph.
    options: dict[str, Any] = {"fullgraph": True} if _ON_GPU else {"backend": "eager"}
    for chosen in (None, shipped):
        torch.compiler.reset()
        kernel = _kernel("compiled", table=chosen)
        launch = torch.compile(_launch, **options)
        for size in _SIZES:
            tensors = _tensors(size)
            launch(kernel, *tensors)
            block = _checked(*tensors)
            assert block <= size, f"BLOCK={block} broke its constraint for n={size}"
            assert chosen is None or block == shipped.lookup({"n": size})["BLOCK"], "not the table's pick"


CHECKS = (stored_winner, verifying, table, cuda_graph, compiled)
