import random

import pytest
from histories import BEST, SPACE, follow, record, run_of, search, seconds, tuner

from autotune import Objective, Tuner
from autotune.search.policies import make_policy
from autotune.search.stopping import likely_left

START = {"tile": 8, "threads": 1, "layout": "rows"}


def at_400(config):
    return seconds(config, 400)


def test_single_changes_lead_to_the_best_and_stop_there():
    record()
    tuning, config, steps = tuner(), START, 0
    tuning.tell(config, at_400(config))
    while not (move := tuning.decide(config)).stop:
        probabilities = [option["probability"] for option in move.options]
        assert sum(probabilities) == pytest.approx(1)
        assert move.confidence == max(probabilities)
        assert move.config in SPACE.neighbours(config)
        assert move.reasons[0].startswith("changing")
        config, steps = move.config, steps + 1
        tuning.tell(config, at_400(config))
    assert (config, steps) == (BEST, 5)


@pytest.mark.parametrize("result", [None, 1000.0], ids=["failed", "slower"])
def test_a_move_that_did_not_work_is_not_offered_again(result):
    record()
    tuning = tuner()
    tuning.tell(START, at_400(START))
    move = tuning.decide(START).config
    tuning.tell(move, result)
    assert move not in [option["config"] for option in tuning.decide(START).options]


def test_strange_telemetry_is_flagged_and_put_in_words():
    record(telemetry=lambda config: {"cpu_use": 0.95})
    tuning = tuner()
    tuning.observe(run_of(tuning.job, START, at_400(START), telemetry={"cpu_use": 0.1}))
    move = tuning.decide(START)
    assert not move.familiar
    assert "its CPU use is 10%, where recorded runs had 95% to 95%" in move.reasons
    assert "it used only 10% of the cores that it was given" in move.reasons


def test_a_plan_that_goes_as_predicted_takes_one_run():
    record()
    policy = make_policy("plan", planning := tuner())
    assert [move.config for move in follow(policy, planning, at_400)] == [BEST]
    assert "ran as predicted" in policy.stop_reason


@pytest.mark.parametrize(
    ("result", "cause"),
    [(None, "the pick gave no valid result"), (40.0, "the pick did worse than predicted")],
)
def test_system_2_steps_in_when_the_pick_disappoints(result, cause):
    record()
    policy = make_policy("plan", planning := tuner())
    moves = follow(policy, planning, lambda config: result if config == BEST else at_400(config))
    assert f"System 2 stepped in because {cause}" in moves[1].reasons
    assert min(at_400(move.config) or 99 for move in moves[1:]) < 1.45 * at_400(BEST)


@pytest.mark.parametrize("mode", ["plan", "tune"])
def test_with_no_history_they_still_find_the_best_without_trying_everything(mode):
    moves = follow(make_policy(mode, tuning := tuner()), tuning)
    assert moves[0].config == SPACE.default
    assert tuning.predict().config == BEST
    assert len(moves) < 25


def test_tune_takes_a_shortcut_that_history_knows():
    record()
    moves = follow(make_policy("tune", tuning := tuner(), start=START), tuning, at_400)
    assert [move.config for move in moves] == [START, BEST]


def test_a_sweep_stops_early_at_the_best_and_says_so_unless_told_not_to():
    policy = make_policy("sweep", sweeping := Tuner(SPACE))
    assert len(follow(policy, sweeping)) < 30
    assert sweeping.predict().config == BEST
    assert policy.stop_reason.startswith("stopped early")
    assert len(follow(make_policy("sweep", whole := Tuner(SPACE), early_stop=False), whole)) == 40


def test_what_is_likely_left_shrinks_and_covers_the_truth():
    def bowl(config):
        return 1 + ((config["x"] - 13) / 9) ** 2 + ((config["y"] - 4) / 9) ** 2

    sweeping, said = Tuner({"x": range(20), "y": range(20)}), {}
    for count in range(1, 31):
        sweeping.tell(config := sweeping.ask(), bowl(config))
        said[count] = likely_left(sweeping.beliefs, [best := sweeping.best()])
        assert said[count] is None or bowl(best) - 1 <= said[count]
    assert said[7] is None and said[30] < min(said[8], 0.1)
    slowest = max((run.config for run in sweeping.runs), key=bowl)
    assert likely_left(sweeping.beliefs, [slowest]) > 1


def test_a_sweep_of_two_objectives_does_not_stop_when_only_the_first_is_at_its_best():
    sweeping = Tuner({"level": range(1, 31)}, objective=[Objective("seconds"), Objective("bytes")])
    policy = make_policy("sweep", sweeping)
    while move := policy.next():
        sweeping.tell(move.config, [1.2 ** move.config["level"], 0.9 ** move.config["level"]])
    assert len(sweeping.frontier()) == 30


def test_a_sweep_does_not_give_up_on_a_needle_while_all_runs_are_alike():
    rng, needle = random.Random(0), {"tile": 64, "threads": 2, "layout": "rows"}
    policy = make_policy("sweep", sweeping := Tuner(SPACE))
    follow(policy, sweeping, lambda config: 0.5 if config == needle else rng.uniform(1, 1.01))
    assert sweeping.predict().config == needle


def test_runs_that_gather_at_the_top_do_not_spoil_the_estimate_of_a_slow_configuration():
    def steep(config, size=400):
        return (value := seconds(config, 100)) and size * value**4

    record(formula=steep)
    tuning, slow = tuner(), {"tile": 8, "threads": 1, "layout": "rows"}
    search(tuning, 5, steep)
    (estimate,) = tuning.estimate([slow])
    assert estimate.value == pytest.approx(steep(slow), rel=0.2)


def test_with_nothing_to_go_by_no_move_is_likelier_than_another():
    tuning = tuner()
    for _ in range(2):
        move = tuning.decide(START)
        assert move.confidence == pytest.approx(1 / len(move.options))
        assert move.expected is None
        assert "nothing speaks for it or against it" in move.reasons[0]
        tuning.tell(START, 1.0)


def test_history_that_has_become_wrong_does_not_trap_the_search():
    knobs = {"engine": ["a", "b", "c", "d"], **{f"flag{n}": [0, 1] for n in range(7)}}

    def timed(engines):
        return lambda config: engines[config["engine"]] * (1 + sum(list(config.values())[1:]) / 50)

    before = timed({"a": 1, "b": 30, "c": 3, "d": 40})
    after = timed({"a": 1, "b": 0.1, "c": 3, "d": 40})
    for seed in range(3):
        search(Tuner(knobs, f"solver{seed}", fingerprint="before", seed=seed), 30, before)
        tried = search(Tuner(knobs, f"solver{seed}", fingerprint="after", seed=seed), 14, after)
        assert tried[0]["engine"] == "a"
        assert min(map(after, tried)) < 0.12
