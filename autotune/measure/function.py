"""Times a Python function, in one process or in several ranks."""

import importlib
import os
import pickle
import resource
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from autotune.core.run import Status
from autotune.core.trial import Function, Outcome, Trial, TrialFailed
from autotune.core.values import format_seconds
from autotune.files.modules import import_file
from autotune.measure import logs, repeats, results
from autotune.measure.devices import Call, Cpu, device_of
from autotune.measure.failures import failure_of_exception
from autotune.measure.power import PowerMeter
from autotune.measure.process import children, processes
from autotune.measure.process.environment import use_cores
from autotune.measure.process.watchdog import Watchdog
from autotune.measure.ranks import OneRank, Ranks

_MOST_REPEATS = 200
# Caches, allocators and clocks settle over the first few calls.
_MOST_WARMUP_CALLS = 3
_WARMUP_SHARE = 0.2
_LEAST_TIMED_SHARE = 0.1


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
    return replace(outcomes[0], telemetry=telemetry)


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
    rank, here = function.local_ranks[local_rank], len(function.local_ranks)
    share = len(trial.cores) // here
    cores = trial.cores[local_rank * share : (local_rank + 1) * share] or trial.cores
    if here > 1:
        use_cores(cores, threads=max(1, share), keep=trial.env)
    ranks = OneRank()
    if function.ranks > 1:
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(function.ranks))
        os.environ.update(LOCAL_RANK=str(local_rank), LOCAL_WORLD_SIZE=str(here))
        importlib.import_module("torch")
        device_of(trial).select(local_rank)
        ranks = Ranks(trial, function, rank, device_of(trial))
    set_up = _load(function)
    if function.is_reference:
        return Outcome(result=results.summarise(set_up(dict(function.inputs))))
    call = set_up(dict(function.config), dict(function.inputs))
    if not callable(call):
        raise TrialFailed(
            Status.CRASHED, "the function must set up and then return the call to time: `return lambda: ...`"
        )
    device = device_of(trial)
    # Compiling for an accelerator may take far longer than running on it.
    extra = function.warmup_seconds if type(device) is Cpu else trial.timeout
    watchdog.arm(*repeats.time_limit(trial, extra))
    ranks.slowest(0.0)
    seconds, value = device.timed(call)
    watchdog.arm(trial.timeout + 60, "verifying its result took longer than the timeout")
    result = _verified(trial, value) if rank == 0 else None
    del value
    spent, calls = ranks.slowest(seconds), 1
    while calls < _MOST_WARMUP_CALLS and (spent < trial.allowance * _WARMUP_SHARE or trial.neuron_ids):
        watchdog.arm(*repeats.time_limit(trial, extra if trial.neuron_ids else 0))
        spent, calls = spent + ranks.slowest(device.timed(call)[0]), calls + 1
    outcome = _time(trial, call, device, ranks, len(cores) or os.cpu_count() or 1, watchdog)
    # No rank leaves while another may still be reading from it.
    ranks.slowest(0.0)
    return replace(outcome, result=result)


def _verified(trial: Trial, value: Any) -> Any:
    if trial.check is None:
        return None
    result = results.summarise(value)
    if trial.expected is not None and (problem := results.difference(result, trial.expected, trial.check)):
        raise TrialFailed(Status.WRONG_RESULT, problem)
    return result


def _time(trial: Trial, call: Call, device: Cpu, ranks: OneRank, cores: int, watchdog: Watchdog) -> Outcome:
    samples: list[float] = []
    limit, communicated = repeats.time_limit(trial), ranks.communication_seconds
    with PowerMeter(trial.gpu_ids) as meter:
        began, cpu_began = time.perf_counter(), time.process_time()
        while not repeats.enough(
            samples, trial, most=_MOST_REPEATS, least_seconds=trial.allowance * _LEAST_TIMED_SHARE
        ):
            watchdog.arm(*limit)
            samples.append(ranks.slowest(max(device.timed(call)[0], 1e-9)))
        cores_busy = (time.process_time() - cpu_began) / (time.perf_counter() - began)
    seconds = statistics.median(samples)
    telemetry = repeats.timing_telemetry(samples, cores_busy, cores)
    telemetry["communication_share"] = min(1.0, (ranks.communication_seconds - communicated) / sum(samples))
    telemetry["peak_memory_gb"] = processes.peak_memory_gb(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    watchdog.arm(trial.timeout, "profiling it took longer than the timeout")
    return Outcome(
        metrics={"seconds": seconds, **meter.metrics(len(samples))},
        samples=tuple(samples),
        telemetry=telemetry | device.report(call, seconds),
        power_trace=tuple(meter.trace),
    )
