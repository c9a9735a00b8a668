"""A printed command does what was measured: alone, twice, and beside another."""

import subprocess

import pytest
from trials import MACHINE, workload_in

from autotune.workloads.launch import launch_line

VALUES = ["a", "it's $(touch ran) \\n", "{mode} & {other}"]
SPECS = {
    "files": {"run": "sh slow_cat.sh {trial_dir}/conf", "files": {"conf": "conf.in"}},
    "a new file": {"run": "set -C; printf %s {mode} > {trial_dir}/f; sh slow_cat.sh {trial_dir}/f"},
    "a build": {"build": "printf %s {mode} > {build_dir}/f", "run": "sh slow_cat.sh {build_dir}/f"},
    "a build in place": {"build": "printf %s {mode} > built", "run": "sh slow_cat.sh built"},
    "prepare": {"prepare": "rm -f f", "run": "set -C; printf %s {mode} > f; sh slow_cat.sh f"},
    "a site": {"setup": "mkdir up", "teardown": "rmdir up", "run": "test -d up && printf %s {mode}"},
    "work_dir": {"setup": "mkdir {work_dir}/seed", "run": "test -d {work_dir}/seed && printf %s {mode}"},
    "lines": {"run": "# don't\n\ttrue &\nwait\nprintf %s {mode}\n"},
    "a variable": {"env": {"A": "{mode}", "a.b": "1"}, "run": 'printf %s "$A"'},
}


@pytest.mark.parametrize("keys", SPECS.values(), ids=SPECS)
def test_a_printed_command_runs_twice_and_beside_others(tmp_path, keys):
    folder = tmp_path / "the job's"
    folder.mkdir()
    (folder / "slow_cat.sh").write_text('sleep 0.03; cat "$1"')
    (folder / "conf.in").write_text("{mode}{other}")
    workload = workload_in(folder, knobs={"mode": VALUES, "other": [""]}, shell=True, **keys)

    def line(value, **how):
        return launch_line(workload, {"mode": value, "other": ""}, {}, MACHINE, **how)

    for _ in range(2):
        assert subprocess.check_output(line(VALUES[1]), shell=True, text=True) == VALUES[1]
    lines = [line(value, from_anywhere=True, beside_others=True) for value in VALUES]
    assert not {"\n", "\t"} & set("".join(lines))
    started = [
        subprocess.Popen(each, shell=True, cwd="/", stdout=subprocess.PIPE, text=True) for each in lines
    ]
    assert [process.communicate()[0] for process in started] == VALUES
    assert not (folder / "ran").exists()


def test_a_servers_command_shows_the_knobs_of_its_load(tmp_path):
    keys = {"run": "echo {mode} {port}", "server": {"ready": "tcp"}, "load": {"command": "load {batch}"}}
    workload = workload_in(tmp_path, knobs={"mode": ["a"], "batch": ["64\ntouch ran"]}, **keys)
    line = launch_line(workload, {"mode": "a", "batch": "64\ntouch ran"}, {}, MACHINE)
    assert "batch=64" in line
    assert subprocess.check_output(line, shell=True, text=True) == "a 8000\n"
    assert not (tmp_path / "ran").exists()
