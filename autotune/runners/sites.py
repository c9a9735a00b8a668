"""The `setup` of each set of inputs that an executor has met, kept until it closes."""

from dataclasses import replace
from pathlib import Path

from autotune.core.job import Machine
from autotune.core.trial import Outcome
from autotune.core.values import Inputs
from autotune.measure.process.handle import Keeper
from autotune.workloads.trials import make_site
from autotune.workloads.workload import Workload


class Sites:
    def __init__(self, workload: Workload, machine: Machine, driver: int | None = None) -> None:
        """`driver` is the process that runs the sweep, if it is on this host."""
        self._driver = driver
        self._workload = workload
        self._machine = machine
        # Inputs that `setup` does not read share one. A failed one is remembered, and not run again.
        self._keepers: dict[str, Keeper] = {}
        self._outcomes: dict[str, Outcome] = {}

    def ensure(self, inputs: Inputs) -> tuple[Path | None, Outcome | None]:
        """The site's folder, and how its set-up went: None if it was cancelled."""
        spec = self._workload.spec
        if not spec.setup and not spec.teardown:
            return None, Outcome()
        key = repr(make_site(self._workload, inputs, self._machine, Path()))
        if key not in self._outcomes:
            self._close(key)
            keeper = self._keepers[key] = Keeper()
            (keeper.work / "site").mkdir()
            site = make_site(self._workload, inputs, self._machine, keeper.work / "site")
            outcome = keeper.run(replace(site, driver=self._driver))
            if outcome is None:
                return None, None
            self._outcomes[key] = outcome
        return self._keepers[key].work / "site", self._outcomes[key]

    def cancel(self) -> None:
        for keeper in list(self._keepers.values()):
            keeper.cancel()

    def _close(self, key: str) -> None:
        if keeper := self._keepers.pop(key, None):
            keeper.close()

    def close(self) -> None:
        for key in list(self._keepers):
            self._close(key)
