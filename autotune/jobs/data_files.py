"""Notices when a file that a job reads has changed since its runs were measured."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from autotune.jobs.jobs import OpenJob, RunnableJob
from autotune.workloads.sources import data_files, sampled_digest

_KIND = "data-files"


def _written(path: Path) -> int | None:
    # Not mtime: gzip and zstd give what they write the date of its source.
    with suppress(OSError):
        return path.stat().st_ctime_ns
    return None


@contextmanager
def noting_data_files(job: RunnableJob) -> Iterator[None]:
    """Around a job's first runs. A file that they leave alone is one that it reads."""
    before = {path: _written(path) for path in data_files(job.workload, job.job.inputs)}
    try:
        yield
    finally:
        read = [path for path, written in before.items() if _written(path) == written]
        if before:
            digests = {os.path.relpath(path, job.workload.folder): sampled_digest(path) for path in read}
            job.store.save_document(_KIND, job.version, digests)


def data_file_warnings(job: OpenJob) -> list[str]:
    if job.workload is None:
        return []
    then, folder = job.store.document(_KIND, job.version) or {}, job.workload.folder
    return [
        f"{name} has changed since the stored runs were measured; sweep with --fresh to measure them again."
        for name, digest in then.items()
        if (folder / name).is_file() and sampled_digest(folder / name) != digest
    ]
