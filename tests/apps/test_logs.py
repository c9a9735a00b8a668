"""What the applications really print gives the right numbers, and a failed run gives none."""

import pytest
from applications import trial_of

from autotune.core.trial import TrialFailed
from autotune.measure import logs
from autotune.measure.metrics import read_metrics

# Workload -> its log, and the values that stand in it.
RECORDED = {
    "lammps": ("lammps-reax", {"loop_seconds": 141.192, "steps_per_second": 0.708}),
    "amg2023": (
        "amg2023",
        {"fom": 2.535439e8, "setup_seconds": 63.767888, "solve_seconds": 115.043972, "iterations": 31},
    ),
    "kripke": ("kripke", {"grind_seconds": 3.501046e-11, "solve_seconds": 86.34456}),
    "laghos": ("laghos", {"fom": 4833.3150055419, "kernel_seconds": 577.813119514}),
    "hpcg": ("hpcg", {"gflops": 29.4534}),
    "mixbench": ("mixbench", {"fp32_gflops": 10330.6, "fp64_gflops": 5179.54, "gb_per_second": 1328.89}),
    "osu-latency": ("osu-latency", {"us_8b": 16.96, "us_16kib": 22.19, "us_4mib": 999.91}),
    "osu-bandwidth": ("osu-bandwidth", {"mb_per_second_16kib": 6901.31, "mb_per_second_4mib": 10474.12}),
    "osu-allreduce": ("osu-allreduce", {"us_8b": 226.38, "us_16kib": 833.01, "us_1mib": 2421.82}),
    "nccl-tests": ("nccl-all-reduce-1gpu", {"us": 342.7, "algbw": 391.63, "busbw": 0}),
    "gpu-fryer": ("gpu-fryer", {"gflops": 12540, "slowest_gpu_gflops": 6208, "hottest_celsius": 61}),
    "ai-benchmark": ("ai-benchmark", {"score": 17202, "inference_score": 17202, "training_score": 0}),
}
# In the format of gpu_burn-drv.cpp, which rewrites its progress line in place.
GPU_BURN = (
    "\r10.0%  proc'd: 52 (14001 Gflop/s) - 0 (0 Gflop/s)   errors: 0 - 0   temps: 51 C - 49 C "
    "\r20.0%  proc'd: 104 (14010 Gflop/s) - 52 (13980 Gflop/s)   errors: 0 - 0   temps: 55 C - 54 C "
    "\nKilling processes with SIGTERM (soft kill)\ndone\n\nTested 2 GPUs:\n\tGPU 0: OK\n\tGPU 1: OK\n"
)


@pytest.fixture
def recorded(data):
    return lambda name: (data / "app-logs" / f"{name}.out").read_text(encoding="utf-8")


@pytest.fixture
def metrics_in(tmp_path):
    def read(workload, text):
        (tmp_path / "log").write_text(text, encoding="utf-8")
        return read_metrics(trial_of(workload, tmp_path).program, tmp_path / "log", tmp_path).metrics

    return read


@pytest.mark.parametrize("workload", RECORDED)
def test_a_real_log_gives_its_figures(workload, recorded, metrics_in):
    log, expected = RECORDED[workload]
    assert metrics_in(workload, recorded(log)) == expected


@pytest.mark.parametrize(
    ("workload", "log"), [("hpcg", "hpcg-incompatible-build"), ("nccl-tests", "nccl-all-reduce-cut-short")]
)
def test_a_real_failure_gives_no_number(workload, log, recorded, metrics_in):
    with pytest.raises(TrialFailed):
        metrics_in(workload, recorded(log))


@pytest.mark.parametrize(
    ("workload", "cut_before"),
    [
        ("lammps", "Total wall time"),
        ("amg2023", "5439e+08"),
        ("kripke", "Sweep efficiency"),
        ("laghos", "Energy  diff"),
        ("hpcg", "Final Summary::HPCG result"),
        ("mixbench", "          512,"),
        ("osu-latency", "9.91"),
        ("osu-bandwidth", "4194304"),
        ("osu-allreduce", "1048576"),
        ("nccl-tests", "# Out of bounds"),
        ("gpu-fryer", "GPU #1:   6332"),
        ("ai-benchmark", "Device AI Score"),
    ],
)
def test_a_log_that_is_cut_short_gives_no_number(workload, cut_before, recorded, metrics_in):
    kept, found, _ = recorded(RECORDED[workload][0]).partition(cut_before)
    assert found
    with pytest.raises(TrialFailed):
        metrics_in(workload, kept)


@pytest.mark.parametrize(
    ("workload", "good", "bad"),
    [
        ("lammps", "Dangerous builds not checked", "Dangerous builds = 3"),
        ("lammps", "Reading data file", "LAMMPS (17 Apr 2024)\nReading data file"),
        ("amg2023", "7.743764e-09", "7.743764e-04"),
        ("amg2023", "7.743764e-09", "nan"),
        ("kripke", "count=3.557340e+07", "count=-nan"),
        ("laghos", "9.5750207078e+05", "nan"),
        ("hpcg", "is VALID with a GFLOP/s rating of=29.6504", "is=INVALID."),
        ("nccl-tests", "values : 0 OK", "values : 12 FAILED"),
        ("gpu-fryer", "All GPUs seem healthy", "Some GPUs are not healthy"),
    ],
)
def test_a_run_that_reports_a_wrong_result_gives_no_number(workload, good, bad, recorded, metrics_in):
    with pytest.raises(TrialFailed):
        metrics_in(workload, recorded(RECORDED[workload][0]).replace(good, bad))


@pytest.mark.parametrize(
    ("workload", "last"),
    [
        ("lammps", ("302.56511", "-113.28525")),
        ("kripke", ("3.557340e+07",)),
        ("laghos", ("9.5750207078e+05",)),
    ],
)
def test_the_final_state_is_what_is_verified(workload, last, data, tmp_path):
    log = data / "app-logs" / f"{RECORDED[workload][0]}.out"
    assert list(logs.matches(trial_of(workload, tmp_path).check.regex, log))[-1].groups() == last


def test_gpu_burn_gives_its_rate_only_when_every_gpu_is_sound(metrics_in):
    assert metrics_in("gpu-burn", GPU_BURN) == {"gflops_per_gpu": 14001}
    for broken in (GPU_BURN.replace("GPU 1: OK", "GPU 1: FAULTY"), GPU_BURN.partition("Killing")[0]):
        with pytest.raises(TrialFailed):
            metrics_in("gpu-burn", broken)
