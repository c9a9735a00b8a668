"""A sweep that searches on a cheap input, and answers for the real one."""

import pytest
from benches import FormulaRunner, run_on, simulated_job
from commandline import autotune_json

import autotune
from autotune.runners.watcher import Watcher
from autotune.store.store import Store
from autotune.store.sweeps import Sweeps

KNOBS = {"x": list(range(12)), "y": list(range(12))}
BEST = {"x": 8, "y": 3}


def job(**keys):
    return simulated_job("costly", KNOBS, Store(), inputs={"n": 1000}, **keys)


def slowdown(values):
    return 1 + sum(((values[name] - BEST[name]) / 4) ** 2 for name in KNOBS)


def agreeing(values):
    return values["n"] * slowdown(values)


def inputs_run(runner):
    return [order.inputs["n"] for order in runner.orders]


@pytest.mark.parametrize("nodes", [1, 3])
def test_it_searches_on_the_proxy_and_the_result_is_for_the_real_input(nodes):
    runner = FormulaRunner({f"node{number}": agreeing for number in range(nodes)})
    result = run_on(runner, job(proxy={"n": 10}))
    assert (result.config, result.verdict) == (BEST, "better")
    assert result.best.metrics["seconds"] == 1000
    assert {run.job.inputs["n"] for run in result.runs} == {1000}
    # Each further node has a run under way when the search stops, and chooses without the others' results.
    assert len(result.runs) < 12 + 4 * nodes
    assert len(result.runs) < inputs_run(runner).count(10)
    assert result["proxy"]["trust"] > 0.95 and not result["proxy"]["dropped"]
    (stored,) = Sweeps(Store()).of_job(result.job)
    assert stored.verdict.search.proxy == result.answer.search.proxy
    Sweeps(Store()).delete(stored)
    assert not Store().runs("costly")


@pytest.mark.parametrize(
    ("on_proxy", "keys", "reason"),
    [
        (lambda values: 100 / slowdown(values), {}, "it disagrees with the real input"),
        (lambda values: None, {}, "fails on it"),
        (lambda values: None, {"verify": {"regex": "(.*)"}}, "the default gives no result on it"),
    ],
)
def test_a_bad_proxy_is_dropped_and_changes_no_answer(on_proxy, keys, reason):
    runner = FormulaRunner(lambda values: on_proxy(values) if values["n"] == 10 else agreeing(values))
    result = run_on(runner, job(**keys), proxy={"n": "10"})
    assert (result.config, result.verdict) == (BEST, "better")
    assert reason in result["proxy"]["reason"]
    assert not result.warnings


def test_limits_and_verification_are_for_the_real_input():
    def measured(values):
        is_wrong = values["n"] == 1000 and values["y"] == 3
        return {
            "seconds": agreeing(values),
            "bytes": values["n"] * values["x"],
            "result": is_wrong + values["n"],
        }

    costly = job(
        verify={"regex": "(.*)"},
        metrics={"bytes": {"regex": "(.*)"}},
        objective={"limits": ["bytes <= 6000"]},
    )
    result = run_on(FormulaRunner(measured), costly, proxy={"n": 10}, budget=40)
    assert result.config in ({"x": 6, "y": 2}, {"x": 6, "y": 4})


def test_an_interrupted_sweep_goes_on_with_what_the_proxy_showed():
    class Interrupting(Watcher):
        runs = 0

        def measured_on_proxy(self, run):
            self.runs += 1

        def cancelled(self):
            return self.runs >= 12

    first = run_on(FormulaRunner(agreeing), job(proxy={"n": 10}), Interrupting())
    runner = FormulaRunner(agreeing)
    second = run_on(runner, job(proxy={"n": 10}))
    assert first.interrupted and second.id == first.id
    assert second["proxy"]["runs"] == 12 + inputs_run(runner).count(10)


def test_a_specs_proxy_is_left_out_where_one_that_was_asked_for_is_refused():
    for options in ({"exhaustive": True}, {"rows": [{"n": 100}, {"n": 200}]}):
        small = simulated_job("small", {"x": [1, 2]}, Store(), inputs={"n": 1000}, proxy={"n": 10})
        runner = FormulaRunner(lambda values: values["n"] * values["x"])
        run_on(runner, small, **options)
        assert 10 not in inputs_run(runner)
        with pytest.raises(autotune.InputError, match="a proxy is of no use"):
            run_on(runner, small, proxy={"n": 10}, **options)
    for proxy, message in (({"m": 1}, "'m'"), ({"n": "few"}, "few"), ({"n": 1000}, "must differ")):
        with pytest.raises(autotune.InputError, match=message):
            run_on(runner, small, proxy=proxy)


def test_a_real_command_under_a_time_limit(tmp_path):
    script = tmp_path / "job.sh"
    script.write_text('sleep "$(($1 * ($2 + 1)))e-3"; echo "done $1"')
    options = ["-i", "steps=50", "--proxy", "steps=2", "-k", "x=0..5", "--default", "x=5", "--time", "4m"]
    result = autotune_json(
        "sweep", *options, "--verify", "done (.*)", "--", "sh", str(script), "{steps}", "{x}"
    )
    assert (result["best"]["config"], result["verdict"], result["verified"]) == ({"x": 0}, "better", True)
    assert result["proxy"]["inputs"] == {"steps": 2} and result["proxy"]["pairs"] >= 2
