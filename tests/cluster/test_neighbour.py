"""What autotune needs of an environment, and what it leaves alone there."""

import json
import os
import subprocess
import sys

import pytest

from autotune import AutotuneError
from autotune.cluster import runtime
from autotune.cluster.patching import environment

# .ci/run also makes the real light install.
LIGHT = """
import sys
sys.modules.update(dict.fromkeys(["ray", "torch", "gradio", "plotly", "fastapi", "starlette"]))
from autotune.cli.main import main
main()
"""


def light(*arguments):
    return subprocess.run([sys.executable, "-c", LIGHT, *arguments], capture_output=True, text=True)


def test_a_local_sweep_needs_no_ray_torch_or_gradio():
    done = light("sweep", "--json", "-k", "x=1", "--", "true", "{x}")
    assert json.loads(done.stdout)["runner"] == "local", done.stderr


@pytest.mark.parametrize("command", ["sweep", "sweep --runner tune -k x=1 -- true {x}", "serve"])
def test_a_command_that_needs_more_says_what_to_install(command):
    done = light(*command.split())
    assert done.returncode == 1 and "pip install ." in done.stderr and "Traceback" not in done.stderr


def test_a_ray_whose_api_server_cannot_be_held_back_is_not_started(monkeypatch):
    import ray
    from ray._private.node import Node

    monkeypatch.delattr(Node, "start_api_server")
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    with pytest.raises(AutotuneError, match="metadata"), runtime.ray_session():
        pass


def test_only_our_own_variables_are_put_back(monkeypatch):
    monkeypatch.setenv("THEIRS", "before")
    with environment({"OURS": "1"}):
        os.environ["THEIRS"] = "meanwhile"
    assert os.environ["THEIRS"] == "meanwhile" and "OURS" not in os.environ
