import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from autotune.core.errors import InputError
from autotune.formats.prices import read_prices
from autotune.formats.reading import read_file
from autotune.stats.objective import Objective

CLEAN = "machine,tile,flags,status,time_ms\na,8,-O2,ok,1250.5\na,16,-O3 -g,ok,980\nb,16,-O2,timeout,\n"
EXPECTED = [
    ("a", {"tile": 8, "flags": "-O2"}, "ok", {"seconds": 1.2505}),
    ("a", {"tile": 16, "flags": "-O3 -g"}, "ok", {"seconds": 0.98}),
    ("b", {"tile": 16, "flags": "-O2"}, "timeout", {}),
]
HEADER, _, BODY = CLEAN.partition("\n")
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "größe und zeit.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def summary(recorded):
    return [(run.job.machine, run.config, run.status, run.metrics) for run in recorded.runs]


FORMS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": SEMICOLONS.replace("1250.5", "1.250,5"),
    "quoted decimal comma": CLEAN.replace("1250.5", '"1250,5"'),
    "thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "declared delimiter": "sep=;\n" + SEMICOLONS,
    "capitals": f"{HEADER.upper()}\n{BODY.replace('ok', 'OK')}",
    "unit in brackets": f"Machine,Tile,Flags,Status,Time (ms)\n{BODY}",
    "units in cells": CLEAN.replace("time_ms", "time").replace("1250.5", "1.2505 s").replace("980", "980ms"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "padding": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "title": "Matmul sweep,,,,\nby the night shift\n\n" + CLEAN,
    "title with commas": "Sweep, matmul, lab 2, draft, 2026\n" + CLEAN,
    "two files joined": CLEAN.replace("b,16", f"{HEADER}\nb,16"),
    "total": CLEAN + "Total,,,,2230.5\n",
    "cut short": CLEAN + "b,32,-O",
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "json lines": '{"host":"a","config":{"tile":8,"flags":"-O2"},"seconds":1.2505}\n'
    '{"host":"a","config":{"tile":16,"flags":"-O3 -g"},"seconds":0.98}\n'
    '{"host":"b","config":{"tile":16,"flags":"-O2"},"seconds":"timed out"}\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_the_same_however_it_was_saved(save, form):
    assert summary(read_file(save(FORMS[form]))) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "modes"),
    [
        ("cp1251", ["обычный", "быстрый", "безопасный"]),
        ("cp1252", ["gewöhnlich", "größer", "schnell"]),
        ("shift_jis", ["ふつうの設定", "はやい設定", "安全な設定"]),
        ("utf-8", ["plain", "fast", "µ"]),
    ],
)
def test_text_comes_back_from_any_code_page(save, caplog, encoding, modes):
    rows = [f"{mode};{threads};2,5" for mode in modes for threads in (1, 2, 4)]
    recorded = read_file(save("\r\n".join(["mode;threads;seconds", *rows]).encode(encoding)))
    assert [run.config["mode"] for run in recorded.runs[::3]] == modes
    assert (f"which gives {modes[0]!r}" in caplog.text) == (encoding != "utf-8")


@pytest.mark.parametrize("word", ["año", "très", "città", "blå", "m²", "naïve"])
def test_one_western_word_is_not_taken_for_another_code_page(save, word):
    for rows in (f"plain,1,2.5\n{word},2,1.5\n", "-O2,8,13.7\n" * 20 + f"{word},8,12.5\n"):
        recorded = read_file(save(f"mode,threads,seconds\n{rows}".encode("cp1252")))
        assert recorded.runs[-1].config["mode"] == word


def test_a_machine_is_one_however_its_accents_are_composed(save):
    recorded = read_file(save("host,tile,seconds\ncaf\u00e9,8,1\ncafe\u0301,16,2\n"))
    assert {run.job.machine for run in recorded.runs} == {"caf\u00e9"}


def test_a_parquet_table_keeps_its_types(tmp_path):
    columns = {
        "level": ["1", "2"],
        "cache": [True, False],
        "elapsed": pa.array([1500, None], pa.duration("ms")),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert summary(read_file(tmp_path / "t.parquet", machine="m")) == [
        ("m", {"level": "1", "cache": True}, "ok", {"seconds": 1.5}),
        ("m", {"level": "2", "cache": False}, "crashed", {}),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("tile;seconds\n8;1.250\n", r"line 2, column 'seconds'.*1250 or 1\.25.*--decimal"),
        ('tile,seconds\n8,"1,250"\n', "--decimal"),
        ("tile;seconds\n8;1,5\n16;2,5\n32;2.5\n", "line 4.*decimal mark"),
        ("tile,seconds\n8,1,5\n16,2\n32,3\n64,4\n", "line 2 has 3 cells"),
        ("tile,seconds\n8,1.5\n16,about 2\n", "line 3.*not a number"),
        ('tile,flags,seconds\n8,"-O2,1\n16,-O3,2\n', "line 2 opens a quotation"),
        ("tile,threads,seconds\n8,1,1\n,2,2\n", "line 3 has no 'tile'"),
        ("tile,tile,seconds\n8,1,1\n", "2 columns named 'tile'"),
        ("8,1,0.5\n16,1,0.7\n", "add a header"),
        ("tile,result\n8,3\n", "--minimize or --maximize"),
        ("tile,x,seconds\n8,0.4173,1\n16,0.9921,2\n", "'x' may be a knob or a measurement"),
        ("tile,build_time,link_time\n8,1,2\n", "'build_time' and 'link_time'"),
        ("tile,status,seconds\n8,0,1\n", "status '0' is unknown; give --ok"),
        ("host,instance,tile,seconds\na,b,8,1\n", "--machine-column"),
        ("tile,seconds\n", "no runs"),
        ("", "empty"),
        (b"PK\x03\x04rest", "save it as CSV"),
        (b"PAR1rest", "not a readable Parquet file"),
    ],
)
def test_what_is_unclear_is_refused_with_its_place_and_the_fix(save, content, message):
    with pytest.raises(InputError, match=f"größe und zeit.csv.*{message}"):
        read_file(save(content))


