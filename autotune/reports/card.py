"""An outcome as HTML, for a session, the Results tab and the report alike."""

import json
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from autotune.core.finding import Point
from autotune.core.values import Config, format_config
from autotune.reports import markup
from autotune.reports.frontier_words import against_baseline
from autotune.reports.labels import figures, metric_name
from autotune.reports.outcome import Outcome, evidence, verification
from autotune.stats.objective import Objective

MOST_POINTS = 100


def what_to_run(config: Config, command: str | None) -> Markup:
    if command:
        return markup.copyable("Command", command)
    return markup.copyable("Configuration, as JSON", json.dumps(config, default=str))


def point_tiles(points: Mapping[str, Point], metrics: Sequence[str]) -> Markup:
    """A tile for each metric of each point."""
    tiles = {}
    for metric in metrics:
        values = {name: p.run.metrics[metric] for name, p in points.items() if metric in p.run.metrics}
        texts = figures(metric, values.values())
        for name, value in values.items():
            title = ": ".join(filter(None, [name, metric_name(metric)]))
            tiles[title] = markup.remarked(texts[value], evidence(points[name], metric))
    return markup.tiles(tiles)


def _winner(outcome: Outcome, best: Point) -> Markup:
    points, baseline, objective = {"This one": best}, outcome.baseline, outcome.objective
    if baseline and baseline.run.ok and baseline.run.config != best.run.config:
        points[outcome.baseline_name.capitalize()] = baseline
    # A session of release 0.1 has the one command only.
    command = next(iter(outcome.commands), outcome.command)
    return markup.join(
        markup.chips(best.run.config),
        point_tiles(points, [objective.metric, *sorted(objective.names - {objective.metric})]),
        what_to_run(best.run.config, command),
        outcome.command != command and markup.copyable("In Python, with this store", outcome.command or ""),
    )


def outcome_parts(outcome: Outcome) -> Markup:
    best, objective = outcome.best, outcome.objective
    return markup.join(
        markup.notice(outcome.conclusion(naming_it=False), "good" if best and outcome.confirmed else "warn"),
        frontier_table(outcome.frontier, outcome.commands, objective)
        if outcome.frontier
        else best and _winner(outcome, best),
        *(markup.notice(warning, "warn") for warning in outcome.warnings),
        markup.hint(f"Objective: {objective}. {outcome.search}"),
        best and outcome.verified is not None and markup.hint(verification(outcome.verified)),
    )


def frontier_table(points: Sequence[Point], commands: Sequence[str | None], objective: Objective) -> Markup:
    """Each point with what it takes to run it, numbered as the conclusion and the terminal have them."""
    shown = points[:MOST_POINTS]
    texts = {name: figures(name, (p.run.metrics[name] for p in shown)) for name in objective.metrics}

    def cell(point: Point, metric: str) -> Markup:
        spread, change = point.spread.get(metric), against_baseline(point, objective, metric)
        text = texts[metric][point.run.metrics[metric]] + (f" ±{spread:.1%}" if spread else "")
        return markup.remarked(text, change and markup.unbroken(f"{change} vs default"))

    def how_to_run(point: Point, command: str | None) -> Markup:
        remarks = [f"Breaks {limit}." for limit in objective.broken_limits(point.run)]
        if point.ties:
            remarks.append(
                f"Not measurably better: {'; '.join(format_config(t.config) for t in point.ties)}."
            )
        remarks += ["Not confirmed."] * (not point.confirmed and any(each.confirmed for each in shown))
        return markup.join(
            command and markup.chips(point.run.config),
            markup.copyable("", command or json.dumps(point.run.config, default=str)),
            *map(markup.hint, remarks),
        )

    rows = (
        [
            number,
            *(cell(point, name) for name in objective.metrics),
            point.samples,
            how_to_run(point, command),
        ]
        for number, (point, command) in enumerate(zip(shown, commands, strict=False), 1)
    )
    what = "configuration and command" if any(commands) else "configuration, as JSON"
    return markup.table(["", *map(metric_name, objective.metrics), "samples", what], rows, of=len(points))
