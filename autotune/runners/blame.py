"""Tells whose fault a failure is: the configuration's, or that of the node and its set-up.

A failure is held back until its node has since run something that worked. Where that does not happen by
itself, the node is given a control: a configuration that is known to work. A node that fails those is bad,
and nothing that it failed says anything about a configuration.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from autotune.core.case import Case
from autotune.core.run import Run

# A bad node fails fast and would take most of the trials, so it gets none after failing this many.
_MOST_HELD_CONFIGS = 3
# Where one start in ten fails by chance, a good node all but never fails this many controls.
_CONTROLS = 5


@dataclass(frozen=True)
class Attempt:
    """A trial that ended, as a run that is not yet stored."""

    run: Run
    # As in an Outcome.
    result: Any = None
    setup_fault: bool = False


@dataclass
class Suspect:
    """A node that has failed since it last worked."""

    held: list[Attempt] = field(default_factory=list)
    controls: list[Case] = field(default_factory=list)
    controls_run: int = 0

    @property
    def failed(self) -> set[Case]:
        return {Case.of(attempt.run) for attempt in self.held}

    @property
    def quarantined(self) -> bool:
        return bool(self.controls) or len(self.failed) >= _MOST_HELD_CONFIGS

    @property
    def convicted(self) -> bool:
        """Whether it has had all its controls. Ask only once the last of them has failed."""
        return self.controls_run >= _CONTROLS


class Blame:
    """Holds each node's failures back. `working` gives the cases that work, the most useful first."""

    def __init__(self, working: Callable[[], Sequence[Case]]) -> None:
        self._working = working
        self.suspects: dict[str, Suspect] = {}

    def hold(self, failure: Attempt) -> None:
        self.suspects.setdefault(failure.run.node, Suspect()).held.append(failure)

    def held(self, case: Case) -> list[Run]:
        runs = (attempt.run for suspect in self.suspects.values() for attempt in suspect.held)
        return [run for run in runs if Case.of(run) == case]

    def worked(self, run: Run) -> list[Attempt]:
        """Clears the run's node, and gives its failures: they were chance, or their configurations' own."""
        for node, suspect in self.suspects.items():
            if node != run.node and Case.of(run) in suspect.failed and not suspect.controls:
                suspect.controls = [Case.of(run)]
        return self.release(run.node)

    def release(self, node: str) -> list[Attempt]:
        return self.suspects.pop(node, Suspect()).held

    def controls_for(self, node: str) -> list[Case]:
        """The cases to test a node with. Empty when nothing is known to work but what it has failed."""
        suspect = self.suspects[node]
        failed = suspect.failed
        return suspect.controls or [case for case in self._working() if case not in failed][:_CONTROLS]

    def next_control(self, node: str) -> Case | None:
        suspect = self.suspects[node]
        suspect.controls = self.controls_for(node)
        if not suspect.controls:
            return None
        suspect.controls_run += 1
        return suspect.controls[(suspect.controls_run - 1) % len(suspect.controls)]
