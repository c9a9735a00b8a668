"""Looks at a run from a thread, while the thread that times it waits."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_FIRST_WAIT_SECONDS = 0.002


@contextmanager
def polling(look: Callable[[], float]) -> Iterator[None]:
    """Calls `look` from a thread during the block. It gives the seconds to wait until its next call."""
    done = threading.Event()

    def loop() -> None:
        wait = _FIRST_WAIT_SECONDS
        while not done.wait(wait):
            wait = look()

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
