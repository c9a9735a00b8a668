"""T1 files, which declare a search space. Their Python snippets are parsed, never run."""

import ast
import re
import warnings
from typing import Any

from autotune.core.errors import InputError, shorten
from autotune.core.limits import MOST_KNOBS, MOST_SPEC_BYTES, MOST_VALUES_PER_KNOB
from autotune.core.values import format_value
from autotune.files.json_files import expect
from autotune.formats.recorded import Recorded, check_values
from autotune.space.expressions import expression
from autotune.space.space import Space


def read_t1(document: dict[str, Any], recorded: Recorded) -> None:
    declared = expect(document["ConfigurationSpace"], dict, "ConfigurationSpace")
    parameters = expect(declared.get("TuningParameters"), list, "TuningParameters")
    if len(parameters) > MOST_KNOBS:
        raise InputError(f"it has more than the limit of {MOST_KNOBS} knobs")
    knobs = {}
    defaults: dict[str, Any] = {}
    for parameter in parameters:
        name = expect(expect(parameter, dict, "a tuning parameter").get("Name"), str, "a parameter's Name")
        try:
            knobs[name] = _read_values(parameter.get("Values"))
        except InputError as error:
            raise InputError(f"the Values of {name!r}: {error}") from None
        if "Default" in parameter:
            defaults |= _default(name, parameter["Default"], knobs[name], recorded)
    conditions = [
        _as_python(expect(expect(condition, dict, "a condition").get("Expression"), str, "an Expression"))
        for condition in expect(declared.get("Conditions") or [], list, "Conditions")
    ]
    space = Space(knobs, conditions)
    try:
        space = Space(knobs, conditions, default=defaults) if defaults else space
    except InputError as error:
        # Published files have defaults that break their own conditions.
        recorded.warnings.append(f"its defaults are left out: {error}")
    kernel = expect(document.get("KernelSpecification", {}), dict, "KernelSpecification")
    # The kernel's name, since that is what its caches are imported under.
    workload = recorded.options.workload or str(kernel.get("KernelName") or recorded.file_stem)
    recorded.describe(workload, space=space.to_json())


def _default(name: str, written: Any, values: list[Any], recorded: Recorded) -> dict[str, Any]:
    """Finds the value that a Default names. Files write 64 as `64`, `"64"` or `[64]`."""
    if written not in values and isinstance(written, list) and len(written) == 1:
        written = written[0]
    for value in values:
        if value == written or format_value(value) == format_value(written).strip("[] "):
            return {name: value}
    recorded.warnings.append(f"the default of {name!r}, {shorten(repr(written))}, is none of its values")
    return {}


def _as_python(condition: str) -> str:
    return re.sub(r"!(?!=)", " not ", condition).replace("&&", " and ").replace("||", " or ")


def _read_values(written: Any) -> list[Any]:
    if isinstance(written, list):
        values = written
    else:
        if len(expect(written, str, "it")) > MOST_SPEC_BYTES:
            raise InputError(f"it is longer than the limit of {MOST_SPEC_BYTES:,} characters")
        try:
            with warnings.catch_warnings(action="ignore"):
                values = _values(ast.parse(written.strip(), mode="eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError, TypeError, OverflowError) as error:
            if isinstance(error, InputError):
                raise
            raise InputError(
                f"{shorten(written)!r} is not a list, a range or a simple comprehension"
            ) from None
    check_values(values)
    return values


def _values(node: ast.expr) -> list[Any]:
    """Evaluates lists, `range`, `list(...)`, `+` between them, and `[f(i) for i in ... if ...]`."""
    match node:
        case ast.List(items) | ast.Tuple(items):
            values = [_scalar(item) for item in items]
        case ast.Call(ast.Name("list"), [inner], []):
            values = _values(inner)
        case ast.Call(ast.Name("range"), bounds, []):
            values = list(range(*map(_scalar, bounds))[: MOST_VALUES_PER_KNOB + 1])
        case ast.BinOp(left, ast.Add(), right):
            values = _values(left) + _values(right)
        case ast.ListComp(item, [ast.comprehension(ast.Name(name), source, filters)]):
            compute, *tests = (expression(ast.unparse(part)) for part in (item, *filters))
            rows = ({name: value} for value in _values(source))
            values = [compute(row) for row in rows if all(test.holds(row) for test in tests)]
        case _:
            raise ValueError
    if len(values) > MOST_VALUES_PER_KNOB:
        raise InputError(f"it has more than the limit of {MOST_VALUES_PER_KNOB:,} values")
    return values


def _scalar(node: ast.expr) -> Any:
    value = node.value if isinstance(node, ast.Constant) else expression(ast.unparse(node))({})
    if not isinstance(value, str | int | float | list | tuple):
        raise ValueError
    return value
