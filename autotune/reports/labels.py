"""Times and metrics as pages name them."""


def clock(time: str | None) -> str:
    return time[:19].replace("T", " ") if time else ""


def metric_name(metric: str) -> str:
    """Seconds are shown in whatever unit suits them."""
    return "time" if metric == "seconds" else metric
