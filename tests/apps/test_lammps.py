"""LAMMPS itself, on the smallest cell."""

import shutil
import subprocess
from pathlib import Path

import pytest
from applications import FOLDER, trial_of
from benches import sweep_here

from autotune.workloads import catalog

HNS = Path(catalog.find_installed("lammps").resolve_inputs()["folder"])
SMALL = {"x": 1, "y": 1, "z": 1, "steps": 1}


def has_reaxff():
    return shutil.which("lmp") and b"qeq/reaxff" in subprocess.run(["lmp", "-h"], capture_output=True).stdout


needs_lammps = pytest.mark.skipif(
    not (shutil.which("mpirun") and HNS.is_dir() and has_reaxff()),
    reason="needs conda-forge's lammps (for ReaxFF and mpirun) and Debian's lammps-examples",
)


@needs_lammps
def test_a_sweep_measures_and_verifies_real_runs():
    before = set(FOLDER.iterdir())
    result = sweep_here("lammps", SMALL, budget=2, confirm=False)
    assert [run.status for run in result.runs] == ["ok", "ok"] and result.verified
    assert 0 < result.best.metrics["loop_seconds"] < result.best.metrics["seconds"]
    assert set(FOLDER.iterdir()) == before


@needs_lammps
def test_two_ranks_share_one_simulation(tmp_path):
    folder = shutil.copytree(HNS, tmp_path / "my input")
    trial = trial_of("lammps", tmp_path, {"folder": str(folder), **SMALL}, ranks=2)
    done = subprocess.run(trial.program.argv, cwd=FOLDER, capture_output=True, text=True, check=True)
    assert done.stdout.count("on 2 procs for 1 steps with 304 atoms") == 1


@needs_lammps
def test_a_missing_input_says_what_to_install(tmp_path):
    argv = trial_of("lammps", tmp_path, {"folder": str(tmp_path)}).program.argv
    done = subprocess.run(argv, cwd=FOLDER, capture_output=True, text=True)
    assert done.returncode == 1
    assert "install lammps-examples" in done.stdout
