"""The two Neuron routes against stand-ins for their documented calls, and for real behind the marker."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import pytest
from trials import run_trial, workload_in

from autotune.core.trial import Function, Trial, TrialFailed
from autotune.measure.devices import device_of
from autotune.measure.machine import this_machine
from autotune.measure.process.handle import Keeper

TRIAL = Trial(Function("", {}, {}), ".", ".", neuron_ids=("0",))


def install(monkeypatch, name, **members):
    module = ModuleType(name)
    vars(module).update(members, __spec__=ModuleSpec(name, None))
    monkeypatch.setitem(sys.modules, name, module)


@pytest.fixture(params=["native", "xla"])
def neuron(request, monkeypatch):
    seen = SimpleNamespace(calls=[], fallbacks=["aten::_local_scalar_dense"])

    def wait():
        seen.calls.append("wait")

    if request.param == "native":
        install(monkeypatch, "torch", neuron=SimpleNamespace(synchronize=wait))
        install(monkeypatch, "torch_neuronx", get_fallback_ops=lambda: seen.fallbacks)
    else:
        install(monkeypatch, "torch")
        install(monkeypatch, "torch_xla")
        install(monkeypatch, "torch_xla.core.xla_model", mark_step=lambda: None, wait_device_ops=wait)
        install(monkeypatch, "torch_xla.debug.metrics", executed_fallback_ops=lambda: seen.fallbacks)
    return seen


def test_the_clock_stops_only_once_the_device_is_done(neuron):
    device_of(TRIAL).timed(lambda: neuron.calls.append("call"))
    assert neuron.calls == ["wait", "call", "wait"]


def test_a_silent_cpu_fallback_is_a_failure(neuron):
    assert device_of(TRIAL).report(lambda: None, 1.0) == {}
    neuron.fallbacks.append("aten::fft")
    with pytest.raises(TrialFailed, match="fell back to the CPU for aten::fft"):
        device_of(TRIAL).report(lambda: None, 1.0)


@pytest.mark.neuron
@pytest.mark.skipif(not this_machine().neuron_cores, reason="no Neuron cores")
def test_a_matrix_multiply_runs_on_a_real_neuron_core():
    config = {"ranks": 1, "threads": 1, "device": "neuron", "precision": "bf16"}
    gemm = Function("autotune.bundled.benchmarks.kernels.gemm:gemm", config, {"size": 1024})
    with Keeper(["torch"]) as runner:
        outcome = runner.run(Trial(gemm, ".", str(runner.work / "trial"), neuron_ids=("0",)))
    assert outcome.status == "ok", outcome.reason


def test_each_rank_has_its_own_core_and_all_meet_at_one_root(keeper, tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, pathlib\n"
        "def job(config, inputs):\n"
        "    keys = 'RT_VISIBLE_CORES', 'PJRT_PROCESS_INDEX', 'PJRT_PROCESSES_NUM_DEVICES',\\\n"
        "        'RT_ROOT_COMM_ID'\n"
        "    pathlib.Path(os.environ['RANK']).write_text(' '.join(os.environ[f'NEURON_{n}'] for n in keys))\n"
        "    return lambda: 1"
    )
    outcome = run_trial(keeper, workload_in(tmp_path, function="job.py:job", ranks=2), neuron_ids=("4", "5"))
    assert outcome.status == "ok", outcome.reason
    first, second = ((tmp_path / rank).read_text().split() for rank in "01")
    assert (first[:3], second[:3]) == (["4", "0", "1,1"], ["5", "1", "1,1"]) and first[3] == second[3]
