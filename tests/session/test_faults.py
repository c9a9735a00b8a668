"""Sweeps of real processes that misbehave."""

import os
import shutil
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from benches import statuses, sweep_here
from clusters import is_alive, lines_of

import autotune
from autotune.api import upkeep
from autotune.cluster.runtime import ray_session
from autotune.measure.machine import allowed_cores
from autotune.runners import time_limit
from autotune.runners.watcher import Watcher
from autotune.session.request import Request

needs_two_cores = pytest.mark.skipif(len(allowed_cores()) < 2, reason="needs two cores")


@pytest.fixture(scope="module", params=["local", "ray"])
def runner(request):
    with nullcontext() if request.param == "local" else ray_session():
        yield request.param


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_each_kind_of_failure_is_recorded_as_such_and_the_sweep_goes_on(write, runner):
    source = """
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    #ifdef typo
    #error no such mode
    #endif
    int main(void) {
    #if defined segfault
        *(volatile int *)0 = 1;
    #elif defined hang
        pause();
    #elif defined hog
        for (int i = 0; i < 20; i++) memset(malloc(1 << 24), 1, 1 << 24);
        pause();
    #elif defined wrong
        return !puts("sum 41");
    #endif
        return !puts("sum 42");
    }"""
    spec = """
    build = "cc -D{mode} main.c -o {build_dir}/main"
    run = "{build_dir}/main"
    resources = { memory_limit_gb = 0.15 }
    verify = { regex = 'sum (\\d+)' }
    [knobs]
    mode = ["fine", "typo", "segfault", "hang", "hog", "wrong"]
    """
    result = sweep_here(write(spec, main_c=source), runner=runner, exhaustive=True)
    assert statuses(result, "mode") == {
        "fine": "ok",
        "typo": "build_failed",
        "segfault": "crashed",
        "hang": "pruned",
        "hog": "out_of_memory",
        "wrong": "wrong_result",
    }
    reasons = {run.config["mode"]: run.reason for run in result.runs}
    assert (
        "no such mode" in reasons["typo"]
        and "cut short" in reasons["hang"]
        and "expected 42" in reasons["wrong"]
    )
    assert (result.verdict, result.config) == ("no_difference", {"mode": "fine"})


def test_a_timeout_leaves_no_process_behind_not_even_a_daemon(write, tmp_path, runner):
    script = "sleep 600 & echo $! >> pids\n(setsid sleep 600 & echo $! >> pids)\necho $$ >> pids\nsleep $1\n"
    spec = 'run = "sh fork.sh {wait}"\ntimeout = "1.5s"\nrepeats = 2\nknobs = { wait = [0, 600] }'
    assert statuses(sweep_here(write(spec, fork_sh=script), runner=runner, confirm=False), "wait") == {
        0: "ok",
        600: "timeout",
    }
    pids = lines_of(tmp_path / "pids")
    assert len(pids) >= 6 and not any(is_alive(int(pid)) for pid in pids)


