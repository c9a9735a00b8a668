"""One stored sweep as it ended, or two side by side. It needs no spec, so any sweep can be shown."""

from datetime import UTC, datetime

from markupsafe import Markup
from plotly.graph_objects import Figure

from autotune.api.history import changes_between, result_of
from autotune.core.errors import AutotuneError
from autotune.core.values import format_seconds
from autotune.jobs.jobs import OpenJob, open_job
from autotune.jobs.staleness import changes_for_a_look_up
from autotune.reports import markup, plots
from autotune.reports.card import verdict_parts
from autotune.reports.commands import with_commands
from autotune.reports.curves import curve_plot
from autotune.reports.labels import jobs_name, times
from autotune.reports.results import runs_table, stated_units
from autotune.session.result import Result
from autotune.store.store import Store
from autotune.store.sweep_record import Sweep
from autotune.store.sweeps import Sweeps

from . import links
from .page import button
from .refusals import reworded, reworded_verdict

# The `compare` of an address at which the second sweep is still to be chosen.
CHOOSE = "choose"
MOST_PLOTS = 3


def started(sweep: Sweep) -> str:
    return f"{datetime.fromtimestamp(sweep.started, UTC):%Y-%m-%d %H:%M}"


def gain(sweep: Sweep) -> str:
    """Empty unless one was confirmed."""
    verdict = sweep.decided
    if verdict and len(verdict.frontier) > 1:
        return f"a frontier of {len(verdict.frontier):,}"
    if verdict is None or verdict.frontier or verdict.kind != "better" or verdict.speedup is None:
        return ""
    return times(verdict.speedup.estimate)


def state_badge(sweep: Sweep, store: Store) -> Markup:
    if not sweep.finished or sweep.verdict is None:
        return markup.badge("running" if Sweeps(store).is_running(sweep) else "unfinished")
    is_unconfirmed = sweep.verdict.provisional and sweep.verdict.best
    return markup.badge("unconfirmed" if is_unconfirmed else sweep.verdict.kind)


def _job_as_it_is_now(sweep: Sweep, store: Store) -> OpenJob | None:
    """None if its spec can no longer be read, or no longer takes its inputs."""
    try:
        return open_job(sweep.workload, sweep.inputs[0], sweep.machine, store=store, trusted=False)
    except AutotuneError:
        return None


def _why_not_current(sweep: Sweep, job: OpenJob | None, store: Store) -> object:
    """Empty for the job's latest sweep, while the job is unchanged."""
    if job is None or job.fingerprint != sweep.fingerprint:
        return "The spec, sources or tools have changed since this sweep, so its answer may no longer hold."
    changes = changes_for_a_look_up(job, sweep)
    if changes:
        return f"{', '.join(changes)} changed since this sweep, so its answer may no longer hold."
    latest = next(Sweeps(store).of_job(sweep.jobs[0]), sweep)
    if latest.id == sweep.id:
        return ""
    return markup.join("This job has a later sweep: ", links.link(latest.id, links.SWEEPS, sweep=latest.id))


def _card(result: Result, store: Store) -> Markup:
    sweep = result.sweep
    job = _job_as_it_is_now(sweep, store)
    verdict = reworded_verdict(result.answer)
    # The commands of a changed spec would not be what was measured.
    if job is not None and job.fingerprint == sweep.fingerprint:
        verdict = with_commands(verdict, job)
    about = f"Sweep {sweep.id}, started at {started(sweep)} UTC."
    if sweep.mode != "sweep":
        about += f" Its mode was `{sweep.mode}`."
    if sweep.finished and sweep.ended > sweep.started:
        about += f" It took {format_seconds(sweep.ended - sweep.started)}."
    caution = _why_not_current(sweep, job, store)
    return markup.card(
        markup.heading(markup.join(f"{jobs_name(sweep.jobs)} ", state_badge(sweep, store))),
        markup.hint(about),
        caution and markup.notice(caution),
        verdict_parts(verdict),
        job and stated_units(job),
    )


def summary(result: Result, store: Store) -> Markup:
    sweep = result.sweep
    question = f"Delete the sweep {sweep.id} and its runs? This cannot be undone."
    return markup.join(
        _card(result, store),
        links.link("All sweeps", links.SWEEPS, style="at-button"),
        links.link("Compare with another", links.SWEEPS, style="at-button", sweep=sweep.id, compare=CHOOSE),
        sweep.table and links.link("Dispatch table", links.DISPATCH, style="at-button"),
        not Sweeps(store).is_running(sweep) and button("Delete", sweep.id, "delete", "at-danger", question),
    )


def plots_of(result: Result) -> list[Figure]:
    """At most MOST_PLOTS."""
    verdict = result.answer
    drawn = [curve_plot(verdict), plots.effects(verdict.effects) if len(verdict.effects) > 1 else None]
    if result.sweep.scope == "input" and verdict.frontier:
        drawn.append(
            plots.frontier(result.runs, [point.run for point in verdict.frontier], verdict.objective)
        )
    elif result.sweep.scope == "input" and any(map(verdict.objective.measured, result.runs)):
        drawn.append(plots.progress(result.runs, verdict.objective))
    return [figure for figure in drawn if figure is not None]


def table_of(result: Result) -> Markup:
    """Over many inputs, the card has a row for each input instead."""
    if result.sweep.scope != "input" or not result.runs:
        return Markup("")
    return runs_table(result.runs, result.answer)


def side_by_side(one: Sweep, other: Sweep, store: Store) -> Markup:
    earlier, later = sorted([one, other], key=lambda sweep: sweep.started)
    changes = [reworded(change) for change in changes_between(earlier, later)]
    cards = markup.join(*(_card(result_of(sweep, store), store) for sweep in (earlier, later)))
    first, second = (links.link(sweep.id, links.SWEEPS, sweep=sweep.id) for sweep in (earlier, later))
    return markup.join(
        markup.heading(markup.join("What changed from ", first, " to ", second)),
        markup.bullets(changes) or markup.hint("No change between them is known."),
        markup.hint("Each gain was timed within its own sweep. Figures of two sweeps compare less surely."),
        markup.side_by_side(cards),
        links.link("All sweeps", links.SWEEPS, style="at-button"),
    )
