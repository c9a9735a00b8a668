"""A verdict in words: how much better the answer is than what, how sure that is, and why the search stopped.

The terminal, the console and the report all take their words from here.
"""

from autotune.core.run import Status
from autotune.core.values import describe_config, format_config, format_count
from autotune.reports.effect_words import trimming_words
from autotune.reports.frontier_words import frontier_conclusion
from autotune.reports.labels import figure, times
from autotune.stats.points import Point
from autotune.stats.verdict import Verdict

_MOST_LEFT_STATED = 0.5
_LEAST_DISAGREEMENT = 0.05


def conclusion(verdict: Verdict, *, naming_it: bool = True) -> str:
    """With `naming_it`, it names the configuration where no table beside it would."""
    if verdict.best is None:
        return _why_no_best(verdict)
    if verdict.frontier and (verdict.provisional or verdict.kind == "better" or len(verdict.points) > 1):
        return frontier_conclusion(verdict)
    name = verdict.baseline_name
    if verdict.provisional:
        return _best_so_far(verdict, verdict.best, naming_it=naming_it)
    if verdict.kind == "no_difference":
        return f"No difference: nothing was measurably better than {name}, so keep it.{_rival(verdict)}"
    if verdict.kind == "undecided":
        words = f"Undecided: nothing was shown to beat {name}, but a gain was not ruled out. Keep it for now."
        return words + _rival(verdict)

    gain = _gain(verdict)
    if verdict.baseline_problem:
        opening = f"Best: {_subject(verdict)}." if naming_it and verdict.scope != "table" else ""
        problem = f"{opening} {name.capitalize()} {verdict.baseline_problem}.".strip()
        return f"{problem} Where both ran, this is {gain}." if gain and verdict.scope != "input" else problem
    gain = gain or f"better than {name}, over {_evidence(verdict)}"
    if verdict.scope == "input":
        return f"{gain[0].upper()}{gain[1:]}."
    subject = "The table" if verdict.scope == "table" else _subject(verdict) if naming_it else "This setting"
    return f"{subject} is {gain}."


def _subject(verdict: Verdict) -> str:
    return describe_config(verdict.points[0].run.config, verdict.default)


def _evidence(verdict: Verdict) -> str:
    return f"{verdict.pairs or 'fresh'} {'interleaved pairs' if verdict.scope == 'input' else 'rounds'}"


def _over_inputs(verdict: Verdict) -> str:
    if verdict.scope == "input":
        return ""
    count = format_count(len(verdict.rows), "input")
    return f", on the worst of {count}" if verdict.worst_case else f", in the geometric mean of {count}"


def _interval(verdict: Verdict) -> str:
    assert verdict.speedup is not None
    return f"95% interval {verdict.speedup.low:.2f} to {verdict.speedup.high:.2f}, from {_evidence(verdict)}"


def _times_better(verdict: Verdict, ratio: float) -> str:
    metric = verdict.objective.metric
    better = "faster" if metric == "seconds" else f"better in {metric}"
    return f"{times(ratio)} {better} than {verdict.baseline_name}"


def _gain(verdict: Verdict) -> str:
    """Empty where there is no ratio to give."""
    if verdict.speedup is None or verdict.speedup.estimate < 1:
        return ""
    return f"{_times_better(verdict, verdict.speedup.estimate)}{_over_inputs(verdict)} ({_interval(verdict)})"


def _rival(verdict: Verdict) -> str:
    if verdict.speedup is None:
        return ""
    rival = "The best table found" if verdict.scope == "table" else "Its closest rival"
    if verdict.rival:
        rival += f", {describe_config(verdict.rival, verdict.default)}"
    return f" {rival}: {verdict.speedup.estimate:.2f}x ({_interval(verdict)})."


def _best_so_far(verdict: Verdict, best: Point, *, naming_it: bool) -> str:
    if verdict.scope == "table":
        return "The table is the best so far, and is not confirmed."
    words = (
        f"Best so far, not confirmed: {_subject(verdict)}." if naming_it else "Best so far, not confirmed."
    )
    objective = verdict.objective
    if verdict.baseline is None or verdict.baseline_problem or verdict.scope != "input":
        return words
    if objective.loss(best.run) >= objective.loss(verdict.baseline.run):
        return words
    low, high = sorted(point.run.metrics[objective.metric] for point in (best, verdict.baseline))
    if low <= 0:
        return words
    return f"{words} It looks {_times_better(verdict, high / low)}, but they were not timed side by side."


