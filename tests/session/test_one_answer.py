"""Whatever is asked after a sweep gets the answer that the sweep confirmed."""

from collections import Counter
from dataclasses import replace

import pytest
from benches import FormulaRunner, run_on
from commandline import autotune as command
from commandline import autotune_json

import autotune
from autotune.jobs.answers import as_last_swept, prediction
from autotune.jobs.jobs import open_job
from autotune.reports.results import Results
from autotune.reports.verdict_words import conclusion, remarks
from autotune.stats.objective import Objective
from autotune.store.store import Store
from autotune.tables.stored import stored_table

SIZED = {"metrics": {"size": {"regex": "."}}, "inputs": {"n": 10}}
ROWS = [{"n": 10}, {"n": 100}]


def sized(config):
    """A larger x is slower and smaller."""
    return {
        "seconds": config["n"] * (10 if config["x"] == 0 else config["x"]),
        "size": 1000 / (config["x"] or 9),
    }


def within(job, limit):
    return replace(job, objective=Objective(limits=(limit,)))


def test_everything_answers_under_the_limits_of_the_sweep(job):
    result = run_on(FormulaRunner(sized), within(job(**SIZED), "size <= 300"), rows=ROWS)
    assert [row["config"] for row in result["inputs"]] == [{"x": 4}] * 2
    assert stored_table("job") == result.table and result.table.lookup({"n": 50}) == {"x": 4}
    assert autotune.best_config("job", {"n": 100}) == {"x": 4}
    assert autotune.best_config("job", {"n": 50}, fallback=True) == {"x": 4}
    assert prediction(open_job("job", {"n": 100})).config == {"x": 4}
    card = Results(as_last_swept(open_job("job", {"n": 100}))).summary()
    assert "The table is 2.50x faster" in card and "side by side" not in card
    assert autotune.best_config("job", limits="size <= 500") == {"x": 2}


def test_an_edit_of_the_specs_objective_counts_over_the_last_sweeps(job):
    run_on(FormulaRunner(sized), job(**SIZED))
    assert as_last_swept(job(**SIZED, objective={"minimize": "size"})).objective == Objective("size")


def test_a_rival_that_breaks_a_limit_now_and_then_is_rejected_with_its_reason(job):
    starts = Counter()

    def formula(config):
        starts[x := config["x"]] += 1
        return {"seconds": 1.0 if x == 1 else 2.0, "size": 50 if x == 1 and starts[x] % 3 == 0 else 4}

    result = run_on(FormulaRunner(formula), within(job(knobs={"x": [0, 1]}, **SIZED), "size <= 10"))
    assert (result.verdict, result.config) == ("no_difference", {"x": 0})
    assert remarks(result.answer) == [
        "Rejected: x=1 looks faster (1 s), but breaks size <= 10 in 2 of its 6 runs, with size 50."
    ]
    assert stored_table("job").lookup({}) == autotune.best_config("job") == {"x": 0}


def test_a_default_that_only_breaks_a_limit_is_not_said_to_fail(job):
    result = run_on(FormulaRunner(sized), within(job(**SIZED), "seconds <= 50 * n / 10"), rows=ROWS)
    assert "The default breaks seconds <= 50 * n / 10 on n=10 and 1 other input" in conclusion(result.answer)


def compromise(config):
    """1 and 2 are each best on one input, and 3 is good on both."""
    return {0: 100, 3: 50}.get(config["x"], 40 if config["x"] == config["n"] else 300)


def test_after_one_config_the_answer_is_that_setting(job):
    shared = job(knobs={"x": [0, 1, 2, 3]}, inputs={"n": 7})
    run_on(FormulaRunner(lambda config: 9.0 - (config["x"] == 1)), shared)
    assert run_on(FormulaRunner(compromise), shared, rows=[{"n": 1}, {"n": 2}], one_config=True).config == {
        "x": 3
    }
    assert [autotune.best_config("job", inputs) for inputs in ({}, {"n": 1}, {"n": 2})] == [{"x": 3}] * 3
    assert stored_table("job").configs == [{"x": 3}]


def test_one_setting_is_timed_on_every_input_however_small_the_budget(job):
    def formula(config):
        return None if (config["x"], config["n"]) == (1, 4) else (9.0, 1.0, 5.0)[config["x"]]

    rows = [{"n": n} for n in (1, 2, 3, 4)]
    shared = job(knobs={"x": [0, 1, 2]}, inputs={"n": 1})
    result = run_on(FormulaRunner(formula), shared, rows=rows, one_config=True, budget=6)
    assert result.config != {"x": 1} and [row["inputs"] for row in result["inputs"]] == rows


def test_there_is_no_one_setting_if_nothing_works_on_an_input(job):
    runner = FormulaRunner(lambda config: None if config["n"] == 2 else 9.0 - config["x"])
    result = run_on(runner, job(inputs={"n": 1}), rows=[{"n": 1}, {"n": 2}], one_config=True)
    assert (result.verdict, result.config) == ("no_valid_config", None)


