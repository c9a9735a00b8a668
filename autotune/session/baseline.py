"""The baseline file of a regression gate, which says what a job's best configuration once gave."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from autotune.core.behaviour import Behaviour
from autotune.core.errors import AutotuneError, InputError, naming
from autotune.core.values import Config, format_config, key_of
from autotune.files.json_files import parse_json
from autotune.files.output import FileKind, output_file
from autotune.files.text import read_text
from autotune.jobs.answers import as_last_swept, best_run
from autotune.jobs.jobs import RunnableJob
from autotune.session.check import Checked, sweep_to_check, with_doubts
from autotune.session.gate import Gate, failure
from autotune.session.job_state import BRIEF
from autotune.session.measuring import Measuring
from autotune.stats.objective import Objective
from autotune.store.tagged import exported_value, tagged

_FORMAT = "autotune-baseline-1"
_BASELINE_FILE = FileKind("a baseline", lambda path: _FORMAT in read_text(path))
_FIELDS = {"workload": str, "inputs": dict, "machine": str, "objective": dict, "config": dict, "values": list}
_RESULT_FIELDS = {"structure": str, "numbers": list, "whole": list, "arrays": list, "preview": str}
_BEHAVIOUR_FIELDS = {
    "seconds": int | float,
    "failed_steps": dict,
    "left_running": bool,
    "lines": list,
    "sizes": dict,
}


class BaselineFile:
    """One entry for each job. A workload is known by the name in its spec, the same in every checkout."""

    def __init__(self, path: Path, *, update: bool) -> None:
        self.path = path
        self.update = update
        self._entries: list[dict[str, Any]] = []
        if path.exists():
            with naming(path):
                self._entries = _read(path)
        elif not update:
            raise InputError(f"there is no {path}; write it with --update, and keep it in git")

    def _identity(self, job: RunnableJob) -> dict[str, Any]:
        folder = f"{job.workload.folder}/"
        inputs = {n: v.removeprefix(folder) if isinstance(v, str) else v for n, v in job.job.inputs.items()}
        return {"workload": job.job.workload.partition("@")[0], "inputs": inputs, "machine": job.job.machine}

    def _like(self, job: RunnableJob, *fields: str) -> list[dict[str, Any]]:
        own = self._identity(job)
        return [e for e in self._entries if all(key_of(e[name]) == key_of(own[name]) for name in fields)]

    def _entry(self, job: RunnableJob) -> dict[str, Any] | None:
        return next(iter(self._like(job, "workload", "inputs", "machine")), None)

    def _to_keep(self, job: RunnableJob) -> tuple[Config, Objective]:
        return _best(job, self._entry(job) or next(iter(self._like(job, "workload", "inputs")), None))

    def as_kept(self, job: RunnableJob) -> RunnableJob:
        """With the objective that it is held to, so that the runs measure what that reads."""
        if self.update:
            # With no best to keep, `check` says so.
            with suppress(InputError):
                return replace(job, objective=self._to_keep(job)[1])
        entry = self._entry(job)
        return replace(job, objective=Objective.from_json(entry["objective"])) if entry else job

    def check(self, job: RunnableJob, measuring: Measuring) -> Checked:
        """The job is `as_kept`."""
        if self.update:
            return self._write(job, measuring)
        if (entry := self._entry(job)) is None:
            alike = self._like(job, "workload", "inputs")
            others = f", only for {', '.join(e['machine'] for e in alike)}" if alike else ""
            raise InputError(f"{self.path} has no baseline for {job.job}{others}; add one with --update")
        if entry["config"] not in job.space:
            raise InputError(
                f"the spec no longer allows {format_config(entry['config'])}; sweep again, then use --update"
            )
        measuring.first.reference.hold_to(entry)
        baseline = {goal.metric: values for goal, values in _goals(entry)}
        return Gate(measuring, entry["config"]).check(baseline, entry.get("crashes", 0))

    def _write(self, job: RunnableJob, measuring: Measuring) -> Checked:
        config = self._to_keep(job)[0]
        state = measuring.first
        if not measuring.establish_reference(state, BRIEF):
            return failure(next(result for result in state.observations if not result.ok), measuring)
        gate = Gate(measuring, config)
        checked = with_doubts(gate.measure_baseline(), measuring)
        if checked.status != "ok":
            return checked
        values, *others = ([float(f"{value:.6g}") for value in own] for own in gate.values().values())
        entry = self._identity(job) | {
            "objective": job.objective.to_json(),
            "config": config,
            "values": values,
        }
        if others:
            entry["other_values"] = others
        if gate.crashes:
            entry["crashes"] = gate.crashes
        entry |= state.reference.as_baseline(config)
        self._save(job, entry)
        return replace(checked, reason=f"wrote {self.path}: {checked.reason}")

    def _save(self, job: RunnableJob, entry: dict[str, Any]) -> None:
        """Puts the entry in the file, in place of the job's old one."""
        with output_file(self.path, _BASELINE_FILE) as draft:
            # Another process may have added its own job since the file was read.
            if self.path.exists():
                with naming(self.path):
                    self._entries = _read(self.path)
            old = self._entry(job)
            entries = [*(each for each in self._entries if each is not old), entry]
            entries.sort(key=lambda each: key_of([each["workload"], each["inputs"], each["machine"]]))
            blocks = (
                ",\n".join(f'   "{name}": {json.dumps(tagged(value))}' for name, value in each.items())
                for each in entries
            )
            jobs = ",\n".join(f"  {{\n{block}\n  }}" for block in blocks)
            draft.write_text(f'{{\n "format": "{_FORMAT}",\n "jobs": [\n{jobs}\n ]\n}}\n')


