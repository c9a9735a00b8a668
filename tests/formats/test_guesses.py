"""An import is right, or is refused with the option that settles it."""

import json

import pytest

from autotune import InputError
from autotune.formats.reading import read_file


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "runs"
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return read_file(path, **options)

    return read


def winners(recorded):
    """The best configuration of each job."""
    objectives = {record.name: record.objective for record in recorded.workloads}
    best = {}
    for run in filter(lambda run: run.ok, recorded.runs):
        objective = objectives[run.job.workload]
        loss = run.metrics[objective.metric] * (-1 if objective.maximize else 1)
        if run.job not in best or loss < best[run.job][0]:
            best[run.job] = (loss, run.config)
    return [config for _, config in best.values()]


JMH = "Benchmark,Mode,Threads,Samples,Score,Score Error (99.9%),Unit,Param: x\n"


def jmh_json(x, score):
    metric = {"score": score, "scoreError": 1 / score, "scoreConfidence": [1, 2], "scoreUnit": "us/op"}
    settings = {"benchmark": "a.run", "warmupTime": "1 s", "measurementTime": "2 s"}
    return settings | {"params": {"x": x}, "primaryMetric": metric}


@pytest.mark.parametrize(
    "content",
    [
        JMH + "a.run,avgt,1,25,41.2,0.1,us/op,1\na.run,avgt,1,25,12.7,0.3,us/op,2\n",
        JMH + "a.run,thrpt,1,25,12.7,0.3,ops/ms,1\na.run,thrpt,1,25,41.2,0.1,ops/ms,2\n",
        [jmh_json(1, 41.2), jmh_json(2, 12.7)],
        "x,speed (ns/op)\n1,9.5\n2,4.5\n",
        "x,performance\n1,9 ms\n2,4 ms\n",
        "x,time/s\n1,9.5\n2,4.5\n",
        "x,latency/ms\n1,9.5\n2,4.5\n",
        "x,score\n1,9 J\n2,4 J\n",
        "x,errors_per_s\n1,9.5\n2,4.5\n",
        "x,Time (ms),Speedup\n1,120.4,1.00x\n2,64.1,1.88\u00d7\n",
        "x,seconds,gflops,energy_joules\n1,2,5.5,1.5\n2,1,11,3.5\n",
        "x,latency_ms,qps\n1,9.5,100.5\n2,4.5,200.5\n",
        {"results": [{"x": 1, "seconds": 2}, {"x": 2, "seconds": 1}]},
    ],
)
def test_the_unit_gives_the_direction(read, content):
    assert winners(read(content)) == [{"x": 2}]


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        ("x,latency_ms,qps\n1,4.5,10.5\n2,9.5,20.5\n", "--maximize 'qps'", {"maximize": "qps"}),
        ("x,seconds,rows_per_s\n1,1,10.5\n2,2,80.5\n", "different winners", {"maximize": "rows_per_s"}),
        ("x,energy_efficiency\n1,1.5\n2,2.5\n", "say what is best", {"maximize": "energy_efficiency"}),
        ("x,speed,seconds\n1,1,3\n1,2,4\n2,1,2\n2,2,1\n", "'speed' may be a knob", {"ignore": ("speed",)}),
        ("x,hits,seconds\n1,1371,3\n1,2293,9\n2,1377,2\n", "'hits' may be a knob", {"metrics": ("hits",)}),
        ("config/x,op,seconds\n1,a,3\n1,b,9\n2,a,2\n2,b,8\n", "differ in 'op'", {"ignore": ("op",)}),
        (
            {
                "benchmarks": [
                    {"params": {"x": x}, "stats": {"median": 1.5 / x, "min": 1 / x}} for x in (1, 2)
                ]
            },
            "--minimize or --maximize and one of: stats/median",
            {"minimize": "stats/median"},
        ),
        (
            "time_total_s,hostname,config/x\n2.5,a,1\n1.5,b,2\n",
            "--machine-column hostname",
            {"ignore": ("hostname",)},
        ),
    ],
)
def test_a_guess_that_could_change_the_best_is_refused(read, content, message, options):
    with pytest.raises(InputError, match=message):
        read(content)
    assert winners(read(content, **options)) == [{"x": 2}]


