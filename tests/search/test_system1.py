import random

import pytest
from histories import BEST, SPACE, record, run_of, search, seconds, tuner

from autotune import Space, Tuner
from autotune.core.job import Machine
from autotune.jobs.jobs import open_job
from autotune.store.store import Store


def test_with_no_history_it_says_so_and_gives_the_default():
    pick = tuner().predict()
    assert pick.config == SPACE.default
    assert not pick.familiar
    assert pick.confidence < 0.1
    assert "no history" in pick.reasons[0]


def test_a_new_size_gets_the_best_with_its_time_and_runners_up():
    record()
    pick = tuner(400).predict()
    assert (pick.config, pick.familiar) == (BEST, True)
    assert pick.confidence > 0.85
    assert pick.failure_risk < 0.05
    assert 2 < pick.expected["low"] < seconds(BEST, 400) < pick.expected["high"] < 8
    assert len(pick.runners_up) == 3
    assert len(tuner().explain()["members"]) == 8


def test_the_nearest_sizes_decide():
    record(formula=lambda config, size: 1 + abs(config["tile"] - (8 if size < 400 else 64)))
    assert [tuner(size).predict().config["tile"] for size in (150, 800)] == [8, 64]


def test_jobs_that_disagree_give_a_low_confidence():
    rng = random.Random(0)
    record(formula=lambda config, size: rng.uniform(1, 3))
    assert tuner().predict().confidence < 0.4


@pytest.mark.parametrize("size", [100, 150], ids=["the same job", "another size"])
def test_thirteen_runs_improve_the_next_prediction(size):
    before = tuner(size).predict()
    search(tuner(100), 13)
    after = tuner(size).predict()
    assert seconds(after.config) <= 1.3 < seconds(before.config)
    assert after.confidence > before.confidence


def test_a_pick_is_never_both_confident_and_likely_to_fail():
    def fast_when_it_works(config, size):
        if config != BEST:
            return 10.0
        return None if size in (300, 500, 700) else 1.0

    record(formula=fast_when_it_works)
    assert tuner(400).predict().config != BEST
    for size in (120, 250, 400, 800):
        pick = tuner(size).predict()
        assert pick.confidence <= 1 - pick.failure_risk


def test_a_pick_fits_a_smaller_machine_by_what_recorded_runs_used():
    record(telemetry=lambda config: {"cores_busy": config["threads"], "cpu_use": 1.0})
    Store().save_machine(Machine("small", cores=2))
    assert tuner(machine="small").predict().config == {**BEST, "threads": 2}
    assert tuner(machine="small").ask() == {**BEST, "threads": 2}


def test_a_built_in_is_never_given_more_cores_or_devices_than_the_machine_has():
    store = Store()
    store.save_machine(Machine("large", cores=16, memory_gb=64, gpus=1))
    store.save_machine(Machine("small", cores=2, memory_gb=8))
    large = open_job("gemm", machine="large")
    store.add_all(
        run_of(large.job, c, 0.01 if c["device"] == "cuda" else 1 / c["ranks"] / c["threads"])
        for c in large.space.listed
    )
    assert large.tuner().predict().config["device"] == "cuda"
    pick = open_job("gemm", machine="small").tuner().predict().config
    assert (pick["device"], pick["ranks"] * pick["threads"]) == ("cpu", 2)


def test_history_serves_a_space_that_has_changed_since():
    record()
    space = Space({"tile": [16, 24, 40, 96], "threads": [1, 4], "layout": ["rows", "columns"]})
    pick = Tuner(space, workload="job", inputs={"size": 400}, machine="node").predict().config
    assert pick in ({**BEST, "tile": tile} for tile in (16, 24, 40))


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ({"size": 100_000}, "size=100000 is far from what was recorded (100 to 900)"),
        ({"machine": "other"}, "job has never run on other"),
    ],
)
def test_the_guard_gives_its_reason_and_lowers_the_confidence(job, reason):
    record()
    pick = tuner(**job).predict()
    assert not pick.familiar
    assert reason in pick.reasons
    assert pick.confidence < 0.85 < tuner().predict().confidence
    assert tuner(**job).ask() == BEST


def test_a_job_known_only_by_name_is_judged_against_its_whole_space():
    def loss(config):
        return 0.4 + (config["rate"] * 100 - 1) ** 2 + config["layers"] / 10

    space = Space({"rate": {"low": 1e-4, "high": 0.1, "log": True}, "layers": [1, 2, 3, 4]})
    searching = Tuner(space, workload="mlp")
    for config in space.sample(random.Random(0), 12):
        searching.tell(config, loss(config))
    assert open_job("mlp").space.to_json() == space.to_json()
    assert open_job("mlp").tuner().predict().confidence < 0.7


def test_an_input_that_is_a_file_is_forecast_by_its_size(tmp_path, monkeypatch):
    def on(name, **options):
        return Tuner(SPACE, workload="pack", inputs={"file": name}, machine="node", **options)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "small.log").write_bytes(b"x" * 1000)
    (tmp_path / "large.log").write_bytes(b"x" * 14_000)
    search(on("small.log"), 20)
    # The size that counts is the one that it had when it ran.
    (tmp_path / "small.log").write_bytes(b"x" * 14_000)
    for pick in (on("large.log").predict(), on("small.log", fresh=True).predict()):
        assert pick.expected["estimate"] == pytest.approx(14 * seconds(pick.config), rel=0.2)
        assert "the bytes of file, 14000, are far from what was recorded (1000)" in pick.reasons
    # Of a name alone nothing is known, and the interval says so.
    unknown = on("elsewhere.log").predict()
    assert unknown.expected["high"] > 14 * seconds(unknown.config)
