"""Real Ray nodes on loopback, started as users start them."""

import json
import os
import socket
import subprocess
import time
from contextlib import suppress

import psutil
from commandline import AUTOTUNE

# Below the ports that the kernel hands out, one of which any process could take before a server binds it.
_PORTS = iter(range(20_000 + os.getpid() % 50 * 200, 32_000))
# A head with these gives a killed node up in a second, and not in 15. A busy one still has its usual 50 s.
FREQUENT_CHECKS = {"RAY_health_check_period_ms": "200", "RAY_health_check_initial_delay_ms": "500"}


def free_port():
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def wait_for(condition, seconds=120):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.05)
    return value


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def start(*arguments, prefix=(), program=AUTOTUNE, **options):
    return subprocess.Popen(
        [*map(str, prefix), *program, *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )


class Cluster:
    def __init__(self, *head_options, host="127.0.0.1", **popen):
        port = free_port()
        self.address, self.agents = f"{host}:{port}", []
        self._wait(self._start("--head", "--host", host, "--port", port, *head_options, **popen))

    def _start(self, *options, **popen):
        self.agents.append(start("agent", "--json", *options, **popen))
        return self.agents[-1]

    def _wait(self, agent):
        lines = []
        while not lines or lines[-1] != "}\n":
            lines.append(agent.stdout.readline())
            assert lines[-1], agent.stderr.read()
        assert "address" in json.loads("".join(lines)), lines
        return agent

    def join(self, *options, **popen):
        return self._wait(self._start("--address", self.address, *options, **popen))

    def kill(self, agent):
        """As when the machine loses power."""
        for process in [psutil.Process(agent.pid), *psutil.Process(agent.pid).children(recursive=True)]:
            try:
                process.kill()
            except psutil.NoSuchProcess:
                continue
        agent.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for agent in reversed(self.agents):
            if agent.poll() is None:
                self.kill(agent)
            agent.communicate()
