import os
import sys

import numpy as np
import pytest

from autotune.core.errors import AutotuneError
from autotune.questions import intents
from autotune.questions.encoder import DEFAULT_MODEL, Encoder, chosen_model
from autotune.questions.networks import OnnxNetwork


def test_without_the_extra_the_message_says_how_to_install_it(monkeypatch, home):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(AutotuneError, match=r"pip install '\.\[questions\]'"):
        Encoder(DEFAULT_MODEL, home)


def test_a_folder_without_a_model_is_named(trained_home, tmp_path):
    with pytest.raises(AutotuneError, match=r"It needs config\.json"):
        Encoder(str(tmp_path), tmp_path)
    with pytest.raises(AutotuneError, match="neither a folder nor"):
        Encoder(str(tmp_path / "missing"), tmp_path)


def test_without_onnx_runtime_torch_gives_the_same_vectors(trained_home, tmp_path, monkeypatch, caplog):
    texts = ["would the graphics card speed this up?", "next", "naïve 線程 " * 60]
    encoder = intents.classifier(trained_home).encoder
    assert isinstance(encoder._network, OnnxNetwork) and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    np.testing.assert_allclose(
        Encoder(chosen_model(), tmp_path).encode(texts), encoder.encode(texts), atol=1e-4
    )
    assert "start slowly" in caplog.text


def test_a_damaged_classifier_is_trained_again(trained_home, tmp_path, monkeypatch, caplog):
    examples = {("what", name): name for name in intents.classifier(trained_home).intents}
    monkeypatch.setattr(intents, "training_set", lambda seed: examples)
    (saved,) = (trained_home / "questions").glob("*.npz")
    damaged = tmp_path / "questions" / saved.name
    damaged.parent.mkdir()
    damaged.write_bytes(saved.read_bytes()[:1000])
    encoder = intents.classifier(trained_home).encoder
    for _ in range(2):
        chances = intents.Classifier(encoder, tmp_path).probabilities(["what", "next"])
        assert max(chances, key=chances.get) == "next"
    assert caplog.text.count("training the question classifier") == 1
