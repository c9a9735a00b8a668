"""A real `autotune serve`, and a small workload for it to run."""

import json
import os
import signal
import ssl
import subprocess
import time

import httpx
import psutil
from commandline import AUTOTUNE

TOKENS = {"alice": "alice-0123456789abcdef", "bob": "bob-0123456789abcdef"}
# It reports its own cost, so no result depends on timing, and it notes each run in ran.log.
_SPEC = """
name = "valley"
repeats = 1
run = "sh valley.sh {x} {y} {centre} {label}"
[inputs]
centre = { default = 3, low = 0, high = 1000 }
label = "plain"
[knobs]
x = [1, 2, 3, 4]
y = [1, 2]
[metrics]
cost = { regex = 'cost (\\d+)' }
size = { regex = 'size (\\d+)' }
[objective]
minimize = "cost"
"""
_SCRIPT = 'echo "$3 $1 $2" >> ran.log; echo cost $(( ($1 - $3) * ($1 - $3) * 10 + $2 )) size $1\n'


def install_valley(home):
    plugins = home / "plugins"
    plugins.mkdir(parents=True, exist_ok=True)
    (plugins / "valley.toml").write_text(_SPEC)
    (plugins / "valley.sh").write_text(_SCRIPT)
    (plugins / "ran.log").touch()


def install_held(home, name):
    """Installs a workload whose run of x=N waits while the file `hold-N` exists. Gives its folder."""
    folder = home / "plugins"
    (folder / f"{name}.sh").write_text(
        f"echo $1 >> {name}.log; while [ -e hold-$1 ]; do sleep 0.05; done; echo cost $((10 - $1))\n"
    )
    (folder / f"{name}.toml").write_text(
        f'repeats = 1\nrun = "sh {name}.sh {{x}}"\n[knobs]\nx = [1, 2]\n'
        "[metrics]\ncost = { regex = 'cost (\\d+)' }\n[objective]\nminimize = 'cost'\n"
    )
    (folder / f"{name}.log").touch()
    return folder


def until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return value


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class LiveServer:
    def __init__(self, folder):
        self.home, self._errors = folder / "home", folder / "stderr.txt"
        self.tokens = folder / "tokens.toml"
        self.tokens.write_text("".join(f'{name} = "{token}"\n' for name, token in TOKENS.items()))
        install_valley(self.home)
        self.process, self.port = None, 0
        # Ray sets the thread count in its workers only where the user has not.
        inherited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
        self.environment = {**inherited, "AUTOTUNE_HOME": str(self.home)}

    def start(self, *options, tls=(), prefix=()):
        """`tls` is a certificate and its key. `prefix` is a command to start it under."""
        # Only the default runs unasked, however sure the models are.
        options = [*options, "--tokens", self.tokens, "--auto-from", "1"]
        options += ["--tls-cert", tls[0], "--tls-key", tls[1]] if tls else []
        self._trust = ssl.create_default_context(cafile=tls[0] if tls else None)
        with self._errors.open("w") as errors:
            self.process = subprocess.Popen(
                [*prefix, *AUTOTUNE, "serve", "--json", "--port", str(self.port), *options],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        printed = "".join(self.process.stdout.readline() for _ in range(3))
        assert '"url"' in printed, printed + self.errors()
        self.url = json.loads(printed)["url"]
        self.port = httpx.URL(self.url).port
        self.api = self.client("alice")

    def client(self, name=None):
        headers = {"authorization": f"Bearer {TOKENS[name]}"} if name else {}
        # A connection that is kept may be closed by the server just as it is used again.
        limits = httpx.Limits(max_keepalive_connections=0)
        return httpx.Client(
            base_url=self.url,
            headers=headers,
            verify=self._trust,
            timeout=300,
            trust_env=False,
            limits=limits,
        )

    def errors(self):
        return self._errors.read_text()

    def processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def stop(self, number=signal.SIGTERM):
        """Returns its exit status, once every process of it is gone."""
        processes = self.processes()
        self.process.send_signal(number)
        status = self.process.wait(300)
        self.process.stdout.close()
        until(lambda: not any(map(is_running, processes)))
        return status

    def get(self, path, **query):
        return self.api.get(path, params=query).raise_for_status().json()

    def post(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()

    def start_session(self, centre, **options):
        return self.post("/v1/sessions", workload="valley", inputs={"centre": centre}, **options)["id"]

    def session_when(self, session_id, *states):
        def reached():
            session = self.get(f"/v1/sessions/{session_id}")
            assert session["state"] in states or not session["ended"], session
            return session["state"] in states and session

        return until(reached)

    def ran(self, centre):
        """The configurations that really ran, by the workload's own account."""
        lines = [line.split() for line in (self.home / "plugins" / "ran.log").read_text().splitlines()]
        return [{"x": int(x), "y": int(y)} for at, x, y in lines if int(at) == centre]
