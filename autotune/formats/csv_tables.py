"""CSV as people save it: with any delimiter, and with titles, notes and totals around the rows."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.limits import MOST_CELLS, MOST_COLUMNS, MOST_LINE_CHARACTERS
from autotune.files.text import read_start, read_text
from autotune.formats.numbers import NumberStyle, looks_numeric
from autotune.formats.tables import PARQUET_MARK, Table, check_names, check_shape, read_parquet
from autotune.formats.vocabulary import is_metric

UNNAMED = "Unnamed: "
_DELIMITERS = ",;\t|"
_ROWS_SAMPLED = 200
_CHARACTERS_SAMPLED = 1 << 20
_DECLARED_DELIMITER = re.compile(r'"?sep=([,;\t|])"?[^\w\n]*\n', re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_SUMMARY_ROW = re.compile(rf"{_TOTAL.pattern}|sum|average", re.IGNORECASE)
_INVISIBLE = " \t\n\xa0\u202f\u200b\ufeff"
_LINE = re.compile(r".*\n|.+")

# A row's line in the file, and its cells.
Row = tuple[int, list[str]]


def read_table(path: Path, decimal: str | None = None) -> Table:
    if read_start(path, len(PARQUET_MARK)) == PARQUET_MARK:
        return read_parquet(path)
    return parse_csv(read_text(path), decimal)


def parse_csv(text: str, decimal: str | None = None) -> Table:
    check_shape(text.count("\n") - 1, 1)
    if declared := _DECLARED_DELIMITER.match(text):
        delimiter, text = declared[1], text[declared.end() - 1 :]
    else:
        delimiter = _delimiter(text[:_CHARACTERS_SAMPLED])
    rows = _rows(text, delimiter)
    sample = list(itertools.islice(rows, _ROWS_SAMPLED))
    if not sample:
        raise InputError("it is empty")
    start = _header_index([cells for _, cells in sample])
    line, header = sample[start]
    check_shape(1, len(header))
    if _filled(header) < 2:
        raise InputError("it is no table with a header and two or more columns, and no other known format")
    if number := next(filter(looks_numeric, header), None):
        raise InputError(f"line {line} should name the columns, but it holds {number!r}; add a header")

    table = Table({}, [], typed=False)
    body = _body(itertools.chain(sample[start + 1 :], rows), header, table)
    columns = [list(column) for column in zip(*body, strict=True)] or [[] for _ in header]
    named = [
        (name or f"{UNNAMED}{index}", column)
        for index, (name, column) in enumerate(zip(_plain_names(header), columns, strict=True))
        if name or any(column)
    ]
    check_names([name for name, _ in named])
    table.columns = dict(named)
    table.numbers = NumberStyle.of_table(table.columns.values(), delimiter, decimal)
    return table


def _plain_names(header: list[str]) -> list[str]:
    """A header that is all in capitals, or all capitalised, is a matter of style and is put in lower case."""
    names = [" ".join(name.split()) for name in header]
    styled = all(name == name.upper() for name in names) or all(
        name in (name.title(), name.capitalize()) for name in names
    )
    return [name.lower() for name in names] if styled else names


def _lines(text: str) -> Iterator[str]:
    for match in _LINE.finditer(text):
        line = match[0]
        # Refused before it is split, which takes many times its size.
        if len(line) > MOST_LINE_CHARACTERS:
            raise csv.Error(f"it is longer than the limit of {MOST_LINE_CHARACTERS:,} characters")
        yield line


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Every row that is not empty."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_CHARACTERS))
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip(_INVISIBLE) for cell in row]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: {error}") from None


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _header_index(sample: list[list[str]]) -> int:
    """The header is the first row that is about as full as the others, and no title over a better one."""
    usual = sorted(map(_filled, sample))[len(sample) * 3 // 4]
    for index, cells in enumerate(sample):
        is_comment = cells[0].startswith("# ") and len(cells) != len(sample[-1])
        wide = _filled(cells) >= max(2, usual - 1)
        if wide and not is_comment and not (index + 1 < len(sample) and _is_title(cells, sample[index + 1])):
            return index
    return 0


def _is_title(cells: list[str], below: list[str]) -> bool:
    if len(below) > MOST_COLUMNS or any(map(looks_numeric, below)) or _filled(below) < _filled(cells):
        return False
    return (
        _filled(below) > _filled(cells)
        or any(map(looks_numeric, cells))
        or (any(map(is_metric, below)) and not any(map(is_metric, cells)))
    )


def _delimiter(start: str) -> str:
    """The one that gives a header of several names, and the most rows of just that width."""

    def fit(delimiter: str) -> tuple[bool, int, int]:
        sample = [cells for _, cells in itertools.islice(_rows(start, delimiter), _ROWS_SAMPLED)]
        header, *body = sample[_header_index(sample) :] if sample else [[]]
        if _filled(header) < 2:
            return False, -1, 0
        return not any(map(looks_numeric, header)), sum(len(row) == len(header) for row in body), len(header)

    return max(_DELIMITERS, key=fit)


def _body(rows: Iterator[Row], header: list[str], table: Table) -> list[list[str]]:
    body, short, width = [], [], len(header)

    def leave_out(line: int, why: str = "is not a row of the table") -> None:
        table.warnings.append(f"line {line} {why}, and is left out")

    for line, cells in rows:
        if cells == header:
            continue
        is_note = _filled(cells) == 1 and (width > 2 or len(cells) == 1) and not looks_numeric("".join(cells))
        if len(cells) < width and "\n" in cells[-1]:
            raise InputError(f"line {line} opens a quotation that is never closed")
        if is_note or cells[0].startswith("# ") or (_SUMMARY_ROW.fullmatch(cells[0]) and "" in cells[1:-1]):
            leave_out(line)
            continue
        if any(cells[width:]):
            raise InputError(
                f"line {line} has {len(cells)} cells, but the header has {width}; "
                "quote a cell that holds the delimiter"
            )
        if len(cells) < width:
            short.append(line)
        body.append(cells if len(cells) == width else (cells + [""] * width)[:width])
        table.lines.append(line)
        if len(body) * width > MOST_CELLS:
            check_shape(len(body), width)
    if body and (short == table.lines[-1:] or _TOTAL.fullmatch(body[-1][0])):
        body.pop()
        line = table.lines.pop()
        leave_out(line, "was cut short" if short == [line] else "is a total")
    return body
