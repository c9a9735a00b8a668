"""`@autotune.triton.autotune`: Triton's decorator, which times a few configurations instead of all."""

import inspect
import logging
import math
import os
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import triton
from triton.runtime.autotuner import Autotuner

from autotune.core.errors import AutotuneError, InputError, unknown_name
from autotune.core.run import Status
from autotune.core.values import Config, Inputs, digest_of, format_config, key_of, plain
from autotune.measure.machine import this_machine
from autotune.space.expressions import expression
from autotune.space.space import MOST_LISTED, Space
from autotune.store.store import Store
from autotune.tables.table import Table

if TYPE_CHECKING:
    from autotune.search.inputs.table_tuner import TableTuner

__all__ = ["autotune"]

log = logging.getLogger(__name__)
_WINNERS, _DTYPES = "triton-winners", "dtypes"
_LAUNCH_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
# Of a value, plus of its tensor's mean size. Half precision, summed in another order, stays within it.
_TOLERANCE = 1e-2


def autotune(
    configs: Sequence[triton.Config] | None = None,
    key: Sequence[str] = (),
    *arguments: Any,
    knobs: Mapping[str, Any] | None = None,
    constraints: Iterable[str] = (),
    verify: bool | float = False,
    table: Table | str | os.PathLike[str] | None = None,
    name: str | None = None,
    **options: Any,
) -> Callable[[Any], Autotuner]:
    """Takes the arguments of `triton.autotune`; `knobs` may stand in place of `configs`.

    `constraints` may read the knobs and the `key`. With `verify`, True or a tolerance, a configuration must
    leave every tensor as the first one does. With a `table`, nothing is timed or stored. Runs are stored
    under `name`, by default `triton.` and the kernel's.
    """
    if configs and knobs:
        raise InputError("give `configs` or `knobs`, not both")
    listed = _configs_of(knobs) if knobs else list(configs or ())
    texts = [constraints] if isinstance(constraints, str) else list(constraints)
    shipped = table if isinstance(table, Table | None) else Table.load(table)
    stock = inspect.signature(triton.autotune).bind(listed, key, *arguments, **options)
    stock.apply_defaults()
    tolerance = _TOLERANCE if verify is True else None if verify is False else verify
    return lambda kernel: _Autotuner(kernel, stock.arguments, texts, tolerance, shipped, name)


def _configs_of(knobs: Mapping[str, Any]) -> list[triton.Config]:
    if (listed := Space(knobs).listed) is None:
        raise InputError(f"the knobs give over {MOST_LISTED:,} configurations; list fewer values")
    return [
        triton.Config(
            {name: value for name, value in config.items() if name not in _LAUNCH_OPTIONS},
            **{name: value for name, value in config.items() if name in _LAUNCH_OPTIONS},
        )
        for config in listed
    ]


def _storable(value: Any) -> Any:
    value = plain(getattr(value, "value", value))
    return value if isinstance(value, bool | int | float | str | None) else str(value)


def _wall_time(call: Callable[[], Any], quantiles: Sequence[float]) -> list[float]:
    """Triton's own timer needs a GPU."""
    times = []
    for _ in range(3):
        began = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - began))
    return [statistics.median(times)] * len(quantiles)


