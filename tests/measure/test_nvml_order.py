"""Which GPU is metered, and by which reading, with the real NVML package over stand-ins for the drivers."""

import os
import subprocess
import sys

import pytest
from gpu_host import STAND_INS, gpu_host

METER = """
from autotune.measure import power
print(power.missing_meter(["0"]) or power._sensors(["0"], ())[0].read(0.1)[1])
"""


@pytest.mark.parametrize(
    ("settings", "has_cuda", "printed"),
    [
        ({}, False, "301.0"),
        ({"FIRST_ALLOWED": "2"}, False, "303.0"),
        ({"MIXED": "1"}, True, "304.0"),
        ({"MIXED": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, False, "301.0"),
        ({"MIXED": "1"}, False, "set CUDA_DEVICE_ORDER=PCI_BUS_ID"),
    ],
)
def test_the_meter_reads_the_instant_power_of_the_gpu_that_cuda_means(settings, has_cuda, printed, tmp_path):
    env = os.environ | gpu_host(tmp_path) | settings | {"INSTANT": "1"}
    # An empty library hides a real driver.
    source = STAND_INS / "cuda.c" if has_cuda else os.devnull
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", source, "-o", tmp_path / "libcuda.so.1"], check=True)
    assert (
        subprocess.check_output([sys.executable, "-c", METER], env=env, text=True).strip().endswith(printed)
    )