def test_options_name_the_columns(save):
    path = save("box;rows;A;b;rc;t;y;junk\nm1;10;1;x;7;1.500;3;q\nm2;20;2;y;9;2.000;4;r\n")
    recorded = read_file(
        path,
        knobs=("A", "b"),
        input_columns=("rows",),
        metrics=("y",),
        machine_column="box",
        status_column="rc",
        ok_status="7",
        minimize="t",
        unit="ms",
        decimal=",",
    )
    assert summary(recorded) == [
        ("m1", {"A": 1, "b": "x"}, "ok", {"seconds": 1.5, "y": 3}),
        ("m2", {"A": 2, "b": "y"}, "crashed", {}),
    ]
    assert (recorded.runs[0].job.inputs, recorded.ignored_columns) == ({"rows": 10}, ["junk"])
    with pytest.raises(InputError, match="unknown column 'rowz'; did you mean 'rows'"):
        read_file(path, knobs=("rowz",))


def test_columns_are_told_apart_by_name(save):
    recorded = read_file(
        save(
            "run,size,timeout_ms,power_limit,tokens_per_s,p99_latency_ms,notes\n1,64,100,250,91.5,12.5,fine\n"
        )
    )
    (run,) = recorded.runs
    assert (run.job.inputs, run.config) == ({"size": 64}, {"timeout_ms": 100, "power_limit": 250})
    assert run.metrics == {"seconds": 0.0125, "tokens_per_s": 91.5, "p99_latency_ms": 12.5}
    assert recorded.ignored_columns == ["run", "notes"]
    assert recorded.workloads[0].objective == Objective("tokens_per_s", maximize=True)


def test_an_optuna_table(save):
    path = save(
        ",number,value,datetime_start,duration,params_lr,state\n"
        "0,0,0.25,2026-01-01 10:00:00,0 days 00:00:01.5,0.00317,COMPLETE\n"
        "1,1,,2026-01-01 10:00:02,0 days 00:00:00.1,0.0921,FAIL\n"
        "2,2,,2026-01-01 10:00:03,,0.0502,RUNNING\n"
    )
    recorded = read_file(path, machine="m", minimize="value")
    assert summary(recorded) == [
        ("m", {"lr": 0.00317}, "ok", {"value": 0.25}),
        ("m", {"lr": 0.0921}, "crashed", {}),
    ]
    assert recorded.skipped == 1


def test_failures_stay_failures(save):
    recorded = read_file(save("tile,seconds\n1,OOM\n2,compile error\n3,nan\n4,inf\n5,-1\n6,1e20\n7,\n"))
    assert [run.status for run in recorded.runs] == ["out_of_memory", "build_failed", *["crashed"] * 5]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("tile,time\n8,2\n", "'time' names no unit"),
        ("tile,seconds,speedup\n8,2,baseline\n16,1,2.0x\n", "that column is left out"),
        ("tile,faults,seconds\n8,1371,2\n16,2293,1\n", "'faults' is taken for a knob"),
        ("tile,status,seconds\n8,ok,2\n16,ok,\n", "line 3 says that it worked but has no result"),
    ],
)
def test_a_guess_comes_with_a_warning(save, caplog, content, warning):
    assert read_file(save(content)).runs[0].metrics["seconds"] == 2
    assert warning in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "instance,usd_per_hour\na.large,2.448\nb.large,0.25\n",
        "\ufeffPrices\r\n\r\nInstance Type;Price per hour\r\n"
        " a.large ;2,448\r\nb.large;0,25\r\nTotal;2,698\r\n",
        "cost,vcpus,machine\n$2.448,4,a.large\n$0.25,2,b.large\n",
    ],
)
def test_price_tables(save, content):
    assert read_prices(save(content)) == {"a.large": 2.448, "b.large": 0.25}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("instance,usd_per_hour\na,1\na,2\n", "line 3 gives 'a' a second price"),
        ("instance,usd_per_hour\na,0\n", "above 0"),
        ("instance,usd_per_month\na,700\n", "not a price for an hour"),
        ("instance,spot_price,list_price\na,1,2\n", "spot_price, list_price"),
    ],
)
def test_unclear_price_tables_are_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        read_prices(save(content))
