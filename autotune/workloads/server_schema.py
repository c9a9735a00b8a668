"""The [server] and [load] tables of a spec whose `run` starts a server. docs/llm-serving.md explains them."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from autotune.files.toml import Duration, Formula, Section
from autotune.workloads.schema import CommandLine

_KEYS_OF_A_TOOL = {"command", "tool", "results"}
_KEYS_OF_ANY_LOAD = {"max_failed_share"}
_FIELDS_OF_THE_CLIENT = {"model", "messages", "prompt", "max_tokens", "stream", "stream_options", "n"}

# `"{users}"` can only mean `"users"`.
Amount = Annotated[Formula, AfterValidator(lambda text: re.sub(r"\{(\w+)\}", r"\1", text))]


def _as_conditions(slo: Any) -> Any:
    """`{ ttft_ms = 200 }` is short for `["ttft_ms <= 200"]`."""
    if isinstance(slo, dict):
        return [f"{name} <= {most}" for name, most in slo.items()]
    return [slo] if isinstance(slo, str) else slo


class ServerSection(Section):
    health: str = Field("/health", pattern="^/")
    start_timeout: Duration = 900.0
    stall_timeout: Duration = 120.0
    stop_timeout: Duration = 20.0
    ready: CommandLine | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _has_one_probe(self) -> "ServerSection":
        if self.ready and "health" in self.model_fields_set:
            raise ValueError("give `ready` or `health`, not both")
        return self

    @property
    def ready_command(self) -> CommandLine | None:
        return None if self.ready == "tcp" else self.ready


class LoadSection(Section):
    concurrency: Amount | None = None
    rate: Amount | None = None
    requests: Amount | None = None
    warmup: Amount | None = None
    prompts: str | None = None
    prompt_tokens: Amount = "128"
    output_tokens: Amount = "128"
    ignore_eos: bool = True
    api: Literal["chat", "completions"] = "chat"
    model: str | None = None
    body: dict[str, Any] = Field(default_factory=dict)
    slo: Annotated[list[Amount], BeforeValidator(_as_conditions)] = Field(default_factory=list)
    max_failed_share: float = Field(0.01, ge=0, lt=1)
    command: CommandLine | None = None
    tool: Literal["vllm-bench", "inference-perf", "fmperf"] | None = None
    results: str | None = None

    @model_validator(mode="after")
    def _keys_fit_together(self) -> "LoadSection":
        given = self.model_fields_set - _KEYS_OF_ANY_LOAD
        if self.command is None and given & _KEYS_OF_A_TOOL:
            raise ValueError(f"`{min(given & _KEYS_OF_A_TOOL)}` needs `command`, which runs the load tool")
        if self.command is not None and given - _KEYS_OF_A_TOOL:
            raise ValueError(
                f"`{min(given - _KEYS_OF_A_TOOL)}` is for the built-in load; give it in `command` instead"
            )
        if self.results and not self.tool:
            raise ValueError("`results` needs `tool`; for another tool's file, add rules under [metrics]")
        if self.prompts and "prompt_tokens" in given:
            raise ValueError("`prompt_tokens` is the length of generated prompts; remove it, or `prompts`")
        if self.prompts and re.search(r"\{\w+\}", self.prompts):
            raise ValueError("`prompts` takes no placeholder: the file's content is part of the workload")
        if taken := _FIELDS_OF_THE_CLIENT & self.body.keys():
            raise ValueError(f"`body` cannot set {min(taken)!r}, which the load sets itself")
        return self
