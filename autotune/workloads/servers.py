"""The part of a trial that is particular to a server workload."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, naming
from autotune.core.trial import Command, Server
from autotune.core.values import is_number
from autotune.space.expressions import expression
from autotune.workloads import templates
from autotune.workloads.server_schema import LoadSection
from autotune.workloads.spec import Spec
from autotune.workloads.templates import Template

SERVER_METRICS: tuple[str, ...] = (
    "tokens_per_second",
    "requests_per_second",
    *(f"{share}_{latency}_ms" for latency in ("ttft", "itl", "tpot") for share in ("median", "p99")),
    "total_output_tokens",
    "failed_requests",
    "startup_seconds",
    "joules_per_token",
)
# What `load.slo` may limit, of each request.
REQUEST_METRICS = ("ttft_ms", "itl_ms", "tpot_ms", "e2el_ms")
# The least and the most that each number of [load] may be.
_RANGES = {
    "concurrency": (1, 50_000),
    "rate": (0.001, 100_000),
    "requests": (1, 1_000_000),
    "warmup": (0, 1_000_000),
    "prompt_tokens": (1, 2_000_000),
    "output_tokens": (1, 2_000_000),
}
_DEFAULT_CONCURRENCY = 8
_REQUESTS_PER_CLIENT = 4
_DEFAULT_SECONDS_AT_A_RATE = 30
_MOST_DEFAULT_WARMUP = 16


def server_templates(spec: Spec, files: Iterable[str]) -> dict[str, Template]:
    """The texts in [server] and [load] that are filled in, by key. A command's key ends in `.command`."""
    if spec.server is None:
        return {}
    texts = (spec.run or "", *spec.env.values(), *files)
    # With a probe of its own, it may listen on a socket file instead.
    if not spec.server.ready_command and not any("port" in templates.names_in(text) for text in texts):
        raise InputError("run: a server must listen on {port}; add its option for that, like `--port {port}`")
    load = _load_of(spec)
    found = {"load.model": load.model, "load.results": load.results, "load.command": load.command}
    found["server.ready.command"] = spec.server.ready_command
    if load.command:
        # `{seed}` is filled in last, anew for each pass of the load.
        text = load.command
        unseeded = [word.replace("{seed}", "0") for word in ([text] if isinstance(text, str) else text)]
        found["load.command"] = unseeded[0] if isinstance(text, str) else unseeded
    return {key: text for key, text in found.items() if text is not None}


def server_formulas(spec: Spec) -> list[tuple[str, str]]:
    """The expressions in [load], each with its key."""
    return [(f"load.{key}", text) for key, text in spec.load or () if key in _RANGES and text is not None]


def server_sources(spec: Spec, folder: Path) -> list[Path]:
    """The prompt file, and the scripts that the load's command names."""
    if spec.load is None:
        return []
    if spec.load.prompts:
        path = folder / Path(spec.load.prompts).expanduser()
        if not path.is_file():
            raise InputError(f"load.prompts: there is no file {spec.load.prompts!r} in {folder}")
        return [path]
    command = spec.load.command or ""
    words = command.split() if isinstance(command, str) else command
    return [folder / word for word in words if word.endswith((".py", ".sh", ".yml", ".yaml"))]


def server_program(
    spec: Spec, values: Mapping[str, Any], command: Callable[[Template], Command], folder: Path
) -> Server:
    """Fills in [server] and [load] from `values`. `command` makes a Command from a template."""
    assert spec.server is not None
    load = _load_of(spec)
    start = command(spec.run or "")
    filled = load.model_dump(exclude={"command"})
    filled |= {key: templates.fill(filled[key], values) for key in ("model", "results") if filled[key]}
    settings = spec.server.model_dump()
    if probe := spec.server.ready_command:
        settings["ready"] = command(probe).argv
    if load.command:
        return Server(start.argv, values["port"], settings, filled, command(load.command))
    filled |= _amounts(load, values)
    named = {name for text in load.slo for name in expression(text).names}
    filled["slo_variables"] = {name: values[name] for name in named.difference(REQUEST_METRICS)}
    if load.prompts:
        path = folder / Path(load.prompts).expanduser()
        prompts = _prompts(path, path.stat().st_mtime_ns if path.exists() else 0)
        if load.api == "completions" and any("messages" in prompt for prompt in prompts):
            raise InputError(f'{load.prompts} holds conversations, which need api = "chat" in [load]')
        filled["prompts"] = prompts[: filled["requests"]]
    return Server(start.argv, values["port"], settings | {"output_rules": start}, filled)


@lru_cache(maxsize=1)
def _prompts(path: Path, version: int) -> list[dict[str, Any]]:
    """Reads the prompts once for each `version` of the file, since each level of a ramp needs them."""
    from autotune.workloads.prompt_files import read_prompts

    return read_prompts(path)


def _load_of(spec: Spec) -> LoadSection:
    return spec.load or LoadSection.model_validate({})


def _amounts(load: LoadSection, values: Mapping[str, Any]) -> dict[str, Any]:
    amounts = {key: _amount(key, text, values) for key, text in load if key in _RANGES and text is not None}
    if "rate" in amounts:
        amounts.setdefault("requests", math.ceil(amounts["rate"] * _DEFAULT_SECONDS_AT_A_RATE))
    else:
        amounts.setdefault("concurrency", _DEFAULT_CONCURRENCY)
        amounts.setdefault("requests", amounts["concurrency"] * _REQUESTS_PER_CLIENT)
    at_once = amounts.get("concurrency", _DEFAULT_CONCURRENCY)
    amounts.setdefault("warmup", min(at_once, amounts["requests"], _MOST_DEFAULT_WARMUP))
    return amounts


def _amount(key: str, text: str, values: Mapping[str, Any]) -> float:
    least, most = _RANGES[key]
    with naming(f"load.{key}"):
        value = expression(text)(values)
        if not is_number(value) or not least <= value <= most:
            raise InputError(f"{text!r} gives {value!r}; it must be a number from {least} to {most:,}")
    return value if key == "rate" else math.ceil(value)
