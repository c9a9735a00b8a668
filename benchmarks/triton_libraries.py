"""Real kernel libraries under our autotuner: python -m benchmarks.triton_libraries [OPERATION...]

It needs fla-core and liger-kernel, and uses Triton's interpreter. It counts the autotuned kernels that are
accepted, and those that were searched in an operation that gave its reference result. With operations named,
it runs only those, and imports only what they need. Triton 3.6's interpreter needs NumPy below 2.4.
"""

import gc
import importlib
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

# Triton reads this when it is imported.
os.environ["TRITON_INTERPRET"] = "1"

import torch
import torch.nn.functional as functional
import triton

import autotune.triton
from autotune.space.space import Space
from autotune.triton import stock
from autotune.triton.calls import config_values, knobs_of
from autotune.triton.rules import Rules
from autotune.triton.source import accesses, source_digest

LIBRARIES = {"fla": "fla-core", "liger_kernel": "liger-kernel"}
OPERATIONS: dict[str, Callable[[], None]] = {}


def operation(function: Callable[[], None]) -> None:
    OPERATIONS[function.__name__] = function


def compare(ours: Callable[..., Any], reference: Callable[..., Any], *inputs: torch.Tensor) -> None:
    """Compares the results and their gradients."""
    results = []
    for function in (ours, reference):
        leaves = [tensor.clone().requires_grad_() for tensor in inputs]
        output = function(*leaves)
        output = output[0] if isinstance(output, tuple) else output
        output.backward(torch.linspace(-1, 1, output.numel()).view_as(output))
        results.append([output, *(leaf.grad for leaf in leaves)])
    torch.testing.assert_close(*results, rtol=2e-3, atol=2e-3)


def attention_inputs() -> list[torch.Tensor]:
    return [torch.randn(1, 8, 1, 16) for _ in range(3)]


@operation
def l2norm() -> None:
    from fla.modules.norm.l2norm import l2norm

    compare(l2norm, lambda x: functional.normalize(x, dim=-1), torch.randn(8, 32))


@operation
def activations() -> None:
    from fla.modules import activations

    x = torch.randn(4, 32)
    compare(activations.sigmoid, torch.sigmoid, x)
    compare(activations.swish, functional.silu, x)
    compare(activations.logsigmoid, functional.logsigmoid, x)
    compare(activations.swiglu, lambda x, y: functional.silu(x) * y, x, torch.randn(4, 32))


@operation
def reductions() -> None:
    from fla.ops import utils

    x = torch.randn(1, 32, 2)
    torch.testing.assert_close(utils.chunk_local_cumsum(x, 32), x.cumsum(1))
    torch.testing.assert_close(utils.chunk_global_cumsum(x), x.cumsum(1))
    torch.testing.assert_close(utils.softmax_fwd(x[0, :2]), x[0, :2].softmax(-1))
    torch.testing.assert_close(utils.logsumexp_fwd(x[0, :2]), x[0, :2].logsumexp(-1))


@operation
def token_shift() -> None:
    from fla.modules.token_shift import token_shift
    from fla.modules.token_shift.naive import naive_token_shift

    compare(token_shift, naive_token_shift, torch.randn(1, 4, 16))


@operation
def hgrn() -> None:
    from fla.ops.hgrn import fused_recurrent_hgrn
    from fla.ops.hgrn.naive import naive_recurrent_hgrn

    compare(fused_recurrent_hgrn, naive_recurrent_hgrn, torch.randn(1, 4, 32), -torch.rand(1, 4, 32))


@operation
def simple_gla() -> None:
    from fla.ops.simple_gla import parallel_simple_gla
    from fla.ops.simple_gla.naive import naive_recurrent_simple_gla

    compare(parallel_simple_gla, naive_recurrent_simple_gla, *attention_inputs(), -torch.rand(1, 8, 1))


@operation
def gla() -> None:
    from fla.ops.gla import fused_recurrent_gla
    from fla.ops.gla.naive import naive_recurrent_gla

    compare(fused_recurrent_gla, naive_recurrent_gla, *attention_inputs(), -torch.rand(1, 8, 1, 16))


