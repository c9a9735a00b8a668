"""What a cloud instance type has and needs, from an ordered table that users can extend."""

import logging
import re
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError

from autotune.bundled import ROOT
from autotune.core.errors import InputError, naming, shorten, unknown_name
from autotune.files.home import home_folder
from autotune.files.toml import Formula, Pattern, Section, read_table

BUNDLED_TABLE = ROOT / "configs" / "platforms.toml"
_INSTANCE_TYPE = re.compile(r"[a-z0-9][a-z0-9._-]{0,99}")

Accelerator = Literal["nvidia", "neuron"]
Protocol = Literal["RDMA", "SENDRECV"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Platform:
    """What an instance type has and needs. The defaults claim no device and set nothing."""

    instance_type: str = ""
    # The name of the row that matched; None for an unknown type.
    family: str | None = None
    accelerator: Accelerator | None = None
    efa: bool = False
    fp64: bool = True
    protocol: Protocol | None = None
    domain_per_thread: bool = False
    # Trials get these unless the spec or the user's environment sets them.
    env: dict[str, str] = field(default_factory=dict)
    note: str = ""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def _can_be_set(env: dict[str, str]) -> dict[str, str]:
    for name in env:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError(f"{shorten(name)!r} cannot be the name of a variable")
    return env


class _Row(Section):
    match: Pattern
    name: str = ""
    accelerator: Accelerator | None = None
    efa: bool = False
    fp64: bool | None = None
    protocol: Protocol | None = None
    domain_per_thread: bool = False
    env: Annotated[dict[str, Formula], AfterValidator(_can_be_set)] = Field(default_factory=dict)
    note: str = ""

    def platform(self, instance_type: str) -> Platform:
        fp64 = self.accelerator != "neuron" if self.fp64 is None else self.fp64
        stated = self.model_dump(exclude={"match", "name", "fp64"})
        return Platform(instance_type, self.name or self.match, fp64=fp64, **stated)


def _parse_row(table: Any) -> _Row:
    try:
        return _Row.model_validate(table)
    except ValidationError as error:
        problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if problem["type"] == "missing":
        cause = r"this is required, like match = 'p5\..+'"
    key = ".".join(map(str, problem["loc"]))
    raise InputError(f"{key}: {cause}" if key else cause)


def _read_rows(path: Path) -> list[_Row]:
    with naming(path):
        table = read_table(path)
        for key in table.keys() - {"platform"}:
            raise InputError(f"{unknown_name('key', key, ['platform'])}. Start each row with [[platform]]")
        tables = table.get("platform", [])
        if not isinstance(tables, list) or not all(isinstance(row, dict) for row in tables):
            raise InputError("start each row with [[platform]], in double brackets")
        rows = []
        for number, row in enumerate(tables, 1):
            with naming(f"row {number}"):
                rows.append(_parse_row(row))
        return rows


@cache
def _bundled_rows() -> list[_Row]:
    return _read_rows(BUNDLED_TABLE)


def user_table() -> Path:
    return home_folder() / "platforms.toml"


@cache
def _warn_once(instance_type: str, table: Path) -> None:
    log.warning(
        "unknown instance type %r: assuming no accelerator and no EFA, and setting nothing. Add a row to %s",
        instance_type,
        table,
    )


def platform_for(instance_type: str) -> Platform:
    """Looks an instance type up, in the user's rows first. An empty name is a machine outside a cloud."""
    # SageMaker writes EC2's types as ml.p5.48xlarge.
    name = instance_type.strip().lower().removeprefix("ml.")
    if not name:
        return Platform()
    if not _INSTANCE_TYPE.fullmatch(name):
        raise InputError(f"{shorten(instance_type)!r} is not an instance type; write it like p5.48xlarge")
    own = user_table()
    for row in [*(_read_rows(own) if own.exists() else ()), *_bundled_rows()]:
        if re.fullmatch(row.match, name, re.IGNORECASE):
            return row.platform(name)
    _warn_once(name, own)
    return Platform(name)
