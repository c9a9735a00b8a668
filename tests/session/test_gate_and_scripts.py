import json
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from benches import FormulaRunner, simulated_job, sweep_here
from commandline import autotune, autotune_json

from autotune import AutotuneError, InputError, best_config
from autotune.api.upkeep import check_baseline
from autotune.bundled.benchmarks import gate
from autotune.bundled.benchmarks.noise import NOISES
from autotune.jobs.jobs import open_job
from autotune.jobs.suggestions import suggest, tell
from autotune.reports.report import write_report
from autotune.runners.watcher import Watcher
from autotune.session.gate import Gate
from autotune.session.measuring import Measuring
from autotune.session.request import Request
from autotune.store.memory import MemoryLog
from autotune.store.store import Store

SPEC = """
name = "job"
run = "sh job.sh {tile}"
repeats = 1
knobs = { tile = [1, 2, 3, 4] }
metrics.t.regex = 't=(\\S+)'
verify.regex = 'sum=(\\d+)'
objective.minimize = "t"
"""
SCRIPT = """
import autotune
open(__file__ + ".loads", "a").write("x")

@autotune.register(knobs={"tile": [8, 64]}, inputs={"n": 64}, constraints=["tile <= n"])
def work(config, inputs):
    return lambda: 1
"""


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "job.sh").write_text("echo t=100 sum=7")
    (path := tmp_path / "job.toml").write_text(SPEC)
    return path


def test_the_gate_fails_only_for_a_slowdown_or_a_wrong_result(spec, tmp_path, monkeypatch):
    file = tmp_path / "baseline.json"

    def status(code, update=False):
        (tmp_path / "job.sh").write_text(code)
        return check_baseline(Request(spec), file, Watcher(), update=update).status

    with pytest.raises(InputError, match="write it with --update"):
        status("echo t=100 sum=7")
    tell(spec, suggest(open_job(spec), 1, 60)[0]["id"], [100.0], {})
    assert status("echo t=100 sum=7", update=True) == "ok"
    monkeypatch.setenv("AUTOTUNE_HOME", str(tmp_path / "the empty store of a CI run"))
    assert status("# a comment\necho t=104 sum=7") == "ok"
    assert status("echo t=20 sum=7") == "ok"
    assert status("echo t=100 sum=8") == "wrong"
    assert status("exit 3") == "wrong"
    assert status("echo t=500 sum=7") == "slower"
    assert status("echo t=500 sum=8", update=True) == "ok"
    assert status("echo t=500 sum=8") == "ok"
    (tmp_path / "job.sh").write_text("echo t=900 sum=8")
    assert autotune_json("check", spec, "--baseline", file, status=1)["status"] == "slower"
    file.write_text(file.read_text().replace('"structure"', '"struct"'))
    with pytest.raises(InputError, match="damaged"):
        status("echo t=500 sum=8")


@pytest.mark.parametrize("name", NOISES)
def test_a_part_of_the_gate_benchmark(name):
    statuses, _, _ = gate.outcomes(NOISES[name], 4)
    assert statuses[1.0] == {"ok": 4} and not statuses[1.2]["ok"]


def test_a_gate_that_cannot_tell_does_not_pass(spec, tmp_path):
    file = tmp_path / "baseline.json"
    tell(spec, suggest(open_job(spec), 1, 60)[0]["id"], [100.0], {})
    written = autotune("check", spec, "--baseline", file, "--update").stdout
    assert "would catch a slowdown of over 10%" in written
    (tmp_path / "job.sh").write_text("echo >> n; echo t=$(( $(wc -l < n) % 2 ? 70 : 145 )) sum=7")
    assert "could hide a slowdown" in autotune("check", spec, "--baseline", file, status=3).stdout


def test_a_gate_without_verify_fails_code_that_no_longer_does_the_job(tmp_path):
    spec = tmp_path / "job.toml"
    spec.write_text(
        """run = "sh job.sh {x} | cat"\nshell = true\nrepeats = 1\nknobs.x = [1]\n"""
        """metrics.t.regex = 't=(\\S+)'\nobjective.minimize = "t"\n"""
    )
    file = tmp_path / "baseline.json"

    def checked(code, update=False):
        (tmp_path / "job.sh").write_text(code)
        return check_baseline(Request(spec), file, Watcher(), update=update)

    (tmp_path / "job.sh").write_text("echo t=100; echo loss 0.5")
    tell(spec, suggest(open_job(spec), 1, 60)[0]["id"], [100.0], {})
    assert checked("echo t=100; echo loss 0.5", update=True).status == "ok"
    assert checked("echo t=100; echo loss 0.4").status == "ok"
    assert "failed with exit status 3" in checked("echo t=100; echo loss 0.5; exit 3").reason
    assert "where the baseline prints 'loss 0.5'" in checked("echo t=100; echo loss nan").reason
    assert checked("echo t=100; echo loss 0.5; sleep 30 > /dev/null 2>&1 &").status == "wrong"


