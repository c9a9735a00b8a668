"""Reads the inputs of a sweep over many: a row for each, from CSV or JSON."""

import logging
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, naming, unknown_name
from autotune.core.input_rows import WEIGHT
from autotune.files.text import read_text
from autotune.formats.csv_tables import UNNAMED, parse_csv
from autotune.formats.json_files import expect, parse_json, parse_json_lines
from autotune.formats.numbers import looks_numeric
from autotune.formats.tables import Table
from autotune.formats.vocabulary import normal_name

log = logging.getLogger(__name__)


def read_inputs(path: Path, names: Collection[str] | None) -> list[dict[str, Any]]:
    """`names` are the job's inputs, if it declares them. Text stays text: the job knows each one's type."""
    with naming(path):
        text = read_text(path).strip()
        rows = _from_json(text) if text[:1] in ("[", "{") else _from_csv(text)
        if not rows:
            raise InputError("it has no rows; give one for each input")
        return [{_known(column, names): value for column, value in row.items()} for row in rows]


def _known(column: str, names: Collection[str] | None) -> str:
    known = [*(names or ()), WEIGHT]
    alike = [name for name in known if normal_name(name) == normal_name(column.removeprefix("input/"))]
    if column in known or (names is None and not alike):
        return column
    if len(alike) != 1:
        raise unknown_name("input", column, known)
    return alike[0]


def _from_json(text: str) -> list[dict[str, Any]]:
    data: Any
    if text.startswith("{") and text.partition("\n")[0].rstrip().endswith("}"):
        data = list(parse_json_lines(text + "\n", []).values())
    else:
        data = parse_json(text)
    if isinstance(data, list) and len(data) == 1 and isinstance(data[0], dict) and [*data[0]] == ["inputs"]:
        data = data[0]
    rows = expect(data.get("inputs") if isinstance(data, dict) else data, list, "its list of inputs")
    return [expect(row, dict, f"row {number}") for number, row in enumerate(rows, 1)]


def _from_csv(text: str) -> list[dict[str, Any]]:
    """`parse_csv` takes no table of one column."""
    lines = {
        number: line.strip().rstrip(",;").strip('"')
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip(" ,;\t") and not line.startswith("# ")
    }
    cells = list(lines.values())
    if cells and not re.search(r"[,;\t| ]", "".join(cells[:2])) and not looks_numeric(cells[0]):
        return _rows(Table({cells[0]: cells[1:]}, list(lines)[1:], typed=False))
    return _rows(parse_csv(text + "\n"))


def _rows(table: Table) -> list[dict[str, Any]]:
    for warning in table.warnings:
        log.warning("%s", warning)
    rows: list[dict[str, Any]] = [{} for _ in table.lines]
    for column, cells in table.columns.items():
        # Such as the index that pandas writes.
        if column.startswith(UNNAMED):
            continue
        for place, (row, cell) in enumerate(zip(rows, cells, strict=True)):
            with naming(f"{table.place(place)}, {column}"):
                if not cell:
                    raise InputError("the cell is empty; fill it in, or remove the row")
                row[column] = _value(cell, table)
    return rows


def _value(cell: str, table: Table) -> str:
    """As it would be typed after --input."""
    if cell.lower() in ("true", "false"):
        return cell.lower()
    is_plain = cell.replace(".", "", table.numbers.decimal == ".").isdigit()
    if is_plain or not looks_numeric(cell):
        return cell
    try:
        number = table.numbers.read(cell)
    except InputError:
        raise InputError(f"{cell!r} is ambiguous; write it without a separator of thousands") from None
    return cell if number is None else str(number)