class _Autotuner(Autotuner):
    """Triton has no hook for a search, but runs a lone survivor of `prune_configs` without timing it."""

    def __init__(
        self,
        kernel: Any,
        stock: dict[str, Any],
        constraints: list[str],
        tolerance: float | None,
        table: Table | None,
        name: str | None,
    ) -> None:
        if triton.knobs.runtime.interpret and stock["do_bench"] is None:
            stock = stock | {"do_bench": _wall_time}
        super().__init__(kernel, kernel.arg_names, **stock)
        self.workload = name or f"triton.{self.base_fn.__name__}"
        self._constraints, self._tolerance, self._table = constraints, tolerance, table
        self._knobs = list(dict.fromkeys(knob for config in self.configs for knob in config.all_kwargs()))
        for text in constraints:
            expression(text).check_names([*self._knobs, *self.keys])
        if table and (strangers := table.configs[0].keys() - {*self._knobs}):
            raise unknown_name(f"knob of {self.workload} in the table", min(strangers), self._knobs)
        self._tuner: TableTuner | None = None

    def _described(self, config: triton.Config) -> Config:
        given = config.all_kwargs()
        return {knob: _storable(given.get(knob)) for knob in self._knobs}

    @cached_property
    def _machine(self) -> str:
        """The GPU alone, so that a table holds in an image with other CPUs."""
        machine = this_machine()
        if triton.knobs.runtime.interpret or os.environ.get("AUTOTUNE_MACHINE"):
            return machine.name
        import torch

        return torch.cuda.get_device_name() if torch.cuda.is_available() else machine.name

    @cached_property
    def _fingerprint(self) -> str:
        kernel = self.fn
        while not hasattr(kernel, "cache_key") and hasattr(kernel, "fn"):
            kernel = kernel.fn
        source = getattr(kernel, "cache_key", None) or inspect.getsource(self.base_fn)
        return digest_of([source, triton.__version__, self._tolerance, triton.knobs.runtime.interpret])

    def prune_configs(self, kwargs: dict[str, Any]) -> list[triton.Config]:
        given = {name: value for name, value in (self.nargs | kwargs).items() if name in self.arg_names}
        defaults = inspect.signature(self.base_fn).parameters
        inputs = {name: _storable(given.get(name, defaults[name].default)) for name in self.keys}
        inputs[_DTYPES] = ",".join(str(value.dtype) for value in given.values() if hasattr(value, "dtype"))
        allowed: dict[str, triton.Config] = {}
        for config in super().prune_configs(kwargs):
            described = self._described(config)
            if all(expression(text).holds(inputs | described) for text in self._constraints):
                allowed.setdefault(key_of(described), config)
        if not allowed:
            raise InputError(f"no configuration of {self.workload} is allowed for {format_config(inputs)}")
        if self._table:
            return [self._looked_up(self._table, inputs, allowed)]
        store, mark = Store(), [self.workload, self._machine, self._fingerprint, inputs, sorted(allowed)]
        if (winner := store.document(_WINNERS, digest_of(mark))) not in allowed:
            winner = key_of(self._search(inputs, allowed, kwargs))
            store.save_document(_WINNERS, digest_of(mark), winner)
        return [allowed[winner]]

    def _looked_up(self, table: Table, inputs: Inputs, allowed: Mapping[str, triton.Config]) -> triton.Config:
        if self._machine not in table.rules:
            log.warning("the table has no rule for %s, so %s uses its fallback", self._machine, self.workload)
        try:
            picks = [table.lookup(inputs, self._machine), *table.configs]
        except InputError:
            raise
        except AutotuneError:
            picks = []
        # The table does not know what `prune_configs_by` rules out.
        return allowed[next(key for key in [*map(key_of, picks), *allowed] if key in allowed)]

    def _search(self, inputs: Inputs, allowed: Mapping[str, triton.Config], kwargs: dict[str, Any]) -> Config:
        from autotune.search.inputs.table_tuner import TableTuner

        tuner = self._tuner = self._tuner or TableTuner(
            Space.from_configs(map(self._described, self.configs)),
            [inputs],
            self.workload,
            self._machine,
            constraints=self._constraints,
            fingerprint=self._fingerprint,
        )
        launches = _Launches(self, kwargs, self._tolerance)

        def run(config: Config) -> None:
            seconds, status = launches.measure(allowed[key_of(config)])
            if status == Status.WRONG_RESULT:
                log.warning("%s gives a wrong result with %s", self.workload, format_config(inputs | config))
            tuner.tell(inputs, config, seconds, status=status)

        try:
            # The first that runs gives the reference, so they go in the user's order.
            for config in allowed.values():
                if not launches.needs_reference:
                    break
                run(self._described(config))
            best = tuner.settle(inputs, lambda config: key_of(config) in allowed, run)
        finally:
            launches.restore()
        if best is None:
            raise AutotuneError(f"no configuration of {self.workload} runs for {format_config(inputs)}")
        self.pre_hook(self.nargs | kwargs | allowed[key_of(best)].all_kwargs(), reset_only=True)
        return best


class _Launches:
    """Times configurations on one call's arguments. With a tolerance, it also compares what they leave."""

    def __init__(self, kernel: Autotuner, kwargs: dict[str, Any], tolerance: float | None) -> None:
        self._kernel, self._kwargs, self._tolerance = kernel, kwargs, tolerance
        self._arguments = list(kernel.nargs.values())
        # A tensor descriptor holds its tensor as `base`.
        values = (getattr(v, "base", v) for v in (*self._arguments, *kwargs.values()))
        self._tensors = [] if tolerance is None else [v.detach() for v in values if hasattr(v, "detach")]
        if tolerance is not None and not self._tensors:
            raise InputError("`verify` compares the kernel's tensors, and it was given none")
        self._before = [tensor.clone() for tensor in self._tensors]
        self._expected: list[Any] | None = None

    @property
    def needs_reference(self) -> bool:
        return self._tolerance is not None and self._expected is None

    def restore(self) -> None:
        for tensor, before in zip(self._tensors, self._before, strict=True):
            # An input may be a broadcast view, which cannot be written to.
            if 0 not in tensor.stride() or not tensor.equal(before):
                tensor.copy_(before)

    def measure(self, config: triton.Config) -> tuple[float | None, Status]:
        timing = self._kernel._bench(*self._arguments, config=config, **self._kwargs)
        milliseconds = float(timing[0] if isinstance(timing, list | tuple) else timing)
        if not math.isfinite(milliseconds):
            return None, Status.UNSUPPORTED
        if self._tolerance is not None and not self._matches(config, self._tolerance):
            return None, Status.WRONG_RESULT
        return milliseconds / 1000, Status.OK

    def _matches(self, config: triton.Config, tolerance: float) -> bool:
        """Launched anew, since timing repeats it and `restore_value` undoes it."""
        self.restore()
        options = self._kwargs | config.all_kwargs()
        if config.pre_hook:
            config.pre_hook(self._kernel.nargs | options)
        self._kernel.pre_hook(self._kernel.nargs | options, reset_only=True)
        self._kernel.fn.run(*self._arguments, **options)
        self._expected = self._expected or [tensor.clone() for tensor in self._tensors]
        return all(map(_is_close, self._tensors, self._expected, [tolerance] * len(self._tensors)))


def _is_close(found: Any, expected: Any, tolerance: float) -> bool:
    if not expected.is_floating_point() or not expected.numel():
        return bool(found.equal(expected))
    found, expected = found.float(), expected.float()
    typical = float(expected.nan_to_num(0, 0, 0).abs().mean())
    return bool(found.allclose(expected, tolerance, tolerance * typical, equal_nan=True))
