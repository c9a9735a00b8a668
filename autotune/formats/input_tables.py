"""Reads the inputs of a sweep over many: a row for each, from CSV or JSON. Values stay as written."""

import logging
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, naming, unknown_name
from autotune.core.input_rows import WEIGHT, NumberCell, check_row_count
from autotune.core.spelling import is_number, parse_number, told_apart
from autotune.files.csv_rows import Expected
from autotune.files.csv_tables import UNNAMED, parse_csv
from autotune.files.headings import normal_name
from autotune.files.json_files import expect, parse_json, parse_json_lines
from autotune.files.numbers import looks_numeric
from autotune.files.tables import DataTable
from autotune.files.text import read_text

logger = logging.getLogger(__name__)

_REMARKS = re.compile(r"(notes?|comments?|remarks?|descriptions?)(_\w+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?")

Rows = list[dict[str, Any]]


def read_inputs(path: Path, names: Collection[str] | None) -> Rows:
    """Reads the rows. `names` are the job's inputs, if it declares them; the job then gives each its type."""
    with naming(path):
        text = read_text(path)
        is_json = text.lstrip()[:1] in ("[", "{")
        rows = _from_json(text.strip(), names) if is_json else _from_csv(text, names)
        if not rows:
            raise InputError("it has no rows; give one for each input")
        return rows


def _declared_name(column: str, names: Collection[str] | None) -> str | None:
    """Finds the input, or the weight, that a column is named after."""
    known = [*(names or ()), WEIGHT]
    if column in known:
        return column
    alike = [name for name in known if normal_name(name) == normal_name(column.removeprefix("input/"))]
    return alike[0] if len(alike) == 1 else None


def _input_columns(columns: dict[str, list[Any]], names: Collection[str] | None) -> dict[str, str]:
    """Maps each input to its column. Columns of remarks are left out."""
    found: dict[str, str] = {}
    unknown = []
    for column in columns:
        name = _declared_name(column, names)
        # An unnamed column is an index, such as pandas writes.
        if name is None and (column.startswith(UNNAMED) or _REMARKS.fullmatch(normal_name(column))):
            continue
        if name is None and names is not None:
            unknown.append(column)
        elif found.setdefault(name or column, column) != column:
            raise InputError(f"two of its columns give {name!r}; keep one")
    # Any other column could be a misspelt input, weights under another name, or an input that the job lacks.
    distinct = {repr(row) for row in zip(*(columns[column] for column in found.values()), strict=True)}
    for column in unknown:
        has_numbers = any(is_number(cell) or looks_numeric(str(cell)) for cell in columns[column])
        if has_numbers or not found.keys() >= set(names or ()) or len(distinct) < len(columns[column]):
            raise unknown_name("input", column, [*(names or ()), WEIGHT])
        logger.warning("the column %r is no input of the job, and is left out", column)
    return found


def _from_json(text: str, names: Collection[str] | None) -> Rows:
    data: Any
    if text.startswith("{") and text.partition("\n")[0].rstrip().endswith("}"):
        data = list(parse_json_lines(text + "\n", [], keep_spelling=True).values())
    else:
        data = parse_json(text, keep_spelling=True)
    if isinstance(data, list) and len(data) == 1 and isinstance(data[0], dict) and [*data[0]] == ["inputs"]:
        data = data[0]
    listed = expect(data.get("inputs") if isinstance(data, dict) else data, list, "its list of inputs")
    check_row_count(len(listed))
    objects = [expect(row, dict, f"row {number}") for number, row in enumerate(listed, 1)]
    keys = dict.fromkeys(key for row in objects for key in row)
    columns = {key: [row.get(key) for row in objects] for key in keys}
    rows: Rows = [{} for _ in objects]
    for name, key in _input_columns(columns, names).items():
        values = columns[key] if names is not None else told_apart(columns[key])
        for row, written, value in zip(rows, objects, values, strict=True):
            if key in written:
                row[name] = value
    return rows


def _from_csv(text: str, names: Collection[str] | None) -> Rows:
    def is_declared(column: str) -> bool:
        return names is not None and _declared_name(column, names) is not None

    # Blank lines and titles count here too, so this only refuses at once what is far too long.
    check_row_count(text.count("\n") // 2)
    table = parse_csv(text, Expected(sure_name=is_declared, may_be_one_column=True))
    for warning in table.warnings:
        logger.warning("%s", warning)
    rows: Rows = [{} for _ in table.lines]
    for name, column in _input_columns(table.columns, names).items():
        cells = table.columns[column]
        # Where nothing declares the input's type, its column must show it.
        is_undeclared = name == WEIGHT or names is None
        holds_numbers = name == WEIGHT or (names is None and _holds_numbers(cells, table))
        for place, cell in enumerate(cells):
            if not cell:
                raise InputError(
                    f"{table.place(place)}, {column}: the cell is empty; fill it in, or remove the row"
                )
            value = _value(cell, table)
            if isinstance(value, NumberCell) and is_undeclared:
                if holds_numbers and value.number is None:
                    raise InputError(
                        f"{table.place(place)}, {column}: {cell!r} is ambiguous; "
                        "write it without a separator of thousands"
                    )
                value = str(value.number) if holds_numbers else cell
            rows[place][name] = value
    return rows


def _holds_numbers(cells: list[str], table: DataTable) -> bool:
    """Whether a column is plainly of numbers. Without semicolons, `0,1` is more likely a list of devices."""
    if not all(map(looks_numeric, cells)):
        return False
    return table.delimiter in ";\t" or all("," not in cell or _GROUPED.fullmatch(cell) for cell in cells)


def _value(cell: str, table: DataTable) -> str:
    """Gives the cell as it is. One that is a number only by the table's own style also holds that number."""
    if not looks_numeric(cell):
        return cell
    local = NumberCell(cell)
    with suppress(InputError):
        local.number = table.numbers.read(cell)
        if local.number is None or local.number == parse_number(cell) or re.fullmatch(r"[+-]?\d+", cell):
            return cell
    return local
