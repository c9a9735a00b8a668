"""What is tuned, and where."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from autotune.core.values import Inputs, digest_of, format_config, format_value, key_of, parse_value


@dataclass(frozen=True)
class Job:
    """A workload with given inputs on one kind of machine. Times are compared only within a job."""

    workload: str
    inputs: Inputs = field(default_factory=dict)
    machine: str = ""

    @cached_property
    def key(self) -> str:
        return digest_of([self.workload, self.inputs, self.machine])

    def __hash__(self) -> int:
        return hash(self.key)

    def __str__(self) -> str:
        inputs = f" ({format_config(self.inputs)})" if self.inputs else ""
        return f"{self.workload}{inputs} on {self.machine}"

    def has_input(self, name: str, value: Any) -> bool:
        """Whether an input has this value. The value may be given as text, as on a command line."""
        if name not in self.inputs:
            return False
        own = self.inputs[name]
        spellings = (key_of(value), key_of(parse_value(format_value(value))))
        return key_of(own) in spellings or str(own) == value

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Machine:
    """A kind of machine: nodes with the same hardware have the same name, and share their history."""

    name: str
    cores: int
    memory_gb: float = 0.0
    cpu_model: str = ""
    gpus: int = 0
    gpu_model: str = ""
    gpu_memory_gb: float = 0.0
    neuron_cores: int = 0
    instance_type: str = ""

    @property
    def devices(self) -> list[str]:
        return ["cpu", *(["cuda"] if self.gpus else []), *(["neuron"] if self.neuron_cores else [])]

    @property
    def variables(self) -> dict[str, Any]:
        """What a spec's expressions may read about the machine."""
        return {
            "cores": self.cores,
            "devices": self.devices,
            "machine_gpus": self.gpus,
            "machine_neuron_cores": self.neuron_cores,
            "machine_memory_gb": self.memory_gb,
        }

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
