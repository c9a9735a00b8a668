"""No key or value of a spec is dropped silently."""

import pytest
from trials import MACHINE, workload_in

import autotune
from autotune.workloads import catalog
from autotune.workloads.trials import Place, make_trial
from autotune.workloads.unused import without_effect
from autotune.workloads.workload import Workload

RUN, FUNCTION = {"run": "echo {mode} {n}", "inputs": {"n": 1}}, {"function": "job:job"}
SERVER = {"run": "serve {mode} {port}", "server": {}}


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        (RUN | {"inputs": {"n": [1, 2]}}, "inputs.n"),
        (RUN | {"ok_exit": "0-2"}, "ok_exit"),
        (RUN | {"metrics": {"t": {"regex": "x", "unit": "jiffies"}}}, "jiffies"),
        (RUN | {"shell": True, "verify": {"command": ["sh", "-c", "cat out | cksum"]}}, "joins the words"),
        (FUNCTION | {"prepare": "true"}, "autotune.Call"),
        (FUNCTION | {"stdin": "in"}, "stdin"),
        (FUNCTION | {"ok_exit": 1}, "ok_exit"),
        (SERVER | {"stdin": "in"}, "stdin"),
        (SERVER | {"ok_exit": 1}, "ok_exit"),
    ],
)
def test_what_cannot_be_used_is_refused(tmp_path, keys, named):
    with pytest.raises(autotune.InputError, match=named):
        workload_in(tmp_path, **keys)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        (RUN | {"verify": {"regex": "1", "rtol": -1}}, "verify.rtol"),
        (RUN | {"verify": {"regex": "1", "atol": "devices"}}, "verify.atol"),
        (RUN | {"resources": {"memory_limit_gb": "'8G'"}}, "memory_limit_gb"),
        (FUNCTION | {"ranks": 0}, "ranks"),
    ],
)
def test_an_expression_that_gives_no_usable_number_is_refused(tmp_path, keys, named):
    job = workload_in(tmp_path, **keys)
    with pytest.raises(autotune.InputError, match=f"{named} must be a number"):
        make_trial(job, {"mode": "plain"}, job.default_inputs, Place(MACHINE, tmp_path))


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        (RUN | {"run": "echo {n}", "knobs": {"mode": ["plain", "other"]}}, "{mode}"),
        (RUN | {"run": "echo {mode}", "inputs": {"n": [1, 2]}}, "{n}"),
        (RUN | {"inputs": {"n": {"default": "a", "low": 1}}}, "`low`"),
        (RUN | {"inputs": {"n": {"default": 1, "path": True}}}, "`path`"),
        (FUNCTION | {"shell": True}, "`shell`"),
        (FUNCTION | {"derived": {"twice": "cores * 2"}}, "twice"),
        (SERVER | {"load": {"command": "load", "max_failed_share": 0.5}}, "max_failed_share"),
    ],
)
def test_what_has_no_effect_is_announced(tmp_path, keys, named):
    job = workload_in(tmp_path, **keys)
    [warning] = make_trial(job, {"mode": "plain"}, job.default_inputs, Place(MACHINE, tmp_path)).doubts
    assert named in warning.text


def test_every_key_of_the_built_ins_has_an_effect():
    found = {
        name: list(without_effect(Workload.from_file(path))) for name, path in catalog.bundled_files().items()
    }
    assert not {name: warnings for name, warnings in found.items() if warnings}
