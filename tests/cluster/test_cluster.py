"""Sweeps and tasks on a real Ray cluster of several nodes, with accelerators that are only declared."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from clusters import FREQUENT_CHECKS, Cluster, lines_of, start, wait_for
from commandline import autotune, autotune_json

from autotune.bundled import ROOT
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.measure.machine import allowed_cores
from autotune.store.store import Store

pytestmark = pytest.mark.skipif(len(allowed_cores()) < 2, reason="needs two cores")
GPUS = ["GPU-aaaa-1111", "GPU-bbbb-2222"]


@pytest.fixture(scope="module")
def cluster():
    """A head of two cores with accelerators, and two small nodes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", ",".join(GPUS))
        options = ("--machine", "big", "--cpus", 2, "--gpus", 2, "--neuron-cores", 2)
        made = Cluster(*options, env=os.environ | FREQUENT_CHECKS)
    with made:
        made.small = [join_small(made) for _ in range(2)]
        yield made


def join_small(cluster):
    name = f"small-{len(cluster.agents)}"
    agent = cluster.join("--machine", "small", "--cpus", 1, "--gpus", 0, env={**os.environ, "NODE": name})
    agent.name = name
    return agent


def write_spec(folder, text):
    (folder / "job.toml").write_text(text)
    return folder / "job.toml"


def kill_node(cluster, name):
    [victim] = [agent for agent in cluster.small if agent.name == name]
    cluster.small.remove(victim)
    cluster.kill(victim)


def test_a_one_line_sweep_prints_the_verdict_and_a_command(cluster, tmp_path):
    where = ["--address", cluster.address, "--machine", "big"]
    line = ["-k", "wait=0.1,0.001", "--metric", r"seconds=\S+", "--", "echo", "{wait}"]
    done = autotune("sweep", *where, *line, cwd=tmp_path)
    assert "faster than the default (95% interval" in done.stdout
    assert done.stdout.endswith("  echo 0.001\n")
    assert "wait=0.1" in done.stderr
    assert autotune_json("check", "echo", *where, cwd=tmp_path)["ok"]


def test_a_failing_default_is_named_with_its_output(cluster, tmp_path):
    line = ["-k", "x=1,2", "--address", cluster.address, "--", "ls", "no-such-file-{x}"]
    done = autotune("sweep", "--json", *line, cwd=tmp_path, status=1)
    assert "The default (x=1) itself failed" in done.stderr and "No such file" in done.stderr
    assert json.loads(done.stdout)["verdict"] == "no_valid_config"


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_python_api_tunes_the_c_example_and_a_function_of_its_own(cluster, tmp_path):
    program = f"""
import time, autotune

@autotune.register(knobs={{"wait": [0.04, 0.001]}}, inputs={{"rows": 3}}, repeats=3)
def etl(config, inputs):
    return lambda: time.sleep(config["wait"]) or list(range(inputs["rows"]))

options = {{"address": {cluster.address!r}, "machine": "big"}}
assert autotune.sweep(etl, **options).config == {{"wait": 0.001}}
assert autotune.best_config("etl", machine="big") == {{"wait": 0.001}}
example = {str(ROOT / "configs/examples/matmul.toml")!r}
result = autotune.sweep(example, inputs={{"n": 128}}, budget=2, trim=False, **options)
assert [run.ok for run in result.runs] == [True, True], result
"""
    (tmp_path / "mine.py").write_text(program)
    done = subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert autotune_json("best", "etl", "--machine", "big")["config"] == {"wait": 0.001}


def test_a_trial_sees_exactly_its_own_accelerators(cluster, tmp_path):
    spec = """
    run = 'echo {gpus}/{neuron}/$CUDA_VISIBLE_DEVICES/$NEURON_RT_VISIBLE_CORES >> {out}; echo 1'
    shell = true
    repeats = 1
    metrics.seconds.regex = '1'
    inputs = { out = "" }
    knobs = { gpus = [0, 1, 2, 3], neuron = [0, 1] }
    resources = { gpus = "gpus", neuron_cores = "neuron" }
    """
    options = ["--input", f"out={tmp_path}/seen", "--exhaustive", "--address", cluster.address]
    assert "left out 2 of 8" in autotune("sweep", write_spec(tmp_path, spec), *options).stderr
    wanted = {f"{g}/{n}/{','.join(GPUS[:g])}/{'0' * n}" for g in range(3) for n in range(2)}
    assert set(lines_of(tmp_path / "seen")) == wanted


def test_a_job_that_fits_no_machine_is_refused_with_each_reason(cluster, tmp_path):
    spec = "run = 'true'\nknobs = { x = [1] }\nresources = { neuron_cores = 1, fp64 = true }"
    message = autotune("submit", write_spec(tmp_path, spec), "--address", cluster.address, status=2).stderr
    assert "big: needs fp64" in message and "small: needs 1 Neuron core" in message
    assert autotune_json("fleet")["tasks"] == []


