"""One job's results as one HTML file that needs no network."""

import re
from contextlib import suppress
from pathlib import Path

from markupsafe import Markup
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from autotune import __version__
from autotune.core.errors import AutotuneError
from autotune.core.job import Job
from autotune.core.values import format_value, timestamp
from autotune.jobs.jobs import OpenJob
from autotune.jobs.tables import stored_table
from autotune.reports import markup, plots
from autotune.reports.dispatch import dispatch_map, dispatch_summary
from autotune.reports.labels import clock
from autotune.reports.results import Results
from autotune.reports.tradeoff import TradeOff
from autotune.store.files import replacing

_MOST_TRACES = 12
_PAGE = Markup("""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'unsafe-inline' 'unsafe-eval' data: blob:">
<title>{title}</title>
<style>
body {{ max-width: 1100px; margin: 32px auto; padding: 0 20px; font: 15px/1.5 system-ui, sans-serif; }}
h1 {{ margin: 0; font-size: 24px; overflow-wrap: anywhere; }}
.plots {{ display: grid; grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)); gap: 8px; }}
{style}
</style>
<script>{plotly}</script>
<h1>{title}</h1>
{body}
</html>
""")


def _embedded(*figures: Figure | None) -> Markup:
    options = {"full_html": False, "include_plotlyjs": False, "config": {"displaylogo": False}}
    return markup.join(*(Markup(figure.to_html(**options)) for figure in figures if figure is not None))


def _dispatch(job: OpenJob) -> Markup | None:
    """None unless the workload has current runs of several inputs on this machine."""
    jobs = (count.job for count in job.store.jobs(job.job.workload))
    inputs = [
        j.inputs for j in jobs if j.machine == job.job.machine and j.inputs.keys() == job.job.inputs.keys()
    ]
    if len(inputs) > 1:
        with suppress(AutotuneError):
            table = stored_table(job.workload or job.job.workload, None, [job.job.machine], store=job.store)
            [rule] = table.rules.values()
            if table.inputs and table.inputs.keys() <= job.job.inputs.keys():
                return markup.join(dispatch_summary(rule), _embedded(dispatch_map(table, rule, inputs)))
    return None


def default_path(job: Job) -> Path:
    words = "-".join(map(format_value, [job.workload, *job.inputs.values()]))
    return Path(re.sub(r"\W+", "-", words).strip("-")[:100] + "-report.html")


def write_report(job: OpenJob, path: Path) -> int:
    """Returns how many configurations it shows."""
    results = Results(job)
    if not results.runs:
        raise AutotuneError(
            f"nothing is recorded for {job.job}; run `autotune sweep` or `autotune import` first"
        )
    trade_off = TradeOff.suggested(results.runs, job.objective)
    traced = [run for run in results.runs if run.power_trace][:_MOST_TRACES]
    overview = _embedded(
        results.progress(), results.heat_map(), results.importance_plot(), results.machines_plot()
    )
    body = markup.join(
        markup.hint(
            f"Objective: {job.objective}. Written by autotune {__version__} at {clock(timestamp())} UTC."
        ),
        results.summary(),
        Markup('<div class="plots">{}</div>').format(overview),
        _embedded(trade_off and trade_off.plot(results.runs), plots.power_traces(traced) if traced else None),
        _dispatch(job),
        markup.heading("Runs, best first"),
        results.table(),
    )
    style, plotly = Markup(markup.STYLE_SHEET.read_text()), Markup(get_plotlyjs())
    with replacing(path) as temporary:
        page = _PAGE.format(title=job.job, style=style, plotly=plotly, body=body)
        temporary.write_text(page, encoding="utf-8", errors="replace")
    return len(results.runs)
