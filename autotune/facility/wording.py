"""Audit entries and session results in words, for the terminal and the console alike."""

from typing import Any

from autotune.core.job import Job
from autotune.core.values import format_config
from autotune.facility.audit import Entry
from autotune.facility.state import Event
from autotune.reports.labels import figure
from autotune.reports.verdict_words import conclusion
from autotune.stats.objective import Objective
from autotune.store.upgrades.verdicts import read_verdict


def expectation(expected: dict[str, Any] | None) -> str:
    """A Decision's `expected`, as `1.2 s (1 s to 1.5 s)`."""
    if not expected or expected.get("estimate") is None:
        return ""
    metric = expected["metric"]
    text = measurement(metric, expected["estimate"])
    if expected.get("low") in (None, expected.get("high")):
        return text
    return f"{text} ({figure(metric, expected['low'])} to {figure(metric, expected['high'])})"


def measurement(metric: str, value: float) -> str:
    return ("" if metric == "seconds" else f"{metric} ") + figure(metric, value)


def _found(entry: Entry) -> str:
    if not (result := entry["result"]):
        return ""
    # A gain cannot be put in words without the objective.
    if "objective" not in result:
        return format_config(result["best"]["config"]) if result["best"] else "no valid configuration"
    return conclusion(read_verdict(result, Job(**entry["job"]), Objective.from_json(result["objective"])))


def describe(entry: Entry) -> str:
    config = format_config(entry.get("config", {}))
    match entry["event"]:
        case Event.SESSION_REQUESTED:
            return f"{entry['options']['mode']} {Job(**entry['job'])}" + (
                ", approved as a whole" if entry["approved"] else ""
            )
        case Event.SESSION_APPROVED:
            return "its later moves run unasked"
        case Event.SESSION_STARTED:
            return "resumed" if entry["resumed"] else ""
        case Event.SESSION_ENDED:
            return ": ".join(filter(None, [entry["state"], entry["error"] or _found(entry)]))
        case Event.MOVE_ALLOWED:
            return f"{config}: {entry['reason']}"
        case Event.APPROVAL_REQUESTED:
            return f"{entry['approval']} {config}: {entry['reason']} ({entry['level']})"
        case Event.APPROVED | Event.REJECTED | Event.EXPIRED | Event.WITHDRAWN:
            note = f": {entry['note']}" if entry["note"] else ""
            return f"{entry['approval']} {config} at confidence {entry['evidence']['confidence']:.2f}{note}"
        case Event.RUN_FINISHED:
            value = [measurement(*item) for item in entry["metrics"].items() if item[0] == entry["metric"]]
            remarks = ["reused"] * entry["reused"] + ["confirmation"] * (entry["phase"] == "confirm")
            return f"{config}: {', '.join([entry['status'], *value, *remarks])}"
    return entry.get("summary", "")


def mentions(entry: Entry, words: str) -> bool:
    """Whether each of the words is in what is shown of the entry, or in the name of its job."""
    job = Job(**entry["job"]) if "job" in entry else ""
    time = entry["time"].replace("T", " ")
    shown = [time, entry["by"], entry["via"], entry["event"], entry.get("session", ""), job, describe(entry)]
    text = " ".join(map(str, shown)).lower()
    return all(word in text for word in words.lower().split())
