"""The user's own guesses, which a sweep runs before its search has a say."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from autotune.core.case import Case
from autotune.core.errors import InputError, naming, shorten
from autotune.core.values import format_config
from autotune.jobs.jobs import RunnableJob
from autotune.session.confirm import MOST_COMPARED
from autotune.session.request import Request

_NEXT_KNOB = re.compile(r",(?=[^\W\d]\w*=)")


def parse_guess(guess: str | Mapping[str, Any]) -> dict[str, Any]:
    """From `tile=64 threads=8`, as autotune prints a configuration; from JSON; or from a dict."""
    if isinstance(guess, Mapping):
        return dict(guess)
    wrong = InputError(f"--try {shorten(repr(guess))}: write it like --try 'tile=64 threads=8', or as JSON")
    if not isinstance(guess, str):
        raise wrong
    try:
        if guess.lstrip().startswith("{"):
            return dict(json.loads(guess))
        words = shlex.split(re.sub(r"(?<=\w)\s+=\s+", "=", guess))
    except (ValueError, RecursionError):
        raise wrong from None
    pairs = [part.removesuffix(",").partition("=") for word in words for part in _NEXT_KNOB.split(word)]
    if not pairs or not all(name and equals for name, equals, _ in pairs):
        raise wrong
    values = {name: value for name, _, value in pairs}
    if len(values) < len(pairs):
        raise InputError(f"--try {shorten(repr(guess))} gives a knob twice; repeat --try for each guess")
    return values


def guessed_cases(jobs: Sequence[RunnableJob], request: Request) -> list[Case]:
    """Each guess on each input that allows it; for a table, on the first few. Raises if none does."""
    cases: list[Case] = []
    for guess in request.tries:
        allowed = []
        problems = []
        for job in jobs:
            try:
                allowed.append(Case(job.job.inputs, job.space.complete(guess)))
            except InputError as error:
                problems.append(error)
        if problems and (not allowed or request.one_config):
            with naming(f"--try '{shorten(format_config(guess))}'"):
                raise problems[0]
        cases += allowed if request.one_config else allowed[:MOST_COMPARED]
    return list(dict.fromkeys(cases))


def with_room_for(guesses: Sequence[Case], budget: int, jobs: Sequence[RunnableJob], request: Request) -> int:
    """The budget. One that the user did not give grows to hold the guesses and the default."""
    defaults = {Case(job.job.inputs, job.space.default) for job in jobs}
    tried_inputs = [case.inputs for case in guesses]
    needed = len({*guesses, *(case for case in defaults if case.inputs in tried_inputs)})
    if request.budget and needed > request.budget:
        raise InputError(
            f"the default and the guesses of --try need a --budget of {needed}, not {request.budget}"
        )
    return max(budget, needed)
