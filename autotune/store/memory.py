"""A run log that lasts as long as its process."""

from typing import Any

from autotune.core.run import Run


class MemoryLog:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self._documents: dict[tuple[str, str], Any] = {}

    def add(self, run: Run) -> None:
        self.runs.append(run)

    def document(self, kind: str, name: str) -> Any:
        return self._documents.get((kind, name))

    def save_document(self, kind: str, name: str, content: Any) -> None:
        self._documents[kind, name] = content
