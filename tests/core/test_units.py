import pytest

from autotune import InputError
from autotune.core.units import SECONDS, parse_quantity, unit_named, unit_of_name
from autotune.core.values import parse_duration


@pytest.mark.parametrize(
    ("text", "unit", "wanted"),
    [
        ("850ms", "s", 0.85),
        ("900 µs", "s", 0.0009),
        ("1m2.5s", "s", 62.5),
        ("1h 30min", "min", 90),
        ("1:02.5", "s", 62.5),
        ("0 days 00:00:01.500000", "ms", 1500),
        ("3 GiB", "MiB", 3072),
        ("1500 kB", "MB", 1.5),
        ("8 Gbps", "GB/s", 1),
        ("800 Mb/s", "MB/s", 100),
        ("1.5 TFLOPS", "GFLOP/s", 1500),
        ("120 tokens/min", "tokens per second", 2),
        ("2 us/op", "ns/op", 2000),
        ("250 mJ", "J", 0.25),
    ],
)
def test_quantities_convert(text, unit, wanted):
    number, stated = parse_quantity(text)
    assert stated.convert(number, unit_named(unit)) == wanted


def test_what_cannot_be_converted_is_told_apart():
    assert parse_quantity("1e3") == (1000, None)
    assert [parse_quantity(text) for text in ("5 parsecs", "5m", "fast", "1.2.3", "")] == [None] * 5
    with pytest.raises(InputError, match="bytes cannot be converted to seconds"):
        unit_named("GB").convert(1, SECONDS)


def test_names_state_units():
    names = {"time_ms": "ms", "runTimeUs": "us", "Memory (GiB)": "GiB", "mb_per_s": "MB/s", "gb_s": "GB/s"}
    assert {name: unit_of_name(name) for name in names} == {n: unit_named(u) for n, u in names.items()}
    assert [unit_of_name(name) for name in ("time", "time_min", "top_k", "score")] == [None] * 4


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("30sec", 30),
        ("5m", 300),
        ("1h30m", 5400),
        ("1:30:00", 5400),
        ("2 min", 120),
        ("1d", 86400),
        (0.5, 0.5),
    ],
)
def test_a_duration_is_written_like_any_other_quantity(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["0", "-1s", "5GB", "5k", "soon", "inf", ""])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(InputError, match="not a positive duration"):
        parse_duration(text)
