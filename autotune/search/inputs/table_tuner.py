"""Ask and tell over many inputs at once, for a table that also serves inputs which were never run."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from autotune.core.errors import InputError
from autotune.core.evidence import current_runs
from autotune.core.input_rows import weighted_rows
from autotune.core.job import Job
from autotune.core.proxy import Agreement, proxy_inputs
from autotune.core.run import Run, Status
from autotune.core.values import Config, Inputs, format_config, key_of, plain
from autotune.measure.machine import this_machine
from autotune.models.threads import one_blas_thread
from autotune.search.cutoff import Cutoff
from autotune.search.inputs.choosing import Chooser, Pair
from autotune.search.inputs.grid import Grid
from autotune.search.inputs.one_config import OneConfigChooser
from autotune.search.told import read_told
from autotune.space.space import Space
from autotune.stats.objective import Objective
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store

if TYPE_CHECKING:
    from autotune.search.proxy import ProxySearch
    from autotune.search.tuner import Tuner

# When `settle` stops: the runs on the first input and how many fewer on each after it, the fewest and most on
# any, and the share of the speed that another run must promise. Chosen in benchmarks/shapes.py.
_FIRST_RUNS = 16
_RUNS_SAVED = 3
_FEWEST_RUNS = 4
_MOST_RUNS = 24
_LEAST_GAIN = 0.0008


class TableTuner:
    """Picks both the input and the configuration to run next; what it learns on one input serves the others.

    Each of the `inputs` is a dict, with an optional "weight". `constraints` may read them, as may those of a
    Space that has them among its constants, and a knob's `when`. With `one_config`, it seeks the one setting
    for them all, by geometric mean or by `worst_case`. With a `workload` name, results are stored, and
    earlier ones count. With a `proxy`, the inputs of a cheap stand-in for a single input, `ask` gives either.
    """

    def __init__(
        self,
        space: Space | Mapping[str, Any],
        inputs: Iterable[Mapping[str, Any]],
        workload: str | None = None,
        machine: str | None = None,
        seed: int = 0,
        *,
        constraints: Iterable[str] = (),
        objective: Objective | None = None,
        one_config: bool = False,
        worst_case: bool = False,
        fingerprint: str = "",
        store: Store | None = None,
        fresh: bool = False,
        proxy: Mapping[str, Any] | None = None,
    ) -> None:
        if worst_case and not one_config:
            raise InputError("worst_case is a way to judge one_config; give both")
        rows, weights = weighted_rows(inputs)
        space = space if isinstance(space, Space) else Space(space, constants=rows[0])
        self.space = space.narrowed([constraints] if isinstance(constraints, str) else constraints, rows[0])
        self.objective = replace(Objective.of(objective or Objective()), optional=self.space.optional)
        self.objective.require_one("a dispatch table")
        self._fingerprint = fingerprint
        self.workload = workload or ""
        self.machine = machine or this_machine().name
        self.grid = Grid(self.space, rows[0], self.objective, seed)
        for row, weight in zip(rows, weights, strict=True):
            self.grid.input_number(row, weight)
        self._chooser = Chooser(self.grid, seed)
        # The default's last told run on each input, for the limits that read it.
        self._defaults: dict[Job, Run] = {}
        self.race = OneConfigChooser(self.grid, seed, worst_case=worst_case) if one_config else None
        self._worst_case = worst_case
        self._asked = 0
        self._pending: set[Pair] = set()
        self._skipped: set[Pair] = set()
        self._store = (store or Store()) if workload else None
        self._declared = False
        self._series: dict[str, int] = {}
        self._with_proxy = None if proxy is None else self._proxy_search(proxy, seed)
        if self._store:
            self._recall(self._store, fresh)

    def _proxy_search(self, proxy: Mapping[str, Any], seed: int) -> "ProxySearch":
        from autotune.search.proxy import ProxySearch, proxy_objective
        from autotune.search.tuner import Tuner

        if len(self.grid.inputs) > 1:
            raise InputError(f"a proxy stands in for one input, and there are {len(self.grid.inputs)}")
        real = self.grid.inputs[0]
        cheap = proxy_inputs(real, proxy)
        on_proxy = self.space.narrowed((), cheap)
        objective = proxy_objective(self.objective, frozenset(self.space.knobs))
        return ProxySearch(
            Tuner(self.space, None, real, self.machine, seed, objective=self.objective),
            Tuner(self.space, None, cheap, self.machine, seed + 1, objective=objective),
            on_proxy.__contains__,
        )

    def _tuner_on(self, inputs: Mapping[str, Any]) -> "Tuner | None":
        """With a proxy, that input and the real one each have a Tuner."""
        tuners = (self._with_proxy.real, self._with_proxy.proxy) if self._with_proxy else ()
        return next((tuner for tuner in tuners if key_of(tuner.job.inputs) == key_of(dict(inputs))), None)

    def _is_proxy(self, inputs: Mapping[str, Any]) -> bool:
        return self._with_proxy is not None and self._tuner_on(inputs) is self._with_proxy.proxy

    def _recall(self, store: Store, fresh: bool) -> None:
        jobs = [count.job for count in store.jobs(self.workload) if count.job.machine == self.machine]
        by_job: dict[Job, list[Run]] = {}
        for run in store.results(self.workload, [j for j in jobs if j.inputs.keys() == {*self.grid.names}]):
            by_job.setdefault(run.job, []).append(run)
        for job, stored in by_job.items():
            if runs := current_runs(stored, self._fingerprint):
                self._series[job.key] = runs[0].series + fresh
            for run in () if fresh else runs:
                if run.config in self.grid.space_on(job.inputs):
                    self.observe(run)

    def _pair(self, inputs: Mapping[str, Any], config: Mapping[str, Any]) -> Pair:
        return self.grid.input_number(dict(inputs)), self.grid.config_number(dict(config))

    @one_blas_thread()
    def ask(self) -> tuple[Inputs, Config] | None:
        """An input and a configuration to run; None when nothing is left. Several may be outstanding."""
        if self._with_proxy:
            choice = self._with_proxy.ask()
            if choice is None:
                return None
            tuner = self._with_proxy.proxy if choice.on_proxy else self._with_proxy.real
            return dict(tuner.job.inputs), choice.config
        taken = self._pending | self._skipped
        self._asked += 1
        # The worst case is measured from each input's own best, so every third run looks for those.
        races = not self._worst_case or self._asked % 3
        pair = self.race.choose(taken) if self.race and races else None
        if pair is None and (self._worst_case or not self.race):
            pair = self._chooser.choose(self._pending, taken)
        if pair is None:
            return None
        self._pending.add(pair)
        return dict(self.grid.inputs[pair[0]]), dict(self.grid.configs[pair[1]])

    def cutoff(self, inputs: Mapping[str, Any]) -> float | None:
        """The seconds after which a run on that input is not worth finishing, as `Tuner.cutoff` has it."""
        given = {name: plain(item) for name, item in inputs.items()}
        if tuner := self._tuner_on(given):
            return tuner.cutoff()
        results = self.grid.results_on(given)
        runs = (run for result in results for run in result.observations)
        best = next(iter(self.objective.ranked(results)), None)
        return Cutoff(self.objective, given, runs).seconds(best)

    def agreement(self) -> Agreement | None:
        """How well the proxy agrees with the real input, and whether it was dropped. None without one."""
        return self._with_proxy.agreement() if self._with_proxy else None

    @one_blas_thread()
    def next_on(self, inputs: Mapping[str, Any]) -> tuple[Config, float] | None:
        """For a caller who picks the input: what to run, and the share of speed that it may gain."""
        number = self.grid.input_number(dict(inputs))
        found = self._chooser.best_on(number, self._pending | self._skipped, surprise=1)
        return found and (dict(self.grid.configs[found[0]]), found[1])

    def settle(
        self, inputs: Mapping[str, Any], allowed: Callable[[Config], bool], run: Callable[[Config], None]
    ) -> Config | None:
        """The best on one input, after the few runs that promise a gain. `run` must `tell` the result."""
        grid = self.grid
        number = grid.input_number(dict(inputs))
        while found := self.next_on(inputs):
            count = len(grid.results.get(number, ()))
            # While few inputs are known, the model's doubts are too small to go by.
            least = max(_FEWEST_RUNS, _FIRST_RUNS - _RUNS_SAVED * (len(grid.results) - 1))
            if grid.worked(number) and (count >= _MOST_RUNS or (count >= least and found[1] < _LEAST_GAIN)):
                break
            if allowed(found[0]):
                run(found[0])
            else:
                self.skip(inputs, found[0])
        ranked = sorted(worked := grid.worked(number), key=worked.__getitem__)
        return next(filter(allowed, (dict(grid.configs[config]) for config in ranked)), None)

    def tell(
        self,
        inputs: Mapping[str, Any],
        config: Mapping[str, Any],
        value: float | None,
        *,
        metrics: Mapping[str, float] | None = None,
        status: Status | str | None = None,
    ) -> None:
        """Records one run: the objective's value (by default, seconds), or None or NaN for a failure."""
        grid = self.grid
        given = {name: plain(item) for name, item in inputs.items()}
        status, numbers = read_told(self.objective, value, metrics, status)
        grid.check_names(given)
        config = grid.space_on(given).whole(config)
        if not grid.allowed_on([given], [config]).all():
            raise InputError(f"{format_config(config)} breaks a constraint for {format_config(given)}")
        if not self._is_proxy(given):
            number = grid.input_number(given)
            grid.weights[number] = grid.weights[number] or 1.0
        job = Job(self.workload, {name: given[name] for name in grid.names}, self.machine)
        series = self._series.get(job.key, 0)
        run = Run(job, config, status, numbers, fingerprint=self._fingerprint, series=series)
        if self.objective.of_default:
            if config == grid.space_on(given).default:
                self._defaults[job] = run
            elif job not in self._defaults:
                raise InputError("a limit reads the default's metrics, so on each input tell its run first")
            run = self.objective.beside(run, self._defaults[job])
        if self._store:
            self._declare(self._store)
            self._store.add(run)
        self.observe(run)

    def _declare(self, store: Store) -> None:
        """So that `autotune table` knows the space. A spec's record is left as its sweeps wrote it."""
        if not self._declared:
            self._declared, record = True, store.workload(self.workload) or WorkloadRecord(self.workload)
            if record.source is None:
                space = self.space.to_json()
                mark = self._fingerprint
                store.save_workload(replace(record, objective=self.objective, space=space, fingerprint=mark))

    def observe(self, run: Run) -> None:
        """Learns from a run without recording it."""
        tuner = self._tuner_on(run.job.inputs)
        if tuner and run.config in tuner.space:
            tuner.observe(run)
        # A table and the best setting rest on real inputs alone.
        if not self._is_proxy(run.job.inputs):
            self._pending.discard(self.grid.add(run))

    def reserve(self, inputs: Mapping[str, Any], config: Mapping[str, Any]) -> None:
        """The caller is running this pair by its own choice."""
        if tuner := self._tuner_on(inputs):
            tuner.reserve(dict(config))
            return
        self._pending.add(self._pair(inputs, config))

    def release(self, inputs: Mapping[str, Any], config: Mapping[str, Any]) -> None:
        """An asked pair will not be told, and may be offered again."""
        if tuner := self._tuner_on(inputs):
            tuner.release(dict(config))
            return
        self._pending.discard(pair := self._pair(inputs, config))
        self._chooser.reopen(pair[0])

    def skip(self, inputs: Mapping[str, Any], config: Mapping[str, Any]) -> None:
        """Never offers this pair, and learns nothing about it."""
        if tuner := self._tuner_on(inputs):
            tuner.skip(dict(config))
            return
        self._pending.discard(pair := self._pair(inputs, config))
        self._skipped.add(pair)

    def give_up(self, inputs: Mapping[str, Any]) -> None:
        """Offers nothing more on this input, and no longer asks the one setting to work on it."""
        self.grid.weights[self.grid.input_number(dict(inputs))] = 0

    @one_blas_thread()
    def best(self) -> Config | None:
        """The best single setting for all inputs; None while none is allowed on all and has never failed."""
        if self._with_proxy:
            return self._with_proxy.real.best()
        ranked = (self.race or OneConfigChooser(self.grid, 0, worst_case=False)).ranked()
        return dict(self.grid.configs[ranked[0]]) if ranked else None
