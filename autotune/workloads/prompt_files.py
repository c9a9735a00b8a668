"""Reads a user's prompts from lines of text, JSON, JSON lines or a table."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from autotune.core.errors import InputError, naming, shorten
from autotune.core.spelling import parse_number
from autotune.core.values import is_number
from autotune.files.csv_rows import Expected, split_csv
from autotune.files.text import read_text

# Where a record has several, the first is the prompt.
_TEXT_KEYS = ("prompt", "instruction", "question", "text", "input")
_PROMPT_KEYS = ("messages", "conversations", *_TEXT_KEYS)
_LENGTH_KEYS = ("max_tokens", "max_completion_tokens", "output_tokens")

# Where it is in the file, and a text or a table of fields.
_Records = Iterator[tuple[str, Any]]


def read_prompts(path: Path) -> list[dict[str, Any]]:
    """The file's prompts. Each has `prompt` (a text) or `messages`, and may have `max_tokens`."""
    text = read_text(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    with naming(path):
        if suffix in (".csv", ".tsv"):
            records = _table_records(text)
        elif suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text):
            records = _json_records(text)
        else:
            records = _lines(text)
        prompts = []
        for place, record in records:
            with naming(place):
                if prompt := _prompt(record):
                    prompts.append(prompt)
        if not prompts:
            raise InputError("it holds no prompts")
    return prompts


def _lines(text: str) -> _Records:
    return ((f"line {number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def _json_records(text: str) -> _Records:
    decoder = json.JSONDecoder()
    blank = re.compile(r"\s*")
    position = counted = len(text) - len(text.lstrip())
    line = text.count("\n", 0, position) + 1
    while position < len(text):
        line = line + text.count("\n", counted, position)
        counted = position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(f"line {error.lineno}: not valid JSON: {error.msg.lower()}") from None
        except (RecursionError, ValueError):
            raise InputError(f"line {line}: the JSON nests too deep, or has too long a number") from None
        position = blank.match(text, position).end()  # type: ignore[union-attr]
        if isinstance(value, dict):
            value = _by_key(value).get("prompts", value)
        if isinstance(value, list) and not _is_conversation(value):
            yield from ((f"item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"line {line}", value


def _table_records(text: str) -> _Records:
    table = split_csv(text, Expected(sure_name=lambda name: _key(name) in _TEXT_KEYS, may_be_one_column=True))
    names = list(map(_key, table.header))
    if not set(names).intersection(_TEXT_KEYS):
        raise InputError(
            f"no column is named {_either(_TEXT_KEYS)}; for one prompt a line, name the file .txt"
        )
    line = table.header_line
    cells = table.header
    for line, cells in table.rows:
        if any(cells[len(names) :]):
            raise InputError(
                f"line {line} has more cells than the header; "
                f"put quotes around a prompt with {table.delimiter!r}"
            )
        yield f"line {line}", dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
    # An open quote swallows the rest of the file as one prompt.
    if "\n" in cells[-1] and text.count('"') % 2:
        raise InputError(f"a quote that opens on line {line} is never closed")


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def _by_key(record: dict[str, Any]) -> dict[str, Any]:
    return {_key(name): value for name, value in record.items()}


def _either(names: tuple[str, ...]) -> str:
    return f"{', '.join(names[:-1])} or {names[-1]}"


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(turn, dict) and "role" in turn for turn in value)


def _prompt(record: Any) -> dict[str, Any] | None:
    """The prompt in a record; None if it is empty."""
    fields = _by_key(record) if isinstance(record, dict) else {"prompt": record}
    if isinstance(fields.get("body"), dict):
        # A line of an OpenAI batch file.
        fields = _by_key(fields["body"])
    present = [key for key in _PROMPT_KEYS if key in fields]
    if not present:
        raise InputError(
            f"no key is named {_either(_PROMPT_KEYS)}; it has {shorten(', '.join(fields)) or 'none'}"
        )
    key = next((key for key in present if fields[key] is not None), present[0])
    value = _first_turn(fields[key]) if key == "conversations" else fields[key]
    if value is None or isinstance(value, str):
        # Alpaca's records have the instruction apart from what it applies to.
        more = fields.get("input") if key == "instruction" else None
        text = "\n\n".join(part.strip() for part in (value, more) if isinstance(part, str) and part.strip())
        return {"prompt": text, **_length(fields)} if text else None
    if not _is_conversation(value) or not all(
        isinstance(turn.get("content"), str | list | None) for turn in value
    ):
        raise InputError(f"{key} must be text, or a list of messages with a role, not {shorten(repr(value))}")
    while value and value[-1]["role"] == "assistant":
        # That is the answer, which the server is to give.
        value.pop()
    return {"messages": value, **_length(fields)} if value else None


def _first_turn(turns: Any) -> Any:
    """What the person said first, in a ShareGPT conversation."""
    if not isinstance(turns, list) or not all(isinstance(turn, dict) and "from" in turn for turn in turns):
        return turns
    return next((turn.get("value") for turn in turns if turn["from"] in ("human", "user")), None)


def _length(fields: dict[str, Any]) -> dict[str, int]:
    for key in _LENGTH_KEYS:
        if written := str(fields.get(key) if fields.get(key) is not None else "").strip():
            # A count is whole, so a mark before three digits can only group thousands.
            digits = re.sub(r"(?<=\d)[.,'\s](?=\d{3}\b)", "", written)
            number = parse_number(digits.replace(",", "."))
            if not is_number(number) or not 1 <= number < 1e9 or number != int(number):
                raise InputError(f"{key} must be a whole number above 0, not {shorten(written)!r}")
            return {"max_tokens": int(number)}
    return {}
