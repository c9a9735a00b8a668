"""The samples are cut down from what each tool wrote."""

import json
import shutil
import subprocess

import pytest

from autotune import InputError
from autotune.formats.importing import import_file
from autotune.formats.reading import read_file
from autotune.stats.objective import Objective
from autotune.store.store import Store


@pytest.fixture
def save(tmp_path):
    def save(content, name="runs"):
        path = tmp_path / name
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return save


def rows(recorded, metric="seconds"):
    return [(run.config, run.status, run.metrics.get(metric)) for run in recorded.runs]


@pytest.mark.skipif(not shutil.which("hyperfine"), reason="needs hyperfine")
def test_hyperfine_itself(tmp_path):
    path = tmp_path / "scan.json"
    commands = ["test {level} = 1 -a -n {size}", "true {level} {size}"]
    scan = ["-L", "level", "1,2", "-L", "size", "64"]
    subprocess.run(["hyperfine", "-Ni", "-r2", *scan, "--export-json", path, *commands], capture_output=True)
    runs = read_file(path).runs
    assert [(run.config["level"], run.config["command"], run.status) for run in runs] == [
        (1, commands[0], "ok"),
        (1, commands[1], "ok"),
        (2, commands[0], "crashed"),
        (2, commands[1], "ok"),
    ]
    assert runs[0].job.inputs == {"size": 64}
    assert min(runs[0].samples) <= runs[0].metrics["seconds"] <= max(runs[0].samples)


GOOGLE_CSV = """2026-01-01T09:16:48+00:00
Run on (2 X 2596.13 MHz CPU s)
Load Average: 1.39, 1.03, 0.64
name,iterations,real_time,cpu_time,time_unit,bytes_per_second,items_per_second,label,error_occurred,error_message,"flops"
"BM_copy/tile:8/n:100/real_time",2385,900,890,us,,,,,,5
"BM_copy/tile:8/n:100/real_time",2385,920,890,us,,,,,,5
"BM_copy/tile:8/n:100/real_time_mean",2,910,890,us,,,,,,5
"BM_copy/tile:8/n:100/real_time_stddev",2,14,0,us,,,,,,0
"BM_copy/tile:16/n:100/real_time_mean",2,1.3,1.1,ms,,,,,,5
"BM_copy/tile:16/n:100/real_time_median",2,1.2,1.1,ms,,,,,,5
"BM_copy/tile:32/n:100/real_time",,,,,,,,true,"out of memory"
"""


def test_google_benchmark_csv(save):
    recorded = read_file(save(GOOGLE_CSV))
    assert rows(recorded) == [
        ({"tile": 8}, "ok", 0.0009),
        ({"tile": 8}, "ok", 0.00092),
        ({"tile": 16}, "ok", 0.0012),
        ({"tile": 32}, "out_of_memory", None),
    ]
    assert (recorded.runs[0].job.workload, recorded.runs[0].job.inputs) == ("BM_copy", {"n": 100})
    assert recorded.runs[0].metrics["flops"] == 5


def test_google_benchmarks_of_one_size_are_compared_with_each_other(save):
    benchmarks = [
        {"name": "BM_naive/64", "real_time": 2.0, "cpu_time": 2.0, "time_unit": "ms"},
        {"name": "BM_tiled/64", "real_time": 500.0, "cpu_time": 2.0, "time_unit": "ns"},
        {"name": "BM_tiled_RMS", "run_name": "BM_tiled", "aggregate_name": "RMS", "rms": 0.1},
        {"name": "BM_avx/64", "skipped": True},
    ]
    path = save({"context": {"host_name": "vm"}, "benchmarks": benchmarks})
    recorded = read_file(path, input_columns=("arg0",))
    assert rows(recorded) == [
        ({"benchmark": "BM_naive"}, "ok", 2e-3),
        ({"benchmark": "BM_tiled"}, "ok", 5e-7),
    ]
    assert (str(recorded.runs[0].job), recorded.skipped) == ("runs (arg0=64) on vm", 1)


def test_both_outputs_of_ktt_give_the_same_runs(save):
    outcomes = [(32, "Ok", "correct"), (64, "ValidationFailed", "correctness")]
    own = {
        "Metadata": {"Device": "A100", "TimeUnit": "Microseconds"},
        "Results": [
            {"Status": status, "TotalDuration": 40.0, "Configuration": [{"Name": "BLOCK", "Value": block}]}
            for block, status, _ in outcomes
        ],
    }
    t4 = {
        "metadata": {"autotuner": "KTT", "device": "A100", "timeunit": "microseconds"},
        "results": [
            {
                "configuration": {"BLOCK": str(block)},
                "invalidity": invalidity,
                "measurements": [{"name": "time", "value": 40.0, "unit": ""}],
            }
            for block, _, invalidity in outcomes
        ],
    }
    for recorded in (read_file(save(own)), read_file(save(t4))):
        assert rows(recorded) == [
            ({"BLOCK": 32}, "ok", pytest.approx(40e-6)),
            ({"BLOCK": 64}, "wrong_result", None),
        ]
        assert recorded.runs[0].job.machine == "A100"


