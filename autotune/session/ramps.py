"""What a session adds to a ramp: leads from the runs so far, and doubts about the levels that were found."""

from collections.abc import Iterable
from dataclasses import replace

from autotune.core.curve import Leads, Scatter
from autotune.core.doubts import Doubt, DoubtKind
from autotune.core.evidence import Evidence
from autotune.core.run import Run
from autotune.core.values import Config, format_value
from autotune.jobs.jobs import OpenJob
from autotune.space.expressions import OF_DEFAULT
from autotune.space.knobs import Ramp
from autotune.stats.capacity import curve_of
from autotune.stats.gauge import Gauge, variables_of
from autotune.stats.verdict import Verdict


def counts_as_measured(run: Run, job: OpenJob) -> bool:
    """With a ramp, a run does not if its level was given, or was found for another objective."""
    if run.config != job.unplaced(run.config):
        return False
    return run.curve is None or run.curve.objective == job.objective.key


def leads_for(job: OpenJob, config: Config, results: Iterable[Evidence]) -> Leads:
    leads = Leads()
    starts = []
    limit_scatter = metric_scatter = Scatter()
    for result in results if job.workload and job.workload.ramp else ():
        curve = curve_of(result)
        if curve is None:
            continue
        if result.config == config:
            leads = replace(leads, loads=curve.loads)
        else:
            scatters = Gauge(job.objective, curve.knob, variables_of(result)).scatters(curve.loads)
            limit_scatter += scatters[0]
            metric_scatter += scatters[1]
        if result.config == job.space.default != config:
            names = job.objective.of_default & result.metrics.keys()
            leads = replace(leads, of_default={OF_DEFAULT + name: result.metrics[name] for name in names})
        if job.objective.accepts(result):
            differences = sum(result.config.get(name) != value for name, value in config.items())
            starts.append((differences, job.objective.loss(result), curve.level))
    start = min(starts)[2] if starts else None
    return replace(leads, start=start, limit_scatter=limit_scatter, metric_scatter=metric_scatter)


def ramp_doubts(job: OpenJob, verdict: Verdict) -> list[Doubt]:
    """A level that is merely the highest on offer is no capacity."""
    curve = verdict.curves.get("best")
    knob = job.space.knobs.get(curve.knob) if curve else None
    if not (curve and isinstance(knob, Ramp) and len(knob.levels) > 1 and curve.level == knob.levels[-1]):
        return []
    text = (
        f"{curve.knob}={format_value(curve.level)} is the highest level that the spec allows, "
        "so the server may carry more. Raise that bound to find its capacity."
    )
    return [Doubt(DoubtKind.HIGHEST_LEVEL, text)]
