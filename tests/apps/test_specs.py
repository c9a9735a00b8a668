"""The commands that the specs build, and the scripts beside them."""

import os
import random
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from applications import FOLDER, GPU_NODE, NAMES, trial_of

from autotune.workloads import catalog, templates

NEED_FP64 = {"lammps", "amg2023", "kripke", "laghos", "hpcg", "mixbench"}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a shell script on PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def write(name, script):
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)

    return write


def run(argv, **options):
    return subprocess.run(argv, cwd=FOLDER, capture_output=True, text=True, **options)


def holds(argv, words):
    return f" {words} " in f" {' '.join(argv)} "


@pytest.mark.parametrize("name", NAMES)
def test_every_configuration_makes_a_whole_command(name, tmp_path):
    workload = catalog.find_installed(name)
    inputs = workload.resolve_inputs()
    space = workload.space(inputs, GPU_NODE).narrowed(workload.resource_limits(GPU_NODE))
    configs = space.sample(random.Random(0), 3)
    trials = [trial_of(name, tmp_path, **config) for config in configs]
    assert len({repr((trial.program.argv, trial.env)) for trial in trials}) == len(configs) > 1
    assert not any(templates.names_in(trial.program.argv) for trial in trials)
    assert workload.resources(configs[0], inputs, GPU_NODE).fp64 == (name in NEED_FP64)


def test_a_grid_of_ranks_divides_one_problem_among_the_nodes(tmp_path):
    argv = trial_of("amg2023", tmp_path, {"size": 96, "nodes": 2}, px=4, py=2, pz=1).program.argv
    assert holds(argv, "127.0.0.1,127.0.0.1 4 amg -problem 1 -P 4 2 1 -n 24 48 96")


def test_a_default_nccl_knob_sets_nothing(tmp_path):
    argv = trial_of("nccl-tests", tmp_path, algorithm="Tree").program.argv
    assert [word for word in argv if word.startswith("NCCL_")] == ["NCCL_ALGO=Tree"]


@pytest.mark.parametrize(
    ("version", "options"),
    [
        ("mpirun (Open MPI) 5.0.11", ["-n 6 --host a:3,b:3", "--bind-to none", "-x NCCL_BUFFSIZE"]),
        ("HYDRA build details:", ["-n 6 -ppn 3 -hosts a,b"]),
    ],
)
def test_each_launcher_gets_its_own_options(version, options, install, monkeypatch):
    install("mpirun", f'[ "$1" = --version ] && echo "{version}" || printf "%s\\n" "$SLURM_JOBID" "$@"')
    monkeypatch.setenv("NCCL_BUFFSIZE", "1")
    monkeypatch.setenv("SLURM_JOBID", "7")
    job, *argv = run(["sh", "mpi.sh", "a,b", "3", "solver", "two words"]).stdout.splitlines()
    assert job == ""
    assert argv[-2:] == ["solver", "two words"]
    assert all(holds(argv, words) for words in options)


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_hpcg_is_built_and_its_report_is_shown(install, tmp_path):
    install("mpicxx", 'exec c++ "$@"')
    source = tmp_path / "my hpcg" / "src"
    source.mkdir(parents=True)
    (source / "main.cpp").write_text(
        '#include <stdio.h>\nint main(int, char **v) { fputs(v[1], fopen("HPCG-Benchmark_3.1.txt", "w")); }'
    )
    trial = trial_of("hpcg", tmp_path, {"source": str(source.parent), "size": 32}, ranks=1)
    for folder in (Path(trial.build.stamp_file).parent, Path(trial.scratch)):
        folder.mkdir(parents=True)
    before = set(FOLDER.iterdir())
    run(trial.build.argv, check=True)
    assert run(trial.program.argv).stdout == "--nx=32"
    assert set(FOLDER.iterdir()) == before


def test_hpcg_without_its_source_says_where_to_get_it(tmp_path):
    done = run(trial_of("hpcg", tmp_path, {"source": str(tmp_path)}).build.argv)
    assert done.returncode == 1
    assert "clone https://github.com/hpcg-benchmark/hpcg" in done.stderr


def test_gpu_burn_runs_in_its_own_folder(install, tmp_path):
    install("gpu_burn", 'echo "$PWD" "$@"')
    trial = trial_of("gpu-burn", tmp_path, {"precision": "fp64"}, tensor_cores=True, memory_percent=50)
    assert run(trial.program.argv).stdout == f"{(tmp_path / 'bin').resolve()} -d -tc -m 50% -stts 5 60\n"


@pytest.mark.parametrize(
    ("script", "module"),
    [
        ("run_deepgemm.py", "deep_gemm"),
        ("run_dualpipe.py", "dualpipe"),
        ("run_ai_benchmark.py", "ai_benchmark"),
    ],
)
def test_a_driver_without_its_library_says_what_to_install(script, module):
    if find_spec(module):
        pytest.skip(f"{module} is installed")
    done = run([sys.executable, script])
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: No module named '{module}'; install ")


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_the_shell_scripts_pass_shellcheck():
    done = run(["shellcheck", *FOLDER.glob("*.sh")])
    assert done.returncode == 0, done.stdout
