"""Forks a process that works out one Outcome, and collects it."""

import contextlib
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from autotune.core.run import Status
from autotune.core.trial import Outcome, TrialFailed
from autotune.measure import logs
from autotune.measure.failures import failure_of_exit
from autotune.measure.process import processes


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def leave(outcome: Outcome, answer: Path) -> None:
    """Writes the outcome to its file. It then stands, however the process ends afterwards."""
    draft = answer.with_name(f"{answer.name}.draft")
    draft.write_bytes(pickle.dumps(outcome))
    draft.replace(answer)


def left(answer: Path) -> Outcome | None:
    return pickle.loads(answer.read_bytes()) if answer.is_file() else None


def fork(work: Callable[[], Outcome], answer: Path) -> int:
    answer.unlink(missing_ok=True)
    if process := os.fork():
        return process
    try:
        processes.die_with_parent()
        try:
            outcome = work()
        except TrialFailed as failure:
            outcome = failure.outcome
        leave(outcome, answer)
        flush_output()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def collect(wait_status: int, answer: Path, log: Path) -> Outcome:
    return left(answer) or failure_of_exit(os.waitstatus_to_exitcode(wait_status), logs.tail(log)).outcome


def run_side_by_side(works: list[Callable[[], Outcome]], folder: Path, log: Path) -> list[Outcome]:
    """Every outcome in order, or only the first failure: the others would wait for that process for ever."""
    answers = {}
    for index, work in enumerate(works):
        answer = folder / f".answer-{index}"
        answers[fork(work, answer)] = answer
    outcomes: dict[int, Outcome] = {}
    while len(outcomes) < len(answers):
        process, status = os.wait()
        if process in answers:
            outcomes[process] = collect(status, answers[process], log)
            if outcomes[process].status != Status.OK:
                return [outcomes[process]]
    return [outcomes[process] for process in answers]
