import os

import pytest
from clusters import free_port
from commandline import autotune

from autotune.session.request import Request


@pytest.mark.parametrize(
    ("inherited", "options", "address"),
    [
        ("127.0.0.1:6379", {}, "127.0.0.1:6379"),
        ("127.0.0.1:6379", {"address": "auto"}, "auto"),
        ("127.0.0.1:6379", {"runner": "local"}, None),
        ("local", {}, None),
        ("http://127.0.0.1:8265", {}, None),
    ],
)
def test_rays_own_variable_stands_for_the_address(inherited, options, address, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", inherited)
    assert Request("gemm", **options).address == address


def test_a_sweep_names_the_variable_when_no_cluster_answers_there(tmp_path):
    options = {"cwd": tmp_path, "env": os.environ | {"RAY_ADDRESS": f"127.0.0.1:{free_port()}"}}
    line = ["-k", "x=1", "--", "true", "{x}"]
    assert "unset RAY_ADDRESS" in autotune("sweep", *line, status=2, **options).stderr
    assert "unset RAY_ADDRESS" in autotune("fleet", status=2, **options).stderr
    autotune("sweep", "--runner", "local", *line, **options)
