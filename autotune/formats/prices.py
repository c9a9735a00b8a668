"""Price tables: what each kind of machine costs for an hour."""

import logging
import os
import re
from pathlib import Path

from autotune.core.errors import InputError, naming, shorten
from autotune.files.csv_tables import UNNAMED, read_table
from autotune.files.headings import words_of
from autotune.files.tables import DataTable
from autotune.formats import cells
from autotune.formats.vocabulary import MEASUREMENTS

logger = logging.getLogger(__name__)

_MACHINE_WORDS = {"instance", "machine", "node", "host", "gpu", "type", "name"}
_PRICE_WORDS = {"price", "cost", "usd", "eur", "gbp", "dollars", "hour", "hourly", "hr", "rate"}
_OTHER_PERIODS = {"second", "sec", "minute", "day", "daily", "month", "monthly", "year", "yearly", "annual"}
_CURRENCY = re.compile(r"^(us\$|[$€£]|usd|eur|gbp)\s*|\s*([$€£]|usd|eur|gbp)?\s*(/\s*(h|hr|hour))?$", re.I)


def read_prices(path: str | os.PathLike[str], decimal: str | None = None) -> dict[str, float]:
    """The price of an hour, by machine name."""
    with naming(Path(path)):
        table = read_table(Path(path), MEASUREMENTS, decimal)
        prices = _prices(table)
    for warning in table.warnings:
        logger.warning("%s: %s", path, warning)
    return prices


def _only_column(columns: list[str], words: set[str], what: str) -> str:
    matches = [column for column in columns if words.intersection(words_of(column))]
    if len(matches or columns) != 1:
        listed = ", ".join(matches or columns) or "none"
        raise InputError(f"one column must hold {what} (candidates: {listed}); write `instance,usd_per_hour`")
    return (matches or columns)[0]


def _prices(table: DataTable) -> dict[str, float]:
    columns = [column for column in table.columns if not column.startswith(UNNAMED)]
    unnamed_second = len(columns) == 2 and not _PRICE_WORDS.intersection(words_of(columns[0]))
    price_column = columns[1] if unnamed_second else _only_column(columns, _PRICE_WORDS, "the hourly price")
    if _OTHER_PERIODS.intersection(words_of(price_column)):
        raise InputError(f"the column {price_column!r} is not a price for an hour")
    columns.remove(price_column)
    machine_column = table.find("instance") or _only_column(columns, _MACHINE_WORDS, "the machine")
    if not table.typed:
        table.columns[price_column] = [_CURRENCY.sub("", cell[:100]) for cell in table.columns[price_column]]
    prices: dict[str, float] = {}
    rows = zip(cells.texts(table, machine_column), cells.numbers(table, price_column), strict=True)
    for row, (machine, price) in enumerate(rows):
        if not machine or price <= 0:
            raise InputError(f"{table.place(row)} needs a machine and a price above 0")
        if prices.setdefault(machine, price) != price:
            raise InputError(f"{table.place(row)} gives {shorten(machine)!r} a second price; keep one")
    if not prices:
        raise InputError("it holds no prices")
    return prices
