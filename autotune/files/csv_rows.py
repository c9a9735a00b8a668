"""Splits CSV into a header and rows. It finds the delimiter, and the header below any titles."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from autotune.core.errors import InputError
from autotune.core.limits import MOST_COLUMNS, MOST_LINE_CHARACTERS
from autotune.files.numbers import looks_numeric

_DELIMITERS = ",;\t|"
# For a table of one column, whose commas are all text.
_NO_DELIMITER = "\x1f"
_ROWS_SAMPLED = 200
_MOST_ROWS_ABOVE_HEADER = 20
_CHARACTERS_SAMPLED = 1 << 20
_DECLARED_DELIMITER = re.compile(r'"?sep=([,;\t|])"?[^\w\n]*\n', re.IGNORECASE)
_INVISIBLE = " \t\n\xa0\u202f\u200b\ufeff"
_LINE = re.compile(r".*\n|.+")

# A row's line in the file, and its cells.
Row = tuple[int, list[str]]


def _none(name: str) -> bool:
    return False


@dataclass(frozen=True)
class Expected:
    """What the caller knows of the header."""

    # A row that holds such a name is the header.
    sure_name: Callable[[str], bool] = _none
    # Such a name only tells a header from a title that is as wide.
    likely_name: Callable[[str], bool] = _none
    may_be_one_column: bool = False


@dataclass(frozen=True)
class CsvRows:
    delimiter: str
    header_line: int
    header: list[str]
    # Those below the header, without the empty ones and repeats of the header.
    rows: Iterator[Row]


def split_csv(text: str, expected: Expected) -> CsvRows:
    delimiters = _DELIMITERS
    if declared := _DECLARED_DELIMITER.match(text):
        delimiters = declared[1]
        # Its line end stays, so that lines keep their numbers.
        text = text[declared.end() - 1 :]
    if expected.may_be_one_column:
        delimiters = _NO_DELIMITER + delimiters
    start = text[:_CHARACTERS_SAMPLED]
    samples = {
        delimiter: [cells for _, cells in itertools.islice(_rows(start, delimiter), _ROWS_SAMPLED)]
        for delimiter in delimiters
    }
    delimiter, index = _layout_by_name(samples, expected) or _layout_by_shape(samples, expected)
    rows = itertools.islice(_rows(text, delimiter), index, None)
    line, header = next(rows, (0, []))
    if not header:
        raise InputError("it is empty")
    return CsvRows(delimiter, line, header, (row for row in rows if row[1] != header))


def filled(cells: list[str]) -> int:
    """Counts the cells that are not empty."""
    return len(cells) - cells.count("")


def _lines(text: str) -> Iterator[str]:
    for match in _LINE.finditer(text):
        line = match[0]
        # Refused before it is split, which takes many times its size.
        if len(line) > MOST_LINE_CHARACTERS:
            raise csv.Error(f"it is longer than the limit of {MOST_LINE_CHARACTERS:,} characters")
        yield line


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Yields every row that is not empty."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_CHARACTERS))
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip(_INVISIBLE) for cell in row]
            # A table that is copied from a chat or a README brings its code fence along.
            if len(cells) == 1 and re.fullmatch(r"```\w*", cells[0]):
                cells = []
            # A spreadsheet writes an empty row as delimiters alone.
            if any(cells) and (delimiter != _NO_DELIMITER or cells[0].strip(_DELIMITERS + " ")):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line}: {error}") from None


def _layout_by_name(samples: dict[str, list[list[str]]], expected: Expected) -> tuple[str, int] | None:
    """Finds the delimiter and the row that give the most names which are sure to be in the header."""
    best = None
    most = 0
    for index in range(_MOST_ROWS_ABOVE_HEADER):
        for delimiter, sample in samples.items():
            cells = sample[index] if index < len(sample) else []
            # Names are compared by their words, so an unsplit line such as `n;` can look like one.
            whole_cells = [cell for cell in cells if not set(cell).intersection(_DELIMITERS)]
            count = sum(map(expected.sure_name, whole_cells[:MOST_COLUMNS]))
            if count > most:
                best = (delimiter, index)
                most = count
    return best


def _layout_by_shape(samples: dict[str, list[list[str]]], expected: Expected) -> tuple[str, int]:
    """Finds the delimiter that gives a header of several names, and the most rows of just that width."""
    indexes = {delimiter: _header_index(sample, expected) for delimiter, sample in samples.items()}

    def fit(delimiter: str) -> tuple[bool, int, int]:
        header, *body = samples[delimiter][indexes[delimiter] :] or [[]]
        if filled(header) < 2:
            return False, -1, 0
        as_wide = sum(len(row) == len(header) for row in body)
        return not any(map(looks_numeric, header)), as_wide, len(header)

    if expected.may_be_one_column:
        for index, cells in enumerate(samples[_NO_DELIMITER]):
            if not cells[0].startswith("# "):
                if re.fullmatch(r"[^\W\d][\w./-]*", cells[0]) and not any(fit(d)[0] for d in samples):
                    return _NO_DELIMITER, index
                break
    delimiter = max(samples, key=fit)
    return delimiter, indexes[delimiter]


def _header_index(sample: list[list[str]], expected: Expected) -> int:
    """Finds the first row that is about as full as the others, and is no title over a better header."""
    if not sample:
        return 0
    usual = sorted(map(filled, sample))[len(sample) * 3 // 4]
    for index, cells in enumerate(sample):
        is_comment = cells[0].startswith("# ") and len(cells) != len(sample[-1])
        is_wide = filled(cells) >= max(2, usual - 1)
        is_title = index + 1 < len(sample) and _is_title(cells, sample[index + 1], expected)
        if is_wide and not is_comment and not is_title:
            return index
    return 0


def _is_title(cells: list[str], below: list[str], expected: Expected) -> bool:
    if len(below) > MOST_COLUMNS or any(map(looks_numeric, below)) or filled(below) < filled(cells):
        return False
    if filled(below) > filled(cells) or any(map(looks_numeric, cells)):
        return True
    return any(map(expected.likely_name, below)) and not any(map(expected.likely_name, cells))
