"""Times a Python function, in one process or in several ranks."""

import importlib
import inspect
import os
import pickle
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from autotune.core.run import USAGE_METRICS, Status
from autotune.core.trial import Function, Outcome, Trial, TrialFailed
from autotune.core.values import format_seconds
from autotune.files.modules import import_file
from autotune.measure import lazy, logs, repeats, results, usage
from autotune.measure.calls import Calls
from autotune.measure.devices import Cpu
from autotune.measure.energy import meter_for, with_energy
from autotune.measure.failures import failure_of_exception
from autotune.measure.own_metrics import doubts_of_missing
from autotune.measure.process import children
from autotune.measure.process.environment import use_cores
from autotune.measure.process.polling import polling
from autotune.measure.process.watchdog import Watchdog
from autotune.measure.ranks import OneRank, Ranks

_MOST_REPEATS = 200
# A missing meter is reported elsewhere.
_METERED = ("joules", "mean_watts", "peak_watts")
# Caches, allocators and clocks settle over the first few calls.
_MOST_WARMUP_CALLS = 3
_WARMUP_SHARE = 0.2
_LEAST_TIMED_SHARE = 0.1
# A call that raises the process's peak memory by this much is not counted, within the two limits.
_GROWTH_GB = 0.001
_MOST_LEFT_OUT = 10
_MOST_SECONDS_LEFT_OUT = 0.3
# How long the call on scrambled buffers may take, against the slowest timed one.
_PROBE_FACTOR = 10
_PROBE_SECONDS = 2.0


def measure_function(trial: Trial, function: Function, watchdog: Watchdog) -> Outcome:
    watchdog.arm(
        trial.timeout, f"its set-up did not end within the timeout of {format_seconds(trial.timeout)}"
    )
    if len(function.local_ranks) == 1:
        return _guarded(trial, function, 0, watchdog)
    outcomes = children.run_side_by_side(
        [partial(_guarded, trial, function, index, watchdog) for index in range(len(function.local_ranks))],
        Path(trial.scratch),
        logs.log_path(trial.scratch),
    )
    if outcomes[0].status != Status.OK:
        return outcomes[0]
    telemetry = dict(outcomes[0].telemetry)
    for name in ("cores_busy", "peak_memory_gb"):
        telemetry[name] = sum(outcome.telemetry[name] for outcome in outcomes)
    for name in ("cpu_use", "communication_share"):
        telemetry[name] = statistics.fmean(outcome.telemetry[name] for outcome in outcomes)
    doubts = dict.fromkeys(doubt for outcome in outcomes for doubt in outcome.doubts)
    used = {name: sum(outcome.metrics[name] for outcome in outcomes) for name in USAGE_METRICS}
    return replace(outcomes[0], metrics=outcomes[0].metrics | used, telemetry=telemetry, doubts=tuple(doubts))


def _guarded(trial: Trial, function: Function, local_rank: int, watchdog: Watchdog) -> Outcome:
    try:
        return _measure_rank(trial, function, local_rank, watchdog)
    except TrialFailed as failure:
        return failure.outcome
    except BaseException as error:
        children.flush_output()
        frames = [
            f
            for f in traceback.extract_tb(error.__traceback__)
            if Path(f.filename).parent != Path(__file__).parent
        ]
        trace = "".join([*traceback.format_list(frames[-5:]), *traceback.format_exception_only(error)])
        return failure_of_exception(
            error, f"{logs.tail(logs.log_path(trial.scratch))}\n{trace}".strip("\n")
        ).outcome


def _load(function: Function) -> Callable[..., Any]:
    sys.path += [path for path in function.import_paths if path not in sys.path]
    if function.pickled:
        return pickle.loads(function.pickled)
    location, _, name = function.target.rpartition(":")
    module = (
        import_file(Path(location).absolute())
        if location.endswith(".py")
        else importlib.import_module(location)
    )
    return getattr(module, name)


