"""Reads CSV as people save it, with titles, notes and totals around the rows, into named columns."""

import math
import re
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.limits import MOST_CELLS
from autotune.files.csv_rows import CsvRows, Expected, filled, split_csv
from autotune.files.numbers import NumberStyle, looks_numeric
from autotune.files.tables import PARQUET_MARK, DataTable, check_names, check_shape, read_parquet
from autotune.files.text import read_start, read_text

UNNAMED = "Unnamed: "
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_SUMMARY_ROW = re.compile(rf"{_TOTAL.pattern}|sum|average", re.IGNORECASE)


def read_table(path: Path, expected: Expected, decimal: str | None = None) -> DataTable:
    """Reads a CSV or Parquet file."""
    if read_start(path, len(PARQUET_MARK)) == PARQUET_MARK:
        return read_parquet(path)
    return parse_csv(read_text(path), expected, decimal)


def parse_csv(text: str, expected: Expected, decimal: str | None = None) -> DataTable:
    check_shape(text.count("\n") - 1, 1)
    found = split_csv(text, expected)
    header = found.header
    check_shape(1, len(header))
    if filled(header) < 2 and not expected.may_be_one_column:
        raise InputError("it is no table with a header and two or more columns, and no other known format")
    if number := next(filter(looks_numeric, header), None):
        raise InputError(
            f"line {found.header_line} should name the columns, but it holds {number!r}; add a header"
        )

    table = DataTable({}, [], typed=False, delimiter=found.delimiter)
    body = _body(found, table)
    columns = [list(column) for column in zip(*body, strict=True)] or [[] for _ in header]
    named = [
        (name or f"{UNNAMED}{index}", column)
        for index, (name, column) in enumerate(zip(_plain_names(header), columns, strict=True))
        if name or any(column)
    ]
    check_names([name for name, _ in named])
    table.columns = dict(named)
    table.numbers = NumberStyle.of_table(table.columns.values(), found.delimiter, decimal)
    if body and _ends_with_total(table):
        _leave_out(table, table.lines[-1], "is a total")
        table.keep([True] * (len(body) - 1) + [False])
    return table


def _plain_names(header: list[str]) -> list[str]:
    """Puts a header in lower case if it is all in capitals or all capitalised, which is a matter of style."""
    names = [" ".join(name.split()) for name in header]
    in_capitals = all(name == name.upper() for name in names)
    capitalised = all(name in (name.title(), name.capitalize()) for name in names)
    return [name.lower() for name in names] if in_capitals or capitalised else names


def _leave_out(table: DataTable, line: int, why: str) -> None:
    table.warnings.append(f"line {line} {why}, and is left out")


def _body(found: CsvRows, table: DataTable) -> list[list[str]]:
    """Gives the rows of data, each as wide as the header, and notes their lines in the table."""
    body = []
    short_lines = []
    width = len(found.header)
    for line, cells in found.rows:
        if len(cells) < width and "\n" in cells[-1]:
            raise InputError(f"line {line} opens a quotation that is never closed")
        if _is_remark(cells, found.header):
            _leave_out(table, line, "is not a row of the table")
            continue
        if any(cells[width:]):
            raise InputError(
                f"line {line} has {len(cells)} cells, but the header has {width}; "
                "quote a cell that holds the delimiter"
            )
        if len(cells) < width:
            short_lines.append(line)
        body.append(cells if len(cells) == width else (cells + [""] * width)[:width])
        table.lines.append(line)
        if len(body) * width > MOST_CELLS:
            check_shape(len(body), width)
    if body and short_lines == table.lines[-1:]:
        body.pop()
        _leave_out(table, table.lines.pop(), "was cut short")
    return body


def _is_remark(cells: list[str], header: list[str]) -> bool:
    """Whether the row is a comment, a line of text, or a summary of the rows above it."""
    if cells[0].startswith("# "):
        return True
    if _SUMMARY_ROW.fullmatch(cells[0]) and "" in cells[1:-1]:
        return True
    stands_alone = filled(cells) == 1 and (filled(header) > 2 or len(cells) == 1 < filled(header))
    return stands_alone and not looks_numeric("".join(cells))


def _ends_with_total(table: DataTable) -> bool:
    """Whether the last row is a total, and not a row whose first value happens to be that word."""
    first, *others = table.columns.values()
    if not _TOTAL.fullmatch(first[-1]) or first[-1] in first[:-1]:
        return False
    if all(map(looks_numeric, first[:-1])) or any(column[-1] == "" for column in others):
        return True
    for column in others:
        *parts, total = (table.numbers.guess(cell.strip("$€£ ")) for cell in column)
        if total is not None and math.isclose(sum(filter(None, parts)), total, rel_tol=0.01):
            return True
    return False
