"""A verdict as HTML, for a session, the Results tab and the report alike."""

import json
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from autotune.core.values import Config, format_config
from autotune.reports import markup
from autotune.reports.effect_words import EFFECT_HEADINGS, EFFECTS_TITLE, effect_cells, effects_in_a_sentence
from autotune.reports.frontier_words import against_baseline
from autotune.reports.labels import figure, figures, metric_name
from autotune.reports.verdict_words import conclusion, evidence, remarks, search_words, verification
from autotune.stats.objective import Objective
from autotune.stats.points import Point
from autotune.stats.verdict import Verdict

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


def _winner(verdict: Verdict, best: Point) -> Markup:
    points = {"This one": best}
    baseline = verdict.baseline
    if baseline and baseline.run.ok and baseline.run.config != best.run.config:
        points[verdict.baseline_name.capitalize()] = baseline
    objective = verdict.objective
    command = next(iter(verdict.commands), None)
    return markup.join(
        markup.chips(best.run.config),
        point_tiles(points, [objective.metric, *sorted(objective.names - {objective.metric})]),
        what_to_run(best.run.config, command),
        verdict.command != command and markup.copyable("In Python, with this store", verdict.command or ""),
    )


def _rows_table(verdict: Verdict) -> Markup:
    metric = verdict.objective.metric
    rows = (
        [
            format_config(row.inputs),
            format_config(row.config),
            figure(metric, row.metrics[metric]),
            figure(metric, row.baseline[metric]) if row.baseline else row.baseline_problem,
            f"{row.speedup.estimate:.2f}x" + " (slower)" * row.slower if row.speedup else "",
        ]
        for row in verdict.rows[:MOST_POINTS]
    )
    headings = ["input", "configuration", metric_name(metric), "the default", "speed-up"]
    return markup.table(headings, rows, of=len(verdict.rows))


def effects_table(verdict: Verdict) -> Markup:
    if not verdict.effects:
        return Markup("")
    sentence = effects_in_a_sentence(verdict)
    if sentence:
        return markup.hint(sentence)
    rows = map(effect_cells, verdict.effects)
    return markup.join(markup.hint(EFFECTS_TITLE), markup.table(EFFECT_HEADINGS, rows))


def verdict_parts(verdict: Verdict) -> Markup:
    best = verdict.best
    answer = None
    if verdict.frontier:
        answer = frontier_table(verdict.frontier, verdict.commands, verdict.objective)
    elif best and best.run.config:
        answer = _winner(verdict, best)
    return markup.join(
        markup.notice(conclusion(verdict, naming_it=False), "good" if best and verdict.confirmed else "warn"),
        answer,
        effects_table(verdict),
        bool(verdict.rows) and _rows_table(verdict),
        *map(markup.hint, remarks(verdict)),
        *(markup.notice(warning, "warn") for warning in verdict.warnings),
        markup.hint(f"Objective: {verdict.objective}. {search_words(verdict)}"),
        verification(verdict) and markup.hint(verification(verdict)),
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
        hints = [] if point.rows else [f"Breaks {limit}." for limit in objective.broken_limits(point.run)]
        if point.ties:
            hints.append(f"Not measurably better: {'; '.join(format_config(t.config) for t in point.ties)}.")
        return markup.join(
            command and markup.chips(point.run.config),
            markup.copyable("", command or json.dumps(point.run.config, default=str)),
            *map(markup.hint, hints),
        )

    rows = (
        [
            number,
            *(cell(point, name) for name in objective.metrics),
            point.samples,
            how_to_run(point, command),
        ]
        for number, (point, command) in enumerate(
            zip(shown, [*commands, *[None] * len(shown)], strict=False), 1
        )
    )
    what = "configuration and command" if any(commands) else "configuration, as JSON"
    return markup.table(["", *map(metric_name, objective.metrics), "samples", what], rows, of=len(points))
