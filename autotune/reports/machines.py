"""The same inputs on several machines: each one's best, and how that does on the others."""

from collections.abc import Sequence
from dataclasses import replace

from markupsafe import Markup
from plotly.graph_objects import Figure

from autotune.core.errors import InputError
from autotune.core.job import Job
from autotune.core.run import Run
from autotune.jobs.jobs import OpenJob, open_job
from autotune.reports import markup, plots
from autotune.reports.drawing import ACCENT, GREEN, GREY, hover, label, metric_axis, new_plot, points
from autotune.reports.labels import figure, figures, metric_name
from autotune.reports.results import Results

MOST_MACHINES = 32


def other_machines(job: OpenJob) -> list[str]:
    """Those that have runs of the same inputs."""
    jobs = (count.job for count in job.store.jobs(job.job.workload))
    return sorted({other.machine for other in jobs if other.inputs == job.job.inputs} - {job.job.machine})


def results_on(job: OpenJob, machines: Sequence[str]) -> list[Results]:
    """Of those machines that have a valid and current result, by this job's objective."""
    found = []
    for machine in machines:
        there = replace(job, job=Job(job.job.workload, job.job.inputs, machine))
        if job.workload is not None:
            try:
                # That machine's means give it a space of its own.
                there = open_job(job.workload, job.job.inputs, machine, store=job.store)
            except InputError:
                continue
        found.append(Results(replace(there, objective=job.objective)))
    return [results for results in found if results.verdict.best]


def _best(results: Results) -> Run:
    """By all its runs, like whatever it is compared with."""
    assert results.verdict.best is not None
    return results.like(results.verdict.best.run) or results.verdict.best.run


def _carried_over(best: Run, there: Results) -> Markup:
    objective, run, own = there.objective, there.like(best), _best(there)
    if run is None:
        return markup.muted("not measured")
    if not objective.measured(run):
        return markup.badge(run.status)
    values = [each.metrics[objective.metric] for each in (run, own)]
    if run.config == own.config:
        remark = "its best"
    elif broken := objective.broken_limits(run):
        remark = f"breaks {broken[0]}"
    elif objective.loss(run) <= objective.loss(own):
        remark = "as good as its best"
    else:
        worse = "slower" if objective.metric == "seconds" else "worse"
        remark = f"{_by_how_much(values)} {worse} than its best".strip()
    return markup.remarked(figures(objective.metric, values)[values[0]], remark)


def _by_how_much(values: Sequence[float]) -> str:
    """Empty where a ratio means nothing."""
    if min(values) <= 0:
        return ""
    ratio = max(values) / min(values)
    return f"{ratio:.2f}x" if ratio >= 1.01 else "under 1%"


def transfer_table(machines: Sequence[Results]) -> Markup:
    """A row for each machine's best configuration, and a column for each machine that it could run on."""
    rows = (
        [markup.unbroken(home.job.job.machine), *(_carried_over(_best(home), there) for there in machines)]
        for home in machines
    )
    name = metric_name((objective := machines[0].objective).metric)
    return markup.join(
        markup.heading("How each machine's best does on the others"),
        objective.several and markup.hint(f"Of each frontier, the point that is best in {objective.metric}."),
        markup.table(["the best of", *(f"{name} on {each.job.job.machine}" for each in machines)], rows),
    )


def agreement_plot(first: Results, second: Results) -> Figure | None:
    """Each configuration that worked on both."""
    metric, measured = first.objective.metric, first.objective.measured

    def pairs(runs: Sequence[Run]) -> list[tuple[Run, Run]]:
        both = ((first.like(run), second.like(run)) for run in runs)
        return [(a, b) for a, b in both if a and b and measured(a) and measured(b)]

    if not (shared := pairs(first.runs)):
        return None
    made = new_plot(
        "Each configuration on both", remark=f"{len(shared):,} worked on both machines", height=420
    )
    for name, some, marker in (
        ("measured", shared, {"color": GREY, "size": 8 if len(shared) < 300 else 3}),
        (f"best of {first.job.job.machine}", pairs([_best(first)]), {"color": ACCENT, "size": 13}),
        (f"best of {second.job.job.machine}", pairs([_best(second)]), {"color": GREEN, "size": 9}),
    ):
        x, y = ([pair[side].metrics[metric] for pair in some] for side in (0, 1))
        texts = [f"{hover(a, metric)} and {figure(metric, b.metrics[metric])}" for a, b in some]
        made.add_trace(points(label(name), x, y, texts, marker=marker))
    for side, (results, update) in enumerate(((first, made.update_xaxes), (second, made.update_yaxes))):
        axis = metric_axis(metric, [pair[side].metrics[metric] for pair in shared])
        update(axis | {"title_text": label(f"{metric_name(metric)} on {results.job.job.machine}")})
    return made


def ranking_plot(machines: Sequence[Results], chosen: Sequence[str], of: int) -> Figure:
    """`of` is how many machines have runs of these inputs."""
    objective = machines[0].objective
    bests = sorted(map(_best, machines), key=objective.loss)
    values = {run.job.machine: run.metrics[objective.metric] for run in bests}
    texts = figures(objective.metric, values.values())
    title = f"Best {metric_name(objective.metric)} on each machine"
    remark = f"{len(values)} of {of} machines, the best first"
    return plots.bars(title, remark, values, [texts[value] for value in values.values()], chosen)
