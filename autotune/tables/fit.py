"""Boils the model down to a dispatch rule, and forecasts how that does on inputs that it has not seen."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autotune.core.case import Case
from autotune.core.errors import AutotuneError, InputError
from autotune.core.input_tests import is_whole
from autotune.core.values import Config, Inputs, is_number, key_of
from autotune.models.speed_model import Results, SpeedModel, relative_speeds
from autotune.models.threads import one_blas_thread
from autotune.search.inputs.choosing import RUNS_PER_VISIT
from autotune.search.inputs.grid import Grid
from autotune.search.inputs.table_tuner import TableTuner
from autotune.space.expressions import expression
from autotune.tables.rule import Branch, DispatchRule, Entry, HeldOutSpeed, Node, leaves
from autotune.tables.table import MOST_CONFIGS, Table, kind_of
from autotune.tables.tree import grow_tree

# A tree grown on few inputs cuts anywhere between them. So it also sees blends of them, up to this many rows.
_ROWS = 2000
# Together, the blends weigh this share of the real inputs.
_BLENDS_WEIGHT = 0.25
# Another configuration must win this share of the speed over all inputs.
_LEAST_GAIN = 2e-4
# Sizes beyond this factor of the tuned ones get the fallback.
_FAR = 8
# A configuration is avoided where a failure of it is not at least this many times as far as a success.
_SAFE_DISTANCE = 2
# A mere estimate stays this share of the speed behind a configuration that was measured or confirmed.
_CAUTION = 0.02
# For the forecast: the folds, the inputs that it needs and that it scores, and the posterior's draws on each.
_FOLDS = 4
_FEWEST_TO_HOLD_OUT = 4
_MOST_HELD_OUT = 200
_DRAWS = 100


@one_blas_thread()
def fit_table(
    tuner: TableTuner,
    most_configs: int = MOST_CONFIGS,
    *,
    forecast: bool = True,
    picks: Sequence[Case] = (),
    among: Sequence[Config] = (),
) -> Table:
    """Fits a dispatch table to the runs that the tuner has seen.

    The table exceeds `most_configs` only where the constraints would leave some input with no configuration.
    The `picks` count as the best on their inputs, and are entries as far as there is room. With `among`, the
    tree chooses among those configurations alone.
    """
    if not isinstance(most_configs, int) or most_configs < 1:
        raise InputError(f"a table needs at least 1 configuration, not {most_configs!r}")
    grid = tuner.grid
    for config in (*among, *(case.config for case in picks)):
        grid.config_number(config)
    columns = {name: [row[name] for row in grid.inputs] for name in grid.names}
    fixed = {name: column[0] for name, column in columns.items() if len(set(map(key_of, column))) == 1}
    rules = (*grid.constraints, *grid.conditions.values())
    read = {name for text in rules for name in expression(text).names}
    kinds = {name: kind_of(column) for name, column in columns.items() if name in read or name not in fixed}
    fit = _Fit(grid, grid.model, grid.results, list(kinds))
    for case in picks:
        fit.settle(grid.input_number(case.inputs), grid.config_number(case.config))
    rule = fit.rule(most_configs, list(map(grid.config_number, among)))
    if rule is None:
        raise AutotuneError("no configuration has given a valid result yet, so there is no table to make")
    if forecast and not among:
        rule = replace(rule, forecast=_forecast(grid, list(kinds), most_configs))
    defaults = {name: value for name, value in fixed.items() if name in kinds}
    return Table(tuner.workload, kinds, defaults, {tuner.machine: rule})


def _blends(inputs: Sequence[Inputs], count: int) -> list[Inputs]:
    """Makes new inputs, each a real one with one value from another. So sizes keep their usual factors."""
    rng = random.Random(0)
    real = set(map(key_of, inputs))
    varying = [name for name in inputs[0] if any(row[name] != inputs[0][name] for row in inputs)]
    names = rng.choices(varying, k=max(count, 0)) if len(varying) > 1 else []
    made = (rng.choice(inputs) | {name: rng.choice(inputs)[name]} for name in names)
    return [row for key, row in {key_of(row): row for row in made}.items() if key not in real]


def _extremes(inputs: Sequence[Inputs]) -> list[Inputs]:
    """Small, odd and huge sizes, which constraints are most apt to leave without a configuration."""
    sizes = [name for name in inputs[0] if all(is_whole(row[name]) and row[name] > 0 for row in inputs)]
    largest = {name: max(row[name] for row in inputs) for name in sizes}
    changes = [dict.fromkeys(sizes, 2**power) for power in range(8)]
    changes += [
        {n: size * factor + odd for n, size in largest.items()} for factor in (1, 1024) for odd in (0, 1)
    ]
    changes += [{name: size} for change in changes for name, size in change.items()]
    return [inputs[0] | change for change in changes]


class _Fit:
    """Fits one rule. Its arrays have a row for each input that is not `held_out`, and then for each blend."""

    def __init__(
        self,
        grid: Grid,
        model: SpeedModel,
        results: Results,
        names: Sequence[str],
        held_out: Sequence[int] = (),
    ) -> None:
        self._grid = grid
        self._model = model
        self._results = results
        self._names = names
        self._numbers = [number for number in range(len(grid.inputs)) if number not in held_out]
        self._real = [grid.inputs[number] for number in self._numbers]
        blends = _blends(self._real, _ROWS - len(self._real))
        weights = np.array(grid.weights)[self._numbers]
        # An input that only history knows counts like a blend.
        rest = _BLENDS_WEIGHT * (weights.sum() or 1) / max(len(blends), len(weights))
        self._weights = np.concatenate([np.where(weights > 0, weights, rest), np.full(len(blends), rest)])
        self._weights /= self._weights.sum()
        self._values = model.features.values(self._real + blends)
        self._allowed = grid.allowed_on(self._real + blends, grid.configs)
        self._speeds = self._predicted(np.array(self._numbers + [-1] * len(blends)))
        self._settled: list[int] = []

    def settle(self, number: int, config: int) -> None:
        """Makes the configuration the best on that input, whatever the model thinks."""
        row = self._numbers.index(number)
        self._speeds[row] = np.minimum(self._speeds[row], 1 - _CAUTION)
        self._speeds[row, config] = 1
        self._settled.append(config)

    def _predicted(self, numbers: np.ndarray) -> np.ndarray:
        """Gives each configuration's share of the best speed on each row; 0 where it is not allowed."""
        model = self._model
        results = self._results
        positions = model.features.positions(self._values)
        blocks = np.array_split(np.arange(len(numbers)), 1 + len(numbers) // 500)
        speeds = np.concatenate([model.means(positions[rows], numbers[rows]) for rows in blocks])
        for config in {c for losses in results.values() for c, loss in losses.items() if loss is None}:
            tried = [number for number in results if config in results[number]]
            failed = np.array([results[number][config] is None for number in tried])
            distances = model.distances(positions, model.positions[tried])
            to_failure, to_success = (
                distances[:, side].min(axis=1, initial=np.inf) for side in (failed, ~failed)
            )
            speeds[to_failure < _SAFE_DISTANCE**2 * to_success, config] = 0
        for row, number in enumerate(self._numbers):
            own = relative_speeds(results.get(number, {}))
            if own and model.has_seen(number) < len(own):
                configs = list(own)
                measured = np.array(list(own.values()))
                speeds[row] += (measured - speeds[row, configs]).mean()
                speeds[row, configs] = measured
            if len(own) > RUNS_PER_VISIT:
                # Where it has been looked for, what was measured is trusted over what is hoped.
                unrun = np.setdiff1d(np.arange(speeds.shape[1]), list(own))
                speeds[row, unrun] = np.minimum(speeds[row, unrun], speeds[row, list(own)].max() - _CAUTION)
            self._allowed[row, [config for config, speed in own.items() if not speed]] = False
        speeds = np.maximum(speeds, 0.01) * self._allowed
        return speeds / np.maximum(speeds.max(axis=1, keepdims=True), 0.01)

    def _proven(self) -> list[int]:
        """Lists the configurations that have worked, and never gave a wrong result."""
        grid = self._grid
        found = {
            config
            for losses in self._results.values()
            for config, loss in losses.items()
            if loss is not None and config not in grid.wrong
        }
        return [
            config
            for config in sorted(found)
            if any((each := grid.evidence(n, config)) and grid.objective.accepts(each) for n in self._results)
        ]

    def _chosen(self, proven: list[int], most: int) -> list[int]:
        """Greedily picks the fastest set that leaves no input without a configuration, if it can have one."""
        grid = self._grid
        speeds = self._speeds[:, proven]
        extremes = [row for row in _extremes(self._real) if _is_evaluable(grid, row)]
        allowed = np.concatenate([self._allowed, grid.allowed_on(extremes, grid.configs)])
        order = [int((self._weights @ speeds).argmax())]
        settled = [
            proven.index(config) for config, _ in Counter(self._settled).most_common() if config in proven
        ]
        order = settled[:most] or order
        fewest = len(order)
        while len(order) < most:
            reached = speeds[:, order].max(axis=1, keepdims=True)
            gains = self._weights @ np.maximum(speeds - reached, 0)
            if gains.max() < _LEAST_GAIN:
                break
            order.append(int(gains.argmax()))
        # A configuration that never ran is better than none, unless it is known to be bad.
        tried = {config for losses in self._results.values() for config in losses}
        unrun = [config for config in range(len(grid.configs)) if config not in tried]
        for count in range(len(order), fewest - 1, -1):
            chosen = [proven[place] for place in order[:count]]
            spares = self._spares(allowed, chosen, self._proven() + unrun)
            if count + len(spares) <= most:
                break
        return chosen + spares

    def _spares(self, allowed: np.ndarray, chosen: list[int], candidates: list[int]) -> list[int]:
        """Picks further configurations for the rows on which none of the `chosen` is allowed."""
        spares: list[int] = []
        tried = {config for losses in self._results.values() for config in losses}
        merit = (self._weights @ self._speeds + [c in tried for c in range(allowed.shape[1])])[candidates] / 3
        while (covered := allowed[~allowed[:, chosen + spares].any(axis=1)][:, candidates].sum(axis=0)).any():
            spares.append(candidates[int((covered + merit).argmax())])
        return spares

    def rule(self, most_configs: int, among: Sequence[int] = ()) -> DispatchRule | None:
        proven = list(among) or self._proven()
        if not proven:
            return None
        chosen = self._chosen(proven, most_configs)
        self.single = proven[int((self._weights @ self._speeds[:, proven]).argmax())]
        # By their speed where they are allowed, marked down if that is almost nowhere.
        usual = (self._weights @ self._speeds) / (self._weights @ self._allowed + 0.05)
        chosen.sort(key=lambda config: (config not in proven, -usual[config]))
        speeds = self._speeds[:, chosen]
        allowed = self._allowed[:, chosen]
        fallback = speeds[np.arange(len(speeds)), allowed.argmax(axis=1)]
        picks = np.where(allowed, speeds, fallback[:, None])[:, : sum(config in proven for config in chosen)]
        tree = grow_tree(self._model.features, self._values, picks, self._weights)
        entries = list(map(self._entry, chosen))
        # One that the tree never picks stays only if those before it may all be refused.
        needed = next((n for n, e in enumerate(entries) if not (e.requires or e.fails_on)), len(entries))
        settled = (place for place, config in enumerate(chosen) if config in self._settled)
        kept = sorted({*leaves(tree), *settled, *range(min(needed + 1, len(entries)))})
        return DispatchRule(tuple(entries[n] for n in kept), _renumbered(tree, kept), *self._range())

    def _entry(self, config: int) -> Entry:
        grid = self._grid
        requires = grid.requirements(grid.configs[config])
        failed = [grid.inputs[n] for n in sorted(self._results) if self._results[n].get(config, 0) is None]
        fails_on = tuple({name: row[name] for name in self._names} for row in failed)
        return Entry(grid.configs[config], tuple(dict.fromkeys(requires)), fails_on)

    def _range(self) -> tuple[dict[str, tuple[float, float]], dict[str, list[Any]]]:
        """Gives the bounds of the numbers, and the values of other inputs, for which the tree applies."""
        bounds = {}
        values = {}
        for name in self._names:
            column = list({key_of(row[name]): row[name] for row in self._grid.inputs}.values())
            if all(map(is_number, column)):
                low, high = min(column), max(column)
                span = (high - low) * _FAR
                bounds[name] = (low / _FAR, high * _FAR) if low > 0 else (low - span, high + span)
            elif sorted(map(key_of, column)) != ["false", "true"]:
                values[name] = column
        return bounds, values


def _is_evaluable(grid: Grid, inputs: Mapping[str, Any]) -> bool:
    try:
        grid.allowed_on([dict(inputs)], grid.configs)
    except InputError:
        return False
    return True


def _renumbered(node: Node, kept: list[int]) -> Node:
    if isinstance(node, Branch):
        return Branch(node.test, _renumbered(node.then, kept), _renumbered(node.otherwise, kept))
    return kept.index(node)


def _forecast(grid: Grid, names: Sequence[str], most_configs: int) -> HeldOutSpeed | None:
    """Cross-validates the fit. A held-out input's unmeasured speeds come from the posterior."""
    measured = [number for number in grid.results if len(grid.worked(number)) > 1]
    if len(measured) < _FEWEST_TO_HOLD_OUT:
        return None
    rng = np.random.default_rng(0)
    scores = []
    weights = []
    for fold in np.array_split(rng.permutation(measured), _FOLDS):
        rest = {n: losses for n, losses in grid.results.items() if n not in fold}
        model = grid.model.like()
        grid.update(model, rest)
        fit = _Fit(grid, model, rest, names, fold.tolist())
        if (rule := fit.rule(most_configs)) is None:
            return None
        for number in fold[: _MOST_HELD_OUT // _FOLDS].tolist():
            shares = _expected_shares(grid, number, rng)
            entry = rule.pick(grid.inputs[number])
            table = shares[grid.config_number(entry.config)] if entry else 0.0
            scores.append((table, shares[fit.single]))
            weights.append(grid.weights[number])
    table, single = np.average(scores, axis=0, weights=weights if any(weights) else None)
    return HeldOutSpeed(round(float(table), 3), round(float(single), 3), len(scores))


def _expected_shares(grid: Grid, number: int, rng: np.random.Generator) -> np.ndarray:
    """Gives each configuration's expected share of the input's best speed. The best may never have run."""
    means, covariance = grid.model.joint(number)
    root = np.linalg.cholesky(covariance + 1e-7 * np.eye(len(means)))
    draws = means + rng.standard_normal((_DRAWS, len(means))) @ root.T
    own = relative_speeds(grid.results[number])
    configs = list(own)
    measured = np.array(list(own.values()))
    draws += (measured - draws[:, configs])[:, measured > 0].mean(axis=1, keepdims=True)
    draws[:, configs] = measured
    draws = np.maximum(draws, 0) * grid.allowed(number)
    return (draws / np.maximum(draws.max(axis=1, keepdims=True), 1e-9)).mean(axis=0)
