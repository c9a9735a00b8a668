"""Whether this machine or a cluster can give trustworthy times, and what to change."""

import platform
import shutil
import socket
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from typing import Any

from autotune import __version__
from autotune.cluster.runtime import ray_session
from autotune.core.errors import AutotuneError, InputError
from autotune.core.installation import is_installed
from autotune.core.job import Machine
from autotune.core.values import format_count, format_seconds
from autotune.jobs.listing import describe_store
from autotune.measure.accelerators import visible_devices
from autotune.measure.machine import usable_machine
from autotune.runners.diagnosis import Diagnosis, diagnose_node
from autotune.store.store import Store

_PACKAGES = (
    "ray",
    "torch",
    "triton",
    "numpy",
    "scipy",
    "xgboost",
    "pyarrow",
    "nvidia-ml-py",
    "torch-neuronx",
)
_LEAST_FREE_BYTES = 100 << 20

_Nodes = dict[str, tuple[Machine, list[Diagnosis]]]


def examine(address: str | None) -> dict[str, Any]:
    """As JSON. Each check has the `node` that it is about, or None."""
    nodes: _Nodes = {}
    if address is None:
        # Before Ray starts, whose processes would count as load.
        here = usable_machine()
        nodes[socket.gethostname()] = here, diagnose_node(here, *visible_devices(here))
    checks = [{"node": None, **asdict(found)} for found in (*_ray(address, nodes), _store())]
    checks[:0] = [{"node": name, **asdict(found)} for name, (_, own) in nodes.items() for found in own]
    versions = {"autotune": __version__, "python": platform.python_version(), "system": platform.platform()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return {
        "ok": all(check["status"] != "problem" for check in checks),
        "checks": checks,
        "machines": {name: machine.to_json() for name, (machine, _) in nodes.items()},
        "versions": versions,
    }


def _ray(address: str | None, nodes: _Nodes) -> list[Diagnosis]:
    """Adds a cluster's nodes to `nodes`."""
    if address is None and not is_installed("ray"):
        return [Diagnosis("Ray", "skipped", "it is not installed", "only clusters and the server need it")]
    began = time.monotonic()
    try:
        with ray_session(address):
            from autotune.cluster.diagnosis import diagnose_nodes
            from autotune.cluster.nodes import Roster

            usable = (roster := Roster()).nodes(wait=True)
            ready = f"{format_count(len(usable), 'node')} ready in {format_seconds(time.monotonic() - began)}"
            if address is not None:
                nodes |= {node.name: (node.machine, own) for node, own in diagnose_nodes(usable).items()}
    except InputError:
        raise
    except AutotuneError as error:
        return [Diagnosis("Ray", "problem", str(error), "`--runner local` needs no Ray")]
    advice = "give it the same autotune, Python and Ray"
    unusable = [
        Diagnosis("Ray", "problem", f"{host}: {why}", advice) for host, why in roster.unusable.items()
    ]
    return [Diagnosis("Ray", "ok" if usable else "problem", ready), *unusable]


def _store() -> Diagnosis:
    store = Store()
    try:
        store.root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=store.root).close()
        runs, free = describe_store(store)["runs"], shutil.disk_usage(store.root).free
    except (OSError, AutotuneError) as error:
        return Diagnosis("store", "problem", str(error), "mend that, or set AUTOTUNE_HOME to another folder")
    found = f"{format_count(runs, 'run')} in {store.home}, with {free / 2**30:.1f} GB free"
    if free < _LEAST_FREE_BYTES:
        return Diagnosis("store", "problem", found, "free some room, or set AUTOTUNE_HOME to another disk")
    return Diagnosis("store", "ok", found)
