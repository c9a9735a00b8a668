"""The built-in load: streamed requests to the OpenAI API, from a number of clients or at a rate."""

import asyncio
import math
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import aiohttp
import numpy as np

from autotune.core.run import Status
from autotune.core.trial import Server, TrialFailed
from autotune.core.values import format_seconds
from autotune.measure.server.load_requests import request_bodies
from autotune.measure.server.load_stream import Reply, error_message
from autotune.measure.server.server_process import key_header
from autotune.space.expressions import expression

_PATHS = {"chat": "/v1/chat/completions", "completions": "/v1/completions"}
_WATCH_SECONDS = 0.05
# One request for each turn of a busy event loop would take seconds to reach the concurrency, and
# thousands at once would count the client's own work as time to the first token.
_STARTS_PER_TURN = 32
_MOST_ERROR_BYTES = 1 << 16
# A server is behind when each request waits longer than the last, by this share of the time between them.
_BACKLOG_GROWTH = 0.1
_LEAST_REQUESTS_FOR_A_TREND = 16


def warm_up(server: Server, model: str, check: Callable[[], None]) -> None:
    load = {**server.load, "rate": None, "requests": server.load["warmup"]}
    bodies = request_bodies(load, model, warmup=True)
    # A few failures on a cold server say nothing yet; when every request fails, so would the load.
    asyncio.run(_Pass(server, load, check, most_failed=load["requests"] - 1).run(bodies))


def apply_load(server: Server, model: str, check: Callable[[], None]) -> tuple[list[Reply], float]:
    """Every reply, and the seconds that they took. `check` is called often, and raises to end the load."""
    load = server.load
    one_pass = _Pass(server, load, check, most_failed=load["max_failed_share"] * load["requests"])
    return one_pass.replies, asyncio.run(one_pass.run(request_bodies(load, model)))


def load_metrics(replies: Sequence[Reply], seconds: float) -> dict[str, float]:
    """The metrics of one pass. Failed requests are counted, and add nothing to the rates or latencies."""
    worked = [reply for reply in replies if not reply.error]
    tokens = sum(reply.tokens or 0 for reply in worked)
    timed = [(reply.sent_at, reply.output_times, reply.tokens or 0) for reply in worked if reply.output_times]
    per_token = [(at[-1] - at[0]) / (count - 1) for _, at, count in timed if len(at) > 1 and count > 1]
    return {
        "seconds": seconds,
        "tokens_per_second": tokens / seconds,
        "requests_per_second": len(worked) / seconds,
        **percentiles_ms("ttft", [at[0] - sent_at for sent_at, at, _ in timed]),
        **percentiles_ms("itl", np.concatenate([[], *(np.diff(at) for _, at, _ in timed)])),
        **percentiles_ms("tpot", per_token),
        "total_output_tokens": tokens,
        "failed_requests": len(replies) - len(worked),
    }


def goodput(replies: Sequence[Reply], seconds: float, load: Mapping[str, Any]) -> float:
    """Requests a second that each met all the limits of `slo`."""
    limits = [expression(text) for text in load["slo"]]
    each = (load["slo_variables"] | _latencies_ms(reply) for reply in replies if not reply.error)
    return sum(all(limit(values) for limit in limits) for values in each) / seconds


def _latencies_ms(reply: Reply) -> dict[str, float]:
    times = reply.output_times or [reply.ended_at]
    seconds = {
        "ttft_ms": times[0] - reply.sent_at,
        "itl_ms": max(np.diff(times), default=0.0),
        "tpot_ms": (times[-1] - times[0]) / max((reply.tokens or 0) - 1, 1),
        "e2el_ms": times[-1] - reply.sent_at,
    }
    return {name: float(value) * 1e3 for name, value in seconds.items()}


def falls_behind(replies: Sequence[Reply]) -> bool:
    """Whether the queue of a load at a rate grew to its end, so that the server could not sustain it."""
    if len(replies) < _LEAST_REQUESTS_FOR_A_TREND:
        return False
    ordered = sorted(replies, key=lambda reply: reply.sent_at)
    # The first quarter is left out: it meets an empty server at any rate.
    quarter = math.ceil(len(ordered) / 4)
    early = ordered[quarter : 2 * quarter]
    late = ordered[-quarter:]
    waits = [statistics.median(each.ended_at - each.sent_at for each in part) for part in (early, late)]
    between = late[0].sent_at - early[0].sent_at
    return waits[1] - waits[0] > max(_BACKLOG_GROWTH * between, _BACKLOG_GROWTH * waits[0])


