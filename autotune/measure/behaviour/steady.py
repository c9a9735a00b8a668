"""Compares a configuration's output with the part of the default's that is the same in every run."""

from collections.abc import Sequence
from itertools import zip_longest

from autotune.core.behaviour import STANDARD_OUTPUT, Behaviour
from autotune.core.errors import shorten
from autotune.core.values import format_count

_UNVERIFIED = "Output was not verified"
_ADVICE = "`verify` says what must match"
_IF_IT_MATTERS = f"If that matters, {_ADVICE}."


def difference_named(sentence: str) -> str:
    """The difference that a sentence of `compare_output` tells of. Empty if it found none."""
    if not sentence.endswith(_IF_IT_MATTERS):
        return ""
    return sentence.removeprefix(f"{_UNVERIFIED}: ").removesuffix(f". {_IF_IT_MATTERS}")


def compare_output(runs: Sequence[Behaviour], defaults: Sequence[Behaviour]) -> tuple[bool, str]:
    """Whether all the runs give the default's steady output, and a sentence that says so or why not."""
    checksums = _steady_checksums(defaults)
    lines = _steady_lines(defaults)
    for run in runs:
        if difference := _first_other_line(run, defaults, lines) or _first_other_file(run, checksums):
            return False, f"{_UNVERIFIED}: {difference}. {_IF_IT_MATTERS}"
    if len(defaults) < 2 and runs is defaults:
        return False, f"{_UNVERIFIED}: the default ran only once."
    compared = [format_count(len(lines), "line")] if lines and STANDARD_OUTPUT not in checksums else []
    compared += [name for name in checksums if defaults[0].sizes[name]]
    if not compared:
        return False, f"{_UNVERIFIED}: the default prints and writes nothing that stays the same; {_ADVICE}."
    named = ", ".join(compared[:3]) + (f" and {len(compared) - 3} more" if len(compared) > 3 else "")
    return True, f"Output was verified: what stays the same in the default's runs is equal ({named})."


def _steady_checksums(defaults: Sequence[Behaviour]) -> dict[str, str]:
    return {
        name: checksum
        for name, checksum in sorted(defaults[0].checksums.items())
        if checksum and all(run.checksums.get(name) == checksum for run in defaults)
    }


def _steady_lines(defaults: Sequence[Behaviour]) -> list[str]:
    everywhere = set.intersection(*(set(run.lines) for run in defaults))
    return [line for line in defaults[-1].lines if line in everywhere]


def _first_other_line(run: Behaviour, defaults: Sequence[Behaviour], steady: list[str]) -> str | None:
    usual = defaults[-1].lines
    if any(len(each.lines) != len(usual) for each in defaults):
        # Lines come and go, as those of a progress bar do, so they cannot be paired by their place.
        printed = set(run.lines)
        missing = next((line for line in steady if line not in printed), None)
        return missing and f"it does not print the default's {_quoted(missing)}"
    if all(sorted(each.lines) == sorted(run.lines) for each in defaults) and any(
        each.lines != usual for each in defaults
    ):
        return None
    for index, (line, expected) in enumerate(zip_longest(run.lines, usual)):
        if line is None:
            return f"it does not print the default's {_quoted(expected)}"
        if expected is None:
            return f"it prints {_quoted(line)}, which the default does not"
        if line != expected and not _differs_where_the_default_does(line, [d.lines[index] for d in defaults]):
            return f"it prints {_quoted(line)} where the default prints {_quoted(expected)}"
    return None


def _differs_where_the_default_does(line: str, usual: list[str]) -> bool:
    """Whether only words that vary in the default differ: in `sum 42 in 1.3 s` the time, not the sum."""
    words = line.split()
    rows = [each.split() for each in usual]
    if any(len(row) != len(rows[0]) for row in rows):
        return True
    if len(words) != len(rows[0]):
        return False
    return all(len(set(column)) > 1 or word == column[0] for word, *column in zip(words, *rows, strict=True))


def _first_other_file(run: Behaviour, checksums: dict[str, str]) -> str | None:
    for name, checksum in checksums.items():
        if name not in run.sizes:
            return f"it does not write {name}, as the default does"
        if run.checksums.get(name) != checksum:
            return f"{name} differs from the default's"
    return None


def _quoted(line: str) -> str:
    return repr(shorten(line.strip(), 70))
