"""Puts values into a shell text, so that each arrives as it was written and none is run.

A value of letters, digits and harmless signs is written in place. Any other is assigned to a variable at the
very start, where the quoting is certain, and only that variable's name enters the text. So even a text whose
quoting is misread cannot run a value.
"""

import re
import shlex
from collections.abc import Callable, Iterable

from autotune.core.errors import InputError, shorten
from autotune.workloads.shell_syntax import Quoting, Span, Syntax

# A part of a text, and what takes its place.
Edit = tuple[Span, str]
# Gives the words that a placeholder stands for, or the text to keep if it has no value.
Lookup = Callable[[re.Match[str]], list[str] | str]

_HARMLESS = re.compile(r"[\w@%+=:,./-]+")
_EXPANDING = (Quoting.NONE, Quoting.DOUBLE, Quoting.DOCUMENT)
_DOCUMENT_END = "AUTOTUNE_DOCUMENT_END"


def edited(text: str, edits: Iterable[Edit]) -> str:
    """Applies edits, which must not overlap. Insertions at one place keep their order."""
    pieces = []
    position = 0
    for span, replacement in sorted(edits, key=lambda edit: edit[0].start):
        pieces += [text[position : span.start], replacement]
        position = span.end
    return "".join(pieces) + text[position:]


def with_values(text: str, placeholder: re.Pattern[str], lookup: Lookup) -> str:
    """The shell text with every match of `placeholder` filled in."""

    def needs_variables(part: str) -> bool:
        found = (lookup(match) for match in placeholder.finditer(part))
        return any(isinstance(words, list) and not _are_harmless(words) for words in found)

    text = _with_documents_expanding(text, needs_variables)
    filler = _Filler(text)
    edits = []
    for match in placeholder.finditer(text):
        words = lookup(match)
        span = Span(*match.span())
        edits.append((span, words) if isinstance(words, str) else filler.edit(span, words))
    return filler.assignments() + edited(text, edits)


def _are_harmless(words: list[str]) -> bool:
    return all(_HARMLESS.fullmatch(word) for word in words)


def _with_documents_expanding(text: str, needs_variables: Callable[[str], bool]) -> str:
    """Rewrites each `<<'END'` that needs variables as a here-document that has the same text, but expands."""
    edits: list[Edit] = []
    for document in Syntax(text).quoted_documents:
        body = text[document.body.start : document.body.end]
        if needs_variables(body):
            edits.append((document.opening, _DOCUMENT_END))
            edits.append((document.body, re.sub(r"[\\$`]", r"\\\g<0>", body)))
            edits.append((document.closing, _DOCUMENT_END))
    return edited(text, edits)


class _Filler:
    def __init__(self, text: str) -> None:
        self._text = text
        self._syntax = Syntax(text)
        # The name of the variable that holds each value.
        self._variables: dict[str, str] = {}
        self._exports = False

    def assignments(self) -> str:
        if not self._variables:
            return ""
        settings = " ".join(f"{name}={shlex.quote(value)}" for value, name in self._variables.items())
        return f"export {settings}; " if self._exports else f"{settings}; "

    def edit(self, span: Span, words: list[str]) -> Edit:
        quoting = self._syntax.quoting[span.start]
        before = self._text[: span.start]
        if quoting == Quoting.COMMENT:
            return span, self._text[span.start : span.end]
        # A backslash or a dollar sign just before it must not act on the value.
        lead = ""
        is_expanding = quoting in _EXPANDING
        follows_backslash = span.start in self._syntax.escaped
        follows_dollar = is_expanding and before.endswith("$") and span.start - 1 not in self._syntax.escaped
        if follows_backslash or follows_dollar:
            lead = "" if follows_backslash and quoting == Quoting.NONE else "\\" + before[-1]
            span = Span(span.start - 1, span.end)
        # In place, it would lengthen a variable's name as in `$a{b}`, or be the descriptor in `{n}>file`.
        joins_name = is_expanding and re.search(r"\$\w+\Z", before) is not None
        joins_redirection = quoting == Quoting.NONE and self._text.startswith(("<", ">"), span.end)
        if _are_harmless(words) and not joins_name and not joins_redirection:
            return span, lead + " ".join(words)
        return span, lead + self._reference(span, words, quoting)

    def _reference(self, span: Span, words: list[str], quoting: Quoting) -> str:
        inner = self._inner_quoting(span)
        if inner is None:
            return self._expansion(words, quoting)
        # The inner shell must get the name, and expand it itself.
        self._exports = True
        expansion = self._expansion(words, inner)
        if quoting == Quoting.SINGLE:
            return expansion.replace("'", "'\\''")
        return re.sub(r'["$]', r"\\\g<0>", expansion)

    def _inner_quoting(self, span: Span) -> Quoting | None:
        """How a placeholder is quoted for the shell of `sh -c '...'`; None if it is in no such text."""
        for word in self._syntax.inner_scripts:
            quoting = self._syntax.quoting[word.start]
            if span.start not in word or quoting == Quoting.NONE:
                continue
            # A value that is the whole text is meant to be run.
            is_whole = span == Span(word.start + 1, word.end - 1)
            if is_whole or self._syntax.quoting[span.start] != quoting:
                continue
            before = self._text[word.start + 1 : span.start]
            if quoting == Quoting.DOUBLE:
                before = re.sub(r'\\(["$`\\])', r"\1", before)
            else:
                before = re.sub(r"""'\\''|'"'"'""", "'", before)
            return Syntax(before + "_").quoting[-1]
        return None

    def _expansion(self, words: list[str], quoting: Quoting) -> str:
        if quoting == Quoting.NONE:
            return " ".join(f'"{self._variable(word)}"' for word in words)
        value = " ".join(words)
        if quoting == Quoting.ARITHMETIC:
            raise InputError(f"{shorten(value)!r} is no number, so it cannot stand in a shell's $((...))")
        if quoting == Quoting.SINGLE:
            return f"'\"{self._variable(value)}\"'"
        return self._variable(value)

    def _variable(self, value: str) -> str:
        name = self._variables.setdefault(value, f"autotune_{len(self._variables) + 1}")
        return f"${{{name}}}"
