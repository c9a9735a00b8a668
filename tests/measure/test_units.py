import pytest

from autotune.core.trial import Outcome
from autotune.measure.units import in_units


@pytest.fixture
def printed(shell):
    def run(text, regex=r"took (.+)", name="t", **rule):
        return shell(f"printf 'took {text}\\n'", metrics={name: {"regex": regex, **rule}}, repeats=1)

    return run


@pytest.mark.parametrize("regex", [r"took (.+)", r"took (\S+)", r"took ([\d.]+)"])
@pytest.mark.parametrize(
    ("first", "second", "value"),
    [
        ("1.2s", "850ms", 0.85),
        ("850 ms", "1.2 s, in all", 1200),
        ("1 s", "1,234.5 ms", 1.2345),
        ("59s", "1m2.5s", 62.5),
        ("59s", "1h 5min", 3900),
        ("59s", "2m", 120),
        ("900 MiB", "3.2 GiB", 3276.8),
        ("900", "12k", 12000),
        ("512B", "2K", 2000),
        ("9 MB/s", "2 GB/s", 2000),
        ("1 file", "2 files", 2),
    ],
)
def test_a_metric_keeps_the_unit_that_it_was_first_printed_in(printed, regex, first, second, value):
    units = {}
    in_units(printed(first, regex), units)
    assert in_units(printed(second, regex), units).metrics["t"] == pytest.approx(value)


def test_one_unit_throughout_gives_the_numbers_as_printed(printed):
    units = {}
    outcomes = [in_units(printed(text, scale=0.001), units) for text in ("850ms", "1200ms")]
    assert [(outcome.metrics["t"], outcome.doubts) for outcome in outcomes] == [(0.85, ()), (1.2, ())]


def test_a_unit_stated_by_the_spec(printed):
    assert printed("1.2s", unit="ms").metrics["t"] == printed("1.2s", name="t_ms").metrics["t_ms"] == 1200
    assert printed("1.2s", name="t_ms", scale=1000).metrics["t_ms"] == 1200


def test_matches_in_one_output_are_converted_before_one_is_picked(printed):
    assert printed(r"1.2s\ntook 850ms", pick="min").metrics["t"] == 0.85


@pytest.mark.parametrize("unit", ["MB", "furlongs", ""])
def test_what_cannot_be_converted_is_refused(unit):
    outcome = in_units(Outcome(metrics={"t": 3.0}, units={"t": unit}), {"t": "ms"})
    assert outcome.status == "wrong_result" and "cannot be converted to 'ms'" in outcome.reason
