"""Times, metrics and verdicts in words."""

from typing import Any

from autotune.core.values import format_config


def clock(time: str | None) -> str:
    return time[:19].replace("T", " ") if time else ""


def metric_name(metric: str) -> str:
    """Seconds are shown in whatever unit suits them."""
    return "time" if metric == "seconds" else metric


def verdict(result: dict[str, Any]) -> str:
    if not result["best"]:
        return "no valid configuration"
    config, speedup = format_config(result["best"]["config"]), result["speedup"]
    if not result["confirmed"]:
        return f"{config} is the best so far; it was not confirmed"
    if result["verdict"] == "no_difference":
        return f"{config}: nothing was measurably better than the baseline"
    if not speedup:
        return f"{config} is best"
    interval = f"{speedup['low']:.3g}x to {speedup['high']:.3g}x"
    return f"{config} is {speedup['estimate']:.3g}x as good as the baseline (95% interval {interval})"


def verification(verified: bool) -> str:
    if verified:
        return "Output was verified against the reference."
    return "No output was verified, so a wrong result would not have been noticed; `verify` compares it."