def test_a_table_has_no_answer_for_an_input_on_which_nothing_works(job):
    runner = FormulaRunner(lambda config: None if config["n"] == 2 else 9.0 - config["x"])
    result = run_on(runner, job(inputs={"n": 1}), rows=[{"n": 1}, {"n": 2}])
    assert result.table.lookup({"n": 1}) == {"x": 5} and "no answer there" in result.warnings[0]
    with pytest.raises(autotune.AutotuneError, match="no configuration in the table"):
        result.table.lookup({"n": 2})


def test_a_table_that_is_no_better_ships_the_default(job):
    result = run_on(FormulaRunner(lambda config: 1 - config["x"] / 1000), job(inputs={"n": 10}), rows=ROWS)
    assert (result.verdict, result.table.configs) == ("no_difference", [{"x": 0}])


def test_a_table_of_separate_sweeps_ships_the_answer_of_each(job):
    first = job(inputs={"n": 1})
    best = {1: 3, 2: 3, 3: 5, 4: 3, 5: 3}
    for n in best:
        run_on(FormulaRunner(lambda c: 5.0 - 0.1 * (c["x"] == best[c["n"]])), first.with_inputs({"n": n}))
    table = stored_table("job")
    assert {n: table.lookup({"n": n})["x"] for n in best} == best


def test_an_unverified_gain_too_good_to_be_true_is_doubted_over_many_inputs(job):
    result = run_on(FormulaRunner(lambda c: 1.0 if c["x"] == 2 else 141.0), job(inputs={"n": 1}), rows=ROWS)
    assert sum("over 20 times better" in text for text in result.warnings) == 1


def test_one_config_finds_a_frontier(job):
    both = job(objective={"minimize": ["seconds", "size"]}, **SIZED)
    result = run_on(FormulaRunner(sized), both, rows=ROWS, one_config=True)
    assert [point["config"]["x"] for point in result["frontier"]] == [1, 2, 3, 4, 5, 0]
    assert autotune.best_config("job", {"n": 100}, limits="size <= 300") == {"x": 4}
    with pytest.raises(
        autotune.InputError, match="a dispatch table, unlike --one-config, needs one objective"
    ):
        autotune.sweep("job", ROWS)


def test_an_answer_that_a_later_sweep_refutes_is_not_given(job):
    timed = job(**SIZED)
    run_on(FormulaRunner(sized), timed)
    changed = FormulaRunner(lambda c: sized(c) | ({"seconds": 500.0} if c["x"] == 1 else {}))
    run_on(changed, replace(timed, objective=Objective("size")))
    answer = autotune_json("best", "job", "--minimize", "seconds")
    assert (answer["config"], answer["confirmed"]) == ({"x": 2}, False)


def test_history_lists_shows_compares_and_deletes(job):
    first = run_on(FormulaRunner(sized), job(**SIZED))
    second = run_on(FormulaRunner(sized), within(job(repeats=2, **SIZED), "size <= 300"), budget=9)
    listed = autotune_json("history", "job")
    assert [(entry["id"], entry["config"]) for entry in listed] == [
        (second.id, {"x": 4}),
        (first.id, {"x": 1}),
    ]
    shown = autotune_json("history", "--id", first.id)
    assert shown.keys() == first.to_json().keys()
    assert all(shown[key] == first[key] for key in ("best", "speedup", "verdict", "runs"))
    assert conclusion(first.answer) in command("history", "--id", first.id).stdout
    compared = command("history", "--id", first.id, "--id", second.id).stdout
    assert all(text in compared for text in ("x=1", "x=4", "the spec", "--budget: not given, then 9"))

    command("history", "--id", second.id, "--delete")
    assert {run.paid_by for run in Store().runs("job")} == {first.id}
    assert "there is no sweep" in command("history", "--id", second.id, status=2).stderr
    assert autotune_json("tasks")[0]["name"] == "job"


def test_check_runs_an_answer_over_many_inputs(write, tmp_path):
    spec = "run = 'sh job.sh {k} {n}'\nrepeats = 1\ninputs.n = 1\nknobs.k = [1, 8]\n"
    spec += "metrics.cost.regex = '\\d+'\n"
    script = "[ $1$2 = 8100 -a -e slow ] && echo 9000 || echo $(($2 * 8 / $1))"
    path = write(spec + "objective.minimize = 'cost'", job_sh=script)
    autotune.sweep(path, ROWS)
    assert "the table, over 2 inputs, is 8.00x" in command("check", path).stdout
    (tmp_path / "slow").touch()
    assert autotune_json("check", path, "-i", "n=10")["ok"]
    assert command("check", path, status=1).stdout.startswith("slower")
