"""A running server: started, asked how it is, and stopped."""

import contextlib
import http.client
import json
import os
import signal
import subprocess
import time
from pathlib import Path

from autotune.core.errors import shorten
from autotune.core.run import Status
from autotune.core.trial import Server, TrialFailed
from autotune.core.values import format_seconds
from autotune.measure import logs
from autotune.measure.failures import failure_of_exit
from autotune.measure.process import processes
from autotune.measure.server.load import key_header

_MODELS = "/v1/models"
_POLL_SECONDS = 0.05
_PROBE_SECONDS = 5.0
# Requests fail a moment before the exit of the server that caused it can be seen.
_DYING_SECONDS = 1.0
# vLLM prints pages of tracebacks after the line that names the cause, so the whole log is searched.
_OUT_OF_MEMORY = (
    r"(CUDA|HIP)( error:)? out of memory|OutOfMemoryError|cudaMalloc failed|failed to allocate"
    r"|No available memory for the cache blocks|larger than the available KV cache memory"
)


class ServerProcess:
    def __init__(self, server: Server, log: Path) -> None:
        self._port, self._settings, self._log = server.port, server.settings, log
        self._health = server.settings["health"]
        self._stage = "before it was ready"
        self._started_at = time.perf_counter()
        try:
            self._process = processes.start(server.argv, log)
        except OSError as error:
            raise TrialFailed(Status.CRASHED, f"cannot start {server.argv[0]}: {error.strerror}") from None

    def wait_until_healthy(self) -> float:
        """The seconds that the server took to start."""
        limit = self._settings["start_timeout"]
        while True:
            self.check_alive()
            status = self._get(self._health, min(_PROBE_SECONDS, limit))[0]
            waited = time.perf_counter() - self._started_at
            if status == 200:
                self._stage = "under load"
                return waited
            if status == 404 and self._health == "/health":
                self._health = _MODELS
            elif status in (401, 403, 404):
                raise TrialFailed(
                    Status.CRASHED,
                    f"{self._health} answers HTTP {status}; set `health` in [server] to one that gives 200",
                )
            elif waited > limit:
                raise TrialFailed(
                    Status.TIMEOUT,
                    f"not ready within {format_seconds(limit)} (start_timeout): {self._saying(status)}",
                )
            time.sleep(_POLL_SECONDS)

    def check_alive(self) -> None:
        if self._process.poll() is not None:
            raise TrialFailed(Status.CRASHED, "the server ended")

    def check_healthy(self) -> None:
        """A server's engine can die while the process that answers HTTP lives on."""
        self.check_alive()
        status = self._get(self._health, self._settings["stall_timeout"])[0]
        if status != 200:
            raise TrialFailed(
                Status.CRASHED, f"the server was not healthy after the load: {self._saying(status)}"
            )

    def model_name(self) -> str:
        """The first model that it lists. A server that lists none serves one, under any name."""
        try:
            return str(json.loads(self._get(_MODELS, _PROBE_SECONDS)[1])["data"][0]["id"])
        except (ValueError, LookupError, TypeError):
            return "default"

    def explained(self, failure: TrialFailed) -> TrialFailed:
        """The failure with the server's log; its death or lack of memory outweighs what the load saw."""
        status, reason = failure.outcome.status, failure.outcome.reason
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_DYING_SECONDS if status == Status.CRASHED else 0)
        output = logs.tail(self._log)
        if (code := self._process.returncode) is not None:
            ended = failure_of_exit(code, output).outcome
            status, reason = ended.status, f"the server ended {self._stage}: {ended.reason}"
            reason += "; it must stay in the foreground" if code == 0 and self._stage != "under load" else ""
        if status != Status.WRONG_RESULT and (
            found := next(logs.matches(f"({_OUT_OF_MEMORY}).*", self._log), None)
        ):
            status, reason = (
                Status.OUT_OF_MEMORY,
                f"the server ran out of memory {self._stage}: {shorten(found[0])}",
            )
        if failure.outcome.output not in ("", output):
            output += f"\n--- the load's output ---\n{failure.outcome.output}"
        return TrialFailed(status, reason, output.strip())

    def stop(self) -> None:
        """Returns when its workers are gone too, and with them its hold on the devices."""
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

    def _saying(self, status: int | None) -> str:
        if status is None:
            return f"no answer at 127.0.0.1:{self._port}{self._health}"
        return f"{self._health} answers HTTP {status}"
