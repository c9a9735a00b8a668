"""The published data sets give the figures that are known for them."""

from collections import Counter, defaultdict

import pytest

from autotune.core.evidence import by_config
from autotune.core.values import key_of
from autotune.formats.prices import read_prices
from autotune.formats.reading import read_file
from autotune.space.space import Space
from autotune.stats.objective import Objective


def test_a_cache_its_t4_twin_and_their_t1_space_agree(data):
    folder = data / "gpu-kernels"
    cache = read_file(folder / "convolution" / "A6000.json.gz").runs
    twin = read_file(folder / "convolution_A6000_T4.json.gz").runs
    space = Space.from_json(read_file(folder / "convolution_T1.json").workloads[0].space)
    assert Counter(run.status for run in cache) == {"ok": 3889, "build_failed": 252, "crashed": 221}
    outcomes = [
        {key_of(r.config): (r.status, r.metrics.get("seconds")) for r in runs} for runs in (cache, twin)
    ]
    assert outcomes[0] == outcomes[1]
    assert set(map(key_of, space.listed)) == outcomes[0].keys()


def test_hpc_ds1(data):
    recorded = read_file(data / "laptop" / "measurements.jsonl")
    assert len(recorded.runs) + recorded.skipped == 3917
    assert (len(recorded.workloads), len({run.job for run in recorded.runs if run.ok})) == (10, 89)


def test_the_energy_of_a_trace(data, tmp_path):
    trace = data / "llm-serving" / "traces" / "Llama-3.1-8B_num_gpus_1_max_num_seqs_64.csv"
    (tmp_path / "m.csv").write_text(
        f"model_label,num_gpus,max_num_seqs,trace_file\nL,1,64,{trace.resolve()}\n"
    )
    metrics = read_file(tmp_path / "m.csv").runs[0].metrics
    found = [metrics[name] for name in ("seconds", "joules", "mean_watts")]
    assert found == pytest.approx([73.3, 44_611.5, 608.6], abs=0.05)


@pytest.mark.parametrize(("gpu", "count", "joules"), [("H100", 4, 0.479), ("B200", 2, 0.361)])
def test_least_energy_under_a_latency_limit(data, gpu, count, joules):
    recorded = read_file(data / "llm-serving" / "lm-arena-chat.json")
    objective = Objective(recorded.workloads[0].objective.metric, limits=("median_itl_ms <= 50",))
    model = {"model_id": "meta-llama/Llama-3.1-70B-Instruct"}
    best = objective.ranked(r for r in recorded.runs if (r.job.inputs, r.job.machine) == (model, gpu))[0]
    assert best.config == {"num_gpus": count, "max_num_seqs": 256}
    assert best.metrics["energy_per_token_joules"] == pytest.approx(joules, abs=5e-4)


def test_the_fastest_and_the_cheapest_instance(data):
    recorded, prices = (
        read_file(data / "aws-hpcg" / "runs.csv"),
        read_prices(data / "aws-hpcg" / "prices.csv"),
    )
    by_machine = defaultdict(list)
    for run in recorded.runs:
        by_machine[run.job.machine].append(run)
    ranked = recorded.workloads[0].objective.ranked
    speed = {name: ranked(by_config(runs))[0].metrics["gflops"] for name, runs in by_machine.items()}
    assert max((round(value, 2), name) for name, value in speed.items()) == (36.95, "hpc6a.48xlarge")
    assert max((round(speed[name] / prices[name], 1), name) for name in speed) == (38.7, "t4g.2xlarge")
