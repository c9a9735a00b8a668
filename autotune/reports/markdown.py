"""Pieces of GitHub's Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

_SPECIAL = re.compile(r"[\\`*\[\]<>|#~$&!@]|(?<![^\W_])_|_(?![^\W_])")


def text(words: object) -> str:
    """Plain words on one line. An @ gets an invisible joiner too, since GitHub would notify that user."""
    escaped = _SPECIAL.sub(lambda match: f"\\{match[0]}", " ".join(str(words).split()))
    return escaped.replace("\\@", "@&#8288;")


def _fence(words: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", words))])


def code(words: object) -> str:
    line = " ".join(str(words).splitlines())
    fence = _fence(line, 1)
    space = " " if len(fence) > 1 else ""
    return f"{fence}{space}{line}{space}{fence}" if line else ""


def code_cell(words: object) -> str:
    """In a table, a bar ends the cell even inside code."""
    # A backslash of its own before the bar would undo the escape.
    return text(words) if "\\|" in str(words) else code(words).replace("|", "\\|")


def block(words: str, language: str = "") -> str:
    fence = _fence(words, 3)
    return f"{fence}{language}\n{words}\n{fence}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already. Empty columns are left out."""
    rows = list(rows)
    kept = [place for place in range(len(headings)) if any(row[place] for row in rows)]
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(line[place] for place in kept) + " |" for line in lines)


def document(*paragraphs: str) -> str:
    return "\n\n".join(filter(None, paragraphs))
