import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from autotune.core.job import Job, Machine
from autotune.core.run import Run, Status
from autotune.stats.objective import Objective
from autotune.store import journal, parts
from autotune.store.files import StoreError
from autotune.store.store import Store

TESTS = Path(__file__).parents[1]


def make_runs(count, workload="w"):
    return [Run(Job(workload), {"tile": n}, metrics={"seconds": 1.0}, timestamp=n) for n in range(count)]


@contextmanager
def room_for(size):
    """As on a full disk, a write stops part of the way and then fails."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_four_writers_that_are_killed_at_random_lose_no_recorded_run():
    command = [sys.executable, "-m", "benchmarks.store_soak", "--kills", "8"]
    done = subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " 0 faults" in done.stdout


def test_a_torn_last_line_is_ignored_and_spoils_no_later_run(home, caplog):
    first, second = make_runs(2)
    Store().add(first)
    (path,) = home.rglob("*.jsonl")
    path.write_text(path.read_text() + path.read_text()[:40])
    assert Store().runs("w") == [first]
    assert not caplog.text
    Store().add(second)
    assert Store().runs("w") == [first, second]


def test_a_damaged_journal_line_is_named_and_its_file_is_kept(home, caplog):
    runs = make_runs(3)
    for run in runs:
        Store().add(run)
    (path,) = home.rglob("*.jsonl")
    path.write_text(path.read_text().replace('"tile":1', '"tile"#1'))
    assert Store().runs("w") == runs[::2]
    assert f"{path} is damaged at line 2" in caplog.text
    Store().seal()
    assert Store().runs("w") == runs[::2]
    assert len(list(home.rglob("*.damaged"))) == 1


def test_a_journal_that_is_sealed_in_the_middle_of_a_write_loses_nothing(monkeypatch):
    first, second = make_runs(2)
    Store().add(first)
    write = journal._write_whole

    def seal_then_write(*arguments):
        monkeypatch.setattr(journal, "_write_whole", write)
        Store().seal()
        write(*arguments)

    monkeypatch.setattr(journal, "_write_whole", seal_then_write)
    Store().add(second)
    assert Store().runs("w") == [first, second]


def test_a_reader_finds_a_journal_that_is_sealed_after_it_was_listed(monkeypatch):
    (run,) = make_runs(1)
    Store().add(run)
    read = journal.read_journal

    def seal_then_read(path):
        monkeypatch.setattr(journal, "read_journal", read)
        Store().seal()
        return read(path)

    monkeypatch.setattr(journal, "read_journal", seal_then_read)
    assert Store().runs("w") == [run]


def test_a_full_disk_is_a_clear_error_and_loses_nothing(home, caplog):
    store, runs = Store(), make_runs(3)
    store.add(runs[0])
    (path,) = home.rglob("*.jsonl")
    with room_for(path.stat().st_size + 50):
        with pytest.raises(StoreError, match=r"cannot write .*jsonl"):
            store.add(runs[1])
        store.seal()
    assert "could not be sealed" in caplog.text
    assert store.runs("w") == runs[:1]
    store.add(runs[2])
    store.seal()
    assert store.runs("w") == runs[::2]
    assert not list(home.rglob("*.tmp"))


def test_a_batch_that_does_not_fit_leaves_no_trace():
    with room_for(10_000), pytest.raises(StoreError, match="cannot write"):
        Store().add_all(make_runs(1, "small") + make_runs(2_000, "large"))
    assert Store().runs("small") == Store().workloads() == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content.replace(b'"workload":"w"', b'"workload":"x"'),
        lambda content: content[:20] + bytes(byte ^ 1 for byte in content[20:1200]) + content[1200:],
    ],
)
def test_a_damaged_part_is_named_and_the_rest_is_read(home, caplog, damage):
    store, runs = Store(), make_runs(12)
    store.add_all(runs[:2])
    (path,) = home.rglob(f"*{parts.SUFFIX}")
    path.write_bytes(damage(path.read_bytes()))
    for run in runs[2:]:
        store.add_all([run])
    assert store.runs("w") == runs[2:]
    assert f"{path} is damaged" in caplog.text
    assert path.exists()


def test_a_damaged_document_is_named_and_the_others_are_listed(caplog):
    store = Store()
    store.add_all(make_runs(1, "a") + make_runs(1, "b"))
    store.document_path("workloads", "a").write_text("{")
    assert [record.name for record in store.workloads()] == ["b"]
    assert str(store.document_path("workloads", "a")) in caplog.text


def test_a_store_of_format_1_opens(home):
    """Every later release must pass this on the fixture as it is."""
    shutil.copytree(TESTS / "fixtures" / "store_format_1", home)
    store, job = Store(), Job("matmul", {"n": 1024}, "node-a")
    assert store.machines() == [Machine("node-a", cores=8, memory_gb=32.0, gpus=1, gpu_model="T4")]
    (record,) = store.workloads()
    assert (record.name, record.fingerprint) == ("matmul", "f00d")
    assert record.objective == Objective("gflops", maximize=True, limits=("seconds <= 2",))
    assert record.space["knobs"] == {"tile": [8, 16, 32], "flags": ["-O2", "-O3"]}
    assert {count.job.inputs["n"]: count.runs for count in store.jobs("matmul")} == {1024: 3, 2048: 1}
    sealed, failed, journalled = runs = store.runs("matmul", [job])
    assert sealed == Run(
        job,
        {"tile": 8, "flags": "-O2"},
        metrics={"seconds": 0.5, "gflops": 4.25},
        samples=(0.5, 0.25, 0.75),
        telemetry={"noise": 0.02},
        fingerprint="f00d",
        power_trace=((0.0, 60.0), (0.5, 70.0)),
        node="host-1",
        timestamp=1.0,
        id="a",
    )
    assert (failed.status, failed.reason, failed.output) == (Status.BUILD_FAILED, "exit 1", "error: ü")
    assert (journalled.phase, journalled.metrics) == ("confirm", {"seconds": 0.25, "gflops": 8.5})
    store.add_all([Run(Job("matmul"), {"tile": 8})])
    assert store.runs("matmul", [job]) == runs
