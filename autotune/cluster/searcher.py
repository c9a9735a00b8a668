"""The Tuner as a Ray Tune searcher."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle
from ray.tune.search import Searcher
from ray.tune.utils.util import flatten_dict, merge_dicts

from autotune.cluster import ray_hooks, tune_space
from autotune.cluster.early_stops import STEP, Curve, EarlyStops, forecast
from autotune.cluster.endings import Ending, ending_of, finite
from autotune.cluster.trial_results import check_limits_stand_alone
from autotune.cluster.tune_space import param_space as param_space
from autotune.core.errors import InputError, naming
from autotune.core.run import Run, Status
from autotune.core.values import Config
from autotune.jobs.jobs import open_job
from autotune.space.space import Space
from autotune.stats.objective import Objective
from autotune.store.upgrades.searchers import unpickle, upgraded_state
from autotune.workloads.catalog import Target

if TYPE_CHECKING:
    from autotune.search.tuner import Tuner


class DualProcessSearcher(Searcher):
    """Suggests each configuration at most once, and ends the experiment when there is none left.

    `space` is a Space, a spec file or a dict of domains; without it, the domains in `param_space` are
    searched, under `constraints`. A spec's objective counts unless another metric is named. With a
    `workload` name, results are stored and earlier ones guide the search.
    `points_to_evaluate` are tried first. With lists of `metric` and `mode`, it seeks their frontier.
    """

    def __init__(
        self,
        space: Space | Mapping[str, Any] | Target | None = None,
        metric: str | list[str] | None = None,
        mode: str | list[str] | None = None,
        *,
        workload: str | None = None,
        inputs: Mapping[str, Any] | None = None,
        machine: str | None = None,
        constraints: Iterable[str] = (),
        points_to_evaluate: Iterable[Mapping[str, Any]] = (),
        seed: int = 0,
    ) -> None:
        # Tune takes lists too, although its annotations do not say so.
        super().__init__(metric=metric, mode=mode)  # type: ignore[arg-type]
        self._job: dict[str, Any] = {
            "workload": workload,
            "inputs": dict(inputs or {}),
            "machine": machine,
            "seed": seed,
        }
        self._constraints = [constraints] if isinstance(constraints, str) else list(constraints)
        self._first = [dict(point) for point in points_to_evaluate or ()]
        self._space: Space | None = None
        self._spec_objective: Objective | None = None
        # The shape of a trial's config, and the values in it that are not searched.
        self._tree: dict[str, Any] = {}
        self._fixed: dict[str, Any] = {}
        self._running: dict[str, Config] = {}
        self._endings: list[Ending] = []
        # From `add_evaluated_point`, as they were given.
        self._evaluated: list[Ending] = []
        self._stops = EarlyStops()
        self._curves: dict[str, Curve] = {}
        # Trials that Tune stopped, each with its last step, until it shows whether that was early.
        self._undecided: list[tuple[Ending, int]] = []
        # The series of this experiment's stored runs, which a restored searcher goes on with.
        self._series: int | None = None
        self._built: Tuner | None = None
        if isinstance(space, Mapping):
            self._take_domains(space, lists_are_choices=True)
        elif isinstance(space, Space):
            self._space = space.narrowed(self._constraints)
        elif space is not None:
            job = open_job(space, inputs)
            self._space = job.space.narrowed(self._constraints)
            self._spec_objective = job.objective
            if not workload:
                # Limits may read the spec's default inputs. Stored runs keep the inputs as they were given.
                self._job["inputs"] = job.job.inputs
        if space is not None:
            self._check_points()

    def _take_domains(self, tree: Mapping[str, Any], *, lists_are_choices: bool) -> None:
        knobs, self._fixed = tune_space.split(tree, lists_are_choices=lists_are_choices)
        if not knobs:
            raise InputError(
                "DualProcessSearcher has nothing to search: put domains such as tune.choice in param_space"
            )
        simple = {name: value for name, value in self._fixed.items() if isinstance(value, str | int | float)}
        self._space = Space(knobs, self._constraints, constants=simple | self._job["inputs"])
        self._tree = dict(tree) if lists_are_choices else tune_space.knob_branches(tree)

    def set_search_properties(
        self, metric: str | None, mode: str | None, config: dict[str, Any], **spec: Any
    ) -> bool:
        self._metric, self._mode = self._metric or metric, self._mode or mode
        if self._space is None:
            self._take_domains(config, lists_are_choices=False)
        else:
            knobs, fixed = tune_space.split(config or {}, lists_are_choices=False)
            if not knobs.keys() <= self._space.knobs.keys():
                # This makes Tune say that param_space has domains which nothing would fill in.
                return False
            tune_space.check_agreement(self._space, knobs, fixed)
            self._fixed = fixed | self._fixed
            self._tree = merge_dicts(tune_space.knob_branches(config or {}), self._tree)
        assert self._space is not None
        tune_space.remove_optional(config or {}, self._space)
        self._check_points()
        if self._spec_objective and self._spec_objective.of_default:
            # So that its refusal comes before the experiment starts.
            self._objective()
        return True

    def _config_of(self, point: Mapping[str, Any], *, whole: bool = False) -> Config:
        assert self._space is not None
        with naming(f"the point {dict(point)}"):
            values = tune_space.values_of(point, self._tree, self._space, self._fixed)
            # Tune's own searchers give inactive knobs a value too.
            values = self._space.without_inactive(values)
            return self._space.whole(values) if whole else self._space.complete(values)

    def _check_points(self) -> None:
        for point in self._first:
            self._config_of(point)
        for ending in self._evaluated:
            self._config_of(ending.config, whole=True)

    def _objective(self) -> Objective:
        objective = self._chosen_objective()
        check_limits_stand_alone(objective, "DualProcessSearcher")
        return objective

    def _chosen_objective(self) -> Objective:
        """The spec's objective, unless the user has named other metrics."""
        stated = self._spec_objective
        if stated and stated.several and self._metric in (None, *stated.metrics):
            return stated
        if stated and self._metric in (None, stated.metric):
            self._metric, self._mode = stated.metric, self._mode or ("max" if stated.maximize else "min")
            return replace(stated, maximize=self._mode == "max")
        self._metric = self._metric or "_metric"
        metrics, modes = (each if isinstance(each, list) else [each] for each in (self._metric, self._mode))
        if self._space is None or len(metrics) != len(modes) or not {*modes} <= {"min", "max"}:
            raise InputError(
                'DualProcessSearcher needs a search space, a metric, and a mode of "min" or "max"'
            )
        limits = stated.limits if stated and stated.metric in metrics else ()
        return Objective.of(
            [Objective(str(name), mode == "max", limits) for name, mode in zip(metrics, modes, strict=True)]
        )

    @property
    def _tuner(self) -> "Tuner":
        if self._built is None:
            from autotune.search.tuner import Tuner

            objective = self._objective()
            assert self._space is not None
            # Runs of earlier experiments guide this one, but Tune can only report trials that it ran itself.
            self._built = Tuner(self._space, **self._job, objective=objective, fresh=True)
            if self._series is not None:
                self._built.series = self._series
            given = [replace(each, config=self._config_of(each.config)) for each in self._evaluated]
            for ending in (*given, *self._endings):
                self._observe(ending)
            for config in (*self._running.values(), *(ending.config for ending, _ in self._undecided)):
                self._built.reserve(config)
        return self._built

    def _observe(self, ending: Ending) -> None:
        tuner = self._tuner
        value = {} if ending.value is None else {tuner.objective.metric: ending.value}
        tuner.observe(Run(tuner.job, ending.config, ending.status, ending.metrics | value))
        self._learn_from_curve(ending)

    def _learn_from_curve(self, ending: Ending) -> None:
        """Tells the search where a pruned trial would have ended. That forecast is not stored."""
        tuner = self._tuner
        goal = self._tuner.objective
        if ending.status != Status.PRUNED or goal.several:
            return
        whole = [
            each.curve
            for each in (*self._evaluated, *self._endings)
            if each.status == Status.OK and each.curve
        ]
        if (value := forecast(ending.curve, whole, maximize=goal.maximize)) is not None:
            tuner.observe(Run(tuner.job, ending.config, metrics=ending.metrics | {goal.metric: value}))

    def add_evaluated_point(
        self,
        parameters: dict[str, Any],
        value: float | list[float],
        error: bool = False,
        pruned: bool = False,
        intermediate_values: list[float] | None = None,
    ) -> None:
        """Takes a result from elsewhere. It guides the search, and is neither suggested nor stored."""
        given = intermediate_values[-1] if value is None and intermediate_values else value
        number, *others = map(finite, given if isinstance(given, list | tuple) else [given])
        failed = error or None in (number, *others)
        status = Status.PRUNED if pruned else Status.CRASHED if failed else Status.OK
        names = self._objective().metrics[1:] if others or isinstance(self._metric, list) else []
        if len(names) != len(others) and not failed:
            raise InputError(f"give one value for each objective, not {value!r}")
        metrics = {name: n for name, n in zip(names, others, strict=False) if n is not None}
        steps = enumerate(map(finite, intermediate_values or ()), 1)
        curve = {step: reported for step, reported in steps if reported is not None}
        ending = Ending(dict(parameters), None if error else number, status, metrics, curve)
        if self._space is not None:
            config = self._config_of(parameters, whole=True)
            if self._built is not None:
                self._observe(replace(ending, config=config))
        self._evaluated.append(ending)

    def suggest(self, trial_id: str) -> Any:
        tuner = self._tuner
        if self._first:
            config: Config | None = self._config_of(self._first.pop(0))
            tuner.reserve(config or {})
        else:
            config = tuner.ask()
        if config is None:
            return Searcher.FINISHED
        self._running[trial_id] = config
        return tune_space.filled(self._tree, config)

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self._stops.went_on(trial_id, result)
        self._follow(trial_id, flatten_dict(result))

    def _follow(self, trial_id: str, result: Mapping[str, Any]) -> None:
        if STEP in result and (value := finite(result.get(self._objective().metric))) is not None:
            self._curves.setdefault(trial_id, {})[result[STEP]] = value

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if (config := self._running.get(trial_id)) is None:
            return
        objective = self._tuner.objective
        flat = {} if error else flatten_dict(result or {})
        del self._running[trial_id]
        ending = ending_of(config, flat, objective)
        step = self._stops.ended(trial_id, flat)
        self._follow(trial_id, flat)
        ending = replace(ending, curve=self._curves.pop(trial_id, {}))
        may_cut = ray_hooks.may_cut_trials_short(objective)
        if step is not None and ending.status == Status.OK and may_cut is not False:
            self._undecided.append((ending, step))
        else:
            self._tell(ending)
        # Outside an experiment, nothing would say when to stop waiting for a longer trial.
        self._decide(at_once=may_cut is None)

    def _decide(self, *, at_once: bool) -> None:
        undecided = self._undecided
        self._undecided = []
        for ending, step in undecided:
            if (early := self._stops.was_early(step)) is None and not at_once:
                self._undecided.append((ending, step))
            else:
                self._tell(replace(ending, status=Status.PRUNED) if early else ending)

    def _tell(self, ending: Ending) -> None:
        values = [ending.value, *map(ending.metrics.get, self._tuner.objective.metrics[1:])]
        self._tuner.tell(ending.config, values, metrics=ending.metrics, status=ending.status)
        self._series = self._tuner.series
        self._endings.append(ending)
        self._learn_from_curve(ending)

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its searcher with the experiment; the Tuner is rebuilt from the results.
        return {**vars(self), "_built": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        DualProcessSearcher.__init__(self)
        vars(self).update(upgraded_state(state, Ending))

    def save(self, checkpoint_path: str) -> None:
        if not self._running:
            # All that a searcher hears of an experiment's end. No longer trial will come.
            self._decide(at_once=True)
        Path(checkpoint_path).write_bytes(cloudpickle.dumps(self.__getstate__()))

    def restore(self, checkpoint_path: str) -> None:
        self.__setstate__(unpickle(Path(checkpoint_path).read_bytes()))
