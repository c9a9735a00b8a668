"""Several objectives, on results that follow a known formula."""

import itertools
import random
import shutil
from collections import Counter
from pathlib import Path

import pytest
from benches import FormulaRunner, run_on
from commandline import autotune as command
from commandline import autotune_json

import autotune
from autotune.api.upkeep import check, check_baseline
from autotune.core.errors import InputError
from autotune.formats.exporting import export_runs
from autotune.formats.reading import read_file
from autotune.jobs.jobs import open_job
from autotune.jobs.suggestions import suggest, tell
from autotune.runners.watcher import Watcher
from autotune.session.request import Request

# x: (seconds, bytes). 1, 2 and 4 are the frontier, and 2 beats the default.
TABLE = {0: (3.0, 700), 1: (1.0, 900), 2: (2.0, 600), 3: (5.0, 650), 4: (40.0, 500), 5: (50.0, 500)}


@pytest.fixture
def both(job):
    def make(name="job", count=6, limits=(), **keys):
        objective = {"minimize": ["seconds", "bytes"], "limits": list(limits)}
        return job(
            name, {"x": list(range(count))}, metrics={"bytes": {"regex": "."}}, objective=objective, **keys
        )

    return make


def bench(table=TABLE, factor=lambda x: 1):
    return FormulaRunner(lambda c: {"seconds": table[c["x"]][0] * factor(c["x"]), "bytes": table[c["x"]][1]})


def points(result):
    return [point["config"]["x"] for point in result["frontier"]]


@pytest.mark.parametrize(("size", "is_doubted"), [(0, True), (7, True), (300, False)])
def test_an_unverified_point_that_is_too_good_in_any_objective_is_doubted(both, size, is_doubted):
    result = run_on(bench(TABLE | {3: (5.0, size)}), both(), exhaustive=True)
    assert any("over 20 times better" in text for text in result.warnings) == is_doubted


def test_the_frontier_is_re_timed_compared_with_the_default_and_stored(both):
    runner = bench()
    result = run_on(runner, both(), exhaustive=True)
    assert (points(result), result.config, result.verdict) == ([1, 2, 4], {"x": 1}, "better")
    point = result["frontier"][1]
    assert point["confirmed"] and point["command"] and point["metrics"] == {"seconds": 2, "bytes": 600}
    assert point["against_baseline"]["seconds"]["speedup"]["estimate"] == pytest.approx(1.5)
    assert result["frontier"][0]["against_baseline"]["bytes"]["worse"]
    # Nothing varies, so a second look at the near misses and one round are enough. None is cut short.
    assert len(runner.orders) == 6 + 4 + 4 and all(run.ok for run in result.runs)
    assert points(autotune_json("best", "job")) == [1, 2, 4]
    picks = [autotune.best_config("job", limits=[f"bytes <= {most}"])["x"] for most in (900, 899, 500)]
    assert picks == [1, 2, 4]


@pytest.mark.parametrize(("odd", "factor"), [(3, 0.1), (5, 0.5), (0, 0.2), (2, 2), (4, 3)])
def test_a_lucky_or_unlucky_first_run_does_not_decide(both, odd, factor):
    starts = Counter()

    def luck(x):
        starts[x] += 1
        return factor if (x, starts[x]) == (odd, 1) else 1

    assert points(run_on(bench(factor=luck), both(), exhaustive=True)) == [1, 2, 4]


def test_noise_alone_makes_no_point(both):
    rng, table = random.Random(0), {x: (0.1, 900 - 10 * x) for x in range(6)}
    runner = bench(table, lambda x: rng.lognormvariate(0, 0.05))
    results = [run_on(runner, both(f"noise{n}"), exhaustive=True) for n in range(8)]
    assert sum(points(result) == [5] for result in results) >= 7
    assert any(result["frontier"][0]["ties"] for result in results)


@pytest.mark.parametrize("drift", [0.98, 1.02])
def test_on_a_drifting_machine_the_default_is_kept_among_equals(both, drift):
    clock = itertools.count()
    result = run_on(
        bench(dict.fromkeys(TABLE, (1, 1)), lambda x: drift ** next(clock)), both(), exhaustive=True
    )
    assert points(result) == [0] and result.verdict in ("no_difference", "undecided")


def test_a_long_frontier_of_slow_runs_costs_about_one_run_a_point(both):
    rng, table = random.Random(0), {x: (10 * 1.25**x, 900 - x) for x in range(24)}
    runner = bench(table, lambda x: rng.lognormvariate(0, 0.02))
    assert points(run_on(runner, both(count=24), exhaustive=True)) == list(range(24))
    assert sum(table[order.config["x"]][0] for order in runner.orders) < 2.2 * sum(
        s for s, _ in table.values()
    )


