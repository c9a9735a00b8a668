"""Draws a dispatch table: its configurations, and which of them serves each input."""

from collections.abc import Sequence

from markupsafe import Markup, escape
from plotly.graph_objects import Figure, Scatter

from autotune.core.dispatch_rule import Branch, DispatchRule, Node
from autotune.core.values import Inputs, format_config, format_value
from autotune.formats.dispatch.table import Table
from autotune.reports import markup

_TESTS = {"at_most": "≤", "multiple_of": "is a multiple of", "equals": "is"}
_OPEN_LEVELS = 3


def dispatch_map(table: Table, rule: DispatchRule, inputs: Sequence[Inputs]) -> Figure | None:
    """Over the two inputs with most values."""
    names = sorted(table.inputs, key=lambda name: -len({format_value(row[name]) for row in inputs}))[:2]
    if not names:
        return None
    figure = Figure(layout={"template": "plotly_white", "title": "The configuration for each input"})
    picks = [rule.pick(row) for row in inputs]
    for number, entry in enumerate(rule.entries):
        rows = [row for row, pick in zip(inputs, picks, strict=True) if pick is entry]
        x, *y = ([row[name] for row in rows] for name in names)
        texts = [str(escape(format_config(row))) for row in rows]
        figure.add_trace(
            Scatter(x=x, y=y[0] if y else [number] * len(x), mode="markers", name=str(number), text=texts)
        )
    figure.update_yaxes(title="configuration")
    for name, update in zip(names, (figure.update_xaxes, figure.update_yaxes), strict=False):
        update(title=str(escape(name)), type="log" if rule.bounds.get(name, (0, 0))[0] > 0 else None)
    return figure


def _tree(node: Node, depth: int = 0) -> Markup:
    if not isinstance(node, Branch):
        return Markup("use <b>{}</b>").format(node)
    test = f"{' * '.join(node.test.names)} {_TESTS[node.test.kind]} {format_value(node.test.value)}"
    return Markup("<details{}><summary>if {}</summary><ul><li>{}</li><li>else {}</li></ul></details>").format(
        " open" * (depth < _OPEN_LEVELS), test, _tree(node.then, depth + 1), _tree(node.otherwise, depth + 1)
    )


def dispatch_summary(rule: DispatchRule) -> Markup:
    forecast = rule.forecast
    figures = forecast and {
        "Of the best speed, on unseen inputs": f"{forecast.table:.1%}",
        "With the best single setting": f"{forecast.single_setting:.1%}",
    }
    rows = (
        [number, markup.chips(entry.config), " and ".join(entry.requires), "fallback" * (number == 0)]
        for number, entry in enumerate(rule.entries)
    )
    return markup.join(
        markup.heading("Dispatch table, over all inputs"),
        figures and markup.tiles(figures),
        markup.table(["", "configuration", "requires", ""], rows),
        _tree(rule.tree),
    )
