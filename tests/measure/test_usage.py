"""`peak_memory_gb` and `cpu_seconds` are the run's own."""

import sys

import pytest
from trials import run_trial, workload_in

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MB = 2**-10
HOLD = "{python} -S -c 'import os, time; a = b\"x\" * (100 << 20); FORK; time.sleep(0.1); WAIT'"
BURN = "{python} -S -c 'import time\nwhile time.process_time() < 0.2: pass'"
CLOSELY = {"needs_memory": True}


def test_a_small_program_is_not_charged_for_the_interpreter_an_earlier_trial_or_its_build(shell):
    large = HOLD.replace("FORK", "0").replace("WAIT", "0")
    assert 100 * MB < shell(large, repeats=1).metrics["peak_memory_gb"] < 125 * MB
    small = shell("sleep 0.05", CLOSELY, build=f"{large}; {BURN}", repeats=1).metrics
    assert 0 < small["peak_memory_gb"] < 8 * MB and small["cpu_seconds"] < 0.1


def test_the_processes_of_a_tree_add_up_and_shared_pages_count_once(shell):
    meet = 'open("{trial_dir}/%d" % os.getpid(), "w"); [time.sleep(0.05) for _ in iter(lambda: len(os.listdir("{trial_dir}")), 2)]; time.sleep(0.5)'  # noqa: E501
    one = HOLD.replace("FORK", "0").replace("WAIT", meet)
    assert 200 * MB < shell(f"{one} & {one}; wait", CLOSELY, repeats=1).metrics["peak_memory_gb"] < 250 * MB
    forked = HOLD.replace("FORK", "child = os.fork()").replace("WAIT", "child and os.wait()")
    assert 100 * MB < shell(forked, CLOSELY, repeats=1).metrics["peak_memory_gb"] < 170 * MB


def test_cpu_time_is_of_the_whole_tree_and_not_of_its_waiting(shell):
    assert 0.4 <= shell(f"{BURN} & {BURN}; wait; sleep 0.4", repeats=1).metrics["cpu_seconds"] < 0.7


FUNCTION = """
import subprocess, sys, time

def job(config, inputs):
    len(b"x" * (400 << 20))

    def call():
        if config["mode"] == "helper":
            code = "import time; a = b'x' * (100 << 20)\\nwhile time.process_time() < 0.2: pass"
            return subprocess.run([sys.executable, "-S", "-c", code]).returncode
        time.sleep(0.02)
        return len(b"x" * (config["mode"] << 20))

    return call
"""


def test_a_function_is_charged_for_its_calls_and_their_helpers_but_not_its_set_up(keeper, tmp_path):
    (tmp_path / "job.py").write_text(FUNCTION)
    workload = workload_in(tmp_path, function="job.py:job", knobs={"mode": [100, 0, "helper"]}, repeats=1)
    large, small, helped = (
        run_trial(keeper, workload, {"mode": mode}, **CLOSELY).metrics for mode in (100, 0, "helper")
    )
    assert large["peak_memory_gb"] - small["peak_memory_gb"] == pytest.approx(100 * MB, rel=0.1)
    assert small["cpu_seconds"] < 0.01 and 0.2 <= helped["cpu_seconds"] < 0.4
    assert 100 * MB < helped["peak_memory_gb"] < 200 * MB


def test_a_server_is_charged_for_itself_and_not_for_its_load(shell):
    server = HOLD.replace("FORK", 'open("{trial_dir}/up", "w")').replace("WAIT", "time.sleep(600)")
    load = BURN.replace("import time", 'import time; a = b"x" * (300 << 20)')
    metrics = shell(server, server={"ready": "test -e {trial_dir}/up"}, load={"command": load}).metrics
    assert 100 * MB < metrics["peak_memory_gb"] < 125 * MB and metrics["cpu_seconds"] < 0.1
