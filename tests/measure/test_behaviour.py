"""A run that is plainly not the same work as the default's is ruled out, and honest differences are not."""

from dataclasses import replace

import pytest
from trials import run_trial, workload_in

from autotune.core.doubts import Consequence
from autotune.measure.behaviour.judge import Judge

# A branch with this is judged as if it took 0.25 s, and one without as if it took 2 ms.
WORK = ": work"
ONCE = "test -e done || { sleep 0.4; touch done; }"


class Job:
    """One script, with a branch for the default and one for each rival."""

    def __init__(self, keeper, folder, branches, **keys):
        cases = "".join(f"{index}) {branch}\n;; " for index, branch in enumerate(branches))
        (folder / "job.sh").write_text(f"case $1 in {cases}esac")
        keys = {"run": "sh job.sh {mode}", "shell": True, "repeats": 2, **keys}
        self.workload = workload_in(folder, knobs={"mode": list(range(len(branches)))}, **keys)
        self.judge = Judge({"mode": 0}, is_timed=True)
        self._keeper = keeper
        self._branches = branches

    def run(self, mode, **changes):
        outcome = run_trial(self._keeper, self.workload, {"mode": mode}, **changes)
        if ONCE not in self._branches[mode]:
            seconds = 0.25 if WORK in self._branches[mode] else 0.002
            behaviours = tuple(replace(each, seconds=seconds) for each in outcome.behaviours)
            outcome = replace(outcome, behaviours=behaviours)
        return self.judge.judged({"mode": mode}, outcome, by_output=True)


@pytest.fixture
def job(keeper, tmp_path):
    return lambda *branches, **keys: Job(keeper, tmp_path, branches, **keys)


def refusal(outcome):
    return " ".join(each.text for each in outcome.doubts if each.consequence == Consequence.REFUSED_SWEEP)


@pytest.mark.parametrize(
    ("default", "rival", "run", "said"),
    [
        ("echo data", "exit 3", "sh job.sh {mode} | wc -c", "exit status 3"),
        ("echo data", "exit 1", "sh job.sh {mode} > out; wc -c < out", "exit status 1"),
        (f"{WORK}; echo total 42", "echo 'adds up the ledger'", None, "adds up the ledger"),
        (f"echo tool 1.0; {WORK}; echo total 42", "echo tool 1.0; echo bad mode", None, "total 42"),
        (f"{WORK}; echo total 42", ":", None, "printed nothing"),
        (WORK, "echo 'job [-v] <file>'", None, "<file>"),
        (f"{WORK}; seq 999 > result", ":", None, "wrote nothing like result"),
        (f"{WORK}; seq 999 > $2; echo done", ": > $2; echo done", "sh job.sh {mode} out", "nothing like out"),
        (f"{WORK}; seq 999 > result; echo done", "echo done", None, "wrote nothing like result"),
        (f"{WORK}; head -c 9999 /dev/zero", "echo cannot", None, "its standard output"),
        (":", "sleep 9 &", None, "left processes running"),
        ("echo loss 0.25", "echo loss -nan", None, "loss -nan"),
        ("echo energy=1.5e3", "echo energy=inf", None, "energy=inf"),
    ],
)
def test_a_run_that_did_not_do_the_job_is_a_wrong_result(job, default, rival, run, said):
    made = job(default, rival, repeats=1, **({"run": run} if run else {}))
    assert made.run(0).status == "ok"
    outcome = made.run(1)
    assert outcome.status == "wrong_result" and said in outcome.reason


@pytest.mark.parametrize(
    ("default", "rival", "run"),
    [
        (f"{WORK}; echo scalar kernel; echo done in 100 steps", "echo AVX2; echo done in 2 steps", None),
        (f"{WORK}; echo total 42; echo warning: slow path taken 3 times", "echo total 42", None),
        (f"{WORK}; echo total 42", """echo '{"sum": 42}'""", None),
        (f"{WORK}; seq 9999 > spill; echo total 42", "echo total 42", None),
        (f"{WORK}; seq 9999 > out.gz", "seq 99 > out.xz", None),
        (WORK, "echo using AVX2", None),
        ("echo many words", ":", None),
        ("echo 9 MB/s", "echo inf MB/s", None),
        ("echo norm 1; echo norm 2", "echo norm nan; echo norm 2", None),
        ("echo 1", "yes", "sh job.sh {mode} | head -1"),
        ("echo slow", "echo fast", "sh job.sh {mode} | grep slow | wc -l"),
        ("exit 10", "exit 20", "sh job.sh {mode} | cat"),
        (":", "sleep 0.02 &", None),
    ],
)
def test_honest_differences_rule_nothing_out(job, default, rival, run):
    made = job(default, rival, repeats=1, **({"run": run} if run else {}))
    for outcome in (made.run(0), made.run(1)):
        assert outcome.status == "ok" and not refusal(outcome)


