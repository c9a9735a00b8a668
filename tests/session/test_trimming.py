"""The winner keeps only the changes that help, and each has a measured effect."""

import math
import random
from dataclasses import replace

import pytest
from benches import FormulaRunner, run_on

import autotune
from autotune.jobs.answers import as_last_swept
from autotune.jobs.jobs import open_job
from autotune.reports.effect_words import effects_in_a_sentence
from autotune.reports.results import Results
from autotune.runners.watcher import Watcher
from autotune.stats.objective import Objective
from autotune.stats.verdict import Verdict

SWITCHES = {name: [0, 1] for name in "abcdefgh"}
ALL_ON = dict.fromkeys(SWITCHES, 1)
ONLY_B = dict.fromkeys(SWITCHES, 0) | {"b": 1}


def swept(job, formula, **options):
    """A sweep whose search finds nothing but the default and the winner."""
    runner = FormulaRunner(formula)
    first = [options.pop("winner", ALL_ON)]
    return run_on(runner, job, **{"first": first, "budget": 2, **options}), runner


def changed(result):
    return "".join(name for name, value in result.config.items() if value)


def speedups(result):
    return {effect.knob: effect.speedup and round(effect.speedup.estimate, 2) for effect in result.effects}


def two_count(config):
    return 12 / (1 + config["b"]) / (1 + 0.2 * config["g"])


def test_only_the_changes_that_help_stay_and_every_look_up_has_them(job):
    result, _ = swept(job(knobs=SWITCHES), two_count)
    assert changed(result) == "bg" and result.speedup.estimate == pytest.approx(2.4)
    assert list(speedups(result).items()) == [("b", 2.0), ("g", 1.2)]
    assert result["effects"][0].items() >= {"knob": "b", "default": 0, "value": 1}.items()
    assert (result["trimmed_changes"], result["tally"]) == (6, {"ok": 2})
    assert autotune.best_config("job") == result.config
    stored = Results(as_last_swept(open_job("job")))
    assert "2.00x" in stored.summary() and "undid 6 other changes" in stored.summary()
    assert stored.effects_plot().data[0].x == pytest.approx((2, 1.2))


def test_a_verdict_stored_with_importance_still_opens(job):
    result, _ = swept(job(knobs=SWITCHES), two_count)
    data = result.answer.to_json() | {"importance": {"b": 1.0}}
    del data["effects"]
    assert Verdict.from_json(data, result.job).effects == []


def test_without_trimming_nothing_more_runs(job):
    result, runner = swept(job(knobs=SWITCHES), two_count, trim=False)
    assert result.config == ALL_ON and result["effects"] == []
    assert len({str(order.config) for order in runner.orders}) == 2


def test_one_change_costs_no_run_and_its_effect_is_the_verdicts(job):
    result, runner = swept(job(knobs=SWITCHES), two_count, winner=ONLY_B)
    _, untrimmed = swept(job("other", knobs=SWITCHES), two_count, winner=ONLY_B, trim=False)
    assert len(runner.orders) == len(untrimmed.orders)
    assert [effect.speedup for effect in result.effects] == [result.speedup]
    assert effects_in_a_sentence(result.answer) == "One change gives all of it: b=1, in place of 0."


def test_changes_that_help_only_together_stay_together(job):
    result, _ = swept(job(knobs=SWITCHES), lambda c: 5 if c["c"] and c["f"] else 10 + c["c"] + c["f"])
    assert speedups(result) == {"c": 2.2, "f": 2.2}


def test_small_gains_that_add_up_are_kept(job):
    rng = random.Random(0)
    result, _ = swept(job(knobs=SWITCHES), lambda c: 10 * 0.98 ** sum(c.values()) * rng.gauss(1, 0.01))
    assert len(changed(result)) >= 7


@pytest.mark.parametrize("seed", range(3))
def test_slight_gains_go_although_an_untrimmed_rival_is_then_ahead(job, seed):
    """On a quiet machine, six changes of 0.3% each add up to a loss that shows. `spare` does nothing."""
    rng = random.Random(seed)

    def seconds(config):
        slight = sum(config[name] for name in "cdefgh")
        return 10 / (1 + config["b"]) * 0.997**slight * rng.gauss(1, 0.001)

    equals = [ALL_ON | {"spare": value} for value in range(8)]
    result, _ = swept(job(knobs=SWITCHES | {"spare": list(range(8))}), seconds, first=equals, budget=9)
    assert changed(result) == "b"
    # One trimming is enough. The rivals are not each trimmed in turn.
    assert result.answer.search.trimming_runs <= 18


@pytest.mark.parametrize("seed", range(4))
def test_heavy_noise_does_not_cost_a_gain(job, seed):
    rng = random.Random(seed)
    result, _ = swept(job(knobs=SWITCHES), lambda c: two_count(c) * (1 + (rng.random() < 0.3)), budget=12)
    assert result.config["b"] and result.config["g"]


def test_a_change_stays_if_a_limit_or_correctness_needs_it(job):
    def formula(config):
        if config["b"] and not config["e"]:
            return None
        return {"seconds": 12 / (1 + config["b"]), "size": 100 + 50 * (config["b"] > config["d"])}

    sized = job(knobs=SWITCHES, metrics={"size": {"regex": "."}})
    result, _ = swept(replace(sized, objective=Objective(limits=("size <= 100",))), formula)
    problems = {effect.knob: effect.problem for effect in result.effects}
    assert problems == {"b": "", "d": "breaks size <= 100", "e": "fails"}


def test_constraints_and_conditions_hold_in_every_run(job):
    knobs = {**SWITCHES, "b": {"values": [0, 1], "when": "a"}, "h": {"values": [0, 1], "when": "e"}}
    tied = job(knobs=knobs, constraints=["c == d", "f >= g"])
    result, runner = swept(tied, lambda config: two_count({"b": 0} | config))
    assert changed(result) == "abfg"
    assert all(order.config in tied.space for order in runner.orders)
    assert speedups(result) == {"a": 2.0, "b": 2.0, "g": 1.2, "f": None}


def test_one_setting_keeps_what_helps_on_any_input(job):
    def formula(config):
        return config["n"] * 10 / (1 + config["a" if config["n"] == 1 else "e"])

    rows = [{"n": 1}, {"n": 2}]
    result, _ = swept(job(knobs=SWITCHES, inputs={"n": 1}), formula, rows=rows, one_config=True, budget=24)
    assert speedups(result) == {"a": round(math.sqrt(2), 2), "e": round(math.sqrt(2), 2)}


def test_it_fits_in_the_time_and_leaves_enough_for_the_verdict(job, clock):
    def formula(config):
        clock.now += two_count(config)
        return two_count(config)

    result, _ = swept(job(knobs=SWITCHES), formula, seconds=400, budget=None, early_stop=False)
    assert clock.now <= 400 and result.verdict == "better" and changed(result) == "bg"


def test_a_version_that_is_not_approved_is_not_run_and_the_winner_stands(job):
    class Approver(Watcher):
        def approve(self, move):
            return len(set(move.config.values())) == 1

    result, _ = swept(job(knobs=SWITCHES), two_count, watcher=Approver())
    assert (result.verdict, result.config) == ("better", ALL_ON)


def test_noise_that_would_hide_any_loss_costs_no_runs(job):
    rng = random.Random(0)
    result, _ = swept(job(knobs=SWITCHES), lambda c: 5 ** -c["b"] * rng.lognormvariate(0, 0.3), budget=12)
    assert result.config["b"] and result["trimming_runs"] <= 12
