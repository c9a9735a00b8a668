"""Draws a dispatch table: its configurations, and which of them serves each input."""

from collections import Counter
from collections.abc import Sequence

from markupsafe import Markup
from plotly.graph_objects import Figure

from autotune.core.job import Job
from autotune.core.values import Inputs, format_config, format_value, is_number
from autotune.reports import markup
from autotune.reports.drawing import COLOURS, label, new_plot, points
from autotune.reports.labels import file_stem
from autotune.tables.rule import Branch, Node
from autotune.tables.table import Table

_TESTS = {"at_most": "≤", "multiple_of": "is a multiple of", "equals": "is"}
_OPEN_LEVELS = 3


class DispatchMap:
    """A table of one machine, over the inputs that were recorded there."""

    def __init__(self, table: Table, inputs: Sequence[Inputs]) -> None:
        [self._rule] = table.rules.values()
        self._inputs = [row for row in inputs if table.inputs.keys() <= row.keys()]
        picks = map(self._rule.pick, self._inputs)
        self._numbers = [None if pick is None else self._rule.entries.index(pick) for pick in picks]
        # Those with most values first.
        self.axes = sorted(table.inputs, key=lambda name: -len({repr(row[name]) for row in self._inputs}))

    def plot(self, across: str | None = None, up: str | None = None) -> Figure | None:
        """With one input, the other axis is the configuration's number."""
        if across not in self.axes:
            across, up = [*self.axes, None, None][:2]
        if across is None:
            return None
        up = None if up == across else up
        hidden = [name for name in self.axes if name not in (across, up)]
        remark = f"Points that differ only in {', '.join(hidden)} overlap." if hidden else ""
        made = new_plot("The configuration for each input", remark=remark, height=480 if up else 340)
        for number in range(len(self._rule.entries)):
            rows = [row for row, pick in zip(self._inputs, self._numbers, strict=True) if pick == number]
            x = [_coordinate(row[across]) for row in rows]
            y = [_coordinate(row[up]) if up else f"#{number}" for row in rows]
            marker = {"color": _colour(number), "size": 14 if len(self._inputs) < 100 else 7, "opacity": 0.85}
            texts = [f"{label(format_config(row))}<br>#{number}" for row in rows]
            made.add_trace(points(f"#{number}", x, y, texts, marker=marker))
        for name, update in ((across, made.update_xaxes), (up, made.update_yaxes)):
            update(title_text=label(name or "configuration"))
            values = {row[name] for row in self._inputs} if name in self._rule.bounds else set()
            if values and 0 < 8 * min(values) <= max(values):
                update(
                    type="log", tickformat="~r", **({"tickvals": sorted(values)} if len(values) < 10 else {})
                )
                update(dtick="D2")
            elif not values:
                update(type="category")
        return made.update_layout(showlegend=True)

    def summary(self) -> Markup:
        forecast, entries = self._rule.forecast, self._rule.entries
        figures: dict[str, object] = {"Inputs": f"{len(self._inputs):,}", "Configurations": len(entries)}
        if forecast:
            remark = f"of the best speed, estimated from {forecast.inputs:,} held-out inputs"
            figures["This table reaches"] = markup.remarked(markup.estimated(f"{forecast.table:.1%}"), remark)
            figures["One setting for all reaches"] = markup.remarked(
                markup.estimated(f"{forecast.single_setting:.1%}"), remark
            )
        return markup.join(
            markup.tiles(figures),
            not forecast and markup.hint("There are too few inputs to tell how it does on others."),
        )

    def details(self) -> Markup:
        served = Counter(self._numbers)
        rows = (
            [
                _swatch(number),
                markup.chips(entry.config),
                f"{served[number]:,}",
                "; ".join([*["the fallback"] * (number == 0), *(f"needs {text}" for text in entry.requires)]),
            ]
            for number, entry in enumerate(self._rule.entries)
        )
        return markup.join(
            markup.table(["", "configuration", "inputs served", ""], rows),
            markup.heading("The rule"),
            Markup('<div class="at-tree">{}</div>').format(_tree(self._rule.tree)),
        )


def file_name(job: Job, suffix: str) -> str:
    """One that Python can import."""
    return file_stem(Job(job.workload, {}, job.machine)).replace("-", "_") + suffix


def _coordinate(value: object) -> object:
    return value if is_number(value) else label(value)


def _colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def _swatch(number: int) -> Markup:
    template = Markup('<span class="at-unbroken"><i class="at-swatch" style="background:{}"></i>#{}</span>')
    return template.format(_colour(number), number)


def _tree(node: Node, depth: int = 0) -> Markup:
    if not isinstance(node, Branch):
        return "use " + _swatch(node)
    test = f"{' * '.join(node.test.names)} {_TESTS[node.test.kind]} {format_value(node.test.value)}"
    template = Markup("<details{}><summary>{}?</summary><div>yes: {}</div><div>no: {}</div></details>")
    then, otherwise = (_tree(side, depth + 1) for side in (node.then, node.otherwise))
    return template.format(" open" * (depth < _OPEN_LEVELS), test, then, otherwise)
