"""Writing a file for the user loses nothing of theirs."""

import os
import threading

import pytest

from autotune.core.errors import InputError
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.files.output import FileKind, output_file, write_output
from autotune.formats.exporting import export_runs

NOTE = FileKind.opening_with("a note", "ours")
RUNS = [Run(Job("w", {}, "m"), {"n": 1}, Status.OK, {"seconds": 1.0}, power_trace=((0.0, 5.0), (1.0, 6.0)))]


def test_only_our_own_file_or_an_empty_one_is_replaced(tmp_path):
    path = tmp_path / "note"
    path.touch()
    write_output(path, NOTE, "ours 1")
    write_output(path, NOTE, "ours 2")
    assert path.read_text() == "ours 2"
    path.write_text("mine, with ours pasted in")
    with pytest.raises(InputError, match="not a note that autotune wrote"):
        write_output(path, NOTE, "ours 3")
    assert path.read_text() == "mine, with ours pasted in"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_links_and_modes_stay_and_the_time_moves_on(tmp_path, link, mode):
    real = tmp_path / "real"
    real.write_text("ours 1")
    real.chmod(mode)
    os.utime(real, (0, 0))
    link(real, tmp_path / "link")
    write_output(tmp_path / "link", NOTE, "ours 2")
    assert real.read_text() == "ours 2"
    assert real.samefile(tmp_path / "link")
    assert real.stat().st_mode & 0o777 == mode
    assert real.stat().st_mtime > 0


def test_a_failure_leaves_the_old_file(tmp_path):
    path = tmp_path / "note"
    path.write_text("ours 1")
    with pytest.raises(KeyboardInterrupt), output_file(path, NOTE) as draft:
        draft.write_text("ours, half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["ours 1"]


def test_writers_that_add_to_a_file_take_turns(tmp_path):
    path = tmp_path / "note"
    path.write_text("ours")

    def add():
        for _ in range(5):
            with output_file(path, NOTE) as draft:
                draft.write_text(path.read_text() + "+")

    threads = [threading.Thread(target=add) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert path.read_text() == "ours" + "+" * 30


@pytest.mark.parametrize("name", ["runs.csv", "runs.csv.gz", "runs.json", "runs.json.gz", "runs.parquet"])
def test_an_export_replaces_only_an_export(tmp_path, name):
    path = tmp_path / name
    export_runs(RUNS, path)
    path.chmod(0o600)
    export_runs(RUNS, path)
    assert path.stat().st_mode & 0o777 == 0o600
    for own in (b"n,seconds\n1,2\n", b"PAR1 and more", b"\x1f\x8b cut", b'{"schema_version":"1.0.0"}'):
        path.write_bytes(own)
        with pytest.raises(InputError, match="not an export"):
            export_runs(RUNS, path)
        assert path.read_bytes() == own


def test_exported_traces_never_replace_recorded_ones(tmp_path):
    export_runs(RUNS, tmp_path / "out", "traces")
    export_runs(RUNS, tmp_path / "out", "traces")
    recorded = tmp_path / "recorded" / "traces_summary.csv"
    recorded.parent.mkdir()
    recorded.write_text("model_label,n,trace_file\n")
    with pytest.raises(InputError, match="not an export"):
        export_runs(RUNS, recorded.parent, "traces")
    assert list(recorded.parent.iterdir()) == [recorded]
