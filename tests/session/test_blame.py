"""A failure is put down to the configuration, chance, the node, the set-up or our own cut-off."""

from collections import Counter
from dataclasses import replace

import pytest
from benches import FormulaRunner, run_on, statuses, sweep_here
from commandline import autotune as command_line
from commandline import autotune_json

import autotune
from autotune.bundled.benchmarks.noise import SECONDS
from autotune.reports.results import Results
from autotune.reports.verdict_words import conclusion
from autotune.stats.objective import Objective
from autotune.store.store import Store

VERIFIED = {"verify": {"regex": "."}}


def scripted(**scripts):
    """`x3={1: None}` makes the first run of x=3 crash; a number there is a wrong result."""
    starts = Counter()

    def formula(config):
        starts[x := config["x"]] += 1
        result = scripts.get(f"x{x}", {}).get(starts[x], 42)
        return result and {"seconds": SECONDS[x], "result": result}

    return formula


@pytest.mark.parametrize("keys", [{}, VERIFIED])
@pytest.mark.parametrize("script", [{"x0": {1: None}}, {"x3": {1: None}}, {"x3": {4: None}}])
def test_one_crash_is_tried_again_and_reported(job, script, keys):
    result = run_on(FormulaRunner(scripted(**script)), job(**keys))
    assert (result.config, result.baseline.ok, result.verified) == ({"x": 3}, True, bool(keys))
    assert sum(run["failures"] for run in result["runs"]) == 1
    assert any("flaky" in text for text in result.warnings)


def test_best_and_the_report_carry_the_warnings_of_the_sweep(job):
    result = run_on(FormulaRunner(scripted(x3={1: None})), job(**VERIFIED))
    answer = autotune_json("best", "job")
    assert (answer["confirmed"], answer["verified"], answer["warnings"]) == (True, True, result.warnings)
    card = Results(job(**VERIFIED)).summary()
    assert "95% interval" in card and "flaky" in card and "was verified" in card
    assert conclusion(result.answer) in card and result["stop_reason"] in card and "samples" in card


def test_two_crashes_are_excused_where_others_crash_too(job):
    result = run_on(FormulaRunner(scripted(x3={1: None, 2: None}, x1={2: None}, x2={2: None})), job())
    assert result.config == {"x": 3}


@pytest.mark.parametrize("script", [{2: None, 4: None}, {3: 41}, dict.fromkeys(range(99))])
def test_a_failure_that_repeats_or_one_wrong_result_disqualifies(job, script):
    result = run_on(FormulaRunner(scripted(x3=script)), job(**VERIFIED))
    assert result.config == autotune.best_config("job") == {"x": 2}
    assert statuses(result, "x")[3] != "ok"


@pytest.mark.parametrize("script", [{1: 41}, {2: 41}, {1: 40, 2: 41}])
def test_the_reference_is_what_runs_agree_on(job, script):
    result = run_on(FormulaRunner(scripted(x0=script)), job(**VERIFIED))
    assert result.config == {"x": 3}
    assert statuses(result, "x") == {0: "wrong_result", **dict.fromkeys(range(1, 6), "ok")}


def test_a_default_that_never_agrees_with_itself_gives_no_answer(job):
    result = run_on(FormulaRunner(scripted(x0={n: n for n in range(9)})), job(**VERIFIED))
    assert result.verdict == "no_valid_config" and "changes from run to run" in result.baseline.reason


@pytest.mark.parametrize("keys", [{}, VERIFIED])
@pytest.mark.parametrize("bad", "abc")
def test_a_bad_node_is_named_and_nothing_is_stored_against_a_configuration(job, bad, keys):
    def fine(config):
        return 20.0 - config["x"]

    runner = FormulaRunner({node: (lambda config: None) if node == bad else fine for node in "abc"})
    result = run_on(runner, job(knobs={"x": list(range(12))}, **keys), exhaustive=True)
    assert result.config == {"x": 11} and len(result.runs) == 12
    assert all(run.ok for run in Store().runs("job"))
    assert any(f"node {bad} was left out" in text for text in result.warnings)


