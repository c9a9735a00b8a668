"""Task files of the ML.ENERGY leaderboard."""

from collections import defaultdict
from typing import Any

from autotune.core.errors import InputError
from autotune.core.run import Status
from autotune.files.json_files import expect
from autotune.formats.recorded import Recorded, finite_numbers, refuse_quoted_number
from autotune.stats.objective import Objective

_KNOBS = ("num_gpus", "max_num_seqs", "batch_size")
# These mostly follow from the model and its GPU count, so each is a knob only where it tells rows apart.
_FURTHER_SETTINGS = (
    *("tensor_parallel", "expert_parallel", "data_parallel", "pipeline_parallel", "max_num_batched_tokens"),
    *("ulysses_degree", "ring_degree", "use_torch_compile", "weight_precision"),
    *("inference_steps", "height", "width", "num_frames", "fps"),
)
_MODEL_FACTS = ("total_params_billions", "activated_params_billions")
_WEIGHT_BITS = {"float32": 32, "bfloat16": 16, "float16": 16, "fp8": 8, "mxfp4": 4}
_ENERGY_METRICS = ("energy_per_token_joules", "energy_per_image_joules", "energy_per_video_joules")


def read_task(document: dict[str, Any], recorded: Recorded) -> None:
    rows = expect(document["configurations"], list, "configurations")
    for number, row in enumerate(rows, 1):
        for name in ("model_id", "gpu_model"):
            expect(
                expect(row, dict, f"configuration {number}").get(name),
                str,
                f"{name} of configuration {number}",
            )
    present = {name for row in rows for name, value in row.items() if value is not None}
    knobs = _knobs(rows, [name for name in _KNOBS if name in present])
    goal = next((name for name in _ENERGY_METRICS if name in present), recorded.options.goal)
    if goal is None:
        raise InputError(f"it has no {_ENERGY_METRICS[0]}; name a metric with --minimize or --maximize")
    workload = recorded.options.workload or str(document.get("task") or recorded.file_stem)
    not_metrics = {*_KNOBS, *_FURTHER_SETTINGS, *_MODEL_FACTS}

    facts = {}
    for number, row in enumerate(rows, 1):
        if missing := [name for name in knobs if name in _KNOBS and row.get(name) is None]:
            raise InputError(f"configuration {number} has no {missing[0]}")
        refuse_quoted_number(row.get(goal), f"{goal} of configuration {number}")
        metrics = finite_numbers({name: value for name, value in row.items() if name not in not_metrics})
        recorded.add(
            recorded.job(workload, {"model_id": row["model_id"]}, row["gpu_model"]),
            {name: row.get(name) for name in knobs},
            Status.OK if metrics else Status.CRASHED,
            metrics,
            reason="" if metrics else "it has no measurements",
        )
        bits = _WEIGHT_BITS.get(str(row.get("weight_precision")))
        facts[row["model_id"]] = finite_numbers(
            {name: row.get(name) for name in _MODEL_FACTS} | {"weight_bits": bits}
        )
    recorded.describe(workload, Objective(goal), implied_inputs={"model_id": facts})


def _knobs(rows: list[dict[str, Any]], knobs: list[str]) -> list[str]:
    alike = defaultdict(list)
    for row in rows:
        alike[repr([row.get(name) for name in ("model_id", "gpu_model", *knobs)])].append(row)
    return knobs + [
        name
        for name in _FURTHER_SETTINGS
        if any(row.get(name) != group[0].get(name) for group in alike.values() for row in group)
    ]