def test_a_command_gets_its_hosts(cluster, tmp_path):
    spec = "run = 'echo {nodes} {hosts} $(cat {hostfile}) > seen'\nshell = true\nknobs = { x = [1] }\n"
    autotune("sweep", write_spec(tmp_path, spec + "resources = { nodes = 2 }"), "--address", cluster.address)
    assert lines_of(tmp_path / "seen") == ["2 127.0.0.1,127.0.0.1 127.0.0.1 127.0.0.1"]


def test_tasks_go_where_they_finish_first_or_cost_least_and_wait_in_a_durable_queue(cluster, tmp_path):
    # It runs out of memory on the head, which has no $NODE.
    script = 'test -n "$NODE" || kill -KILL $$'
    spec = write_spec(tmp_path, f"run = '{script}'\nshell = true\nknobs = {{ x = [1, 2] }}")
    times = {("big", 1): 100, ("big", 2): 120, ("small", 1): 300, ("small", 2): 150}
    Store().add_all(
        Run(Job("job", {}, kind), {"x": x}, metrics={"seconds": s}) for (kind, x), s in times.items()
    )
    (tmp_path / "prices.csv").write_text("instance,usd_per_hour\nbig,10\nsmall,1\n")
    submit = ["submit", spec, "--address", cluster.address]
    cheapest = autotune_json(*submit, "--dry-run", "--cheapest", "--prices", tmp_path / "prices.csv")
    assert (cheapest["machine"], cheapest["config"]) == ("small", {"x": 2})
    first, second = (autotune_json(*submit, "--no-wait") for _ in range(2))
    assert (first["machine"], first["config"], second["machine"]) == ("big", {"x": 1}, "small")
    assert "in its queue" in second["placement"][-1]["reason"]
    tasks = autotune_json("fleet", "--run", "--address", cluster.address)["tasks"]
    assert [(task["state"], task["machine"]) for task in tasks] == [("done", "small")] * 2
    assert tasks[0]["left"] == {"big": "the task ran out of memory there"}


def test_a_sweep_outlives_a_node_and_uses_one_that_joins(cluster, tmp_path):
    """Its source is gone by the time that the new node joins, so it must have travelled."""
    (folder := tmp_path / "driver-only").mkdir()
    script = f"cd {tmp_path}; echo $NODE $1 >> ran\n"
    script += "until [ -e go ] || [ $(wc -l < ran) -le 2 ]; do sleep 0.05; done"
    (folder / "job.sh").write_text(script + "; echo 1")
    spec = write_spec(
        folder,
        "run = 'sh job.sh {x}'\nrepeats = 1\nknobs = { x = [1, 2, 3, 4, 5, 6] }\n"
        "metrics = { one = { regex = '1' } }\nobjective = { maximize = 'one' }\n"
        # A run waits for this test, which moves its script meanwhile. That looks like work left done.
        "verify = false",
    )
    sweep = start("sweep", "--json", "--exhaustive", spec, "--machine", "small", "--address", cluster.address)

    def ran():
        return [line.split() for line in lines_of(tmp_path / "ran")]

    wait_for(lambda: len(ran()) >= 3 and len({node for node, _ in ran()}) == 2)
    victim, lost = ran()[-1]
    (folder / "job.sh").rename(tmp_path / "job.sh")
    kill_node(cluster, victim)
    cluster.small.append(newcomer := join_small(cluster))
    wait_for(lambda: any(node == newcomer.name for node, _ in ran()))
    (tmp_path / "job.sh").rename(folder / "job.sh")
    (tmp_path / "go").touch()
    printed, errors = sweep.communicate(timeout=240)
    assert sweep.returncode == 0, errors
    assert [run["status"] for run in json.loads(printed)["runs"]] == ["ok"] * 6
    assert [x for _, x in ran()].count(lost) >= 2
    assert len({run.node for run in Store().runs("job") if run.phase == "confirm"}) == 1


def test_a_task_moves_on_when_its_node_dies(cluster, tmp_path):
    script = "echo $NODE >> ran; test $(wc -l < ran) = 2 || sleep 600"
    spec = write_spec(tmp_path, f"run = '{script}'\nshell = true\nknobs = {{ x = [1] }}")
    submit = start("submit", "--json", spec, "--machine", "small", "--address", cluster.address)
    kill_node(cluster, wait_for(lambda: lines_of(tmp_path / "ran"))[0])
    printed, errors = submit.communicate(timeout=240)
    assert submit.returncode == 0, errors
    assert "the node died" in json.loads(printed)["left"].values()
    assert len(set(lines_of(tmp_path / "ran"))) == 2
