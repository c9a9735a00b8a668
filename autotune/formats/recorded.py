"""What a reader is asked for, and what it found."""

import hashlib
import json
import logging
import math
import os
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.errors import InputError, shorten
from autotune.core.job import Job, Machine
from autotune.core.limits import MOST_KNOBS, MOST_NESTING, MOST_ROWS
from autotune.core.run import Run, Status
from autotune.core.units import unit_named
from autotune.core.values import Config, Inputs, digest_of, is_number, key_of
from autotune.files.numbers import looks_numeric
from autotune.stats.objective import Objective
from autotune.store.records import WorkloadRecord

logger = logging.getLogger(__name__)

UNKNOWN_MACHINE = "unknown"
_PLAIN_TYPES = frozenset((int, str, bool))
_sorted_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file. It overrides what the file says."""

    workload: str | None = None
    machine: str | None = None
    # Inputs that hold for every run in the file.
    inputs: Mapping[str, Any] = field(default_factory=dict)
    minimize: str | None = None
    maximize: str | None = None
    unit: str | None = None
    # False for an upload, which must not lead to any other file being read.
    trusted: bool = True
    # For an upload: the files that came with it, by name.
    attached: Mapping[str, Path] = field(default_factory=dict)
    # The rest is for tables.
    default_machine: str = UNKNOWN_MACHINE
    knobs: tuple[str, ...] = ()
    input_columns: tuple[str, ...] = ()
    metrics: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    machine_column: str | None = None
    status_column: str | None = None
    ok_status: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.minimize and self.maximize:
            raise InputError("give --minimize or --maximize, not both")
        if self.decimal not in (None, ".", ","):
            raise InputError("--decimal is either . or ,")
        for name in ("workload", "machine"):
            if (value := getattr(self, name)) is not None and not value.strip():
                raise InputError(f"--{name} needs a name")

    @property
    def goal(self) -> str | None:
        return self.minimize or self.maximize


class Recorded:
    """The runs of one file, with their workloads and machines. Readers fill it in."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.options = options
        self.format = ""
        self.runs: list[Run] = []
        self.workloads: list[WorkloadRecord] = []
        self.machines: list[Machine] = []
        # Rows for configurations that were never run.
        self.skipped = 0
        self.warnings: list[str] = []
        self.ignored_columns: list[str] = []
        # What the file says that it timed, such as a problem size, where its jobs' inputs do not tell.
        self.subject = ""
        # Its times state no unit, and were taken for seconds.
        self.unit_assumed = False
        self.has_text_cells = False
        # Its runs were once in a store, so their values and units need no checking.
        self.exported = False
        self.machines_named: dict[str, None] = {}
        self._jobs: dict[str, Job] = {}
        self._replaced: dict[str, str] = {}
        self._repeats: Counter[str] = Counter()
        self._started = time.time()

    @property
    def file_stem(self) -> str:
        return Path(self.path.name.removesuffix(".gz")).stem

    def beside(self, name: str) -> Path | None:
        """A file that this one refers to, if it is there."""
        path = self.path.parent / name.replace("\\", "/")
        if not self.options.trusted:
            return self.options.attached.get(path.name)
        return path if name and os.path.exists(path) else None  # noqa: PTH110 - Path raises on a long name

    def unit(self, stated: object) -> str | None:
        """The unit of the file's times: the user's, or else the one that the file states."""
        given = self.options.unit
        if given and stated and unit_named(given) != unit_named(str(stated)):
            self.warnings.append(f"it states its times in {stated}, but --unit has them read as {given}")
        return given or (str(stated) if stated else None)

    def warn(self, warning: str) -> None:
        """Adds and logs a warning that comes after `read_file` has logged the others."""
        self.warnings.append(warning)
        logger.warning("%s: %s", self.path, warning)

    def job(self, workload: str, inputs: Inputs | None = None, machine: str = UNKNOWN_MACHINE) -> Job:
        """The job for these values from the file, with the user's machine and inputs put in."""
        known = repr((workload, inputs, machine))
        if known not in self._jobs:
            check_values(inputs or {})
            for name in self.options.inputs.keys() & (inputs or {}).keys():
                if self._replaced.setdefault(name, key := key_of((inputs or {})[name])) != key:
                    raise InputError(f"it has several values of {name!r}, which --input would mix; drop that")
            self.machines_named[machine] = None
            machine = self.options.machine or machine
            self._jobs[known] = Job(workload, {**(inputs or {}), **self.options.inputs}, machine)
        return self._jobs[known]

    def add(
        self,
        job: Job,
        config: Config,
        status: Status,
        metrics: dict[str, float],
        when: float | None = None,
        **details: Any,
    ) -> None:
        """Adds a run whose id follows from its content, so that it is the same in a renamed or grown file."""
        if len(self.runs) == MOST_ROWS:
            raise InputError(f"it has more than the limit of {MOST_ROWS:,} runs; split it")
        if not 1 <= len(config) <= MOST_KNOBS:
            raise InputError(f"run {len(self.runs) + 1} has {len(config)} knobs; it needs 1 to {MOST_KNOBS}")
        if _PLAIN_TYPES.issuperset(map(type, config.values())):
            config_key = _sorted_json(config)
        else:
            check_values(config)
            config_key = key_of(config)
        if status not in (Status.OK, Status.PRUNED):
            metrics, details["samples"] = {}, ()
        if "id" not in details:
            content = f"{job.key} {config_key} {status} {sorted(metrics.items())} {when}"
            digest = hashlib.sha256(content.encode()).hexdigest()[:24]
            # Rows that are alike within one file are true repeats.
            self._repeats[digest] += 1
            details["id"] = f"{digest}{self._repeats[digest]:08x}"
            # Only now, since the ids of stored runs hash the numbers as they were converted.
            metrics = {name: as_written(value) for name, value in metrics.items()}
            details["samples"] = tuple(map(as_written, details.get("samples", ())))
            details["telemetry"] = {name: as_written(v) for name, v in details.get("telemetry", {}).items()}
        timestamp = self._started + len(self.runs) * 1e-6 if when is None else when
        self.runs.append(Run(job, config, status, metrics, origin="imported", timestamp=timestamp, **details))

    def describe(self, workload: str, objective: Objective | None = None, **facts: Any) -> None:
        self.workloads.append(WorkloadRecord(workload, objective or Objective(), **facts))

    def workload_name(self, name: str, *, one_of_many: bool) -> str:
        """The user's name for a workload of the file; it is a prefix when the file has several."""
        if self.options.workload is None:
            return name
        return f"{self.options.workload}/{name.rpartition('/')[2]}" if one_of_many else self.options.workload

    def exported_id(self, written: object, job: Job, exported_job: Job) -> dict[str, str]:
        """An exported run keeps its id, unless it is being filed under another job."""
        if not written:
            return {}
        self.exported = True
        return {"id": str(written) if job == exported_job else digest_of([str(written), job.key])}


