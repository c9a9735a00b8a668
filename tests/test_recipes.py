"""Each recipe's page shows the files of its example, and its commands do what the page says."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from test_manual import ROOT, blocks, console_steps

EXAMPLES = ROOT / "configs" / "examples"
RECIPES = sorted(page.stem for page in (ROOT / "docs" / "recipes").glob("*.md"))
ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "test",
    "GIT_AUTHOR_EMAIL": "test@localhost",
    "GIT_COMMITTER_NAME": "test",
    "GIT_COMMITTER_EMAIL": "test@localhost",
}


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}; .ci/run installs it")


class Recipe:
    """A copy of a recipe's example, and the commands on its page."""

    def __init__(self, name, tmp_path):
        self.folder = shutil.copytree(EXAMPLES / name, tmp_path / name)
        self.commands = [command for command, _ in console_steps(f"recipes/{name}.md")]

    def run(self, command, status=0, **variables):
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", command],
            cwd=self.folder,
            env=os.environ | ENVIRONMENT | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def sweep(self, options):
        """Runs the page's sweep, with `options` that keep it short. Then runs its look-up."""
        sweep, look_up = self.commands
        result = json.loads(self.run(f"{sweep} {options} --json"))
        return result, self.run(look_up)


def statuses(result):
    return {run["status"] for run in result["runs"]}


@pytest.mark.parametrize("name", RECIPES)
def test_a_page_shows_its_files_as_they_are(name):
    files = [path for path in (EXAMPLES / name).iterdir() if path.is_file()]
    shown = [
        body for kind in ("toml", "csv", "python", "yaml") for body in blocks(f"recipes/{name}.md", kind)
    ]
    assert shown and set(shown) <= {path.read_text() for path in files}


@needs("cargo")
def test_a_cargo_release_profile(tmp_path):
    recipe = Recipe("cargo", tmp_path)
    result, variables = recipe.sweep("--budget 2 --try panic=abort")
    assert result["verified"] and statuses(result) <= {"ok", "pruned"}
    assert {run["config"]["panic"] for run in result["runs"]} == {"unwind", "abort"}
    assert f"CARGO_PROFILE_RELEASE_PANIC={result['best']['config']['panic']}" in variables.splitlines()
    assert recipe.run(result["command"]) == "longest chain: 77031\n"


@needs("java", "javac")
def test_jvm_flags_against_memory(tmp_path):
    recipe = Recipe("jvm", tmp_path)
    spec = recipe.folder / "jvm.toml"
    spec.write_text("repeats = 1\n" + spec.read_text())
    result, answer = recipe.sweep("--budget 2 --try 'collector=Serial heap_mb=64'")
    assert result["verified"] and statuses(result) == {"ok"}
    smallest = min(result["frontier"], key=lambda point: point["metrics"]["peak_memory_gb"])
    assert smallest["config"]["heap_mb"] == 64
    assert tomllib.loads(answer) in [point["config"] for point in result["frontier"]]


@needs("sqlite3")
def test_sqlite_over_a_set_of_queries(tmp_path):
    result, answer = Recipe("sqlite", tmp_path).sweep(
        "--budget 6 --no-trim --try 'mmap_bytes=268435456 temp_store=MEMORY'"
    )
    assert result["verified"] and statuses(result) <= {"ok", "pruned"}
    assert len(result["inputs"]) == 3
    assert tomllib.loads(answer) == result["best"]["config"]


def test_a_pytorch_function_with_an_accuracy_limit(tmp_path):
    result, answer = Recipe("pytorch", tmp_path).sweep(
        "--budget 3 --no-trim --try dimensions=256 --try dimensions=64"
    )
    accuracy = {run["config"]["dimensions"]: run["metrics"]["accuracy"] for run in result["runs"]}
    assert accuracy[64] < accuracy[512] - 0.02 <= accuracy[256]
    assert [each["config"]["dimensions"] for each in result["rejected"]] == [64]
    assert tomllib.loads(answer)["dimensions"] >= 256


@needs("git")
def test_a_gate_for_a_pull_request(tmp_path):
    recipe = Recipe("pull-request", tmp_path)
    commit, make_it_slower, compare = recipe.commands
    recipe.run(f"{commit} && {make_it_slower}")
    assert re.search(r"\bworse\b", recipe.run(compare, status=1))

    # The workflow's own step, on a commit that changes the result.
    recipe.run("git checkout -q . && sed -i 's/len(seen)/len(values)/' bench.py && git commit -qam wrong")
    step = yaml.safe_load((recipe.folder / "speed.yml").read_text())["jobs"]["compare"]["steps"][-1]
    summary = tmp_path / "summary.md"
    recipe.run(step["run"], status=1, GITHUB_STEP_SUMMARY=str(summary))
    assert "got 100000, expected 100" in summary.read_text()


@needs("actionlint")
def test_the_workflow_is_valid(tmp_path):
    assert Recipe("pull-request", tmp_path).run("actionlint speed.yml") == ""
