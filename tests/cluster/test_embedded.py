"""`python -m autotune sweep` on the Ray that it starts itself."""

import json
import re
import shutil
import signal
import subprocess

import psutil
import pytest
from clusters import is_alive, lines_of, start, wait_for
from commandline import autotune_json

from autotune.measure.machine import allowed_cores

# Holds at its third configuration, with a child and a daemon, for as long as the file `hold` is there.
SCRIPT = """
echo $1 >> ran
if [ $(sort -u ran | wc -l) = 3 ] && [ -e hold ]; then
    (setsid sleep 600 & echo $! >> pids)
    sleep 600 & echo $! >> pids
    echo $$ >> pids
    wait
fi
"""
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def can_trace():
    tools = all(map(shutil.which, ("unshare", "ip", "strace", "taskset")))
    return tools and subprocess.run([*ISOLATED, "strace", "true"], capture_output=True).returncode == 0


@pytest.mark.skipif(not can_trace(), reason="needs strace, iproute2 and network namespaces")
def test_the_demo_finishes_on_one_core_with_no_terminal_and_stays_on_loopback(tmp_path):
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-o", tmp_path / "trace"]
    # Too long for the paths of Ray's sockets, as batch systems' scratch folders are.
    (scratch := tmp_path / ("scratch" * 10)).mkdir()
    places = ["env", f"TMPDIR={scratch}", f"HOME={tmp_path}"]
    one_core = ["taskset", "-c", str(allowed_cores()[0])]
    sweep = start("sweep", "--json", prefix=[*places, *ISOLATED, *trace, *one_core])
    printed, errors = sweep.communicate(timeout=240)
    assert sweep.returncode == 0, errors
    assert "token" not in errors and not (tmp_path / ".ray").exists()
    result = json.loads(printed)
    # Which verdict it is depends on the noise, but it must be that of a sweep that ran to its end.
    assert result["verdict"] != "no_valid_config" and not result["interrupted"]
    assert {run["config"]["threads"] for run in result["runs"]} == {1}
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text()))
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "sigkill"])
def test_a_stopped_sweep_leaves_no_process_and_resumes(tmp_path, number):
    (tmp_path / "job.sh").write_text(SCRIPT)
    (tmp_path / "hold").touch()
    spec = tmp_path / "job.toml"
    # A limit on seconds with another objective keeps the held run from being cut short.
    spec.write_text(
        "run = 'sh job.sh {x}; echo 1'\nshell = true\nrepeats = 1\nknobs = { x = [1, 2, 3, 4] }\n"
        "metrics = { one = { regex = '1' } }\nobjective = { maximize = 'one' }"
    )
    sweep = start("sweep", "--json", "--exhaustive", spec)
    wait_for(lambda: len(lines_of(tmp_path / "pids")) == 3)
    started = [child.pid for child in psutil.Process(sweep.pid).children(recursive=True)]
    sweep.send_signal(number)
    printed, errors = sweep.communicate(timeout=60)
    wait_for(lambda: not any(map(is_alive, [*started, *map(int, lines_of(tmp_path / "pids"))])), 60)
    if number == signal.SIGINT:
        result = json.loads(printed)
        assert sweep.returncode == 130 and "Traceback" not in errors
        assert result["best"] and result["interrupted"] and len(result["runs"]) == 2
        return
    (tmp_path / "hold").unlink()
    finished = [int(x) for x in lines_of(tmp_path / "ran")[:2]]
    result = autotune_json("sweep", "--exhaustive", spec)
    assert [run["config"]["x"] for run in result["runs"] if run["reused"]] == finished
    assert sorted(run["config"]["x"] for run in autotune_json("runs", spec)) == [1, 2, 3, 4]
    assert autotune_json("best", "job")["config"] == result["best"]["config"]
