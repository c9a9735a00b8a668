"""Sessions for tests: on real processes, or on times that follow a formula."""

from autotune.api.sessions import run_session
from autotune.bundled.benchmarks.simulation import FormulaRunner, run_on, simulated_job
from autotune.session.request import Request

__all__ = ["FormulaRunner", "run_on", "simulated_job", "statuses", "sweep_here"]


def sweep_here(target, inputs=None, runner="local", **options):
    return run_session(Request(target, inputs or {}, runner=runner, **options))


def statuses(result, knob):
    return {run.config[knob]: str(run.status) for run in result.runs}