def _why_no_best(verdict: Verdict) -> str:
    if verdict.kind == "undecided":
        return "It has no answer yet."
    if verdict.closest is None:
        limits = f" that meets {' and '.join(verdict.objective.limits)}" if verdict.objective.limits else ""
        where = " on every input" if verdict.scope == "one_config" else ""
        return f"No configuration gave a valid result{limits}{where}."
    closest = verdict.closest.run
    read = sorted(verdict.objective.names & closest.metrics.keys())
    values = ", ".join(f"{metric} {figure(metric, closest.metrics[metric])}" for metric in read)
    limits = " and ".join(verdict.objective.limits)
    config = describe_config(closest.config, verdict.default)
    return f"No configuration meets {limits}. The closest is {config}: {values}."


def remarks(verdict: Verdict) -> list[str]:
    """What belongs beside the conclusion: inputs that got slower, and why a faster rival was rejected."""
    lines = _why_the_figures_differ(verdict)
    slower = sum(row.slower for row in verdict.rows)
    if slower:
        lines.append(f"It is worse than the default on {format_count(slower, 'input')}.")
    metric = verdict.objective.metric
    for rejection in verdict.rejected:
        config = describe_config(rejection.config, verdict.default)
        where = f" on {format_config(rejection.inputs)}" if rejection.inputs else ""
        value = figure(metric, rejection.value)
        looks = f"looks faster ({value})" if metric == "seconds" else f"looks better ({metric} {value})"
        lines.append(f"Rejected: {config} {looks}{where}, but {rejection.reason}.")
    return lines


def _why_the_figures_differ(verdict: Verdict) -> list[str]:
    """Explains a gain that is not the ratio of the two figures which are shown with it."""
    if verdict.kind != "better" or not (verdict.speedup and verdict.best and verdict.baseline):
        return []
    metric = verdict.objective.metric
    values = [point.run.metrics.get(metric, 0) for point in (verdict.best, verdict.baseline)]
    if verdict.frontier or min(values) <= 0:
        return []
    ratio = values[0] / values[1] if verdict.objective.maximize else values[1] / values[0]
    gain = verdict.speedup.estimate
    if abs(ratio / gain - 1) < _LEAST_DISAGREEMENT:
        return []
    if verdict.scope != "input":
        return [f"The two figures give {ratio:.2f}x for this input alone."] if verdict.job.inputs else []
    return [
        f"The two medians give {ratio:.2f}x, but their runs varied. {gain:.2f}x is the median of the ratios "
        "within each pair, which a change in the machine's speed upsets less."
    ]


def search_words(verdict: Verdict) -> str:
    """What was measured, and why no more; and what came of the proxy."""
    measured = _measured_words(verdict)
    return f"{measured} {verdict.search.proxy}" if verdict.search.proxy else measured


def _measured_words(verdict: Verdict) -> str:
    search = verdict.search
    counts = [f"{search.reused_count:,} reused"] if search.reused_count else []
    counts += [f"{count:,} {status}" for status, count in search.tally.items() if status != Status.OK]
    total = sum(search.tally.values())
    tried = format_count(total, "configuration")
    if verdict.scope != "input":
        tried = f"{format_count(total, 'pair')} of input and configuration"
    if counts:
        tried += f" ({', '.join(counts)})"
    if search.imported:
        return f"Imported {tried}; another tool chose and measured them."
    reason = search.stop_reason.rstrip(".")
    if not reason:
        return f"Measured {tried}."
    stopped = f"{'' if reason.startswith('stopped') else 'stopped: '}{reason}."
    words = f"Measured {tried}; {stopped}{_left(search.likely_left)}" if total else f"The search {stopped}"
    return f"{words} {trimming_words(verdict)}".strip()


def _left(likely_left: float | None) -> str:
    if likely_left is None:
        return ""
    if likely_left > _MOST_LEFT_STATED:
        return " Untried ones may still be much better."
    return f" No untried one is likely to be over {likely_left:.0%} better."


def evidence(point: Point, metric: str) -> str:
    """What a point's figure is."""
    if point.samples < 2:
        return "one sample" * point.samples
    spread = point.spread.get(metric)
    if spread is None:
        # Another tool's figure may be the mean of its samples.
        return f"from {point.samples:,} samples"
    return f"median of {point.samples:,} samples, spread {spread:.1%}"


def verification(verdict: Verdict) -> str:
    """Empty where that is not known."""
    if verdict.best is None or verdict.verified is None:
        return ""
    if verdict.verification:
        return verdict.verification
    return "Output was verified against the reference." if verdict.verified else "No output was verified."
