"""Ramps and shared starts, on real processes."""

import json
import sys

import pytest
from benches import sweep_here
from clusters import is_alive, lines_of
from commandline import autotune, autotune_json
from server_trials import FAKE_SERVER, measure, server_workload

import autotune as api
from autotune.jobs.answers import prediction
from autotune.jobs.jobs import open_job
from autotune.workloads.workload import Workload

# It notes each start and each load, and the load's figures follow a formula.
SERVER = """
import os, socket, sys
with open("log", "a") as log:
    print("start", sys.argv[2], os.getpid(), file=log)
open("server", "w").write(f"{os.getpid()} {sys.argv[2]}")
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    listener.accept()[0].close()
"""
LOAD = """
read pid size < server
echo "load $size $1" >> log
[ -f slower ] && size=$((size / 2))
[ -f hazard ] && . ./hazard
echo "served $1 in $((100 * $1 / size)) ms"
"""
SPEC = """
run = "{python} -S server.py {port} {size}"
knobs.size = [20, 40]
knobs.users = { low = 1, high = 512, ramp = true }
server.ready = "tcp"
load.command = "sh load.sh {users}"
metrics.served.regex = 'served (\\d+)'
metrics.p99_ms.regex = 'in (\\d+) ms'
objective = { maximize = "served", limits = ["p99_ms <= 100"] }
"""
PLAIN = SPEC.replace("{ low = 1, high = 512, ramp = true }", "[5, 10, 20]")


def job(folder, spec=SPEC):
    (folder / "server.py").write_text(SERVER)
    (folder / "load.sh").write_text(LOAD)
    (folder / "job.toml").write_text(spec)
    return folder / "job.toml"


def loads_of_each_start(folder):
    starts = []
    for line in lines_of(folder / "log"):
        kind, _, value = line.split()
        starts.append([]) if kind == "start" else starts[-1].append(int(value))
    return starts


