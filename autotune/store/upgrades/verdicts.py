"""Reads the results that releases 0.1 and 0.2 stored, as verdicts."""

from collections.abc import Mapping
from typing import Any

from autotune.core.job import Job
from autotune.stats.objective import Objective
from autotune.stats.points import Point
from autotune.stats.rejections import problem_of
from autotune.stats.verdict import Verdict

_POINT = {"status": "ok", "spread": {}, "against_baseline": {}, "ties": [], "confirmed": False}


def _point(data: Mapping[str, Any]) -> dict[str, Any]:
    """A point, or a whole run, whose `samples` are the times themselves."""
    samples = data.get("samples", 0)
    return {**_POINT, **data, "samples": samples if isinstance(samples, int) else len(samples), "inputs": ()}


def read_verdict(data: Mapping[str, Any], job: Job, objective: Objective) -> Verdict:
    """Reads a verdict's JSON from any release, as in the audit log. Earlier ones may lack the objective."""
    if "doubts" in data:
        return Verdict.from_json(data, job)
    known = {name: value for name, value in data.items() if value is not None}
    is_provisional = not known.get("confirmed", False)
    upgraded: dict[str, Any] = known | {
        "objective": objective.to_json(),
        "provisional": is_provisional,
        "doubts": list(known.get("warnings", ())),
        "frontier": list(map(_point, known.get("frontier", ()))),
        "commands": known.get("commands", [known.get("command")]),
    }
    upgraded |= {
        name: _point(known[name]) if name in known else None for name in ("best", "baseline", "closest")
    }
    if is_provisional and upgraded["best"]:
        # Their `no_difference` also stood for "not timed side by side".
        upgraded["verdict"] = "undecided"
    baseline = upgraded["baseline"] and Point.from_json(upgraded["baseline"], job).run
    upgraded["baseline_problem"] = problem_of(baseline, objective)
    return Verdict.from_json(upgraded, job)


def read_joint_verdict(
    finding: Mapping[str, Any], job: Job, objective: Objective, *, one_config: bool, worst_case: bool
) -> Verdict:
    """Reads what release 0.2 found over many inputs."""

    def against(speedup: Mapping[str, float] | None, *, worse: bool = False) -> dict[str, Any]:
        if speedup is None:
            return {}
        return {objective.metric: {"better": speedup["low"] > 1, "worse": worse, "speedup": speedup}}

    rows = []
    for row in finding["rows"]:
        row = row | {"against_baseline": against(row["speedup"], worse=row["slower"])}
        if row["baseline"] is None:
            row["baseline_problem"] = "gives no valid result"
        if one_config and row["config"] != finding["config"]:
            # The rows were those of the rival, although the default was kept.
            row |= {
                "config": finding["config"],
                "metrics": row["baseline"],
                "against_baseline": {},
                "slower": False,
            }
        rows.append(row)
    best = _POINT | {
        "config": finding["config"] or {},
        "metrics": {},
        "samples": 0,
        "confirmed": True,
        "against_baseline": against(finding["speedup"]),
        "inputs": [row for row in rows if row["metrics"]],
    }
    has_problem = any(row["baseline"] is None for row in rows)
    data = {
        "verdict": finding["verdict"],
        "objective": objective.to_json(),
        "scope": "one_config" if one_config else "table",
        "worst_case": worst_case,
        "best": best,
        "speedup": finding["speedup"],
        "pairs": finding["rounds"],
        "baseline_problem": "gives no valid result on some inputs" if has_problem else "",
    }
    return Verdict.from_json(data, job)
