"""The values of a table's cells, and the text that a value is exported as."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from autotune.core.errors import InputError, shorten
from autotune.core.spelling import are_amounts, is_numeral, parse_number
from autotune.core.units import SECONDS, Unit, parse_quantity, unit_named, unit_of_name
from autotune.core.values import format_value, is_number, parse_value, plain
from autotune.files.json_files import BrokenJsonError, parse_json
from autotune.files.numbers import looks_numeric
from autotune.files.tables import DataTable
from autotune.formats.recorded import is_finite
from autotune.formats.vocabulary import never_ran, status_named
from autotune.store.files import to_json_text
from autotune.store.tagged import exported_value, tagged

T = TypeVar("T")

# A spreadsheet takes a cell that starts with one of these for a formula, unless an apostrophe comes first.
_FORMULA_START = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_SPLIT_FORMULA = re.compile(rf""";[\s"]*[{re.escape("".join(_FORMULA_START))}]""")
_RESERVED = re.compile(r"|null|sum|average|(.* |sub)?totals?:?", re.IGNORECASE)
_MISSING = re.compile(
    r"|-+|\u2013|\u2014|\?|n/?a|#n/a|[+-]?nan|null|none|[+-]?inf(inity)?|#\w+(/0)?[!?]", re.I
)
_NO_VALUE = re.compile(r"#?n/a|na|nan|#\w+(/0)?[!?]", re.IGNORECASE)
_SIGN_OF_A_RATIO = re.compile(r"%$|(?<=\d) ?[xX\u00d7]$|^[x\u00d7] ?(?=\d)")
_TRAILING_UNIT = re.compile(r"\s*(%|\u00d7|[^\W\d]+(/\w+)?)$")
_TRAILING_ZERO = re.compile(r"\d+\.[1-46-9]0")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")
_LEADING_ZERO = re.compile(r"[+-]?0\d")


def is_empty(cell: Any) -> bool:
    return cell is None or cell == "" or cell != cell


def is_missing(value: Any) -> bool:
    """Whether it is empty, or what a spreadsheet or a data frame writes in place of a value."""
    return is_empty(value) or (isinstance(value, str) and _NO_VALUE.fullmatch(value) is not None)


def varies(table: DataTable, column: str) -> bool:
    first = table.columns[column][0]
    return any(cell != first for cell in table.columns[column])


def convert(table: DataTable, column: str, read: Callable[[Any], T]) -> list[T]:
    """Applies `read` to each cell of the column. An error names the cell's place."""
    known: dict[str, T] = {}
    values: list[T] = []
    try:
        for cell in table.columns[column]:
            if not isinstance(cell, str):
                values.append(read(cell))
            elif cell in known:
                values.append(known[cell])
            else:
                values.append(known.setdefault(cell, read(cell)))
    except InputError as error:
        raise InputError(f"{table.place(len(values))}, column {column!r}: {error}") from None
    return values


def to_cell(value: Any) -> str:
    """Text for a CSV cell that is no formula, and that `values` reads back as the same value."""
    value = plain(value)
    if isinstance(value, int | float) and not (isinstance(value, int) and is_numeral(str(value))):
        return format_value(value)
    # A spreadsheet that is set to split at semicolons starts a new cell after each.
    if (
        not isinstance(value, str)
        or not value.isprintable()
        or value != value.strip()
        or _SPLIT_FORMULA.search(value)
    ):
        return to_json_text(tagged(value)).replace(";", "\\u003b")
    misread = (
        looks_numeric(value) or parse_value(value.lower()) != value.lower() or _RESERVED.fullmatch(value)
    )
    return f"'{value}" if misread or value.startswith((*_FORMULA_START, "'", "[", "{", '"', "#")) else value


def to_heading(name: str) -> str:
    return _SPLIT_FORMULA.sub(lambda match: f",{match[0][1:]}", " ".join(name.split()))


def _exported_value(cell: str) -> Any:
    if cell.startswith("'"):
        return cell[1:]
    try:
        return exported_value(parse_json(cell))
    except BrokenJsonError:
        return cell


def _value(cell: Any, table: DataTable, exported: bool, amounts: bool) -> Any:
    if not isinstance(cell, str):
        return cell
    if table.literal:
        return parse_number(cell) if amounts else parse_value(cell) if cell == cell.strip() else cell
    if exported and (cell.startswith(("'", "[", "{", '"')) or cell == "null"):
        return _exported_value(cell)
    if cell.startswith("'") and cell[1:].startswith(_FORMULA_START):
        return cell[1:]
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    number = None if _LEADING_ZERO.match(cell) else table.numbers.read(cell)
    if is_finite(number) and number != parse_number(cell):
        return number
    # An export marks its text, so there 1.10 is a number.
    return parse_number(cell) if is_finite(number) and (amounts or exported) else parse_value(cell)