def test_files_that_others_write_are_not_the_runs(job, tmp_path):
    made = job("mkdir -p home; date | tee home/runs own > $2", run="sh job.sh {mode} named", repeats=1)
    assert made.run(0, foreign_paths=(str(tmp_path / "home"),)).behaviours[0].files == {"own", "named"}
    assert made.run(0, shares_folder=True).behaviours[0].files == {"named"}


def test_brief_work_in_the_background_is_timed(job):
    assert job("sleep 0.05 &").run(0).metrics["seconds"] >= 0.05


def test_a_default_that_does_not_do_the_job_is_refused(job):
    crashes = job("exit 1", "echo data", run="sh job.sh {mode} | wc -c")
    assert not refusal(crashes.run(0)) and "--default" in refusal(crashes.run(1))
    assert job("kill -SEGV $$", run="sh job.sh {mode} | wc -c").run(0).status == "wrong_result"
    assert "`wait`" in refusal(job("while :; do :; done &", repeats=1).run(0))
    leaves = job("echo bad mode", *[f"{WORK}; echo total 42"] * 2, repeats=1)
    assert [bool(refusal(leaves.run(mode))) for mode in range(3)] == [False, False, True]


@pytest.mark.parametrize(
    "script",
    [
        ONCE,
        "if test -e done; then echo up to date; else echo building; touch done; fi",
        "echo \"make: 'all' is up to date.\"",
        "mkdir done",
    ],
)
def test_work_left_done_is_refused_with_the_remedy(job, script):
    assert "--prepare" in refusal(job(script).run(0))


def test_prepare_mends_it_and_so_does_turning_the_comparison_off(job):
    assert not job(ONCE, prepare="rm -f done").run(0).doubts
    assert not job(f"rm -f done; {ONCE}; mkdir -p kept", verify=False, repeats=1).run(0).behaviours


def test_work_left_done_shows_in_a_later_trial_and_in_a_later_sweep(job):
    first = job(ONCE, repeats=1)
    assert not refusal(first.run(0)) and refusal(first.run(0))
    again = job(ONCE)
    again.judge.spoiler = first.judge.spoiler
    assert refusal(again.run(0))


@pytest.mark.parametrize(
    ("default", "rival", "verified", "said"),
    [
        ("echo sum 42 in $(date +%N) ns", "echo sum 42 in 1 ns; :", False, "nothing that stays the same"),
        ("echo sum 42; date +%N", "echo sum 42; date +%N", True, "1 line"),
        ("echo sum 42 $(date +%N); echo ok", "echo sum 41 $(date +%N); echo ok", False, "'sum 41"),
        ("echo a; echo sum 42", "echo a; echo sum 43", False, "'sum 43' where the default prints 'sum 42'"),
        ("seq 9 > out", "seq 9 > out", True, "out"),
        ("seq 9 > out; echo ok", "seq 8 > out; echo ok", False, "out differs"),
        ("seq 99999", "seq 99999 | sed s/^50000/x/", False, "standard output differs"),
        (":", ":", False, "nothing that stays the same"),
    ],
)
def test_steady_output_that_equals_the_defaults_is_verified_for_free(job, default, rival, verified, said):
    made = job(default, rival)
    assert made.run(0).status == made.run(1).status == "ok"
    answer = made.judge.verification({"mode": 1})
    assert answer[0] is verified and said in answer[1]


@pytest.mark.parametrize(
    ("name", "printed", "status"),
    [
        ("kernel_ms", "0.000", "wrong_result"),
        ("kernel", "-1 us", "wrong_result"),
        ("bytes", "0", "wrong_result"),
        ("errors", "0", "ok"),
        ("loss", "-1", "ok"),
    ],
)
def test_a_time_or_a_size_must_be_above_zero(job, name, printed, status):
    made = job(f"echo got {printed}", metrics={name: {"regex": r"got (\S+)"}}, repeats=1)
    assert made.run(0, judged_metrics=(name,), minimized_metrics=(name,)).status == status


def test_an_endless_pattern_is_stopped_and_named(job):
    made = job("echo " + "a" * 60, metrics={"c": {"regex": r"(?:\w+ ?)+= (\d+)"}}, timeout=1)
    assert r"(?:\w+ ?)+" in refusal(made.run(0))
