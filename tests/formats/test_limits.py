import gzip
import json
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from autotune.core import limits
from autotune.core.errors import InputError
from autotune.files.text import read_text
from autotune.formats.reading import read_file

CAPPED = """
import resource, sys
from autotune.formats.reading import read_file
resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[1:]:
    try:
        read_file(path)
    except ValueError as error:
        print(error)
"""


def t1(values):
    return json.dumps({"ConfigurationSpace": {"TuningParameters": [{"Name": "x", "Values": values}]}})


def test_files_past_a_limit_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    nested = "[" * 100 + "]" * 100
    contents = {
        "huge.csv": "",
        "bomb.gz": gzip.compress(b"0" * 2**20) * (limits.MOST_UNPACKED_BYTES // 2**20 + 1),
        "deep.json": "[" * 100_000,
        "nested.json": f'{{"tune_params_keys": ["x"], "cache": {{"1": {{"x": {nested}, "time": 1}}}}}}',
        "long.csv": "x,seconds\n" + "1,1\n" * (limits.MOST_ROWS + 1),
        "wide.csv": "x," * (limits.MOST_COLUMNS + 1),
        "line.csv": "x,seconds\n" * 200 + "," * (limits.MOST_LINE_CHARACTERS + 1),
        "range.json": t1("range(10**15)"),
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    os.truncate(tmp_path / "huge.csv", limits.MOST_FILE_BYTES + 1)
    printed = subprocess.check_output([sys.executable, "-c", CAPPED, *contents], cwd=tmp_path, text=True)
    for name, line in zip(contents, printed.splitlines(), strict=True):
        assert line.startswith(name)
        assert "the limit of" in line


def test_a_small_parquet_file_that_unpacks_to_gigabytes_is_refused(tmp_path):
    column = pa.DictionaryArray.from_arrays(pa.array([0] * 10_000), pa.array(["x" * 500_000]))
    pq.write_table(
        pa.table({"x": column}), tmp_path / "t.parquet", store_schema=False, write_statistics=False
    )
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        read_file(tmp_path / "t.parquet")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_text_in_the_usual_encodings(tmp_path, encoding):
    (tmp_path / "t").write_bytes("größe\r\nµs\r".encode(encoding))
    assert read_text(tmp_path / "t") == "größe\nµs\n"


def test_a_folder_or_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, message in ((tmp_path, "a folder"), (tmp_path / "pipe", "a pipe")):
        with pytest.raises(InputError, match=message):
            read_text(path)
