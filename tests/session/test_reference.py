"""A sweep holds every run to the default's behaviour."""

import pytest
from benches import statuses, sweep_here

from autotune import InputError

SPEC = "run = 'sh job.sh {x} | wc -c'\nshell = true\nrepeats = 1\nknobs.x = [3, 2, 0]\n"
SIZE = "metrics.cost.regex = '\\d+'\nobjective.minimize = 'cost'\n"


def test_a_crash_ahead_of_a_pipe_cannot_win_unless_the_comparison_is_off(write):
    script = "[ $1 != 0 ] && seq $1"
    result = sweep_here(write(SPEC + SIZE, job_sh=script))
    assert result.config == {"x": 2} and statuses(result, "x")[0] == "wrong_result"
    assert sweep_here(write(SPEC + SIZE + "verify = false", job_sh=script)).config == {"x": 0}


def test_work_left_done_is_refused_also_when_the_sweep_is_run_again(write):
    spec = write("run = 'sh job.sh {x}'\nknobs.x = [1, 2]", job_sh="test -e out || { sleep 1.1; touch out; }")
    for _ in range(2):
        with pytest.raises(InputError, match="--prepare"):
            sweep_here(spec)


def test_a_limit_on_a_metric_that_changes_its_unit_needs_the_unit(write):
    spec = """
    run = "echo took {x}"
    repeats = 1
    knobs.x = ["1.2s", "900ms"]
    objective = { minimize = "took", limits = ["took < 1000"] }
    metrics.took.regex = 'took (.*)'
    """
    with pytest.raises(InputError, match="`unit`"):
        sweep_here(write(spec))
    assert sweep_here(write(spec + "metrics.took.unit = 'ms'")).config == {"x": "900ms"}
