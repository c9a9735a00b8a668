"""Loads a Python file as a module. Shared by the driver and the process that times a function."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from autotune.core.values import digest_of


def import_file(path: Path) -> ModuleType:
    """Runs the file as it is now; cached bytecode could miss an edit made within the same second."""
    name = f"_autotune_{path.stem}_{digest_of(str(path))[:8]}".replace(".", "_")
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None:
        raise ImportError(f"{path} is not a Python file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
