"""T4, the open format for auto-tuning results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, shorten
from autotune.core.job import Job
from autotune.core.run import Run, Status
from autotune.core.spelling import parse_value, unspelled
from autotune.core.units import UNIT_SECONDS, unit_named
from autotune.files.json_files import expect
from autotune.formats.kernel_tuner import named_objective, objective_name
from autotune.formats.recorded import (
    PROVENANCE,
    UNKNOWN_MACHINE,
    Recorded,
    as_written,
    finite_numbers,
    is_finite,
    provenance,
    read_timestamp,
    refuse_quoted_number,
    scaled_samples,
    write_timestamp,
)
from autotune.formats.vocabulary import failure_named, is_whole_time, unit_seconds
from autotune.space.expressions import expression
from autotune.stats.objective import Objective
from autotune.store.files import to_json_text
from autotune.store.tagged import exported_value, tagged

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


def is_t4(document: dict[str, Any]) -> bool:
    """Whether it is T4. Many other programs list their `results` too."""
    results = document["results"]
    if "schema_version" in document or not isinstance(results, list):
        return True
    return any(isinstance(result, dict) and "invalidity" in result for result in results)


def read_t4(document: dict[str, Any], recorded: Recorded) -> None:
    metadata = expect(document.get("metadata", {}), dict, "metadata")
    results = expect(document["results"], list, "results")
    stated = recorded.unit(metadata.get("timeunit"))
    # The unit in which each measurement was first given; later ones are converted to it.
    units: dict[str, str] = {}
    extras = [
        expect(expect(result, dict, f"result {number}").get(_OWN_KEY, {}), dict, _OWN_KEY)
        for number, result in enumerate(results, 1)
    ]
    several = len({str(own.get("workload")) for own in extras}) > 1
    examples: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {}
    for number, (result, own) in enumerate(zip(results, extras, strict=True), 1):
        written = Job(
            str(own.get("workload") or metadata.get("kernel_name") or recorded.file_stem),
            expect(exported_value(own.get("inputs", {})), dict, f"the inputs of result {number}"),
            str(
                own.get("machine") or metadata.get("device_name") or metadata.get("device") or UNKNOWN_MACHINE
            ),
        )
        workload = recorded.workload_name(written.workload, one_of_many=several)
        job = recorded.job(workload, written.inputs, written.machine)
        try:
            config = _configuration(result, own, as_text=metadata.get("autotuner") == "KTT")
            given = {"config": config, **recorded.exported_id(own.get("id"), job, written)}
            _add_result(result, own, job, _scale(result, stated, recorded), units, recorded, given)
        except InputError as error:
            raise InputError(f"result {number}: {error}") from None
        # A result that failed may have no measurements, and so no units.
        if workload not in examples or not _units(examples[workload][0]):
            examples[workload] = (result, own)
    for workload, (result, own) in examples.items():
        recorded.describe(workload, _objective(result, own, recorded))


def _objective(result: dict[str, Any], own: dict[str, Any], recorded: Recorded) -> Objective:
    goal = objective_name(result.get("objectives"))
    if "maximize" in own:
        limits = tuple(expression(str(text)).text for text in expect(own.get("limits", []), list, "limits"))
        return Objective("seconds" if goal == "time" else goal, bool(own["maximize"]), limits)
    unit = unit_named(_units(result).get(goal, ""))
    return named_objective("time" if goal == _time_name(result) else goal, recorded, unit)


def _configuration(result: dict[str, Any], own: dict[str, Any], *, as_text: bool) -> dict[str, Any]:
    config = expect(exported_value(own.get("config")) or result.get("configuration"), dict, "configuration")
    if not as_text:
        return config
    # KTT writes every value as text, and a double with six decimals.
    return {name: unspelled(parse_value(v)) if isinstance(v, str) else v for name, v in config.items()}


def _units(result: dict[str, Any]) -> dict[str, str]:
    """Gives the unit that each measurement states, or the empty text."""
    measurements = expect(result.get("measurements", []), list, "measurements")
    return {str(m.get("name")): str(m.get("unit") or "") for m in measurements if isinstance(m, dict)}


def _time_name(result: dict[str, Any]) -> str:
    """Finds the measurement that is the run's time: `time`, or else one that is in a unit of time."""
    units = _units(result)
    if "time" in units:
        return "time"
    times = [name for name, unit in units.items() if unit.lower() in UNIT_SECONDS]
    goal = objective_name(result.get("objectives"))
    return goal if goal in times else next(filter(is_whole_time, times), "time")


