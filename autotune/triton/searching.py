"""Finds a call's best configuration: from the store, by a search, or by timing all of them.

Whatever goes wrong in the store or the search costs only time. The kernel still runs.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import triton

from autotune.core.values import Config, Inputs, digest_of, key_of
from autotune.space.space import Space
from autotune.store.files import warn_once
from autotune.store.store import Store
from autotune.triton import stock
from autotune.triton.calls import config_values, input_name, knobs_of, machine_name
from autotune.triton.names import Identity, workload_name
from autotune.triton.rules import Rules
from autotune.triton.source import source_digest
from autotune.triton.timing import Timings

if TYPE_CHECKING:
    from autotune.search.inputs.table_tuner import TableTuner

_WINNERS = "triton-winners"


class Search:
    """One kernel's search, over all its keys."""

    def __init__(self, kernel: Any, rules: Rules, name: str | None) -> None:
        self._kernel = kernel
        self._rules = rules
        self._given_name = name
        self._name = name or f"triton.{kernel.base_fn.__name__}"
        self._tuner: TableTuner | None = None
        # All that it may choose among. A pruner may add configurations that the kernel does not list.
        self._candidates: dict[str, Config] = {}

    @cached_property
    def _source(self) -> str:
        return source_digest(stock.jit_function(self._kernel))

    @cached_property
    def _fingerprint(self) -> str:
        is_interpreted = stock.is_interpreted(self._kernel)
        return digest_of([self._source, triton.__version__, self._rules.tolerance, is_interpreted])

    @cached_property
    def _identity(self) -> Identity:
        configs = [config_values(config, config.all_kwargs()) for config in self._kernel.configs]
        definition = digest_of([self._source, self._rules.reader.keys, configs])
        return Identity.of(self._kernel.base_fn, self._given_name, definition)

    def _described(self, timings: Timings) -> dict[str, tuple[Config, triton.Config]]:
        """The call's allowed configurations, by the keys of their values."""
        knobs = knobs_of([*self._kernel.configs, *timings.allowed])
        found: dict[str, tuple[Config, triton.Config]] = {}
        for config in timings.allowed:
            values = config_values(config, knobs)
            found.setdefault(key_of(values), (values, config))
        return found

    def _winners_name(self, timings: Timings) -> str:
        inputs = self._rules.reader.inputs(timings.given)
        allowed = sorted(self._described(timings))
        return digest_of([self._name, machine_name(), self._fingerprint, inputs, allowed])

    @contextmanager
    def _surviving(self, timings: Timings, consequence: str) -> Iterator[None]:
        """Turns an error of our own into a warning."""
        try:
            yield
        except Exception as error:
            if error is timings.users_error:
                raise
            warn_once(f"{self._name} {consequence}: {error or type(error).__name__}")

    def stored_winner(self, timings: Timings) -> triton.Config | None:
        """The winner that any process has found for this call. Its timings are put into `timings`."""
        with self._surviving(timings, "cannot read its stored winner"):
            stored = Store().document(_WINNERS, self._winners_name(timings))
            if stored is not None:
                allowed = self._described(timings)
                timings.milliseconds |= {allowed[key][1]: each for key, each in stored["timings"].items()}
                return allowed[stored["winner"]][1]
        return None

    def ranked(self, timings: Timings, *, time_all: bool) -> list[triton.Config]:
        """Measures configurations, and gives those that worked, fastest first."""
        try:
            if time_all:
                self._time_all(timings)
            self._search_with_or_without_store(timings)
            if not timings.ranked():
                self._time_all(timings)
        finally:
            timings.finish()
        if timings.ranked():
            with self._surviving(timings, "cannot store its tuning"):
                self._store_winner(timings)
        return timings.ranked()

    def _search_with_or_without_store(self, timings: Timings) -> None:
        with self._surviving(timings, "cannot store its tuning"):
            self._search(timings, Store())
            return
        self._tuner = None
        with self._surviving(timings, "cannot be searched, and times all its configurations"):
            self._search(timings, None)
            return
        self._tuner = None
        self._time_all(timings)

    def _time_all(self, timings: Timings) -> None:
        # Verifying may run out of memory for its copies.
        with self._surviving(timings, "cannot be tuned"):
            for config in timings.allowed:
                timings.measure(config)

    def _search(self, timings: Timings, store: Store | None) -> None:
        inputs = self._rules.reader.inputs(timings.given)
        allowed = self._described(timings)
        tuner = self._tuner_for(inputs, [values for values, _ in allowed.values()], store)
        told = set()

        def tell_all_measured() -> None:
            for key, (values, config) in allowed.items():
                if key not in told and timings.was_measured(config):
                    told.add(key)
                    seconds, status = timings.measure(config)
                    tuner.tell(inputs, values, seconds, status=status)

        def measure(values: Config) -> None:
            timings.measure(allowed[key_of(values)][1])
            tell_all_measured()

        tell_all_measured()
        for key, values in self._candidates.items():
            if key not in allowed:
                tuner.skip(inputs, values)
        best = tuner.settle(inputs, lambda values: key_of(values) in allowed, measure)
        if best is not None:
            # It may be the best of stored runs, and this call's other arguments may differ from theirs.
            measure(best)

    def _tuner_for(self, inputs: Inputs, allowed: list[Config], store: Store | None) -> "TableTuner":
        from autotune.search.inputs.table_tuner import TableTuner

        if self._tuner is not None and all(key_of(values) in self._candidates for values in allowed):
            return self._tuner
        workload = workload_name(self._identity, store) if store else None
        knobs = allowed[0].keys()
        listed = [config_values(config, knobs) for config in self._kernel.configs]
        self._candidates = {key_of(values): values for values in listed}
        if any(key_of(values) not in self._candidates for values in allowed):
            # What the pruner made for other keys stays in the space, so that the table can use it.
            record = store.workload(workload) if store and workload else None
            is_current = record is not None and record.fingerprint == self._fingerprint
            earlier = record.space["configs"] if record and record.space and is_current else []
            for values in [*earlier, *allowed]:
                if values.keys() == knobs:
                    self._candidates[key_of(values)] = values
        self._tuner = TableTuner(
            Space.from_configs(self._candidates.values()),
            [inputs],
            workload,
            machine_name(),
            constraints=[self._on_inputs(text) for text in self._rules.constraints],
            fingerprint=self._fingerprint,
            store=store,
        )
        return self._tuner

    def _on_inputs(self, constraint: str) -> str:
        for name in self._rules.reader.keys:
            constraint = re.sub(rf"\b{name}\b", input_name(name), constraint)
        return constraint

    def _store_winner(self, timings: Timings) -> None:
        winner = timings.ranked()[0]
        content: dict[str, Any] = {"timings": {}}
        for key, (_, config) in self._described(timings).items():
            if timings.was_measured(config):
                timing = timings.milliseconds[config]
                is_list = isinstance(timing, list | tuple)
                content["timings"][key] = [float(each) for each in timing] if is_list else float(timing)
            if config is winner:
                content["winner"] = key
        if "winner" in content:
            Store().save_document(_WINNERS, self._winners_name(timings), content)