def test_each_configuration_is_judged_at_its_own_capacity_and_every_look_up_has_the_level(tmp_path):
    path = job(tmp_path)
    printed = autotune("sweep", path).stdout

    assert "# under a load with users=40" in printed and "over the limit" in printed
    starts = loads_of_each_start(tmp_path)
    assert max(map(len, starts)) <= 8 and len(starts[-1]) == 1
    [listed] = autotune_json("history")
    result = autotune_json("history", "--id", listed["id"])
    assert result["verdict"] == "better" and result["speedup"]["estimate"] == pytest.approx(2)
    assert result["best"]["config"] == {"size": 40, "users": 40} == api.best_config(path)
    assert result["baseline"]["config"] == {"size": 20, "users": 20}
    curve = result["curves"]["best"]["loads"]
    assert len({load["level"] for load in curve}) > 3
    assert all(load["metrics"]["p99_ms"] == 100 * load["level"] // 40 for load in curve)

    stricter = api.best_config(path, limits=["p99_ms <= 80"])
    assert stricter["size"] == 40 and 20 <= stricter["users"] <= 32
    traded = autotune_json("best", path, "--pareto", "--limit", "p99_ms <= 80")
    assert traded["config"] == stricter and stricter in [point["config"] for point in traded["pareto"]]
    autotune("report", path, "-o", tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text()
    assert "Latency against throughput" in report and ">ramp<" not in report and "users=ramp" not in report
    predicted = prediction(open_job(path))
    assert predicted.config == {"size": 40, "users": 40}
    assert all(other["config"]["size"] != 40 for other in predicted.runners_up)

    assert autotune_json("check", path)["config"] == {"size": 40, "users": 40}
    assert {level for loads in loads_of_each_start(tmp_path)[len(starts) :] for level in loads} == {20, 40}
    (tmp_path / "slower").touch()
    assert "now breaks p99_ms <= 100" in autotune("check", path, status=1).stdout


@pytest.mark.parametrize("hazard", ["exit 1", "kill -9 $pid; sleep 0.2", "sleep 60"])
def test_a_level_may_fail_or_hang_or_end_the_server(tmp_path, hazard):
    (tmp_path / "hazard").write_text(f'if [ "$1" -gt 16 ]; then {hazard}; fi')
    spec = SPEC.replace("[20, 40]", "[40]").replace("low = 1, high = 512", "values = [2, 4, 8, 16, 32]")

    result = sweep_here(job(tmp_path, spec + "server.stall_timeout = 1"), confirm=False)

    assert result.config == {"size": 40, "users": 16}
    assert [load["level"] for load in result["curves"]["best"]["loads"] if load["failure"]] == [32]
    assert len(loads_of_each_start(tmp_path)) == (1 if hazard == "exit 1" else 2)


def test_the_timeout_is_for_each_load_and_ends_only_that_level(tmp_path):
    (tmp_path / "hazard").write_text('if [ "$1" -gt 2 ]; then sleep 60; else sleep 0.4; fi')
    spec = SPEC.replace("[20, 40]", "[40]").replace("low = 1, high = 512", "values = [1, 2, 4]")

    result = sweep_here(job(tmp_path, "timeout = 1.5" + spec), confirm=False)

    assert result.config["users"] == 2
    assert any("within the timeout" in load["failure"] for load in result["curves"]["best"]["loads"])


def test_a_limit_may_be_relative_to_the_default_at_its_own_level(tmp_path):
    limits = ("p99_ms <= 100", "served <= 1.5 * default.served")

    result = sweep_here(job(tmp_path), limits=limits, confirm=False)

    assert (result.baseline.config["users"], result.config) == (20, {"size": 40, "users": 30})


def test_the_highest_level_on_offer_is_not_called_a_capacity(tmp_path):
    result = sweep_here(job(tmp_path, SPEC.replace("512", "8").replace("[20, 40]", "[20]")), confirm=False)

    assert result.config["users"] == 8 and "may carry more" in result.warnings[0]


def test_a_ramp_over_many_inputs_gives_a_level_that_holds_on_all(tmp_path):
    spec = SPEC.replace("512", '"most"').replace("[20, 40]", "[20]") + "inputs.most = 64"

    result = sweep_here(job(tmp_path, spec), rows=[{"most": 8}, {"most": 64}], one_config=True, confirm=False)

    assert result.config == {"size": 20, "users": 8}


def test_configurations_that_differ_only_in_their_load_share_a_start(tmp_path):
    result = sweep_here(job(tmp_path, PLAIN), exhaustive=True, confirm=False)

    assert [sorted(loads) for loads in loads_of_each_start(tmp_path)] == [[5, 10, 20]] * 2
    assert all(
        run.metrics["p99_ms"] == 100 * run.config["users"] // run.config["size"] for run in result.runs
    )
    assert not is_alive(int((tmp_path / "server").read_text().split()[0]))


def test_runs_from_when_the_level_was_an_ordinary_knob_open_but_stand_for_no_ramp(tmp_path):
    path = job(tmp_path, PLAIN.replace("[20, 40]", "[40]"))
    sweep_here(path, confirm=False)
    job(tmp_path, SPEC.replace("[20, 40]", "[40]"))

    assert api.best_config(path) == {"size": 40, "users": 20}
    assert sweep_here(path, resume=True, confirm=False).config == {"size": 40, "users": 40}


def test_each_has_a_start_of_its_own_when_prepare_resets_the_data(tmp_path):
    sweep_here(job(tmp_path, "prepare = 'true'" + PLAIN.replace("[20, 40]", "[20]")), confirm=False)

    assert list(map(len, loads_of_each_start(tmp_path))) == [1, 1, 1]


def test_what_an_earlier_load_left_behind_does_not_make_a_result_wrong(tmp_path):
    spec = PLAIN.replace("[20, 40]", "[20]") + "verify.command = ['sh', '-c', 'tail -2 log | grep -c load']"

    result = sweep_here(job(tmp_path, spec), confirm=False)

    assert [run.ok for run in result.runs] == [True] * 3 and not any(run.failures for run in result.runs)


def test_a_rate_that_only_fills_the_queue_is_not_carried(tmp_path):
    run = [sys.executable, str(FAKE_SERVER), "--port", "{port}", "--slots", "1", "--prefill", "0.02"]
    spec = f"""
        run = {json.dumps(run)}
        knobs.rate = {{ values = [25, 200], ramp = true }}
        server = {{}}
        load = {{ rate = "rate", requests = 24, warmup = 0, output_tokens = 2 }}
        objective = {{ maximize = "requests_per_second", limits = ["median_itl_ms <= 500"] }}
    """

    result = sweep_here(job(tmp_path, spec), confirm=False)

    assert result.config == {"rate": 25}
    assert any("falls behind" in load["failure"] for load in result["curves"]["best"]["loads"])


RAMP = {"low": 1, "high": 8, "ramp": True}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"server": None, "load": None}, "needs a .server. table"),
        ({"run": "serve {port} {users}"}, "only .load. may read it, but `run` does"),
        ({"derived": {"slots": "2 * users"}, "env": {"SLOTS": "{slots}"}}, "but `env.SLOTS` does"),
        ({"constraints": ["users < 4"]}, "but `constraints` does"),
        ({"load": {}}, "nothing in .load. reads this ramp"),
        ({"default": {"users": 2}}, "remove it from .default."),
        ({"knobs": {"users": RAMP, "rate": RAMP}}, "one ramp at most"),
        ({"knobs": {"users": RAMP | {"low": 0}}}, "numbers above 0"),
        ({"knobs": {"users": {"values": ["few"], "ramp": True}}}, "numbers above 0"),
        ({"objective": {"maximize": "goodput"}}, "goodput needs limits on each request"),
        ({"load": {"concurrency": "users", "slo": {"ttft": 5}}}, "did you mean 'ttft_ms'"),
    ],
)
def test_a_ramp_is_refused_where_it_cannot_work(tmp_path, keys, message):
    table = {"name": "job", "run": "serve {port}", "knobs": {"users": RAMP}, "server": {}}
    table |= {"load": {"concurrency": "users"}} | keys
    table = {key: value for key, value in table.items() if value is not None}

    with pytest.raises(api.InputError, match=message):
        sweep_here(Workload.from_table(table, tmp_path, "job.toml"))


