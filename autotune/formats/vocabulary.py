"""What the usual names of metrics, units and outcomes mean."""

import re

from autotune.core.run import Status
from autotune.core.units import UNIT_SECONDS, Unit, time_unit, unit_of_name
from autotune.files.csv_rows import Expected
from autotune.files.headings import normal_name, words_of


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_TIME = _words("time runtime walltime wallclock wall duration elapsed latency")
_OF_THE_WHOLE_RUN = _TIME - {"latency"} | _words(
    "run real exec execution total clock mean median avg average"
)
_RATES = _words(
    "throughput flops mflops gflops tflops gflop tflop mflop gops tops bandwidth busbw algbw "
    "qps rps tps fps iops gbps mbps"
)
_MORE_IS_BETTER = _RATES | _words("score speedup fom fitness accuracy efficiency perf performance speed")
_LESS_IS_BETTER = _words("energy joules watts power cost usd loss cycles misses rss itl ttft tpot rmse")
# A rate of these is no throughput.
_MISHAPS = _words("errors failures faults retries drops timeouts evictions")
_SPREADS = _words("std stdev stddev variance error err ci cv iqr confidence")
_STATISTICS = _words("mean median avg average peak std stdev stddev variance p50 p90 p95 p99 used usage")
_GROUPS = _words("stats statistics summary result results metric metrics")
_COSTS = ("seconds", "joules", "watts")
# These mean a unit only in brackets: `time_min` is more often a least time.
_UNCLEAR_UNITS = _words("min h ps day days")
_LIMITS = _words("timeout limit cap budget")
_SETTINGS = _LIMITS | _words(
    "interval delay linger sleep wait period window step steps threshold mode type "
    "size enable enabled use backend policy level lr learning dropout momentum decay alpha beta utilization "
    "warmup"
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


def _has_slash_of_its_own(name: str) -> bool:
    """Whether its slash is no "per": `time/s` is in seconds, and `stats/min` is a key of nested JSON."""
    before = words_of(name.rpartition("/")[0])
    return bool(before) and before[-1] in _TIME | _GROUPS


def _unit(name: str, in_cells: Unit | None) -> Unit | None:
    return in_cells or (None if _has_slash_of_its_own(name) else unit_of_name(name))


def _is_rate(name: str) -> bool:
    if _has_slash_of_its_own(name):
        return False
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


def more_is_better(name: str, unit: Unit | None = None) -> bool | None:
    """Tells the direction from the metric's unit, or else from its name. None when neither settles it."""
    words = words_of(name)
    is_unwanted = bool((_LESS_IS_BETTER | _MISHAPS).intersection(words))
    if _is_rate(name):
        return not is_unwanted
    if unit := _unit(name, unit):
        above, _, below = unit.dimension.partition("/")
        if above in _COSTS:
            return False
        if below in _COSTS:
            return not is_unwanted
    is_cost = is_time(name) or bool(_LESS_IS_BETTER.intersection(words))
    is_gain = bool(_MORE_IS_BETTER.intersection(words))
    # As in `energy_efficiency` and `accuracy_loss`, the words may pull both ways.
    return None if is_cost == is_gain else is_gain


def is_throughput(name: str, unit: Unit | None = None) -> bool:
    unit = _unit(name, unit)
    is_rate = _RATES.intersection(words_of(name)) or (unit and unit.dimension.endswith("/seconds"))
    return bool(is_rate and more_is_better(name, unit))


def is_spread(name: str) -> bool:
    """Whether it names how much another metric varies, as `Score Error` does."""
    return bool(_SPREADS.intersection(words_of(name)))


def is_statistic(name: str) -> bool:
    return bool(_STATISTICS.intersection(words_of(name)))


def is_setting(name: str) -> bool:
    return bool(_SETTINGS.intersection(words_of(name)))


def is_metric(name: str) -> bool:
    if is_time(name) or _is_rate(name):
        return True
    words = words_of(name)
    if is_statistic(name):
        return not _LIMITS.intersection(words)
    return not is_setting(name) and bool((_MORE_IS_BETTER | _LESS_IS_BETTER).intersection(words))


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
