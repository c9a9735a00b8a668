"""AMD's sysfs, control groups, CUDA's events and former names, against stand-ins."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from trials import workload_in

from autotune.core.job import Job, Machine
from autotune.core.run import Run
from autotune.core.trial import Outcome
from autotune.jobs.jobs import job_on
from autotune.measure import accelerators, machine, power, quota
from autotune.measure.devices import Cuda
from autotune.measure.energy import over_nodes
from autotune.store.store import Store
from autotune.store.upgrades.machines import changed_hardware


def write_all(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


@pytest.fixture
def amd(tmp_path, monkeypatch):
    """A processor, its own graphics, and three cards."""
    for number, (simds, gb) in enumerate([(0, 512), (4, 1), (1216, 192), (1216, 192), (1216, 192)]):
        node, card = f"class/kfd/kfd/topology/nodes/{number}", f"class/drm/renderD{128 + number}/device"
        files = {
            f"{node}/properties": f"simd_count {simds}\ndrm_render_minor {128 + number}",
            f"{node}/mem_banks/0/properties": f"size_in_bytes {gb << 30}",
            f"{card}/product_name": "AMD Instinct MI300X",
            f"{card}/hwmon/hwmon1/power1_input": number * 10**8,
        }
        write_all(tmp_path, files)
    monkeypatch.setattr(accelerators, "SYSFS", tmp_path)
    for module in (accelerators, power):
        monkeypatch.setattr(module, "nvidia_gpus", list)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    machine.installed_hardware.cache_clear()
    yield
    machine.installed_hardware.cache_clear()


def test_amd_gpus_are_found_chosen_and_metered(amd, monkeypatch):
    assert machine.this_machine().name.endswith("c-3xamd-instinct-mi300x")
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "1,2")
    assert accelerators.visible_devices(machine.usable_machine())[0] == ("0", "1")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    assert accelerators.visible_devices(machine.usable_machine())[0] == ("1",)
    monkeypatch.setattr(power, "LEAST_SECONDS", 0)
    with power.PowerMeter(["1"]) as meter:
        pass
    assert meter.metrics()["mean_watts"] == pytest.approx(400)


@pytest.mark.parametrize("seen", [3, 1])
def test_runs_that_the_release_stored_without_the_gpus_model_are_found(amd, tmp_path, seen):
    here, store = machine.this_machine(), Store()
    old = replace(here, gpus=seen, gpu_model="", name=here.name.partition("-3x")[0] + f"-{seen}xgpu")
    store.save_machine(old)
    store.add_all([Run(Job("job", {}, old.name), {"mode": "plain"}, metrics={"seconds": 1})])
    job = job_on(workload_in(tmp_path, run="true"), {}, here, store)
    assert job.job.machine == old.name and len(job.runs()) == 1
    assert changed_hardware(old.to_json(), here, old.name) == []
    assert job_on(workload_in(tmp_path, run="true", name="new"), {}, here, store).job.machine == here.name


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("4:cpu,cpuacct:/docker/f0", {"cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000}, 3),
        ("1:cpu:/a\n0::/", {"cpu/a/cpu.cfs_quota_us": -1, "cpu/a/cpu.cfs_period_us": 100000}, None),
    ],
)
def test_a_quota_counts_in_either_version_and_from_any_level(tmp_path, monkeypatch, membership, files, cores):
    write_all(tmp_path, {"cgroup": membership, **files})
    monkeypatch.setattr(quota, "CGROUPS", tmp_path)
    monkeypatch.setattr(quota, "MEMBERSHIPS", tmp_path / "cgroup")
    assert quota.quota_cores() == cores


def test_a_kernel_and_both_events_are_queued_behind_a_flush_before_any_wait(monkeypatch):
    log = []

    def noting(word):
        return lambda: log.append(word)

    event = SimpleNamespace(record=noting("event"), synchronize=noting("wait"), elapsed_time=lambda _: 0.005)
    cuda = SimpleNamespace(Event=lambda **_: event, synchronize=noting("wait"), OutOfMemoryError=MemoryError)
    torch = SimpleNamespace(cuda=cuda, int=int, empty=lambda *_, **__: SimpleNamespace(zero_=noting("flush")))
    monkeypatch.setitem(sys.modules, "torch", torch)
    seconds = min(Cuda().timed(noting("kernel"))[0] for _ in range(3))
    assert log[:5] == ["flush", "event", "kernel", "event", "wait"] and seconds == pytest.approx(5e-6)


def test_energy_is_summed_over_nodes_or_left_out():
    first, second = Outcome(metrics={"seconds": 1, "joules": 2}), Outcome(metrics={"seconds": 1, "joules": 3})
    assert over_nodes([first, second]).metrics == {"seconds": 1, "joules": 5}
    assert over_nodes([first, Outcome()]).metrics == {"seconds": 1}


@pytest.mark.parametrize(("nodes", "ranks"), [(1, [1, 2, 8, 16, 32]), (2, [1, 4, 8, 16, 32])])
def test_trn1_gets_only_the_world_sizes_that_its_runtime_loads(tmp_path, nodes, ranks):
    keys = {"knobs": {"n": [1, 2, 4, 8, 16, 32]}, "ranks": "n", "resources": {"neuron_cores": "n"}}
    workload = workload_in(tmp_path, function="os:getcwd", **keys)
    trn1 = Machine("trn1", 128, neuron_cores=32, instance_type="trn1.32xlarge")
    job = job_on(workload, {"nodes": nodes}, trn1, Store(), nodes=2)
    assert [config["n"] for config in job.space.listed] == ranks
