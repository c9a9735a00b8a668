"""A winner's effects in words, for the terminal, Markdown, the console and the report."""

from autotune.core.values import format_count, format_value
from autotune.stats.effects import Effect
from autotune.stats.verdict import Verdict

EFFECT_HEADINGS = ("knob", "default", "best", "gives", "95% interval", "")


def effects_title(verdict: Verdict) -> str:
    if not any(effect.speedup or effect.helps or effect.problem for effect in verdict.effects):
        return "Its changes, whose effects the noise or the time did not allow to be measured:"
    if len(verdict.effects) == 1:
        return "One change gives all of it:" if verdict.effects[0].helps else "It has one change:"
    return "What each change gives, as measured by undoing it alone:"


def effect_remark(effect: Effect) -> str:
    """Why the change stays, where its speed-up does not say."""
    if effect.problem:
        return f"without it, the winner {effect.problem}"
    if effect.speedup is None:
        return "it helps" if effect.helps else "not measured"
    return "" if effect.helps else "not shown to help, nor safe to undo"


def effect_cells(effect: Effect) -> list[str]:
    """A cell for each of EFFECT_HEADINGS."""
    speedup = effect.speedup
    return [
        effect.knob,
        format_value(effect.default) or '""',
        format_value(effect.value) or '""',
        f"{speedup.estimate:.2f}x" if speedup else "",
        f"{speedup.low:.2f} to {speedup.high:.2f}" if speedup else "",
        effect_remark(effect),
    ]


def trimming_words(verdict: Verdict) -> str:
    """Empty if nothing ran for it."""
    search = verdict.search
    runs = format_count(search.trimming_runs, "run")
    if search.trimmed_changes:
        undone = format_count(search.trimmed_changes, "other change")
        return f"Trimming took {runs}, and undid {undone} that did not measurably help."
    return f"Trimming took {runs}." if search.trimming_runs else ""
