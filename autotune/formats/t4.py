"""T4, the open format for auto-tuning results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, shorten
from autotune.core.job import Job
from autotune.core.objective import Objective
from autotune.core.run import Run, Status
from autotune.formats.json_files import expect
from autotune.formats.kernel_tuner import named_objective, objective_name
from autotune.formats.recorded import (
    Recorded,
    finite_numbers,
    is_finite,
    read_timestamp,
    scaled_samples,
    write_timestamp,
)
from autotune.formats.vocabulary import failure_named, unit_seconds
from autotune.store.files import to_json_text

_SCHEMA_VERSION = "1.0.0"
# T4 has no place for a run's job, id or exact status; the schema allows further keys.
_OWN_KEY = "autotune"
_INVALIDITY = {
    Status.OK: "correct",
    Status.BUILD_FAILED: "compile",
    Status.CRASHED: "runtime",
    Status.TIMEOUT: "timeout",
    Status.PRUNED: "timeout",
    Status.WRONG_RESULT: "correctness",
    Status.UNSUPPORTED: "constraints",
    Status.OUT_OF_MEMORY: "runtime",
}
_STATUS = {word: status for status, word in reversed(_INVALIDITY.items())}
_OVERHEADS = ("compilation", "compilation_time", "benchmark", "framework", "search_algorithm", "validation")


def read_t4(document: dict[str, Any], recorded: Recorded) -> None:
    metadata = expect(document.get("metadata", {}), dict, "metadata")
    scale = unit_seconds(recorded.options.unit or str(metadata.get("timeunit") or "ms"))
    results = expect(document["results"], list, "results")
    extras = [
        expect(expect(result, dict, f"result {number}").get(_OWN_KEY, {}), dict, _OWN_KEY)
        for number, result in enumerate(results, 1)
    ]
    several = len({str(own.get("workload")) for own in extras}) > 1
    objectives: dict[str, Objective] = {}
    for number, (result, own) in enumerate(zip(results, extras, strict=True), 1):
        written = Job(
            str(own.get("workload") or metadata.get("kernel_name") or recorded.file_stem),
            expect(own.get("inputs", {}), dict, f"the inputs of result {number}"),
            str(own.get("machine") or metadata.get("device_name") or "unknown"),
        )
        workload = recorded.workload_name(written.workload, one_of_many=several)
        job = recorded.job(workload, written.inputs, written.machine)
        try:
            _add_result(result, own, job, scale, recorded, recorded.exported_id(own.get("id"), job, written))
        except InputError as error:
            raise InputError(f"result {number}: {error}") from None
        if workload not in objectives:
            goal = objective_name(result.get("objectives"))
            if "maximize" in own:
                objectives[workload] = Objective("seconds" if goal == "time" else goal, bool(own["maximize"]))
            else:
                objectives[workload] = named_objective(goal, recorded)
    for workload, objective in objectives.items():
        recorded.describe(workload, objective)


def _add_result(
    result: dict[str, Any],
    own: dict[str, Any],
    job: Job,
    scale: float,
    recorded: Recorded,
    given: dict[str, str],
) -> None:
    times = expect(result.get("times", {}), dict, "times")
    samples = scaled_samples(times.get("runtimes"), scale)
    metrics, complaint = _measurements(result, scale, recorded)
    if samples and "seconds" not in metrics and not own:
        metrics["seconds"] = sum(samples) / len(samples)
    invalidity = expect(result.get("invalidity"), str, "invalidity").lower()
    if invalidity not in _STATUS:
        raise InputError(f"invalidity is {shorten(invalidity)!r}; T4 allows {', '.join(_STATUS)}")
    status = _STATUS[invalidity]
    if own.get("status") in tuple(Status):
        status = Status(own["status"])
    elif status == Status.OK and result.get("correctness", 1) == 0:
        status = Status.WRONG_RESULT
    elif status == Status.OK and (complaint or not metrics):
        status = failure_named(complaint)
    cost = sum(times[name] for name in _OVERHEADS if is_finite(times.get(name))) * scale
    recorded.add(
        job,
        expect(result.get("configuration"), dict, "configuration"),
        status,
        metrics,
        read_timestamp(result.get("timestamp")),
        samples=samples,
        telemetry=finite_numbers(expect(own.get("telemetry", {}), dict, "telemetry"))
        | ({"cost_seconds": cost} if cost > 0 else {}),
        reason=str(own.get("reason", "" if status == Status.OK else complaint or invalidity)),
        fingerprint=str(own.get("fingerprint", "")),
        **given,
    )


def _measurements(result: dict[str, Any], scale: float, recorded: Recorded) -> tuple[dict[str, float], str]:
    """The metrics, and what stands in the place of the time if that is no number."""
    metrics, complaint = {}, ""
    for measurement in expect(result.get("measurements", []), list, "measurements"):
        name = expect(expect(measurement, dict, "a measurement").get("name"), str, "a measurement's name")
        value, unit = measurement.get("value"), measurement.get("unit")
        if name == "time" and is_finite(value) and value > 0:
            metrics["seconds"] = value * (
                unit_seconds(str(unit)) if unit and not recorded.options.unit else scale
            )
        elif name in ("time", "__error__"):
            complaint = shorten(str(value))
        elif is_finite(value):
            metrics[name] = float(value)
    return metrics, complaint


def write_t4(runs: Sequence[Run], path: Path, objectives: Mapping[str, Objective]) -> None:
    header = {"schema_version": _SCHEMA_VERSION, "metadata": {"timeunit": "milliseconds"}}
    with path.open("w") as file:
        file.write(to_json_text(header)[:-1] + ',"results":[')
        for number, run in enumerate(runs):
            file.write(
                ("," if number else "") + "\n" + to_json_text(_result(run, objectives[run.job.workload]))
            )
        file.write("\n]}\n")


def _result(run: Run, objective: Objective) -> dict[str, Any]:
    measurements = [
        {"name": "time", "value": value * 1e3, "unit": "ms"}
        if name == "seconds"
        else {"name": name, "value": value, "unit": ""}
        for name, value in finite_numbers(run.metrics).items()
    ]
    return {
        "timestamp": write_timestamp(run.timestamp),
        "configuration": run.config,
        "objectives": ["time" if objective.metric == "seconds" else objective.metric],
        "times": {"runtimes": [sample * 1e3 for sample in run.samples]},
        "invalidity": _INVALIDITY[run.status],
        "correctness": int(run.ok),
        "measurements": measurements,
        _OWN_KEY: {
            **run.job.to_json(),
            "id": run.id,
            "status": run.status,
            "reason": run.reason,
            "fingerprint": run.fingerprint,
            "telemetry": finite_numbers(run.telemetry),
            "maximize": objective.maximize,
        },
    }
