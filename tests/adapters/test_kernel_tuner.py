import json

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
