"""The command that a user pastes to run a configuration."""

import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from autotune.core.job import Machine
from autotune.core.values import Config, Inputs
from autotune.workloads import config_files, templates
from autotune.workloads.catalog import SEARCH_SPACES
from autotune.workloads.templates import Template
from autotune.workloads.trials import (
    argv_of,
    build_env,
    builds_in_place,
    host_values,
    run_env,
    stdin_of,
    untimed_argv,
)
from autotune.workloads.workload import Workload

_PASTED_BUILD_DIR = "autotune-build"


def launch_line(
    workload: Workload,
    config: Config,
    inputs: Inputs,
    machine: Machine,
    machine_env: Mapping[str, str] | None = None,
) -> str:
    """What the user pastes to run this configuration: a shell command, or Python for a function."""
    spec = workload.spec
    if spec.run is None:
        return f"autotune.best_config({workload.name!r}" + (f", inputs={inputs!r})" if inputs else ")")
    nodes = workload.resources(config, inputs, machine).nodes
    hosts = tuple(f"HOST{number + 1}" for number in range(nodes)) if nodes > 1 else ("127.0.0.1",)
    values = host_values(hosts, 8000, "hostfile")
    # Nothing is written into the installed package.
    installed = workload.folder.is_relative_to(SEARCH_SPACES)
    output = Path.cwd() if installed else Path()
    build_dir = str(output / _PASTED_BUILD_DIR)
    # Filled-in files must not overwrite the user's own.
    trial_dir = build_dir if spec.files else str(output)
    values |= {
        "python": sys.executable,
        "trial_dir": trial_dir,
        "build_dir": build_dir,
        "work_dir": f"{build_dir}/work",
    }
    values |= workload.placeholders(config, inputs, machine)

    before = _steps_before(workload, values)

    def line(template: Template, env: Mapping[str, str]) -> str:
        settings = [f"{name}={shlex.quote(text)}" for name, text in env.items()]
        if (
            spec.shell
            and not (settings or spec.build or spec.stdin or before)
            and workload.folder == Path.cwd()
        ):
            return templates.to_script(template, values)
        return " ".join([*settings, shlex.join(argv_of(workload, template, values))])

    stays = workload.folder == Path.cwd() or (installed and not spec.sources and not spec.files)
    steps = [] if stays else [f"cd {shlex.quote(_short_path(workload.folder))}"]
    steps += before
    if spec.build:
        steps += [] if builds_in_place(workload) else [f"mkdir -p {shlex.quote(build_dir)}"]
        steps.append(line(spec.build, build_env(workload, values)))
    steps.append(line(spec.run, {**(machine_env or {}), **run_env(workload, values)}))
    stdin = stdin_of(workload, values)
    return " && ".join(steps) + (f" < {shlex.quote(stdin)}" if stdin else "")


def _steps_before(workload: Workload, values: Mapping[str, Any]) -> list[str]:
    """What makes the folders and files that the command reads."""
    spec, folder = workload.spec, Path(values["trial_dir"])
    steps = [
        config_files.filling_command(spec.files[name], text, values, str(folder / name))
        for name, text in workload.file_templates.items()
    ]
    folders = {str((folder / name).parent) for name in spec.files}
    if any("work_dir" in templates.names_in(text) for _, text in workload.templates()):
        folders.add(values["work_dir"])
        setup, prepare = (
            shlex.join(untimed_argv(workload, step, values)) for step in (spec.setup, spec.prepare)
        )
        steps = list(filter(None, [setup, *steps, prepare]))
    return [shlex.join(["mkdir", "-p", *sorted(folders)]), *steps] if folders else []


def _short_path(folder: Path) -> str:
    return os.path.relpath(folder) if folder.is_relative_to(Path.cwd()) else str(folder)
