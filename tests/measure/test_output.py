import json
import tracemalloc

import numpy as np
import pytest

from autotune.core.trial import Check, Command, MetricRule, TrialFailed
from autotune.measure.metrics import read_metrics
from autotune.measure.results import difference, summarise, summarise_text


def metric(tmp_path, content, **rule):
    (log := tmp_path / "log").write_bytes(content)
    return read_metrics(Command((), {"m": MetricRule(**rule)}), log, tmp_path).metrics["m"]


@pytest.mark.parametrize(
    ("printed", "value"),
    [
        (b"\xff\xfe rate: \x1b[1;32m12.5\x1b[0m\r\n", 12.5),
        (b"rate: 1\rrate: 2.5ms,", 2.5),
        (b"rate: 1,234.5", 1234.5),
        (b"rate: -1.5D+02.", -150),
    ],
)
def test_numbers_as_programs_print_them(tmp_path, printed, value):
    assert metric(tmp_path, printed, regex=r"rate: (\S+)") == value


@pytest.mark.parametrize("printed", [b"rate: 1,5", b"rate: 1,234", b"rate: nan", b"rate: 1:30", b"nothing"])
def test_an_unclear_number_is_a_failure_and_not_a_guess(tmp_path, printed):
    with pytest.raises(TrialFailed, match="no value for the metric m"):
        metric(tmp_path, printed, regex=r"rate: (\S+)")


def test_a_huge_output_is_read_whole_in_little_memory(tmp_path):
    with (log := tmp_path / "log").open("wb") as file:
        for _ in range(2000):
            file.write(b"x" * 49_999 + b"\ncount:\n1\n")
    tracemalloc.start()
    found = read_metrics(Command((), {"m": MetricRule(r"count:\n(\d+)", pick="sum")}), log, tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.metrics == {"m": 2000}
    assert peak < log.stat().st_size / 3


def test_json_paths(tmp_path):
    content = b"starting\n" + json.dumps({"runs": [{"p99.9": 4}, {"p99.9": 8}]}).encode()
    assert metric(tmp_path, content, json="runs.0.p99.9", scale=0.5) == 2
    assert metric(tmp_path, content, json="runs.*.p99.9", pick="mean") == 6


def differs(got, wanted, **check):
    return difference(json.loads(json.dumps(summarise(got))), summarise(wanted), Check(**check)) is not None


def test_one_wrong_element_of_a_large_array_shows():
    right = np.random.default_rng(0).normal(size=(1500, 1000))
    wrong, broken = right.copy(), right.copy()
    wrong[777, 13] += 1
    broken[5, 5] = np.nan
    assert not differs(right.astype(np.float32), right)
    assert (
        differs(wrong, right)
        and differs(broken, right)
        and differs(right.T, right)
        and differs(right[::-1], right)
    )


def test_whole_numbers_are_exact_unless_a_tolerance_is_given():
    assert differs({"rows": 10**9 + 1}, {"rows": 10**9})
    assert not differs(10**9 + 1, 10**9, rtol=1e-6)
    assert not differs([1.0000001, "a", {3, 4}], (1.0, "a", {4, 3}))
    assert differs(None, 0) and differs([1, 2], [1, 2, 3]) and differs(float("nan"), 1.0)


def test_text_is_exact_and_its_numbers_are_close():
    wanted = summarise_text("sum 1.500000 hash 3fa9")
    assert difference(summarise_text("sum 1.500001 hash 3fa9"), wanted, Check()) is None
    assert "got 1.6, expected 1.5" in difference(summarise_text("sum 1.6 hash 3fa9"), wanted, Check())
    assert difference(summarise_text("sum 1.500000 hash 3fb9"), wanted, Check())