def test_a_configuration_that_fails_everywhere_costs_no_node(job):
    def formula(config):
        return None if config["x"] % 2 else 20.0 - config["x"]

    result = run_on(
        FormulaRunner(dict.fromkeys("abc", formula)), job(knobs={"x": list(range(12))}), exhaustive=True
    )
    assert (result.config, result.warnings) == ({"x": 10}, [])
    assert Counter(statuses(result, "x").values()) == {"ok": 6, "crashed": 6}


def test_a_machine_that_breaks_midway_ends_the_sweep_and_it_resumes(job):
    starts = iter(range(99))
    with pytest.raises(autotune.AutotuneError, match="fault of the machine or the set-up"):
        run_on(FormulaRunner(lambda config: SECONDS[config["x"]] if next(starts) < 3 else None), job())
    assert [run.ok for run in Store().runs("job")] == [True] * 3
    assert run_on(FormulaRunner(scripted()), job()).config == {"x": 3}


def test_a_missing_file_is_not_stored_against_any_configuration(write, tmp_path):
    path = write("run = 'cat data'\nknobs = { x = [1, 2] }")
    result = sweep_here(path)
    assert result.verdict == "no_valid_config" and any("set-up" in text for text in result.warnings)
    assert Store().runs("job") == []


def test_a_cut_off_is_a_bound_that_another_objective_measures(job):
    def formula(config):
        return {"seconds": 500.0 if config["x"] == 4 else SECONDS[config["x"]], "size": 9 - config["x"] % 5}

    timed = job(metrics={"size": {"regex": "."}})
    assert statuses(run_on(FormulaRunner(formula), timed), "x")[4] == "pruned"
    within = replace(timed, objective=Objective("size", limits=("seconds <= 20",)))
    runner = FormulaRunner(formula)
    assert run_on(runner, within).config == {"x": 3}
    assert all(order.cutoff < 500 for order in runner.orders if order.config == {"x": 4})
    assert run_on(runner, replace(timed, objective=Objective("size"))).config == {"x": 4}


def test_repeats_that_worked_count_although_a_later_one_crashed(write):
    script = "echo >> starts; [ $(($(wc -l < starts) % 4)) != 0 ] || exit 1; echo $1"
    spec = "run = 'sh job.sh {x}'\nrepeats = 5\nknobs.x = [3, 2, 1]\nmetrics.cost.regex = '\\d'\n"
    result = sweep_here(write(spec + "objective.minimize = 'cost'", job_sh=script))
    assert (result.verdict, result.config) == ("better", {"x": 1})
    assert any("flaky" in text for text in result.warnings)


def test_stored_runs_without_memory_run_again_for_an_objective_that_reads_it(job):
    run_on(FormulaRunner(lambda config: 1.0 + config["x"] / 10), timed := job())
    runner = FormulaRunner(lambda config: {"seconds": 1.0, "peak_memory_gb": 9 - config["x"]})
    assert run_on(runner, replace(timed, objective=Objective("peak_memory_gb"))).config == {"x": 5}


def test_memory_that_was_read_in_passing_decides_nothing(write):
    spec = write('run = "true {x}"\nrepeats = 1\nknobs.x = [1, 2, 3]')
    timed = sweep_here(spec, confirm=False)
    assert "may be far too low" in command_line("best", spec, "--minimize", "peak_memory_gb").stderr
    for budget in (2, 3):
        weighed = sweep_here(spec, limits=["peak_memory_gb < 1"], budget=budget, confirm=False)
        assert len(weighed.runs) == budget and not {r.id for r in weighed.runs} & {r.id for r in timed.runs}
    assert not command_line("best", spec, "--minimize", "peak_memory_gb").stderr
