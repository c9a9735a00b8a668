"""The files and tools that a workload's times depend on: its fingerprint, and how it travels."""

import glob
import hashlib
import importlib.util
import os
import re
import shutil
import sys
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

from autotune.core.errors import InputError
from autotune.core.limits import MOST_SOURCE_BYTES
from autotune.core.secrets import masked
from autotune.core.values import Inputs, digest_of
from autotune.workloads import templates
from autotune.workloads.servers import server_sources
from autotune.workloads.workload import Workload

_SCRIPT_SUFFIXES = {".py", ".sh", ".bash", ".js", ".rb", ".pl", ".jl", ".lua", ".R"}
_COMPILED_SUFFIXES = {".c", ".cc", ".cpp", ".cxx", ".cu", ".f", ".f90", ".rs", ".go", ".java"}
# What stands before the name of a file that a command writes.
_WRITING = r"(> *|-o *|of=|\btee +|\b(cp|mv) +(-\S+ +)*[^-\s]\S* +)"
# Of a large tool, its size and this much of each end tell its versions apart.
_TOOL_BYTES = 1 << 18
# These keys choose what to measure or describe it; they change no measurement.
_KEYS_OUTSIDE_FINGERPRINT = {
    "name",
    "description",
    "aliases",
    "constraints",
    "objective",
    "knobs",
    "inputs",
    "progress",
    "proxy",
}


def _words(template: templates.Template | None) -> list[str]:
    try:
        return templates.split(template or "")
    except InputError:
        return str(template).split()


def _stdin_source(workload: Workload) -> list[Path]:
    """The `stdin` file, unless it differs between trials or the workload makes it."""
    spec = workload.spec
    if spec.stdin in (None, os.devnull) or templates.names_in(spec.stdin):
        return []
    path = workload.folder / os.path.expanduser(spec.stdin)
    if re.search(rf"{_WRITING}(\S*/)?{re.escape(path.name)}(?![\w.])", f"{spec.prepare} {spec.build}"):
        return []
    if (path.exists() and not path.is_file()) or str(path).startswith(("/dev/stdin", "/dev/fd/")):
        raise InputError(f"stdin: {spec.stdin} must be a regular file, since each repeat reads it anew")
    if not path.exists() and not (spec.prepare or spec.build):
        raise InputError(f"stdin: there is no file {spec.stdin!r} in {workload.folder}")
    return [path]


def source_files(workload: Workload) -> list[Path]:
    """What `sources` lists, and the program files that the commands name."""
    spec = workload.spec
    folder = workload.folder
    found: list[Path] = []
    for pattern in spec.sources:
        names = (
            [pattern] if (folder / pattern).exists() else glob.glob(pattern, root_dir=folder, recursive=True)
        )
        if not names:
            raise InputError(
                f"{workload.origin}: sources: there is no {pattern!r} in {folder}; fix or remove it"
            )
        for path in (folder / name for name in names):
            found += [p for p in path.rglob("*") if "__pycache__" not in p.parts] if path.is_dir() else [path]
    for target in filter(None, (spec.function, spec.verify.reference if spec.verify else None)):
        location = target.rpartition(":")[0]
        if location.endswith(".py") and not workload.pickled:
            if not (folder / location).is_file():
                raise InputError(f"{workload.origin}: function: there is no {location!r} in {folder}")
            found.append(folder / location)
    run = _words(spec.run)
    build = _words(spec.build)
    helpers = [word for command in (spec.prepare, spec.setup, spec.teardown) for word in _words(command)]
    named = [word for word in run + build + helpers if Path(word).suffix in _SCRIPT_SUFFIXES]
    named += spec.files.values()
    named += [word for word in build if Path(word).suffix in _COMPILED_SUFFIXES]
    named += ["Makefile"] if build[:1] == ["make"] else []
    # With a build step, the program that runs is its product.
    named += [word for word in (build or run)[:1] if "/" in word and not Path(word).is_absolute()]
    found += [folder / word for word in named] + server_sources(spec, folder) + _stdin_source(workload)
    return sorted({Path(os.path.normpath(path)) for path in found if os.path.isfile(path)})  # noqa: PTH113


