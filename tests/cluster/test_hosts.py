"""One cluster of two hosts, from its first start to the loss of its head. The tests run in order."""

import json
import os
import re
import shutil
import sys
from contextlib import ExitStack

import pytest
from clusters import FREQUENT_CHECKS, Cluster, lines_of, start, wait_for
from hosts import two_hosts

from autotune.store.store import Store

# The head gives a silent node up after about 7 s. Less would lose nodes that are only busy.
IMPATIENT = FREQUENT_CHECKS | {
    "RAY_health_check_timeout_ms": "2000",
    "RAY_health_check_failure_threshold": "3",
}
# A command that gives a silent head up after 1 s, and not 10.
HASTY = """
from autotune.cli.main import main
from autotune.cluster import head
head._PATIENCE_SECONDS = 1
main()
"""
RANKS = """
import autotune

@autotune.register(knobs={"x": [1]}, ranks=1, preload="torch", repeats=3)
def job(config, inputs):
    import torch.distributed
    return torch.distributed.barrier
"""


def traced(host):
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect", "-A", "-o", host.folder / "trace"]
    return [*host.prefix, *(trace if shutil.which("strace") else ())]


@pytest.fixture(scope="module")
def cluster():
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN", os.urandom(16).hex())
        first, second = two_hosts(stack)
        options = {"host": first.name, "prefix": traced(first), "env": os.environ | IMPATIENT}
        made = stack.enter_context(Cluster("--cpus", 0, **options))
        made.first, made.second = first, second
        yield made


def sweep(cluster, host, *arguments, **options):
    return start("sweep", "--json", "--address", cluster.address, *arguments, prefix=traced(host), **options)


def result_of(process):
    printed, errors = process.communicate(timeout=240)
    assert process.returncode == 0, errors
    return json.loads(printed)


def test_an_agent_beyond_loopback_does_not_start_without_a_token(cluster):
    unguarded = os.environ | {"RAY_AUTH_MODE": "disabled"}
    options = ("--head", "--host", cluster.second.address)
    agent = start("agent", *options, prefix=cluster.second.prefix, env=unguarded)
    assert "set RAY_AUTH_MODE=token" in agent.communicate(timeout=120)[1]
    assert agent.returncode == 2


def test_a_cluster_with_no_worker_is_asked_to_grow_and_then_its_ranks_connect(cluster, tmp_path):
    (tmp_path / "job.py").write_text(RANKS)
    waiting = sweep(cluster, cluster.first, tmp_path / "job.py", "--input", "nodes=2")
    assert "asking the cluster to grow" in waiting.stderr.readline()
    cluster.join("--cpus", 1, prefix=traced(cluster.first))
    cluster.worker = cluster.join("--cpus", 1, prefix=traced(cluster.second))
    [run] = result_of(waiting)["runs"]
    assert run["status"] == "ok" and run["telemetry"]["communication_share"] > 0


def test_an_agent_that_was_cut_off_joins_again(cluster):
    cluster.second.run("ip link set wire down")
    wait_for(
        lambda: (
            "UNEXPECTED_TERMINATION"
            in next(cluster.first.folder.glob("ray/session_latest/logs/gcs_server.out")).read_text()
        )
    )
    cluster.second.run("ip link set wire up")
    assert any("again" in line and "joined" in line for line in cluster.worker.stderr)


def test_a_restarted_agents_host_runs_commands_and_a_lost_head_leaves_the_best_so_far(cluster, tmp_path):
    cluster.kill(cluster.worker)
    cluster.join("--cpus", 1, prefix=traced(cluster.second))
    script = f"if [ {{x}} = 1 ]; then echo 5; else echo > {tmp_path}/held; sleep 600; fi"
    line = ["--name", "job", "-k", "x=1,2", "--metric", r"score=\d", "--maximize", "score", "--shell"]
    running = sweep(cluster, cluster.second, *line, "--", script, program=[sys.executable, "-c", HASTY])
    wait_for(lambda: running.poll() is not None or (lines_of(tmp_path / "held") and Store().runs("job")))
    cluster.kill(cluster.agents[0])
    errors = running.communicate(timeout=120)[1]
    assert running.returncode == 1, errors
    message = " ".join(errors.partition("error: ")[2].split())
    assert "no longer answers. The best so far, unconfirmed, is x=1" in message
    assert message.endswith("the same command resumes")


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_nothing_dialled_an_outside_address(cluster):
    traces = "".join((host.folder / "trace").read_text() for host in (cluster.first, cluster.second))
    dialled = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', traces))
    assert dialled - {"127.0.0.1", "127.0.1.1", "::1"} == {cluster.first.address, cluster.second.address}
