"""Whole sweeps under both runners, on a host whose devices are stand-ins for NVML and neuron-ls."""

import os
import subprocess
import sys

import pytest
from clusters import Cluster, lines_of
from commandline import autotune, autotune_json
from gpu_host import gpu_host

from autotune.measure.machine import allowed_cores

SHOW = "echo sees $(env | grep -cE '_VISIBLE_|^OMP_NUM|^RAY_(JOB|work)') >> seen"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in gpu_host(tmp_path_factory.mktemp("nvml")).items():
            patch.setenv(name, value)
        for name in ("OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="module")
def cluster(host):
    with Cluster() as made:
        yield made


@pytest.fixture(params=["local", "ray"])
def runner(request, host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    is_local = request.param == "local"
    return ["--runner", "local"] if is_local else ["--address", request.getfixturevalue("cluster").address]


def test_a_host_has_one_name_whichever_devices_are_in_sight(host):
    code = "from autotune.measure.machine import usable_machine; m = usable_machine()\n"
    code += "print(m.name, m.gpus, m.neuron_cores)"
    for env, counts in [
        ({"CUDA_VISIBLE_DEVICES": "", "NEURON_RT_VISIBLE_CORES": "1-3"}, "0 3"),
        ({"CUDA_VISIBLE_DEVICES": "3,MIG-7a,-1,0", "MIG": "1"}, "2 4"),
    ]:
        printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | env, text=True)
        assert printed.endswith(f"c-4xl4-4xneuron {counts}\n")


def test_a_job_that_states_no_devices_runs_as_its_printed_command_will(runner, tmp_path):
    result = autotune_json("sweep", *runner, "-k", "x=1", "--shell", "--", SHOW)
    subprocess.run(result["command"], shell=True, check=True)
    assert set(lines_of(tmp_path / "seen")) == {"sees 0"}


def test_a_job_that_asks_for_no_gpu_sees_none_and_its_command_says_so(host, tmp_path):
    line = ["-k", "x=1", "--gpus", 0, "--", "sh", "-c", "echo gpus=$CUDA_VISIBLE_DEVICES. >> seen"]
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "2"}
    command = autotune_json("sweep", *line, cwd=tmp_path, env=env)["command"]
    subprocess.run(command, shell=True, check=True, cwd=tmp_path, env=env)
    assert set(lines_of(tmp_path / "seen")) == {"gpus=."}


def test_a_brief_runs_energy_is_right_and_is_found_with_the_gpus_hidden(cluster, tmp_path):
    line = ["-k", "wait=0.02", "--gpus", 2, "--minimize", "joules", "--", "sleep", "{wait}"]
    result = autotune_json("sweep", "--address", cluster.address, *line, cwd=tmp_path)
    metrics = result["best"]["metrics"]
    # The counter's steps are a tenth of the window, and the whole window takes 600 J.
    assert metrics["mean_watts"] == pytest.approx(600, rel=0.25)
    assert 0.02 * 450 < metrics["joules"] < 300
    assert result["command"] == "CUDA_VISIBLE_DEVICES=0,1 sleep 0.02"
    hidden = {"cwd": tmp_path, "env": os.environ | {"CUDA_VISIBLE_DEVICES": ""}}
    for command in ("best", "predict"):
        assert autotune_json(command, "sleep", **hidden)["config"] == {"wait": 0.02}
    autotune(
        "check", "sleep", "--runner", "local", cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": "3,1"}
    )


@pytest.mark.skipif(len(allowed_cores()) < 2, reason="needs two cores")
def test_small_trials_run_side_by_side_though_a_large_one_takes_every_gpu(runner, tmp_path):
    # No small trial ends until another GPU has had one. A GPU that is given out twice fails its `mkdir`.
    # `verify` makes the large one run first: queued between the small ones, it would keep them apart.
    (tmp_path / "job.sh").write_text(
        "set -e; test $HIP_VISIBLE_DEVICES = $CUDA_VISIBLE_DEVICES\n"
        "own=$(echo $CUDA_VISIBLE_DEVICES | tr , ' ')\n"
        "mkdir $own; touch gpus-$CUDA_VISIBLE_DEVICES\n"
        "until [ $1 = 4 ] || [ $(ls gpus-? | wc -l) -ge 2 ]; do sleep 0.05; done; rmdir $own; echo 1"
    )
    (tmp_path / "job.toml").write_text(
        "run = 'sh job.sh {n} {x}'\nrepeats = 1\ntimeout = 60\nknobs = { n = [4, 1], x = [1, 2] }\n"
        "constraints = ['n == 1 or x == 1']\nresources = { gpus = 'n' }\n"
        "metrics = { one = { regex = '1' } }\nobjective = { maximize = 'one' }\nverify.regex = '1'"
    )
    result = autotune_json("sweep", "job.toml", "--exhaustive", *runner)
    assert [(run["status"], run["failures"]) for run in result["runs"]] == [("ok", 0)] * 3
    assert (tmp_path / "gpus-0,1,2,3").exists()
