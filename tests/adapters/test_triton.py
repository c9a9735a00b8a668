"""What the Triton decorator adds to stock's. test_triton_like_stock.py has what it must keep."""

import importlib.util
import runpy
import threading
from unittest import mock

import pytest

from autotune.core import input_tests
from autotune.measure.machine import this_machine
from autotune.store.store import Store
from autotune.tables.rule import Branch, DispatchRule, Entry
from autotune.tables.stored import stored_table
from autotune.tables.table import Table

pytest.importorskip("triton")
import torch
import triton
import triton.language as tl
from triton.runtime.errors import OutOfResources

import autotune.triton
from autotune.triton import stock
from autotune.triton.source import accesses


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")


def double(x, out, n, BLOCK: tl.constexpr):
    """A block of 64 leaves half of its work undone."""
    within = tl.arange(0, BLOCK)
    at = tl.program_id(0) * BLOCK + within
    mask = (at < n) & (within < 32)
    tl.store(out + at, 2 * tl.load(x + at, mask=mask), mask=mask)


def grid(meta):
    return (triton.cdiv(meta["n"], meta["BLOCK"]),)


class Kernel:
    """Made as a new process would. The larger a block is, the faster it seems."""

    def __init__(self, function=double, blocks=(8, 16, 32, 64), largest=64, **options):
        self.launched = []
        self.largest = largest
        configs = [triton.Config({"BLOCK": block}, pre_hook=self.note) for block in blocks]
        decorate = autotune.triton.autotune(configs, ["n"], do_bench=self.bench, **options)
        self.kernel = decorate(triton.jit(function))

    def note(self, given):
        if given["BLOCK"] > self.largest:
            raise OutOfResources(given["BLOCK"], self.largest, "shared memory")
        self.launched.append(given["BLOCK"])

    def bench(self, call, quantiles):
        call()
        return [1 / self.launched[-1]] * 3

    def pick(self, x, out):
        self.kernel[grid](x, out, len(x))
        return self.kernel.best_config.kwargs["BLOCK"]

    def __call__(self, n):
        x = torch.ones(n)
        out = torch.zeros(n)
        block = self.pick(x, out)
        assert out.eq(2).all()
        return block


def test_it_verifies_remembers_and_runs_from_a_table(tmp_path):
    options = {"constraints": ["BLOCK <= n"]}
    first = Kernel(verify=True, **options)
    assert [first(n) for n in (8, 16, 64, 128)] == [8, 16, 32, 32]
    second = Kernel(verify=True, **options)
    assert (second(64), second.launched) == (32, [32])
    assert second.kernel.configs_timings[second.kernel.best_config] == [1 / 32] * 3
    table = stored_table("triton.double")
    assert table.lookup({"n": 8})["BLOCK"] == 8
    table.save(tmp_path / "double.json")
    shipped = Kernel(table=tmp_path / "double.json", **options)
    assert [shipped(n) for n in (9, 100)] == shipped.launched == [8, 32]


@pytest.mark.parametrize("dtype", [torch.float16, torch.int32])
@pytest.mark.parametrize("value", [0, 3])
def test_verifying_sees_what_was_not_written_over_a_right_answer(dtype, value):
    x = torch.full((64,), value, dtype=dtype)
    out = 2 * x
    assert Kernel(verify=True).pick(x, out) == 32
    assert out.equal(2 * x) and x.eq(value).all()


def test_a_mask_does_not_hide_a_wrong_result():
    def biased(x, out, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at) + BLOCK // 64)

    assert Kernel(biased, verify=True).pick(torch.tensor([1.0, -1e9] * 32), torch.zeros(64)) == 32


def test_verifying_in_place_and_under_autograd_changes_nothing_else():
    x = torch.ones(64)
    assert Kernel(verify=True).pick(x, x) == 32
    assert x.eq(2).all()
    saved = torch.ones(64, requires_grad=True).exp()
    Kernel(verify=True, name="saved").pick(saved, torch.zeros(64))
    saved.sum().backward()
    with torch.inference_mode():
        out = torch.zeros(64)
    assert Kernel(verify=True, name="inference").pick(torch.ones(64), out) == 32


