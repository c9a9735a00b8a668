import json
import shutil

import numpy as np
import pytest

from autotune.store.store import Store


def test_kernel_tuner_in_its_simulation_mode(tmp_path):
    kernel_tuner = pytest.importorskip("kernel_tuner")
    import autotune.kernel_tuner

    knobs = {"block_size_x": [2**n for n in range(1, 11)], "unroll": list(range(1, 9))}
    overheads = dict.fromkeys(("compile_time", "verification_time", "benchmark_time"), 1)
    cache = {
        f"{x},{u}": {"block_size_x": x, "unroll": u, **overheads, "strategy_time": 0, "framework_time": 0}
        | {"time": "RuntimeFailedConfig" if x == 1024 else 1 + abs(x.bit_length() - 8) + abs(u - 3) / 4}
        for x in knobs["block_size_x"]
        for u in knobs["unroll"]
    }
    about = {"device_name": "recorded", "kernel_name": "k", "problem_size": 4096, "objective": "time"}
    recorded = about | {"tune_params_keys": list(knobs), "tune_params": knobs, "cache": cache}
    (path := tmp_path / "cache.json").write_text(json.dumps(recorded))
    results, found = kernel_tuner.tune_kernel(
        *("k", "__global__ void k() {}", 4096, [], knobs),
        restrictions=["block_size_x * unroll >= 4"],
        cache=str(path),
        simulation_mode=True,
        strategy=autotune.kernel_tuner.strategy("k"),
        strategy_options={"max_fevals": 25},
        quiet=True,
    )
    assert len(results) == len(Store().runs("k")) == 25
    assert (found["best_config"]["block_size_x"], found["best_config"]["unroll"]) == (128, 3)


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a C++ compiler")
def test_a_second_tuning_run_rests_on_its_own_times(tmp_path, monkeypatch):
    kernel_tuner = pytest.importorskip("kernel_tuner")
    import autotune.kernel_tuner

    monkeypatch.chdir(tmp_path)
    for fastest, slower in ((16, 5), (32, 50)):
        # A C function's return value is taken for its time.
        source = f'extern "C" float work(int n) {{ return tile == {fastest} ? {slower - 1} : {slower}; }}'
        strategy = autotune.kernel_tuner.strategy("work", {"size": 64})
        _, found = kernel_tuner.tune_kernel(
            "work", source, 64, [np.int32(64)], {"tile": [16, 32]}, lang="C", quiet=True, strategy=strategy
        )
        assert found["best_config"]["tile"] == fastest
        assert autotune.best_config("work", {"size": 64}, Store().runs("work")[0].job.machine) == {
            "tile": fastest
        }
