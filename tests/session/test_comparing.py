"""`autotune compare`: its calls under noise, and real commands and repositories."""

import os
import random
import subprocess

import pytest
from commandline import autotune, autotune_json

from autotune.bundled.benchmarks.comparing import drifting, simulated
from autotune.bundled.benchmarks.noise import NOISES
from autotune.reports.comparison_words import conclusion

# The cost is printed, so that a busy machine changes no verdict.
COST = ["--metric", r"cost=cost (\d+)", "--minimize", "cost", "--cpus", "1"]
PROGRAM = '#include <stdio.h>\n#include "cost.h"\nint main() { printf("cost %d\\nsum 7\\n", COST); }\n'


@pytest.mark.parametrize(
    "noise", ["log-normal, 2%", "30% of starts take twice as long", "10% of starts crash"]
)
def test_the_gate_fails_a_slowdown_and_passes_unchanged_code(noise):
    rng = random.Random(0)
    assert [simulated(NOISES[noise], rng, slowdown).exit_status for slowdown in (0.1, 0, 0.1, 0)] == [
        1,
        0,
        1,
        0,
    ]


def test_a_drifting_load_is_no_difference():
    rng = random.Random(0)
    [rival] = simulated(drifting(rng), rng, 0, None).rivals
    assert rival.kind == "no_difference" and 0.01 <= rival.detectable < 0.1


@pytest.mark.parametrize(("slowdown", "words"), [(0.25, "is 25% slower"), (29, "is 30.00x slower")])
def test_a_large_slowdown_is_given_as_a_ratio(slowdown, words):
    compared = simulated(lambda *_: 1.0, random.Random(0), slowdown)
    assert conclusion(compared, compared.rivals[0]).startswith(words)


def test_a_slowdown_within_the_tolerance_is_worse_and_passes():
    compared = simulated(lambda rng, _: rng.gauss(1, 0.002), random.Random(0), 0.03)
    assert (compared.rivals[0].kind, compared.exit_status) == ("worse", 0)


def test_too_little_time_cannot_tell():
    found = autotune_json(
        "compare", "sleep 0.4", "sleep 0.4", "--time", "2s", "--cpus", "1", "--fail-if-slower", "5%", status=3
    )
    assert found["verdict"] == "undecided"


def test_each_rival_gets_its_verdict_and_nothing_is_stored(tmp_path):
    commands = ["echo cost 100", "echo cost 50 | awk '{print}'", "echo cost 100 # same", "echo cost 200"]
    home = tmp_path / "unused"
    found = autotune_json(
        "compare", *commands, *COST, cwd=tmp_path, env=os.environ | {"AUTOTUNE_HOME": str(home)}
    )
    assert [rival["verdict"] for rival in found["rivals"]] == ["better", "no_difference", "worse"]
    assert [rival["outputs_differ"] for rival in found["rivals"]] == [True, False, True]
    assert found["rivals"][0]["speedup"]["estimate"] == pytest.approx(2)
    assert not [path for path in home.rglob("*") if path.is_file()]


def test_a_wrong_result_fails_however_fast_and_markdown_keeps_text_as_text(tmp_path):
    commands = ["echo cost 9 sum 7", "echo cost 1 sum 8 | cat # `<b>`"]
    done = autotune(
        "compare", *commands, *COST, "--verify", r"sum (\d+)", "--format", "md", status=1, cwd=tmp_path
    )
    assert "gives a wrong result" in done.stdout
    assert r"| `` echo cost 1 sum 8 \| cat # `<b>` `` |" in done.stdout


def test_the_size_of_the_environment_varies_between_starts(tmp_path):
    autotune("compare", *["env | wc -c >> sizes; echo cost 1"] * 2, *COST, cwd=tmp_path)
    assert len(set((tmp_path / "sizes").read_text().split())) > 10


@pytest.fixture
def repository(tmp_path):
    def git(*arguments):
        author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *author, *arguments], cwd=root, text=True)

    def commit(**files):
        for name, text in files.items():
            (root / name.replace("_", ".")).write_text(text)
        git("add", "-A")
        git("commit", "-qm", "A commit")

    root = tmp_path / "my project"
    root.mkdir()
    git("init", "-qb", "main")
    return root, commit


def contents(root):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*") if path.is_file()}


def test_the_working_tree_is_built_apart_and_left_as_it_was(repository):
    root, commit = repository
    makefile = "bench: bench.c cost.h\n\tcc bench.c -o bench\n"
    commit(bench_c=PROGRAM, cost_h="#define COST 100\n", Makefile=makefile, _gitignore="*.bin\n")
    (root / "cost.h").write_text("#define COST 110\n")
    (root / "data.bin").write_text("ignored data\n")
    # A stale product of the user's, which is newer than its sources.
    (root / "bench").write_text("#!/bin/sh\necho cost 1\n")
    (root / "bench").chmod(0o755)
    before = contents(root)
    options = ["--base", "main", "--build", "make", *COST, "--fail-if-slower", "5%"]
    found = autotune_json("compare", "cat data.bin && ./bench", *options, cwd=root, status=1)
    assert found["speedup"]["estimate"] == pytest.approx(1 / 1.1)
    assert contents(root) == before
    assert "both sides" in autotune("compare", f"'{root}/bench'", *options, cwd=root, status=2).stderr


def test_a_spec_runs_each_revisions_own_modules_and_reports_its_own_metrics(repository):
    root, commit = repository
    job = (
        "import autotune, lib\n"
        "@autotune.register(knobs={'n': [1, 2]}, objective={'minimize': 'cost'}, repeats=1,\n"
        "    resources={'cpus': 1})\n"
        "def job(config, inputs):\n"
        "    return autotune.Call(lambda: lib.COST * config['n'], metrics=lambda cost: {'cost': cost})\n"
    )
    commit(job_py=job, lib_py="COST = 30\n")
    (root / "lib.py").write_text("COST = 10\n")
    before = contents(root)
    found = autotune_json("compare", "--base", "HEAD", "job.py", "--set", "n=2", cwd=root)
    assert (found["verdict"], found["base"]["metrics"]["cost"]) == ("better", 60)
    assert contents(root) == before


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["true"], 2, "two or more"),
        (["true", "true", "--fail-if-slower", "0.05"], 2, "like 5%"),
        (["true", "--base", "nowhere"], 2, "no revision 'nowhere'"),
        (["./bench", "--base", "main"], 1, "give --build"),
    ],
)
def test_what_cannot_be_compared_says_why(repository, arguments, status, message):
    root, commit = repository
    commit(_gitignore="bench\n")
    (root / "bench").write_text("#!/bin/sh\n")
    (root / "bench").chmod(0o755)
    assert message in autotune("compare", *arguments, cwd=root, status=status).stderr
