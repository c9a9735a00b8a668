"""One job's results as one HTML file that needs no network."""

import base64
from dataclasses import replace
from pathlib import Path

from markupsafe import Markup
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from autotune import __version__
from autotune.core.errors import AutotuneError
from autotune.core.job import Job
from autotune.core.values import timestamp
from autotune.files.output import FileKind, check_output, write_output
from autotune.jobs.answers import swept_objectives, why_no_runs
from autotune.jobs.jobs import OpenJob
from autotune.reports import machines, markup, plots
from autotune.reports.curves import curve_plot
from autotune.reports.dispatch import DispatchMap, file_name
from autotune.reports.labels import clock, file_stem
from autotune.reports.results import Results
from autotune.reports.tradeoff import TradeOff
from autotune.tables.stored import stored_table
from autotune.tables.table import SUFFIXES

_MOST_TRACES = 24
_MACHINES_SIDE_BY_SIDE = 6
# A table takes time in proportion to its runs, and a million took minutes.
_MOST_RUNS_OF_A_TABLE = 100_000
_REPORT_FILE = FileKind.opening_with("a report", r'<!doctype html>\s*<html lang="en" class="at-report">')
_PAGE = Markup("""<!doctype html>
<html lang="en" class="at-report">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'unsafe-inline' 'unsafe-eval' data: blob:">
<title>{title}</title>
<style>{style}</style>
<script>{plotly}</script>
<script>{script}</script>
<h1>{title}</h1>
{body}
</html>
""")


def _embedded(*figures: Figure | None, layout: str = "at-plots") -> Markup:
    options = {"full_html": False, "include_plotlyjs": False, "config": {"displaylogo": False}}
    drawn = markup.join(*(Markup(figure.to_html(**options)) for figure in figures if figure is not None))
    return drawn and Markup('<div class="{}">{}</div>').format(layout, drawn)


def _trade_off(results: Results) -> Markup | None:
    """Where the frontier is not the result itself."""
    trade_off = TradeOff.suggested(results.runs, results.objective)
    if trade_off is None or results.objective.several or trade_off.is_incidental:
        return None
    return markup.join(
        markup.heading("Trade-off"), _embedded(trade_off.plot(results.runs)), trade_off.table(results)
    )


def _machines(results: Results) -> Markup | None:
    job, others = results.job, machines.other_machines(results.job)
    if not results.verdict.best or not (rest := machines.results_on(job, others[: machines.MOST_MACHINES])):
        return None
    return markup.join(
        markup.heading("Other machines"),
        _embedded(machines.ranking_plot([results, *rest], [job.job.machine], len(others) + 1)),
        machines.transfer_table([results, *rest][:_MACHINES_SIDE_BY_SIDE]),
        len(rest) >= _MACHINES_SIDE_BY_SIDE
        and markup.hint("The console's Compare view has the other machines."),
    )


def _dispatch(job: OpenJob) -> Markup | None:
    """None unless the workload has runs of several inputs on this machine."""
    counts = [count for count in job.store.jobs(job.job.workload) if count.job.machine == job.job.machine]
    if len(inputs := [count.job.inputs for count in counts]) < 2:
        return None
    heading = markup.heading("Dispatch table, over all inputs")
    if (runs := sum(count.runs for count in counts)) > _MOST_RUNS_OF_A_TABLE:
        return heading + markup.hint(f"With {runs:,} runs it is slow to make; `autotune table` writes it.")
    try:
        table = stored_table(job.workload or job.job.workload, None, [job.job.machine], store=job.store)
    except AutotuneError as error:
        return heading + markup.hint(f"There is none: {error}.")
    drawn = DispatchMap(table, inputs)
    downloads = (
        markup.download(
            f"Download {suffix}",
            f"data:text/plain;base64,{base64.b64encode(table.as_text(suffix).encode()).decode()}",
            file_name(job.job, suffix),
        )
        for suffix in SUFFIXES
    )
    return markup.join(heading, drawn.summary(), *downloads, _embedded(drawn.plot()), drawn.details())


def default_path(job: Job) -> Path:
    return Path(f"{file_stem(job)}-report.html")


def write_report(job: OpenJob, path: Path) -> int:
    """For the objective that it was last tuned for. Returns how many configurations it shows."""
    check_output(path, _REPORT_FILE)
    results, *earlier = (Results(replace(job, objective=each)) for each in swept_objectives(job))
    if not results.runs:
        raise AutotuneError(f"nothing is recorded to report: {why_no_runs(job)}")
    traced = [run for run in results.runs if run.power_trace]
    body = markup.join(
        markup.hint(f"Written by autotune {__version__} at {clock(timestamp())} UTC."),
        *(
            each.summary(f"For the {each.objective}")
            + _embedded(each.frontier_plot(), curve_plot(each.verdict))
            for each in [results, *earlier]
        ),
        _embedded(results.progress(), results.effects_plot()),
        _embedded(results.heat_map(), layout="at-wide"),
        results.table(),
        _trade_off(results),
        traced and _embedded(plots.power_traces(traced[:_MOST_TRACES], len(traced)), layout="at-wide"),
        _machines(results),
        _dispatch(job),
    )
    style, script = (Markup(file.read_text()) for file in (markup.STYLE_SHEET, markup.SCRIPT))
    page = _PAGE.format(title=job.job, style=style, plotly=Markup(get_plotlyjs()), script=script, body=body)
    write_output(path, _REPORT_FILE, page)
    return len(results.runs)
