"""The specs of workloads that Python files register, kept so that a look-up need not run those files."""

import os
from contextlib import suppress
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.secrets import masked
from autotune.jobs.projects import stored_name
from autotune.store.store import Store
from autotune.workloads import catalog
from autotune.workloads.catalog import Target
from autotune.workloads.workload import Workload

_KIND = "kept-specs"


def keep_spec(workload: Workload, store: Store) -> None:
    if workload.source and "name" in workload.source:
        table = masked(workload.spec.model_dump(exclude_unset=True))
        store.save_document(
            _KIND, workload.name, {"table": table, "origin": workload.origin, **workload.source}
        )


def kept_workload(target: Target, store: Store) -> Workload | None:
    """Gives a Python file's workload as it was last tuned, or None. An edit still changes its fingerprint."""
    if not isinstance(target, str | os.PathLike) or catalog.find_in_program(name := os.fspath(target)):
        return None
    if catalog.names_a_file(name):
        location, _, function = name.rpartition(":") if ".py:" in name else (name, "", "")
        found = [
            kept
            for kept in store.documents(_KIND)
            if kept["file"] == str(Path(location).expanduser().resolve())
            and function in ("", kept["name"], kept["origin"].rpartition(":")[2])
        ]
    else:
        record = store.workload(stored_name(name, store))
        kept = record and record.source and store.document(_KIND, record.name)
        found = (
            [kept] if record and record.source and kept and kept["file"] == record.source.get("file") else []
        )
    if len(found) == 1 and (file := Path(found[0]["file"])).is_file():
        source = {"file": str(file), "name": found[0]["name"]}
        with suppress(InputError):
            return Workload.from_table(found[0]["table"], file.parent, found[0]["origin"], source=source)
    return None
