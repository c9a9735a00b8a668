"""Functions that work in place, or return nothing to compare."""

import math
import textwrap

import numpy as np
import pytest
from trials import run_trial, workload_in

from autotune.core.doubts import Consequence
from autotune.measure.results import holds_nothing, summarise, summarise_text

SET_UP = """
from concurrent.futures import ThreadPoolExecutor
import asyncio, ctypes, functools, os, time, numpy as np, autotune
def job(config, inputs):
    rng = np.random.default_rng(0)
    x, out, zeros = rng.random(5000), rng.random(5000), np.zeros(5000)
    original, items, state = x.copy(), x.tolist(), {}
    large, bits = rng.random(300_000), rng.integers(0, 2, 300_000)
    rows, lazy_rows = iter(items[:]), (item for item in items[:])
    def call():
BODY
    return WRAPPED
"""


@pytest.fixture
def function(keeper, tmp_path):
    def run(body, wrapped="call", **changes):
        code = SET_UP.replace("BODY", textwrap.indent(body, " " * 8)).replace("WRAPPED", wrapped)
        (tmp_path / "job.py").write_text(code)
        return run_trial(keeper, workload_in(tmp_path, function="job.py:job"), **{"allowance": 0, **changes})

    return run


@pytest.mark.parametrize(
    "body",
    [
        "x.sort(); return x",
        "large.sort(); return large",
        "bits.sort(); return bits",
        "x.reshape(50, 100).sort(axis=0); return 1",
        "items.sort(); return len(items)",
        "np.maximum(x, 0.5, out=x); return x",
        "np.add(zeros, x, out=zeros); return 1",
        "items.clear(); return 1",
        "return sum(rows)",
        "for row in lazy_rows: pass",
        "if not state: time.sleep(0.05)\nstate['n'] = state.get('n', 0) + 1; return state['n']",
        "if not state: time.sleep(0.05); state['sum'] = x.sum()\nreturn state['sum']",
        "if (x[:9] > x[1:10]).any() and state: os.abort()\nstate[1] = x.sort(); return 1",
    ],
)
def test_a_call_that_leaves_state_for_its_repeats_is_refused(function, body):
    assert any("prepare=" in text for text in refusals(function(body)))


def refusals(outcome):
    assert outcome.status == "ok"
    return [doubt.text for doubt in outcome.doubts if doubt.consequence == Consequence.REFUSED_SWEEP]


def test_state_that_is_meant_is_not_refused(function):
    assert not refusals(function("time.sleep(0.02); return rng.random()"))
    assert not refusals(function("x.sort(); return x", "autotune.Call(call, prepare=lambda: None)"))


@pytest.mark.parametrize(
    "body",
    [
        "async def work(): await asyncio.sleep(0.02); return [1]\nreturn work()",
        "async def work(): await asyncio.sleep(0.02); return 1\nreturn [work()]",
        "async def work(): await asyncio.sleep(0.02); yield 1\nreturn work()",
        "time.sleep(0.02); yield 1",
        "return map(lambda n: time.sleep(0.02) or n, [1])",
        "return ThreadPoolExecutor().submit(lambda: time.sleep(0.02) or [1])",
    ],
)
def test_work_that_a_call_only_promises_is_timed_and_verified(function, body):
    outcome = function(body, expected=summarise([1]))
    assert outcome.status == "ok" and not outcome.doubts
    assert min(outcome.samples) >= 0.02


@pytest.mark.parametrize(
    "body",
    [
        "return np.sort(x)",
        "return np.sin(x, out=out)",
        "np.sin(x[:999], out=out[:999]); return out[:999]",
        "out[1:-1] = x[1:-1]; out[1:-1] = out[2:] + out[:-2]; return out",
        "np.sin(x, out=zeros); return zeros",
        "out[:] = x; out.sort(); return out",
        "items[:] = x.tolist(); items.sort(); return items",
        "if not state: time.sleep(0.05); state['compiled'] = True\nreturn np.sin(x, out=out)",
    ],
)
def test_output_buffers_and_warming_up_are_not(function, body):
    outcome = function(body)
    assert outcome.result and not outcome.doubts


def test_a_call_resets_its_inputs_untimed_and_names_its_buffers(function):
    wrapped = "autotune.Call(call, prepare=lambda: (np.copyto(x, original), time.sleep(0.1)), verify=x)"
    right = function("assert x[0] == original[0]; x.sort()", wrapped, repeats=3)
    assert right.result and not right.doubts and right.metrics["seconds"] < 0.1
    assert function("x[:1000].sort()", wrapped, expected=right.result).status == "wrong_result"


@pytest.mark.parametrize(
    "nothing", ["None", "[]", "{'out': None}", "object()", "x[:0]", "x * np.nan", "{'loss': np.nan}"]
)
def test_a_result_of_nothing_is_no_pass(function, nothing):
    outcome = function(f"return {nothing}")
    assert (outcome.status, outcome.result) == ("ok", None) and "verify=" in outcome.doubts[0].text
    assert function(f"return {nothing}", expected=summarise(np.ones(5000))).status == "wrong_result"


def as_released(summary):
    return {key: value for key, value in summary.items() if key != "has_values"}


def test_references_of_nothing_from_the_first_release(function):
    for summary in (*map(summarise, (None, [], {}, math.nan, np.zeros(0))), summarise_text("")):
        assert holds_nothing(summary) and holds_nothing(as_released(summary))
    for value in (0, False, "a", [0.0], np.zeros(3), np.arange(3), {"a": b"x"}):
        assert not holds_nothing(summarise(value)) and not holds_nothing(as_released(summarise(value)))
    outcome = function("return object()", expected=as_released(summarise(object())))
    assert (outcome.status, outcome.result) == ("ok", None)


def test_calls_in_which_the_heap_still_grows_are_not_timed(function):
    """As with an allocator that takes fresh pages for its first calls. The later calls take no time."""
    body = "if len(state) < 6: state[len(state)] = b'x' * 2**22; time.sleep(0.01)\nreturn 1"
    outcome = function(body, allowance=10, repeats=3)
    assert min(outcome.samples) < 0.01
