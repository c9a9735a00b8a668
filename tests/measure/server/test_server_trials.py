"""Real server processes with known delays. A busy machine lengthens delays, so most bounds are lower ones."""

import json
import socket

import psutil
import pytest
from server_trials import measure, requests_seen, server_workload

from autotune.core.run import Status
from autotune.measure.process.handle import Keeper
from autotune.workloads.servers import SERVER_METRICS

SMALL = {"concurrency": 2, "requests": 4, "output_tokens": 4, "warmup": 1}


def test_metrics_follow_the_servers_delays_and_its_own_token_count(runner, tmp_path):
    options = "--loading 0.3 --prefill 0.1 --gap 0.03 --tokens-per-chunk 3"
    outcome = measure(runner, server_workload(tmp_path, options, load=SMALL | {"output_tokens": 18}))

    metrics = outcome.metrics
    assert outcome.status == Status.OK, outcome
    assert {"seconds", *SERVER_METRICS} - {"joules_per_token"} <= metrics.keys()
    assert (metrics["total_output_tokens"], metrics["failed_requests"]) == (72, 0)
    assert metrics["tokens_per_second"] == pytest.approx(72 / metrics["seconds"])
    assert metrics["seconds"] >= 0.5 and outcome.samples == (metrics["seconds"],)
    assert metrics["startup_seconds"] >= 0.3
    assert metrics["median_ttft_ms"] >= 100
    assert metrics["median_itl_ms"] > metrics["median_tpot_ms"] > 0
    seen = requests_seen(tmp_path)
    assert len(seen) == 5 and max(request["in_flight"] for request in seen) == 2
    assert seen[0]["body"]["model"] == "fake-model"
    assert not psutil.pid_exists(seen[0]["pid"])


def test_first_token_is_the_first_reasoning_token_and_not_the_role_chunk(runner, tmp_path):
    load = {"concurrency": 1, "requests": 1, "output_tokens": 2, "warmup": 0}
    outcome = measure(runner, server_workload(tmp_path, "--prefill 0.2 --thinking 1.5", load=load))

    assert 200 <= outcome.metrics["median_ttft_ms"] < 1700


@pytest.mark.parametrize(
    ("fault", "status", "reason"),
    [
        ("die", Status.CRASHED, "ended under load: exit status 1: engine: illegal memory access"),
        ("out_of_memory", Status.OUT_OF_MEMORY, "out of memory under load: OutOfMemoryError"),
        ("error_event", Status.CRASHED, "an error event in the stream: the engine is dead"),
        ("unhealthy", Status.CRASHED, "not healthy after the load: /health answers HTTP 503"),
        ("refuse", Status.CRASHED, "HTTP 400: the prompt is longer than the context"),
    ],
)
def test_a_server_that_starts_well_and_fails_under_load_is_a_failure(runner, tmp_path, fault, status, reason):
    outcome = measure(runner, server_workload(tmp_path, f"--fault {fault} --after 3", load=SMALL))

    assert (outcome.status, outcome.metrics) == (status, {})
    assert reason in outcome.reason
    assert outcome.output


def test_a_stalled_server_leaves_a_reason_and_its_log_and_is_killed(runner, tmp_path):
    limits = {"stall_timeout": "1s", "stop_timeout": "0.1s"}
    outcome = measure(runner, server_workload(tmp_path, "--fault stall --after 2", load=SMALL, server=limits))

    assert outcome.status == Status.TIMEOUT
    assert "stalled: no token for 1 s" in outcome.reason and "1 of 4 requests answered" in outcome.reason
    assert "waiting for a worker that will never answer" in outcome.output
    assert not psutil.pid_exists(requests_seen(tmp_path)[0]["pid"])


def test_waiting_in_the_queue_of_a_working_server_is_no_stall(runner, tmp_path):
    load = {"concurrency": 6, "requests": 6, "output_tokens": 6, "warmup": 0}
    workload = server_workload(tmp_path, "--slots 1 --gap 0.05", load=load, server={"stall_timeout": "1s"})

    assert measure(runner, workload).metrics["p99_ttft_ms"] > 1000


def test_a_server_that_never_gets_ready_times_out(runner, tmp_path):
    outcome = measure(runner, server_workload(tmp_path, "--loading 600", server={"start_timeout": "0.3s"}))

    assert outcome.status == Status.TIMEOUT and "not ready within 300 ms (start_timeout)" in outcome.reason


@pytest.mark.parametrize(
    ("options", "keys", "reason"),
    [
        ("--fault bad_option", {}, "before it was ready: exit status 1: error: unrecognized arguments"),
        ("", {"run": "no-such-server --port {port}"}, "cannot start no-such-server"),
        ("", {"run": "true {port}"}, "must stay in the foreground"),
        ("", {"server": {"health": "/helth"}}, "/helth answers HTTP 404"),
    ],
)
def test_a_server_that_cannot_start_says_why(runner, tmp_path, options, keys, reason):
    outcome = measure(runner, server_workload(tmp_path, options, **keys))

    assert outcome.status == Status.CRASHED and reason in outcome.reason