def _scale(result: dict[str, Any], stated: Any, recorded: Recorded) -> float:
    """The seconds in a unit of the result's `times`."""
    unit = stated or _units(result).get(_time_name(result))
    if not (unit or recorded.unit_assumed) and result.get("invalidity") == "correct":
        recorded.unit_assumed = True
        recorded.warnings.append("it names no unit of time and is read as milliseconds; else give --unit")
    return unit_seconds(str(unit or "ms"))


def _add_result(
    result: dict[str, Any],
    own: dict[str, Any],
    job: Job,
    scale: float,
    units: dict[str, str],
    recorded: Recorded,
    given: dict[str, Any],
) -> None:
    times = expect(result.get("times", {}), dict, "times")
    samples = scaled_samples(times.get("runtimes"), scale)
    metrics, complaint = _measurements(result, scale, units, recorded)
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
        status=status,
        metrics=metrics,
        when=read_timestamp(result.get("timestamp")),
        samples=samples,
        telemetry=finite_numbers(expect(own.get("telemetry", {}), dict, "telemetry"))
        | ({"cost_seconds": cost} if cost > 0 else {}),
        reason=str(own.get("reason", "" if status == Status.OK else complaint or invalidity)),
        **provenance(own),
        **given,
    )


def _measurements(
    result: dict[str, Any], scale: float, units: dict[str, str], recorded: Recorded
) -> tuple[dict[str, float], str]:
    """The metrics, and what stands in the place of the time if that is no number."""
    metrics = {}
    complaint = ""
    # An export of autotune's names its time `time`, and keeps each other metric as it was.
    time_name = "time" if _OWN_KEY in result else _time_name(result)
    for measurement in expect(result.get("measurements", []), list, "measurements"):
        name = expect(expect(measurement, dict, "a measurement").get("name"), str, "a measurement's name")
        value = measurement.get("value")
        unit = measurement.get("unit")
        if name in (time_name, objective_name(result.get("objectives"))):
            refuse_quoted_number(value, f"its {name}")
        if name == time_name and is_finite(value) and value > 0:
            metrics["seconds"] = value * (
                unit_seconds(str(unit)) if unit and not recorded.options.unit else scale
            )
            if name != "time":
                metrics[name] = _in_first_unit(name, value, unit, units)
        elif name in (time_name, "__error__"):
            complaint = shorten(str(value))
        elif is_finite(value):
            metrics[name] = _in_first_unit(name, value, unit, units)
    return metrics, complaint


def _in_first_unit(name: str, value: float, unit: Any, units: dict[str, str]) -> float:
    first = units.setdefault(name, str(unit)) if unit else unit
    return float(value) if first == unit else _converted(value, str(unit), str(first))


def _converted(value: float, unit: str, wanted: str) -> float:
    if (source := unit_named(unit)) is None or (target := unit_named(wanted)) is None:
        raise InputError(
            f"{shorten(unit)!r} cannot be converted to {shorten(wanted)!r}, as earlier results have"
        )
    return source.convert(float(value), target)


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
        {"name": "time", "value": as_written(value * 1e3), "unit": "ms"}
        if name == "seconds"
        else {"name": name, "value": value, "unit": ""}
        for name, value in finite_numbers(run.metrics).items()
    ]
    return {
        "timestamp": write_timestamp(run.timestamp),
        "configuration": run.config,
        "objectives": ["time" if objective.metric == "seconds" else objective.metric],
        "times": {"runtimes": [as_written(sample * 1e3) for sample in run.samples]},
        "invalidity": _INVALIDITY[run.status],
        "correctness": int(run.ok),
        "measurements": measurements,
        _OWN_KEY: {
            **tagged(run.job.to_json()),
            **({} if repr(tagged(run.config)) == repr(run.config) else {"config": tagged(run.config)}),
            "id": run.id,
            "status": run.status,
            "reason": run.reason,
            **{name: getattr(run, name) for name in PROVENANCE},
            "warnings": run.warnings,
            "telemetry": finite_numbers(run.telemetry),
            "maximize": objective.maximize,
            "limits": objective.limits,
        },
    }
