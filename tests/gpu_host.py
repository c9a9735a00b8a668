"""The environment of a host with four GPUs and four Neuron cores, which stand-ins report."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

STAND_INS = Path(__file__).with_name("stand_ins")


def gpu_host(folder):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler, for a stand-in NVML")
    library = folder / "libnvidia-ml.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", STAND_INS / "nvml.c", "-o", library], check=True)
    first = {"LD_LIBRARY_PATH": folder, "PYTHONPATH": STAND_INS, "PATH": STAND_INS}
    return {name: f"{path}:{os.environ.get(name, '')}".rstrip(":") for name, path in first.items()}
