"""One input of a sweep over many: its job, measured as any other is."""

from collections.abc import Iterator

from autotune.core.decision import Decision
from autotune.core.evidence import Evidence
from autotune.core.run import Run
from autotune.core.values import Config
from autotune.jobs.jobs import RunnableJob
from autotune.session.measuring import BRIEF, Measuring


class Lane:
    def __init__(self, job: RunnableJob, weight: float, measuring: Measuring) -> None:
        self.job, self.weight, self.measuring = job, weight, measuring
        self.inputs, self.default = job.job.inputs, job.space.default
        self.earlier = [run for each in measuring.observations for run in each.observations]
        self.is_open = self.default in measuring.observations and not measuring.reference.needed
        self._steps: Iterator[list[Run]] | None = None

    @property
    def opening(self) -> bool:
        return self._steps is not None

    @property
    def busy(self) -> bool:
        return self.opening or self.measuring.dispatch.busy

    @property
    def usable(self) -> bool:
        """Without the reference result that it needs, nothing on it can be verified."""
        return self.is_open and not self.opening and not self.measuring.reference.needed

    def evidence(self, config: Config) -> Evidence | None:
        return self.measuring.observations.of(config)

    def works(self, config: Config) -> bool:
        return (evidence := self.evidence(config)) is not None and self.job.objective.accepts(evidence)

    def open(self) -> None:
        """Begins with the default, which the others are compared with."""
        self.is_open = True
        self._approve(self.default)
        if self.measuring.reference.needed:
            self._steps = self.measuring.reference_steps(BRIEF)
        else:
            self.start(self.default)

    def start(self, config: Config) -> None:
        self._approve(config)
        # One setting may have to serve this input too, so it matters how much a loser loses.
        self.measuring.start(config, self.measuring.best(), patient=True)

    def measure(self, config: Config) -> Run:
        self._approve(config)
        return self.measuring.measure(config)

    def _approve(self, config: Config) -> None:
        self.measuring.approved(Decision(config, 1.0, True, ["it is part of a sweep over many inputs"]))

    def advance(self) -> list[Run]:
        """Takes in what has ended and starts what is waiting, without waiting itself."""
        runs: list[Run] = []
        while self._steps is not None:
            if (more := next(self._steps, None)) is None:
                self._steps = None
                if self.usable and self.default not in self.measuring.observations:
                    self.start(self.default)
            elif self.measuring.dispatch.busy:
                return runs + more
            runs += more or []
        return runs + self.measuring.collect() if self.measuring.dispatch.busy else runs
