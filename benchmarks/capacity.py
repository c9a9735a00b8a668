"""What a ramp costs on a real server, against a sweep in which the level is an ordinary knob.

    python -m benchmarks.capacity llama-server --limit 'p99_ttft_ms <= 150' -i model=tiny.gguf
    python -m benchmarks.capacity postgresql --limit 'p99_ms <= 30' -i duration=1 --vary shared_buffers_mb

Both sweeps try every configuration. The ordinary knob's levels are a tenth apart, which is what it needs
to come within 5% of a capacity.
"""

import argparse
import os
import tempfile
import time
from typing import Any

from autotune.api.sessions import run_session
from autotune.core.values import format_config
from autotune.measure.machine import this_machine
from autotune.session.request import Request
from autotune.session.result import Result
from autotune.workloads.catalog import find_installed
from autotune.workloads.workload import Workload

_SPACING = 1.1


def variant(workload: Workload, knobs: dict[str, Any]) -> Workload:
    table = workload.spec.model_dump(exclude_unset=True)
    table["knobs"] = table["knobs"] | knobs
    return Workload.from_table(table, workload.folder, workload.origin)


def timed_sweep(workload: Workload, inputs: dict[str, Any], options: Any) -> tuple[float, Result]:
    with tempfile.TemporaryDirectory() as home:
        os.environ["AUTOTUNE_HOME"] = home
        request = Request(
            workload,
            inputs,
            limits=tuple(options.limit),
            exhaustive=True,
            confirm=not options.no_confirm,
            runner="local",
        )
        began = time.perf_counter()
        result = run_session(request)
        return time.perf_counter() - began, result


def report(name: str, seconds: float, result: Result) -> None:
    runs = [run for each in result.runs for run in each.observations]
    searching = sum(run.telemetry.get("cost_seconds", 0.0) for run in runs if run.phase == "search")
    loads = [load.metrics for run in runs if run.curve for load in run.curve.loads]
    loads = loads or [run.metrics for run in runs]
    loading = sum(metrics.get("seconds", 0.0) for metrics in loads)
    # Runs that share a start have the same figure for it.
    starts = {run.metrics["startup_seconds"] for run in runs if run.ok}
    metric = result.answer.objective.metric
    answer = (
        f"{format_config(result.best.config)}: {result.best.metrics[metric]:,.0f}" if result.best else "none"
    )
    print(
        f"| {name} | {seconds:.0f} | {searching:.0f} | {len(starts)} | {len(loads)} "
        f"| {1 - (loading + sum(starts)) / seconds:.1%} | {result.verdict} | {answer} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("spec")
    parser.add_argument("--input", "-i", action="append", default=[])
    parser.add_argument("--limit", action="append", default=[])
    parser.add_argument("--vary", action="append", help="the knobs to tune; the others keep their default")
    parser.add_argument("--no-confirm", action="store_true")
    parser.add_argument("--ramp-only", action="store_true")
    options = parser.parse_args()
    workload = find_installed(options.spec)
    if workload is None or workload.ramp is None:
        parser.error(f"{options.spec} is no built-in spec with a ramp")
    ramp = workload.ramp
    inputs = workload.resolve_inputs(dict(pair.split("=", 1) for pair in options.input))
    default = workload.space(inputs, this_machine()).default
    fixed = {
        name: [value] for name, value in default.items() if name not in [ramp, *(options.vary or default)]
    }
    levels: list[float] = []
    for level in workload.levels(inputs, this_machine()):
        if not levels or level >= _SPACING * levels[-1]:
            levels.append(level)

    print(
        "| level | seconds | of the search | starts | loads | outside starts and loads | verdict | answer |"
    )
    ramped = timed_sweep(variant(workload, fixed), inputs, options)
    report("a ramp", *ramped)
    if not options.ramp_only:
        ordinary = timed_sweep(variant(workload, fixed | {ramp: levels}), inputs, options)
        report(f"an ordinary knob of {len(levels)} values", *ordinary)
        print(f"The ramp took {ramped[0] / ordinary[0]:.2f} of the time.")


if __name__ == "__main__":
    main()
