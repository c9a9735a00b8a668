"""Pieces of HTML that the console and the report share. Whatever is not already Markup is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from markupsafe import Markup, escape

from autotune.core.values import format_value

STYLE_SHEET = Path(__file__).with_name("style.css")

Tone = Literal["plain", "good", "warn", "bad"]
_TONES: dict[str, Tone] = {
    **dict.fromkeys(("ok", "done", "approved", "session_approved", "familiar", "chosen"), "good"),
    **dict.fromkeys(("waiting", "pending", "confirm", "approval_requested", "expired", "over_limit"), "warn"),
    **dict.fromkeys(("failed", "rejected", "escalate", "unfamiliar", "crashed", "timeout"), "bad"),
    **dict.fromkeys(("build_failed", "out_of_memory", "wrong_result"), "bad"),
}


def join(*parts: object) -> Markup:
    return Markup("").join(escape(part) for part in parts if part)


def heading(text: object) -> Markup:
    return Markup('<h3 class="at-heading">{}</h3>').format(text)


def hint(text: object) -> Markup:
    return Markup('<p class="at-hint">{}</p>').format(text)


def notice(text: object, tone: Tone = "plain") -> Markup:
    return Markup('<div class="at-notice at-{}" role="status">{}</div>').format(tone, text)


def empty(title: str, advice: object = "") -> Markup:
    """Stands where there is nothing to show yet, and says how to get something."""
    return Markup('<div class="at-empty"><strong>{}</strong><p>{}</p></div>').format(title, advice)


def card(*parts: object) -> Markup:
    return Markup('<section class="at-card">{}</section>').format(join(*parts))


def code(text: object) -> Markup:
    return Markup('<code class="at-code">{}</code>').format(text)


def badge(word: str) -> Markup:
    tone = _TONES.get(word, "plain")
    return Markup('<span class="at-badge at-{}">{}</span>').format(tone, word.replace("_", " "))


def chips(config: Mapping[str, Any], style: str = "") -> Markup:
    return Markup(" ").join(
        Markup('<span class="at-chip {}">{}=<b>{}</b></span>').format(style, name, format_value(value))
        for name, value in config.items()
    )


def changes(config: Mapping[str, Any], origin: Mapping[str, Any], if_none: str = "the same") -> Markup:
    """Only the knobs that differ from `origin`."""
    changed = {name: value for name, value in config.items() if origin.get(name) != value}
    return chips(changed, "at-changed") or Markup("<b>{}</b>").format(if_none)


def bar(share: float | None) -> Markup:
    if share is None:
        return Markup("")
    width = min(max(share, 0), 1)
    return Markup('<span class="at-bar"><i style="width:{:.1%}"></i></span>{:.0%}').format(width, share)


def bullets(items: Iterable[object]) -> Markup:
    listed = join(*(Markup("<li>{}</li>").format(item) for item in items))
    return Markup('<ul class="at-list">{}</ul>').format(listed) if listed else Markup("")


def tiles(figures: Mapping[str, object]) -> Markup:
    """Headline figures by their labels. Those that are None or empty are left out."""
    cells = (
        Markup("<div><dt>{}</dt><dd>{}</dd></div>").format(label, value)
        for label, value in figures.items()
        if value not in (None, "")
    )
    return Markup('<dl class="at-tiles">{}</dl>').format(join(*cells))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    def row(tag: str, cells: Sequence[object]) -> Markup:
        inner = (Markup("<{0}>{1}</{0}>").format(tag, "" if cell is None else cell) for cell in cells)
        return Markup("<tr>{}</tr>").format(join(*inner))

    return Markup('<div class="at-table"><table><thead>{}</thead><tbody>{}</tbody></table></div>').format(
        row("th", headings), join(*(row("td", cells) for cells in rows))
    )


def unbroken(text: object) -> Markup:
    return Markup('<span class="at-unbroken">{}</span>').format(text)
