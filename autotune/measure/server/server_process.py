"""A running server: started, asked how it is, and stopped."""

import contextlib
import http.client
import json
import math
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

from autotune.core.errors import shorten
from autotune.core.run import Status
from autotune.core.trial import Server, SetupFault, TrialFailed
from autotune.core.values import format_seconds
from autotune.measure import logs
from autotune.measure.failures import failure_of_exit
from autotune.measure.process import processes
from autotune.measure.usage import TreeMeter

_MODELS = "/v1/models"
_POLL_SECONDS = 0.05
_PROBE_SECONDS = 5.0
# A shell's exit status for a command that does not exist.
_NOT_FOUND = 127
# Requests fail a moment before the exit of the server that caused it can be seen.
_DYING_SECONDS = 1.0
# vLLM prints pages of tracebacks after the line that names the cause, so the whole log is searched.
_OUT_OF_MEMORY = (
    r"(CUDA|HIP)( error:)? out of memory|OutOfMemoryError|cudaMalloc failed|failed to allocate"
    r"|No available memory for the cache blocks|larger than the available KV cache memory"
)


def key_header() -> dict[str, str]:
    """The header with the API key of the environment, which vLLM and llama-server then demand."""
    key = os.environ.get("VLLM_API_KEY") or os.environ.get("LLAMA_API_KEY")
    return {"Authorization": f"Bearer {key}"} if key else {}


