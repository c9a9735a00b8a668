"""The inputs and configurations of one search, by number, and what is known of each pair."""

import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from autotune.core.errors import InputError
from autotune.core.evidence import Evidence, Observations
from autotune.core.run import Run, Status
from autotune.core.values import INACTIVE, Config, Inputs, format_config, key_of
from autotune.models.encoding import encoding_of
from autotune.models.speed_model import SpeedModel
from autotune.space.expressions import expression
from autotune.space.residuals import residual
from autotune.space.space import Space
from autotune.stats.objective import Objective

# A larger space is known by a sample of this size, which grows around the configurations that do well.
_SAMPLED = 300
_MOST_NEW_NEIGHBOURS = 12
_MOST_CANDIDATES = 1200
# A choice on one input rests on at most about so many results, those of the nearest inputs. So a search
# does not slow down as it goes, and a table still rests on them all.
_NEAREST_RESULTS = 100
# A search goes on with the kernel that it has, once that was fitted to so many results.
_FITTED_ENOUGH = 100


class Grid:
    """Numbers the inputs and configurations, and holds each pair's result and the model of them all.

    Constraints and conditions may read the inputs, in place of the space's constants of the same name.
    """

    def __init__(self, space: Space, names: Iterable[str], objective: Objective, seed: int) -> None:
        self.names = list(names)
        self.objective = objective
        self._rng = random.Random(seed)
        if both := [name for name in self.names if name in space.knobs]:
            raise InputError(f"{both[0]!r} is both a knob and an input; rename one")
        self.constraints = [text for text in space.constraints if expression(text).names & {*self.names}]
        fixed = [text for text in space.constraints if text not in self.constraints]
        self.space = Space.from_json(space.to_json() | {"constraints": fixed, "default": {}})
        stated = {name: when for name, when in space.conditions.stated.items() if isinstance(when, str)}
        self.conditions = {
            name: text for name, text in stated.items() if expression(text).names & {*self.names}
        }
        # One for each way in which the inputs settle the conditions.
        self._spaces: dict[tuple[str, ...], Space] = {}
        self.inputs: list[Inputs] = []
        self.weights: list[float] = []
        self.configs: list[Config] = []
        self._observations: dict[int, Observations] = {}
        # The runs that `add_all` took in, until something asks for their evidence.
        self._ungrouped: dict[int, list[Run]] = {}
        # For each input that was run, each configuration's loss: None where it failed or broke a limit.
        self.results: dict[int, dict[int, float | None]] = {}
        self.wrong: set[int] = set()
        self._input_numbers: dict[str, int] = {}
        self._config_numbers: dict[str, int] = {}
        self._answered: dict[str, bool | None] = {}
        self._allowed: dict[int, np.ndarray] = {}
        self._encoding = encoding_of(self.space)
        self._model = SpeedModel()
        self._stale = True
        self._features = np.empty((0, 0))
        sizes = [group.columns for group in self._encoding.groups]
        self._group_columns = np.repeat(np.eye(len(sizes), dtype=bool), sizes, axis=1)
        self._whole = True
        self._local: SpeedModel | None = None
        self._result_count = 0
        self._ever_failed: set[int] = set()
        self.space_on(space.constants)

    def space_on(self, inputs: Mapping[str, Any]) -> Space:
        """The space with the knobs that are active on that input, without the constraints that read it."""
        key = tuple(
            residual(text, {n: inputs[n] for n in self.names if n in inputs})
            for text in self.conditions.values()
        )
        if key not in self._spaces:
            space = self._spaces[key] = self.space.narrowed((), inputs) if key else self.space
            whole = space.listed is not None and len(space.listed) <= 2 * _SAMPLED
            self._whole &= whole
            for config in (
                space.listed or () if whole else space.sample(self._rng, _SAMPLED // len(self._spaces))
            ):
                self.config_number(config)
        return self._spaces[key]

    def requirements(self, config: Config) -> list[str]:
        """What the constraints and conditions ask of the inputs, for this configuration to be valid."""
        known = {name: value for name, value in self.space.constants.items() if name not in self.names}
        known |= dict.fromkeys(self.space.optional, INACTIVE) | config
        active = {name: residual(text, known, if_open=False) for name, text in self.conditions.items()}
        texts = [residual(text, known) for text in self.constraints]
        texts += [text if name in config else residual(f"not ({text})", {}) for name, text in active.items()]
        return [text for text in texts if text != "True"]

    def check_names(self, inputs: Inputs) -> None:
        if inputs.keys() != {*self.names}:
            raise InputError(f"every input needs {', '.join(self.names)}, not {format_config(inputs)}")

    def results_on(self, inputs: Inputs) -> list[Evidence]:
        """What the runs on that input add up to, for each configuration."""
        self.check_names(inputs)
        return list(self._observed(self._input_numbers.get(key_of(inputs), -1)))

    def input_number(self, inputs: Inputs, weight: float = 0.0) -> int:
        """Adds the input if it is new, and adds to its weight."""
        if (key := key_of(inputs)) not in self._input_numbers:
            self.check_names(inputs)
            self._input_numbers[key] = len(self.inputs)
            self._stale = True
            self.inputs.append({name: inputs[name] for name in self.names})
            self.weights.append(0.0)
            self.space_on(inputs)
        self.weights[self._input_numbers[key]] += weight
        return self._input_numbers[key]

    def config_number(self, config: Config) -> int:
        if (key := key_of(config)) not in self._config_numbers:
            self._config_numbers[key] = len(self.configs)
            self._stale = True
            self.configs.append(dict(config))
        return self._config_numbers[key]

    def allowed(self, number: int) -> np.ndarray:
        """Which configurations meet the constraints on that input."""
        known = self._allowed.get(number, np.empty(0, dtype=bool))
        if len(known) < len(self.configs):
            more = self.allowed_on([self.inputs[number]], self.configs[len(known) :])[0]
            known = self._allowed[number] = np.concatenate([known, more])
        return known

    def allowed_on(self, inputs: Sequence[Inputs], configs: Sequence[Config]) -> np.ndarray:
        """Whether each configuration meets the constraints on each input, with a row for each input."""
        allowed = np.ones((len(inputs), len(configs)), dtype=bool)
        for text in self.constraints:
            allowed &= self._answers(text, inputs, configs, if_open=True)
        for name, text in self.conditions.items():
            allowed &= self._answers(text, inputs, configs, if_open=False) == [name in c for c in configs]
        return allowed

    def _answers(
        self, text: str, inputs: Sequence[Inputs], configs: Sequence[Config], *, if_open: bool
    ) -> np.ndarray:
        (rows, row_of), (columns, column_of) = (_distinct(side, text) for side in (inputs, configs))
        answers = [self._answer(text, row | column) for row in rows for column in columns]
        holds = np.array([if_open if answer is None else answer for answer in answers], dtype=bool)
        return holds.reshape(len(rows), len(columns))[row_of][:, column_of]

    def _answer(self, text: str, values: dict[str, Any]) -> bool | None:
        if (key := f"{text}{values}") not in self._answered:
            known = self.space.constants | dict.fromkeys(self.space.optional, INACTIVE)
            self._answered[key] = expression(text).answer(known | values)
        return self._answered[key]

    def widen(self, number: int) -> bool:
        """Adds configurations that are allowed on that input, if the space has any more."""
        count = len(self.configs)
        if not self._whole:
            space = self.space.narrowed(self.constraints, self.inputs[number])
            new = [c for c in space.sample(self._rng, count + 1) if key_of(c) not in self._config_numbers]
            for config in new[:_MOST_NEW_NEIGHBOURS]:
                self.config_number(config)
        return len(self.configs) > count

    def explore_around(self, config: int) -> None:
        if not self._whole and len(self.configs) < _MOST_CANDIDATES:
            spaces = [space for space in self._spaces.values() if space.allows(self.configs[config])]
            near = [each for space in spaces[:1] for each in space.neighbours(self.configs[config])]
            for neighbour in self._rng.sample(near, min(len(near), _MOST_NEW_NEIGHBOURS)):
                self.config_number(neighbour)

    def add(self, run: Run) -> tuple[int, int]:
        number = self.input_number(run.job.inputs)
        config = self.config_number(run.config)
        observed = self._observed(number)
        observed.add(run)
        evidence = observed.of(run.config)
        assert evidence is not None
        self._set_result(number, config, evidence)
        return number, config

    def add_all(self, runs: Iterable[Run]) -> None:
        """Adds those whose configuration is in their input's space. It is many times quicker than `add`."""
        by_job: dict[str, list[Run]] = {}
        for run in runs:
            by_job.setdefault(run.job.key, []).append(run)
        # The store gives the runs of one configuration the same object, so each is looked at only once.
        numbers: dict[tuple[int, int], int | None] = {}
        for own in by_job.values():
            number = self.input_number(own[0].job.inputs)
            space = self.space_on(own[0].job.inputs)
            valid = []
            for run in own:
                known = (id(space), id(run.config))
                if known not in numbers:
                    numbers[known] = self.config_number(run.config) if run.config in space else None
                config = numbers[known]
                if config is not None:
                    valid.append((config, run))
            if number in self.results or len(dict(valid)) < len(valid):
                for _, run in valid:
                    self.add(run)
                continue
            # A lone run is its own evidence.
            self._ungrouped[number] = [run for _, run in valid]
            for config, run in valid:
                self._set_result(number, config, run)

    def _set_result(self, number: int, config: int, result: Run) -> None:
        is_bound = result.status == Status.PRUNED and self.objective.metric in result.metrics
        loss = self.objective.loss(result) if is_bound or self.objective.accepts(result) else None
        results = self.results.setdefault(number, {})
        self._result_count += config not in results
        results[config] = loss
        self._stale = True
        if loss is None:
            self._ever_failed.add(config)
        if result.status == Status.WRONG_RESULT:
            self.wrong.add(config)

    def _observed(self, number: int) -> Observations:
        if number not in self._observations:
            self._observations[number] = Observations(self._ungrouped.pop(number, ()))
        return self._observations[number]

    def evidence(self, number: int, config: int) -> Evidence | None:
        return self._observed(number).of(self.configs[config])

    def worked(self, number: int) -> dict[int, float]:
        return {config: loss for config, loss in self.results.get(number, {}).items() if loss is not None}

    def failed(self, number: int) -> list[int]:
        return [config for config, loss in self.results.get(number, {}).items() if loss is None]

    def chances(self) -> np.ndarray:
        """The chance that each configuration works on another input; 0 for one that gave a wrong result."""
        chances = np.ones(len(self.configs))
        for config in self._ever_failed:
            tried = [number for number, losses in self.results.items() if config in losses]
            failures = [number for number in tried if self.results[number][config] is None]
            # An input on which nothing works says nothing of it.
            blamed = sum(bool(self.worked(number)) for number in failures)
            chances[config] = 1 - blamed / (1 + len(tried) - len(failures) + blamed)
        chances[list(self.wrong)] = 0
        return chances

    @property
    def model(self) -> SpeedModel:
        if self._stale:
            self._stale = False
            self.update(self._model, self.results)
        return self._model

    @property
    def kernel_model(self) -> SpeedModel:
        """A model for telling how alike inputs are. Past the first results, its speeds may be stale."""
        if self._result_count > _NEAREST_RESULTS:
            self._model.describe(self.inputs, *self._config_features())
            if self._model.fitted_results >= _FITTED_ENOUGH:
                return self._model
        return self.model

    def model_near(self, number: int) -> SpeedModel:
        """A model of the results nearest to that input. It holds for that one alone, until the next call."""
        model = self.kernel_model
        if self._result_count <= _NEAREST_RESULTS:
            return model
        measured = np.array(list(self.results))
        distances = model.distances(model.positions[[number]], model.positions[measured])[0]
        nearest: dict[int, Mapping[int, float | None]] = {}
        count = 0
        for other in measured[np.argsort(distances, kind="stable")].tolist():
            if count >= _NEAREST_RESULTS:
                break
            if other != number:
                nearest[other] = self.results[other]
                count += len(self.results[other])
        nearest[number] = self.results.get(number, {})
        self._local = model.resting_on(nearest, self._local)
        return self._local

    def update(self, model: SpeedModel, results: Mapping[int, Mapping[int, float | None]]) -> None:
        model.update(self.inputs, *self._config_features(), results)

    def _config_features(self) -> tuple[np.ndarray, np.ndarray]:
        """A row for each configuration; and which columns each feature group has."""
        if len(self._features) != len(self.configs):
            self._features = self._encoding.features(self._encoding.codes(self.configs)).astype(float)
        return self._features, self._group_columns


def _distinct(rows: Sequence[Mapping[str, Any]], constraint: str) -> tuple[list[dict[str, Any]], list[int]]:
    """The distinct values of what the constraint reads, and each row's place among them."""
    names = sorted(expression(constraint).names)
    parts = [{name: row[name] for name in names if name in row} for row in rows]
    found = {repr(part): part for part in parts}
    places = {key: place for place, key in enumerate(found)}
    return list(found.values()), [places[repr(part)] for part in parts]
