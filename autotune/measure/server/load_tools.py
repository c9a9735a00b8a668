"""Reads the result files of other people's load tools, under this project's metric names."""

import glob
import json
import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from autotune.core.run import Status
from autotune.core.trial import TrialFailed
from autotune.core.values import is_number
from autotune.measure.server.load import percentiles_ms

_SHARES = ("median", "p99")


def _vllm_bench(report: Any) -> dict[str, Any]:
    names = [f"{share}_{latency}_ms" for latency in ("ttft", "itl", "tpot") for share in _SHARES]
    return {
        "seconds": report["duration"],
        "tokens_per_second": report["output_throughput"],
        **{name: report.get(name) for name in names},
        "total_output_tokens": report.get("total_output_tokens"),
        "completed": report["completed"],
        # Older releases have no `failed`.
        "failed_requests": report["failed"]
        if "failed" in report
        else report["num_prompts"] - report["completed"],
    }


def _inference_perf(report: Any) -> dict[str, Any]:
    worked = report["successes"]
    counts = {"completed": worked["count"], "failed_requests": report["failures"]["count"]}
    if not worked["count"]:
        return counts
    rates = worked["throughput"]
    seconds = worked["count"] / rates["requests_per_sec"]
    metrics = {"seconds": seconds, "tokens_per_second": rates["output_tokens_per_sec"]}
    latencies = {"ttft": "time_to_first_token", "itl": "inter_token_latency", "tpot": "time_per_output_token"}
    for latency, key in latencies.items():
        summary = worked["latency"].get(key) or {}
        metrics |= {f"{share}_{latency}_ms": summary[share] * 1e3 for share in _SHARES if share in summary}
    return {**metrics, "total_output_tokens": round(rates["output_tokens_per_sec"] * seconds), **counts}


def _fmperf(report: Any) -> dict[str, Any]:
    """Reads fmperf's file, which has a row for each token, with the milliseconds since the one before."""
    requests = defaultdict(list)
    for row in report["results"]:
        requests[row["worker_idx"], row["request_idx"]].append(row)
    worked = [rows for rows in requests.values() if all(row["ok"] for row in rows)]
    counts = {"completed": len(worked), "failed_requests": len(requests) - len(worked)}
    if not worked:
        return counts
    # fmperf's own summary leaves out what came after the grace period, and divides by the set duration.
    counted = [kept for rows in worked if (kept := [row for row in rows if not row["exclude"]])]
    seconds = worked[0][0]["exp_duration"]
    later = [[row["duration_ms"] / 1e3 for row in rows[1:]] for rows in counted]
    later_tokens = [sum(row["n_tokens"] for row in rows[1:]) for rows in counted]
    return {
        "seconds": seconds,
        "tokens_per_second": sum(row["n_tokens"] for rows in counted for row in rows) / seconds,
        **percentiles_ms("ttft", [rows[0]["duration_ms"] / 1e3 for rows in counted]),
        **percentiles_ms("itl", [gap for gaps in later for gap in gaps]),
        **percentiles_ms("tpot", [sum(gaps) / n for gaps, n in zip(later, later_tokens, strict=True) if n]),
        "total_output_tokens": sum(row["n_tokens"] for rows in worked for row in rows),
        **counts,
    }


# Each tool's reader, and its file's name under the trial's folder.
_TOOLS: dict[str, tuple[Callable[[Any], dict[str, Any]], str]] = {
    "vllm-bench": (_vllm_bench, "*.json"),
    "inference-perf": (_inference_perf, "*summary_lifecycle_metrics.json"),
    "fmperf": (_fmperf, "results.json"),
}


def result_pattern(tool: str, stated: str | None, scratch: str) -> str:
    return stated or f"{glob.escape(scratch)}/**/{_TOOLS[tool][1]}"


def read_results(tool: str, path: Path, max_failed_share: float) -> dict[str, float]:
    try:
        found = _TOOLS[tool][0](json.loads(path.read_bytes()))
        completed = int(found.pop("completed"))
        failed = int(found["failed_requests"])
    except KeyError as key:
        raise TrialFailed(Status.CRASHED, f"{path.name} has no {key}, as a result of {tool} would") from None
    except (OSError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise TrialFailed(Status.CRASHED, f"cannot read {path.name} as a result of {tool}: {error}") from None
    # These tools exit with status 0 even when every request failed.
    if not completed or failed > max_failed_share * (completed + failed):
        raise TrialFailed(
            Status.CRASHED, f"{failed} of {completed + failed} requests failed, by {tool}'s count"
        )
    metrics = {name: value for name, value in found.items() if is_number(value) and math.isfinite(value)}
    if not metrics.get("seconds", 0) > 0:
        raise TrialFailed(Status.CRASHED, f"{path.name} gives no duration for the load")
    return {**metrics, "requests_per_second": completed / metrics["seconds"]}
