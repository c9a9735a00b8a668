"""Columns that give each row's unit, such as `time_unit`."""

from autotune.core.errors import InputError, shorten
from autotune.core.units import SECONDS, unit_named
from autotune.files.headings import words_of
from autotune.files.tables import DataTable
from autotune.formats import cells
from autotune.formats.recorded import ReadOptions
from autotune.formats.vocabulary import is_metric, is_spread, is_time, unit_in

_WORDS = {"unit", "units", "uom", "timeunit"}


def move_units_into_cells(table: DataTable, options: ReadOptions) -> None:
    """Afterwards `900` beside `us` is `900 us`, and the column of units is gone."""
    given = (*options.knobs, *options.input_columns, *options.ignore)
    for column in [name for name in table.columns if _WORDS.intersection(words_of(name))]:
        if column in map(table.find, given) or cells.holds_numbers(table, column):
            continue
        units = cells.texts(table, column)
        if not (targets := _measured_in(table, column, units, options)):
            continue
        for target in targets:
            for row, (cell, unit) in enumerate(zip(table.columns[target], units, strict=True)):
                if unit and str(cell)[-1:].isdigit():
                    if unit_named(unit) is None:
                        raise InputError(
                            f"{table.place(row)}: the unit {shorten(unit)!r} is unknown; "
                            f"mend it, or give --ignore {column}"
                        )
                    table.columns[target][row] = f"{cell} {unit}"
        del table.columns[column]


def _measured_in(table: DataTable, column: str, units: list[str], options: ReadOptions) -> list[str]:
    """The columns whose units this one gives; none if it is something else, such as a knob."""
    named = [table.find(name) for name in (*options.metrics, options.goal) if name]
    metrics = [
        name
        for name in table.columns
        if (is_metric(name) or name in named or name.lower() in ("value", "result"))
        and (name in named or not is_spread(name))
        and cells.holds_numbers(table, name)
    ]
    subject = set(words_of(column)) - _WORDS - {"of"} | ({"time"} if "timeunit" in column.lower() else set())
    dimensions = {unit.dimension for unit in map(unit_named, set(units)) if unit}
    times = [name for name in metrics if is_time(name) and not unit_in(name)]
    if subject:
        own = [name for name in metrics if subject <= set(words_of(name))]
        return [name for name in own if name in times] or (times if subject == {"time"} else []) or own
    if not dimensions and not (len(set(units)) > 1 and _follows(table, column) in metrics):
        return []
    if dimensions == {SECONDS.dimension} and times:
        return times
    if len(metrics) > 1 and _follows(table, column) not in metrics:
        raise InputError(f"it is unclear which column {column!r} is for; name it like {metrics[0]}_unit")
    return metrics if len(metrics) < 2 else [_follows(table, column)]


def _follows(table: DataTable, column: str) -> str:
    names = ["", *table.columns]
    return names[names.index(column, 1) - 1]
