"""The built-ins, run from their spec files in real processes and checked against their references."""

import importlib
import math
import subprocess
import sys
from dataclasses import replace
from statistics import NormalDist

import pytest

from autotune.core.job import Machine
from autotune.core.run import Status
from autotune.measure import results
from autotune.measure.process.handle import Keeper
from autotune.workloads.catalog import SEARCH_SPACES, find_installed
from autotune.workloads.trials import Place, make_trial

# Small, and not a multiple of three.
SIZES = {
    "gemm": 50,
    "fft": 10,
    "stencil": 13,
    "spmv": 1000,
    "nbody": 700,
    "montecarlo": 300_001,
    "mltrain": 32,
    "server": 11,
    "llm_train": 4,
    "cnn_train": 4,
}
LAPTOP = Machine("laptop", cores=4, memory_gb=8)

# Stands in for a kernel whose ranks never hear from each other.
DEAF_KERNEL = """
import importlib, torch.distributed as dist

def deaf(config, inputs):
    for function in ("all_reduce", "send", "recv", "all_to_all_single"):
        setattr(dist, function, lambda *tensors: None)
    if {silence_gather}:
        dist.all_gather = lambda parts, own: [part.copy_(own) for part in parts]
    module = importlib.import_module("autotune.bundled.benchmarks.kernels.{name}")
    return module.{name}(config, inputs)
"""


@pytest.fixture(scope="module")
def runner():
    with Keeper(["torch"]) as started:
        yield started


def kernel_module(name):
    return importlib.import_module(f"autotune.bundled.benchmarks.kernels.{name}")


def trial_of(name, work, *, reference=False, **settings):
    workload, inputs = find_installed(name), {"size": SIZES[name]}
    config = workload.space(inputs, LAPTOP).default | settings
    trial = make_trial(workload, config, inputs, Place(LAPTOP, work), reference=reference)
    return replace(trial, repeats=1, allowance=0.0, timeout=120)


@pytest.mark.parametrize("name", SIZES)
def test_three_ranks_split_unevenly_and_need_each_other(name, runner, tmp_path):
    reference = runner.run(trial_of(name, runner.work, reference=True))
    assert reference.status == Status.OK, reference.output
    precisions = find_installed(name).spec.knobs.get("precision", [])
    loosest = {"precision": "bf16"} if "bf16" in precisions else {}
    trial = replace(trial_of(name, runner.work, ranks=3, **loosest), expected=reference.result)

    outcome = runner.run(trial)
    assert outcome.status == Status.OK, outcome.reason + outcome.output
    assert outcome.telemetry["communication_share"] > 0

    source = tmp_path / "deaf.py"
    source.write_text(DEAF_KERNEL.format(name=name, silence_gather=name not in ("fft", "stencil")))
    deaf = replace(trial, program=replace(trial.program, target=f"{source}:deaf"))
    assert runner.run(deaf).status == Status.WRONG_RESULT


@pytest.mark.parametrize("name", SIZES)
def test_every_precision_matches_the_reference_on_every_call(name, tmp_path):
    module, inputs = kernel_module(name), {"size": SIZES[name]}
    expected = results.summarise(module.reference(inputs))
    for config in find_installed(name).space(inputs, LAPTOP).listed:
        if config["ranks"] == 1 and config["threads"] == 2:
            call, check = getattr(module, name)(config, inputs), trial_of(name, tmp_path, **config).check
            for _ in range(2):
                assert results.difference(results.summarise(call()), expected, check) is None, config


@pytest.mark.parametrize("name", [name for name in SIZES if name not in ("fft", "server")])
def test_bf16_cannot_pass_for_fp32(name, tmp_path):
    module, inputs, trial = kernel_module(name), {"size": SIZES[name]}, trial_of(name, tmp_path)
    rounded = getattr(module, name)(trial.program.config | {"precision": "bf16"}, inputs)()
    expected = results.summarise(module.reference(inputs))
    assert "rtol" in results.difference(results.summarise(rounded), expected, trial.check)


def test_option_prices_agree_with_black_scholes():
    market, normal = kernel_module("montecarlo"), NormalDist().cdf
    spread = market.VOLATILITY * math.sqrt(market.YEARS)
    strike_today = market.STRIKE * math.exp(-market.RATE * market.YEARS)
    upper = math.log(market.SPOT / strike_today) / spread + spread / 2
    call = market.SPOT * normal(upper) - strike_today * normal(upper - spread)
    prices = market.montecarlo({"device": "cpu", "precision": "fp32"}, {"size": 2_000_000})()
    assert prices.tolist() == pytest.approx([call, call - market.SPOT + strike_today], rel=0.01)


def test_more_ranks_than_rows_is_unsupported(runner):
    trial = trial_of("gemm", runner.work, ranks=3)
    outcome = runner.run(replace(trial, program=replace(trial.program, inputs={"size": 2})))
    assert outcome.status == Status.UNSUPPORTED
    assert "cannot be split over 3 ranks" in outcome.reason


@pytest.mark.parametrize("name", SIZES)
def test_knobs_are_sized_to_the_machine(name):
    workload = find_installed(name)
    inputs = workload.resolve_inputs()
    machine = Machine("mixed", cores=12, memory_gb=64, gpus=2, neuron_cores=4)
    configs = workload.space(inputs, machine).listed
    assert {config["threads"] for config in configs} == {1, 2, 4, 8, 12}
    expected_devices = {"server": {"cpu"}, "fft": {"cpu", "cuda"}}.get(name, {"cpu", "cuda", "neuron"})
    assert {config.get("device", "cpu") for config in configs} == expected_devices
    for config in configs:
        needs, device = workload.resources(config, inputs, machine), config.get("device", "cpu")
        assert needs.cpus == config["ranks"] * config["threads"] <= 12
        assert needs.gpus == config["ranks"] * (device == "cuda") <= 2
        assert needs.neuron_cores == config["ranks"] * (device == "neuron") <= 4
        assert device == "cpu" or config["threads"] == 1
        assert not (needs.fp64 and needs.neuron_cores)
    for size in workload.spec.inputs["size"].examples:
        machine = Machine("small", cores=1, memory_gb=2)
        small = workload.space({"size": size}, machine).narrowed(workload.resource_limits(machine))
        assert {(config["ranks"], config["threads"]) for config in small.listed} == {(1, 1)}


def test_specs_load_and_fingerprint_without_torch():
    script = (
        "import sys; from autotune.workloads import catalog, sources\n"
        "for name in sys.argv[1:]: sources.fingerprint(catalog.find_installed(name))\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, *SIZES], check=True)


def test_the_c_example_prints_the_true_checksum_with_a_ragged_tile(tmp_path):
    n, program = 21, tmp_path / "matmul"
    source = SEARCH_SPACES.parent / "configs" / "examples" / "matmul.c"
    subprocess.run(["cc", "-O2", "-fopenmp", "-DTILE=8", source, "-o", program], check=True)
    printed = subprocess.run([program, str(n)], check=True, capture_output=True, text=True).stdout
    product = [
        sum((1 + (i * n + k) % 7) * (1 + (k * n + j) % 11) for k in range(n))
        for i in range(n)
        for j in range(n)
    ]
    checksum = sum(value * (1 + index % 1009) for index, value in enumerate(product)) % 1_000_000_007
    assert f"checksum: {checksum}\n" in printed