def test_failures_within_the_allowed_share_are_counted_and_add_no_tokens(runner, tmp_path):
    load = SMALL | {"max_failed_share": 0.25}
    outcome = measure(runner, server_workload(tmp_path, "--fault refuse_one --after 2", load=load))

    assert (outcome.metrics["failed_requests"], outcome.metrics["total_output_tokens"]) == (1, 12)


@pytest.mark.parametrize("own_prompts", [False, True])
def test_a_prefix_cache_that_outlives_the_server_is_never_hit(runner, tmp_path, own_prompts):
    (tmp_path / "mine.txt").write_text("Name a river.\nName a mountain.\n")
    load = {"concurrency": 4, "requests": 4, "output_tokens": 2, "warmup": 1}
    load |= {"prompts": "mine.txt"} if own_prompts else {}
    workload = server_workload(tmp_path, "--cache cache", load=load)

    for _ in range(2):
        assert measure(runner, workload).status == Status.OK

    assert [request["hit"] for request in requests_seen(tmp_path)] == [False] * 10


def test_own_conversations_arrive_whole_in_every_repeat(runner, tmp_path):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Grüß dich"}]
    (tmp_path / "chat é.jsonl").write_text(json.dumps({"messages": turns, "max_tokens": 3}))
    load = {"prompts": "chat é.jsonl", "requests": 1, "warmup": 0, "body": {"temperature": 0}}

    outcome = measure(runner, server_workload(tmp_path, load=load, repeats=2))

    first, second = (request["body"] for request in requests_seen(tmp_path))
    assert len(outcome.samples) == 2 and first["max_tokens"] == 3
    assert first["messages"][1] == turns[1] and first["temperature"] == 0
    assert first["messages"][0]["content"].endswith("] Be brief.")
    assert first["messages"][0] != second["messages"][0]


def test_at_a_rate_requests_do_not_wait_for_replies(runner, tmp_path):
    load = {"rate": 40, "requests": 12, "output_tokens": 2, "warmup": 0, "api": "completions"}
    outcome = measure(runner, server_workload(tmp_path, "--prefill 0.5 --fault no_health_path", load=load))

    seen = requests_seen(tmp_path)
    assert outcome.metrics["total_output_tokens"] == 24 and "prompt" in seen[0]["body"]
    assert max(request["in_flight"] for request in seen) > 4
    assert outcome.metrics["seconds"] > 0.5 + 0.2


def test_the_load_ignores_proxies_and_sends_the_servers_key(runner, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.setblocking(False)
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        env = dict.fromkeys(["http_proxy", "HTTP_PROXY", "all_proxy"], url) | {"no_proxy": "", "NO_PROXY": ""}
        outcome = measure(runner, server_workload(tmp_path, env=env | {"VLLM_API_KEY": "abc"}), timeout=30)

        assert outcome.status == Status.OK
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert requests_seen(tmp_path)[0]["key"] == "Bearer abc"


def test_metric_rules_read_the_servers_log(runner, tmp_path):
    workload = server_workload(tmp_path, "--slots 7", metrics={"slots_used": {"regex": r"with (\d+) slots"}})

    assert measure(runner, workload).metrics["slots_used"] == 7


def test_the_verify_command_runs_while_the_server_is_up(runner, tmp_path):
    ask = "import http.client as h; c = h.HTTPConnection('127.0.0.1', {port}); c.request('GET', '/v1/models')"
    verify = {"command": ["{python}", "-c", ask + "; print(c.getresponse().read())"]}
    workload = server_workload(tmp_path, verify=verify)

    result = measure(runner, workload).result

    assert result is not None
    other = server_workload(tmp_path, verify={"command": "echo another answer"})
    assert measure(runner, other, expected=result).status == Status.WRONG_RESULT


def test_energy_covers_the_load_and_not_the_start(tmp_path, monkeypatch):
    (tmp_path / "pynvml.py").write_text(
        "import time\n"
        "NVMLError = OSError\n"
        "nvmlInit = nvmlDeviceGetHandleByIndex = lambda *_: None\n"
        "nvmlDeviceGetPowerUsage = lambda _: 300_000\n"
        "nvmlDeviceGetTotalEnergyConsumption = lambda _: time.perf_counter() * 300_000\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Keeper() as metered:
        outcome = measure(metered, server_workload(tmp_path, "--loading 1 --prefill 0.6"), gpu_ids=("0", "1"))

    metrics = outcome.metrics
    assert metrics["mean_watts"] == pytest.approx(600, rel=0.2)
    assert metrics["seconds"] <= outcome.power_trace[-1][0] < metrics["seconds"] + metrics["startup_seconds"]
    assert metrics["joules_per_token"] == pytest.approx(metrics["joules"] / 16)