def test_work_in_the_background_does_not_pass_a_baseline_that_has_only_times(tmp_path):
    spec = tmp_path / "job.toml"
    spec.write_text("run = 'sh job.sh {x}'\nrepeats = 1\nknobs.x = [1]")
    file = tmp_path / "baseline.json"
    entry = {"workload": "job", "inputs": {}, "machine": open_job(spec).job.machine, "config": {"x": 1}}
    entry |= {"objective": {"metric": "seconds", "maximize": False, "limits": []}, "values": [5.0] * 16}
    file.write_text(json.dumps({"format": "autotune-baseline-1", "jobs": [entry]}))
    (tmp_path / "job.sh").write_text("sleep 30 > /dev/null 2>&1 &")
    checked = check_baseline(Request(spec), file, Watcher(), update=False)
    assert checked.status == "undecided" and "left processes behind" in checked.reason


def test_a_gate_fails_code_that_has_begun_to_crash():
    rng = random.Random(0)
    runner = FormulaRunner(lambda config: None if rng.random() < 0.45 else 1.0)
    measuring = Measuring([simulated_job("job", {"x": [0]}, Store())], runner, MemoryLog(), Watcher())
    assert Gate(measuring, {"x": 0}).check({"seconds": [1.0] * 16}).status == "wrong"


def test_suggest_hands_out_again_what_was_measured_on_other_data(tmp_path):
    (tmp_path / "data").write_text("5")
    (spec := tmp_path / "job.toml").write_text("run = 'head -c {x} data'\nrepeats = 1\nknobs.x = [1, 2]")
    sweep_here(spec, confirm=False)
    assert suggest(open_job(spec), 2, 60) == []
    (tmp_path / "data").write_text("6")
    first, _ = suggest(open_job(spec), 2, 60)
    tell(spec, first["id"], [9.0], {})
    assert [run.metrics for run in open_job(spec).runs()] == [{"seconds": 9.0}]


def test_no_trial_is_handed_out_twice_until_it_expires(spec):
    with ThreadPoolExecutor() as threads:
        other = threads.submit(autotune_json, "suggest", spec, "-n", 2)
        short, ours = suggest(open_job(spec), 2, 600)
    trials = [short, ours, *other.result()]
    assert sorted(trial["config"]["tile"] for trial in trials) == [1, 2, 3, 4]
    assert suggest(open_job(spec), 1, 600) == []
    autotune("tell", spec, ours["id"], "-2.5")
    tell(spec, short["id"], None, {})
    assert best_config(spec) == ours["config"]
    with pytest.raises(InputError, match="told already"):
        tell(spec, ours["id"], [1.0], {})

    elsewhere = open_job(spec, machine="other")
    late = suggest(elsewhere, 4, 0.001)
    time.sleep(0.01)
    assert len(suggest(elsewhere, 4, 600)) == 4
    assert tell(spec, late[0]["id"], [1.0], {}).job.machine == "other"


def test_a_report_leaves_out_a_table_of_too_many_runs(tmp_path, monkeypatch):
    (script := tmp_path / "work.py").write_text(SCRIPT)
    for n in (64, 1024):
        for trial in suggest(open_job(script, {"n": n}), 2, 60):
            tell(script, trial["id"], [1], {})
    monkeypatch.setattr("autotune.reports.report._MOST_RUNS_OF_A_TABLE", 3)
    write_report(open_job(script, {"n": 64}), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "With 4 runs it is slow to make" in page and "The configuration for each input" not in page


def test_a_look_up_runs_no_script_and_falls_back_when_asked(tmp_path):
    (script := tmp_path / "work.py").write_text(SCRIPT)
    for n in (64, 128, 1024, 2048):
        for trial in suggest(open_job(script, {"n": n}), 2, 60):
            tell(script, trial["id"], [1 if (trial["config"]["tile"] == 64) == (n > 500) else 2], {})
    write_report(open_job(script), tmp_path / "report.html")
    assert "The configuration for each input" in (tmp_path / "report.html").read_text()
    loads = (tmp_path / "work.py.loads").read_text()
    program = """
import sys, autotune
assert [autotune.best_config(job, {"n": 1024})["tile"] for job in ("work", "work.py")] == [64, 64]
assert [autotune.best_config("work", {"n": n}, fallback=True)["tile"] for n in (100, 1000)] == [8, 64]
assert not {"torch", "ray"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert (tmp_path / "work.py.loads").read_text() == loads
    with pytest.raises(AutotuneError, match="no runs"):
        best_config(script, {"n": 1000})
    script.write_text(SCRIPT + "# changed")
    with pytest.raises(AutotuneError, match="stale"):
        best_config(script, {"n": 1024}, fallback=True)
