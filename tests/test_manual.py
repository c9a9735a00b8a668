"""The manual's commands and examples run, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from test_public_surface import PARAMETERS

import autotune
from autotune.cli.main import make_app
from autotune.workloads.spec import Spec

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
INDEX = ROOT / "docs" / "README.md"
SORT = ROOT / "configs" / "examples" / "sort"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return [body for kind, body in FENCED.findall(text) if kind == language]


def console_steps(page):
    """Each command that the page shows at a prompt, with the output below it."""
    return re.findall(r"^\$ (.+)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert not broken


def test_the_index_lists_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(INDEX)} == {INDEX}


def test_the_list_of_commands_names_every_command():
    commands = set(typer.main.get_command(make_app()).commands)
    assert commands <= set(re.findall(r"`(\w+)", prose(ROOT / "docs" / "commands.md")))


def test_the_page_on_specs_names_every_key():
    named = set(re.findall(r"`\[?(\w+)\]?`", prose(ROOT / "docs" / "spec.md")))
    assert set(Spec.model_fields) <= named


def test_the_python_reference_names_every_argument():
    code = " ".join(re.findall(r"`([^`]+)`", prose(ROOT / "docs" / "python.md")))
    public = " ".join([*autotune.__all__, *PARAMETERS, *PARAMETERS.values()])
    assert set(re.findall(r"\w+", public)) - set(re.findall(r"\w+", code)) == {"self"}


def test_the_python_examples_run_and_print_what_they_say(tmp_path):
    program = "\n".join(blocks("python.md", "python"))
    (tmp_path / "examples.py").write_text(program)
    done = subprocess.run(
        [sys.executable, "examples.py"], cwd=tmp_path, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stderr
    promised = re.findall(r"^print\(.*\)  # (.+)$", program, re.MULTILINE)
    assert promised and set(promised) <= set(done.stdout.splitlines())


def test_the_tutorial_shows_its_spec_as_it_is():
    assert blocks("tutorial.md", "toml") == [(SORT / "sort.toml").read_text()]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(("page", "ending"), [("tutorial.md", "wrong:"), ("../README.md", "was verified")])
def test_the_commands_print_what_the_page_shows(page, ending, tmp_path):
    folder = shutil.copytree(SORT, tmp_path / "sort")
    steps = console_steps(page)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    # What no timing can change.
    facts = re.compile(
        r"checksum \d+|expected \d+|Output was (?:not )?verified|^ok: wrote|^wrong:", re.MULTILINE
    )
    for command, shown in steps:
        # Status 3 says that the machine was too noisy to tell. A user would run the command again.
        for _ in range(4):
            done = subprocess.run(
                command, shell=True, cwd=folder, env=environment, capture_output=True, text=True, timeout=240
            )
            if done.returncode != 3:
                break
        assert facts.findall(done.stdout) == facts.findall(shown), f"{command}\n{done.stdout}{done.stderr}"
        # The gate may rightly say `slower` when other tests begin to load the machine.
        assert done.returncode == done.stdout.startswith(("wrong:", "slower:")), done.stderr
    assert ending in steps[-1][1]
