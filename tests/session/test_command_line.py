"""Small sweeps on the local runner, as users type them."""

import json
import subprocess
import sys

import pytest
from clusters import lines_of, start
from commandline import AUTOTUNE, autotune, autotune_json

from autotune.measure.machine import allowed_cores

COST = ["--metric", r"cost=(\d+)", "--minimize", "cost"]


def test_a_small_job_needs_no_ray_and_every_option_has_a_python_name(tmp_path):
    program = """
import sys, autotune
open("numbers", "w").write("1 2 3")
result = autotune.sweep(
    "rm fresh && echo $(($(wc -w) * {n} + {x})) words; exit 3", {"n": 10}, knobs={"x": range(1, 4)},
    default={"x": 3}, constraints="x > 1", shell=True, prepare="touch fresh", stdin="numbers", ok_exit=[3],
    metrics={"cost": r"\\d+"}, minimize="cost", limits=["seconds < 9"], verify="words", name="count",
)
assert (result.config, result.best.metrics["cost"], result.verified) == ({"x": 2}, 32, True), result.runs
assert result["runner"] == "local" and not {"ray", "torch"} & sys.modules.keys()
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_table_sets_the_pairs_apart_and_names_only_what_changed(tmp_path):
    knobs = [word for n in range(9) for word in ("-k", f"k{n}=7")]
    line = [*knobs, "-k", "x=5,4,3", *COST, "--", "echo", *(f"{{k{n}}}" for n in range(9)), "{x}"]
    done = autotune("sweep", *line, cwd=tmp_path)
    heading, best, default, gap, other = done.stdout.strip().splitlines()[:5]
    assert heading.split()[:7] == ["changes", "from", "the", "default", "cost", "spread", "samples"]
    assert best.startswith("x=3 ") and best.endswith("best, re-timed") and default.startswith("the default ")
    assert not gap and other.startswith("x=4 ") and "k0=" not in done.stderr
    assert "the default prints '7 7 7 7 7 7 7 7 7 5'" in done.stdout


def test_no_option_is_dropped_silently(tmp_path):
    assert "given twice" in autotune("import", "job", "--minimize", "a", "--minimize", "b", status=2).stderr
    assert (
        "leave out --address" in autotune("sweep", "--runner", "local", "--address", "a:1", status=2).stderr
    )
    assert "for `sweep` only" in autotune("plan", "gemm", "--runner", "tune", status=2).stderr
    line = ["sweep", "--seed", "1", "--seed", "2", "-k", "x=1", "--", "true", "{x}"]
    done = subprocess.run([*AUTOTUNE, *line], cwd=tmp_path, input="data", capture_output=True, text=True)
    assert "--seed is given twice" in done.stderr and "--stdin FILE" in done.stderr and done.returncode == 2


def test_the_command_under_a_frontier_is_on_it(tmp_path):
    # The default is kept on `cost`, where the two tie, but the other is smaller.
    line = ["-k", "x=2,1", *COST, "--metric", r"size=s(\d)", "--name", "job", "--", "echo", "5", "s{x}"]
    autotune("sweep", *line, cwd=tmp_path)
    answer = autotune_json("best", "job", "--against", "size", cwd=tmp_path)
    assert [point["config"] for point in answer["pareto"]] == [answer["config"]] == [{"x": 1}]
    assert answer["command"] == "echo 5 s1"


@pytest.mark.skipif(len(allowed_cores()) < 2, reason="needs two cores")
@pytest.mark.parametrize("cpus", [1, "cores"])
def test_two_sweeps_never_time_on_one_core_at_once(tmp_path, cpus):
    script = (
        'cores=$(grep Cpus_allowed_list /proc/self/status | cut -f2); mkdir "on-$cores" || echo $1 >> clash\n'
    )
    (tmp_path / "job.sh").write_text(script + 'echo $1 >> ran; sleep 0.2; rmdir "on-$cores"')
    sweeps = []
    for name in "ab":
        spec = f"run = 'sh job.sh {name} {{x}}'\nrepeats = 1\nknobs.x = [1, 2]\nresources.cpus = '{cpus}'"
        (tmp_path / f"{name}.toml").write_text(spec + "\nobjective.limits = 'seconds < 0'")
        sweeps.append(start("sweep", "--json", tmp_path / f"{name}.toml"))
    results = [json.loads(sweep.communicate(timeout=120)[0]) for sweep in sweeps]
    assert [run["status"] for result in results for run in result["runs"]] == ["ok"] * 4
    assert set(lines_of(tmp_path / "ran")) == {"a", "b"} and not lines_of(tmp_path / "clash")


def test_a_busy_machine_is_announced(tmp_path):
    hogs = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in allowed_cores()]
    try:
        result = autotune_json("sweep", "-k", "x=0.2", "--", "sleep", "{x}", cwd=tmp_path)
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    assert any("machine was busy" in text for text in result["warnings"])
