"""Reads a spec, and says which key is wrong when one is."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from autotune.core.errors import InputError, shorten
from autotune.files.toml import Duration, Formula, Patterns, Section, Texts, read_table
from autotune.workloads.schema import (
    CommandLine,
    Input,
    Metric,
    ObjectiveSection,
    Progress,
    ResourcesSection,
    Verify,
)
from autotune.workloads.server_schema import LoadSection, ServerSection

_KEYS_OF_RUN = {
    "server",
    "load",
    "metrics",
    "must_print",
    "must_not_print",
    "stdin",
    "ok_exit",
    "files",
    "progress",
}
_KEYS_OF_FUNCTION = {"ranks", "preload", "warmup"}


def _as_input(value: Any) -> Any:
    return value if isinstance(value, dict) else {"default": value}


def _true_as_unstated(value: Any) -> Any:
    return None if value is True else value


def _as_exit_codes(value: Any) -> list[int]:
    items = value if isinstance(value, list | tuple | set) else str(value).replace(",", " ").split()
    if not items or not all(str(item).isdecimal() and int(item) < 256 for item in items):
        raise ValueError(f"give exit codes from 0 to 255, like 0,1, not {shorten(repr(value))}")
    return sorted({int(item) for item in items})


class Spec(Section):
    name: str = Field(min_length=1, max_length=200)
    description: str = ""
    run: CommandLine | None = None
    build: CommandLine | None = None
    setup: CommandLine | None = None
    teardown: CommandLine | None = None
    prepare: CommandLine | None = None
    stdin: str | None = Field(None, min_length=1)
    ok_exit: Annotated[list[int], BeforeValidator(_as_exit_codes)] = Field([0])
    shell: bool = False
    function: str | None = None
    ranks: Formula | None = None
    preload: Texts = Field(default_factory=list)
    warmup: Duration = 60.0
    sources: Texts = Field(default_factory=list)
    requires: dict[str, str] = Field(default_factory=dict)
    timeout: Duration = 3600.0
    repeats: int | None = Field(None, ge=1, le=10_000)
    must_print: Patterns = Field(default_factory=list)
    must_not_print: Patterns = Field(default_factory=list)
    constraints: Texts = Field(default_factory=list)
    inputs: dict[str, Annotated[Input, BeforeValidator(_as_input)]] = Field(default_factory=dict)
    # Other values for some of the inputs, with which a run is cheap.
    proxy: dict[str, Any] = Field(default_factory=dict)
    knobs: dict[str, Any]
    default: dict[str, Any] = Field(default_factory=dict)
    derived: dict[str, Formula] = Field(default_factory=dict)
    aliases: dict[str, Texts] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)
    env: dict[str, Formula] = Field(default_factory=dict)
    resources: ResourcesSection = Field(default_factory=ResourcesSection)
    metrics: dict[str, Metric] = Field(default_factory=dict)
    objective: ObjectiveSection = Field(default_factory=ObjectiveSection)
    progress: Progress | None = None
    # False turns the comparison with the default off.
    verify: Annotated[Verify | Literal[False] | None, BeforeValidator(_true_as_unstated)] = None
    server: ServerSection | None = None
    load: LoadSection | None = None

    @model_validator(mode="after")
    def _keys_fit_together(self) -> "Spec":
        if (self.run is None) == (self.function is None):
            raise ValueError('give either `run = "COMMAND"` or `function = "file.py:name"`')
        if self.function is not None and ":" not in self.function:
            raise ValueError('function: write it as "file.py:name" or "package.module:name"')
        if self.function and self.prepare:
            raise ValueError("prepare: a function resets its inputs with `autotune.Call(call, prepare=...)`")
        if misplaced := self.model_fields_set & (_KEYS_OF_RUN if self.function else _KEYS_OF_FUNCTION):
            raise ValueError(f"{min(misplaced)}: this key needs `{'run' if self.function else 'function'}`")
        if self.server and (misplaced := self.model_fields_set & {"stdin", "ok_exit"}):
            raise ValueError(f"{min(misplaced)}: this key is for a command that ends, not for a [server]")
        if self.verify:
            reads_output = self.verify.regex or self.verify.file or self.verify.command
            if self.function and reads_output:
                raise ValueError(
                    "verify: a function's return value is compared; keep only rtol, atol, reference"
                )
            if self.run and (self.verify.reference or not reads_output):
                raise ValueError("verify: say what to compare, with `regex`, `file` or `command`")
        for name in self.files:
            if not Path(name).parts or Path(name).is_absolute() or ".." in Path(name).parts:
                raise ValueError(f'files: {name!r} must be a name inside {{trial_dir}}, like "server.conf"')
        if self.load and not self.server:
            raise ValueError("load: this table needs a [server] table")
        if self.progress and self.server and not (self.load and self.load.command):
            raise ValueError("progress: a server's is read from the output of a `command` in [load]")
        return self

    @model_validator(mode="after")
    def _progress_is_a_metric(self) -> "Spec":
        if self.progress:
            self.metrics.setdefault(
                self.progress.metric, Metric.model_validate({"regex": self.progress.regex})
            )
        return self


def parse_spec(table: Mapping[str, Any]) -> Spec:
    try:
        return Spec.model_validate(dict(table))
    except ValidationError as error:
        problem = error.errors()[0]
    # Pydantic names the member of a union as if it were a key.
    key = ".".join(str(part) for part in problem["loc"] if part not in ("str", "list[str]", "Verify"))
    if problem["type"] == "missing":
        cause = "this is required" + (
            "; add a [knobs] table, like threads = [1, 2]" if key == "knobs" else ""
        )
    elif problem["type"] == "value_error":
        cause = problem["msg"].removeprefix("Value error, ")
    elif problem["type"] in ("model_type", "dict_type"):
        cause = f"should be a table, like {{ key = value }}, not {shorten(repr(problem['input']))}"
    else:
        cause = f"{problem['msg'].removeprefix('Input ')}, not {shorten(repr(problem['input']))}"
    raise InputError(f"{key}: {cause}" if key else cause)


def read_spec_table(path: Path) -> dict[str, Any]:
    return {"name": path.stem, **_with_lower_case_keys(read_table(path))}


def _with_lower_case_keys(table: dict[str, Any]) -> dict[str, Any]:
    """`[Knobs]` and `Run` can only mean `[knobs]` and `run`."""
    return {
        key.lower() if key.lower() in Spec.model_fields and key.lower() not in table else key: value
        for key, value in table.items()
    }
