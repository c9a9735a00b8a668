"""Finishes the work that a call has only promised: a coroutine, a future or an iterator."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Iterator
from concurrent.futures import Future
from functools import cache
from typing import Any


def is_lazy(value: Any) -> bool:
    """A container counts by its first item, as the list of tasks in `[fetch(url) for url in urls]` does."""
    if type(value) in (list, tuple, dict):
        items = value.values() if isinstance(value, dict) else value
        return is_lazy(next(iter(items), None))
    return inspect.isawaitable(value) or isinstance(value, Iterator | AsyncIterator | Future)


def finished(value: Any) -> Any:
    """What it gives in the end. An iterator gives a list."""
    while is_lazy(value):
        if inspect.isawaitable(value):
            loop = value.get_loop() if asyncio.isfuture(value) else _loop()
            value = loop.run_until_complete(value)
        elif isinstance(value, Future):
            value = value.result()
        elif isinstance(value, AsyncIterator):
            value = _drained(value)
        elif isinstance(value, Iterator):
            value = list(value)
        elif isinstance(value, dict):
            value = dict(zip(value, finished(list(value.values())), strict=True))
        elif all(map(inspect.isawaitable, value)):
            value = _gathered(value)
        else:
            return [finished(item) for item in value]
    return value


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for all calls, so that what the set-up opens on it stays usable."""
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


async def _drained(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


async def _gathered(awaitables: list[Awaitable[Any]]) -> list[Any]:
    return await asyncio.gather(*awaitables)
