"""Takes inactive knobs out of a command line, so that no other argument changes its meaning.

`--omega={omega}`, `OMEGA={omega}` and both words of `--omega {omega}` vanish. A positional `{omega}` becomes
an empty argument, unless it is the last. In other text, such as `out-{omega}.txt`, it is empty.
"""

import re
from collections.abc import Collection, Iterator, Sequence

# As the shell sees a word, with its quotes.
_WORD = re.compile(r"""(?:[^\s'";|&<>()\\]|\\[^\n]|'[^']*'|"(?:[^"\\]|\\.)*")+""")
_NAMED = re.compile(r"(?<!\{)\{\*?([^\W\d]\w*)\}")
_BARE_OPTION = re.compile(r"--[^\W\d][\w.-]*|-[A-Za-z][A-Za-z_.-]*")
_SETTING = re.compile(r"-|[\w.:-]+=")
_VALUE = re.compile(r"\{\*?\w+\}[A-Za-z%]{0,3}")
# These are always followed by a setting, whatever its name.
_TAKES_A_SETTING = re.compile(r"--(param|set|conf|config|env|define|option)|-[cDeoX]")
_TAKES_AN_OPTION = re.compile(r"-mllvm|-X\w+")


def _reads(text: str, names: Collection[str]) -> list[str]:
    return [name for name in _NAMED.findall(text) if name in names]


def _bare(word: str) -> str:
    return re.sub("['\"]", "", word)


def _vanishes(word: str, inactive: Collection[str]) -> bool:
    named = set(_NAMED.findall(word))
    is_whole = _SETTING.match(word) or _VALUE.fullmatch(word)
    return bool(named and is_whole) and named <= set(inactive) and len(word.split()) == 1


def _is_option_of(before: str, word: str) -> bool:
    if word.startswith("-"):
        return bool(_TAKES_AN_OPTION.fullmatch(before))
    if word.startswith("{*"):
        return before.startswith("--") and _is_sure(before, word)
    return bool(_BARE_OPTION.fullmatch(before))


def _is_sure(option: str, word: str) -> bool:
    if "=" in word:
        return bool(_TAKES_A_SETTING.fullmatch(option) or _TAKES_AN_OPTION.fullmatch(option))
    option, name = (re.sub(r"[\W_]", "", text).lower() for text in (option, _NAMED.findall(word)[0]))
    return name.startswith(option) or (len(option) > 1 and (option in name or name in option))


def _inside(word: str, inactive: Collection[str], empty: str) -> str:
    """A word that stays: a command of its own, a list such as `a={a},b={b}`, or other text."""
    if len(word.split()) > 1:
        quote = word[0] if word[0] == word[-1] and word[0] in "'\"" else ""
        inner = word[len(quote) : len(word) - len(quote)]
        if len(_WORD.findall(inner)) > 1:
            return quote + from_text(inner, inactive, '""' if quote == "'" else empty) + quote
    item = r"[\w.-]+=\{(?:" + "|".join(map(re.escape, _reads(word, inactive))) + r")\}\w*"
    word = re.sub(f"{item}[,:]", "", re.sub(f"[,:]{item}", "", word))
    return _NAMED.sub(lambda match: "" if match[1] in inactive else match[0], word)


def _kept(words: Sequence[str], inactive: Collection[str], empty: str) -> list[str | None]:
    """What becomes of each word of one command."""
    kept: list[str | None] = list(words)
    for index in reversed(range(len(words))):
        if not _reads(word := _bare(words[index]), inactive):
            continue
        if not _vanishes(word, inactive):
            kept[index] = _inside(words[index], inactive, empty or "''")
        elif index and _is_option_of(words[index - 1], word):
            kept[index - 1 : index + 1] = None, None
        else:
            is_positional = _VALUE.fullmatch(word) and not word.startswith("{*")
            is_followed = any(later is not None for later in kept[index + 1 :])
            kept[index] = empty if is_positional and is_followed else None
    return kept


def from_words(words: Sequence[str], inactive: Collection[str]) -> list[str]:
    return [word for word in _kept(words, inactive, "") if word is not None]


def _commands(text: str) -> Iterator[list[re.Match[str]]]:
    words: list[re.Match[str]] = []
    for word in _WORD.finditer(text):
        if words and text[words[-1].end() : word.start()].replace("\\\n", "").strip(" \t"):
            yield words
            words = []
        words.append(word)
    yield words


def from_text(text: str, inactive: Collection[str], empty: str = "''") -> str:
    """A shell text without its inactive knobs. `empty` is how an empty argument is written."""
    pieces = []
    position = 0
    for words in _commands(text):
        for word, kept in zip(words, _kept([word[0] for word in words], inactive, empty), strict=True):
            gap = text[position : word.start()]
            pieces.append(gap.removesuffix(" ") if kept is None else gap + kept)
            position = word.end()
    return "".join(pieces) + text[position:]


def doubtful_options(
    template: str | Sequence[str], conditional: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Each option that vanishes with the word after it, though its name does not tie it to that word."""
    words = _WORD.findall(template if isinstance(template, str) else " ".join(template))
    for before, word in zip(words, map(_bare, words[1:]), strict=False):
        if _vanishes(word, conditional) and _is_option_of(before, word) and not _is_sure(before, word):
            yield before, word