def test_optuna_trials_of_every_state(save):
    path = save(
        ",number,value,duration,params_tile,state\n"
        "0,0,58.5,0 days 00:00:00.010285,39.0,COMPLETE\n"
        "1,1,9.0,0 days 00:00:00.000435,25.0,PRUNED\n"
        "2,2,,0 days 00:00:00.000244,48.0,FAIL\n"
        "3,3,,0 days 00:00:00.000244,,FAIL\n"
        "4,4,,,,RUNNING\n"
    )
    with pytest.raises(InputError, match="give --minimize or --maximize with one of: value"):
        read_file(path)
    recorded = read_file(path, minimize="value")
    assert repr([run.config["tile"] for run in recorded.runs]) == "[39, 25, 48]"
    assert [row[1:] for row in rows(recorded, "value")] == [("ok", 58.5), ("pruned", 9.0), ("crashed", None)]
    assert recorded.skipped == 1
    assert "1 trial that ended with parameters unset" in recorded.warnings[0]


def test_ray_tune_is_judged_by_the_users_metric(save):
    recorded = read_file(
        save(
            ",loss,done,training_iteration,trial_id,time_this_iter_s,time_total_s,pid,hostname,config/shape\n"
            '0,0.5,False,4,a_0,1.0,4.0,11,node1,"(4, 16)"\n'
            '1,0.1,True,1,a_1,0.1,0.1,12,node2,"(8, 8)"\n'
        )
    )
    assert recorded.workloads[0].objective == Objective("loss")
    assert rows(recorded, "loss") == [({"shape": (4, 16)}, "ok", 0.5), ({"shape": (8, 8)}, "pruned", 0.1)]
    assert len({run.job for run in recorded.runs}) == 1


@pytest.mark.parametrize(
    ("content", "metric", "wanted"),
    [
        ("tile,time,time_unit\n1,900,us\n2,1.2,ms\n", "seconds", [0.0009, 0.0012]),
        ("tile;Unit;time\n1;us;900\n2;ms;1,2\n", "seconds", [0.0009, 0.0012]),
        ('[{"tile":1,"value":900,"unit":"us"},{"tile":2,"value":2,"unit":"s"}]', "value", [0.0009, 2]),
        ("tile,time\n1,1m2.5s\n2,850ms\n", "seconds", [62.5, 0.85]),
        ("tile,peak_memory\n1,1 GiB\n2,900 MB\n", "peak_memory", [2**30, 9e8]),
        ("tile,peak_memory_mb\n1,1.5 GB\n2,900\n", "peak_memory_mb", [1500, 900]),
        ("tile,bandwidth,unit\n1,2,GB/s\n2,900,MB/s\n", "bandwidth", [2e9, 9e8]),
    ],
)
def test_a_stated_unit_is_used(save, content, metric, wanted):
    recorded = read_file(save(content), minimize=metric)
    assert [run.metrics[recorded.workloads[0].objective.metric] for run in recorded.runs] == pytest.approx(
        wanted
    )
    assert [run.config for run in recorded.runs] == [{"tile": 1}, {"tile": 2}]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("tile,time,time_unit\n1,900,us\n2,3,ticks\n", {}, "line 3: the unit 'ticks' is unknown"),
        ("tile,time\n1,900 us\n2,3\n", {}, "line 3.*has no unit"),
        ("tile,time_ms\n1,3 GB\n", {}, "bytes cannot be converted to seconds"),
        ("tile,time (cycles)\n1,3\n", {}, "no unit of time"),
        ("tile,seconds\n1,3\n", {"ok_status": "yes"}, "no column is a status"),
        ("tile,size,seconds\n1,8,3\n1,9,4\n", {"inputs": {"size": 1}}, "would mix"),
        ("tile,seconds\n1,3\n", {"inputs": {"tile": 1}}, "one of its knobs"),
    ],
)
def test_what_would_be_guessed_or_dropped_is_refused(save, content, options, cause):
    with pytest.raises(InputError, match=cause):
        read_file(save(content), **options)


@pytest.mark.parametrize("second", ["1,40", "3,45"])
def test_an_upload_in_another_unit_does_not_merge(save, second):
    store = Store()
    import_file(save("tile,time_ms\n1,40\n2,50\n"), store)
    with pytest.raises(InputError, match="may be in another unit"):
        import_file(save(f"tile,time\n{second}\n"), store)
    assert import_file(save(f"tile,time\n{second}.5\n"), store, unit="ms").added == 1
