"""Hosts with their own addresses, names, homes and scratch folders, in network namespaces of the test's."""

import ctypes
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from clusters import wait_for

NAMESPACES = ["unshare", "--net", "--mount", "--uts"]


class Host:
    """Its name resolves to 127.0.1.1, as on Debian. It has no DNS, and no route beyond its peer."""

    def __init__(self, name, address, stack):
        self.name, self.address = name, address
        # Short, for the paths of Ray's sockets.
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {name}\n")
        script = "mount --bind hosts /etc/hosts && mount --bind /dev/null /etc/resolv.conf && "
        script += f"hostname {name} && ip link set lo up && touch up && cat"
        holder = subprocess.Popen([*NAMESPACES, "sh", "-c", script], cwd=self.folder, stdin=subprocess.PIPE)
        self.pid = stack.enter_context(holder).pid
        wait_for((self.folder / "up").exists, 20)
        places = [f"{variable}={self.folder}" for variable in ("HOME", "TMPDIR")]
        self.prefix = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts", "--wd", "env", *places]

    def run(self, line):
        return subprocess.check_output([*self.prefix, *line.split()], text=True)

    @contextmanager
    def entered(self):
        """Meanwhile, the sockets that this thread opens are on this host."""
        with Path("/proc/thread-self/ns/net").open() as own, Path(f"/proc/{self.pid}/ns/net").open() as its:
            _enter(its)
            try:
                yield
            finally:
                _enter(own)


def _enter(namespace):
    # os.setns needs Python 3.12.
    assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0


def can_make_hosts():
    tools = all(map(shutil.which, ("unshare", "nsenter", "ip")))
    return tools and not subprocess.run([*NAMESPACES, "ip", "link", "add", "type", "veth"]).returncode


def two_hosts(stack: ExitStack):
    if not can_make_hosts():
        pytest.skip("needs iproute2, and the right to make network namespaces and veth pairs")
    first, second = Host("first", "10.77.0.1", stack), Host("second", "10.77.0.2", stack)
    first.run(f"ip link add wire type veth peer name wire netns {second.pid}")
    with (second.folder / "hosts").open("a") as names:
        names.write(f"{first.address} {first.name}\n")
    for host in (first, second):
        host.run(f"ip address add {host.address}/24 dev wire")
        host.run("ip link set wire up")
    return first, second