@needs_two_cores
def test_an_inherited_thread_count_does_not_hide_the_knob(write, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("MKL_NUM_THREADS", "1")
    code = """
import os, numpy, threadpoolctl, torch
def job(config, inputs):
    with open("seen", "a") as seen:
        cores, variable = len(os.sched_getaffinity(0)), os.environ["OMP_NUM_THREADS"]
        [blas] = {p["num_threads"] for p in threadpoolctl.threadpool_info() if p["user_api"] == "blas"}
        print(config["threads"], torch.get_num_threads(), blas, cores, variable, file=seen)
    return lambda: None
"""
    spec = """
    function = "job.py:job"
    preload = "torch"
    knobs = { threads = [1, 2] }
    resources = { cpus = "threads" }
    """
    sweep_here(write(spec, job_py=code), confirm=False)
    assert lines_of(tmp_path / "seen") == ["1 1 1 1 1", "2 2 2 2 2"]


@pytest.mark.parametrize(
    "check", ["verify = { file = 'out' }", "metrics = { n = { file = 'out', regex = '\\d+' } }"]
)
def test_a_run_that_writes_nothing_cannot_pass_on_earlier_output(write, check):
    spec = """
    run = 'test {mode} = lazy || echo 42 > out'
    shell = true
    knobs = { mode = ['work', 'lazy'] }
    """
    assert statuses(sweep_here(write(spec + check)), "mode") == {"work": "ok", "lazy": "wrong_result"}


def test_the_time_limit_holds_while_a_compiler_is_stuck(write, tmp_path, runner, monkeypatch):
    # The time is up as soon as it is stuck, however long it took to get there.
    jumping = SimpleNamespace(monotonic=lambda: time.monotonic() + 600 * len(lines_of(tmp_path / "pid600")))
    monkeypatch.setattr(time_limit, "time", jumping)
    spec = 'build = "sh cc.sh {stall} {build_dir}"\nrun = "true"\nknobs = { stall = [0, 600] }'
    result = sweep_here(write(spec, cc_sh="echo $$ > pid$1; exec sleep $1"), runner=runner, seconds=500)
    assert (result.config, result["stop_reason"]) == ({"stall": 0}, "the time is used up")
    assert statuses(result, "stall") == {0: "ok"}
    assert not is_alive(int((tmp_path / "pid600").read_text()))


def test_a_build_is_reused_until_a_source_or_flag_changes(write, tmp_path):
    spec = """
    build = "sh cc.sh -O2 {tile} {build_dir}"
    run = "cat {build_dir}/tile"
    sources = ["kernel.h"]
    env = { CHUNK = "{chunk}" }
    knobs = { tile = [8, 16], chunk = [1, 2, 3] }
    """

    def reused(spec, header):
        path = write(spec, cc_sh="echo $2 | tee -a builds > $3/tile", kernel_h=header)
        return [
            run["reused"] for run in sweep_here(path, exhaustive=True, confirm=False, resume=True)["runs"]
        ]

    assert reused(spec, "one") == [False] * 6
    assert sorted(lines_of(tmp_path / "builds")) == ["16", "8"]
    assert reused(spec, "one") == [True] * 6
    assert reused(spec, "two") == [False] * 6
    assert reused(spec.replace("-O2", "-O3"), "two") == [False] * 6
    (tmp_path / "kernel.h").write_text("three")
    with pytest.raises(autotune.AutotuneError, match="stale"):
        autotune.best_config("job")


def test_a_failing_default_stops_a_verified_sweep_and_is_tried_again_later(write, tmp_path):
    path = write("run = 'cat data'\nverify = { regex = '.+' }\nknobs = { x = [1, 2] }")
    result = sweep_here(path)
    assert (result.verdict, len(result.runs)) == ("no_valid_config", 1)
    assert "No such file" in result.baseline.output
    (tmp_path / "data").write_text("here now")
    assert statuses(sweep_here(path, confirm=False), "x") == {1: "ok", 2: "ok"}


def test_a_function_is_set_up_untimed_and_its_result_verified(runner):
    @autotune.register(
        knobs={"mode": ["slow", "fast", "wrong", "raises", "exits", "hogs", "lacks"]}, inputs={"rows": 5}
    )
    def etl(config, inputs):
        mode = config["mode"]
        time.sleep(0.2 if mode == "fast" else 0)

        def call():
            time.sleep(0.03 if mode == "slow" else 0)
            if mode == "exits":
                os._exit(3)
            if error := {"raises": KeyError, "hogs": MemoryError, "lacks": NotImplementedError}.get(mode):
                raise error
            return list(range(inputs["rows"] - (mode == "wrong")))

        return call

    result = sweep_here(etl, runner=runner, exhaustive=True, confirm=False)
    assert statuses(result, "mode") == {
        "slow": "ok",
        "fast": "ok",
        "wrong": "wrong_result",
        "raises": "crashed",
        "exits": "crashed",
        "hogs": "out_of_memory",
        "lacks": "unsupported",
    }
    assert {"cpu_use", "peak_memory_gb", "noise"} <= result.best.telemetry.keys()
    assert autotune.best_config("etl") == autotune.best_config(etl) == {"mode": "fast"}


def test_check_tells_current_from_slower_wrong_and_stale(write, tmp_path):
    script = ". ./state\nif [ $1 = new ]; then echo $new $sum; else echo 0.1 42; fi"
    spec = "run = 'sh job.sh {way}'\nrepeats = 1\nknobs.way = ['old', 'new']\n"
    path = write(spec + "metrics.seconds.regex = '(.+) '\nverify.regex = ' (.+)'", job_sh=script)

    def check(state):
        (tmp_path / "state").write_text(state)
        return upkeep.check(Request(path, runner="local"), Watcher()).status

    assert check("new=0.01 sum=42") == "missing"
    assert sweep_here(path).verdict == "better"
    assert check("new=0.005 sum=42") == "ok"
    assert check("new=0.2 sum=42") == "slower"
    assert check("new=0.005 sum=41") == "wrong"
    assert "hardware changed" in upkeep.check(Request(path, machine="another"), Watcher()).reason
    (tmp_path / "job.sh").write_text("echo 42")
    assert upkeep.check(Request(path), Watcher()).reason == "changed since the sweep: job.sh"
