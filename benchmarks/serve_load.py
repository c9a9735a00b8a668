"""The predictor against an empty Serve endpoint, lists against single jobs, and load beside a session.

python -m benchmarks.serve_load [--seconds 60]

History is HPC-DS1's laptop data. Every request asks about a size that was not asked about before.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from autotune.bundled.serve_apps.launch import Listener, serving
from autotune.bundled.serve_apps.settings import Settings
from autotune.formats.importing import import_file
from autotune.store.store import Store

_CLIENTS = 16
_LIST_LENGTH = 100
_ROUNDS = 5
# Sleeps for long enough that its session outlasts the load.
_SLEEPER = 'name = "sleeper"\nrun = "sleep 0.2"\nrepeats = 1\n[knobs]\nx = { low = 1, high = 100000 }\n'


class Client:
    """One kept-alive connection, with less overhead of its own than an HTTP library."""

    def __init__(self, url: str) -> None:
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=300)

    def call(self, path: str, body: Any = None) -> Any:
        self._connection.request(
            "GET" if body is None else "POST", path, None if body is None else json.dumps(body)
        )
        response = self._connection.getresponse()
        content = response.read()
        if response.status >= 300:
            raise http.client.HTTPException(f"{path} answered {response.status}: {content!r}")
        return json.loads(content)

    def seconds(self, path: str, body: Any) -> float:
        began = time.perf_counter()
        self.call(path, body)
        return time.perf_counter() - began


def new_jobs() -> Iterator[dict[str, Any]]:
    return map(lambda size: {"workload": "ds1/gemm", "inputs": {"size": size}}, itertools.count(600))  # noqa: C417


def deploy_empty_endpoint() -> None:
    from ray import serve

    @serve.deployment(ray_actor_options={"num_cpus": 0}, logging_config={"enable_access_log": False})
    class Empty:
        def __init__(self) -> None:
            from autotune.cluster.serve_hooks import keep_replica_on_loopback

            keep_replica_on_loopback()

        async def __call__(self) -> dict[str, Any]:
            return {}

    serve.run(Empty.bind(), name="empty", route_prefix="/empty")  # type: ignore[attr-defined]


def latency(client: Client, jobs: Iterator[dict[str, Any]]) -> None:
    known = next(jobs)
    calls = {
        "empty endpoint": lambda: client.seconds("/empty", known),
        "predict, a new job": lambda: client.seconds("/v1/predict", next(jobs)),
        "predict, a job asked before": lambda: client.seconds("/v1/predict", known),
    }
    # Interleaved, so that a busy moment costs all alike.
    rounds = [[call() for call in calls.values()] for _ in range(350)][50:]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for name, median in zip(calls, medians, strict=True):
        print(f"{name:30} {median * 1e3:6.1f} ms  {median / medians[0]:.2f}x")


def lists(client: Client, jobs: Iterator[dict[str, Any]]) -> None:
    known = list(itertools.islice(jobs, _LIST_LENGTH))
    for name, source in (("new jobs", jobs), ("jobs asked before", itertools.cycle(known))):
        client.call("/v1/predict", known)
        singly = together = 0.0
        for _ in range(_ROUNDS):
            singly += sum(client.seconds("/v1/predict", next(source)) for _ in range(_LIST_LENGTH))
            together += client.seconds("/v1/predict", list(itertools.islice(source, _LIST_LENGTH)))
        count = _ROUNDS * _LIST_LENGTH
        rates = f"{count / singly:.0f} a second one by one, {count / together:.0f} in lists of {_LIST_LENGTH}"
        print(f"{name:30} {rates}  {singly / together:.1f}x")


def server_megabytes() -> float:
    processes = psutil.Process().children(recursive=True)
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss * " ".join(process.cmdline()).startswith(
                ("ray::Serve", "ray::Proxy")
            )
    return total / 2**20


def load(url: str, jobs: Iterator[dict[str, Any]], seconds: float) -> None:
    started = Client(url).call("/v1/sessions", {"workload": "sleeper", "budget": 10_000, "approved": True})
    session = f"/v1/sessions/{started['id']}"
    while not (before := Client(url).call(session))["runs"] and not before["ended"]:
        time.sleep(0.5)
    deadline = time.monotonic() + seconds

    def work(_: int) -> tuple[int, int]:
        client, answered, errors = Client(url), 0, 0
        while time.monotonic() < deadline:
            try:
                client.call(*(("/v1/predict", next(jobs)) if answered % 10 else (session,)))
                answered += 1
            except (http.client.HTTPException, OSError):
                client, errors = Client(url), errors + 1
        return answered, errors

    with ThreadPoolExecutor(_CLIENTS) as threads:
        counts, memory = threads.map(work, range(_CLIENTS)), []
        for _ in range(6):
            time.sleep(seconds / 6)
            memory.append(f"{server_megabytes():.0f}")
        answered, errors = map(sum, zip(*counts, strict=True))
    after = Client(url).call(session)
    print(f"{_CLIENTS} clients for {seconds:g} s: {answered:,} answers, {errors} errors")
    print(f"the session measured {after['measured'] - before['measured']} more, and is {after['state']}")
    print(f"memory of Serve's processes, every {seconds / 6:g} s: {', '.join(memory)} MB")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seconds", type=float, default=60, help="of the load; 0 leaves it out")
    seconds = parser.parse_args().seconds
    data = Path(os.environ.get("AUTOTUNE_DATA", "../shared/data"))
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        import_file(data / "laptop" / "measurements.jsonl", Store(home))
        (home / "plugins").mkdir()
        (home / "plugins" / "sleeper.toml").write_text(_SLEEPER)
        with serving(Settings(home=home), Listener(port=0)) as server:
            deploy_empty_endpoint()
            jobs = new_jobs()
            latency(Client(server.url), jobs)
            lists(Client(server.url), jobs)
            if seconds:
                load(server.url, jobs, seconds)


if __name__ == "__main__":
    main()
