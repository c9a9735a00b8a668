"""Orders a server's configurations so that those which differ only in their load follow one another."""

from collections.abc import Collection

from autotune.core.case import Case
from autotune.core.values import Config
from autotune.session.job_state import JobState
from autotune.session.strategies import Move


def next_on_its_start(
    state: JobState, last: Case, begun: Collection[Case], *, measures_all: bool
) -> Move | None:
    """An untried case that the server of the `last` one can serve, if that is worth a run.

    Each is where the budget covers the whole space. Otherwise only the neighbours of the best so far are.
    """
    load_knobs = state.job.workload.load_knobs
    result = state.observations.of(last.config)
    if not (load_knobs and result and result.ok) or state.reference.needed:
        return None

    def server_part(config: Config) -> Config:
        return {name: value for name, value in config.items() if name not in load_knobs}

    space = state.job.space
    if measures_all:
        candidates = space.listed or []
    else:
        candidates = space.neighbours(state.best.config) if state.best else []
    running = server_part(last.config)
    for config in candidates:
        if server_part(config) == running and Case(last.inputs, config) not in begun:
            return Move.because(Case(last.inputs, dict(config)), "it needs no new start of the server", 0.0)
    return None
