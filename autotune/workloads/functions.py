"""`@autotune.register`: a Python function as a workload."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from autotune.core.errors import InputError

SetUp = Callable[[dict[str, Any], dict[str, Any]], Callable[[], Any]]
Registered = TypeVar("Registered", bound=SetUp)

SPEC_ATTRIBUTE = "__autotune_spec__"
# The functions that were registered in this process, by workload name.
REGISTERED: dict[str, SetUp] = {}


def register(
    *,
    knobs: Mapping[str, Any],
    inputs: Mapping[str, Any] | None = None,
    constraints: Iterable[str] = (),
    name: str | None = None,
    **spec_keys: Any,
) -> Callable[[Registered], Registered]:
    """Makes `function(config, inputs)` a workload. It sets up, untimed, and returns the call that is timed.

    What that call returns must match what it returns under the default configuration; for a call
    that works in place, return an `autotune.Call`. Any other key of a spec file may be given too,
    such as `default={...}`, `timeout="30s"` or `verify={"rtol": 1e-3}`.
    """
    if taken := spec_keys.keys() & {"function", "run"}:
        raise InputError(f"register: remove `{min(taken)}`; the function below it is what runs")

    def decorate(function: Registered) -> Registered:
        table = {
            "name": name or function.__name__,
            "description": (function.__doc__ or "").strip().partition("\n")[0],
            "knobs": knobs,
            "inputs": inputs or {},
            "constraints": constraints if isinstance(constraints, str) else list(constraints),
            **spec_keys,
        }
        setattr(function, SPEC_ATTRIBUTE, table)
        REGISTERED[name or function.__name__] = function
        return function

    return decorate
