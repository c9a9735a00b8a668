"""Outside load tools. Small programs stand in for them, writing files in each tool's own layout."""

import json
import os
import sys

import pytest
from server_trials import measure, server_workload

from autotune.bundled import ROOT
from autotune.core.run import Status
from autotune.core.trial import TrialFailed
from autotune.measure.server.load_tools import read_results
from autotune.workloads.workload import Workload

EXAMPLES = ROOT / "configs" / "llm" / "tools"
VLLM = {
    "num_prompts": 8,
    "duration": 2.0,
    "completed": 8,
    "total_output_tokens": 80,
    "output_throughput": 40.0,
}
VLLM |= {"request_rate": "inf", "median_ttft_ms": 120.0, "median_itl_ms": 10.0, "p99_itl_ms": 10.0}
INFERENCE_PERF = {
    "successes": {
        "count": 8,
        "latency": {
            "time_to_first_token": {"median": 0.12},
            "inter_token_latency": {"mean": 0.01, "median": 0.01, "p99": 0.01},
            "time_per_output_token": None,
        },
        "throughput": {"output_tokens_per_sec": 40.0, "requests_per_sec": 4.0},
    },
    "failures": {"count": 0},
}
FMPERF = {
    "results": [
        {"worker_idx": request % 2, "request_idx": request // 2, "response_idx": token, "n_tokens": 1}
        | {"ok": True, "exclude": False, "exp_duration": 2.0, "duration_ms": 10.0 if token else 120.0}
        for request in range(8)
        for token in range(10)
    ],
    "energy": {},
}
EXPECTED = {"tokens_per_second": 40, "median_ttft_ms": 120, "median_itl_ms": 10}


def read(tmp_path, tool, report):
    (tmp_path / "out.json").write_text(json.dumps(report))
    return read_results(tool, tmp_path / "out.json", max_failed_share=0.01)


@pytest.mark.parametrize(
    ("tool", "report"), [("vllm-bench", VLLM), ("inference-perf", INFERENCE_PERF), ("fmperf", FMPERF)]
)
def test_the_same_load_gives_the_same_metrics_from_each_tool(tmp_path, tool, report):
    expected = EXPECTED | {"seconds": 2, "requests_per_second": 4, "p99_itl_ms": 10}
    expected |= {"total_output_tokens": 80, "failed_requests": 0}

    metrics = read(tmp_path, tool, report)

    assert {name: metrics[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("tool", "report", "reason"),
    [
        ("vllm-bench", VLLM | {"completed": 5}, "3 of 8 requests failed"),
        ("vllm-bench", VLLM | {"completed": 0, "failed": 8}, "8 of 8 requests failed"),
        ("inference-perf", {"successes": {"count": 0}, "failures": {"count": 8}}, "8 of 8 requests failed"),
        (
            "fmperf",
            {"results": [*FMPERF["results"], FMPERF["results"][0] | {"ok": False}]},
            "1 of 8 requests",
        ),
        ("vllm-bench", INFERENCE_PERF, "out.json has no 'duration'"),
        ("fmperf", [1], "cannot read out.json as a result of fmperf"),
    ],
)
def test_a_file_that_shows_failures_or_is_not_the_tools_fails_the_trial(tmp_path, tool, report, reason):
    with pytest.raises(TrialFailed, match=reason):
        read(tmp_path, tool, report)


def test_a_tool_gets_the_port_and_a_new_seed_and_its_file_gives_the_metrics(runner, tmp_path):
    (tmp_path / "tool.py").write_text(
        "import sys, urllib.request\n"
        "port, seed, path = sys.argv[1:]\n"
        "urllib.request.urlopen(f'http://127.0.0.1:{port}/health')\n"
        "print(seed, file=open('seeds', 'a'))\n"
        f"open(path, 'w').write({json.dumps(VLLM)!r})\n"
    )
    load = {"tool": "vllm-bench", "command": "{python} tool.py {port} {seed} {trial_dir}/vllm-infqps.json"}
    own = {"asked": {"file": "{trial_dir}/*.json", "json": "num_prompts"}}

    outcome = measure(runner, server_workload(tmp_path, load=load, metrics=own, repeats=2))

    assert outcome.metrics.items() >= (EXPECTED | {"seconds": 2, "asked": 8}).items(), outcome
    assert len({int(seed) for seed in (tmp_path / "seeds").read_text().split()}) == 2


def test_an_earlier_runs_file_is_not_taken_for_this_ones(runner, tmp_path):
    (tmp_path / "old.json").write_text(json.dumps(VLLM))
    load = {"tool": "vllm-bench", "command": "true", "results": "old.json"}

    outcome = measure(runner, server_workload(tmp_path, load=load))

    assert outcome.status == Status.WRONG_RESULT and "did not write old.json" in outcome.reason


def test_a_tool_that_fails_leaves_its_output_and_the_servers(runner, tmp_path):
    outcome = measure(
        runner, server_workload(tmp_path, load={"command": "sh -c 'echo no such dataset; exit 3'"})
    )

    assert outcome.reason == "the load command failed: exit status 3: no such dataset"
    assert "serving with 64 slots" in outcome.output and "no such dataset" in outcome.output


def write_program(path, code):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{sys.executable}\nimport sys, pathlib\n{code}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(("status", "outcome_status"), [("OK", Status.OK), ("PART_RPC", Status.CRASHED)])
def test_the_fmwork_example_reads_its_json(runner, tmp_path, status, outcome_status):
    report = json.dumps([{"ttft": 0.12, "itl": 10.0, "thp": 40.0, "status": status}], indent=4)
    write_program(tmp_path / "infer/vllm/runner", "pathlib.Path(sys.argv[2], 'server.log').touch()")
    write_program(tmp_path / "infer/vllm/process", f"open(sys.argv[2] + '/server.log'); print({report!r})")
    workload = Workload.from_file(EXAMPLES / "fmwork.toml")

    outcome = measure(runner, workload, inputs={"fmwork": str(tmp_path)}, repeats=1)

    assert outcome.status == outcome_status, outcome
    assert outcome_status != Status.OK or outcome.metrics.items() >= EXPECTED.items()


def test_the_optimum_benchmark_example_reads_its_report(runner, tmp_path):
    report = {"prefill": {"latency": {"p50": 0.12}}, "decode": {"throughput": {"value": 40.0}}}
    report |= {"per_token": {"latency": {"p50": 0.01, "p99": 0.02}}}
    write_program(
        tmp_path / "optimum-benchmark",
        f"open(sys.argv[5].split('=')[1] + '/benchmark_report.json', 'w').write({json.dumps(report)!r})",
    )
    workload = Workload.from_file(EXAMPLES / "optimum-benchmark.toml")

    outcome = measure(runner, workload, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}, repeats=1)

    assert outcome.metrics.items() >= EXPECTED.items(), outcome
