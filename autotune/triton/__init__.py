"""`@autotune.triton.autotune`: Triton's decorator, which times a few configurations instead of all."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner

from autotune.core.errors import InputError
from autotune.space.space import MOST_LISTED, Space
from autotune.tables.table import Table
from autotune.triton import launching
from autotune.triton.calls import LAUNCH_OPTIONS
from autotune.triton.rules import Rules
from autotune.triton.verifying import TOLERANCE

__all__ = ["autotune", "install"]


# Stock's parameters are spelled out, since libraries look for them in the signature.
def autotune(
    configs: Sequence[triton.Config] | None = None,
    key: Sequence[str] = (),
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    post_hook: Callable[..., Any] | None = None,
    warmup: int | None = None,
    rep: int | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
    *,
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
    listed = _configs_of(knobs) if knobs else configs
    texts = [constraints] if isinstance(constraints, str) else list(constraints)
    tolerance = _tolerance_of(verify)
    shipped = None
    if table:
        shipped = table if isinstance(table, Table) else Table.load(table)

    def decorate(function: Any) -> Autotuner:
        kernel = _Autotuner(
            function,
            function.arg_names,
            listed,
            key,
            reset_to_zero,
            restore_value,
            pre_hook=pre_hook,
            post_hook=post_hook,
            prune_configs_by=prune_configs_by,
            warmup=warmup,
            rep=rep,
            use_cuda_graph=use_cuda_graph,
            do_bench=do_bench,
            cache_results=cache_results,
            **options,
        )
        kernel.adopt(Rules(kernel, texts, shipped, tolerance), name)
        return kernel

    return decorate


def install() -> None:
    """Makes every autotuned Triton kernel in this process tune as `autotune` does.

    That includes kernels which were decorated earlier, and those of a library's own subclass of `Autotuner`.
    """
    Autotuner.run = launching.run


class _Autotuner(Autotuner):
    run = launching.run

    def adopt(self, rules: Rules, name: str | None) -> None:
        self.autotune_tuning = launching.Tuning(self, rules, name)
        if rules.narrow_the_choice:
            # `torch.compile` calls neither `run` nor `prune_configs`. It does trace this function.
            self.early_config_prune: Callable[..., Any] = rules.prune_when_compiled

    def prune_configs(self, kwargs: dict[str, Any]) -> list[triton.Config]:
        rules = self.autotune_tuning.rules
        if not rules.narrow_the_choice:
            return super().prune_configs(kwargs)

        def prune(configs: Any, named_args: dict[str, Any], /, **keywords: Any) -> list[triton.Config]:
            pruned = rules.pruned_by_user(configs, named_args, keywords)
            allowed = rules.constrained(pruned, named_args | keywords)
            self.autotune_tuning.was_constrained = len(allowed) < len(pruned)
            return allowed

        # A launch needs all that is allowed, in case the table's pick does not fit on the device.
        eager = copy.copy(self)
        eager.early_config_prune = prune
        return Autotuner.prune_configs(eager, kwargs)


def _tolerance_of(verify: bool | float | None) -> float | None:
    if verify is None or verify is False:
        return None
    if verify is True:
        return TOLERANCE
    if not isinstance(verify, int | float) or not verify >= 0:
        raise InputError(f"`verify` is True, False or a tolerance such as 0.001, not {verify!r}")
    return verify


def _configs_of(knobs: Mapping[str, Any]) -> list[triton.Config]:
    listed = Space(knobs).listed
    if listed is None:
        raise InputError(f"the knobs give over {MOST_LISTED:,} configurations; list fewer values")
    return [
        triton.Config(
            {name: value for name, value in config.items() if name not in LAUNCH_OPTIONS},
            **{name: value for name, value in config.items() if name in LAUNCH_OPTIONS},
        )
        for config in listed
    ]
