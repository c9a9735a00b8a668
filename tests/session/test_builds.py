"""Builds run at once between timed runs, and never during one."""

import os

import pytest
from benches import statuses, sweep_here

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")

SPEC = """
build = "echo build {x} >>LOG; echo {x} >OUT; sleep 0.2; cp OUT {build_dir}/x; echo built >>LOG; [ {x} != 3 ]"
run = "echo run >> LOG; cat {build_dir}/x; echo ran >> LOG"
shell = true
repeats = 1
knobs.x = [6, 5, 4, 3, 2, 1]
metrics.cost.regex = '\\d'
objective.minimize = "cost"
"""


@pytest.mark.parametrize(("output", "at_once"), [("{build_dir}/draft", True), ("draft", False)])
def test_builds_that_keep_to_their_folder_run_side_by_side(write, tmp_path_factory, output, at_once):
    log = tmp_path_factory.mktemp("elsewhere") / "log"
    result = sweep_here(write(SPEC.replace("LOG", str(log)).replace("OUT", output)), confirm=False)
    assert statuses(result, "x") == {x: "build_failed" if x == 3 else "ok" for x in range(1, 7)}
    assert all(run.metrics["cost"] == run.config["x"] for run in result.runs if run.ok)
    building = most = 0
    lines = log.read_text().splitlines()
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        building += line.startswith("build ") - (line == "built")
        most = max(most, building)
        assert line != "run" or following == "ran"
    assert (most > 1) == at_once