def data_files(workload: Workload, inputs: Inputs) -> list[Path]:
    """The other files that its command names. They may be large, or its output, so are no sources."""
    words = [*_words(workload.spec.run), *(value for value in inputs.values() if isinstance(value, str))]
    words += ["Makefile"] if "make" in words else []
    # Also the value of `--in=FILE`, and the parts of a line for a shell.
    parts = {part for word in words for part in (word, *re.split(r"[\s=<;|&]+", word)) if part}
    paths = {Path(os.path.normpath(workload.folder / part)) for part in parts}
    return sorted(set(filter(os.path.isfile, paths)) - set(source_files(workload)))


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise InputError(f"cannot read the source {path}: {error.strerror}") from None


def sampled_digest(path: Path) -> str:
    size = path.stat().st_size
    if not os.access(path, os.R_OK):
        return str(size)
    with path.open("rb") as file:
        start = file.read(_TOOL_BYTES)
        file.seek(max(0, size - _TOOL_BYTES))
        return f"{size}-{hashlib.sha256(start + file.read()).hexdigest()[:16]}"


def _tools(workload: Workload) -> dict[str, str]:
    spec = workload.spec
    versions = {}
    for name in [*_words(spec.build)[:1], *_words(spec.run)[:1], *spec.requires]:
        if ("/" not in name or Path(name).is_absolute()) and (path := shutil.which(name)):
            versions[name] = sampled_digest(Path(path))
    if spec.function or "python" in templates.names_in(spec.run or ""):
        versions["python"] = sys.version.split()[0]
    for package in spec.preload:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return versions


def fingerprint_parts(workload: Workload) -> dict[str, str]:
    """A digest of each thing that the workload's times depend on, under a name fit to show."""
    spec = workload.spec
    left_out = _KEYS_OUTSIDE_FINGERPRINT | (set() if spec.verify or spec.function else {"default"})
    # Defaults are left out so that a key added in a later release keeps old fingerprints valid.
    # A stored spec has no secrets, and a new token changes no time.
    parts = {"the spec": digest_of(masked(spec.model_dump(exclude=left_out, exclude_defaults=True)))}
    parts |= {"the flags": digest_of(workload.flags)} if workload.flags else {}
    parts |= {os.path.relpath(path, workload.folder): _file_digest(path) for path in source_files(workload)}
    if spec.function and not spec.sources and (module := _module_file(spec.function)):
        parts[module.name] = _file_digest(module)
    return parts | {f"the tool {name}": version for name, version in _tools(workload).items()}


def _module_file(target: str) -> Path | None:
    location = target.rpartition(":")[0]
    if location.endswith(".py") or not re.fullmatch(r"\w+(\.\w+)*", location):
        return None
    try:
        found = importlib.util.find_spec(location)
    except (ImportError, ValueError):
        return None
    return Path(found.origin) if found and found.origin and found.has_location else None


def fingerprint(workload: Workload) -> str:
    return digest_of(fingerprint_parts(workload))


@dataclass(frozen=True)
class Parcel:
    """A workload with its source files, for a node that shares no file system with the driver."""

    workload: Workload
    # Absolute path on the driver -> (content, permissions). None when they are too large to send.
    files: dict[str, tuple[bytes, int]] | None

    @classmethod
    def of(cls, workload: Workload) -> "Parcel":
        paths = source_files(workload)
        if sum(path.stat().st_size for path in paths) > MOST_SOURCE_BYTES:
            return cls(workload, None)
        return cls(workload, {str(path): (path.read_bytes(), path.stat().st_mode & 0o777) for path in paths})

    def unpack(self, work: Path) -> Workload:
        """The workload as this node can run it: where it is, if the same files are there, or from a copy."""
        files = self.files or {}
        folder = self.workload.folder
        if folder.is_dir() and all(Path(p).is_file() and Path(p).read_bytes() == files[p][0] for p in files):
            return self.workload
        if self.files is None:
            raise InputError(
                f"sources over {MOST_SOURCE_BYTES >> 20} MiB do not travel; put them at {folder} on each node"
            )
        root = work / "sources"
        for path, (content, mode) in files.items():
            copy = root / path.lstrip("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
            copy.chmod(mode)
        moved = root / str(folder).lstrip("/")
        moved.mkdir(parents=True, exist_ok=True)
        spec = self.workload.spec
        if spec.stdin and (stdin := os.path.normpath(folder / os.path.expanduser(spec.stdin))) in files:
            spec = spec.model_copy(update={"stdin": str(root / stdin.lstrip("/"))})
        return replace(self.workload, spec=spec, folder=moved)
