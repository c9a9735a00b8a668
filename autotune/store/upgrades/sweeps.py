"""Reads what releases 0.1 and 0.2 stored about their sweeps, as sweeps. Their files stay as they are.

They kept no record of a sweep. They kept the last verdict for each job, fingerprint and objective, and notes
beside it: why the search stopped, and what the job's data files were.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from autotune.core.job import Job
from autotune.core.run import Run
from autotune.core.values import Inputs, digest_of, key_of
from autotune.stats.objective import Objective
from autotune.stats.verdict import SearchSummary
from autotune.store.files import NewerFormatError, StoreError, read_document, warn_once
from autotune.store.store import Store
from autotune.store.sweep_record import Sweep
from autotune.store.upgrades.verdicts import read_joint_verdict, read_verdict

# No other sweep's id begins with this, since theirs are hexadecimal.
_MARK = "v"
# The ways of judging many inputs, as (one_config, worst_case).
_MODES = ((False, False), (True, False), (True, True))


def sweeps_of(store: Store, workload: str, job: Job | None = None) -> list[Sweep]:
    """Lists the workload's sweeps, newest first. With a `job`, other single jobs' verdicts are not read."""
    found = {sweep.id: sweep for sweep, _ in _with_paths(store, workload, job)}
    return sorted(found.values(), key=lambda sweep: -sweep.started)


def input_set(store: Store, workload: str, machine: str) -> list[tuple[Inputs, float]]:
    return list(store.document("input-sets", f"{workload} {machine}") or ())


def paid_for(sweep: Sweep, run: Run) -> bool:
    """Whether the sweep made the run. Release 0.2 marked a run with its objective's key, and 0.1 did not."""
    is_of_its_time = (run.fingerprint, run.series) == (sweep.fingerprint, sweep.series)
    is_measured = run.origin == "measured" and run.timestamp <= sweep.ended
    return (
        sweep.id.startswith(_MARK)
        and is_of_its_time
        and is_measured
        and run.paid_by in ("", sweep.objective.key)
    )


def delete(store: Store, sweep: Sweep) -> None:
    if sweep.id.startswith(_MARK):
        for each, path in list(_with_paths(store, sweep.workload, None)):
            if each.id == sweep.id:
                path.unlink(missing_ok=True)


def _with_paths(store: Store, workload: str, job: Job | None) -> Iterator[tuple[Sweep, Path]]:
    """Yields each sweep with its file. A single job's last verdict was stored twice, and comes twice."""
    if (store.root / "verdicts").is_dir():
        keys = (job.key,) if job else tuple(count.job.key for count in store.jobs(workload))
        for path in (store.root / "verdicts").glob("*.json"):
            data = _document(path) if path.name.startswith(keys) else None
            if data and data["finding"]["best"]:
                yield _single(store, data), path
    if (store.root / "joint-verdicts").is_dir():
        for machine in {job.machine} if job else {count.job.machine for count in store.jobs(workload)}:
            yield from _joint(store, workload, machine)


def _document(path: Path) -> Any:
    try:
        return read_document(path)
    except NewerFormatError:
        raise
    except StoreError as error:
        warn_once(str(error))
        return None


def _searches(store: Store, job: Job, fingerprint: str) -> dict[Objective, SearchSummary]:
    noted = store.document("searches", f"{job.key}-{fingerprint}") or ()
    return {
        Objective.from_json(objective): SearchSummary(stop_reason=reason, likely_left=left)
        for objective, reason, left in noted
    }


def _spec_objective(store: Store, workload: str) -> Objective:
    record = store.workload(workload)
    return record.objective if record else Objective()


def _single(store: Store, data: dict[str, Any]) -> Sweep:
    best = Run.from_json(data["finding"]["best"])
    job = best.job
    objective = Objective.from_json(data["objective"])
    fingerprint = data["fingerprint"]
    search = _searches(store, job, fingerprint).get(objective, SearchSummary())
    return Sweep(
        _MARK + digest_of([job.key, data["timestamp"]])[:7],
        job.workload,
        job.machine,
        [job.inputs],
        [1.0],
        objective,
        _spec_objective(store, job.workload).key,
        fingerprint=fingerprint,
        parts=data["parts"],
        data_files=store.document("data-files", f"{job.key}-{fingerprint}") or {},
        variables=store.document("environments", f"{job.key}-{fingerprint}"),
        hardware=data["machine"],
        series=best.series,
        started=data["timestamp"],
        ended=data["timestamp"],
        finished=True,
        verdict=replace(read_verdict(data["finding"], job, objective), search=search),
    )


def _joint(store: Store, workload: str, machine: str) -> Iterator[tuple[Sweep, Path]]:
    """Finds sweeps over many inputs. Each is named by a digest of its request, so likely ones are tried."""
    known = input_set(store, workload, machine)
    record = store.workload(workload)
    if not (known and record):
        return
    whole = Job(workload, {}, machine)
    searches = _searches(store, Job(workload, known[0][0], machine), record.fingerprint)
    searches |= _searches(store, whole, record.fingerprint)
    # A sweep was given all the inputs that are known by now, or else it may have had those that it timed.
    row_sets = {key_of(known): known}
    for data in filter(None, map(_document, (store.root / "joint-verdicts").glob("*.json"))):
        timed = {key_of(row["inputs"]) for row in data["finding"]["rows"]}
        rows = [row for row in known if key_of(row[0]) in timed]
        row_sets |= {key_of(rows): rows} if rows else {}

    objectives = dict.fromkeys([*searches, record.objective])
    for rows, objective, (one_config, worst_case) in itertools.product(row_sets.values(), objectives, _MODES):
        inputs = [row[0] for row in rows]
        weights = [row[1] for row in rows]
        jobs = [Job(workload, each, machine) for each in inputs]
        many = {"rows": inputs, "weights": weights, "one_config": one_config, "worst_case": worst_case}
        name = digest_of([[job.key for job in jobs], many, record.fingerprint, objective.key])
        path = store.document_path("joint-verdicts", name)
        data = _document(path)
        runs = [run for run in store.runs(workload, jobs) if run.paid_by == objective.key] if data else []
        if not runs:
            continue
        verdict = read_joint_verdict(
            data["finding"], whole, objective, one_config=one_config, worst_case=worst_case
        )
        data_files = [store.document("data-files", f"{job.key}-{record.fingerprint}") or {} for job in jobs]
        sweep = Sweep(
            _MARK + name[:7],
            workload,
            machine,
            inputs,
            weights,
            objective,
            record.objective.key,
            scope=verdict.scope,
            worst_case=worst_case,
            fingerprint=record.fingerprint,
            data_files={name: digest for each in data_files for name, digest in each.items()},
            series=runs[-1].series,
            started=runs[-1].timestamp,
            ended=runs[-1].timestamp,
            finished=True,
            verdict=replace(verdict, search=searches.get(objective, SearchSummary())),
        )
        yield sweep, path
