"""Reads the structure of a POSIX shell text: how each character is quoted, and where its commands are.

It accepts any text. What the shell would reject is read somehow, and is left for the shell to report.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import PurePath

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*")
_OPERATOR = re.compile(r"<<<|<<-?|&&|\|\||;;|[<>]&|>>|>\||<>|[;&|()<>\n]")
_WORD_ENDS = " \t\n;&|()<>"
_SEPARATORS = (";", "&", "\n")
_COMMAND_ENDS = (*_SEPARATORS, "&&", "||", "|", ";;", ")")
_BACKQUOTED = re.compile(r"(?:[^`\\]|\\.)*", re.DOTALL)
_SHELLS = ("sh", "dash", "bash", "ksh", "zsh")


class Quoting(Enum):
    NONE = auto()
    SINGLE = auto()
    DOUBLE = auto()
    COMMENT = auto()
    ARITHMETIC = auto()
    # The body of a here-document, in which variables are expanded or not.
    DOCUMENT = auto()
    QUOTED_DOCUMENT = auto()


@dataclass(frozen=True)
class Span:
    start: int
    end: int

    def __contains__(self, position: int) -> bool:
        return self.start <= position < self.end


@dataclass(frozen=True)
class QuotedDocument:
    """A here-document such as `<<'END'`."""

    opening: Span
    body: Span
    closing: Span


def script_index(words: list[str]) -> int | None:
    """Which word of a command is a shell text, as the last of `env A=1 bash -ec TEXT` is."""
    has_shell = False
    for index, word in enumerate(words[:-1]):
        if has_shell and re.fullmatch(r"-[a-z]*c[a-z]*", word):
            return index + 1
        is_shell_option = word.startswith("-") or word == "pipefail"
        has_shell = PurePath(word).name in _SHELLS or (has_shell and is_shell_option)
    return None


class Syntax:
    """A recursive-descent reader of one shell text. Its public attributes are what it found."""

    def __init__(self, text: str) -> None:
        self.quoting = [Quoting.NONE] * len(text)
        # The positions that follow a backslash which the shell acts on.
        self.escaped: set[int] = set()
        self.quoted_documents: list[QuotedDocument] = []
        # The words that are handed to another shell, as in `sh -c WORD`.
        self.inner_scripts: list[Span] = []
        # Commands whose exit status the shell drops: those ahead of a pipe, and those that others follow.
        self.piped: list[Span] = []
        self.followed: list[Span] = []

        self._text = text
        self._position = 0
        self._end = len(text)
        self._next: Span | None = None
        self._last_end = 0
        # The delimiters of the here-documents that begin on the next line, and whether tabs are stripped.
        self._delimiters: list[tuple[Span, bool]] = []
        # Above 0 inside a condition, where a failure is an answer.
        self._conditions = 0
        self._list(())
        if self.followed and not self._text[self.followed[-1].end :].strip("; \t\n"):
            self.followed.pop()

    def _peek(self) -> str:
        """The next token, or "" at the end."""
        if self._next is None:
            self._next = self._read_token()
        return self._text[self._next.start : self._next.end]

    def _start(self) -> int:
        self._peek()
        assert self._next is not None
        return self._next.start

    def _take(self) -> Span:
        token = self._peek()
        taken = Span(self._start(), self._start() + len(token))
        self._next = None
        self._last_end = taken.end
        if token == "\n":
            self._read_documents()
        return taken

    def _skip_through(self, token: str) -> None:
        while self._peek() not in (token, ""):
            self._take()
        self._take()

    def _skip_newlines(self) -> None:
        while self._peek() == "\n":
            self._take()

    def _list(self, closers: Collection[str]) -> str:
        """Reads commands up to and including one of `closers`, and gives that."""
        while (token := self._peek()) and token not in closers:
            if token in _COMMAND_ENDS:
                self._take()
                continue
            start = self._start()
            is_negated = token == "!"
            self._conditions += is_negated
            self._pipeline()
            while self._peek() in ("&&", "||"):
                self._take()
                self._skip_newlines()
                self._pipeline()
            if not self._conditions and self._peek() != "&":
                self.followed.append(Span(start, self._last_end))
            self._conditions -= is_negated
        self._take()
        return token

    def _condition(self, closer: str) -> None:
        self._conditions += 1
        self._list([closer])
        self._conditions -= 1

    def _pipeline(self) -> None:
        if self._peek() == "!":
            self._take()
        while True:
            start = self._start()
            self._compound()
            self._words()
            if self._peek() != "|":
                return
            if not self._conditions:
                self.piped.append(Span(start, self._last_end))
            self._take()
            self._skip_newlines()

    def _compound(self) -> None:
        keyword = self._peek()
        if keyword not in ("(", "{", "if", "while", "until", "for", "case"):
            return
        self._take()
        if keyword in ("(", "{"):
            self._list([")" if keyword == "(" else "}"])
        elif keyword == "if":
            self._condition("then")
            while (closer := self._list(["elif", "else", "fi"])) in ("elif", "else"):
                if closer == "elif":
                    self._condition("then")
        elif keyword == "case":
            self._cases()
        else:
            if keyword == "for":
                self._skip_through("do")
            else:
                self._condition("do")
            self._list(["done"])

    def _cases(self) -> None:
        self._take()
        self._skip_through("in")
        while True:
            self._skip_newlines()
            if self._peek() in ("esac", ""):
                self._take()
                return
            self._skip_through(")")
            if self._list([";;", "esac"]) != ";;":
                return

    def _words(self) -> None:
        """Reads the words and redirections of one command."""
        words: list[Span] = []
        while (token := self._peek()) and token not in _COMMAND_ENDS:
            taken = self._take()
            if token in ("<<", "<<-"):
                self._delimiters.append((self._take(), token == "<<-"))
            elif token == "(":
                self._function()
            else:
                words.append(taken)
        index = script_index([self._text[word.start : word.end] for word in words])
        if index is not None:
            self.inner_scripts.append(words[index])

    def _function(self) -> None:
        """Reads what follows `name(`. A function may be called as a condition, so its body counts as one."""
        self._conditions += 1
        self._list([")"])
        self._skip_newlines()
        self._compound()
        self._conditions -= 1

    def _line_end(self) -> int:
        found = self._text.find("\n", self._position, self._end)
        return self._end if found < 0 else found

    def _mark(self, end: int, quoting: Quoting) -> None:
        """Moves on to `end`, over characters that are all quoted in one way."""
        end = min(end, self._end)
        for position in range(self._position, end):
            self.quoting[position] = quoting
        self._position = max(self._position, end)

    def _is_at(self, text: str) -> bool:
        return self._text.startswith(text, self._position, self._end)

    def _read_token(self) -> Span:
        blanks = _BLANKS.match(self._text, self._position, self._end)
        self._position = blanks.end() if blanks else self._position
        if self._is_at("#"):
            self._mark(self._line_end(), Quoting.COMMENT)
        start = self._position
        if operator := _OPERATOR.match(self._text, start, self._end):
            self._position = operator.end()
        else:
            self._read_text(_WORD_ENDS, Quoting.NONE)
        return Span(start, self._position)

    def _read_text(self, stops: str, quoting: Quoting) -> None:
        """Reads up to one of `stops`, through the quotes and expansions on the way."""
        while self._position < self._end and self._text[self._position] not in stops:
            if self._is_at("\\"):
                self.escaped.add(self._position + 1)
                self._mark(self._position + 2, quoting)
            elif self._is_at("$(("):
                self._position += 1
                self._read_between(")", Quoting.ARITHMETIC)
            elif self._is_at("(") and quoting == Quoting.ARITHMETIC:
                self._read_between(")", quoting)
            elif self._is_at("$("):
                self._position += 2
                self._read_commands([")"], self._end)
            elif self._is_at("`"):
                inside = _BACKQUOTED.match(self._text, self._position + 1, self._end)
                self._position += 1
                self._read_commands([], inside.end() if inside else self._end)
                self._mark(self._position + 1, quoting)
            elif quoting == Quoting.NONE:
                self._read_unquoted()
            else:
                self._mark(self._position + 1, quoting)

    def _read_unquoted(self) -> None:
        if self._is_at("'"):
            closing = self._text.find("'", self._position + 1, self._end)
            self._mark(self._end if closing < 0 else closing + 1, Quoting.SINGLE)
        elif self._is_at('"'):
            self._read_between('"', Quoting.DOUBLE)
        elif self._is_at("${"):
            self._read_between("}", Quoting.NONE)
        else:
            self._position += 1

    def _read_between(self, closer: str, quoting: Quoting) -> None:
        self._mark(self._position + 1, quoting)
        self._read_text(closer, quoting)
        self._mark(self._position + 1, quoting)

    def _read_commands(self, closers: Collection[str], end: int) -> None:
        """Reads the commands inside a word, where quoting starts afresh."""
        outer = (self._end, self._last_end, self._delimiters)
        self._end = end
        self._delimiters = []
        self._list(closers)
        self._end, self._last_end, self._delimiters = outer

    def _read_documents(self) -> None:
        while self._delimiters:
            opening, strips_tabs = self._delimiters.pop(0)
            written = self._text[opening.start : opening.end]
            delimiter = re.sub(r"""['"\\]""", "", written)
            last_line = re.compile(("^\t*" if strips_tabs else "^") + f"({re.escape(delimiter)})$", re.M)
            found = last_line.search(self._text, self._position, self._end)
            closing = Span(*found.span(1)) if found else Span(self._end, self._end)
            if written == delimiter:
                outer_end = self._end
                self._end = closing.start
                self._read_text("", Quoting.DOCUMENT)
                self._end = outer_end
            else:
                body = Span(self._position, closing.start)
                self.quoted_documents.append(QuotedDocument(opening, body, closing))
                self._mark(closing.start, Quoting.QUOTED_DOCUMENT)
            self._mark(closing.end + 1, Quoting.NONE)
