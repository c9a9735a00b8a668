"""The stored sweeps, as `autotune history` and the server's routes give them."""

from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from autotune.core.evidence import by_config
from autotune.core.run import Run
from autotune.core.values import format_config, key_of
from autotune.jobs.names import find_target
from autotune.jobs.projects import stored_name
from autotune.session.beginning import changed_parts, differing_names
from autotune.session.result import Result
from autotune.stats.capacity import at_its_level
from autotune.stats.unconfirmed import unconfirmed_verdict
from autotune.stats.verdict import SearchSummary, Verdict, tally_of
from autotune.store.store import Store
from autotune.store.sweep_record import Sweep
from autotune.store.sweeps import Sweeps

_OPTION_NAMES = {"seconds": "time"}


def list_sweeps(target: str | None, store: Store, *, trusted: bool = True) -> list[Sweep]:
    """Newest first. With no target, those of every workload."""
    if target is None:
        return Sweeps(store).all()
    workload = find_target(target, store, trusted=trusted)
    name = workload.name if workload else stored_name(target, store, trusted=trusted)
    return list(Sweeps(store).of_workload(name))


def listing_entry(sweep: Sweep, store: Store) -> dict[str, Any]:
    verdict = sweep.verdict
    best = verdict.best if verdict and sweep.scope != "table" else None
    state = "finished" if sweep.finished else "running" if Sweeps(store).is_running(sweep) else "unfinished"
    return {
        "id": sweep.id,
        "started": datetime.fromtimestamp(sweep.started, UTC).isoformat(timespec="seconds"),
        "job": sweep.job.to_json(),
        "input_count": len(sweep.inputs),
        "scope": sweep.scope,
        "mode": sweep.mode,
        "objective": sweep.objective.to_json(),
        "state": state,
        "verdict": verdict and verdict.kind,
        "speedup": asdict(verdict.speedup) if verdict and verdict.speedup else None,
        "config": best.run.config if best else None,
    }


def result_of(sweep: Sweep, store: Store) -> Result:
    """The sweep as it ended. One that was killed, or is still running, has the best of its runs so far."""
    sweeps = Sweeps(store)
    until = sweep.ended if sweep.verdict else float("inf")
    counts_others = sweep.options.get("resume", True)
    by_job: dict[str, list[Run]] = {}
    for run in store.runs(sweep.workload, sweep.jobs):
        is_counted = counts_others and (run.fingerprint, run.series) == (sweep.fingerprint, sweep.series)
        if run.timestamp <= until and (is_counted or sweeps.paid_for(sweep, run)):
            by_job.setdefault(run.job.key, []).append(run)
    results = [result for runs in by_job.values() for result in by_config(runs)]
    reused = frozenset(each.id for each in results if not sweeps.paid_for(sweep, each.observations[0]))

    verdict = sweep.verdict
    if verdict is None and sweep.scope == "input":
        verdict = unconfirmed_verdict(sweep.job, sweep.objective, results, sweep.start)
    elif verdict is None:
        verdict = Verdict(sweep.job, sweep.objective, "undecided", scope=sweep.scope, provisional=True)
    if not verdict.search.tally or sweep.verdict is None:
        stop_reason = verdict.search.stop_reason or sweep.search_stop
        verdict = replace(verdict, search=SearchSummary(tally_of(results), stop_reason=stop_reason))
    return Result(replace(sweep, verdict=verdict), list(map(at_its_level, results)), reused)


def changes_between(first: Sweep, second: Sweep) -> list[str]:
    """What differs in how two sweeps were asked for, and in what they measured, in words."""
    changes = []
    described = {
        "the workload": (first.workload, second.workload),
        "the machine": (first.machine, second.machine),
        "the objective": (str(first.objective), str(second.objective)),
        "the command": (first.mode, second.mode),
    }
    if len(first.inputs) == len(second.inputs) == 1:
        described["the inputs"] = (format_config(first.inputs[0]), format_config(second.inputs[0]))
    elif key_of([first.inputs, first.weights]) != key_of([second.inputs, second.weights]):
        changes.append(f"the inputs: {len(first.inputs)} rows, then {len(second.inputs)} others")
    described["what was sought"] = (_sought(first), _sought(second))
    for name in first.options.keys() & second.options.keys():
        described[f"--{_OPTION_NAMES.get(name, name)}"] = (_option(first, name), _option(second, name))
    changes += [f"{name}: {one}, then {other}" for name, (one, other) in described.items() if one != other]

    if first.workload == second.workload:
        changes += changed_parts(first, second.parts)
        both = first.data_files.keys() & second.data_files.keys()
        changes += sorted(name for name in both if first.data_files[name] != second.data_files[name])
        if first.variables is not None and second.variables is not None:
            changes += [f"${name}" for name in differing_names(first.variables, second.variables)]
    return changes


def _sought(sweep: Sweep) -> str:
    if sweep.scope == "one_config":
        return "one setting for the worst case" if sweep.worst_case else "one setting for all"
    return "a table" if sweep.scope == "table" else "a setting"


def _option(sweep: Sweep, name: str) -> str:
    value = sweep.options[name]
    return "not given" if value is None or value is False else "given" if value is True else f"{value:g}"


def comparison_json(first: Sweep, second: Sweep, store: Store) -> dict[str, Any]:
    return {
        "sweeps": [result_of(sweep, store).to_json() for sweep in (first, second)],
        "changed": changes_between(first, second),
    }
