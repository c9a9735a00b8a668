"""HPC-DS1's measurements.jsonl, and the hardware.json beside it."""

from typing import Any

from autotune.core.errors import InputError
from autotune.core.job import Machine
from autotune.core.run import Status
from autotune.files.json_files import expect, parse_json
from autotune.files.text import read_text
from autotune.formats.recorded import (
    UNKNOWN_MACHINE,
    Recorded,
    finite_numbers,
    is_finite,
    read_timestamp,
    refuse_quoted_number,
    scaled_samples,
)
from autotune.formats.vocabulary import failure_named

REQUIRED_KEYS = frozenset(("workload", "size", "config", "ok"))
_SHARES = {"gpu_busy_pct": "device_busy", "comm_overhead_pct": "communication_share", "noise_pct": "noise"}


def read_ds1(rows: dict[int, dict[str, Any]], recorded: Recorded) -> None:
    hardware = _read_hardware(recorded)
    several = len({str(row.get("workload")) for row in rows.values()}) > 1
    for line, row in rows.items():
        if missing := sorted(REQUIRED_KEYS - row.keys()):
            raise InputError(f"line {line} has no {missing[0]!r}")
        if row.get("skipped"):
            recorded.skipped += 1
            continue
        if not isinstance(row["ok"], bool):
            raise InputError(f"'ok' on line {line} must be true or false")
        name = expect(row["workload"], str, f"the workload on line {line}")
        workload = recorded.workload_name(f"ds1/{name}", one_of_many=several)
        machine = str(row.get("hardware") or (hardware.name if hardware else UNKNOWN_MACHINE))
        config = expect(row["config"], dict, f"the config on line {line}")
        telemetry = expect(row.get("telemetry") or {}, dict, f"the telemetry on line {line}")
        refuse_quoted_number(telemetry.get("runtime_sec"), f"runtime_sec on line {line}")
        readings = finite_numbers(telemetry)
        status, reason = _outcome(row, readings)
        cores = hardware.cores if hardware and hardware.name == machine else None
        recorded.add(
            recorded.job(workload, {"size": row["size"]}, machine),
            config,
            status,
            {"seconds": readings.get("runtime_sec", 0.0)},
            read_timestamp(row.get("measured_at")),
            samples=scaled_samples(row.get("walls")),
            telemetry=_telemetry(readings, config, cores),
            reason=reason,
        )
    for workload in dict.fromkeys(run.job.workload for run in recorded.runs):
        recorded.describe(workload)
    if hardware and any(row.get("hardware", hardware.name) == hardware.name for row in rows.values()):
        recorded.machines.append(
            Machine(**{**vars(hardware), "name": recorded.options.machine or hardware.name})
        )


def _outcome(row: dict[str, Any], readings: dict[str, float]) -> tuple[Status, str]:
    error = str(row.get("error") or "")
    if row.get("correct") is False:
        return Status.WRONG_RESULT, error or f"relative error {row.get('rel_error')}"
    if row["ok"]:
        return (Status.OK, "") if readings.get("runtime_sec", 0) > 0 else (Status.CRASHED, "it has no time")
    if row.get("oom"):
        return Status.OUT_OF_MEMORY, error
    return (Status.UNSUPPORTED if "no GPU version" in error else failure_named(error)), error


def _telemetry(readings: dict[str, float], config: dict[str, Any], cores: int | None) -> dict[str, float]:
    telemetry = {ours: readings[theirs] / 100 for theirs, ours in _SHARES.items() if theirs in readings}
    if "memory_gb" in readings:
        telemetry["peak_memory_gb"] = readings["memory_gb"]
    # HPC-DS1 gives CPU use as a share of the whole machine.
    if cores and "cpu_util_pct" in readings:
        telemetry["cores_busy"] = readings["cpu_util_pct"] / 100 * cores
        given = [config.get("ranks", 1), config.get("threads", 1)]
        if all(is_finite(count) and count >= 1 for count in given):
            telemetry["cpu_use"] = min(1.0, telemetry["cores_busy"] / given[0] / given[1])
    return telemetry


def _read_hardware(recorded: Recorded) -> Machine | None:
    if (path := recorded.beside("hardware.json")) is None:
        return None
    try:
        facts = expect(parse_json(read_text(path)), dict, "its content")
        numbers = finite_numbers(facts)
        cores = int(numbers.get("cpu_threads") or numbers.get("cpu_cores") or 0)
        if cores < 1:
            raise InputError("it has no cpu_threads or cpu_cores")
        return Machine(
            name=expect(facts.get("name"), str, "name"),
            cores=cores,
            memory_gb=numbers.get("ram_gb", 0.0),
            cpu_model=str(facts.get("cpu_model") or ""),
            gpus=int(numbers.get("gpu_memory_gb", 0) > 0),
            gpu_model=str(facts.get("gpu_model") or ""),
            gpu_memory_gb=numbers.get("gpu_memory_gb", 0.0),
        )
    except InputError as error:
        recorded.warnings.append(f"{path.name} beside it is left out: {error}")
        return None
