"""What the usual names of metrics, units and outcomes mean."""

import re

from autotune.core.run import Status
from autotune.core.units import UNIT_SECONDS, time_unit
from autotune.files.csv_rows import Expected
from autotune.files.headings import normal_name, words_of


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TIME = _words("time runtime walltime wallclock wall duration elapsed latency")
_OF_THE_WHOLE_RUN = _TIME - {"latency"} | _words(
    "run real exec execution total clock mean median avg average"
)
_MORE_IS_BETTER = _words(
    "throughput flops mflops gflops tflops gflop tflop mflop gops tops bandwidth busbw algbw score speedup "
    "fom fitness accuracy efficiency qps rps tps fps iops gbps mbps perf performance speed"
)
_LESS_IS_BETTER = _words("energy joules watts power cost usd loss cycles misses rss itl ttft tpot rmse")
_STATISTICS = _words("mean median avg average peak std stdev stddev variance p50 p90 p95 p99 used usage")
# These mean a unit only in brackets: `time_min` is more often a least time.
_UNCLEAR_UNITS = _words("min h ps day days")
_LIMITS = _words("timeout limit cap budget")
_SETTINGS = _LIMITS | _words(
    "interval delay linger sleep wait period window step steps threshold mode type "
    "size enable enabled use backend policy level lr learning dropout momentum decay alpha beta utilization"
)

_OK = _words(
    "ok okay success successful succeeded pass passed done complete completed finished correct valid "
    "terminated"
)
_NEVER_RAN = _words("skipped skip pending running waiting queued constraints cancelled canceled")
_FAILURES = (
    (Status.PRUNED, r"^(pruned|stopped early|early stopped)$"),
    (Status.OUT_OF_MEMORY, r"\boom\b|out of memory|memory error"),
    (Status.TIMEOUT, r"time ?out|timed out|time limit|\bhang|\bhung\b"),
    (Status.BUILD_FAILED, r"compil|\bbuild"),
    (Status.WRONG_RESULT, r"wrong|incorrect|correctness|mismatch|verif"),
    (Status.UNSUPPORTED, r"unsupported|invalid config|(not|n t|only) support|not implemented|not apply"),
    (Status.CRASHED, r"fail|error|crash|segfault|segv|abort|kill|invalid|exception|^runtime$|^dnf$"),
)


def unit_seconds(unit: str) -> float:
    return time_unit(unit).size


def unit_in(name: str) -> str | None:
    """The unit of time that a name such as `time_ms` ends with; `seconds` may stand anywhere."""
    words = words_of(name)
    if words and words[-1] in UNIT_SECONDS and words[-1] not in _UNCLEAR_UNITS:
        return words[-1]
    if len(words) > 1 and words[-1] in _UNCLEAR_UNITS and name.endswith((")", "]")):
        return words[-1]
    return next((word for word in words if word.endswith("seconds") and word in UNIT_SECONDS), None)


def unknown_unit_in(name: str) -> str | None:
    """What stands in brackets where a unit of time would, as in `time (cycles)`."""
    bracketed = re.search(r"[(\[](\w+)[)\]]$", name.lower())
    known = {*UNIT_SECONDS, *_OF_THE_WHOLE_RUN, *_STATISTICS, "max", "cpu", "gpu", "user", "kernel"}
    return bracketed[1] if bracketed and bracketed[1] not in known and not unit_in(name) else None


def _is_rate(name: str) -> bool:
    return bool(
        re.search(r"(/|per[ _])(s|sec|second|min|h|hour|w|watt|j|joule|dollar)\b", name.lower())
        or re.search(r"(^|_)([kmgt]i?b|tok|tokens|ops|req|samples|img|images|it)_(s|sec)$", normal_name(name))
    )


def is_time(name: str) -> bool:
    words = words_of(name)
    if _is_rate(name) or _SETTINGS.intersection(words) - {"step"}:
        return False
    # One letter alone is more often a knob than seconds.
    return bool(_TIME.intersection(words) or (unit_in(name) and words not in (("s",), ("ns",))))


def is_whole_time(name: str) -> bool:
    """Whether it names the time of the whole run, as `time_ms` does and `compile_time` does not."""
    return is_time(name) and all(
        w in _OF_THE_WHOLE_RUN or w in UNIT_SECONDS or w == "in" for w in words_of(name)
    )


def more_is_better(name: str) -> bool | None:
    """None when the name does not tell."""
    words = words_of(name)
    if _is_rate(name) and not _LESS_IS_BETTER.intersection(words):
        return True
    if is_time(name) or _LESS_IS_BETTER.intersection(words):
        return False
    return True if _MORE_IS_BETTER.intersection(words) else None


def is_setting(name: str) -> bool:
    return bool(_SETTINGS.intersection(words_of(name)))


def is_metric(name: str) -> bool:
    if is_time(name) or _is_rate(name):
        return True
    words = words_of(name)
    if _STATISTICS.intersection(words):
        return not _LIMITS.intersection(words)
    return not is_setting(name) and more_is_better(name) is not None


# A table of measurements has a metric in its header.
MEASUREMENTS = Expected(likely_name=is_metric)


def never_ran(outcome: str) -> bool:
    return normal_name(outcome) in _NEVER_RAN


def status_named(outcome: str) -> Status | None:
    """The status that another tool's word or error message stands for, if it is plain."""
    text = " ".join(words_of(outcome[:500]))
    if text in _OK:
        return Status.OK
    return next((status for status, pattern in _FAILURES if re.search(pattern, text)), None)


def failure_named(message: str) -> Status:
    status = status_named(message)
    return Status.CRASHED if status is None or status == Status.OK else status
