"""The command that a user pastes to run a configuration."""

import os
import re
import shlex
import sys
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from autotune.core.job import Machine
from autotune.core.secrets import holds_secret, masked
from autotune.core.values import Config, Inputs, digest_of, format_config
from autotune.workloads import config_files, templates
from autotune.workloads.catalog import SEARCH_SPACES
from autotune.workloads.trials import (
    argv_of,
    build_env,
    host_values,
    run_env,
    stdin_of,
    untimed_argv,
    writes_in_its_folder,
)
from autotune.workloads.workload import Workload

_PASTED_FOLDER = "autotune-build"
_USUAL_PORT = 8000
# Below the ports that Linux gives to outgoing connections.
_OWN_PORTS = range(10_000, 32_000)


def launch_line(
    workload: Workload,
    config: Config,
    inputs: Inputs,
    machine: Machine,
    machine_env: Mapping[str, str] | None = None,
    *,
    from_anywhere: bool = False,
    beside_others: bool = False,
) -> str:
    """What the user pastes to run this configuration: a shell command, or Python for a function.

    It works in the current folder, or `from_anywhere`. With `beside_others` it is for a script: one line,
    which can run at the same time as that of another configuration.
    """
    spec = workload.spec
    if spec.run is None:
        return f"autotune.best_config({workload.name!r}" + (f", inputs={inputs!r})" if inputs else ")")
    digest = digest_of([workload.name, config, inputs])
    port = _OWN_PORTS[zlib.crc32(digest.encode()) % len(_OWN_PORTS)] if beside_others else _USUAL_PORT
    nodes = workload.resources(config, inputs, machine).nodes
    hosts = tuple(f"HOST{number + 1}" for number in range(nodes)) if nodes > 1 else ("127.0.0.1",)
    # Nothing is written into the installed package.
    installed = workload.folder.is_relative_to(SEARCH_SPACES)
    own = (Path.cwd() if installed else Path()) / _PASTED_FOLDER / digest[:8]
    values = host_values(hosts, port, "hostfile")
    values |= {
        "python": sys.executable,
        "build_dir": str(own),
        "trial_dir": str(own / "trial" if spec.build or spec.setup else own),
        "work_dir": str(own / "work"),
    }
    values |= workload.placeholders(config, inputs, machine)

    steps = _making_folders(workload, values)
    steps += _steps(workload, values, machine_env or {})
    needs_no_folder = installed and not spec.sources and not spec.files
    stays = needs_no_folder or (workload.folder == Path.cwd() and not from_anywhere)
    line = " && ".join(steps)
    if spec.shell and stays and line == shlex.join(["/bin/sh", "-c", templates.to_script(spec.run, values)]):
        line = templates.to_script(spec.run, values)
    if spec.teardown and not spec.server:
        teardown = _command(
            workload, untimed_argv(workload, spec.teardown, values), _site_env(workload, values)
        )
        line = f"(trap {shlex.quote(teardown)} EXIT; {line})"
    if beside_others and _shares_files(workload):
        line = shlex.join(["flock", "-o", ".", "/bin/sh", "-c", line])
    if not stays:
        folder = str(workload.folder) if from_anywhere else _short_path(workload.folder)
        line = f"cd {shlex.quote(folder)} && {line}"
    line = masked(line + _about_the_load(workload, config))
    return on_one_line(line) if beside_others else line


def on_one_line(command: str) -> str:
    """The same command, without a line break or a tab."""
    if not re.search(r"[\n\r\t]", command):
        return command
    for character, escape in (("\\", r"\\"), ("\n", r"\n"), ("\r", r"\r"), ("\t", r"\t")):
        command = command.replace(character, escape)
    return f'/bin/sh -c "$(printf %b {shlex.quote(command)})"'


def _about_the_load(workload: Workload, config: Config) -> str:
    """A comment with the knobs that a server's load reads, since the server's command does not show them."""
    read = workload.read_by_the_load
    settings = format_config({name: value for name, value in config.items() if name in read})
    return f"  # under a load with {' '.join(settings.split())}" if settings else ""


def _shares_files(workload: Workload) -> bool:
    """Whether two configurations would build, set up or write in the same place, and so must take turns."""
    setup = workload.spec.setup
    return writes_in_its_folder(workload) or bool(setup and "work_dir" not in templates.names_in(setup))


def _command(workload: Workload, argv: Sequence[str], env: Mapping[str, str]) -> str:
    settings = [_setting(name, text, workload.spec.env.get(name)) for name, text in env.items()]
    # A shell takes no other name for a variable's.
    needs_env = not all(name.isidentifier() and name.isascii() for name in env)
    return " ".join([*(["env"] if needs_env else []), *settings, shlex.join(argv)])


def _setting(name: str, text: str, written: str | None) -> str:
    """`NAME=value` for a shell. A secret is taken from the user's shell, which stops if it lacks it."""
    if text == written and holds_secret(name, text):
        return f'{name}="${{{name}:?}}"'
    return f"{shlex.quote(name)}={shlex.quote(text)}"


def _site_env(workload: Workload, values: Mapping[str, Any]) -> dict[str, str]:
    """The variables that `setup` and `teardown` see: those that no knob sets."""
    env = workload.spec.env
    fixed = {name: text for name, text in env.items() if not templates.names_in(text) & workload.varying}
    return templates.filled_env(fixed, values)


def _making_folders(workload: Workload, values: Mapping[str, Any]) -> list[str]:
    """The commands that make the configuration's own folders, which start empty as a trial's do."""
    texts = [text for key, text in workload.templates() if not key.startswith(("verify.", "load."))]
    # A knob or an input may have one of these names, and then it is no folder of ours.
    named = set().union(*map(templates.names_in, texts)) - workload.varying - workload.spec.inputs.keys()
    folders = {values[name] for name in named & {"build_dir", "trial_dir", "work_dir"}}
    folders |= {str(Path(values["trial_dir"], name).parent) for name in workload.spec.files}
    if not folders:
        return []
    # The products of a build are left, since making them may have taken long.
    emptied = sorted(values[name] for name in named & {"trial_dir", "work_dir"})
    removal = [shlex.join(["rm", "-rf", *emptied])] if emptied else []
    return [*removal, shlex.join(["mkdir", "-p", *sorted(folders)])]


def _steps(workload: Workload, values: Mapping[str, Any], machine_env: Mapping[str, str]) -> list[str]:
    """The commands of one trial, in its order."""
    spec = workload.spec
    env = run_env(workload, values)
    steps = []
    if spec.setup:
        steps.append(
            _command(workload, untimed_argv(workload, spec.setup, values), _site_env(workload, values))
        )
    for name, text in workload.file_templates.items():
        target = str(Path(values["trial_dir"], name))
        steps.append(config_files.filling_command(spec.files[name], text, values, target))
    if spec.build:
        steps.append(_command(workload, argv_of(workload, spec.build, values), build_env(workload, values)))
    if spec.prepare:
        steps.append(_command(workload, untimed_argv(workload, spec.prepare, values), env))
    run = _command(workload, argv_of(workload, spec.run or "", values), {**machine_env, **env})
    stdin = stdin_of(workload, values)
    return [*steps, run + (f" < {shlex.quote(stdin)}" if stdin else "")]


def _short_path(folder: Path) -> str:
    return os.path.relpath(folder) if folder.is_relative_to(Path.cwd()) else str(folder)
