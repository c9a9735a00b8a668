import gzip
import json
from dataclasses import replace

import pytest

from autotune.core.errors import InputError
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.formats.importing import import_file, import_files
from autotune.formats.reading import read_file
from autotune.space.space import Space
from autotune.stats.objective import Objective
from autotune.store.records import WorkloadRecord
from autotune.store.store import Store


@pytest.fixture
def save(tmp_path):
    def save(content, name="file.json"):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def cache(*entries, **header):
    rows = {str(n): {"x": n, **entry} for n, entry in enumerate(entries)}
    return {"device_name": "GPU", "kernel_name": "k", "tune_params_keys": ["x"], **header, "cache": rows}


def test_a_kernel_tuner_cache(save):
    failures = ["CompilationFailedConfig", "RuntimeFailedConfig", "InvalidConfig", 1e20]
    worked = {"time": 2.0, "times": [1.0, 3.0], "compile_time": 500, "GFLOP/s": 9}
    path = save(
        cache(worked, *({"time": f} for f in failures), {"__error__": failures[0]}, objective="GFLOP/s")
    )
    recorded = read_file(path)
    first, *failed = recorded.runs
    assert (first.job, first.config) == (Job("k", {}, "GPU"), {"x": 0})
    assert (first.metrics, first.samples) == ({"seconds": 0.002, "GFLOP/s": 9}, (0.001, 0.003))
    assert [r.status for r in failed] == ["build_failed", "crashed", "unsupported", "crashed", "build_failed"]
    assert recorded.workloads[0].objective == Objective("GFLOP/s", maximize=True)


def test_an_objective_of_unknown_direction_needs_an_option(save):
    path = save(cache({"time": 1, "mine": 2}, objective="mine"))
    with pytest.raises(InputError, match="--minimize or --maximize"):
        read_file(path)
    assert read_file(path, maximize="mine").workloads[0].objective == Objective("mine", maximize=True)


def test_a_cache_cut_at_any_point_gives_its_complete_rows_and_a_warning(save):
    text = json.dumps(cache(*[{"time": 1.25, "times": [1.5]}] * 3))
    start = text.index('"0"')
    for end in range(text.index("}") + 1, len(text)):
        recorded = read_file(save(text[:end]))
        assert len(recorded.runs) == min(3, text.count("}", start, end))
        assert "cut short" in recorded.warnings[0]


