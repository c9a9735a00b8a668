"""Gives runs that an older release stored the meaning that they have today. Their files stay as they are."""

import re
from dataclasses import replace

from autotune.core.run import Run, Status
from autotune.core.values import parse_duration

_CUT_SHORT = re.compile(r"cut short after ([\d.]+ (?:ms|s|min|h));")


def upgraded(run: Run) -> Run:
    """Marks as pruned a run that release 0.1 cut short. It stored those as timeouts, with a reason."""
    if run.status == Status.TIMEOUT and (cut := _CUT_SHORT.match(run.reason)):
        return replace(run, status=Status.PRUNED, metrics={"seconds": parse_duration(cut[1])})
    return run
