"""How a worker whose server stays up gets further trials, and answers them: by files in a private folder."""

import pickle
import time
from pathlib import Path
from typing import Any

from autotune.core.trial import Outcome, Trial

POLL_SECONDS = 0.01
# A server that waits this long, as for a person's approval, is stopped and frees its memory.
MOST_IDLE_SECONDS = 60.0


class Mailbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._trial = folder / "next-trial"
        self._answer = folder / "trial-answer"

    def clear(self) -> None:
        self._trial.unlink(missing_ok=True)
        self._answer.unlink(missing_ok=True)

    def send(self, trial: Trial | None) -> None:
        """Leaves the worker its next trial. None tells it to stop its server."""
        _put(self._trial, trial)

    def next_trial(self) -> Trial | None:
        give_up = time.monotonic() + MOST_IDLE_SECONDS
        while not self._trial.exists() and time.monotonic() < give_up:
            time.sleep(POLL_SECONDS)
        trial: Trial | None = _take(self._trial)
        return trial

    def answer(self, outcome: Outcome) -> None:
        _put(self._answer, outcome)

    def take_answer(self) -> Outcome | None:
        outcome: Outcome | None = _take(self._answer)
        return outcome


def _put(path: Path, message: Any) -> None:
    draft = path.with_suffix(".draft")
    draft.write_bytes(pickle.dumps(message))
    draft.replace(path)


def _take(path: Path) -> Any:
    if not path.exists():
        return None
    message = pickle.loads(path.read_bytes())
    path.unlink()
    return message