def values(table: DataTable, column: str, *, exported: bool = False) -> list[Any]:
    """The values of a knob or an input. `exported` is for a table that autotune wrote."""
    if column in table.encoded:
        return convert(
            table, column, lambda cell: None if cell is None else exported_value(parse_json(str(cell)))
        )
    if table.typed:
        return convert(table, column, _typed_value)
    written = [cell for cell in table.columns[column] if isinstance(cell, str)]
    distinct = dict.fromkeys(written)
    amounts = are_amounts(list(distinct))
    # A column that holds both 0.1 and 0.10 holds versions.
    twins = [] if exported else [c for c in distinct if _TRAILING_ZERO.fullmatch(c) and c[:-1] in distinct]
    warning = twins and f"{twins[0]} and {twins[0][:-1]} are taken for different values of {column!r}"
    if warning and warning not in table.warnings:
        table.warnings.append(warning)
    return convert(table, column, lambda c: c if c in twins else _value(c, table, exported, amounts))


def restore_integers(table: DataTable, column: str) -> None:
    """Turns 8.0 back into 8 in a column with a gap, whose integers pandas has made floats."""
    present = [str(cell) for cell in table.columns[column] if not is_empty(cell)]
    if len(present) < len(table.lines) and all(re.fullmatch(r"-?\d+\.0", text) for text in present):
        table.columns[column] = [c if is_empty(c) else int(str(c)[:-2]) for c in table.columns[column]]


def _typed_value(cell: Any) -> Any:
    if isinstance(cell, list | tuple):
        return [_typed_value(item) for item in cell]
    if isinstance(cell, dict):
        return {name: _typed_value(item) for name, item in cell.items()}
    return cell if cell is None or isinstance(cell, str | int | float) else str(cell)


def texts(table: DataTable, column: str, *, exported: bool = False) -> list[str]:
    def read(cell: Any) -> str:
        if exported and (column in table.encoded or not table.typed) and str(cell).startswith(("'", '"')):
            return str(_exported_value(cell))
        return "" if is_empty(cell) else format_value(cell)

    return convert(table, column, read)


def _quantity(text: str, table: DataTable) -> tuple[float, Unit | None] | None:
    return parse_quantity(text, read_number=table.numbers.read)


def stated_unit(table: DataTable, column: str) -> Unit | None:
    """Finds the unit of the first cell that has one."""
    texts = (c for c in table.columns[column] if isinstance(c, str) and (c[-1:].isalpha() or ":" in c))
    with suppress(InputError):
        return next((found[1] for text in texts if (found := _quantity(text, table)) and found[1]), None)
    return None


def measurements(table: DataTable, column: str, bare: Unit | None = None) -> list[float | str]:
    """Numbers; in place of a missing one, the word that says why, or "".

    Given `bare`, the unit of a number without one, they are in seconds. Otherwise they are in the unit that
    the column's name states, or else in the base unit of its cells: seconds, bytes, bytes a second.
    """
    in_cells = stated_unit(table, column)
    # autotune measures this one in GiB.
    named = unit_named("GiB") if column == "peak_memory_gb" else unit_of_name(column)
    wanted = SECONDS if bare else named
    bare = bare or wanted
    wanted = wanted or (in_cells and Unit(in_cells.dimension))

    def converted(number: float, unit: Unit | None) -> float | str:
        unit = unit or bare
        if not is_finite(number) or wanted is None:
            return float(number) if is_finite(number) else ""
        if unit is None and wanted.dimension and number:
            raise InputError(f"{number:g} has no unit, though other cells have one; add it")
        unit = unit or wanted
        # Not rounded, since the ids of stored runs hash these numbers.
        return float(number) * unit.convert(1.0, wanted)

    def read(cell: Any) -> float | str:
        if not isinstance(cell, str):
            if isinstance(cell, bool) or not isinstance(cell, int | float | None):
                raise InputError(f"{shorten(str(cell))} is not a number")
            return "" if cell is None else converted(cell, None)
        text = _SIGN_OF_A_RATIO.sub("", cell).strip()
        if quantity := _quantity(text, table):
            return converted(*quantity)
        if _MISSING.fullmatch(text):
            return ""
        if never_ran(text) or status_named(text) not in (None, "ok"):
            return cell
        mark = f" with {table.numbers.decimal!r} as the decimal mark" if looks_numeric(text) else ""
        raise InputError(f"{shorten(cell)!r} is not a number{mark}")

    return convert(table, column, read)


def holds_numbers(table: DataTable, column: str) -> bool:
    """Whether any cell is a number, with or without a unit."""
    return any(
        is_number(cell)
        or (isinstance(cell, str) and looks_numeric(_TRAILING_UNIT.sub("", cell[:100])))
        or (isinstance(cell, str) and not _TIME_OF_DAY.fullmatch(cell) and parse_quantity(cell))
        for cell in table.columns[column]
    )


def numbers(table: DataTable, column: str) -> list[float]:
    """Reads a column that must be all numbers."""
    found = measurements(table, column)
    for row, number in enumerate(found):
        if isinstance(number, str):
            raise InputError(f"{table.place(row)}, column {column!r}: a number is missing")
    return [float(number) for number in found]
