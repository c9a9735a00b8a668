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


@pytest.mark.parametrize(
    ("printed", "regex", "value"),
    [
        (b"took 9.1e-05 s", r"took ([0-9.]+)", 9.1e-05),
        (b"took 9.1e-05 s", r"took ([0-9.e]+)", 9.1e-05),
        (b"took 9.1e-05 s", r"([0-9.]+) s", 9.1e-05),
        (b"took 1.5E+3", r"took (\d+\.\d+)", 1500),
        (b"took 0.75", r"took (\d+)", 0.75),
        (b"took 125 s", r"took.*(\d+) s", 125),
        (b"loss -2.5", r"([0-9.]+)$", -2.5),
        (b"drop -2.5", r"drop -([0-9.]+)", 2.5),
        (b"rows 10-25", r"(\d+)$", 25),
        (b"tool 3.11.2", r"tool (\d+)", 3),
    ],
)
def test_a_pattern_that_catches_part_of_a_number_reads_all_of_it(tmp_path, printed, regex, value):
    assert metric(tmp_path, printed, regex=regex) == value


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
    reference = json.loads(json.dumps(summarise(wanted)))
    return difference(summarise(got, like=reference), reference, Check(**check)) is not None


@pytest.mark.parametrize("huge", [-1e9, 1e5, np.finfo(np.float32).min, -np.inf])
@pytest.mark.parametrize("share", [0.0001, 0.5, 0.999])
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist])
def test_small_values_beside_huge_ones_are_compared(huge, share, form):
    random = np.random.default_rng(0)
    values = random.normal(5, 2, 21_000).astype(np.float32)
    is_huge = random.random(len(values)) < share

    def masked(small):
        return form(np.where(is_huge, np.float32(huge), small))

    assert differs(masked(values * 0), masked(values))
    assert differs(masked(values * 1.01), masked(values))
    assert differs(masked(values), masked(values * 0))
    assert not differs(masked(np.nextafter(values, np.float32(9))), masked(values))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_errors_beside_large_values_are_no_difference(dtype):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 200, 200)).astype(dtype)
    in_halves = a[:, :100] @ b[:100] + a[:, 100:] @ b[100:]
    assert not differs(in_halves, a @ b)
    assert not differs(np.maximum(in_halves, 0), np.maximum(a @ b, 0))
    rotation = np.linalg.qr(a)[0]
    assert not differs(rotation @ rotation.T, rotation.T @ rotation)
    assert not differs(rotation @ rotation.T, np.eye(200, dtype=dtype))


def test_the_kind_and_place_of_values_that_are_not_finite_are_compared():
    wanted = np.array([1, np.inf, 0, np.nan])
    assert not differs(wanted.copy(), wanted)
    for got in ([1, -np.inf, 0, np.nan], [1, np.nan, 0, np.inf], [1, 0, np.inf, np.nan]):
        assert differs(np.array(got), wanted)


def test_a_reference_is_small():
    arrays = list(np.random.default_rng(0).normal(size=(100, 5000)))
    assert len(json.dumps(summarise(arrays[0]))) < 15_000
    assert len(json.dumps(summarise(arrays))) < 120_000
    assert differs([*arrays[:-1], arrays[-1] * 1.001], arrays)


def test_a_reference_with_a_whole_sketch_and_no_details_still_serves():
    right = np.random.default_rng(0).normal(size=5000)
    sketch = np.zeros(4093)
    for index, value in enumerate(right):
        sketch[index % 4093] += value * (((index * 2654435761) >> 15 & 1) * 2 - 1)
    stored = summarise(right) | {"arrays": [sketch.tolist()]}
    del stored["array_details"]
    for like in (None, stored):
        assert difference(summarise(right, like), stored, Check()) is None
        assert difference(summarise(right * 1.01, like), stored, Check())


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
