"""The units of metrics that a program prints.

A metric keeps the first unit that it was printed in, and later values are converted to that. So a program
that always prints one unit gives the very numbers that it prints, which `scale` and limits are written for.
"""

import re
from dataclasses import replace

from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.errors import InputError, shorten
from autotune.core.run import Status
from autotune.core.trial import Outcome
from autotune.core.units import Unit, parse_quantity, unit_named

_NUMBER = re.compile(r"[+-]?(\d{1,3}(,\d{3})+(?!\d)(\.\d*)?|\d+\.?\d*|\.\d+)([eEdD][+-]?\d+)?")
_WORD = re.compile(r"(\.\d+)?(?P<gap>[ \t\xa0]*)(?P<unit>[^\W\d_]+(( ?/ ?| per )[^\W\d_]+)*)(?!\w)")
# A time in several parts, such as `1m2.5s` or `1h 5min`.
_CLOCK = re.compile(
    r"(?=\d+ ?[a-z]+ ?\d)(\d+ ?d(ays?)? ?)?(\d+ ?h(ours?|rs?)? ?)?(\d+ ?m(in(ute)?s?)?(?![a-z]) ?)?"
    r"([\d.]+ ?s(ec(ond)?s?)?(?![a-z]))?([\d.]+ms)?"
)


def read_quantity(captured: str, following: str = "") -> tuple[float, str]:
    """The number that `captured` starts with, and its unit, which may stand in the text that follows."""
    captured, text = captured.strip(), (captured + following).lstrip()
    number = _NUMBER.match(captured)
    if not number or re.match(r"[,.:]\d", captured[number.end() :]):
        raise ValueError(
            f"{shorten(captured)!r} is not a plain number; capture only digits and a decimal point"
        )
    clock = _CLOCK.match(text)
    if clock and len(re.findall(r"[\d.]+", clock[0])) > 1 and (time := parse_quantity(clock[0])):
        return time[0], "s"
    # A group of digits and points catches only the start of `1,234.5 ms`.
    if (whole := _NUMBER.match(text)) and "," in whole[0] and _unit_at(text, whole.end()):
        number = whole
    unit = _unit_at(text, number.end())
    if re.fullmatch(r"[+-]?\d+,\d+", number[0]):
        raise ValueError(
            f"the comma in {shorten(captured)!r} may mark thousands or decimals; print it without"
        )
    return float(number[0].replace(",", "").lower().replace("d", "e")), unit


def _unit_at(text: str, position: int) -> str:
    word = _WORD.match(text, position)
    # Any word may follow a number after a space.
    return word["unit"] if word and (not word["gap"] or unit_named(word["unit"])) else ""


def _unit(text: str) -> Unit | None:
    return unit_named(text) if text else Unit("")


def convert(number: float, unit: str, to: str) -> float:
    """Converts a number between printed units. Raises ValueError if they do not measure the same thing."""
    if unit == to or not number:
        return number
    # A lone `m` means minutes only beside another unit of time.
    source, target = (_unit("min" if text == "m" else text) for text in (unit, to))
    # As in `ls -h`, which prints 512B and 1.2K.
    if source and target and unit and to and {source.dimension, target.dimension} == {"", "bytes"}:
        source = Unit("", source.size)
        target = Unit("", target.size)
    if source is None or target is None or source.dimension != target.dimension:
        raise InputError(
            f"{f'{number:g} {unit}'.strip()!r} cannot be converted to "
            + (f"{to!r}, the unit of its other values" if to else "a bare number like its other values")
        )
    return source.convert(number, target)


def in_units(outcome: Outcome, units: dict[str, str]) -> Outcome:
    """The outcome with each metric in its unit from `units`, which gains those that it lacks."""
    metrics = dict(outcome.metrics)
    doubts = list(outcome.doubts)
    converted = []
    for name, printed in outcome.units.items():
        # Zero is often printed bare.
        unit = units.setdefault(name, printed) if metrics[name] else printed
        try:
            metrics[name] = convert(metrics[name], printed, unit)
        except ValueError as error:
            reason = f"no value for the metric {name}: {error}"
            return Outcome(Status.WRONG_RESULT, telemetry=outcome.telemetry, reason=reason)
        if unit != printed:
            converted.append(name)
            text = (
                f"{name} is printed in more than one unit. Its values are "
                f"{f'in {unit}' if unit else 'bare numbers'}, as it was first printed; "
                "set the metric's `unit` to choose another"
            )
            doubts.append(Doubt(DoubtKind.UNIT_CHANGED, text))
    found = {name: units.get(name, printed) for name, printed in outcome.units.items()}
    return replace(outcome, metrics=metrics, units=found, converted=tuple(converted), doubts=tuple(doubts))
