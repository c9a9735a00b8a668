import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from autotune.core.job import Job
from autotune.core.run import Run
from autotune.stats.objective import Objective
from autotune.store import parts
from autotune.store.files import StoreError
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store

JOB = Job("w", {"size": 1}, "m")


def make_runs(count, job=JOB):
    return [Run(job, {"tile": n}, metrics={"seconds": n + 1.0}, timestamp=n) for n in range(count)]


def files(home, suffix):
    return sorted(home.rglob(f"*.{suffix}"))


def test_runs_read_the_same_before_and_after_sealing(home):
    store, runs = Store(), make_runs(5)
    for run in reversed(runs):
        store.add(run)
    assert Store().runs("w") == runs
    store.seal()
    assert Store().runs("w") == runs
    assert not files(home, "jsonl")
    assert [record.name for record in store.workloads()] == ["w"]


def test_a_part_has_a_column_for_every_field_of_a_run(home):
    Store().add_all(make_runs(1))
    columns = set(pq.read_schema(files(home, "parquet")[0]).names)
    assert columns == {field.name for field in fields(Run)} - {"job", "doubts"} | {
        "workload",
        "inputs",
        "machine",
        "warnings",
    }


def test_numpy_values_are_stored_as_numbers():
    Store().add(Run(JOB, {"tile": np.int64(8)}, metrics={"seconds": np.float32(1.5)}))
    (run,) = Store().runs("w")
    assert repr((run.config, run.metrics)) == "({'tile': 8}, {'seconds': 1.5})"


def test_one_job_is_read_from_among_many_across_row_groups_and_parts(monkeypatch, home):
    monkeypatch.setattr(parts, "MOST_ROWS", 50)
    monkeypatch.setattr(parts, "_GROUP_ROWS", 8)
    by_job = {job: make_runs(n + 1, job) for n in range(20) for job in [Job("w", {"size": n}, "m")]}
    store = Store()
    assert store.add_all(run for runs in by_job.values() for run in runs) == 210
    assert len(files(home, "parquet")) == 5
    for job, runs in by_job.items():
        assert store.runs("w", [job]) == runs
    some = list(by_job)[::7]
    assert {run.id for run in store.results("w", some)} == {run.id for job in some for run in by_job[job]}
    assert {count.job: count.runs for count in store.jobs("w")} == {j: len(r) for j, r in by_job.items()}
    assert store.runs("w", []) == store.runs("other") == []


def test_known_ids_are_not_added_again():
    store, runs = Store(), make_runs(6)
    store.add(runs[0])
    assert store.add_all(runs[:3]) == 2
    assert store.add_all(runs + runs) == 3
    assert [count.runs for count in store.jobs("w")] == [6]


def test_the_revision_changes_only_with_the_workloads_runs():
    store = Store()
    seen = {store.revision("w")}
    for run in make_runs(3):
        store.add(run)
        seen.add(store.revision("w"))
    store.add(Run(Job("other"), {"a": 1}))
    assert len(seen) == 4
    assert store.revision("w") in seen


def test_adding_a_run_keeps_the_workloads_record():
    record = WorkloadRecord("w", Objective("gflops", True), fingerprint="abc")
    Store().save_workload(record)
    Store().add(make_runs(1)[0])
    assert Store().workload("w") == record


def test_short_lived_stores_share_a_journal_and_leave_nothing_open(home):
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    for run in make_runs(100):
        Store().add(run)
    assert len(files(home, "jsonl")) == 1
    assert len(os.listdir("/dev/fd")) <= before  # noqa: PTH208


def test_a_long_journal_is_sealed_unasked(home):
    for run in make_runs(5):
        Store().add(replace(run, output="x" * 500_000))
    assert files(home, "parquet")
    assert len(Store().runs("w")) == 5


def test_journals_of_ended_writers_are_sealed_by_the_next_writer(home):
    runs = make_runs(9)
    for number, run in enumerate(runs[:8]):
        Store().add(run)
        (own,) = (path for path in files(home, "jsonl") if "elsewhere" not in path.name)
        own.rename(own.with_name(f"elsewhere-{number}.jsonl"))
    for path in files(home, "jsonl"):
        os.utime(path, (0, 0))
    Store().add(runs[8])
    assert (len(files(home, "jsonl")), len(files(home, "parquet"))) == (1, 1)
    assert Store().runs("w") == runs


def test_small_parts_are_merged(home):
    store, runs = Store(), make_runs(30)
    for run in runs:
        store.add(run)
        store.seal()
    assert len(files(home, "parquet")) < 8
    assert store.runs("w") == runs


def test_threads_that_add_and_seal_never_miss_their_own_runs():
    store = Store()

    def work(thread):
        job = Job("w", {"thread": thread})
        for number, run in enumerate(make_runs(20, job), 1):
            store.add(run)
            if number % 3 == 0:
                store.seal()
            assert len(store.runs("w", [job])) == number

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(store.runs("w")) == 80


def test_a_newer_format_is_refused_wherever_it_stands(home, monkeypatch):
    store = Store()
    store.add(make_runs(1)[0])
    for path in files(home, "jsonl") + files(home, "json"):
        path.write_text(json.dumps({**json.loads(path.read_text()), "format": 99}) + "\n")
    monkeypatch.setattr(parts, "FORMAT_VERSION", 99)
    store.add_all(make_runs(1, Job("sealed")))
    for read in (lambda: store.runs("w"), lambda: store.jobs("sealed"), store.workloads):
        with pytest.raises(StoreError, match=r"format 99.*upgrade"):
            read()


def test_writing_and_reading_parts_import_no_heavy_library():
    for run in make_runs(3):
        Store().add(run)
    script = (
        "import sys; from dataclasses import replace; from autotune.store.store import Store;"
        "Store().add_all(replace(run, id=f'{run.id} again') for run in Store().runs('w'));"
        "assert len(Store().runs('w')) == 6;"
        "print(*{'pandas', 'pyarrow.dataset', 'pyarrow.compute', 'ray'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
