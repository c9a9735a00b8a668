"""One streamed reply of the OpenAI API: when its tokens came, how many there were, or why it failed."""

import json
from array import array
from typing import Any

from autotune.core.errors import shorten

# vLLM has called its reasoning field both `reasoning_content` and `reasoning`.
_OUTPUT_FIELDS = ("content", "text", "reasoning_content", "reasoning", "tool_calls", "refusal")
_MOST_LINE_BYTES = 16 << 20


class Reply:
    """One reply, read from the bytes of its server-sent events and the times at which they arrived."""

    def __init__(self, sent_at: float) -> None:
        self.sent_at = sent_at
        self.ended_at = sent_at
        self.output_times = array("d")
        # As the server counted them: a chunk may hold any number of tokens.
        self.tokens: int | None = None
        self.error = ""
        self.done = False
        self._finished = False
        self._unended = b""

    def feed(self, data: bytes, now: float) -> None:
        *lines, self._unended = (self._unended + data).split(b"\n")
        if len(self._unended) > _MOST_LINE_BYTES:
            self.fail("the reply is not an event stream")
        for line in lines:
            self._read_line(line, now)

    def end(self, now: float) -> None:
        """The server has nothing more to send."""
        self.feed(b"\n", now)
        if not (self.done or self._finished):
            self.fail("the stream ended before the reply was finished")
        elif self.tokens is None:
            self.fail("the stream had no `usage` to count tokens from, though `include_usage` was asked for")
        elif self.tokens < 1:
            self.fail("the reply had no tokens")

    def fail(self, error: str) -> None:
        self.error = self.error or error
        self.done = True

    def _read_line(self, line: bytes, now: float) -> None:
        field, _, value = line.partition(b":")
        value = value.strip()
        if field == b"error" or (field == b"event" and value == b"error"):
            self.fail(f"an error event in the stream: {error_message(value)}")
        elif field != b"data" or not value:
            return
        elif value == b"[DONE]":
            self.done = True
        else:
            try:
                self._read_chunk(json.loads(value.decode(errors="replace")), value, now)
            except (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError):
                self.fail(f"a chunk that is not the OpenAI API's: {shorten(value.decode(errors='replace'))}")

    def _read_chunk(self, chunk: dict[str, Any], raw: bytes, now: float) -> None:
        if chunk.get("error") or chunk.get("object") == "error":
            return self.fail(f"an error event in the stream: {error_message(raw)}")
        if (tokens := (chunk.get("usage") or {}).get("completion_tokens")) is not None:
            self.tokens = int(tokens)
        if not chunk.get("choices"):
            return None
        choice = chunk["choices"][0]
        delta = choice.get("delta") or choice
        finish = choice.get("finish_reason")
        if finish in ("error", "abort"):
            return self.fail(f"the server ended the reply with finish_reason {finish!r}")
        self._finished |= bool(finish)
        if any(map(delta.get, _OUTPUT_FIELDS)):
            self.output_times.append(now)
        elif self.output_times and not finish and "" in (delta.get("content"), delta.get("text")):
            # A special token, or part of a character, prints as nothing.
            self.output_times.append(now)
        return None


def error_message(body: bytes) -> str:
    """The message in an error's JSON body, or else the start of the body."""
    text = body.decode(errors="replace")
    try:
        error = json.loads(text)
        error = error.get("error") or error
        text = error if isinstance(error, str) else str(error["message"])
    except (ValueError, TypeError, AttributeError, LookupError, RecursionError):
        pass
    return shorten(" ".join(text.split()), 300)