def _read(path: Path) -> list[dict[str, Any]]:
    data = exported_value(parse_json(read_text(path)))
    if not isinstance(data, dict) or data.get("format") != _FORMAT:
        raise InputError("it is no baseline that `check --update` wrote")
    try:
        for entry in data["jobs"]:
            _check_entry(entry)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise InputError("it is damaged; restore it, or delete it and use --update") from None
    return list(data["jobs"])


def _check_entry(entry: dict[str, Any]) -> None:
    """Raises KeyError, TypeError or ValueError for one that `check --update` cannot have written."""
    _check_fields(entry, _FIELDS)
    _check_fields({"crashes": 0} | entry, {"crashes": int})
    if entry.get("result") is not None:
        _check_fields(entry["result"], _RESULT_FIELDS)
    if "behaviour" in entry:
        _check_fields(entry["behaviour"], _BEHAVIOUR_FIELDS)
        Behaviour(**entry["behaviour"])
    for _, values in _goals(entry):
        if len(values) < 2 or not all(map(math.isfinite, values)):
            raise ValueError


def _check_fields(data: dict[str, Any], kinds: dict[str, Any]) -> None:
    if not all(isinstance(data[name], kind) for name, kind in kinds.items()):
        raise TypeError


def _goals(entry: dict[str, Any]) -> list[tuple[Objective, list[float]]]:
    """Each of its objectives, with the values that it had."""
    values = [entry["values"], *entry.get("other_values", ())]
    return list(zip(Objective.from_json(entry["objective"]).goals, values, strict=True))


def _best(job: RunnableJob, entry: dict[str, Any] | None) -> tuple[Config, Objective]:
    """The current winner; else the file's, or one from before the code changed; else the best run."""
    sweep = sweep_to_check(job, any_inputs=False)
    known = [(entry["config"], Objective.from_json(entry["objective"]))] if entry else []
    if sweep and sweep.verdict:
        point = sweep.verdict.points[0]
        row = point.row_on(job.job.inputs)
        is_current = sweep.fingerprint == job.fingerprint
        known.insert(0 if is_current else 1, ((row or point.run).config, sweep.objective))
    for config, objective in known:
        if config in job.space:
            return config, objective
    try:
        swept = as_last_swept(job)
        return best_run(swept).config, swept.objective
    except AutotuneError as error:
        raise InputError(f"there is no best to keep as the baseline: {error}") from None
