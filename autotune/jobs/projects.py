"""Keeps apart the workloads of one name, such as `make`, that belong to different folders.

The first project to sweep a name has it in the store. Another's is stored as `make@folder-1a2b`, and in
its folder the plain name stands for that.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError
from autotune.core.values import digest_of
from autotune.store.files import warn_once
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store
from autotune.workloads.sources import fingerprint, source_files
from autotune.workloads.workload import Workload


def project_of(source: Mapping[str, Any] | None, store: Store) -> Path | None:
    """Gives a workload's folder. A bundled spec, a plug-in, a program's function and an import have none."""
    if source is None:
        return None
    folder = Path(source["folder"]) if "table" in source else Path(source["file"]).parent
    # By name, since the package may have been installed elsewhere when the record was written.
    bundled = "file" in source and "search_spaces" in folder.parts[-2:]
    return None if bundled or folder == (store.home / "plugins").resolve() else folder


def _owner(name: str, store: Store) -> Path | None:
    record = store.workload(name)
    return project_of(record.source, store) if record else None


def _suffix(project: Path) -> str:
    return f"@{project.name[-32:]}-{digest_of(str(project))[:6]}"


def exact_name(workload: Workload, store: Store) -> str:
    """A name that stands for this workload in any folder."""
    project = project_of(workload.source, store)
    return workload.name.removesuffix(_suffix(project)) + _suffix(project) if project else workload.name


def in_its_project(workload: Workload, store: Store) -> Workload:
    """Gives the workload under the name that its runs have in the store."""
    project = project_of(workload.source, store)
    owner = _owner(workload.name, store)
    if project is None or workload.name.endswith(_suffix(project)) or owner in (None, project):
        return workload
    name = exact_name(workload, store)
    if store.workload(name) is None and _has_moved(workload, store):
        warn_once(f"{owner} is gone, so {workload.name} in {project} is taken for the same project, moved")
        return workload
    return replace(workload, spec=workload.spec.model_copy(update={"name": name}))


def _has_moved(workload: Workload, store: Store) -> bool:
    """Whether the stored workload of this name is the same project, whose old folder is gone.

    A command line alone says nothing of what it runs, so it takes a file to recognise a project by.
    """
    record = store.workload(workload.name)
    owner = _owner(workload.name, store)
    if record is None or owner is None or os.path.exists(owner):  # noqa: PTH110 - Path raises without access
        return False
    then, now = ((source or {}).get("file") for source in (record.source, workload.source))
    if then and now:
        return Path(then).name == Path(now).name
    return bool(source_files(workload)) and fingerprint(workload) == record.fingerprint


def claim_name(workload: Workload, store: Store) -> Workload:
    """Takes the workload's name in the store. Of two projects that begin at once, only one gets it plain."""
    store.add_workload(WorkloadRecord(workload.name, source=workload.source))
    return in_its_project(workload, store)


def stored_name(name: str, store: Store, *, trusted: bool = True) -> str:
    """The workload that a name means in the current folder. A server's clients have no folder."""
    plain = name.rpartition("@")[0]
    if plain and (first := _owner(plain, store)) and name == plain + _suffix(first):
        return plain
    if not trusted or (owner := _owner(name, store)) is None:
        return name
    projects = {owner: name} | {
        project: record.name
        for record in store.workloads()
        if (project := project_of(record.source, store)) and record.name == name + _suffix(project)
    }
    here = Path.cwd()
    if around := [folder for folder in (here, *here.parents) if folder in projects]:
        return projects[around[0]]
    below = [folder for folder in projects if folder.is_relative_to(here)]
    if len(found := below or list(projects)) > 1:
        choices = ", ".join(f"{name}{_suffix(folder)} ({folder})" for folder in found)
        raise InputError(f"{name} was tuned in several projects; go to its folder, or name one of: {choices}")
    if not below:
        warn_once(f"{name} was not tuned in this folder; this is the one in {found[0]}")
    return projects[found[0]]
