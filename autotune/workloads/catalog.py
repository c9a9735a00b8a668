"""Finds a workload from a name, a file or a function."""

import logging
import os
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from autotune.bundled import ROOT
from autotune.core.errors import InputError, unknown_name
from autotune.core.secrets import revealed
from autotune.files.home import home_folder
from autotune.workloads.functions import REGISTERED, SetUp
from autotune.workloads.python_source import (
    importing,
    workload_of_function,
    workloads_in_file,
    workloads_in_package,
)
from autotune.workloads.workload import Workload

ENTRY_POINT_GROUP = "autotune.workloads"
SEARCH_SPACES = ROOT / "search_spaces"

Target = str | os.PathLike[str] | SetUp | Workload

log = logging.getLogger(__name__)


def names_a_file(target: str) -> bool:
    return target.endswith((".toml", ".py")) or ".py:" in target


def load_file(target: str) -> Workload:
    """Loads the workload in `spec.toml`, `file.py` or `file.py:name`."""
    location, name = target.rsplit(":", 1) if ".py:" in target else (target, "")
    path = Path(location).expanduser()
    if not path.exists():
        nearby = [str(other) for other in path.parent.glob(f"*{path.suffix}")]
        raise unknown_name("file", location, nearby) if nearby else InputError(f"there is no file {location}")
    found = {workload.name: workload for workload in _in_file(path)}
    if not found:
        raise InputError(f"{path} has no function with @autotune.register(knobs={{...}})")
    if name:
        found |= {workload.origin.rpartition(":")[2]: workload for workload in found.values()}
        if name not in found:
            raise unknown_name(f"workload in {path}", name, found)
        return found[name]
    if len(found) > 1:
        raise InputError(f"{path} registers {', '.join(found)}; choose one, like {path}:{min(found)}")
    return next(iter(found.values()))


def _in_file(path: Path) -> list[Workload]:
    return workloads_in_file(path) if path.suffix == ".py" else [Workload.from_file(path)]


def _plugin_files() -> list[Path]:
    return sorted(
        path for path in (home_folder() / "plugins").glob("[!._]*") if path.suffix in (".py", ".toml")
    )


def _plugins(paths: list[Path]) -> Iterator[Workload]:
    for path in paths:
        try:
            yield from _in_file(path)
        except InputError as error:
            log.warning("skipped a plug-in: %s", error)


def _entry_points() -> Iterator[Workload]:
    for entry in metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            with importing(f"entry point {entry.name}"):
                found = workloads_in_package(entry.load())
        except InputError as error:
            log.warning("skipped a plug-in: %s", error)
        else:
            yield from found


def bundled_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(SEARCH_SPACES.rglob("*.toml"))}


def built_in_workloads() -> list[Workload]:
    """The kernels, without the specs of other people's applications."""
    return [Workload.from_file(path) for path in sorted(SEARCH_SPACES.glob("*.toml"))]


def find_installed(name: str) -> Workload | None:
    """The plug-in, built-in or entry point of this name, in that order."""
    # Loading a plug-in runs it, so those that do not mention the name come last.
    files = _plugin_files()
    likely = [path for path in files if name == path.stem or name.encode() in path.read_bytes()]
    bundled = map(Workload.from_file, filter(None, [bundled_files().get(name)]))
    unlikely = _plugins([path for path in files if path not in likely])
    for workloads in (_plugins(likely), bundled, _entry_points(), unlikely):
        for workload in workloads:
            if workload.name == name:
                return workload
    return None


def find_in_program(name: str) -> Workload | None:
    """A function that the running program registered itself."""
    function = REGISTERED.get(name)
    if function is None or function.__module__.startswith("_autotune_"):
        return None
    return workload_of_function(function)


def installed_workloads() -> list[Workload]:
    everything = [
        *_entry_points(),
        *map(Workload.from_file, bundled_files().values()),
        *_plugins(_plugin_files()),
    ]
    return sorted(
        {workload.name: workload for workload in everything}.values(), key=lambda workload: workload.name
    )


def reload(source: Mapping[str, Any]) -> Workload | None:
    """The workload that a `Workload.source` describes, as it is now; None when its file is gone."""
    if "table" in source:
        source = {**source, "table": revealed(source["table"])}
        return Workload.from_table(
            source["table"], Path(source["folder"]), "the command line", source=dict(source)
        )
    if not Path(source["file"]).is_file():
        return None
    return load_file(f"{source['file']}:{source['name']}" if "name" in source else source["file"])
