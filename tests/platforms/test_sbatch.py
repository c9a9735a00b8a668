"""The Slurm script's own logic, with stand-ins for srun and autotune."""

import os
import subprocess
import sys

import pytest
from clusters import free_port

from autotune.bundled import ROOT

SCRIPT = ROOT / "configs" / "aws" / "parallelcluster" / "sweep.sbatch"
SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do shift; done
exec "$@"
"""
# Each agent leaves its token in a file while it lives.
AUTOTUNE = f"""#!{sys.executable} -S
import json, os, pathlib, signal, socket, sys
command, arguments, token = sys.argv[1], sys.argv[2:], os.environ["RAY_AUTH_TOKEN"]
signal.signal(signal.SIGTERM, lambda *_: sys.exit(130))
tokens = [path.read_text() for path in pathlib.Path().glob("*.agent")]
if command == "fleet":
    print(json.dumps(dict(machines=tokens)))
elif command == "sweep":
    print(tokens.count(token), len(token), os.environ["RAY_AUTH_MODE"], *arguments[2:], sep="|", flush=True)
    signal.pause()
else:
    server = "--head" in arguments and socket.create_server(("127.0.0.1", int(arguments[-1])))
    mark = pathlib.Path(f"{{os.getpid()}}.agent")
    try:
        mark.with_suffix(".new").write_text(token)
        mark.with_suffix(".new").rename(mark)
        signal.pause()
    finally:
        mark.unlink()
"""


@pytest.fixture
def submit(tmp_path):
    def start(autotune):
        for name, script in (("srun", SRUN), ("autotune", autotune)):
            (tmp_path / name).write_text(script)
            (tmp_path / name).chmod(0o755)
        port = free_port()
        job = {"SLURMD_NODENAME": "127.0.0.1", "SLURM_JOB_NUM_NODES": "2", "AUTOTUNE_RAY_PORT": str(port)}
        env = os.environ | job | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(["bash", SCRIPT, "my job.toml"], cwd=tmp_path, env=env, **pipes)

    return start


def test_the_sweep_starts_once_all_have_joined_and_ends_at_the_time_limit(submit, tmp_path):
    with submit(AUTOTUNE) as job:
        seen = job.stdout.readline()
        job.terminate()
    assert seen == "2|64|token|my job.toml\n"
    assert job.returncode == 130
    assert not list(tmp_path.glob("*.agent"))


def test_a_head_that_does_not_start_ends_the_job(submit):
    with submit("#!/bin/sh\nexit 2") as job:
        assert "the Ray cluster did not start" in job.stderr.read()
    assert job.returncode == 1


def test_a_job_without_its_nodes_gpus_is_refused(submit, tmp_path):
    (tmp_path / "scontrol").write_text("#!/bin/sh\necho NodeName=a; echo '   Gres=gpu:h100:8'")
    (tmp_path / "scontrol").chmod(0o755)
    with submit(AUTOTUNE) as job:
        assert "add --gpus-per-node" in job.stderr.read()
    assert job.returncode == 1
