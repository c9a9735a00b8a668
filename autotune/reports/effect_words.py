"""A winner's effects in words, for the terminal, Markdown, the console and the report."""

from autotune.core.values import format_config, format_count, format_value
from autotune.stats.effects import Effect
from autotune.stats.verdict import Verdict

EFFECT_HEADINGS = ("knob", "default", "best", "gives", "95% interval", "")
EFFECTS_TITLE = "What each change gives, as measured by undoing it alone:"


def effects_in_a_sentence(verdict: Verdict) -> str:
    """Says what changed, where a table of the effects would add nothing to that. Otherwise it is empty."""
    effects = verdict.effects
    if not effects:
        return ""
    changes = format_config({effect.knob: effect.value for effect in effects})
    if len(effects) == 1 and effects[0].helps and not effects[0].problem:
        return f"One change gives all of it: {changes}, in place of {_value(effects[0].default)}."
    if not any(effect.speedup or effect.helps or effect.problem for effect in effects):
        return f"The noise or the time did not allow each change to be measured alone: {changes}."
    return ""


def _value(value: object) -> str:
    return format_value(value) or '""'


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
        _value(effect.default),
        _value(effect.value),
        f"{speedup.estimate:.2f}x" if speedup else "",
        f"{speedup.low:.2f} to {speedup.high:.2f}" if speedup else "",
        effect_remark(effect),
    ]


def trimming_words(verdict: Verdict) -> str:
    """Says how many changes were undone. Empty if none was."""
    undone = verdict.search.trimmed_changes
    if not undone:
        return ""
    return f"Trimming undid {format_count(undone, 'other change')} that did not measurably help."