@pytest.mark.parametrize(
    ("slo", "good"), [({"ttft_ms": 495}, 1), (["ttft_ms <= 5000", "tpot_ms <= 5000"], 3), ({"itl_ms": 10}, 0)]
)
def test_goodput_counts_the_requests_that_each_met_the_limits(runner, tmp_path, slo, good):
    """One at a time is served, so they wait 0.2, 0.5 and 0.8 s for their first token."""
    load = {"concurrency": 3, "requests": 3, "warmup": 0, "output_tokens": 2, "slo": slo}

    metrics = measure(
        runner, server_workload(tmp_path, "--slots 1 --prefill 0.2 --gap 0.1", load=load)
    ).metrics

    assert metrics["goodput"] * metrics["seconds"] == pytest.approx(good)


# It has every reply ready, so the load generator does nearly all the work.
INSTANT_SERVER = """
import socket, sys
chunks = b'data: {"choices": [{"delta": {"content": "a"}}]}\\n\\n' * 40000
end = b'data: {"choices": [], "usage": {"completion_tokens": 40000}}\\n\\ndata: [DONE]\\n\\n'
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    with listener.accept()[0] as line:
        request = line.recv(65536)
        while request.startswith(b"POST") and not request.endswith(b"}"):
            request += line.recv(65536)
        line.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + (chunks + end) * request.startswith(b"POST"))
"""


def test_a_load_generator_that_is_the_bottleneck_is_named(tmp_path):
    (tmp_path / "instant.py").write_text(INSTANT_SERVER)
    spec = """
        run = "{python} -S instant.py {port} {x}"
        knobs.x = [1]
        server = {}
        load = { concurrency = 2, requests = 12, warmup = 0, model = "any" }
        objective.maximize = "tokens_per_second"
    """

    result = sweep_here(job(tmp_path, spec), confirm=False)

    assert any("load generator was the bottleneck" in warning for warning in result.warnings)


def test_a_tuner_that_runs_no_server_refuses_a_ramp():
    with pytest.raises(api.InputError, match=r"needs a spec with a .server."):
        api.Space({"users": RAMP})
