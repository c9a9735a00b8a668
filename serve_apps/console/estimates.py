"""Shows what a model expects so that nobody takes it for a measurement, and says when it has no idea."""

from typing import Any

from markupsafe import Markup

from autotune.core.run import Run
from autotune.facility.wording import expectation
from autotune.reports import markup
from autotune.reports.labels import figure, metric_name


def result_text(expected: dict[str, Any] | None, run: Run | None) -> Markup:
    """A configuration's result: that of its `run` if it has one, or else what is `expected` of it."""
    if run is not None and not run.ok:
        return markup.badge(run.status)
    if not expectation(expected):
        return markup.muted("unknown")
    assert expected is not None
    metric = expected["metric"]
    name = metric_name(metric)
    if run is not None and metric in run.metrics:
        return markup.remarked(figure(metric, run.metrics[metric]), f"{name}, as measured")
    estimate = markup.estimated(expectation(expected).removeprefix(f"{metric} "))
    return estimate + markup.remarked("", f"{name}, as a model estimates it")


def estimate_tiles(
    expected: dict[str, Any] | None, failure_risk: float | None, run: Run | None = None
) -> dict[str, object]:
    """With nothing to go on, a risk of failure would be only the model's prior, so none is given."""
    is_risk_known = run is None and failure_risk is not None and (expectation(expected) or failure_risk > 0.5)
    return {
        "Result": result_text(expected, run),
        "Failure risk": markup.estimated(f"{failure_risk:.0%}") if is_risk_known else None,
    }
