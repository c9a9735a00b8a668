from dataclasses import replace

import pytest

from autotune.measure import machine
from autotune.store.upgrades.machines import former_names


@pytest.fixture
def host(monkeypatch):
    def with_cpuinfo(text):
        monkeypatch.setattr(machine, "read_system_file", lambda path: text if path.name == "cpuinfo" else "")
        monkeypatch.setattr(machine.platform, "machine", lambda: "aarch64")
        machine.installed_hardware.cache_clear()
        return machine.this_machine(cores=1, gpus=0, neuron_cores=0)

    yield with_cpuinfo
    machine.installed_hardware.cache_clear()


def arm(*parts):
    return "".join(f"CPU implementer\t: 0x41\nCPU part\t: {part}\n\n" for part in parts)


@pytest.mark.parametrize(
    ("cpuinfo", "name", "former"),
    [
        (arm("0xd0c", "0xd0c"), "neoverse-n1-1c", "aarch64-1c"),
        (arm("0xd0b", "0xd05"), "cortex-a55-cortex-a76-1c", "aarch64-1c"),
        (arm("0xfff"), "arm-0x41-0xfff-1c", "aarch64-1c"),
        ("model name\t: AMD EPYC 7R32 48-Core Processor", "amd-epyc-7r32-1c", "amd-epyc-7r32-1c"),
    ],
)
def test_a_host_is_named_by_its_cpu_and_its_former_name_is_known_anywhere(host, cpuinfo, name, former):
    found, formers = host(cpuinfo), [former] * (former != name)
    assert (found.name, former_names(found)) == (name, formers)
    host("model name\t: Another")
    assert former_names(found) == formers
    assert former_names(replace(found, name="mine")) == []
