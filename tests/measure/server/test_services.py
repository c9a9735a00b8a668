"""Set-up and tear-down, configuration files, and real databases."""

import json
import shutil
import signal
import subprocess

import pytest
from benches import statuses, sweep_here
from clusters import is_alive, lines_of, start, wait_for
from server_trials import trial_of

import autotune
from autotune.measure.command import empty_scratch
from autotune.workloads.catalog import find_installed

SITE = """
setup = "echo setup >> log; sleep 600 & echo $! | tee daemon > {work_dir}/daemon; echo {work_dir} > where"
teardown = "kill -0 $(cat {work_dir}/daemon) && echo teardown >> log"
shell = true
repeats = 1
"""


def spec(folder, text):
    (folder / "job.toml").write_text(text)
    return folder / "job.toml"


def assert_torn_down(folder):
    wait_for(lambda: lines_of(folder / "log") == ["setup", "teardown"], 30)
    wait_for(lambda: not is_alive(int((folder / "daemon").read_text())), 30)
    wait_for(lambda: not (folder / (folder / "where").read_text().strip()).exists(), 30)


def test_a_daemon_of_setup_lives_through_failures_and_timeouts_until_teardown(tmp_path):
    run = "run = 'kill -0 $(cat {work_dir}/daemon) && sleep {x}'\ntimeout = 0.5\nknobs.x = [0, 'bad', 9]"
    result = sweep_here(spec(tmp_path, SITE + run), confirm=False)
    assert statuses(result, "x") == {0: "ok", "bad": "crashed", 9: "timeout"}
    assert lines_of(tmp_path / "log") == ["setup", "teardown"]
    assert_torn_down(tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_teardown_runs_when_the_sweep_is_stopped(tmp_path, number):
    sweep = start("sweep", spec(tmp_path, SITE + "run = 'touch running; sleep {x}'\nknobs.x = [600]"))
    wait_for((tmp_path / "running").exists)
    sweep.send_signal(number)
    sweep.communicate(timeout=60)
    assert_torn_down(tmp_path)


def test_a_failed_setup_runs_once_and_is_blamed_on_no_configuration(tmp_path, caplog):
    keys = "setup = 'echo setup >> log; echo no room; false'\nteardown = 'echo teardown >> log; false'\n"
    result = sweep_here(spec(tmp_path, keys + "run = 'true {x}'\nknobs.x = [1, 2]\ntimeout = '365d'"))
    assert (
        result.verdict == "no_valid_config" and "`setup` failed: exit status 1: no room" in result.warnings[0]
    )
    assert lines_of(tmp_path / "log") == ["setup", "teardown"] and "`teardown` failed" in caplog.text


def test_a_file_is_filled_in_for_each_trial_and_by_the_printed_command(tmp_path):
    (tmp_path / "conf.in").write_text('{"cost": {x}, "path": "{path}", "empty": {}, "other": "{host}"}\n')
    keys = "run = 'cat {trial_dir}/etc/conf'\nfiles = { 'etc/conf' = 'conf.in' }\ninputs.path = 'a|b&c/d'\n"
    keys += "knobs.x = [2, 1]\nmetrics.cost.regex = 'cost\": (\\d)'\nobjective.minimize = 'cost'"
    result = sweep_here(spec(tmp_path, keys), confirm=False)
    printed = subprocess.run(result.command, shell=True, capture_output=True, check=True).stdout
    assert json.loads(printed) == {"cost": 1, "path": "a|b&c/d", "empty": {}, "other": "{host}"}
    with pytest.raises(autotune.InputError, match="line break"):
        sweep_here(tmp_path / "job.toml", {"path": "a\nfsync = off"})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('files.conf = "conf.in"\nknobs.x = ["on\\rfsync = off"]', "line break"),
        ("files.conf = 'absent'\nknobs.x = [1]", "cannot read"),
        ("files = { '../conf' = 'conf.in' }\nknobs.x = [1]", "inside"),
        ("setup = 'echo {x}'\nknobs.x = [1]", "once for all trials"),
        ("server = { ready = 'tcp', health = '/' }\nknobs.x = [1]", "not both"),
    ],
)
def test_a_mistake_is_named(tmp_path, keys, message):
    (tmp_path / "conf.in").write_text("x = {x}")
    with pytest.raises(autotune.InputError, match=message):
        sweep_here(spec(tmp_path, f"run = 'true'\n{keys}"))


def test_postgresql_is_tuned_and_verified_within_a_limit_on_its_slowest_transactions():
    if not shutil.which("pgbench"):
        pytest.skip("needs pgbench")
    inputs = {"scale": 1, "duration": 1, "clients": 2}
    result = sweep_here("postgresql", inputs, budget=1, confirm=False, limits=("p99_ms <= 5000",))
    assert result.verified and result.config["synchronous_commit"] == "on"
    loads = result["curves"]["best"]["loads"]
    assert {load["level"] for load in loads} == {1, 2}
    assert all(load["metrics"]["p99_ms"] > load["metrics"]["latency_ms"] / 2 > 0 for load in loads)


def test_redis_is_tuned_and_verified_at_the_most_clients_within_a_limit():
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    inputs = {"requests": 1000, "clients": 4}
    result = sweep_here("redis", inputs, budget=2, confirm=False, limits=("p99_ms <= 200",))
    assert [run.ok for run in result.runs] == [True, True] and result.verified
    assert result.best.metrics["p99_ms"] <= 200
    assert result.command.endswith(f"# under a load with in_flight={result.config['in_flight']}")
    assert len({load["level"] for load in result["curves"]["best"]["loads"]}) > 1


def test_redis_still_has_a_setting_for_every_knob(tmp_path):
    """It accepts a setting that it has dropped in its file, but no longer lists it."""
    if not shutil.which("redis-server"):
        pytest.skip("needs redis-server")
    trial = trial_of(find_installed("redis"), tmp_path, {"io_threads": 2, "hz": 100, "activerehashing": "no"})
    empty_scratch(trial)
    ask = ["redis-cli", "-p", str(trial.program.port), "config", "get"]
    with subprocess.Popen(trial.program.argv, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: subprocess.run([*ask, "hz"], capture_output=True).stdout)
            knobs = find_installed("redis").spec.knobs.keys() - {"in_flight"}
            found = {
                k: subprocess.check_output([*ask, k.replace("_", "-")], text=True).split() for k in knobs
            }
        finally:
            server.kill()
    assert {knob: words[1:] for knob, words in found.items()} == {
        "io_threads": ["2"],
        "hz": ["100"],
        "activerehashing": ["no"],
    }