def percentiles_ms(name: str, seconds: Any) -> dict[str, float]:
    if len(seconds) == 0:
        return {}
    median, p99 = np.percentile(seconds, [50, 99]) * 1e3
    return {f"median_{name}_ms": float(median), f"p99_{name}_ms": float(p99)}


class _Pass:
    """A fixed number of requests, watched for a stall and for too many failures."""

    def __init__(
        self, server: Server, load: Mapping[str, Any], check: Callable[[], None], most_failed: float
    ) -> None:
        self.replies: list[Reply] = []
        self._url = f"http://127.0.0.1:{server.port}{_PATHS[load['api']]}"
        self._stall_seconds = server.settings["stall_timeout"]
        self._load = load
        self._check = check
        self._most_failed = most_failed
        self._errors: Counter[str] = Counter()
        self._in_flight = 0
        self._progress_at = 0.0

    async def run(self, bodies: Iterator[dict[str, Any]]) -> float:
        # A kept connection that the server closes just as it is reused would count as a failed request.
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        async with aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout(), headers=key_header(), trust_env=False
        ) as session:
            sending = asyncio.create_task(self._send_all(session, islice(bodies, self._load["requests"])))
            try:
                while not sending.done():
                    await asyncio.wait([sending], timeout=_WATCH_SECONDS)
                    self._watch()
            finally:
                sending.cancel()
                await asyncio.wait([sending])
        return sending.result()

    def _watch(self) -> None:
        self._check()
        total = self._load["requests"]
        if self._errors and self._errors.total() > self._most_failed:
            error = self._errors.most_common(1)[0][0]
            raise TrialFailed(Status.CRASHED, f"{self._errors.total()} of {total} requests failed: {error}")
        if self._in_flight and time.perf_counter() - self._progress_at > self._stall_seconds:
            raise TrialFailed(
                Status.TIMEOUT,
                f"the server stalled: no token for {format_seconds(self._stall_seconds)} (stall_timeout), "
                f"with {len(self.replies)} of {total} requests answered and {self._in_flight} waiting",
            )

    async def _send_all(self, session: aiohttp.ClientSession, bodies: Iterator[dict[str, Any]]) -> float:
        rate = self._load["rate"]
        clients = asyncio.Semaphore(self._load["concurrency"] or self._load["requests"])
        # Every configuration meets the same bursts.
        arrivals = random.Random(0)
        started = due = time.perf_counter()
        async with asyncio.TaskGroup() as group:
            for number, body in enumerate(bodies):
                if (wait := due - time.perf_counter()) > 0 or number % _STARTS_PER_TURN == 0:
                    await asyncio.sleep(wait)
                await clients.acquire()
                # At a rate, a request that is held back is already waiting for its first token.
                task = group.create_task(self._send(session, body, due if rate else None))
                task.add_done_callback(lambda _: clients.release())
                due += arrivals.expovariate(rate) if rate else 0
        return time.perf_counter() - started

    async def _send(self, session: aiohttp.ClientSession, body: dict[str, Any], due: float | None) -> None:
        reply = Reply(due or time.perf_counter())
        if not self._in_flight:
            self._progress_at = time.perf_counter()
        self._in_flight += 1
        try:
            async with session.post(self._url, json=body, allow_redirects=False) as response:
                await self._receive(response, reply)
        except aiohttp.ClientPayloadError:
            reply.fail("the connection broke in the middle of the reply")
        except (aiohttp.ClientError, OSError) as error:
            reply.fail(f"the connection failed: {error}")
        self._in_flight -= 1
        self._progress_at = reply.ended_at = time.perf_counter()
        self.replies.append(reply)
        if reply.error:
            self._errors[reply.error] += 1

    async def _receive(self, response: aiohttp.ClientResponse, reply: Reply) -> None:
        if response.status != 200 or response.content_type == "application/json":
            message = error_message(await response.content.read(_MOST_ERROR_BYTES))
            unstreamed = " that is not streamed" if response.status == 200 else ""
            reply.fail(f"HTTP {response.status}{unstreamed}: {message}")
            return
        async for data in response.content.iter_any():
            reply.feed(data, time.perf_counter())
            # Pings and role-only chunks are no sign of progress.
            if reply.output_times:
                self._progress_at = max(self._progress_at, reply.output_times[-1])
            if reply.done:
                break
        reply.end(time.perf_counter())