def _measure_rank(trial: Trial, function: Function, local_rank: int, watchdog: Watchdog) -> Outcome:
    rank = function.local_ranks[local_rank]
    here = len(function.local_ranks)
    share = len(trial.cores) // here
    cores = trial.cores[local_rank * share : (local_rank + 1) * share] or trial.cores
    if here > 1:
        use_cores(cores)
    ranks = OneRank()
    if function.ranks > 1:
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(function.ranks))
        os.environ.update(LOCAL_RANK=str(local_rank), LOCAL_WORLD_SIZE=str(here))
        importlib.import_module("torch")
        ranks = Ranks(trial, function, local_rank)
    set_up = _load(function)
    if function.is_reference:
        result = results.summarise(lazy.finished(set_up(dict(function.inputs))))
        if results.holds_nothing(result):
            raise TrialFailed(Status.WRONG_RESULT, "verify.reference returns no values to compare with")
        return Outcome(result=result)
    helpers = usage.HelperMeter(closely=trial.needs_memory)
    call = set_up(dict(function.config), dict(function.inputs))
    if inspect.iscoroutinefunction(set_up):
        call = lazy.finished(call)
    if not callable(call):
        raise TrialFailed(
            Status.CRASHED, "the function must set up and then return the call to time: `return lambda: ...`"
        )
    calls = Calls(call, trial, ranks, rank, watchdog)
    # Compiling for an accelerator may take far longer than running on it.
    extra = function.warmup_seconds if type(calls.device) is Cpu else trial.timeout
    spent = calls.timed(extra)
    count = 1
    while count < _MOST_WARMUP_CALLS and (spent < trial.allowance * _WARMUP_SHARE or trial.neuron_ids):
        spent = spent + calls.timed(extra if trial.neuron_ids else 0)
        count = count + 1
    outcome = _time(trial, calls, ranks, helpers, len(cores) or os.cpu_count() or 1, watchdog)
    # No rank leaves while another may still be reading from it.
    ranks.slowest(0.0)
    metrics = outcome.metrics | calls.metrics
    if rank == 0:
        wanted = set(trial.judged_metrics).difference(_METERED)
        calls.doubts += doubts_of_missing(sorted(wanted), metrics)
    outcome = replace(outcome, metrics=metrics, result=calls.result, doubts=tuple(calls.doubts))
    warned = replace(outcome, doubts=(*outcome.doubts, calls.changes_inputs))
    # One rank alone cannot make a call.
    if calls.watch.in_doubt and function.ranks == 1 and trial.compares:
        # A call that scrambled buffers crash or hang does read them, and its times still stand.
        children.leave(warned, logs.answer_path(trial.scratch))
        watchdog.arm(max(outcome.samples) * _PROBE_FACTOR + _PROBE_SECONDS, "")
        calls.probe()
    return warned if calls.watch.changes_inputs else outcome


def _may_leave_out(calls: list[float], untimed_seconds: float, trial: Trial) -> bool:
    """Whether calls of these times can be spared. A function that leaks never stops growing."""
    seconds = sum(calls) + untimed_seconds
    return trial.allowance > 0 and len(calls) <= _MOST_LEFT_OUT and seconds < _MOST_SECONDS_LEFT_OUT


def _time(
    trial: Trial, calls: Calls, ranks: OneRank, helpers: usage.HelperMeter, cores: int, watchdog: Watchdog
) -> Outcome:
    samples: list[float] = []
    # An allocator may grow its heap over the first calls. They pay for fresh pages, which later ones do not.
    left_out: list[float] = []
    communicated = ranks.communication_seconds
    least_seconds = trial.allowance * _LEAST_TIMED_SHARE
    calls.untimed_seconds = prepared = 0.0
    helpers_before = helpers.cpu_seconds()
    began = time.perf_counter()
    # A thread that reads memory takes the interpreter's lock from the call, so it runs only when needed.
    with polling(helpers.read) if trial.needs_memory else nullcontext(), meter_for(trial) as meter:
        while not repeats.enough(
            samples, trial, most=_MOST_REPEATS, least_seconds=least_seconds, untimed=prepared
        ):
            peak_before_gb = usage.own_quick_peak_gb()
            sample = calls.timed()
            growth_gb = ranks.slowest(usage.own_quick_peak_gb() - peak_before_gb)
            prepared = ranks.slowest(calls.untimed_seconds) if calls.prepares else 0.0
            if growth_gb > _GROWTH_GB and _may_leave_out([*left_out, sample], prepared, trial):
                left_out.append(sample)
                calls.cpu_seconds.pop()
            else:
                samples.append(sample)
    every_call = [*left_out, *samples]
    timed = time.perf_counter() - began - calls.untimed_seconds
    helpers.read(now=True)
    cpu_seconds = statistics.median(calls.cpu_seconds[-len(samples) :])
    cpu_seconds += (of_helpers := max(helpers.cpu_seconds() - helpers_before, 0) / len(every_call))
    seconds = statistics.median(samples)
    peak_gb = max(calls.peak_gb, helpers.peak_gb)
    telemetry = repeats.timing_telemetry(samples, cpu_seconds * len(every_call) / timed, cores)
    communicating = ranks.communication_seconds - communicated
    telemetry["communication_share"] = min(1.0, communicating / sum(every_call))
    telemetry |= {"peak_memory_gb": peak_gb, **(helpers.telemetry if of_helpers else {})}
    metrics = {"seconds": seconds, "cpu_seconds": cpu_seconds, "peak_memory_gb": peak_gb}
    outcome = Outcome(metrics=metrics, samples=tuple(samples))
    if trial.needs_energy:
        outcome = with_energy(outcome, trial, partial(calls.in_a_burst, seconds), ranks.slowest)
    elif energy := meter.metrics():
        # The meter ran through the untimed work too.
        energy["joules"] = energy["mean_watts"] * statistics.fmean(samples)
        outcome = replace(outcome, metrics=outcome.metrics | energy, power_trace=meter.trace)
    watchdog.arm(trial.timeout, "profiling it took longer than the timeout")
    return replace(outcome, telemetry=telemetry | calls.report(seconds))
