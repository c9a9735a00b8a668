"""The JSON output of KTT, the Kernel Tuning Toolkit. Its T4 output is read with other T4 files."""

from typing import Any

from autotune.core.errors import InputError, naming, unknown_name
from autotune.core.run import Status
from autotune.core.units import SECONDS, Unit, time_unit
from autotune.files.json_files import expect
from autotune.formats.recorded import UNKNOWN_MACHINE, Recorded, is_finite, read_timestamp

_STATUSES = {
    "Ok": Status.OK,
    "ComputationFailed": Status.CRASHED,
    "ValidationFailed": Status.WRONG_RESULT,
    "CompilationFailed": Status.BUILD_FAILED,
    "DeviceLimitsExceeded": Status.UNSUPPORTED,
}
_READ = {"KernelName", "Status", "TotalDuration", "TotalOverhead", "Configuration", "Timestamp"}


def read_output(document: dict[str, Any], recorded: Recorded) -> None:
    metadata = expect(document.get("Metadata", {}), dict, "Metadata")
    if not (stated := recorded.unit(metadata.get("TimeUnit"))):
        raise InputError("its Metadata names no TimeUnit; give --unit")
    unit = time_unit(stated)
    machine = str(metadata.get("Device") or UNKNOWN_MACHINE)
    results = [expect(result, dict, "a result") for result in expect(document["Results"], list, "Results")]
    kernels = [str(result.get("KernelName") or recorded.file_stem) for result in results]
    workloads = {
        name: recorded.workload_name(name, one_of_many=len(set(kernels)) > 1) for name in set(kernels)
    }
    for number, (result, kernel) in enumerate(zip(results, kernels, strict=True), 1):
        with naming(f"result {number}"):
            _add_result(result, workloads[kernel], machine, unit, recorded)
    for workload in sorted(workloads.values()):
        recorded.describe(workload)
    recorded.ignored_columns = sorted({key for result in results for key in result} - _READ)


def _add_result(result: dict[str, Any], workload: str, machine: str, unit: Unit, recorded: Recorded) -> None:
    word = expect(result.get("Status"), str, "Status")
    if word not in _STATUSES:
        raise unknown_name("status", word, _STATUSES)
    config = {}
    for pair in expect(result.get("Configuration"), list, "Configuration"):
        name = expect(expect(pair, dict, "a parameter").get("Name"), str, "a parameter's Name")
        if "Value" not in pair:
            raise InputError(f"the parameter {name!r} has no Value")
        config[name] = pair["Value"]
    duration = result.get("TotalDuration", 0)
    overhead = result.get("TotalOverhead", 0)
    timed = is_finite(duration) and duration > 0
    if word == "Ok" and not timed:
        raise InputError("it is Ok, but its TotalDuration is not a number above 0")
    paid = word == "Ok" and is_finite(overhead) and overhead > 0
    recorded.add(
        recorded.job(workload, {}, machine),
        config,
        _STATUSES[word],
        {"seconds": unit.convert(float(duration), SECONDS)} if timed else {},
        read_timestamp(result.get("Timestamp")),
        telemetry={"cost_seconds": unit.convert(duration + overhead, SECONDS)} if paid else {},
        reason="" if word == "Ok" else word,
    )
