"""The same kernels and calls under `triton.autotune` and under ours, on the oldest and the newest Triton."""

import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

TOOLS = Path(sys.prefix) / "tools"
SCENARIOS = Path(__file__).parents[1] / "triton_scenarios.py"
RAISED = {
    "a_pruner_leaves_nothing": "AutotunerError",
    "none_fits": "OutOfResources",
    "the_grid_raises": "KeyError",
    "a_knob_is_passed_too": "ValueError",
}

pytestmark = pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")


def python(*arguments, path=""):
    environment = os.environ | {"PYTHONPATH": str(path)}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def tool(name):
    if not (TOOLS / name).is_dir():
        pytest.skip(f"{TOOLS / name} is missing; .ci/run installs it")
    return TOOLS / name


def outcomes(path, *ways):
    ran = python(SCENARIOS, *ways, path=path)
    assert ran.returncode == 0, ran.stderr
    # A fall-back would hide a fault of the search.
    assert "cannot" not in ran.stderr
    return json.loads(ran.stdout)


@pytest.mark.parametrize("version", ["installed", "oldest"])
def test_a_first_call_a_stored_winner_and_a_table_end_as_stock_does(version):
    path = tool("triton-oldest") if version == "oldest" else ""
    stock, first = outcomes(path, "stock", "ours")
    stored, shipped = outcomes(path, "ours", "table")
    failures = {name: each["ended"] for name, each in stock.items() if isinstance(each["ended"], str)}
    assert {name: text.partition(":")[0] for name, text in failures.items()} == RAISED
    assert stock["reset_to_zero"]["ended"] == [64, 128]
    for name, expected in stock.items():
        assert [way[name]["ended"] for way in (first, stored, shipped)] == [expected["ended"]] * 3, name
        if name not in RAISED:
            assert stored[name]["timed"] == shipped[name]["timed"] == 0, name


def test_real_libraries_give_their_reference_results():
    operations = ["l2norm", "ternary_matmul"]
    ran = python(
        "-m", "autotune.bundled.benchmarks.triton_libraries", *operations, path=tool("kernel-libraries")
    )
    assert ran.returncode == 0, ran.stderr
    counts = re.findall(r"(\d+) kernels accepted, (\d+) tuned", ran.stdout)
    assert [(int(accepted) > 10, int(tuned)) for accepted, tuned in counts] == [(True, 2), (True, 1)]
