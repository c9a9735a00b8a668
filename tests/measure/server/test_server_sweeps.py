"""Whole sweeps of servers, as a user runs them."""

import json
import shutil
import sys

import pytest
from benches import sweep_here
from commandline import autotune, autotune_json
from server_trials import FAKE_SERVER

SPEC = f"""
run = {json.dumps([sys.executable, str(FAKE_SERVER), "--port", "{port}", "--gap", "0.02", "{*options}"])}
[knobs]
options = ["--slots 4", "--slots 4 --fault die --after 2", "--slots 4 --prefill 1"]
[server]
[load]
concurrency = 4
requests = 4
warmup = 0
output_tokens = 3
prompts = "my prompts.txt"
[objective]
maximize = "tokens_per_second"
limits = ["median_ttft_ms < 1000"]
"""


def test_a_sweep_passes_over_a_server_that_dies_and_hands_over_the_launch_command(tmp_path):
    (tmp_path / "fake.toml").write_text(SPEC)
    (tmp_path / "my prompts.txt").write_text("Name a river.\n")

    result = autotune_json("sweep", tmp_path / "fake.toml", "--exhaustive")

    statuses = {run["config"]["options"]: run["status"] for run in result["runs"]}
    assert statuses == {
        "--slots 4": "ok",
        "--slots 4 --fault die --after 2": "crashed",
        "--slots 4 --prefill 1": "ok",
    }
    assert result["best"]["config"] == {"options": "--slots 4"}
    assert result["best"]["metrics"]["total_output_tokens"] == 12
    assert "--port 8000 --gap 0.02 --slots 4" in autotune("best", tmp_path / "fake.toml").stdout


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama.cpp's llama-server is not on the PATH")
def test_the_bundled_spec_finds_the_level_of_a_real_llama_server(tmp_path):
    from autotune.bundled.benchmarks.write_gguf import write_random

    write_random(tmp_path / "tiny.gguf")
    inputs = {"model": str(tmp_path / "tiny.gguf"), "concurrency": 4, "requests": 4}
    inputs |= {"prompt_tokens": 8, "output_tokens": 16}

    result = sweep_here("llama-server", inputs, budget=1, confirm=False, limits=("p99_ttft_ms <= 60000",))

    loads = result["curves"]["best"]["loads"]
    assert result.config["in_flight"] in {load["level"] for load in loads} and len(loads) > 2
    for load in loads:
        assert load["metrics"]["total_output_tokens"] == 16 * max(4, 2 * load["level"])
        assert load["metrics"]["median_ttft_ms"] > 0 and load["metrics"]["median_tpot_ms"] > 0