def test_merged_cells_are_not_taken_for_an_inactive_knob(read):
    content = "tile,threads,seconds\n8,1,4\n,2,3\n16,2,2\n,1,1\n"
    with pytest.raises(InputError, match="2 rows have no 'tile'"):
        read(content)
    assert winners(read(content, knobs=("tile", "threads"))) == [{"threads": 1}]


@pytest.mark.parametrize("column", ["n_gen", "seq_len", "file", "Benchmark", "num_rows"])
def test_different_work_is_not_compared(read, column):
    recorded = read(f"threads,{column},time_ms\n4,0,40\n8,0,21\n4,128,32\n8,128,39\n")
    assert winners(recorded) == [{"threads": 8}, {"threads": 4}]


def google(*rows):
    return {
        "context": {},
        "benchmarks": [
            {"name": name, "real_time": time, "time_unit": "ns", "threads": threads}
            for name, time, threads in rows
        ],
    }


def test_google_benchmarks_threads_are_a_load(read):
    alone = google(("a/threads:1", 10, 1), ("a/threads:4", 11, 4))
    for options in ({}, {"knobs": ("threads",)}):
        with pytest.raises(InputError, match="is for one thread"):
            read(alone, **options)
    assert winners(read(alone, knobs=("threads",), minimize="seconds")) == [{"threads": 1}]
    locks = google(*[(f"a/spin:{s}/threads:{n}", 10 + s * (n - 2), n) for s in (0, 1) for n in (1, 4)])
    assert winners(read(locks)) == [{"spin": 1}, {"spin": 0}]
    own_argument = google(("a/threads:1", 10, 1), ("a/threads:4", 3, 1))
    assert winners(read(own_argument)) == [{"threads": 4}]


def test_google_benchmarks_unnamed_sizes_and_empty_loops_do_not_win(read):
    sizes = google(("a/8", 1, 1), ("a/64", 9, 1))
    with pytest.raises(InputError, match="give --input arg0"):
        read(sizes)
    assert winners(read(sizes, knobs=("arg0",))) == [{"arg0": 8}]
    assert winners(read(google(("a/x:1", 0, 1), ("a/x:2", 5, 1)))) == [{"x": 2}]


@pytest.mark.parametrize(
    ("peaks", "kept"), [([1, 2], [1, 2]), ([2, 1, 1], [2, 1, 1]), ([1, 2, 2], [None] * 3)]
)
def test_hyperfines_memory_counts_only_where_it_is_each_commands_own(read, peaks, kept):
    results = [
        {"command": f"p {x}", "mean": 1, "parameters": {"x": str(x)}, "memory_usage_byte": [peak * 2**30]}
        for x, peak in enumerate(peaks)
    ]
    assert [run.metrics.get("peak_memory_gb") for run in read({"results": results}).runs] == kept


@pytest.mark.parametrize(
    ("name", "unit", "best", "seconds"),
    [("TotalDuration", "Microseconds", 2, 40e-6), ("Score", "ns", 2, 40e-9), ("Result", "GB/s", 1, 40e-3)],
)
def test_t4_follows_its_objectives_unit(read, name, unit, best, seconds):
    results = [{"configuration": {"x": 0}, "objectives": [name], "invalidity": "compile"}] + [
        {
            "configuration": {"x": x},
            "objectives": [name],
            "invalidity": "correct",
            "times": {"runtimes": [value]},
            "measurements": [{"name": name, "value": value, "unit": unit}],
        }
        for x, value in ((1, 90), (2, 40))
    ]
    recorded = read({"results": results})
    assert winners(recorded) == [{"x": best}]
    assert (recorded.runs[2].metrics["seconds"], *recorded.runs[2].samples) == pytest.approx([seconds] * 2)


def test_t1_keeps_the_defaults_that_it_can_and_names_the_others(read):
    written = {"a": [2], "b": "2", "c": 2, "d": 7}
    parameters = [{"Name": name, "Values": "[1, 2]", "Default": value} for name, value in written.items()]
    recorded = read({"ConfigurationSpace": {"TuningParameters": parameters}})
    assert recorded.workloads[0].space["default"].items() >= {"a": 2, "b": 2, "c": 2}.items()
    assert recorded.warnings == ["the default of 'd', 7, is none of its values"]
