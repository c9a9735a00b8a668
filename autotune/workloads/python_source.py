"""Workloads from registered functions: in a file, in an installed package or in the running program."""

import hashlib
import inspect
import linecache
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from autotune.core.errors import InputError
from autotune.files.modules import import_file
from autotune.workloads.functions import SPEC_ATTRIBUTE, SetUp
from autotune.workloads.workload import Workload


@contextmanager
def importing(origin: object) -> Iterator[None]:
    """Runs a user's module: what it prints stays off standard output, and what it raises is one line."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == str(origin)
        ]
        where = f", line {lines[-1]}" if lines else ""
        raise InputError(f"{origin}{where}: cannot be loaded: {type(error).__name__}: {error}") from None


def _table_of(function: Any) -> dict[str, Any]:
    """A registered function's spec. It preloads torch, unless torch might then miss a variable."""
    table: dict[str, Any] = getattr(function, SPEC_ATTRIBUTE)
    modules = map(inspect.getmodule, list(function.__globals__.values()))
    uses_torch = any(module and module.__name__.partition(".")[0] == "torch" for module in modules)
    source = "".join(linecache.getlines(function.__code__.co_filename))
    if uses_torch and not table.get("env") and "environ" not in source:
        return {"preload": ["torch"], **table}
    return table


def _registered_in(module: ModuleType) -> dict[str, dict[str, Any]]:
    functions = {name: value for name, value in vars(module).items() if inspect.isfunction(value)}
    return {name: _table_of(f) for name, f in functions.items() if hasattr(f, SPEC_ATTRIBUTE)}


def workloads_in_file(path: Path) -> list[Workload]:
    path = path.resolve()
    with importing(path):
        module = import_file(path)
    return [
        Workload.from_table(
            {**table, "function": f"{path.name}:{attribute}"},
            path.parent,
            f"{path}:{attribute}",
            source={"file": str(path), "name": table["name"]},
        )
        for attribute, table in _registered_in(module).items()
    ]


def workloads_in_package(loaded: Any) -> list[Workload]:
    """The workloads of an entry point, which names a registered function or a module that holds some."""
    module = loaded if inspect.ismodule(loaded) else sys.modules[loaded.__module__]
    return [
        Workload.from_table({**table, "function": f"{module.__name__}:{name}"}, Path.cwd(), module.__name__)
        for name, table in _registered_in(module).items()
        if loaded in (module, getattr(module, name))
    ]


def workload_of_function(function: SetUp) -> Workload:
    """The workload of a function of the running program, which may be a closure or live in a notebook."""
    if not hasattr(function, SPEC_ATTRIBUTE):
        raise InputError(f"{getattr(function, '__name__', function)} needs @autotune.register(knobs={{...}})")
    table = _table_of(function)
    file = Path(function.__code__.co_filename).absolute()
    # The digest stands for the code in the fingerprint.
    target = f"{_code_digest(function, file)}:{function.__name__}"
    workload = Workload.from_table(
        {**table, "function": f"<{target}>"}, Path.cwd(), f"@register of {table['name']}"
    )
    return replace(workload, pickled=_pickle(function, file))


def _code_digest(function: SetUp, file: Path) -> str:
    code = file.read_bytes() if file.is_file() else _pickle(function, file)
    captured = inspect.getclosurevars(function).nonlocals.values()
    simple = [value for value in captured if isinstance(value, str | int | float | Path)]
    return hashlib.sha256(code + repr(simple).encode()).hexdigest()[:16]


def _pickle(function: SetUp, file: Path) -> bytes:
    import cloudpickle

    # A module that is not installed cannot be imported on another node.
    module = sys.modules.get(function.__module__)
    by_value = module is not None and not file.is_relative_to(sysconfig.get_path("purelib"))
    if by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(function))
    except Exception as error:
        raise InputError(
            f"{function.__name__} cannot be sent to the process that times it ({error}); "
            "create open files, locks and connections inside the function"
        ) from None
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)
