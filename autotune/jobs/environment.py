"""Notices when a sweep resumes under other environment variables than its stored runs had."""

import os
import re

from autotune.core.values import digest_of
from autotune.jobs.jobs import RunnableJob

_KIND = "environments"
# What changes a program's speed without its command naming it.
_IMPLICIT = re.compile(r"(OMP|MKL|OPENBLAS)_\w+|LD_PRELOAD")


def _digests(job: RunnableJob) -> dict[str, str]:
    """Not the values, which may be secrets."""
    spec = job.workload.spec
    named = set(re.findall(r"\$\W{0,2}(\w+)", f"{spec.build} {spec.prepare} {spec.run}")) - {"PWD"}
    return {
        name: digest_of(value)
        for name, value in os.environ.items()
        if (name in named or _IMPLICIT.fullmatch(name)) and name not in spec.env
    }


def note_environment(job: RunnableJob) -> None:
    job.store.save_document(_KIND, job.version, _digests(job))


def environment_warnings(job: RunnableJob) -> list[str]:
    if (then := job.store.document(_KIND, job.version)) is None:
        return []
    return [
        f"${name} has changed since the stored runs were measured; sweep with --fresh to measure them again."
        for name in sorted({name for name, _ in then.items() ^ _digests(job).items()})
    ]
