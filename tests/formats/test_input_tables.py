import time

import pytest

from autotune import InputError
from autotune.api.many_inputs import input_rows
from autotune.core.values import format_value
from autotune.formats.input_tables import read_inputs
from autotune.workloads.inputs import checked_input
from autotune.workloads.schema import Input


@pytest.fixture
def read(tmp_path):
    """What a job with these default inputs would be run with."""

    def read(content, **defaults):
        path = tmp_path / "inputs.txt"
        path.write_text(content)
        return [
            [
                format_value(checked_input(Input(default=default), row[name], trusted=True))
                for name, default in defaults.items()
            ]
            for row in read_inputs(path, defaults)
        ]

    return read


def test_text_runs_as_it_was_written(read):
    tags = ["1234e56", "TRUE", "-007", "my file.log", "1.10", "1,000", "0x10", "NA", "1_000", "+5", "1.50"]
    assert read("tag\n" + "\n".join(tags), tag="x") == [[tag] for tag in tags]
    content = "tag;n\n" + "".join(f"{tag};1\n" for tag in tags)
    assert read(content, tag="x", n=1) == [[tag, "1"] for tag in tags]


def test_numbers_keep_their_spelling_unless_it_is_a_spreadsheets(read):
    assert read("rate\n0.50\n1e-3\n", rate=0.1) == [["0.50"], ["1e-3"]]
    assert read('[{"rate": 0.50}, {"rate": 1e-3}]', rate=0.1) == [["0.50"], ["1e-3"]]
    assert read("N;Rate\n1.024;0,5\n", n=1, rate=0.1) == [["1024", "0.5"]]


@pytest.mark.parametrize("column", ["Remarks", "notes", "Who asked"])
def test_a_column_of_remarks_is_left_out(read, column):
    assert read(f"n,{column}\n1,the small one\n2,\n", n=1) == [["1"], ["2"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("n,count\n1,5\n2,7\n", "unknown input 'count'"),
        ("n,dtype\n1,half\n1,float\n", "unknown input 'dtype'"),
        ('n,notes\n"1,024",x\n', "ambiguous"),
        ("n,weight\n1,\n2,3\n", "line 2, weight: the cell is empty"),
    ],
)
def test_what_could_change_the_inputs_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, n=1)


def test_too_many_inputs_are_refused_before_they_are_made(tmp_path):
    started = time.thread_time()
    with pytest.raises(InputError, match="12,960,000 different inputs are more than the limit of 4,096"):
        input_rows(None, dict.fromkeys("abcd", range(60)), None)
    assert time.thread_time() - started < 1
    path = tmp_path / "calls.csv"
    path.write_text("n\n" + "1\n" * 300_000)
    with pytest.raises(InputError, match="limit of 100,000 rows"):
        input_rows(path, {}, ["n"])
    with pytest.raises(InputError, match="limit of 100,000 rows"):
        input_rows(iter(lambda: {"n": 1}, None), {}, ["n"])
