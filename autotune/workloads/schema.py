"""The keys of a spec file and their types. docs/spec.md says what they mean."""

from typing import Any

from pydantic import Field, model_validator

from autotune.core.trial import Pick
from autotune.core.units import unit_named
from autotune.files.toml import Formula, Pattern, Section, Texts

CommandLine = str | list[str]


class Input(Section):
    # Without one, the input must be given.
    default: Any = None
    help: str = ""
    # A value that names a file is made absolute, since commands run in the spec's folder.
    path: bool = False
    low: float | None = None
    high: float | None = None
    choices: list[Any] | None = None
    # Typical values, which `setup` measures.
    examples: list[Any] = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_a_plain_default(self) -> "Input":
        if not isinstance(self.default, str | int | float | list | None):
            raise ValueError("an input is a number, text, true or false")
        return self


class ResourcesSection(Section):
    cpus: Formula | None = None
    gpus: Formula = "0"
    neuron_cores: Formula = "0"
    nodes: Formula | None = None
    memory_gb: Formula = "0"
    memory_limit_gb: Formula = "0"
    fp64: Formula = "false"


class Metric(Section):
    regex: Pattern | None = None
    file: str | None = None
    json_path: str | None = Field(None, alias="json")
    pick: Pick = "last"
    scale: float = 1.0
    unit: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> "Metric":
        if (self.regex is None) == (self.json_path is None):
            raise ValueError("give either `regex` or `json`, like { regex = 'GFLOP/s: (\\S+)' }")
        if not self.scale:
            raise ValueError("a `scale` of 0 would make every value 0")
        if self.unit is not None and unit_named(self.unit) is None:
            raise ValueError(f"unknown unit {self.unit!r}; give one like ms, MiB or GB/s")
        return self


class Progress(Section):
    regex: Pattern
    metric: str = Field(min_length=1)


class ObjectiveSection(Section):
    minimize: Texts = Field(default_factory=list)
    maximize: Texts = Field(default_factory=list)
    limits: Texts = Field(default_factory=list)


class Verify(Section):
    regex: Pattern | None = None
    file: str | None = None
    command: CommandLine | None = None
    reference: str | None = None
    rtol: Formula | None = None
    atol: Formula = "0"
