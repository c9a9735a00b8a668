"""Pieces of HTML that the console and the report share. Whatever is not already Markup is escaped."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from markupsafe import Markup, escape

from autotune.core.values import format_value

STYLE_SHEET = Path(__file__).with_name("style.css")
SCRIPT = Path(__file__).with_name("copy.js")

_MOST_PHONE_COLUMNS = 3

Tone = Literal["plain", "good", "warn", "bad"]
_TONES: dict[str, Tone] = {
    **dict.fromkeys(("done", "approved", "session_approved", "familiar", "chosen"), "good"),
    **dict.fromkeys(("waiting", "pending", "confirm", "approval_requested", "expired", "over_limit"), "warn"),
    **dict.fromkeys(("failed", "rejected", "escalate", "unfamiliar", "crashed", "timeout"), "bad"),
    "better": "good",
    **dict.fromkeys(("undecided", "unconfirmed", "unfinished"), "warn"),
    **dict.fromkeys(("no_valid_config", "build_failed", "out_of_memory", "wrong_result"), "bad"),
}


def join(*parts: object) -> Markup:
    return Markup("").join(escape(part) for part in parts if part)


def _with_code(text: object) -> object:
    """Messages are written for the terminal too, with code in backticks."""
    if isinstance(text, Markup) or len(parts := str(text).split("`")) % 2 == 0:
        return text
    return join(*(code(part) if number % 2 else part for number, part in enumerate(parts)))


def heading(text: object) -> Markup:
    return Markup('<h3 class="at-heading">{}</h3>').format(text)


def hint(text: object) -> Markup:
    return Markup('<p class="at-hint">{}</p>').format(_with_code(text))


def notice(text: object, tone: Tone = "plain") -> Markup:
    return Markup('<div class="at-notice at-{}" role="status">{}</div>').format(tone, _with_code(text))


def empty(title: str, advice: object = "") -> Markup:
    """Stands where there is nothing to show yet, and says how to get something."""
    return Markup('<div class="at-empty"><strong>{}</strong><p>{}</p></div>').format(title, advice)


def card(*parts: object) -> Markup:
    return Markup('<section class="at-card">{}</section>').format(join(*parts))


def side_by_side(cards: Markup) -> Markup:
    """On a narrow screen they stand one above the other."""
    return Markup('<div class="at-side-by-side">{}</div>').format(cards)


def code(text: object) -> Markup:
    return Markup('<code class="at-code">{}</code>').format(text)


def copyable(label: str, text: str) -> Markup:
    """Text to paste elsewhere, with its button. The page needs SCRIPT."""
    return Markup(
        '<div class="at-copyable"><span>{0}</span><code>{1}</code>'
        '<button type="button" class="at-button" title="Copy to the clipboard">Copy</button></div>'
    ).format(label, text)


def download(label: str, address: str, file_name: str = "") -> Markup:
    return Markup('<a class="at-button" href="{}" download="{}">{}</a>').format(address, file_name, label)


def remarked(text: object, remark: object) -> Markup:
    """A figure, with what it is in small type below."""
    return unbroken(text) + (Markup('<small class="at-remark">{}</small>').format(remark) if remark else "")


def badge(word: str) -> Markup:
    tone = _TONES.get(word, "plain")
    return Markup('<span class="at-badge at-{}">{}</span>').format(tone, word.replace("_", " "))


def chips(config: Mapping[str, Any], style: str = "") -> Markup:
    return Markup(" ").join(
        Markup('<span class="at-chip {}">{}=<b>{}</b></span>').format(
            style, name, format_value(value) or '""'
        )
        for name, value in config.items()
    )


def changes(config: Mapping[str, Any], origin: Mapping[str, Any], if_none: str = "the same") -> Markup:
    """Only the knobs that differ from `origin`."""
    changed = {name: value for name, value in config.items() if name not in origin or origin[name] != value}
    return chips(changed, "at-changed") or Markup("<b>{}</b>").format(if_none)


def estimated(text: object) -> Markup:
    """What a model expects, set apart from what was measured. Empty for no text."""
    return Markup('<i class="at-estimate">about {}</i>').format(text) if text else Markup("")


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


def table(
    headings: Sequence[object], rows: Iterable[Sequence[object]], *, of: int = 0, scrolls: bool = True
) -> Markup:
    """Makes a table, without its empty columns. `of` is how many rows there are, where these are only some.

    A long one `scrolls` within the page. On a phone, each row of a wide one is a block of labelled cells.
    """
    rows = list(rows)
    kept = [n for n in range(len(headings)) if not rows or any(cells[n] not in (None, "") for cells in rows)]
    labels = {n: escape(headings[n]).striptags() for n in kept}

    def row(cells: Sequence[object]) -> Markup:
        cell = Markup('<td data-label="{}">{}</td>')
        inner = (cell.format(labels[n], "" if cells[n] is None else cells[n]) for n in kept)
        return Markup("<tr>{}</tr>").format(join(*inner))

    head = join(*(Markup("<th>{}</th>").format(headings[n]) for n in kept))
    classes = [
        "at-table",
        *["at-many-columns"] * (len(kept) > _MOST_PHONE_COLUMNS),
        *["at-whole"] * (not scrolls),
    ]
    template = Markup('<div class="{}"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>')
    return join(
        template.format(" ".join(classes), head, join(*map(row, rows))),
        of > len(rows) and hint(f"The first {len(rows):,} of {of:,} are shown."),
    )


def unbroken(text: object) -> Markup:
    return Markup('<span class="at-unbroken">{}</span>').format(text)


def muted(text: object) -> Markup:
    return Markup('<span class="at-muted">{}</span>').format(text)
