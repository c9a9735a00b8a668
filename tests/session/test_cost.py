import pytest
from commandline import autotune, autotune_json

from autotune.fleet.placement import Offer, rank


def test_the_fastest_and_the_cheapest_instance_for_hpcg(data):
    autotune("import", data / "aws-hpcg/runs.csv", "--workload", "hpcg")
    fastest = autotune_json("best", "hpcg", "--across-machines")
    assert (fastest["machine"], fastest["metrics"]["gflops"]) == (
        "hpc6a.48xlarge",
        pytest.approx(36.95, abs=0.01),
    )
    cheapest = autotune_json("best", "hpcg", "--prices", data / "aws-hpcg/prices.csv")
    assert (cheapest["machine"], cheapest["per_dollar"]) == ("t4g.2xlarge", pytest.approx(38.7, abs=0.05))


def test_best_chooses_again_under_other_limits(data):
    autotune("import", data / "llm-serving/lm-arena-chat.json", "--workload", "chat")
    job = ["best", "chat", "--input", "model_id=meta-llama/Llama-3.1-70B-Instruct"]
    job += ["--minimize", "energy_per_token_joules", "--limit"]
    for machine, gpus, joules in [("H100", 4, 0.479), ("B200", 2, 0.361)]:
        best = autotune_json(*job, "median_itl_ms <= 50", "--machine", machine, "--pareto")
        assert (best["config"]["num_gpus"], best["config"]["max_num_seqs"]) == (gpus, 256)
        assert best["metrics"]["energy_per_token_joules"] == pytest.approx(joules, abs=0.001)
        latencies = [point["metrics"]["median_itl_ms"] for point in best["pareto"]]
        assert len(latencies) > 3 and latencies == sorted(latencies, reverse=True)
    assert "the closest is" in autotune(*job, "median_itl_ms <= 1", "--machine", "H100", status=1).stderr


def test_a_queue_counts_against_a_faster_machine():
    offers = [
        Offer("a", "fast", 10, seconds=1),
        Offer("b", "slow", seconds=5),
        Offer("c", "tiny", reason="no GPU"),
    ]
    assert [(offer.node, offer.reason) for offer in rank(offers)] == [
        ("b", ""),
        ("a", "it would finish in 11 s (10 s of that in its queue), against 5 s"),
        ("c", "no GPU"),
    ]


def test_a_time_that_is_only_assumed_is_marked():
    winner, loser = rank([Offer("a", "small"), Offer("b", "big", 10.0, seconds=5.0)])
    assert (winner.assumed, loser.assumed) == (True, False)
    assert loser.reason.endswith("the time on small is only assumed")
