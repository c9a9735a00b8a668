"""Works out what each column of a table of runs is."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from autotune.core.errors import InputError
from autotune.core.spelling import may_be_version
from autotune.core.values import is_number
from autotune.files.headings import normal_name
from autotune.files.tables import DataTable
from autotune.formats import cells
from autotune.formats.recorded import ReadOptions
from autotune.formats.vocabulary import is_metric, is_setting, is_statistic, is_throughput, is_whole_time

# Ray Tune writes config/tile, Optuna params_tile, hyperfine parameter_tile, and JMH `Param: tile`.
_KNOB_PREFIX = re.compile(r"(?:config[/.]|knobs?[/.]|params[/._]|param(?:eter)?(?:_|: ))(.+)", re.IGNORECASE)
_INPUT_PREFIX = re.compile(r"inputs?[/.](.+)", re.IGNORECASE)
_METRIC_PREFIX = re.compile(r"metrics?[/.](.+)", re.IGNORECASE)
_SINGLE_ROLES = {
    "status": "status state outcome ok success passed valid failed invalidity exit_code returncode",
    "machine": "machine instance instance_type host hostname hardware gpu_model gpu_name device_name",
    "reason": "reason error_message message error",
    "workload": "workload",
    "timestamp": "timestamp measured_at datetime",
}
_INPUTS = re.compile(r"((problem|input|matrix|data)_)?size|n|dataset|model(_id|_name|_label)?")
# Names for what is worked on, or for how much work there is. These count where their values differ.
_WORK = re.compile(
    r"(input|test|data|source)?_?(file(_?name)?|case|set)|input|test(_name)?|bench(mark)?(_name)?|query|problem|"
    r"scenario|corpus|shape|resolution|model_(file_?name|type|size|n_params)|n[xyz]|len(gth)?|n_(prompt|gen|depth)|"
    r"(n|num)_?(rows|elements|items|records|keys|points|particles|atoms|prompts|requests)|elements|"
    r"(seq(uence)?|prompt|input|output)_?(len(gth)?|tokens)|(file|array|vector|dataset|message|msg|payload)_size"
)
_LABELS = ("name", "fullname", "full_name", "label")
_BOOKKEEPING = re.compile(
    r"|unnamed_\d+|(run|trial|job|row|test)?_?(id|index|idx|no|number)|run|trial|row|rep|repeat|repetition|"
    r"replicate|iteration|attempt|seed|date(time)?(_.*)?|(start|end)_time|notes?|comments?|remarks?|command|"
    r"index_level_\d+"
)


@dataclass
class Columns:
    """Knobs, inputs and metrics map their names to their columns; `single` maps a role to its column."""

    knobs: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, str] = field(default_factory=dict)
    single: dict[str, str] = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    # Those of the ignored that the user did not name, and that are no bookkeeping.
    unexplained: list[str] = field(default_factory=list)

    def taken(self) -> list[str]:
        groups = (self.knobs, self.inputs, self.metrics, self.single)
        return [column for group in groups for column in group.values()] + self.ignored


def find_columns(table: DataTable, options: ReadOptions) -> Columns:
    found = _named_by_user(table, options)
    taken = set(found.taken())
    free = [column for column in table.columns if column not in taken]
    knobs_are_named = bool(options.knobs) or any(map(_KNOB_PREFIX.fullmatch, free))
    free = _take_single_roles(free, found, table)
    unplaced = []
    for column in free:
        if (prefixed := _KNOB_PREFIX.fullmatch(column)) and not options.knobs:
            found.knobs[prefixed[1]] = column
        elif prefixed := _INPUT_PREFIX.fullmatch(column):
            found.inputs[prefixed[1]] = column
        elif prefixed := _METRIC_PREFIX.fullmatch(column):
            found.metrics[prefixed[1]] = column
        elif is_bookkeeping(column) or all(map(cells.is_empty, table.columns[column])):
            found.ignored.append(column)
        elif is_metric(column) and cells.holds_numbers(table, column):
            found.metrics[column] = column
        elif is_metric(column) and _starts_with_digits(table, column):
            # Such as a time of day.
            found.ignored.append(column)
        else:
            unplaced.append(column)

    guessed = [column for column in found.metrics.values() if column in free and not knobs_are_named]
    for column in guessed if len(found.metrics) > 1 else ():
        if _looks_chosen(table, column) and not _METRIC_PREFIX.fullmatch(column):
            raise _knob_or_measurement(column)

    varying = {column for column in unplaced if cells.varies(table, column)}
    inputs = [] if options.input_columns else likely_inputs(unplaced, varying, knobs_are_named)
    found.inputs |= {column: column for column in inputs}
    rest = [column for column in unplaced if column not in inputs]
    if knobs_are_named:
        found.ignored += rest
        found.unexplained = [column for column in rest if column in varying]
    else:
        found.knobs |= {column: column for column in rest}
        for column in rest if len(rest) > 1 else ():
            _check_is_knob(table, column, found)
    listed = ", ".join(list(table.columns)[:20])
    if not found.metrics:
        raise InputError(
            f"none of its columns ({listed}) is a known metric; give --minimize or --maximize COLUMN"
        )
    if not found.knobs:
        raise InputError(f"none of its columns ({listed}) is left to be a knob; give --knob COLUMN")
    return found


def _named_by_user(table: DataTable, options: ReadOptions) -> Columns:
    def named(names: tuple[str, ...]) -> dict[str, str]:
        prefixed = {match[1]: match[0] for match in map(_KNOB_PREFIX.fullmatch, table.columns) if match}
        return {name: table.find(name) or prefixed.get(name) or table.require(name) for name in names}

    found = Columns(named(options.knobs), named(options.input_columns), named(options.metrics))
    found.ignored = list(named(options.ignore).values())
    # `seconds` need not be a column: any column of times becomes that metric.
    if options.goal and (options.goal != "seconds" or table.find("seconds")):
        column = table.require(options.goal)
        if column not in found.metrics.values():
            found.metrics[options.goal] = column
    for role, name in (("machine", options.machine_column), ("status", options.status_column)):
        if name:
            found.single[role] = table.require(name)
    taken = found.taken()
    if twice := [column for column in taken if taken.count(column) > 1]:
        raise InputError(f"the options give the column {twice[0]!r} two roles; keep one")
    return found


def _take_single_roles(free: list[str], found: Columns, table: DataTable) -> list[str]:
    for role, names in _SINGLE_ROLES.items():
        matches = [column for column in free if normal_name(column) in names.split()]
        if role == "reason":
            matches = [column for column in matches if not cells.holds_numbers(table, column)]
        if len(matches) > 1 and role in ("status", "machine") and role not in found.single:
            raise InputError(
                f"both {matches[0]!r} and {matches[1]!r} may be the {role}; give --{role}-column"
            )
        if matches and role not in found.single:
            found.single[role] = matches[0]
        found.ignored += [column for column in matches if column != found.single[role]]
        free = [column for column in free if column not in matches]
    return free


def likely_inputs(columns: list[str], varying: Collection[str], has_other_knob: bool) -> list[str]:
    """Picks the columns that name the work. Taken for a knob, the smallest problem would be the best."""
    names = {normal_name(column) for column in columns}
    matrix_sides = ("m", "k") if {"m", "n"} <= names else ()
    inputs = [c for c in columns if _INPUTS.fullmatch(normal_name(c)) or normal_name(c) in matrix_sides]
    work = [column for column in varying if column in columns and _WORK.fullmatch(normal_name(column))]
    if has_other_knob or any(column in varying for column in columns if column not in (*inputs, *work)):
        return [column for column in columns if column in (*inputs, *work)]
    return inputs if len(inputs) < len(columns) else []


def check_nothing_mixed(table: DataTable, found: Columns) -> None:
    """Refuses to take rows for repeats of one run where a column that was left out says that they are not."""
    if not found.unexplained:
        return
    identity = _identity(found)
    runs = _distinct_rows(table, identity)
    for column in found.unexplained:
        values = _distinct_rows(table, [column])
        # A setting takes each of its values in several rows. A path or a further measurement does not.
        is_factor = values <= len(table.lines) / 2 or normal_name(column) in _LABELS
        if is_factor and _distinct_rows(table, [*identity, column]) > runs:
            raise InputError(
                f"rows with the same knobs differ in {column!r}; "
                f"give --input {column!r}, --ignore {column!r}, or add it to --knob"
            )


def _identity(found: Columns) -> list[str]:
    """Lists the columns in which the repeats of a run are all alike."""
    places = [column for role, column in found.single.items() if role in ("machine", "workload")]
    return [*found.knobs.values(), *found.inputs.values(), *places]


def _distinct_rows(table: DataTable, columns: list[str]) -> int:
    return len(set(zip(*(map(str, table.columns[column]) for column in columns), strict=True)))


def _knob_or_measurement(column: str) -> InputError:
    return InputError(
        f"the column {column!r} may be a knob or a measurement; "
        f"give --metric {column}, --ignore {column}, or --knob for each knob"
    )


def is_bookkeeping(column: str) -> bool:
    return _BOOKKEEPING.fullmatch(normal_name(column)) is not None


def _starts_with_digits(table: DataTable, column: str) -> bool:
    return any(isinstance(cell, str) and cell[:1].isdigit() for cell in table.columns[column])


def _check_is_knob(table: DataTable, column: str, found: Columns) -> None:
    """Refuses a column that looks measured. Settings repeat from row to row, or are round."""
    if is_setting(column):
        return
    values = [value for value in cells.values(table, column) if not cells.is_empty(value)]
    values = [float(value) if may_be_version(str(value)) else value for value in values]
    distinct = set(values) if all(map(is_number, values)) else set()
    uneven = [value for value in distinct if not _is_round(value)]
    if len(values) < 2 or len(uneven) <= len(values) / 2:
        return
    others = [other for other in _identity(found) if other != column]
    # Were it measured, it would split the repeats of a run, and the luckiest of them would win.
    splits_repeats = _distinct_rows(table, others) < _distinct_rows(table, _identity(found))
    if splits_repeats or any(value != int(value) for value in uneven):
        raise _knob_or_measurement(column)
    table.warnings.append(f"the column {column!r} is taken for a knob; if it was measured, give --metric")


def _looks_chosen(table: DataTable, column: str) -> bool:
    """Whether a metric's column looks set, as an encoder's `speed` is: a few whole numbers that repeat."""
    if is_whole_time(column) or is_statistic(column) or is_throughput(column):
        return False
    texts = [str(cell) for cell in table.columns[column]]
    return all(map(str.isdecimal, texts)) and 1 < len(set(texts)) <= len(texts) / 2


def _is_round(value: float) -> bool:
    return value == float(f"{value:.2g}") or value % 8 == 0 or (abs(value) < 10 and value * 8 % 1 == 0)
