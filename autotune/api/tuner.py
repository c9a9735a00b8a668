"""The public Tuner, which also opens spec files."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from autotune.search import tuner
from autotune.space.space import Space
from autotune.stats.objective import Objective
from autotune.store.store import Store


class Tuner(tuner.Tuner):
    """Ask for a configuration, run it yourself, and tell the result.

    `space` is a Space, a dict of knobs, or a spec file, whose constraints, default, inputs and objective then
    apply; `inputs` and `objective` replace the spec's own. With a `workload` name, results are stored,
    the job's earlier ones count as measured unless `fresh`, and the workload's other jobs guide the search.
    With `noisy`, `ask` may offer a configuration again. With a list of objectives, `tell` takes a value for
    each, and `frontier` gives the trade-offs. Use one Tuner from one thread at a time.
    """

    def __init__(
        self,
        space: Space | Mapping[str, Any] | str | os.PathLike[str],
        workload: str | None = None,
        inputs: Mapping[str, Any] | None = None,
        machine: str | None = None,
        seed: int = 0,
        *,
        objective: Objective | Sequence[Objective] | None = None,
        fingerprint: str = "",
        store: Store | None = None,
        fresh: bool = False,
        noisy: bool = False,
    ) -> None:
        folder = Path()
        if isinstance(space, str | os.PathLike):
            from autotune.jobs.jobs import open_job

            opened = open_job(space, inputs, machine, store=store)
            space, inputs = opened.space, opened.job.inputs
            folder = opened.workload.folder if opened.workload else folder
            objective = opened.objective if objective is None else objective
        super().__init__(
            space,
            workload,
            inputs,
            machine,
            seed,
            objective=objective,
            fingerprint=fingerprint,
            store=store,
            fresh=fresh,
            noisy=noisy,
            folder=folder,
        )