def test_a_gzipped_cache_that_was_cut_short(save):
    packed = gzip.compress(json.dumps(cache(*({"time": n + 0.5} for n in range(500)))).encode())
    assert 0 < len(read_file(save(packed[: len(packed) // 2])).runs) < 500


def test_damage_inside_a_cache_is_not_taken_for_its_end(save):
    with pytest.raises(InputError, match="not valid JSON"):
        read_file(save(json.dumps(cache({"time": 1}, {"time": 2}, {"time": 3})).replace(": 2}", ": ?}", 1)))


def test_two_problem_sizes_are_not_filed_under_one_job(save):
    import_file(save(cache({"time": 1}, problem_size=[64])), Store())
    larger = save(cache({"time": 9}, problem_size=[128]))
    with pytest.raises(InputError, match=r"problem size \[128\].*--input"):
        import_file(larger, Store())
    assert import_file(larger, Store(), inputs={"size": 128}).added == 1


def test_t4_units_and_failures(save):
    def result(invalidity, *measurements, correctness=1, runtimes=()):
        facts = {"invalidity": invalidity, "correctness": correctness, "measurements": measurements}
        return {"configuration": {"x": 1}, "times": {"runtimes": runtimes}, **facts}

    results = [
        result("correct", {"name": "time", "value": 2, "unit": "ms"}),
        result("correct", runtimes=[1000, 3000]),
        result("correct", {"name": "time", "value": 2}, correctness=0),
        *map(result, ["compile", "runtime", "timeout", "constraints"]),
    ]
    runs = read_file(save({"metadata": {"timeunit": "microseconds"}, "results": results})).runs
    assert [run.metrics for run in runs[:2]] == [{"seconds": 0.002}] * 2
    assert [run.status for run in runs[2:]] == [
        "wrong_result",
        "build_failed",
        "crashed",
        "timeout",
        "unsupported",
    ]


def t1(values, condition="x > 0"):
    parameters = [{"Name": "x", "Type": "int", "Values": values}]
    return {"ConfigurationSpace": {"TuningParameters": parameters, "Conditions": [{"Expression": condition}]}}


def test_a_t1_space_with_ranges_and_comprehensions(save):
    document = t1(
        "[1, 2] + list(range(32, 64+1, 32)) + [2**i for i in range(7, 10) if i != 8]", "x > 1 && x != 64"
    )
    space = Space.from_json(read_file(save(document)).workloads[0].space)
    assert [config["x"] for config in space.listed] == [2, 32, 128, 512]


@pytest.mark.parametrize("code", ["[open('marker', 'w')]", "__import__('os').mkdir('marker')", "[9**9**9]"])
def test_t1_snippets_are_never_run(save, tmp_path, monkeypatch, code):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="the Values of 'x'"):
        read_file(save(t1(code)))
    assert not (tmp_path / "marker").exists()


def test_hpc_ds1_rows_and_hardware(save):
    save({"name": "pc", "cpu_cores": 4, "cpu_threads": 8, "ram_gb": 16}, "hardware.json")
    row = {"workload": "fft", "size": 64, "config": {"ranks": 2, "threads": 2}, "hardware": "pc", "ok": False}
    telemetry = {
        "runtime_sec": 0.5,
        "cpu_util_pct": 25,
        "comm_overhead_pct": 10,
        "memory_gb": 1,
        "noise_pct": 5,
    }
    rows = [
        {**row, "ok": True, "telemetry": telemetry},
        {**row, "skipped": True, "oom": True},
        {**row, "oom": True},
        {**row, "error": "FFT doesn't support tensors of type Half"},
        {**row, "ok": True, "telemetry": telemetry, "correct": False},
    ]
    path = save("".join(json.dumps(row) + "\n" for row in rows) + '{"workload": "f', "m.jsonl")
    report = import_file(path, Store())
    runs = Store().runs("ds1/fft", [Job("ds1/fft", {"size": 64}, "pc")])
    assert [run.status for run in runs] == ["ok", "out_of_memory", "unsupported", "wrong_result"]
    expected = {
        "cores_busy": 2,
        "cpu_use": 0.5,
        "communication_share": 0.1,
        "peak_memory_gb": 1,
        "noise": 0.05,
    }
    assert runs[0].telemetry == expected
    assert (report.files[0].skipped, Store().machine("pc").cores) == (1, 8)
    assert "cut short" in report.files[0].warnings[0]


def test_ml_energy_rows_that_differ_only_in_parallelism_stay_apart(save):
    row = {
        "model_id": "m",
        "gpu_model": "H100",
        "num_gpus": 2,
        "max_num_seqs": 8,
        "total_params_billions": 30,
    }
    row |= {"tensor_parallel": 2, "expert_parallel": 1, "data_parallel": 1, "energy_per_token_joules": 0.5}
    recorded = read_file(save({"task": "chat", "configurations": [row, row]}))
    assert [run.config for run in recorded.runs] == [{"num_gpus": 2, "max_num_seqs": 8}] * 2
    assert recorded.runs[0].metrics == {"energy_per_token_joules": 0.5}
    assert recorded.workloads[0].implied_inputs == {"model_id": {"m": {"total_params_billions": 30}}}
    other = row | {"tensor_parallel": 1, "expert_parallel": 2}
    runs = read_file(save({"configurations": [row, other]})).runs
    assert [run.config["tensor_parallel"] for run in runs] == [2, 1]


def test_a_manifest_with_missing_traces_gives_its_space_and_names_them(save, caplog):
    save("relative_time_s;power_total_W\n0;100\n0,5;300\n2;300\n", "here.csv")
    rows = "model_label,num_gpus,max_num_seqs,trace_file\nQ-30B-A3B,2,8,here.csv\nQ-30B-A3B,2,16,gone.csv\n"
    recorded = read_file(save(rows, "manifest.csv"))
    (run,), (record,) = recorded.runs, recorded.workloads
    assert run.metrics == {"seconds": 2, "joules": 550, "mean_watts": 275, "peak_watts": 300}
    assert [config["max_num_seqs"] for config in Space.from_json(record.space).listed] == [8, 16]
    assert record.implied_inputs["model_label"]["Q-30B-A3B"]["activated_params_billions"] == 3
    assert "gone.csv" in caplog.text
    assert read_file(save(rows, "manifest.csv"), trusted=False).runs == []


def test_a_renamed_or_grown_file_adds_only_its_new_rows_and_repeats_are_kept(save):
    rows = "tile,seconds\n8,1.5\n8,1.5\n"
    added = [
        import_file(save(content, f"{n}.csv"), Store(), workload="w").added
        for n, content in enumerate([rows, rows, rows + "8,1.5\n16,2\n"])
    ]
    assert added == [2, 0, 2]


@pytest.mark.parametrize("content", ["null", "5", '"runs"'])
def test_json_that_is_a_single_value_is_refused(save, content):
    with pytest.raises(InputError, match="must be an object"):
        read_file(save(content))


@pytest.mark.parametrize(
    "document",
    [
        cache({"time": "1.5"}, {"time": 2}),
        [{"workload": "fft", "size": 8, "config": {"x": 1}, "ok": True, "telemetry": {"runtime_sec": "1.5"}}],
        {
            "configurations": [
                {"model_id": "m", "gpu_model": "g", "num_gpus": 1, "energy_per_token_joules": "1.5"}
            ]
        },
        {
            "results": [
                {
                    "configuration": {"x": 1},
                    "invalidity": "correct",
                    "measurements": [{"name": "time", "value": "1.5"}],
                }
            ]
        },
    ],
)
def test_a_result_in_quotes_is_not_taken_for_a_failure(save, document):
    with pytest.raises(InputError, match=r"is the text '1\.5'"):
        read_file(save(document))


def test_one_bad_file_stores_nothing(save, home):
    with pytest.raises(InputError, match=r"bad\.csv"):
        import_files(
            [save("tile,seconds\n8,1\n", "good.csv"), save("tile,seconds\n8,1\n9,x\n", "bad.csv")], Store()
        )
    assert not any(home.iterdir())


def test_one_machine_name_does_not_mix_several(save):
    with pytest.raises(InputError, match="several machines"):
        read_file(save("host,tile,seconds\na,8,1\nb,8,2\n", "t.csv"), machine="m")


def test_an_import_keeps_what_a_spec_or_an_earlier_file_declared(save):
    store, table = Store(), save("x,gflops\n1,5\n", "t.csv")
    swept = WorkloadRecord(
        "w", Objective(limits=("seconds < 2",)), source={"path": "w.toml"}, fingerprint="f"
    )
    store.save_workload(swept)
    import_file(table, store, workload="w")
    assert store.workload("w") == swept
    for path in (save(t1("[1, 2]")), table, save(t1("[1, 2]"))):
        import_file(path, store, workload="k")
    assert store.workload("k").objective == Objective("gflops", maximize=True)
    assert store.workload("k").space["knobs"] == {"x": [1, 2]}


def test_replacing_deletes_only_earlier_imports_of_that_workload_and_machine(save):
    store, table = Store(), save("tile,time\n8,1500\n", "t.csv")
    measured = Run(Job("t", {}, "a"), {"tile": 4}, metrics={"seconds": 7})
    store.add_all([measured, replace(measured, id="other", job=Job("t", {}, "b"), origin="imported")])
    import_file(table, store, machine="a")
    for removed in (1, 0):
        assert import_file(table, store, machine="a", unit="ms", replace_earlier=True).removed == removed
        assert sorted(run.metrics["seconds"] for run in store.runs("t")) == [1.5, 7, 7]
