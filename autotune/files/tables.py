"""Tables as named columns, and those that come with types: Parquet and JSON."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, shorten, unknown_name
from autotune.core.limits import (
    MOST_CELLS,
    MOST_COLUMNS,
    MOST_ROWS,
    MOST_UNPACKED_BYTES,
)
from autotune.core.spelling import spelled
from autotune.files.headings import normal_name
from autotune.files.numbers import NumberStyle
from autotune.files.text import check_size

PARQUET_MARK = b"PAR1"
# In the metadata of a Parquet column whose values, being of several types, are written as JSON.
JSON_COLUMN = {b"encoding": b"json"}
# In the metadata of a column of numbers: how those were written that Python prints otherwise.
SPELLINGS = b"spellings"


@dataclass
class DataTable:
    """Cells are stripped text, or values if the table is typed. An empty one is "" or None."""

    columns: dict[str, list[Any]]
    # The line, or else the number, of each row.
    lines: list[int]
    typed: bool = True
    numbers: NumberStyle = field(default_factory=NumberStyle)
    # Between the cells of a CSV file.
    delimiter: str = ""
    warnings: list[str] = field(default_factory=list)
    # Columns of a typed table whose cells are JSON text.
    encoded: frozenset[str] = frozenset()

    # Its cells were given to a program as they are, so `1,000` is no number.
    literal: bool = False

    def keep(self, wanted: list[bool]) -> int:
        """Drops the other rows, and returns how many."""
        self.columns = {name: list(compress(cells, wanted)) for name, cells in self.columns.items()}
        self.lines = list(compress(self.lines, wanted))
        return wanted.count(False)

    def place(self, row: int) -> str:
        return f"{'row' if self.typed else 'line'} {self.lines[row]}"

    def find(self, name: str) -> str | None:
        """The column of this name, in any letter case and with any separators between its words."""
        if name in self.columns:
            return name
        return next((other for other in self.columns if normal_name(other) == normal_name(name) != ""), None)

    def require(self, name: str) -> str:
        if (found := self.find(name)) is None:
            raise unknown_name("column", name, self.columns)
        return found


def check_shape(rows: int, columns: int) -> None:
    for count, most, what in (
        (rows, MOST_ROWS, "rows"),
        (columns, MOST_COLUMNS, "columns"),
        (rows * columns, MOST_CELLS, "cells"),
    ):
        if count > most:
            raise InputError(f"it has more than the limit of {most:,} {what}")


def read_parquet(path: Path) -> DataTable:
    import pyarrow as pa

    try:
        table = _read_within_limits(path)
        check_names(table.column_names)
        columns = {
            column.name: _python_values(values, column)
            for column, values in zip(table.schema, table.columns, strict=True)
        }
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError, LookupError) as error:
        cause = shorten(" ".join(str(error).split()))
        raise InputError(f"it is not a readable Parquet file: {cause}") from None
    encoded = frozenset(column.name for column in table.schema if column.metadata == JSON_COLUMN)
    return DataTable(columns, list(range(1, table.num_rows + 1)), encoded=encoded)


def _read_within_limits(path: Path) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    with path.open("rb") as file:
        first_look = pq.ParquetFile(file)
        facts = first_look.metadata
        check_shape(facts.num_rows, facts.num_columns)
        size = sum(facts.row_group(index).total_byte_size for index in range(facts.num_row_groups))
        check_size(path, size, MOST_UNPACKED_BYTES)
        # Text stays in its dictionary, since one long value in every row takes no room in the file.
        texts = [c.name for c in first_look.schema_arrow if c.type in (pa.string(), pa.large_string())]
        parquet = pq.ParquetFile(file, read_dictionary=texts, page_checksum_verification=True)
        table = parquet.read(use_threads=False).flatten()
    for chunk in (chunk for column in table.columns for chunk in column.chunks):
        if pa.types.is_dictionary(chunk.type) and chunk.type.value_type in (pa.string(), pa.large_string()):
            size += pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
    check_size(path, size, MOST_UNPACKED_BYTES)
    return table


def _python_values(values: Any, column: Any) -> list[Any]:
    import pyarrow as pa

    if pa.types.is_duration(column.type):
        return [None if v is None else f"{v} {column.type.unit}" for v in values.cast(pa.int64()).to_pylist()]
    if pa.types.is_dictionary(column.type):
        values = values.cast(column.type.value_type)
    elif pa.types.is_decimal(column.type):
        return [None if v is None else int(v) if v == int(v) else float(v) for v in values.to_pylist()]
    elif pa.types.is_float32(column.type):
        # By way of its shortest text, so that its 0.1 is the 0.1 of other files.
        values = values.cast(pa.string()).cast(pa.float64())
    elif written := (column.metadata or {}).get(SPELLINGS):
        numbers = {number: number for number in map(spelled, written.decode().split())}
        return [numbers.get(value, value) for value in values.to_pylist()]
    elif pa.types.is_temporal(column.type) or pa.types.is_binary(column.type):
        values = values.cast(pa.string())
    return values.to_pylist()


def table_of_objects(rows: dict[int, dict[str, Any]]) -> DataTable:
    """`{"config": {"tile": 8}}` gives the column `config/tile`."""
    flat = []
    for row in rows.values():
        flat.append({name: value for name, value in row.items() if not isinstance(value, dict)})
        for name, inner in row.items():
            if isinstance(inner, dict):
                flat[-1].update((f"{name}/{key}", value) for key, value in inner.items())
    names = dict.fromkeys(name for row in flat for name in row)
    check_shape(len(flat), len(names))
    return DataTable({name: [row.get(name) for row in flat] for name in names}, list(rows))


def check_names(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"it has {count} columns named {shorten(name)!r}; rename or delete one")
