"""The Tuner as a Ray Tune searcher."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import cloudpickle
from ray import tune
from ray.tune.search import Searcher
from ray.tune.utils.util import flatten_dict, unflatten_dict

from autotune.core.errors import InputError
from autotune.core.knobs import Choice, Knob, is_tune_domain
from autotune.core.objective import Objective
from autotune.core.run import Run, Status
from autotune.core.space import Space
from autotune.core.values import Config
from autotune.jobs.jobs import open_job
from autotune.search.tuner import Tuner
from autotune.workloads.catalog import Target


def _domain(knob: Knob) -> Any:
    if isinstance(knob, Choice):
        return tune.choice(list(knob.values))
    if knob.step is None:
        return (tune.loguniform if knob.log else tune.uniform)(knob.low, knob.high)
    if knob.step == 1 and isinstance(knob.low, int):
        return (tune.lograndint if knob.log else tune.randint)(knob.low, int(knob.high) + 1)
    # Ray's quantised domains hold only multiples of their step, and these grids start anywhere.
    return tune.choice(list(knob.values))


def param_space(source: Space | Target, inputs: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The knobs of a Space, spec file or workload as Ray Tune domains.

    Domains cannot hold constraints: give the same source to `DualProcessSearcher(space=...)` for those.
    """
    space = source if isinstance(source, Space) else open_job(source, inputs).space
    return {name: _domain(knob) for name, knob in space.knobs.items()}


class DualProcessSearcher(Searcher):
    """Suggests each configuration at most once, and ends the experiment when there is none left.

    `space` is a Space, a spec file or a dict of domains; without it, the domains in `param_space` are
    searched, under `constraints`. With a `workload` name, results are stored and earlier ones guide the
    search. `points_to_evaluate` are tried first.
    """

    def __init__(
        self,
        space: Space | Mapping[str, Any] | Target | None = None,
        metric: str | None = None,
        mode: str | None = None,
        *,
        workload: str | None = None,
        inputs: Mapping[str, Any] | None = None,
        machine: str | None = None,
        constraints: Iterable[str] = (),
        points_to_evaluate: Iterable[Mapping[str, Any]] = (),
        seed: int = 0,
    ) -> None:
        super().__init__(metric=metric, mode=mode)
        self._job: dict[str, Any] = {
            "workload": workload,
            "inputs": dict(inputs or {}),
            "machine": machine,
            "seed": seed,
        }
        self._constraints = [constraints] if isinstance(constraints, str) else list(constraints)
        self._first = [flatten_dict(dict(point)) for point in points_to_evaluate]
        self._space: Space | None = None
        # Values of the space's dict that are not searched, and reach every trial as they are.
        self._fixed: dict[str, Any] = {}
        self._running: dict[str, Config] = {}
        self._finished: list[tuple[Config, float | None]] = []
        self._built: Tuner | None = None
        if isinstance(space, Mapping):
            self._take_domains(space, lists_are_choices=True)
        elif space is not None:
            whole = space if isinstance(space, Space) else open_job(space, inputs).space
            self._space = whole.narrowed(self._constraints)

    def _take_domains(self, config: Mapping[str, Any], *, lists_are_choices: bool) -> None:
        flat = flatten_dict(dict(config), flatten_list=False)
        knobs = {}
        for name, value in flat.items():
            if name.endswith("/grid_search"):
                knobs[name.removesuffix("/grid_search")] = value
            elif is_tune_domain(value) or (lists_are_choices and isinstance(value, list | tuple | range)):
                knobs[name] = value
            else:
                self._fixed[name] = value
        if not knobs:
            raise InputError(
                "DualProcessSearcher has nothing to search: put domains such as tune.choice in param_space"
            )
        simple = {name: value for name, value in self._fixed.items() if isinstance(value, str | int | float)}
        self._space = Space(knobs, self._constraints, constants=simple | self._job["inputs"])
        if not lists_are_choices:
            # Tune merges these in itself.
            self._fixed = {}

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any
    ) -> bool:
        self._metric, self._mode = self._metric or metric, self._mode or mode
        if self._space is None:
            self._take_domains(config, lists_are_choices=False)
        assert self._space is not None
        # False makes Tune say that param_space has domains which nothing would fill in.
        return {
            name for name, value in flatten_dict(config).items() if is_tune_domain(value)
        } <= self._space.knobs.keys()

    @property
    def _tuner(self) -> Tuner:
        if self._built is None:
            if self._space is None or self._mode not in ("min", "max"):
                raise InputError(
                    'DualProcessSearcher needs a search space, a metric, and a mode of "min" or "max"'
                )
            self._metric = self._metric or "_metric"
            # Runs of earlier experiments guide this one, but Tune can only report trials that it ran itself.
            objective = Objective(self._metric, self._mode == "max")
            self._built = Tuner(self._space, **self._job, objective=objective, fresh=True)
            for config, value in self._finished:
                metrics, status = (
                    ({}, Status.CRASHED) if value is None else ({self._metric: value}, Status.OK)
                )
                self._built.observe(Run(self._built.job, config, status, metrics))
            for config in self._running.values():
                self._built.reserve(config)
        return self._built

    def suggest(self, trial_id: str) -> Any:
        tuner = self._tuner
        if self._first:
            config: Config | None = tuner.space.complete(self._first.pop(0))
            tuner.reserve(config or {})
        else:
            config = tuner.ask()
        if config is None:
            return Searcher.FINISHED
        self._running[trial_id] = config
        return dict(unflatten_dict({**self._fixed, **config}))

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        tuner = self._tuner
        if (config := self._running.pop(trial_id, None)) is None:
            return
        reported: Any = None if error or not result else flatten_dict(result).get(self._metric)
        try:
            # Also from a NumPy or torch scalar.
            value = float(reported) if math.isfinite(reported) else None
        except (TypeError, ValueError):
            value = None
        self._finished.append((config, value))
        tuner.tell(config, value)

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its searcher with the experiment; the Tuner is rebuilt from the results.
        return {**vars(self), "_built": None}

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).write_bytes(cloudpickle.dumps(self.__getstate__()))

    def restore(self, checkpoint_path: str) -> None:
        vars(self).update(cloudpickle.loads(Path(checkpoint_path).read_bytes()))
