"""What users bring themselves: limits relative to the default, guesses, and a function's own metrics."""

import subprocess
import tomllib
from dataclasses import replace

import pytest
from benches import FormulaRunner, run_on
from commandline import autotune as command

import autotune
from autotune.core.errors import InputError
from autotune.jobs.answers import answer, as_last_swept
from autotune.jobs.jobs import open_job
from autotune.reports import handover
from autotune.runners.watcher import Watcher
from autotune.session.check import Recheck
from autotune.session.guesses import parse_guess
from autotune.session.measuring import Measuring
from autotune.stats.objective import Objective
from autotune.store.memory import MemoryLog
from autotune.tables.stored import stored_table

SIZED = {"metrics": {"bytes": {"regex": "."}}, "inputs": {"n": 1}}
RELATIVE = "bytes <= 1.05 * default.bytes"


def sized(config):
    """Each step of x is faster, and 2% of the default larger, times n."""
    return {"seconds": 10 - config["x"], "bytes": 1000 * config["n"] * (1 + 0.02 * config["x"] * config["n"])}


def limited(job):
    return replace(job, objective=Objective(limits=(RELATIVE,)))


@pytest.mark.parametrize("mode", ["sweep", "plan", "tune"])
def test_a_limit_may_read_the_default(job, mode):
    runner = FormulaRunner({"one": sized, "other": sized})
    result = run_on(runner, limited(job(**SIZED)), mode=mode, start={"x": 1} if mode == "tune" else {})
    assert result.config["x"] <= 2 and (mode == "plan" or result.config == {"x": 2})
    assert autotune.best_config("job") == result.config


def test_a_look_up_and_a_table_take_a_relative_limit_that_no_sweep_had(job):
    run_on(FormulaRunner(sized), job(**SIZED), rows=[{"n": 1}, {"n": 2}], exhaustive=True)
    assert [autotune.best_config("job", {"n": n}, limits=RELATIVE)["x"] for n in (1, 2)] == [2, 1]
    table = stored_table("job", objective=lambda own: own.changed(None, None, [RELATIVE]))
    assert [table.lookup({"n": n})["x"] for n in (1, 2)] == [2, 1]
    assert autotune.best_config("job", limits="bytes <= 2 * default.bytes") == {"x": 5}


def test_each_input_is_held_to_its_own_default(job):
    rows = [{"n": 1}, {"n": 2}]
    assert run_on(FormulaRunner(sized), limited(job(**SIZED)), rows=rows, one_config=True).config == {"x": 1}
    table = run_on(FormulaRunner(sized), limited(job("other", **SIZED)), rows=rows).table
    assert [table.lookup(row)["x"] for row in rows] == [2, 1]


def test_a_check_holds_the_winner_to_todays_default(job):
    tuned = limited(job(**SIZED))
    result = run_on(FormulaRunner(sized), tuned)

    def checked(formula):
        return Recheck(result.sweep, Measuring([tuned], FormulaRunner(formula), MemoryLog(), Watcher())).run()

    assert checked(lambda config: sized(config) | {"bytes": 2 * sized(config)["bytes"]}).status == "ok"
    assert "breaks" in checked(lambda config: sized(config) | ({} if config["x"] else {"bytes": 900})).reason


def test_a_tuner_takes_a_relative_limit():
    tuner = autotune.Tuner({"x": [0, 1, 2, 3]}, objective=Objective(limits=RELATIVE))
    for x in range(4):
        tuner.tell({"x": x}, 10 - x, metrics={"bytes": 100 + 2 * x})
    assert tuner.best() == {"x": 2}


def test_a_misspelt_metric_of_the_default_is_refused():
    with pytest.raises(InputError, match=r"default\.bytes"):
        Objective(limits="bytes <= default.byte").check_names(["seconds", "bytes"])


@pytest.mark.parametrize(
    "text", ["tile=64 flags='-a -b,c'", 'tile = 64, flags="-a -b,c"', '{"tile": "64", "flags": "-a -b,c"}']
)
def test_a_guess_is_read_as_users_write_it(text):
    assert parse_guess(text) == {"tile": "64", "flags": "-a -b,c"}


def test_guesses_run_right_after_the_default(job):
    wide = job(knobs={"x": list(range(100)), "y": [0, 1]})
    runner = FormulaRunner(lambda config: 1 if config["x"] == 77 else 2)
    result = run_on(runner, wide, tries=[{"x": "13", "y": 1}, {"x": 77}], budget=4)
    assert [tuple(order.config.values()) for order in runner.orders[:3]] == [(0, 0), (13, 1), (77, 0)]
    assert result.config == {"x": 77, "y": 0}
    for options, message in (
        ({"tries": [{"x": 100}]}, "--try 'x=100'"),
        ({"tries": [{"x": 1}], "budget": 1}, "of 2"),
    ):
        with pytest.raises(InputError, match=message):
            run_on(runner, wide, **options)


def test_a_functions_own_metric_is_a_limit_and_is_not_timed(tmp_path):
    (tmp_path / "job.py").write_text(
        "import time, autotune\n"
        "def score(terms):\n"
        "    time.sleep(0.05)\n"
        "    return {'accuracy': 1 - 0.5 ** terms}\n"
        "@autotune.register(knobs={'terms': [20, 7, 2]}, repeats=1, resources={'cpus': 1})\n"
        "def job(config, inputs):\n"
        "    terms = config['terms']\n"
        "    return autotune.Call(lambda: time.sleep(terms**2 / 2e4) or terms, metrics=score)\n"
    )
    result = autotune.sweep(tmp_path / "job.py", limits="accuracy >= 0.99", runner="local")
    assert result.config == {"terms": 7} and result.best.metrics["seconds"] < 0.05
    with pytest.raises(InputError, match="accuracy"):
        autotune.sweep(tmp_path / "job.py", limits="acuracy >= 0.99", runner="local")


def test_the_answer_is_handed_over_with_text_as_text(job):
    hostile = "a b|`$(touch x)` <i>\"'\\"
    tuned = job(knobs={"mode": ["plain", hostile], "on": [False, True]}, env={"MODE": "m={mode}"})
    run_on(FormulaRunner(lambda config: 4 / (1 + (config["mode"] == hostile)) / (1 + config["on"])), tuned)
    assert tomllib.loads(command("best", "job", "--format", "toml").stdout) == {"mode": hostile, "on": True}
    opened = as_last_swept(open_job("job"))
    script = (
        handover.as_env(opened, answer(opened).best.run.config) + '\nprintf "%s\\n" "$mode" "$on" "$MODE"'
    )
    assert subprocess.check_output(["sh", "-c", script], text=True).splitlines() == [
        hostile,
        "true",
        f"m={hostile}",
    ]
    text = handover.as_markdown(opened, answer(opened))
    assert "4.00x faster" in text and opened.machine.name in text
    assert "| `mode` | `plain` | `` a b\\|`$(touch x)` <i>\"'\\ `` | 2.00x |" in text
