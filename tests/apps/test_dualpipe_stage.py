"""The DualPipe driver computes its own weight gradients. That part needs no GPU."""

import sys
from types import SimpleNamespace

import pytest
import torch
from applications import FOLDER

from autotune.files.modules import import_file


@pytest.mark.parametrize("defer", [False, True])
def test_a_stage_has_the_gradients_that_autograd_gives(defer, monkeypatch):
    deferred = []
    utils = SimpleNamespace(WeightGradStore=SimpleNamespace(enabled=True, put=deferred.append))
    monkeypatch.setitem(sys.modules, "dualpipe", SimpleNamespace(utils=utils))
    monkeypatch.setitem(sys.modules, "dualpipe.utils", utils)
    monkeypatch.setattr(sys, "path", list(sys.path))
    torch.manual_seed(0)
    stage = import_file(FOLDER / "run_dualpipe.py").Stage(8, defer)
    tokens, weights = torch.randn(2, 3, 8), list(stage.parameters())
    expected = torch.autograd.grad((tokens + (tokens @ stage.up).relu() @ stage.down).square().sum(), weights)

    for weight in weights:
        weight.grad = torch.zeros_like(weight)
    stage(tokens).square().sum().backward()
    assert len(deferred) == (2 if defer else 0)
    for accumulate in deferred:
        accumulate()
    torch.testing.assert_close([weight.grad for weight in weights], list(expected))
