"""The familiarity guard: says in words how a job, or a run of it, is unlike what was recorded."""

import numpy as np

from autotune.core.run import Run
from autotune.core.values import format_value, is_number
from autotune.models.ensemble import Ensemble
from autotune.models.file_sizes import is_size

# A numeric input may lie this many times beyond the recorded range.
_INPUT_MARGIN = 2.5
_TELEMETRY_MARGIN = 0.45
_SHARES = {
    "cpu_use": "CPU use",
    "device_busy": "device busy time",
    "communication_share": "communication share",
}
_MOST_NOISE = 0.5


def strange_job(ensemble: Ensemble) -> list[str]:
    job = ensemble.job
    table = ensemble.table
    reasons = []
    if job.machine not in table.machine_names:
        reasons.append(f"{job.workload} has never run on {job.machine}")
    for name, value in table.inputs_of(job).items():
        if name in table.numbers and is_number(value):
            recorded = table.values[:, table.numbers.index(name)]
            low = np.nanmin(recorded)
            high = np.nanmax(recorded)
            if not min(low / _INPUT_MARGIN, low * _INPUT_MARGIN) <= value <= max(high * _INPUT_MARGIN, high):
                seen = f"{low:.10g}" if low == high else f"{low:.10g} to {high:.10g}"
                subject = f"{name}, {value}, are" if is_size(name) else f"{name}={format_value(value)} is"
                reasons.append(f"{subject} far from what was recorded ({seen})")
        elif not is_size(name) and not table.has_seen(name, value):
            reasons.append(f"{name}={format_value(value)} was never recorded")
    return reasons


def strange_telemetry(ensemble: Ensemble, run: Run, codes: np.ndarray) -> list[str]:
    """Compares a run with those of the same configuration in other jobs."""
    rows = ensemble.look_up(codes).rows[0]
    peers = [source.runs[row] for source, row in zip(ensemble.sources, rows, strict=True) if row >= 0]
    reasons = []
    for name, label in _SHARES.items():
        recorded = [peer.telemetry[name] for peer in peers if name in peer.telemetry]
        if recorded and name in run.telemetry:
            low = min(recorded)
            high = max(recorded)
            share = run.telemetry[name]
            if not low - _TELEMETRY_MARGIN <= share <= high + _TELEMETRY_MARGIN:
                reasons.append(f"its {label} is {share:.0%}, where recorded runs had {low:.0%} to {high:.0%}")
    noises = [source.noises.max() for source in ensemble.sources]
    if (noise := run.telemetry.get("noise", 0.0)) > max(_MOST_NOISE, 2 * max(noises)):
        reasons.append(f"its repeats vary by {noise:.0%}, far more than in recorded runs")
    return reasons
