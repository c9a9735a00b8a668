import itertools
import sys
import time
import types

import pytest

from autotune.measure import power
from autotune.measure.power import PowerMeter, missing_meter


class FakeGpu:
    def __init__(self, watts, has_counter=True):
        self.watts, self.joules, self.has_counter, self.lost = watts, 5000.0, has_counter, False


@pytest.fixture(autouse=True)
def brief_windows(monkeypatch):
    monkeypatch.setattr(power, "LEAST_SECONDS", 0)


@pytest.fixture
def gpus(monkeypatch):
    """The GPUs of a stand-in for NVML, by index or UUID."""
    found = {}
    nvml = types.ModuleType("pynvml")
    nvml.NVMLError = type("NVMLError", (Exception,), {})

    def unless(problem, message, value):
        if problem:
            raise nvml.NVMLError(message)
        return value

    def handle(key):
        return unless(key not in found, "Not Found", found.get(key))

    nvml.nvmlInit = lambda: None
    nvml.nvmlDeviceGetHandleByIndex = nvml.nvmlDeviceGetHandleByUUID = handle
    nvml.nvmlDeviceGetPowerUsage = lambda gpu: unless(gpu.lost, "GPU is lost", gpu.watts * 1000)
    nvml.nvmlDeviceGetTotalEnergyConsumption = lambda gpu: unless(
        not gpu.has_counter, "No", gpu.joules * 1000
    )
    monkeypatch.setitem(sys.modules, "pynvml", nvml)
    return found


@pytest.fixture
def rapl(tmp_path, monkeypatch):
    """Writes a zone of a stand-in for /sys/class/powercap."""
    monkeypatch.setattr(power, "POWERCAP", tmp_path)

    def write(zone, name, joules):
        (tmp_path / zone).mkdir(exist_ok=True)
        for file, text in {
            "name": name,
            "max_energy_range_uj": 1000 * 10**6,
            "energy_uj": joules * 10**6,
        }.items():
            # In one step, as the sampler may be reading.
            (tmp_path / "new").write_text(f"{text}\n")
            (tmp_path / "new").replace(tmp_path / zone / file)

    return write


def test_energy_is_what_the_counters_of_the_trials_own_gpus_gained(gpus):
    gpus |= {0: FakeGpu(100), 1: FakeGpu(200), "GPU-5f2c": FakeGpu(300)}

    with PowerMeter(["1", "GPU-5f2c"]) as meter:
        time.sleep(0.25)
        for gpu in gpus.values():
            gpu.joules += 10

    metrics = meter.metrics()
    assert metrics["joules"] == pytest.approx(20)
    assert metrics["mean_watts"] == pytest.approx(20 / meter.trace[-1][0], rel=0.01)
    assert metrics["peak_watts"] == 500
    assert meter.trace[0][0] == 0 and {watts for _, watts in meter.trace} == {500}


def test_without_a_counter_a_recorded_trace_integrates_to_its_known_energy(gpus, data, monkeypatch):
    lines = (data / "llm-serving/traces/Llama-3.1-8B_num_gpus_1_max_num_seqs_64.csv").read_text().split()[1:]
    points = [tuple(map(float, line.split(","))) for line in lines]
    gpu = gpus[0] = FakeGpu(points[0][1], has_counter=False)
    now = 0.0
    monkeypatch.setattr(power, "time", types.SimpleNamespace(perf_counter=lambda: now))
    monkeypatch.setattr(power, "SAMPLE_SECONDS", 1000)
    monkeypatch.setattr(power, "MOST_TRACE_POINTS", 100)
    meter = PowerMeter(["0"])

    for point in points[1:]:
        with meter:
            now, gpu.watts = point

    assert meter.metrics() == pytest.approx(
        {"joules": 44_611.5, "mean_watts": 608.6, "peak_watts": max(watts for _, watts in points)}, abs=0.05
    )
    assert 50 <= len(meter.trace) <= 100 and meter.trace[-1][0] == pytest.approx(73.3)
    joules = sum((end - start) * watts for (start, _), (end, watts) in itertools.pairwise(meter.trace))
    assert joules == pytest.approx(44_611.5, rel=0.001)


def test_energy_between_two_windows_is_left_out(gpus):
    gpu = gpus[0] = FakeGpu(100)
    meter = PowerMeter(["0"])

    for _ in range(2):
        with meter:
            gpu.joules += 3
        gpu.joules += 1000

    assert meter.metrics()["joules"] == pytest.approx(6)


def test_rapl_adds_up_the_packages_once_and_survives_a_wrap(rapl):
    zones = {"intel-rapl:0": "package-0", "intel-rapl:1": "package-1", "intel-rapl:0:0": "core"}
    zones |= {"intel-rapl:2": "psys", "intel-rapl-mmio:0": "package-0"}
    for zone, name in zones.items():
        rapl(zone, name, 990 if zone == "intel-rapl:1" else 100)

    with PowerMeter([]) as meter:
        for zone, name in zones.items():
            rapl(zone, name, 20 if zone == "intel-rapl:1" else 107)

    assert missing_meter([]) is None
    assert meter.metrics()["joules"] == pytest.approx(7 + 30)


@pytest.mark.parametrize("happens", ["the counter stands still", "the GPU is lost"])
def test_energy_is_absent_rather_than_zero_or_partial(gpus, happens):
    gpu = gpus[0] = FakeGpu(100)

    with PowerMeter(["0"]) as meter:
        if happens == "the GPU is lost":
            gpu.joules, gpu.lost = gpu.joules + 5, True

    assert (meter.metrics(), meter.trace) == ({}, ())


def test_with_no_meter_there_is_no_energy_and_a_reason(rapl):
    with PowerMeter([]) as meter:
        pass

    assert (meter.metrics(), meter.trace) == ({}, ())
    assert "no RAPL energy counter" in missing_meter([])


def test_the_cpu_does_not_stand_in_for_a_gpu_that_cannot_be_read(gpus, rapl):
    rapl("intel-rapl:0", "package-0", 100)
    gpus[0] = FakeGpu(100)

    assert missing_meter(["0", "MIG-77"]) == "NVML cannot read the power of GPU 0, MIG-77: Not Found"


def test_a_counter_that_only_root_may_read_is_named(rapl, monkeypatch):
    rapl("intel-rapl:0", "package-0", 100)
    read_text = power.Path.read_text

    def refuse_the_counter(path):
        if path.name == "energy_uj":
            raise PermissionError(13, "Permission denied", str(path))
        return read_text(path)

    monkeypatch.setattr(power.Path, "read_text", refuse_the_counter)

    assert "energy_uj is not readable" in missing_meter([])


@pytest.mark.gpu
def test_a_real_gpu_draws_a_plausible_power():
    if reason := missing_meter(["0"]):
        pytest.skip(reason)

    with PowerMeter(["0"]) as meter:
        time.sleep(1.5)

    sampled = [watts for _, watts in meter.trace]
    assert 1 < meter.metrics()["mean_watts"] < 2000
    assert min(sampled) / 2 < meter.metrics()["mean_watts"] < max(sampled) * 2
