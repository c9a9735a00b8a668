"""The built-ins on a real GPU. These tests need torch and pytest, but not Ray, pydantic or simpleeval."""

import tomllib
from dataclasses import replace

import pytest
import torch

from autotune.bundled import ROOT
from autotune.core.run import Status
from autotune.core.trial import Check, Function, Trial
from autotune.measure.process.handle import Keeper

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")]

NAMES = ("gemm", "fft", "stencil", "spmv", "nbody", "montecarlo", "mltrain", "llm_train", "cnn_train")
SPECS = {name: tomllib.loads((ROOT / "search_spaces" / f"{name}.toml").read_text()) for name in NAMES}


@pytest.fixture(scope="module")
def runner():
    with Keeper(["torch"]) as started:
        yield started


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", NAMES)
def test_every_precision_matches_the_reference(name, ranks, runner):
    if ranks > torch.cuda.device_count():
        pytest.skip(f"needs {ranks} GPUs")
    spec = SPECS[name]
    inputs = {"size": spec["inputs"]["size"]["default"] + 1}
    reference = Function(spec["verify"]["reference"], {}, inputs, is_reference=True)
    trial = Trial(reference, str(ROOT), str(runner.work / "trial"), timeout=120, repeats=3)
    expected = runner.run(trial).result
    assert expected is not None
    for precision in spec["knobs"]["precision"]:
        config = {"ranks": ranks, "threads": 1, "device": "cuda", "precision": precision}
        on_gpu = replace(
            trial,
            program=Function(spec["function"], config, inputs, ranks=ranks, local_ranks=tuple(range(ranks))),
            check=Check(rtol=eval(spec["verify"]["rtol"], {"precision": precision})),
            expected=expected,
            gpu_ids=tuple(map(str, range(ranks))),
        )
        outcome = runner.run(on_gpu)
        assert outcome.status == Status.OK, f"{precision}: {outcome.reason}\n{outcome.output}"
        assert outcome.telemetry["device_memory_gb"] > 0
