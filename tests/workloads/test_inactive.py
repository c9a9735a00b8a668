import shlex
from pathlib import Path

import pytest

from autotune.bundled import ROOT
from autotune.core.errors import InputError
from autotune.core.job import Machine
from autotune.core.values import INACTIVE
from autotune.workloads import templates
from autotune.workloads.launch import launch_line
from autotune.workloads.sources import fingerprint
from autotune.workloads.trials import Place, make_trial
from autotune.workloads.workload import Workload

MACHINE = Machine("test", 4)
KNOBS = {"solver": ["cg", "sor"], "omega": {"low": 1.0, "high": 2.0, "when": "solver == 'sor'"}}


def workload_of(folder=Path(), **keys):
    return Workload.from_table({"name": "job", "knobs": KNOBS, **keys}, folder, "job.toml")


def trial_of(workload, config):
    return make_trial(workload, config, {}, Place(MACHINE, Path("/work")))


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("solve --omega={omega} in", ["solve", "in"]),
        ("solve -v --omega {omega} in", ["solve", "-v", "in"]),
        ("solve --omega '{omega}' in", ["solve", "in"]),
        ("cc -g --param relax={omega} a.c", ["cc", "-g", "a.c"]),
        ("cc -g -DOMEGA={omega} -mllvm -relax={omega} a.c", ["cc", "-g", "a.c"]),
        ("cc -g {*omega} a.c", ["cc", "-g", "a.c"]),
        ("make -j4 OMEGA={omega} all", ["make", "-j4", "all"]),
        ("solve {omega} {solver}", ["solve", "", "cg"]),
        ("solve {solver} {omega} --omega={omega}", ["solve", "cg"]),
        ("solve -o out-{omega}.txt", ["solve", "-o", "out-.txt"]),
        ("solve --opts=omega={omega}:solver={solver}", ["solve", "--opts=solver=cg"]),
        ("solve --opts solver={solver},omega={omega}", ["solve", "--opts", "solver=cg"]),
        ("sh -c 'solve --omega {omega} in'", ["sh", "-c", "solve in"]),
        ("solve {{omega}} --omega={omega}", ["solve", "{omega}"]),
    ],
)
def test_an_inactive_knob_leaves_a_command_without_shifting_its_arguments(template, expected):
    values = {"solver": "cg", "omega": INACTIVE}
    assert templates.to_argv(template, values) == expected
    assert shlex.split(templates.to_script(template, values)) == expected


def test_each_command_of_a_script_is_taken_apart_by_itself():
    script = templates.to_script("a -v; b {omega} x && c {omega} | d > out", {"omega": INACTIVE})
    assert script == "a -v; b '' x && c | d > out"


def test_an_option_that_may_be_another_words_gets_a_warning():
    (warning,) = trial_of(workload_of(run="solve {solver} -v {omega}"), {"solver": "cg"}).doubts
    assert "`-v` is left out with `{omega}`" in warning.text
    assert not trial_of(workload_of(run="solve {solver} --omega {omega}"), {"solver": "cg"}).doubts


def test_variables_files_derived_names_and_resources_follow_an_inactive_knob(tmp_path):
    (tmp_path / "conf.in").write_text("solver = {solver}\nomega = {omega}\n")
    workload = workload_of(
        tmp_path,
        run="solve --twice={twice} --safe={safe}",
        derived={"twice": "2 * omega", "safe": "omega if solver == 'sor' else 1"},
        env={"OMEGA": "{omega}", "OPTS": "-q --omega={omega}", "EMPTY": ""},
        files={"conf": "conf.in"},
        resources={"cpus": "twice"},
    )
    off, on = trial_of(workload, {"solver": "cg"}), trial_of(workload, {"solver": "sor", "omega": 1.5})
    assert off.program.argv == ("solve", "--safe=1")
    assert on.program.argv == ("solve", "--twice=3.0", "--safe=1.5")
    assert (off.env["OPTS"], off.env["EMPTY"], on.env["OMEGA"]) == (
        "-q",
        "",
        "1.5",
    ) and "OMEGA" not in off.env
    assert off.files == {"conf": "solver = cg\n"}
    assert workload.resources({"solver": "cg"}, {}, MACHINE).cpus == 1
    assert "/{omega}/d" in launch_line(workload, {"solver": "cg"}, {}, MACHINE)
    (tmp_path / "conf.in").write_text("method = {solver} {omega}\n")
    with pytest.raises(InputError, match="a line of its own"):
        workload_of(tmp_path, run="solve", files={"conf": "conf.in"})


def test_the_gcc_example_starts_at_plain_o2():
    workload = Workload.from_file(ROOT / "configs" / "examples" / "gcc-flags.toml")
    inputs = workload.default_inputs
    trial = make_trial(
        workload, workload.space(inputs, MACHINE).default, inputs, Place(MACHINE, Path("/work"))
    )
    assert len(workload.flags) >= 30 and not trial.doubts
    assert not any("unroll" in word or "-fno-" in word for word in trial.build.argv)
    assert trial.build.argv[-5:-2] == ("--param", "max-inline-insns-auto=15", "photo.c")


def test_flags_spread_and_reach_the_build():
    knobs = {
        "unroll": {"flag": "-funroll-loops"},
        "pre": {"flag": "-f[no-]tree-pre"},
        "all": {"flag": "--param all=1", "when": "unroll"},
    }
    keys = {"build": "cc {*flags_on} a.c", "run": "./a.out {unroll}", "env": {"CFLAGS": "-O2 {*flags_on}"}}
    workload = workload_of(knobs=knobs, **keys)
    off = trial_of(workload, workload.space({}, MACHINE).default)
    on = trial_of(workload, {"unroll": True, "pre": True, "all": True})
    assert (off.build.argv, off.program.argv) == (("cc", "-fno-tree-pre", "a.c"), ("./a.out",))
    assert on.build.argv == ("cc", "-funroll-loops", "-ftree-pre", "--param", "all=1", "a.c")
    assert (off.build.env, on.program.argv) == (
        {"CFLAGS": "-O2 -fno-tree-pre"},
        ("./a.out", "-funroll-loops"),
    )
    assert not on.doubts
    assert fingerprint(workload) != fingerprint(workload_of(knobs=knobs | {"pre": {"flag": "-g"}}, **keys))