@operation
def ternary_matmul() -> None:
    from liger_kernel.ops.experimental.mm_int8int2 import matmul, unpack_weights

    a = torch.randint(-100, 100, (4, 512), dtype=torch.int8)
    packed = torch.randint(0, 255, (128, 8), dtype=torch.uint8)
    assert matmul(a, packed).equal(a.int() @ unpack_weights(packed))


@operation
def mixture_of_experts() -> None:
    from liger_kernel.ops.fused_moe import LigerFusedMoEFunction

    chosen = torch.tensor([[0, 1], [1, 0], [0, 1], [1, 0]], dtype=torch.int32)

    def reference(x: Any, gate_and_up: Any, down: Any, weights: Any) -> Any:
        gate, up = torch.einsum("th,tkih->tki", x, gate_and_up[chosen]).chunk(2, dim=-1)
        return torch.einsum("tki,tkhi,tk->th", functional.silu(gate) * up, down[chosen], weights)

    def fused(x: Any, gate_and_up: Any, down: Any, weights: Any) -> Any:
        return LigerFusedMoEFunction.apply(x, gate_and_up, down, chosen, weights)

    inputs = [torch.randn(shape) / 4 for shape in ((4, 32), (2, 64, 32), (2, 32, 32), (4, 2))]
    compare(fused, reference, *inputs)


def import_everything(package: str) -> list[str]:
    """Imports each module that autotunes. Gives those that cannot be imported here, with the reason."""
    root = Path(importlib.import_module(package).__path__[0])
    skipped = []
    for path in sorted(root.rglob("*.py")):
        if "autotune(" in path.read_text():
            name = ".".join([package, *path.relative_to(root).with_suffix("").parts])
            try:
                importlib.import_module(name.removesuffix(".__init__"))
            except ImportError as error:
                skipped.append(f"{name}: {error}")
    return skipped


def kernels_of(package: str) -> list[Any]:
    found = [each for each in gc.get_objects() if issubclass(type(each), triton.runtime.Autotuner)]
    return [kernel for kernel in found if kernel.base_fn.__module__.partition(".")[0] == package]


def prepare(kernel: Any) -> None:
    """All that tuning does with a kernel that needs no call."""
    Rules(kernel)
    source_digest(stock.jit_function(kernel))
    accesses(stock.jit_function(kernel))
    knobs = knobs_of(kernel.configs)
    Space.from_configs(config_values(config, knobs) for config in kernel.configs)


class _FailOnFallback(logging.Handler):
    """The adapter survives its own errors with a warning, which would hide them here."""

    def emit(self, record: logging.LogRecord) -> None:
        if "cannot" in record.getMessage():
            sys.exit(record.getMessage())


def main() -> None:
    if unknown := set(sys.argv[1:]) - OPERATIONS.keys():
        sys.exit(f"unknown operation {unknown.pop()!r}; they are {', '.join(OPERATIONS)}")
    warnings.simplefilter("ignore")
    logging.getLogger("autotune").addHandler(_FailOnFallback())
    # Both ways at once: the decorator for most kernels, and `install` for fla's subclass of `Autotuner`.
    triton.autotune = autotune.triton.autotune
    autotune.triton.install()
    if not sys.argv[1:]:
        for package in LIBRARIES:
            for reason in import_everything(package):
                print(f"not imported: {reason}")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AUTOTUNE_HOME"] = folder
        for name in sys.argv[1:] or OPERATIONS:
            torch.manual_seed(0)
            OPERATIONS[name]()
            print(f"{name} gives its reference result", flush=True)
    for package, library in LIBRARIES.items():
        kernels = kernels_of(package)
        for kernel in kernels:
            prepare(kernel)
        tuned = [kernel for kernel in kernels if kernel.cache]
        print(
            f"{library} {version(library)} on Triton {triton.__version__}: "
            f"{len(kernels)} kernels accepted, {len(tuned)} tuned and run"
        )


if __name__ == "__main__":
    main()
