"""What is timed is the user's job, and a check that compared nothing is no pass."""

import subprocess
from dataclasses import replace

import pytest
from trials import MACHINE, run_trial, workload_in

from autotune import InputError
from autotune.measure.machine import allowed_cores
from autotune.workloads.launch import launch_line
from autotune.workloads.sources import Parcel, fingerprint


def test_prepare_runs_untimed_before_every_run(shell, tmp_path):
    outcome = shell("echo run >> log", prepare="sleep 0.5; echo {mode} >> log", repeats=2)
    assert (tmp_path / "log").read_text().split() == ["plain", "run"] * 2
    assert outcome.metrics["seconds"] < 0.5


def test_stdin_feeds_every_repeat_and_the_printed_command(keeper, tmp_path):
    (tmp_path / "in put").write_text("abc")
    job = workload_in(tmp_path, run="wc -c", stdin="in put", repeats=3, metrics={"n": {"regex": r"\d+"}})
    assert run_trial(keeper, job).metrics["n"] == 3
    assert (
        subprocess.check_output(launch_line(job, {"mode": "plain"}, {}, MACHINE), shell=True).strip() == b"3"
    )


def test_stdin_is_a_source(keeper, tmp_path):
    (data := tmp_path / "data").write_text("abc")
    job = workload_in(tmp_path, run="grep abc", stdin=str(data))
    before, parcel = fingerprint(job), Parcel.of(job)
    data.write_text("xyz")
    assert fingerprint(job) != before
    data.unlink()
    assert run_trial(keeper, parcel.unpack(keeper.work)).status == "ok"
    with pytest.raises(InputError, match="stdin: there is no file"):
        fingerprint(job)


@pytest.mark.parametrize("prepare", ["echo abc > data", "cp -f job.txt data"])
def test_stdin_that_prepare_writes_is_no_source(keeper, tmp_path, prepare):
    (tmp_path / "job.txt").write_text("abc")
    job = workload_in(tmp_path, run="grep abc", stdin="data", prepare=prepare)
    before = fingerprint(job)
    assert run_trial(keeper, job).status == "ok" and fingerprint(job) == before


@pytest.mark.parametrize(("codes", "status"), [("0,1", "ok"), (1, "ok"), ([1, 2], "ok"), ("0", "crashed")])
def test_ok_exit(shell, codes, status):
    assert shell("exit 1", ok_exit=codes).status == status


@pytest.mark.parametrize(
    ("build", "status"),
    [("(exit 2) | cat", "build_failed"), ("(exit 2) | cat; true", "build_failed"), ("yes | head -1", "ok")],
)
def test_a_pipe_does_not_hide_a_failed_build(shell, build, status):
    assert shell("true", build=build, repeats=1).status == status


def test_a_small_allowance_wastes_no_run(shell, tmp_path):
    outcome = shell("sleep 0.05; echo >> log", {"allowance": 0.04})
    assert len(outcome.samples) == len((tmp_path / "log").read_text()) == 1


@pytest.mark.parametrize("verify", [{"file": "out"}, {"command": "cat out"}, {"regex": "sum=(.*)"}])
@pytest.mark.parametrize("nothing", ["", "nan"])
def test_a_check_of_nothing_is_no_pass(shell, verify, nothing):
    def printing(text, expected=None):
        return shell(f"echo {text} > out; echo sum={text}", {"expected": expected}, verify=verify, repeats=1)

    empty, full = printing(nothing), printing("42")
    assert (empty.status, empty.result) == ("ok", None) and "verified" in empty.doubts[0].text
    assert full.result and not full.doubts
    assert printing(nothing, full.result).status == "wrong_result"


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"run": "no-such-program"}, "no-such-program"),
        ({"run": "no-such-program -1", "shell": True}, "no-such-program"),
        ({"run": "./orphan"}, "orphan"),
        ({"run": "./unmarked"}, "Permission denied"),
        ({"run": "cat input.txt"}, "input.txt"),
        ({"run": "sh lost.sh"}, "lost.sh"),
        ({"run": "{python} -S lost.py"}, "lost.py"),
        ({"run": "{python} -S -c 'import lost'"}, "lost"),
        ({"run": "sh library.sh"}, "libz.so.1"),
        ({"run": "cat", "stdin": "gone"}, "gone"),
        ({"run": "cp orphan /dev/full"}, "No space"),
        ({"run": "true", "prepare": "exit 3"}, "prepare"),
        ({"run": "true", "build": "no-such-compiler"}, "no-such-compiler"),
        ({"run": "true", "verify": {"command": "no-such-checker"}}, "no-such-checker"),
        ({"function": "lost:job"}, "lost"),
    ],
)
def test_a_fault_of_the_set_up_is_named_as_that(keeper, tmp_path, keys, named):
    (tmp_path / "orphan").write_text("#!/no/such/interpreter\n")
    (tmp_path / "orphan").chmod(0o755)
    (tmp_path / "unmarked").write_text("#!/bin/sh\n")
    (tmp_path / "library.sh").write_text(
        "echo 'a: error while loading shared libraries: libz.so.1: cannot open shared object file'; exit 127"
    )
    outcome = run_trial(keeper, workload_in(tmp_path, knobs={"level": [1]}, **keys))
    assert outcome.setup_fault and outcome.reason.startswith("set-up fault") and named in outcome.reason


@pytest.mark.parametrize(
    "script", ["exit 1", "no-such-{mode}", "cat {trial_dir}/part", "cat missing; echo tile too large; exit 1"]
)
def test_a_configurations_own_failure_is_not(shell, script):
    outcome = shell(script)
    assert outcome.status == "crashed" and not outcome.setup_fault


def test_the_keeper_survives_a_lost_folder_and_an_unusable_scratch_disk(keeper, tmp_path):
    job = workload_in(tmp_path, run="true")
    (tmp_path / "file").touch()
    assert run_trial(keeper, replace(job, folder=tmp_path / "gone")).setup_fault
    assert run_trial(keeper, job, scratch=str(tmp_path / "file" / "trial")).setup_fault
    assert run_trial(keeper, job).status == "ok"


def test_load_from_outside_the_trial_shows_and_its_own_does_not(shell):
    core = allowed_cores()[0]
    pinned, spin = {"cores": (core,), "allowance": 0}, "while :; do :; done"
    shell("sleep 0.2", pinned)
    with subprocess.Popen(["taskset", "-c", str(core), "sh", "-c", spin]) as hog:
        try:
            idle = shell("sleep 0.3", pinned)
            busy = shell("for n in 1 2 3 4 5 6 7 8; do timeout 0.4 sh -c '" + spin + "' & done; wait", pinned)
        finally:
            hog.kill()
    assert idle.telemetry["other_load"] > 0.6
    assert busy.telemetry["other_load"] < idle.telemetry["other_load"]