# The fields of a run that an export keeps as they are.
PROVENANCE = ("fingerprint", "node", "paid_by", "phase", "series")


def provenance(written: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of an exported run that say how it came about. An older export lacks some."""
    warnings = written.get("warnings")
    texts = warnings if isinstance(warnings, list) else []
    series = written.get("series") or 0
    if not (is_finite(series) and 0 <= series == int(series) < 2**63):
        raise InputError(f"the series {series!r} is not a whole number")
    return {
        **{name: str(written.get(name, "")) for name in ("fingerprint", "node", "paid_by")},
        "phase": "confirm" if written.get("phase") == "confirm" else "search",
        "doubts": tuple(Doubt(DoubtKind.OTHER, str(text)) for text in texts),
        "series": int(series),
    }


def check_values(value: Any, depth: int = 0) -> None:
    if depth > MOST_NESTING:
        raise InputError(f"a value nests more than the limit of {MOST_NESTING} deep")
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            check_values(item, depth + 1)
    elif is_number(value) and not is_finite(value):
        raise InputError("a knob or an input is not a finite number")


def is_finite(value: Any) -> bool:
    return is_number(value) and abs(value) < 1e300


def finite_numbers(values: Mapping[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in values.items() if is_finite(value)}


def refuse_quoted_number(value: Any, what: str) -> None:
    """Refuses a result such as "1.25" in JSON. Text in a result's place would be read as a failure."""
    if isinstance(value, str) and looks_numeric(value.strip()):
        raise InputError(f"{what} is the text {shorten(value)!r}; write it as a number, without quotes")


def as_written(number: float) -> float:
    """Undoes the rounding error of a unit's conversion: 0.5802999999999999 becomes 0.5803."""
    short = float(f"{number:.12g}")
    return short if abs(short - number) <= 2 * math.ulp(number) else number


def scaled_samples(values: Any, seconds_each: float = 1.0) -> tuple[float, ...]:
    return tuple([v * seconds_each for v in values if is_finite(v)]) if isinstance(values, list) else ()


def read_timestamp(value: Any) -> float | None:
    """Seconds since 1970 from ISO 8601 text, taken as UTC where it names no zone; else None."""
    try:
        moment = datetime.fromisoformat(value)
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (TypeError, ValueError, OverflowError):
        return None


def write_timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()