def test_a_point_that_is_wrong_when_re_timed_or_breaks_a_limit_gives_way(both):
    starts = Counter()

    def formula(config):
        starts[x := config["x"]] += 1
        return {"seconds": TABLE[x][0], "bytes": TABLE[x][1], "result": int(x == 2 and starts[x] > 1)}

    result = run_on(
        FormulaRunner(formula), both(limits=["seconds < 30"], verify={"regex": "."}), exhaustive=True
    )
    assert result.verified and points(result) == [1, 0, 3]


def test_an_interrupted_sweep_gives_the_frontier_so_far_and_resumes(both):
    class Stop(Watcher):
        def measured(self, run, reused):
            if run.phase == "confirm":
                raise KeyboardInterrupt

    first = run_on(bench(), both(), Stop(), exhaustive=True)
    assert points(first) == [1, 2, 4] and not first.confirmed and not first["frontier"][0]["confirmed"]
    again = run_on(runner := bench(), both(), exhaustive=True)
    assert again.confirmed and points(again) == [1, 2, 4] and again.id == first.id
    assert all(order.allowance < 1 for order in runner.orders)


@pytest.mark.parametrize("name", ["runs.csv", "runs.parquet"])
def test_an_export_keeps_every_objective(both, tmp_path, name):
    job = both()
    run_on(bench(), job, budget=2)
    export_runs(job.runs(), tmp_path / name, objectives={"job": job.objective})
    assert [each.objective for each in read_file(tmp_path / name).workloads] == [job.objective]


def test_a_metric_is_named_once(job):
    with pytest.raises(InputError, match="seconds is named as an objective twice"):
        job(objective={"minimize": "seconds", "maximize": ["seconds"]})


SPEC = """
run = "sh job.sh {x}"
repeats = 1
knobs.x = [2, 1, 3, 4]
metrics = { cost = { regex = 'cost=(\\d+)' }, rate = { regex = 'rate=(\\d+)' } }
objective = { minimize = "cost", maximize = "rate" }
"""
SCRIPT = 'echo cost=$1 rate=$(sed -n "$1p" rates)'


def test_the_command_line_shows_the_frontier_and_picks_from_it(write):
    spec = write(SPEC, job_sh=SCRIPT, rates="10\n20\n15\n60\n")
    lines = command("sweep", spec, "--exhaustive").stdout.strip().splitlines()
    assert [line.split() for line in lines[1:4]] == [
        ["1", "1", "1", "-50%", "10", "-50%", "1"],
        ["2", "2", "2", "20", "1", "default"],
        ["3", "4", "4", "2.0x", "60", "3.0x", "1"],
    ]
    assert lines[-1].split()[0] == "3" and lines[-1].endswith("job.sh 4")
    picked = autotune_json("best", spec, "--limit", "rate >= 12")
    assert (picked["config"], picked["confirmed"], points(picked)) == ({"x": 2}, True, [2, 4])
    assert "--minimize cost --limit 'rate >= N'" in command("plan", spec, status=2).stderr
    assert "needs one objective" in command("table", spec, status=2).stderr


def test_the_gates_watch_every_objective(write, tmp_path):
    spec, file = write(SPEC, job_sh=SCRIPT, rates="10\n20\n15\n60\n"), tmp_path / "baseline.json"
    autotune.sweep(spec, exhaustive=True)
    assert check(Request(spec), Watcher()).status == "ok"
    assert check_baseline(Request(spec), file, Watcher(), update=True).status == "ok"
    (tmp_path / "rates").write_text("10\n20\n15\n40\n")
    assert check(Request(spec), Watcher()).reason.startswith("x=4 is 2.00x the default in rate")
    (tmp_path / "rates").write_text("5\n20\n15\n60\n")
    assert check_baseline(Request(spec), file, Watcher(), update=False).status == "slower"


def test_a_script_tells_a_value_for_each_objective(write):
    spec = write(SPEC, job_sh=SCRIPT)
    [trial] = suggest(open_job(spec), 1, 60)
    with pytest.raises(InputError, match="one VALUE for each objective, in this order: cost rate"):
        tell(spec, trial["id"], [1], {})
    assert autotune_json("tell", spec, trial["id"], 1, -5)["metrics"] == {"cost": 1, "rate": -5}


@pytest.mark.skipif(not shutil.which("zstd"), reason="zstd is not installed")
def test_the_zstd_example(tmp_path):
    (file := tmp_path / "my file.txt").write_text("a line\n" * 100)
    example = Path(__file__).parents[2] / "configs" / "examples" / "zstd.toml"
    result = autotune.sweep(example, {"file": str(file)}, budget=1)
    assert result.verified and result.confirmed and 0 < result["frontier"][0]["metrics"]["bytes"] < 100
