"""Tells what has changed since a sweep, beyond the fingerprint: the job's data files and its variables.

No answer of a new sweep depends on this, since that rests on its own runs. It stops an unfinished sweep
from going on, and a look-up from giving an old answer as current.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from autotune.core.errors import AutotuneError
from autotune.core.values import Inputs, digest_of
from autotune.jobs.jobs import OpenJob, RunnableJob
from autotune.store.sweep_record import Sweep
from autotune.workloads.sources import data_files, sampled_digest
from autotune.workloads.workload import Workload

# The data files of one sweep are read whole up to this size in all. Of larger ones, only the ends are.
_MOST_BYTES_READ = 32 << 20
# These change a program's speed without its command naming them.
_IMPLICIT_VARIABLES = re.compile(r"(OMP|MKL|OPENBLAS)_\w+|LD_PRELOAD")


class Stale(AutotuneError):
    """The stored answer is about the job as it once was."""

    def __init__(self, job: OpenJob, changes: Sequence[str]) -> None:
        super().__init__(
            f"the runs of {job.job} are stale: {', '.join(changes)} changed since. Sweep it again"
        )


def _digest(path: Path, *, whole: bool) -> str:
    """Digests a file's ends and, after a space, its `whole` content. Empty if it cannot be read."""
    try:
        digest = sampled_digest(path)
        if whole:
            with path.open("rb") as file:
                digest += " " + hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return ""
    return digest


def _written(path: Path) -> int | None:
    # Not mtime: gzip and zstd give what they write the date of its source.
    try:
        return path.stat().st_ctime_ns
    except OSError:
        return None


def _named_files(workload: Workload, inputs: Iterable[Inputs]) -> dict[str, Path]:
    paths = {path for each in inputs for path in data_files(workload, each)}
    return {os.path.relpath(path, workload.folder): path for path in sorted(paths)}


class DataFiles:
    """The files that the jobs' commands name, as they were before any run."""

    def __init__(self, jobs: Sequence[RunnableJob]) -> None:
        # Only text can name a file.
        texts = ({name: v for name, v in job.job.inputs.items() if isinstance(v, str)} for job in jobs)
        self._paths = _named_files(jobs[0].workload, {digest_of(each): each for each in texts}.values())
        self._written = {name: _written(path) for name, path in self._paths.items()}
        most = _MOST_BYTES_READ / max(len(self._paths), 1)
        self._digests = {
            name: _digest(path, whole=path.stat().st_size <= most) for name, path in self._paths.items()
        }

    def read_only(self) -> dict[str, str]:
        """The digests of those that the runs so far have left alone. The others are the job's output."""
        alone = (name for name, path in self._paths.items() if _written(path) == self._written[name])
        return {name: self._digests[name] for name in alone}


def _named_variables(workload: Workload) -> set[str]:
    spec = workload.spec
    named = set(re.findall(r"\$\W{0,2}(\w+)", f"{spec.build} {spec.prepare} {spec.run}"))
    return named - {"PWD"} - spec.env.keys()


def variable_digests(workload: Workload) -> dict[str, str]:
    """Digests the variables that the job may read. Their values may be secrets, so those are not kept."""
    named = _named_variables(workload)
    return {
        name: digest_of(value)
        for name, value in os.environ.items()
        if name in named or (_IMPLICIT_VARIABLES.fullmatch(name) and name not in workload.spec.env)
    }


def _changed_files(workload: Workload, digests: Mapping[str, str], names: Iterable[str]) -> list[str]:
    """Lists the files that differ. One that is gone does not, since a look-up may be far from its data."""
    now = {name: _digest(workload.folder / name, whole=" " in digests[name]) for name in names}
    return [name for name, digest in now.items() if digest not in ("", digests[name])]


def changes_for_a_look_up(job: OpenJob, sweep: Sweep) -> list[str]:
    """What is known to have changed. A variable that this process lacks says nothing about the job."""
    if job.workload is None or not (sweep.data_files or sweep.variables):
        return []
    own_files = _named_files(job.workload, [job.job.inputs]).keys() & sweep.data_files.keys()
    now = variable_digests(job.workload)
    then = sweep.variables or {}
    variables = _named_variables(job.workload) & now.keys() & then.keys()
    changed = [f"${name}" for name in sorted(variables) if now[name] != then[name]]
    return _changed_files(job.workload, sweep.data_files, sorted(own_files)) + changed


def changes_for_a_run(workload: Workload, sweep: Sweep) -> list[str]:
    """Everything that would make a run in this process differ from the sweep's."""
    now = variable_digests(workload)
    then = now if sweep.variables is None else sweep.variables
    differing = {name for name, _ in then.items() ^ now.items()}
    return _changed_files(workload, sweep.data_files, sweep.data_files) + [f"${n}" for n in sorted(differing)]