def test_indices_and_locks_are_known_to_be_read():
    @triton.jit
    def put(where, value):
        tl.store(where, value)

    @triton.jit
    def scatter(x, index, out, lock, tiles, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        places, values = tl.load(index + at), tl.load(x + at)
        tl.atomic_cas(lock, 0, 1)
        target = out + places
        put(target, values.to(x.dtype.element_ty))
        tiles.store([0], values)

    found = accesses(scatter)
    assert found.written & {"x", "index", "out", "lock", "tiles"} == {"out", "lock", "tiles"}
    assert found.read & {"x", "index", "out", "lock", "tiles"} == {"x", "index", "lock"}


def test_a_winner_or_a_pick_that_no_longer_fits_gives_way():
    assert Kernel(blocks=(8, 16, 32))(64) == 32
    assert Kernel(blocks=(8, 16, 32), largest=8, table=stored_table("triton.double"))(64) == 8
    assert Kernel(blocks=(8, 16, 32), largest=16)(64) == 16


@pytest.mark.parametrize("broken", ["home", "documents", "search", "copies"])
def test_a_failure_of_ours_does_not_stop_the_kernel(broken, home, monkeypatch, caplog):
    if broken == "home":
        home.write_text("a file")
    elif broken == "documents":
        Kernel(verify=True)(64)
        for path in home.rglob("*.json"):
            path.write_text("{")
    elif broken == "search":
        monkeypatch.setattr("autotune.search.inputs.table_tuner.TableTuner.settle", lambda *_: 1 / 0)
    else:
        monkeypatch.setattr(torch.Tensor, "clone", mock.Mock(side_effect=torch.OutOfMemoryError))
    assert Kernel(verify=True)(64) == (8 if broken == "copies" else 32)
    assert "triton.double cannot" in caplog.text


def test_nothing_is_timed_or_kept_while_compiling_or_capturing(monkeypatch):
    kernel = Kernel(blocks=(8, 16, 32))
    kernel.kernel.run(torch.ones(64), torch.ones(64), 64, grid=grid, warmup=True)
    with monkeypatch.context() as capturing:
        capturing.setattr(torch.cuda, "is_initialized", lambda: True)
        capturing.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
        assert kernel(64) == 8
    assert kernel.launched == [8, 8] and not Store().runs("triton.double")
    assert kernel(64) == 32


def test_ranks_with_a_timer_of_their_own_make_the_same_launches(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    ranks = [Kernel(blocks=(16, 8, 32)) for _ in range(2)]
    for rank in ranks:
        rank(64)
    assert [rank.launched for rank in ranks] == [[16, 8, 32, 32]] * 2


def test_a_second_thread_waits_for_the_first_to_tune():
    kernel = Kernel(blocks=(8, 16))
    # The interpreter itself runs one kernel at a time.
    kernel.kernel.fn.run = lambda *args, **kwargs: None
    threads = [threading.Thread(target=kernel.pick, args=[torch.ones(64)] * 2) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(kernel.launched) == [8, 16, 16, 16, 16]


SOURCE = """
import triton
import triton.language as tl
{above}
@triton.jit
def scaled(value):
    return {factor} * value

def fwd(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, scaled(tl.load(x + at)))
"""


def test_a_kernel_has_one_identity(tmp_path):
    def tuned(module, folder, above="", factor="2"):
        path = tmp_path / folder / f"{module}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(SOURCE.format(above=above, factor=factor))
        spec = importlib.util.spec_from_file_location(module, path)
        loaded = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(loaded)
        kernel = Kernel(loaded.fwd, blocks=(16, 32))
        kernel(64)
        return kernel

    def names():
        return [record.name for record in Store().workloads()]

    assert len(tuned("norm", "first").launched) > 1
    assert len(tuned("norm", "commented", above="# A remark.\n").launched) == 1
    edited = tuned("norm", "edited", factor="2.0")
    assert len(edited.launched) > 1 and names() == ["triton.fwd"]
    tuned("rotary", "other", factor="(1 + 1)")
    # Defined in the same place, while the earlier one is still in use.
    tuned("norm", "twin", factor="(3 - 1)")
    assert names() == ["triton.fwd", "triton.norm.fwd", "triton.rotary.fwd"]


def test_a_call_has_one_identity_however_its_arguments_are_passed():
    x = torch.ones(64)
    out = torch.zeros(64, dtype=torch.float16)
    Kernel(blocks=(16, 32)).pick(x, out)
    again = Kernel(blocks=(16, 32))
    again.kernel[grid](n=64, out=out, x=x)
    assert again.launched == [32]


@pytest.mark.parametrize("how", ["assigned", "installed"])
def test_one_line_swaps_it_in_for_a_library(how, monkeypatch):
    if how == "assigned":
        monkeypatch.setattr(triton, "autotune", autotune.triton.autotune)
    configs = [triton.Config({"BLOCK": block}) for block in (16, 32)]
    kernel = triton.autotune(configs=configs, key=["n"])(triton.jit(double))
    if how == "installed":
        # So that it is put back after the test.
        monkeypatch.setattr(triton.runtime.Autotuner, "run", triton.runtime.Autotuner.run)
        autotune.triton.install()
    out = torch.zeros(64)
    kernel[grid](torch.ones(64), out, 64)
    assert out.eq(2).all() and len(Store().runs("triton.double")) == 2


def test_an_older_triton_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr(triton, "__version__", "3.5.1")
    with pytest.raises(ImportError, match=r"needs Triton 3\.6 or later, and 3\.5\.1 is installed"):
        runpy.run_path(stock.__file__)


def halves(x, out, n, BLOCK: tl.constexpr, HALF: tl.constexpr):
    tl.store(out, HALF)


def compiled_blocks(sizes, **options):
    """For each graph that `torch.compile` makes over these sizes, the blocks that reach it."""
    from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table

    graphs = []

    def backend(graph, inputs):
        [launch] = [node for node in graph.graph.nodes if "kernel_idx" in node.kwargs]
        configs = kernel_side_table.get_kernel(launch.kwargs["kernel_idx"]).configs
        graphs.append([config.kwargs["BLOCK"] for config in configs])
        return lambda *arguments: []

    decorate = autotune.triton.autotune(knobs={"BLOCK": [8, 16, 32, 64]}, key=["n"], **options)
    kernel = decorate(
        triton.heuristics({"HALF": lambda given: given["BLOCK"] // 2})(triton.JITFunction(halves))
    )

    def launch(x, out):
        kernel[grid](x, out, x.numel())

    torch.compiler.reset()
    compiled = torch.compile(launch, backend=backend, fullgraph=True, dynamic=True)
    for size in sizes:
        compiled(torch.ones(size), torch.ones(size))
    return graphs


def test_under_torch_compile_the_constraints_and_the_table_hold(monkeypatch):
    # Without a GPU, it would not take a kernel for one.
    monkeypatch.setattr("torch.utils._triton.has_triton", lambda: True)
    sizes = [20, 30, 100, 200]
    assert compiled_blocks(sizes, constraints=["BLOCK <= n"]) == [[8, 16], [8, 16, 32, 64]]
    assert compiled_blocks([20, 40], constraints=["n / BLOCK >= 1.25"]) == [[8, 16], [8, 16, 32]]
    assert compiled_blocks([100], verify=True) == [[8]]
    tuned = Kernel(verify=True, constraints=["BLOCK <= n"])
    assert [tuned(n) for n in (16, 64, 256)] == [16, 32, 32]
    assert compiled_blocks(sizes, table=stored_table("triton.double")) == [[16], [32]]
    entries = [Entry({"BLOCK": block}, fails_on=({"n": 100},) * (block == 32)) for block in (8, 16, 32)]
    even = Branch(input_tests.Test("multiple_of", ("n",), 4), 1, 0)
    tree = Branch(input_tests.Test("at_most", ("n", "n"), 1000), even, 2)
    table = Table("double", {"n": "integer"}, {}, {this_machine().name: DispatchRule(tuple(entries), tree)})
    assert compiled_blocks(sizes, table=table) == [[table.lookup({"n": n})["BLOCK"]] for n in sizes]


def test_a_kernel_that_torch_compile_cannot_take_is_tuned_as_ever():
    kernel = Kernel(verify=True)
    torch.compiler.reset()
    assert torch.compile(kernel, backend="eager")(64) == 32
    assert len(Store().runs("triton.double")) == 4