class ServerProcess:
    def __init__(self, server: Server, log: Path, tree: TreeMeter) -> None:
        self.tree = tree
        self._port = server.port
        self._settings = server.settings
        self._log = log
        self._health = server.settings["health"]
        self._stage = "before it was ready"
        self._started_at = time.perf_counter()
        self._deadline = math.inf
        self._lateness = ""
        try:
            self._process = processes.start(server.argv, log)
        except OSError as error:
            raise TrialFailed(Status.CRASHED, f"cannot start {server.argv[0]}: {error.strerror}") from None
        tree.follow(self._process.pid)

    def wait_until_healthy(self) -> float:
        """Waits until the server is ready, and gives the seconds that it took to start."""
        limit = self._settings["start_timeout"]
        while True:
            self.check_alive()
            problem = self._probe(min(_PROBE_SECONDS, limit))
            waited = time.perf_counter() - self._started_at
            if not problem:
                self._stage = "under load"
                return waited
            if waited > limit:
                raise TrialFailed(
                    Status.TIMEOUT, f"not ready within {format_seconds(limit)} (start_timeout): {problem}"
                )
            time.sleep(_POLL_SECONDS)

    def _probe(self, timeout: float) -> str:
        """Why it is not ready; empty if it is."""
        ready = self._settings["ready"]
        if ready is None:
            return self._ask_over_http(timeout)
        return self._connect(timeout) if ready == "tcp" else self._ask_by_command(ready, timeout)

    def _ask_over_http(self, timeout: float) -> str:
        status = self._get(self._health, timeout)[0]
        starting = self._stage != "under load"
        if starting and status == 404 and self._health == "/health":
            self._health = _MODELS
        elif starting and status in (401, 403, 404):
            advice = "set `health` in [server] to one that gives 200"
            raise TrialFailed(Status.CRASHED, f"{self._health} answers HTTP {status}; {advice}")
        if status is None:
            return f"no answer at 127.0.0.1:{self._port}{self._health}"
        return "" if status == 200 else f"{self._health} answers HTTP {status}"

    def _connect(self, timeout: float) -> str:
        try:
            socket.create_connection(("127.0.0.1", self._port), timeout).close()
        except OSError as error:
            return f"cannot connect to 127.0.0.1:{self._port}: {error.strerror or error}"
        return ""

    def _ask_by_command(self, argv: tuple[str, ...], timeout: float) -> str:
        log = self._log.with_name("ready.log")
        try:
            probe = processes.start(argv, log)
        except OSError as error:
            raise SetupFault(f"`ready` cannot start {argv[0]}: {error.strerror}") from None
        try:
            code = probe.wait(timeout)
        except subprocess.TimeoutExpired:
            os.killpg(probe.pid, signal.SIGKILL)
            probe.wait()
            return "`ready` gave no answer"
        problem = f"`ready` gave {failure_of_exit(code, logs.tail(log))}" if code else ""
        if code == _NOT_FOUND:
            raise SetupFault(problem)
        return problem

    def allow(self, seconds: float, lateness: str) -> None:
        """Makes `check_alive` fail with this reason, once the time is up."""
        self._deadline = time.perf_counter() + seconds
        self._lateness = lateness

    def wait_until_idle(self, most_seconds: float) -> None:
        """Lets it finish what a load has left it with, as far as its use of the CPU shows that."""
        give_up = time.perf_counter() + most_seconds
        while time.perf_counter() < give_up:
            before = self.tree.cpu_seconds()
            time.sleep(_POLL_SECONDS)
            if self.tree.cpu_seconds() - before < _POLL_SECONDS / 4:
                return

    def check_alive(self) -> None:
        """Raises TrialFailed if it has ended or its time is up. Also reads its memory, when that is due."""
        if time.perf_counter() > self._deadline:
            raise TrialFailed(Status.TIMEOUT, self._lateness)
        if self._process.poll() is not None:
            raise TrialFailed(Status.CRASHED, "the server ended")
        self.tree.read()

    def check_healthy(self) -> None:
        """Probes it again, since a server's engine can die while the process that answers HTTP lives on."""
        self.check_alive()
        if problem := self._probe(self._settings["stall_timeout"]):
            raise TrialFailed(Status.CRASHED, f"the server was not healthy after the load: {problem}")

    def model_name(self) -> str:
        """The first model that it lists. A server that lists none serves one, under any name."""
        try:
            return str(json.loads(self._get(_MODELS, _PROBE_SECONDS)[1])["data"][0]["id"])
        except (ValueError, LookupError, TypeError):
            return "default"

    def explained(self, failure: TrialFailed) -> TrialFailed:
        """The failure with the server's log; its death or lack of memory outweighs what the load saw."""
        if failure.outcome.setup_fault or failure.outcome.metrics:
            # Neither a fault of the set-up nor a bound is for the server to explain.
            return failure
        status = failure.outcome.status
        reason = failure.outcome.reason
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_DYING_SECONDS if status == Status.CRASHED else 0)
        output = logs.tail(self._log)
        if (code := self._process.returncode) is not None:
            ended = failure_of_exit(code, output).outcome
            status = ended.status
            reason = f"the server ended {self._stage}: {ended.reason}"
            reason += "; it must stay in the foreground" if code == 0 and self._stage != "under load" else ""
        if status != Status.WRONG_RESULT and (
            found := next(logs.matches(f"({_OUT_OF_MEMORY}).*", self._log), None)
        ):
            status = Status.OUT_OF_MEMORY
            reason = f"the server ran out of memory {self._stage}: {shorten(found[0])}"
        if failure.outcome.output not in ("", output):
            output += f"\n--- the load's output ---\n{failure.outcome.output}"
        return TrialFailed(status, reason, output.strip())

    def stop(self) -> None:
        """Stops it, and returns when its workers are gone too, and with them its hold on the devices."""
        # Asked first, so that it can remove shared memory or stop a container.
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(self._process.pid, signal.SIGTERM)
            self._process.wait(self._settings["stop_timeout"])
        processes.kill_descendants()

    def _get(self, path: str, timeout: float) -> tuple[int | None, bytes]:
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=timeout)
        try:
            connection.request("GET", path, headers=key_header())
            response = connection.getresponse()
            return response.status, response.read(1 << 20)
        except (OSError, http.client.HTTPException):
            return None, b""
        finally:
            connection.close()
